"""Reading the parts that Good Robot's logs and demonstrations have in common: workspace, tables and heightmaps."""

from pathlib import Path

import numpy as np

from ros_rl.core.errors import RosRlError
from ros_rl.core.files import read_bytes, read_text
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.workspace import Workspace
from ros_rl.perception.images import decode_color, decode_depth

_MAX_BYTES = 100_000_000  # Of a log or an image.
_MAX_ROWS = 1_000_000  # Of a log. A real arm takes months for as many actions.
# Upstream's simulated workspace, which is assumed for a folder that describes none.
_DEFAULT_BOUNDS_M = [-0.724, -0.276, -0.224, 0.224, -0.0001, 0.4]
_DEFAULT_RESOLUTION_M = 0.002
_HEIGHT_STEP_M = 1e-5  # The unit of upstream's 16-bit depth heightmaps.


class GoodRobotFolder:
    """A folder in Good Robot's layout, given by its own path or that of its `transitions` subfolder.

    Attributes:
        workspace: From the files in `info/`.
        problems: Warnings about files that were damaged and skipped.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder.parent if folder.name == "transitions" else folder
        self.problems = list[str]()
        self.workspace = self._read_workspace()

    def _read_heightmap(self, stem: str) -> Heightmap | None:
        depth, color = (
            self._folder / "data" / f"{kind}-heightmaps" / f"{stem}.{kind}.png" for kind in ("depth", "color")
        )
        if not depth.is_file():
            return None
        try:
            steps = decode_depth(read_bytes(depth, "heightmap", _MAX_BYTES), f"'{depth}'")
            height_m = (steps * _HEIGHT_STEP_M).astype(np.float32)
            if not color.is_file():
                return Heightmap(self.workspace, height_m, np.zeros((*height_m.shape, 3), np.uint8))
            rgb = decode_color(read_bytes(color, "heightmap", _MAX_BYTES), f"'{color}'")
            heightmap = Heightmap(self.workspace, height_m, rgb)
        except RosRlError:
            self.problems.append(f"The heightmap {depth.name} is damaged or of another size, and is not used.")
            return None
        height_m[(height_m == 0) & ~rgb.any(axis=2)] = np.nan  # Upstream writes 0 and black for unobserved pixels.
        return heightmap

    def _read_workspace(self) -> Workspace:
        paths = [self._folder / "info" / f"heightmap-{name}.txt" for name in ("boundaries", "resolution")]
        bounds, resolution = tables = [self._read_number_rows(path) for path in paths]
        for path, rows in zip(paths, tables, strict=True):
            if path.exists() and not any(rows):
                self.problems.append(f"{path.name} holds no number, so the value of upstream's simulation is used.")
        bounds_m = [edge for row in bounds for edge in row] or _DEFAULT_BOUNDS_M
        if len(bounds_m) != 6:
            raise RosRlError(f"info/heightmap-boundaries.txt in '{self._folder}' needs three rows of min and max.")
        if resolution and len(resolution[0]) != 1:
            raise RosRlError(f"info/heightmap-resolution.txt in '{self._folder}' needs one number, such as 0.002.")
        return Workspace.from_bounds(bounds_m, resolution[0][0] if resolution else _DEFAULT_RESOLUTION_M, "base")

    def _read_number_rows(self, path: Path) -> list[list[float]]:
        """Return a text file's rows of numbers; none if it is missing. A last row that was cut off may be empty."""
        text = read_text(path, "log", _MAX_BYTES) if path.is_file() else ""
        if text.count("\n") > _MAX_ROWS:
            raise RosRlError(f"'{path}' has over {_MAX_ROWS:,} rows, the limit for a log. Check the path.")
        lines = [line for line in text.splitlines() if line.partition("#")[0].strip(" \t,;\0")]
        rows = []
        for row_number, line in enumerate(lines, 1):
            try:
                rows.append(
                    [float(word) for word in line.partition("#")[0].replace(",", " ").replace(";", " ").split()]
                )
            except ValueError:
                if row_number < len(lines) or text.endswith("\n"):
                    raise RosRlError(
                        f"Row {row_number} of '{path}' is not numbers. Use the file as it was logged."
                    ) from None
                rows.append([])
        return rows
