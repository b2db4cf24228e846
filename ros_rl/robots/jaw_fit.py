"""Warns before a run about objects that the gripper's jaws cannot take."""

import logging
from collections.abc import Mapping

import numpy as np
from scipy.spatial import ConvexHull
from scipy.spatial.distance import pdist

from ros_rl.core.arrays import Array
from ros_rl.core.robot_settings import GripperSettings
from ros_rl.robots.gripper import GripperShape

_CLEARANCE_M = 0.006  # Of both fingers together: less than this, and they land on the object.
_MAX_LISTED = 5

log = logging.getLogger(__name__)


def width_range_m(points_m: Array) -> tuple[float, float]:
    """Return the least and the greatest width of the convex hull of points (n, 3)."""
    hull = ConvexHull(points_m, qhull_options="QJ")
    corners_m = points_m[hull.vertices]
    return float(np.ptp(corners_m @ hull.equations[:, :3].T, axis=0).min()), float(pdist(corners_m).max())


def warn_of_misfits(gripper: GripperSettings, widths_m: Mapping[str, tuple[float, float]]) -> None:
    """Log a warning about any object, given as a name with its least and greatest width, that does not fit the jaws."""
    shape = GripperShape.of(gripper)
    low_m, high_m = shape.closed_gap_m + shape.min_held_m, shape.open_gap_m - _CLEARANCE_M
    misfits = [
        f"{name} ({(least_m if least_m > high_m else greatest_m) * 1000:.0f} mm)"
        for name, (least_m, greatest_m) in widths_m.items()
        if least_m > high_m or greatest_m < low_m
    ]
    if misfits and not shape.suction:
        others = f", and {len(misfits) - _MAX_LISTED} more" * (len(misfits) > _MAX_LISTED)
        log.warning(
            f"The gripper '{gripper.model}' takes objects that are {low_m * 1000:.0f} to {high_m * 1000:.0f} mm wide. "
            f"These do not fit, unless by a rim or a handle: {', '.join(misfits[:_MAX_LISTED])}{others}. Choose "
            "another gripper, or other objects or task.block_size_m."
        )
