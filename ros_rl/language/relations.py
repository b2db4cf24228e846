"""Where a place lies from the thing that it is named by."""

import math

import cv2
import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.language.segmentation import CELL_M, Segment

RELATIONS = ("on", "next to", "left of", "right of", "behind", "in front of")
ON, NEXT_TO, FEATURES = 0, 1, 4
_BEARINGS = np.array([(0, 1), (0, -1), (1, 0), (-1, 0)])  # of the last four: ahead of the speaker, and to their left
_UNIT_M, _GAP_M, _CONE = 0.02, 0.024, math.cos(math.radians(20))


def features_about(reference: Segment, radius_m: float, facing_rad: float) -> Array:
    """(rows, columns, FEATURES), for something of that radius at each cell.

    They are its direction from the reference (ahead, left), the gap between them, and how deep inside the top it is.
    """
    y, x = np.indices(reference.cells.shape) - reference.centre[:, None, None]
    bearing_rad = np.arctan2(y, x) - facing_rad
    outside_m, inside = (
        cv2.distanceTransform(cells.astype(np.uint8), cv2.DIST_L2, 5) * CELL_M
        for cells in (~reference.cells, reference.cells)
    )
    gap = np.clip((outside_m - CELL_M / 2 - radius_m) / _UNIT_M, -1, 3)
    return np.stack([np.cos(bearing_rad), np.sin(bearing_rad), gap, inside / inside.max()], axis=-1).astype(np.float32)


def holding_at(features: Array) -> Array:
    """The labels (..., relations) that the model learns from: which relations a place satisfies."""
    beside = (features[..., 2] > 0) & (features[..., 2] < _GAP_M / _UNIT_M)
    sides = beside[..., None] & (features[..., :2] @ _BEARINGS.T > _CONE)
    return np.concatenate([np.stack([features[..., 3] > 0.3, beside], axis=-1), sides], axis=-1)


def describing(features: Array) -> Array:
    """Which relations a speaker might have used for a place that was really made. People are laxer than labels."""
    on = features[3] > 0
    return np.array([on, not on, *((features[:2] @ _BEARINGS.T > 0.6) & ~on)])
