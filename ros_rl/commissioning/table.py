"""Measurements of the table by camera: its height and tilt, its background heightmap, and a board lying on it."""

import math
import warnings
from collections.abc import Sequence

import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.check_result import CheckResult
from ros_rl.core.errors import RosRlError
from ros_rl.core.frames import Frame
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.workspace import Workspace
from ros_rl.perception.board import COLUMNS, ROWS, Board
from ros_rl.perception.projection import points_over_workspace
from ros_rl.perception.table_plane import TablePlane
from ros_rl.tasks.change import scene_changed

_MAX_HEIGHT_ERROR_M = 0.005
_MAX_TILT_RAD = math.radians(0.75)  # 3 mm at the edge of the usual workspace
_MIN_POINTS = 50
_MIN_SEEN_FRACTION = 0.5  # of the workspace, in a background


def check_table_plane(plane: TablePlane, workspace: Workspace, has_background: bool) -> list[CheckResult]:
    """Check the table's height against `workspace.z_min_m`, and its tilt.

    Background subtraction compensates for a tilt, and for a table that is too high. One that is too low hides the bases
    of objects.
    """
    above_m = plane.z_m - workspace.z_min_m
    at_height = above_m >= -_MAX_HEIGHT_ERROR_M and (has_background or above_m <= _MAX_HEIGHT_ERROR_M)
    level = has_background or plane.tilt_rad <= _MAX_TILT_RAD
    height_message = (
        f"It is at z = {plane.z_m:.3f} m, {abs(above_m) * 1000:.1f} mm {'over' if above_m > 0 else 'under'} z_min_m."
    )
    if not at_height:
        height_message += (
            " If a ruler agrees, correct workspace.z_min_m. If not, check the depth scale and calibrate again."
        )
    tilt_message = f"It slopes by {math.degrees(plane.tilt_rad):.2f}°."
    if not level:
        tilt_message += " If it is level, calibrate again. If not, capture it with `ros-rl background`."
    return [CheckResult("table height", at_height, height_message), CheckResult("table tilt", level, tilt_message)]


def median_background(heightmaps: Sequence[Heightmap]) -> Heightmap:
    """Return the median of several heightmaps of the empty table, which has less noise and fewer holes than one.

    Raises:
        RosRlError: The scene changed between them, or too little of the workspace is seen.
    """
    first = heightmaps[0]
    if any(scene_changed(first, each) for each in heightmaps[1:]):
        raise RosRlError("Something moved over the table while it was captured. Keep clear of it, and try again.")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # about pixels that no frame saw
        height_m = np.nanmedian([each.height_m for each in heightmaps], axis=0).astype(np.float32)
    if (seen := np.isfinite(height_m).mean()) < _MIN_SEEN_FRACTION:
        raise RosRlError(f"Only {seen:.0%} of the workspace is seen. Move the camera, or make the workspace smaller.")
    return Heightmap(first.workspace, height_m, np.max([each.color for each in heightmaps], axis=0))


def locate_board_m(frame: Frame, board: Board, workspace: Workspace) -> tuple[Array, float]:
    """Locate the centre of a board that lies on the table.

    Returns:
        The centre (3,) in the base frame by depth, as a heightmap would show it, and the distance from there to the
            centre that the board's apparent size in the colour image implies.
    """
    detection = frame.color and board.find(frame.color)
    if not (frame.color and detection):
        raise RosRlError("The camera does not see the board. Lay it flat in the workspace, face up.")
    pose = frame.color.base_from_camera
    by_size_m = (pose @ detection.camera_from_board @ np.append(board.centre_m, 1))[:3]
    points_m = points_over_workspace(frame.depth, workspace, stride=2)
    under = np.linalg.norm(points_m[:, :2] - by_size_m[:2], axis=1) < board.square_m * min(COLUMNS, ROWS) / 3
    if workspace.margin_m(*by_size_m[:2]) < 0 or under.sum() < _MIN_POINTS:
        raise RosRlError(
            "The board is seen at ({:.3f}, {:.3f}, {:.3f}) m, where the workspace has no depth. ".format(*by_size_m)
            + "Move it inside; if it is, check the size of its squares and the camera's pose."
        )
    ray_m = by_size_m - pose[:3, 3]
    by_depth_m = pose[:3, 3] + ray_m * (np.mean(_middle_half(points_m[under, 2])) - pose[2, 3]) / ray_m[2]
    return by_depth_m, math.dist(by_depth_m, by_size_m)


def _middle_half(values: Array) -> Array:
    return np.sort(values)[len(values) // 4 : -(len(values) // 4)]
