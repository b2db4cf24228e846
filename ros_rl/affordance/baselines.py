"""Values that need no learning."""

import math

import cv2
import numpy as np

from ros_rl.affordance.grid import ROTATION_STEP_RAD, ROTATIONS, Grid
from ros_rl.core.actions import Primitive
from ros_rl.core.arrays import Array

_SIDE_M, _STEP_M, _BLUR_M = 0.05, 0.02, 0.05
_PUSH_SHARE = 0.1


def uniform_values(grid: Grid) -> Array:
    return np.zeros((len(Primitive), ROTATIONS, *grid.height_m.shape), np.float32)


def heuristic_values(grid: Grid, builds: bool) -> Array:
    """VPG's geometry: grasp what stands above both sides, push towards what stands higher, and blur.

    For building, places go to the middle of the highest thing, and grasps spare it once it stands out.
    """
    height_m, values = grid.height_m, uniform_values(grid)
    blur = (2 * round(_BLUR_M / 2 / grid.cell_m) + 1,) * 2
    highest = height_m > grid.top_m - _STEP_M
    others = cv2.erode((~highest & (height_m > _STEP_M)).astype(np.uint8), np.ones((5, 5), np.uint8))
    takeable = ~highest if builds and others.any() else np.ones_like(highest)
    for rotation in range(ROTATIONS):
        ahead_m, behind_m = (_shifted(grid, rotation * ROTATION_STEP_RAD + turn) for turn in (0, math.pi))
        graspable = takeable & (height_m - np.maximum(ahead_m, behind_m) > _STEP_M)
        # Of two grasps that both fit, the one across the narrower width is square to the faces.
        half_m = (_shifted(grid, rotation * ROTATION_STEP_RAD + turn, _SIDE_M * 0.6) for turn in (0, math.pi))
        narrow = 0.75 + 0.25 * (height_m - np.maximum(*half_m) > _STEP_M)
        values[Primitive.GRASP, rotation] = cv2.blur(graspable.astype(np.float32), blur) * narrow
        pushable = (ahead_m - height_m > _STEP_M).astype(np.float32)
        values[Primitive.PUSH, rotation] = _PUSH_SHARE * cv2.blur(pushable, blur)
    values[Primitive.PLACE] = cv2.GaussianBlur(highest.astype(np.float32), (0, 0), _BLUR_M / 4 / grid.cell_m)
    return values


def _shifted(grid: Grid, direction_rad: float, distance_m: float = _SIDE_M) -> Array:
    """At each cell, the height that far away in that direction."""
    cells = distance_m / grid.cell_m
    shift = np.array([[1, 0, -cells * math.cos(direction_rad)], [0, 1, -cells * math.sin(direction_rad)]])
    return cv2.warpAffine(grid.height_m, shift, grid.height_m.shape[::-1], flags=cv2.INTER_NEAREST)
