"""Which grasps and places leave the palm and the held object room, as the executor will require."""

import math
from functools import lru_cache

import cv2
import numpy as np

from ros_rl.affordance.grid import POOLING, ROTATION_STEP_RAD, ROTATIONS, Grid
from ros_rl.core.actions import Primitive
from ros_rl.core.arrays import Array
from ros_rl.core.settings import Settings
from ros_rl.execution.clearance import PALM_MARGIN_M, collision_map_of
from ros_rl.execution.planner import HIGHEST_RELEASE_M
from ros_rl.robots.gripper import GripperShape

_BLOCKED_FACTOR = 0.05
_MIN_GRIP_M = 0.01  # how far the fingertips must get below an object's top
_HELD_SIDE_M = 0.06  # the policy is not told what is held, so it allows for a cube
_HELD_OVERHANG_M = 0.015


def discount_blocked(values: Array, grid: Grid, holding: bool, settings: Settings) -> Array:
    """The values, scaled down where something tall or unknown space is in the way. The network sees neither well."""
    if grid.heightmap.obstacles is None:
        return values
    collision_map, shape = collision_map_of(grid.heightmap), GripperShape.of(settings.gripper)
    if not (wanted := grid.masks[Primitive.PLACE if holding else Primitive.GRASP]).any():
        return values
    left, top, width, height = cv2.boundingRect(wanted.view(np.uint8))
    reach = math.ceil(math.hypot(shape.palm_thickness_m, shape.palm_width_m) / grid.pixel_m / 2) + 2
    starts = (
        part.start + POOLING * first for part, first in zip(collision_map.workspace_pixels, (top, left), strict=True)
    )
    window = tuple(
        slice(start, start + POOLING * (size + 2 * reach)) for start, size in zip(starts, (height, width), strict=True)
    )
    ceiling_z_m = _pooled_highest(np.pad(collision_map.ceiling_z_m, POOLING * reach, "edge")[window])
    surface_z_m = _pooled_highest(np.pad(collision_map.likely_z_m, POOLING * reach, "edge")[window])[
        reach:-reach, reach:-reach
    ]

    def highest_z_m(along_m: float, across_m: float, rotation: int) -> Array:
        kernel = _rectangle(along_m / grid.pixel_m, across_m / grid.pixel_m, rotation)
        return np.asarray(cv2.dilate(ceiling_z_m, kernel)[reach:-reach, reach:-reach])

    values, primitive = values.copy(), Primitive.PLACE if holding else Primitive.GRASP
    palm_m = shape.palm_thickness_m + 2 * PALM_MARGIN_M, shape.palm_width_m + 2 * PALM_MARGIN_M
    for rotation in range(ROTATIONS // 2):
        tip_z_m = highest_z_m(*palm_m, rotation) - shape.finger_length_m + settings.primitives.clearance_m
        if holding:
            release_z_m = np.maximum(tip_z_m - _HELD_OVERHANG_M, highest_z_m(_HELD_SIDE_M, _HELD_SIDE_M, rotation))
            blocked = release_z_m > surface_z_m + HIGHEST_RELEASE_M
        else:
            blocked = tip_z_m > surface_z_m - _MIN_GRIP_M
        values[primitive, rotation :: ROTATIONS // 2, top : top + height, left : left + width][:, blocked] *= (
            _BLOCKED_FACTOR
        )
    return values


def _pooled_highest(z_m: Array) -> Array:
    return np.ascontiguousarray(
        cv2.dilate(z_m, np.ones((POOLING, POOLING), np.uint8), anchor=(0, 0))[::POOLING, ::POOLING]
    )


@lru_cache(maxsize=64)
def _rectangle(along_cells: float, across_cells: float, rotation: int) -> Array:
    """A turned rectangle, as a kernel for dilation."""
    reach = math.ceil(math.hypot(along_cells, across_cells) / 2)
    rows, columns = np.indices((2 * reach + 1,) * 2) - reach
    cos, sin = math.cos(rotation * ROTATION_STEP_RAD), math.sin(rotation * ROTATION_STEP_RAD)
    along, across = np.abs(columns * cos + rows * sin), np.abs(rows * cos - columns * sin)
    return ((along <= along_cells / 2) & (across <= across_cells / 2)).astype(np.uint8)
