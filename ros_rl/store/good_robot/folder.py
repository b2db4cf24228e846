"""What the logs and the demonstrations of Good Robot share: a workspace, tables of numbers, and heightmaps."""

from pathlib import Path

import numpy as np

from ros_rl.core.errors import RosRlError
from ros_rl.core.files import read_bytes, read_text
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.workspace import Workspace
from ros_rl.perception.images import decode_color, decode_depth

_MAX_BYTES, _MAX_ROWS = 100_000_000, 1_000_000  # of a log or an image; a real arm takes months for as many actions
_SIMULATED_M = [-0.724, -0.276, -0.224, 0.224, -0.0001, 0.4]  # the workspace of a folder that names none
_HEIGHT_STEP_M = 1e-5


class UpstreamFolder:
    def __init__(self, folder: Path) -> None:
        self._folder, self.problems = folder.parent if folder.name == "transitions" else folder, list[str]()
        self.workspace = self._workspace()

    def _heightmap(self, stem: str) -> Heightmap | None:
        depth, color = (
            self._folder / "data" / f"{kind}-heightmaps" / f"{stem}.{kind}.png" for kind in ("depth", "color")
        )
        if not depth.is_file():
            return None
        try:
            height_m = (decode_depth(read_bytes(depth, "heightmap", _MAX_BYTES), f"'{depth}'") * _HEIGHT_STEP_M).astype(
                np.float32
            )
            if not color.is_file():
                return Heightmap(self.workspace, height_m, np.zeros((*height_m.shape, 3), np.uint8))
            rgb = decode_color(read_bytes(color, "heightmap", _MAX_BYTES), f"'{color}'")
            heightmap = Heightmap(self.workspace, height_m, rgb)
        except RosRlError:
            self.problems.append(f"The heightmap {depth.name} is damaged or of another size, and is not used.")
            return None
        height_m[(height_m == 0) & ~rgb.any(axis=2)] = np.nan  # upstream writes 0 and black for what it did not see
        return heightmap

    def _workspace(self) -> Workspace:
        paths = [self._folder / "info" / f"heightmap-{name}.txt" for name in ("boundaries", "resolution")]
        bounds, resolution = tables = [self._numbers(path) for path in paths]
        for path, rows in zip(paths, tables, strict=True):
            if path.exists() and not any(rows):
                self.problems.append(f"{path.name} holds no number, so that of upstream's simulation is taken.")
        edges_m = [edge for row in bounds for edge in row] or _SIMULATED_M
        if len(edges_m) != 6:
            raise RosRlError(f"info/heightmap-boundaries.txt in '{self._folder}' needs three rows of min and max.")
        if resolution and len(resolution[0]) != 1:
            raise RosRlError(f"info/heightmap-resolution.txt in '{self._folder}' needs one number, such as 0.002.")
        return Workspace.from_bounds(edges_m, resolution[0][0] if resolution else 0.002, "base")

    def _numbers(self, path: Path) -> list[list[float]]:
        text = read_text(path, "log", _MAX_BYTES) if path.is_file() else ""
        if text.count("\n") > _MAX_ROWS:
            raise RosRlError(f"'{path}' has over {_MAX_ROWS:,} rows, the limit for a log. Check the path.")
        lines, rows = [line for line in text.splitlines() if line.partition("#")[0].strip(" \t,;\0")], []
        for at, line in enumerate(lines, 1):
            try:
                rows.append(
                    [float(word) for word in line.partition("#")[0].replace(",", " ").replace(";", " ").split()]
                )
            except ValueError:
                if at < len(lines) or text.endswith("\n"):
                    raise RosRlError(f"Row {at} of '{path}' is not numbers. Use the file as it was logged.") from None
                rows.append([])
        return rows
