"""Values that need no learning."""

import math

import cv2
import numpy as np

from ros_rl.affordance.grid import ROTATION_STEP_RAD, ROTATIONS, Grid
from ros_rl.core.actions import Primitive
from ros_rl.core.arrays import Array

_SIDE_M, _STEP_M, _BLUR_M = 0.05, 0.02, 0.05
_ROOM_M = 0.028  # from the middle of a placed cube to anything else
_PUSH_SHARE = 0.1


def uniform_values(grid: Grid, wanted: Array) -> Array:
    return np.zeros((len(Primitive), ROTATIONS, *grid.height_m.shape), np.float32)


def heuristic_values(grid: Grid, wanted: Array) -> Array:
    """VPG's geometry: grasp what stands above both sides, push towards what stands higher, and blur.

    Grasps spare what the task has built, and keep to what it wants. A place goes on the highest thing for a stack,
    and otherwise on the free table nearest to what is built, with the fingers clear.
    """
    height_m, values, marks = grid.height_m, uniform_values(grid, wanted), grid.marks
    blur = (2 * round(_BLUR_M / 2 / grid.pixel_m) + 1,) * 2
    takeable = marks > 0 if (marks > 0).any() else marks == 0
    places = _beside(grid, marks < 0) if grid.task.place_reach_m else _on_top(grid, marks < 0)
    for rotation in range(ROTATIONS):
        ahead_m, behind_m = (_shifted(grid, rotation * ROTATION_STEP_RAD + turn) for turn in (0, math.pi))
        graspable = takeable & (height_m - np.maximum(ahead_m, behind_m) > _STEP_M)
        # Of two grasps that both fit, the one across the narrower width is square to the faces.
        half_m = (_shifted(grid, rotation * ROTATION_STEP_RAD + turn, _SIDE_M * 0.6) for turn in (0, math.pi))
        narrow = 0.75 + 0.25 * (height_m - np.maximum(*half_m) > _STEP_M)
        values[Primitive.GRASP, rotation] = cv2.blur(graspable.astype(np.float32), blur) * narrow
        pushable = (ahead_m - height_m > _STEP_M).astype(np.float32)
        values[Primitive.PUSH, rotation] = _PUSH_SHARE * cv2.blur(pushable, blur)
        fingers_clear = (np.maximum(ahead_m, behind_m) < height_m + _STEP_M).astype(np.float32)
        values[Primitive.PLACE, rotation] = places * cv2.blur(fingers_clear, blur)
    return values


def _on_top(grid: Grid, built: Array) -> Array:
    target = built if built.any() else grid.height_m > grid.heightmap.top_m - _STEP_M
    return cv2.GaussianBlur(target.astype(np.float32), (0, 0), _BLUR_M / 4 / grid.pixel_m)


def _beside(grid: Grid, built: Array) -> Array:
    def distance_m(cells: Array) -> Array:
        return cv2.distanceTransform((~cells).astype(np.uint8), cv2.DIST_L2, 5) * np.float32(grid.pixel_m)

    occupied = grid.height_m > _STEP_M
    room = distance_m(np.pad(occupied, 1, constant_values=True))[1:-1, 1:-1] > _ROOM_M
    return np.asarray(room * np.exp(-distance_m(built if built.any() else occupied) / _ROOM_M))


def _shifted(grid: Grid, direction_rad: float, distance_m: float = _SIDE_M) -> Array:
    """At each cell, the height that far away in that direction."""
    cells = distance_m / grid.pixel_m
    shift = np.array([[1, 0, -cells * math.cos(direction_rad)], [0, 1, -cells * math.sin(direction_rad)]])
    return cv2.warpAffine(grid.height_m, shift, grid.height_m.shape[::-1], flags=cv2.INTER_NEAREST)
