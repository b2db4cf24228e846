"""The obstacle map: how high the space over and around the workspace may be occupied."""

import math
from dataclasses import dataclass
from functools import lru_cache

from ros_rl.core.arrays import Array
from ros_rl.core.workspace import Workspace

UNBOUNDED_Z_M = 20.0  # the top of a column in which no camera ray shows any free space
NOTHING_Z_M = -20.0  # the top of a column outside the workspace in which nothing was detected
_PIXEL_M = 0.004  # nominal; it is rounded to a whole number of heightmap pixels
_MARGIN_M = 0.16  # around the workspace, where the gripper passes on its way home


@dataclass(frozen=True, eq=False)
class ObstacleMap:
    """An upper bound on whatever stands on the table, seen or not. Space is free only where a camera ray passed."""

    top_z_m: Array  # float32 (rows, columns) of `obstacle_region(workspace)`; z in the workspace's frame
    open_top_m: tuple[float, ...] = ()  # x and y of something tall whose top no camera sees, if there is any


@lru_cache(maxsize=8)
def obstacle_region(workspace: Workspace) -> Workspace:
    """Return the obstacle map's grid: the workspace plus a margin, with pixels a whole multiple of the heightmap's."""
    pixel_m = max(workspace.to_pixels(_PIXEL_M), 1) * workspace.resolution_m
    margin_m = round(_MARGIN_M / pixel_m) * pixel_m
    rows, columns = (math.ceil(round(size * workspace.resolution_m / pixel_m, 6)) for size in workspace.shape)
    x_m = workspace.x_min_m - margin_m, workspace.x_min_m + columns * pixel_m + margin_m
    y_m = workspace.y_min_m - margin_m, workspace.y_min_m + rows * pixel_m + margin_m
    return Workspace.from_bounds([*x_m, *y_m, workspace.z_min_m, workspace.z_max_m], pixel_m, workspace.frame)
