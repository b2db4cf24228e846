"""Crops about an action, turned and mirrored together with the action's rotation."""

import math

import cv2
import numpy as np

from ros_rl.affordance.grid import ROTATION_STEP_RAD, ROTATIONS, Index
from ros_rl.core.arrays import Array


def crop(
    layers: Array, index: Index, reach: int, turns: int = 0, mirrored: bool = False, error: Array | None = None
) -> tuple[Array, int]:
    """The crop, and the action's rotation as it appears there. `error` is in rotation steps, rows and columns."""
    extra_turn, row_shift, column_shift = (0, 0, 0) if error is None else error
    angle = (turns + extra_turn) * ROTATION_STEP_RAD
    sign = -1 if mirrored else 1
    xx, xy, yx, yy = math.cos(angle), -sign * math.sin(angle), math.sin(angle), sign * math.cos(angle)
    grid_from_crop = np.array(
        [
            [xx, xy, index.column + column_shift - reach * (xx + xy)],
            [yx, yy, index.row + row_shift - reach * (yx + yy)],
        ]
    )
    size, flags = (2 * reach + 1,) * 2, cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    patch = np.stack([cv2.warpAffine(layer, grid_from_crop, size, flags=flags) for layer in layers])
    return patch, sign * (index.rotation - turns) % ROTATIONS
