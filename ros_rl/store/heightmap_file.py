"""Reading and writing a heightmap as a NumPy .npz file. docs/formats.md lists its arrays."""

import io
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from ros_rl.core.errors import RosRlError
from ros_rl.core.files import read_bytes, write_atomically
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.obstacles import ObstacleMap, obstacle_region
from ros_rl.core.settings import Settings
from ros_rl.core.workspace import Workspace
from ros_rl.perception.projection import check_background

FORMAT_VERSION = 1
_MAX_BYTES = 200_000_000  # Compressed or not. The largest workspace takes a quarter of this.


def write_heightmap(path: Path | str, heightmap: Heightmap) -> None:
    """Write a heightmap, with its workspace, to a compressed .npz file. The file is replaced atomically."""
    workspace, file = heightmap.workspace, io.BytesIO()
    obstacles: dict[str, Any] = {"obstacles": heightmap.obstacles.top_z_m} if heightmap.obstacles else {}
    np.savez_compressed(
        file,
        **obstacles,
        format_version=FORMAT_VERSION,
        height=heightmap.height_m,
        color=heightmap.color,
        floor=heightmap.floor_z_m,
        workspace=workspace.bounds_m,
        resolution=workspace.resolution_m,
        frame=workspace.frame,
    )
    write_atomically(Path(path), file.getvalue())


def read_background(settings: Settings) -> Heightmap | None:
    """Return the heightmap of the empty table that `camera.background` names; None if that is not set.

    Raises:
        RosRlError: If the file cannot be read, or does not fit the settings' workspace.
    """
    if not settings.camera.background:
        return None
    background = read_heightmap(Path(settings.camera.background).expanduser())
    check_background(background, settings.workspace)
    return background


def read_heightmap(path: Path | str) -> Heightmap:
    """Read a file of `write_heightmap`, raising RosRlError if it is damaged or of another version."""
    file = io.BytesIO(read_bytes(Path(path), "heightmap file", _MAX_BYTES))
    try:
        with zipfile.ZipFile(file) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > _MAX_BYTES:
                raise RosRlError(f"'{path}' unpacks to over {_MAX_BYTES // 10**6} MB, the limit. Check the path.")
        file.seek(0)
        with np.load(file, allow_pickle=False) as arrays:
            version = int(arrays["format_version"])
            if version != FORMAT_VERSION:
                raise RosRlError(f"The heightmap '{path}' has format version {version}. Upgrade ros_rl to read it.")
            workspace = Workspace.from_bounds(arrays["workspace"], arrays["resolution"], str(arrays["frame"]))
            background_m = arrays["floor"].astype(np.float32) - np.float32(workspace.z_min_m)
            height_m, color = arrays["height"].astype(np.float32), arrays["color"].astype(np.uint8)
            obstacles = None
            if "obstacles" in arrays:
                obstacles = ObstacleMap(
                    arrays["obstacles"].astype(np.float32).reshape(obstacle_region(workspace).shape)
                )
    except RosRlError:
        raise
    except Exception:  # zipfile, its codecs and NumPy's header parser raise a dozen kinds.
        raise RosRlError(
            f"'{path}' is not a heightmap file, or is cut off. Make one with `ros-rl heightmap`."
        ) from None
    height_m[np.isinf(height_m)] = np.nan
    return Heightmap(workspace, height_m, color, background_m if background_m.any() else None, obstacles)
