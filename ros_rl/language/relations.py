"""Spatial relations between a place and a reference object: their features, and the hand-written rule for labels."""

import math

import cv2
import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.language.segmentation import GRID_PIXEL_M, Segment

RELATIONS = ("on", "next to", "left of", "right of", "behind", "in front of")
ON = RELATIONS.index("on")
NEXT_TO = RELATIONS.index("next to")

# The layout of a pixel's features.
DIRECTION = slice(0, 2)  # A unit vector from the reference's centre: ahead of the speaker, and to their left.
GAP = 2  # From the placed object's edge to the reference's, in _GAP_UNIT_M and clipped to -1..3.
DEPTH_INSIDE = 3  # 0 outside the reference's top, rising to 1 in its middle.
FEATURE_COUNT = 4

_SIDE_DIRECTIONS = np.array([(0, 1), (0, -1), (1, 0), (-1, 0)])  # of the last four RELATIONS
_GAP_UNIT_M = 0.02
_MAX_BESIDE_GAP_M = 0.024
_MIN_SIDE_COSINE = math.cos(math.radians(20))
_MIN_SPOKEN_SIDE_COSINE = 0.6  # People use "left of" and the like more loosely than the labels do.
_MIN_ON_DEPTH = 0.3


def relation_features(reference: Segment, radius_m: float, facing_rad: float) -> Array:
    """Describe each pixel of the action grid as a place relative to the reference.

    Args:
        reference: The object that the place is relative to.
        radius_m: The radius of the object to be placed.
        facing_rad: The direction in which the speaker faces, from the workspace's +x axis.

    Returns:
        (rows, columns, FEATURE_COUNT), laid out as DIRECTION, GAP and DEPTH_INSIDE.
    """
    y, x = np.indices(reference.mask.shape) - reference.centre_px[:, None, None]
    bearing_rad = np.arctan2(y, x) - facing_rad
    outside_m, inside_m = (
        cv2.distanceTransform(mask.astype(np.uint8), cv2.DIST_L2, 5) * GRID_PIXEL_M
        for mask in (~reference.mask, reference.mask)
    )
    gap = np.clip((outside_m - GRID_PIXEL_M / 2 - radius_m) / _GAP_UNIT_M, -1, 3)
    features = [np.cos(bearing_rad), np.sin(bearing_rad), gap, inside_m / inside_m.max()]
    return np.stack(features, axis=-1).astype(np.float32)


def relation_labels(features: Array) -> Array:
    """Return the training labels, bool (..., relations), of places with the features (..., FEATURE_COUNT)."""
    on = features[..., DEPTH_INSIDE] > _MIN_ON_DEPTH
    beside = (features[..., GAP] > 0) & (features[..., GAP] < _MAX_BESIDE_GAP_M / _GAP_UNIT_M)
    sides = beside[..., None] & (features[..., DIRECTION] @ _SIDE_DIRECTIONS.T > _MIN_SIDE_COSINE)
    return np.concatenate([np.stack([on, beside], axis=-1), sides], axis=-1)


def plausible_relations(features: Array) -> Array:
    """Return bool (relations,): those that a speaker might have used for one recorded place with these features."""
    on = features[DEPTH_INSIDE] > 0
    return np.array([on, not on, *((features[DIRECTION] @ _SIDE_DIRECTIONS.T > _MIN_SPOKEN_SIDE_COSINE) & ~on)])
