"""Drawing a cell and a rotation from one primitive's values."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from ros_rl.affordance.grid import ROTATIONS, Index
from ros_rl.core.actions import Primitive
from ros_rl.core.arrays import Array

_STEP_M, _FOOTING_M = 0.015, 0.024
_TRIED_RADIUS_M = 0.035
_TRIED_ROTATIONS = 2  # either way, so that two grasps at right angles cover every yaw
_TRIED_FACTOR = 0.05
_TINY, _SIGMAS = 1e-6, 4


def smooth_q_values(values: Array, mask: Array, sigma_cells: float) -> Array:
    """(rotations, cells of the mask): what each action is worth if it lands a little off, and nothing off the mask."""
    if not sigma_cells or not mask.any():
        return np.asarray(values[:, mask])
    kernel = cv2.getGaussianKernel(2 * round(_SIGMAS * sigma_cells) + 1, sigma_cells, cv2.CV_32F)
    left, top, width, height = cv2.boundingRect(mask.astype(np.uint8))
    reach = len(kernel) // 2
    window = np.s_[max(top - reach, 0) : top + height + reach, max(left - reach, 0) : left + width + reach]
    weights, cells = mask[window].astype(np.float32), np.flatnonzero(mask[window])
    half = len(values) // 2
    twins = 1 + np.array_equal(values[:half], values[half:])  # a half turn of the hand often changes nothing
    layers = values[: len(values) // twins]
    return np.array(
        [cv2.sepFilter2D(each[window] * weights, -1, kernel, kernel).take(cells) for each in layers] * twins
    )


def edge_distance_weight(height_m: Array, pixel_m: float) -> Array:
    """From a half at a step in the surface to 1 at _FOOTING_M from any.

    Nothing in a grasp's outcome says that it was off centre, but the place that follows is off by as much.
    """
    level = cv2.morphologyEx(height_m, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) < _STEP_M
    from_step_m = cv2.distanceTransform(level.astype(np.uint8), cv2.DIST_L2, 5) * pixel_m
    return np.asarray(0.5 + 0.5 * np.minimum(from_step_m / _FOOTING_M, 1))


def discount_tried(values: Array, tried: Sequence[Index], pixel_m: float) -> Array:
    """The values, with those near actions that changed nothing scaled down.

    The network does not know what the executor refuses, or that an object is fixed to the table.
    """
    values = values.copy() if tried else values
    rows, columns = np.indices(values.shape[2:])
    for index in tried:
        near = np.hypot(rows - index.row, columns - index.column) * pixel_m < _TRIED_RADIUS_M
        period = ROTATIONS if index.primitive == Primitive.PUSH else ROTATIONS // 2
        for rotation in range(ROTATIONS):
            if abs(math.remainder(rotation - index.rotation, period)) <= _TRIED_ROTATIONS:
                values[index.primitive, rotation, near] *= _TRIED_FACTOR
    return values


def relative_log_scores(scores: Array, temperature: float) -> tuple[Array, float]:
    """Scores and a temperature with which `draw` goes by shares of the best score, and shuns what is worth nothing.

    Plain Boltzmann sampling that is warm enough to leave the best action is swamped by the many worthless ones.
    """
    best = max(float(np.nanmax(scores, initial=0)), _TINY)
    return best * np.log(np.maximum(scores / best, _TINY)), best * temperature


def draw(scores: Array, mask: Array, temperature: float, rng: np.random.Generator) -> tuple[int, int, int] | None:
    """Return a rotation, row and column: by Boltzmann sampling of the scores, or at temperature 0 one of the best."""
    scores = np.where(np.isfinite(scores), scores, -np.inf)
    best = scores.max(initial=-np.inf)
    if best == -np.inf:
        return None
    if temperature:
        weights = np.exp((scores.astype(np.float64) - best) / temperature).ravel()
        drawn = rng.choice(weights.size, p=weights / weights.sum())
    else:
        ties = np.flatnonzero(scores == best)
        drawn = ties[int(rng.random() * len(ties))]
    rotation, at = divmod(int(drawn), scores.shape[1])
    row, column = divmod(int(np.flatnonzero(mask)[at]), mask.shape[1])
    return rotation, row, column
