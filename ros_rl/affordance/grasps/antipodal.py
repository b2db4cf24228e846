"""Geometric measures of a grasp, and the hand-written score of the `antipodal` baseline.

They come from the heightmap alone, without its obstacle map, so that a logged grasp can be measured again.
"""

from typing import NamedTuple

import numpy as np

from ros_rl.affordance.grasps.poses import OPENING, TIP_Z, HeightImage, shifted, spaced_m
from ros_rl.core.arrays import Array
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.settings import Settings
from ros_rl.robots.gripper import GripperShape

_ALONG = spaced_m(1.0, 1 / 32)  # As fractions of the opening.
_LINES = spaced_m(0.9, 0.225)  # As fractions of a finger's width.
_LENGTHWISE_STEP_M = 0.004
_LENGTHWISE_M = np.arange(-30, 31, dtype=np.float32) * _LENGTHWISE_STEP_M
_CONTACT_HEIGHT_M = 0.008  # Above the fingertips, or less on a thin part.
_OTHER_OBJECT_STEP_M = 0.012
_MISFIT_RANGE_M = 0.0013, 0.0035  # From that of a noisy flat face to that of a right-angled corner.


class GraspGeometry(NamedTuple):
    """Measures of n grasps, each (n,), taken a little above the fingertips.

    Attributes:
        depth_m: From the top of what is between the jaws down to the fingertips.
        height_m: Of that top above the table.
        width_m: Of what is between the jaws.
        coverage: The fraction of a finger's width that faces the object.
        face_rad: The larger of the angles between a pad and the face that it meets.
        wedge_rad: The angle between the two faces.
        hollowness: The fraction of the width that is empty, as inside a cup or between two objects.
        room_m: Between the object and the nearer finger.
        imbalance_m: From the jaws to the middle of the object's length.
        length_m: Of the object, across the closing axis.
        overlaid_m: How much higher than the grasped top the object, or something on it, gets along that length.
    """

    depth_m: Array
    height_m: Array
    width_m: Array
    coverage: Array
    face_rad: Array
    wedge_rad: Array
    hollowness: Array
    room_m: Array
    imbalance_m: Array
    length_m: Array
    overlaid_m: Array


def seen_surface(heightmap: Heightmap, settings: Settings) -> HeightImage:
    """Return the z of the seen surface. Beyond the workspace it is the table, or the top of a tote's walls."""
    workspace = heightmap.workspace
    z_m, outside_z_m = heightmap.floor_z_m + heightmap.surface_m, workspace.z_min_m + settings.tote.height_m
    return HeightImage(z_m, workspace.x_min_m, workspace.y_min_m, workspace.resolution_m, outside_z_m)


def measure(grasps: Array, surface: HeightImage, gripper: GripperShape, table_z_m: float) -> GraspGeometry:
    """Return the geometry of what lies between the jaws of each grasp."""
    openings_m, lines_m = grasps[:, OPENING], _LINES * gripper.finger_width_m
    z_m = surface.sample(grasps, openings_m[:, None] * _ALONG, lines_m, smooth=True)
    top_z_m = z_m.max(axis=(1, 2))
    depth_m = np.maximum(top_z_m - grasps[:, TIP_Z], 0)
    contact_z_m = grasps[:, TIP_Z] + np.minimum(depth_m / 2, _CONTACT_HEIGHT_M)
    filled = z_m > contact_z_m[:, None, None]
    hit = filled.any(axis=2)
    hits = np.maximum(hit.sum(axis=1), 1)
    ends = filled.argmax(axis=2), len(_ALONG) - 1 - filled[..., ::-1].argmax(axis=2)
    lows_m, highs_m = (_ALONG[each] * openings_m[:, None] for each in ends)
    low_m = np.where(hit, lows_m, openings_m[:, None] / 2).min(axis=1)
    high_m = np.maximum(np.where(hit, highs_m, -1).max(axis=1), low_m)
    # A straight line is fitted to each face.
    offsets_m = (lines_m - (hit @ lines_m / hits)[:, None]) * hit
    spread_m2 = np.maximum((offsets_m**2).sum(axis=1), 1e-9)
    faces_m = np.array([lows_m, highs_m]) * hit
    faces_m = (faces_m - faces_m.sum(axis=2, keepdims=True) / hits[:, None]) * hit
    slopes = (offsets_m * faces_m).sum(axis=2) / spread_m2
    low_rad, high_rad = np.arctan(slopes)
    # A line through a corner is square to the jaws, but it fits badly.
    misfit_m = np.sqrt(((faces_m - slopes[..., None] * offsets_m) ** 2).sum(axis=2).mean(axis=0) / hits)
    corner_rad = np.interp(misfit_m, _MISFIT_RANGE_M, (0, np.pi / 4))
    spanned = np.maximum(((ends[1] - ends[0] + 1) * hit).sum(axis=1), 1)

    ridge_z_m = surface.sample(shifted(grasps, (low_m + high_m) / 2), spaced_m(0.008, 0.004), _LENGTHWISE_M).max(axis=2)
    middle, reaches_m, highest_z_m = len(_LENGTHWISE_M) // 2, [], top_z_m
    for side_z_m in (ridge_z_m[:, middle:], ridge_z_m[:, middle::-1]):
        ended = side_z_m[:, 1:] < np.minimum(contact_z_m, table_z_m + 0.004)[:, None]
        ended |= np.diff(side_z_m, axis=1) < -_OTHER_OBJECT_STEP_M
        same = ~np.logical_or.accumulate(ended, axis=1)
        reaches_m.append(same.sum(axis=1) * _LENGTHWISE_STEP_M)
        highest_z_m = np.maximum(highest_z_m, np.where(same, side_z_m[:, 1:], table_z_m).max(axis=1))
    return GraspGeometry(
        depth_m,
        top_z_m - table_z_m,
        high_m - low_m,
        hit.mean(axis=1),
        np.max([np.abs(low_rad), np.abs(high_rad), corner_rad], axis=0),
        np.abs(high_rad - low_rad),
        1 - filled.sum(axis=(1, 2)) / spanned,
        openings_m / 2 - np.maximum(-low_m, high_m),
        np.abs(reaches_m[0] - reaches_m[1]) / 2,
        reaches_m[0] + reaches_m[1],
        highest_z_m - top_z_m,
    )


def antipodal_score(geometry: GraspGeometry, gripper: GripperShape) -> Array:
    """Return a score from 0 to 1: high for parallel faces, a deep grip near the middle, and nothing lying on top."""
    wanted_depth_m = np.clip(geometry.height_m - 0.003, 0.002, 0.03)
    factors = (
        np.exp(-((geometry.wedge_rad / 1.0) ** 2) - (geometry.face_rad / 1.0) ** 2),
        np.clip(geometry.depth_m / wanted_depth_m, 0, 1),
        0.2 + 0.8 * geometry.coverage,
        1 - 0.7 * geometry.hollowness,
        np.clip(0.7 + geometry.room_m / 0.02, 0, 1),
        np.exp(-((geometry.imbalance_m / 0.07) ** 2)),
        np.exp(-((geometry.overlaid_m / 0.05) ** 2)),
        np.clip(0.7 + geometry.height_m / 0.1, 0, 1),
        geometry.width_m > gripper.closed_gap_m + gripper.min_held_m,
    )
    return np.asarray(np.prod(factors, axis=0), np.float32)
