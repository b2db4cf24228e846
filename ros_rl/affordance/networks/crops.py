"""Crops about an action, turned and mirrored at random together with the action's rotation."""

import math

import cv2
import numpy as np

from ros_rl.affordance.grid import ROTATION_STEP_RAD, ROTATIONS, Index
from ros_rl.affordance.network import CROP, REACH
from ros_rl.core.arrays import Array

# Blurs each outcome over its neighbours, so that the best value lies in the middle of what works and not at its rim.
_SHIFT_CELLS = 0.8


def crop(
    heights: Array, index: Index, turns: int = 0, mirrored: bool = False, error: Array | None = None
) -> tuple[Array, int]:
    """The crop, and the action's rotation as it appears there. `error` is in rotation steps, rows and columns."""
    extra_turn, row_shift, column_shift = (0, 0, 0) if error is None else error
    angle = (turns + extra_turn) * ROTATION_STEP_RAD
    sign = -1 if mirrored else 1
    xx, xy, yx, yy = math.cos(angle), -sign * math.sin(angle), math.sin(angle), sign * math.cos(angle)
    grid_from_crop = np.array(
        [
            [xx, xy, index.column + column_shift - REACH * (xx + xy)],
            [yx, yy, index.row + row_shift - REACH * (yx + yy)],
        ]
    )
    patch = cv2.warpAffine(heights, grid_from_crop, (CROP, CROP), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
    return patch, sign * (index.rotation - turns) % ROTATIONS


def random_crop(heights: Array, index: Index, rng: np.random.Generator) -> tuple[Array, int]:
    error = rng.standard_normal(3) * (0.25, _SHIFT_CELLS, _SHIFT_CELLS)
    variant = int(rng.integers(2 * ROTATIONS))
    return crop(heights, index, variant // 2, bool(variant % 2), error)
