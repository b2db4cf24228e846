"""Compares the table with the goal: which faces are in place, and how much of the goal's volume is built."""

import math
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from ros_rl.arrangement.goals import parts_of
from ros_rl.arrangement.registration import Matcher
from ros_rl.arrangement.segmentation import (
    CHROMA_TOLERANCE,
    HEIGHT_TOLERANCE_M,
    MIN_AREA_M2,
    Surface,
    chroma_difference,
    disc,
)
from ros_rl.arrangement.templates import Template
from ros_rl.core.arrays import Array

# An object that is this near its goal is in place.
TOLERANCE_M = 0.006
TOLERANCE_RAD = math.radians(8)
_MAX_UNFINISHED_PROGRESS = 0.99
_MAX_DIFFERENCE_M = 0.012  # A patch of this width that differs is an object, however large the part that it is in.
_CLEARLY_BETTER = 0.05  # A difference in the cost of a match.
_MAX_WRONG_FRACTION = 0.12  # Of an object's pixels, which its outline and its shadows account for.


class Comparison(NamedTuple):
    """The progress from 0 to 1, and the goal's parts that are in place and that are not."""

    progress: float
    in_place: list[Template]
    missing: list[Template]


@lru_cache(maxsize=4)
def compare(surface: Surface, goal: Surface) -> Comparison:
    """Compare the table with the goal."""
    wrong = np.logical_or(*agreement(surface, goal, slack_px=2))
    # The goal was seen from the same place, so a shadow on what it shows is a difference too.
    differs = surface.without_thin_parts(wrong | (surface.unseen & goal.raised), _MAX_DIFFERENCE_M)
    parts = parts_of(goal)
    missing = [
        part
        for part in parts
        if surface.area_m2(differs & part.mask) > MIN_AREA_M2 or not is_in_place(part, surface, wrong)
    ]
    progress = min(built_volume_fraction(surface, goal), _MAX_UNFINISHED_PROGRESS) if missing else 1.0
    return Comparison(progress, [part for part in parts if part not in missing], missing)


def agreement(surface: Surface, other: Surface, slack_px: int = 1) -> tuple[Array, Array]:
    """Return where `surface` is seen to differ from `other`: where it is higher, and where it is lower or recoloured.

    A pixel agrees with any of those that are within `slack_px`.
    """
    lowest_m, highest_m = (operation(other.height_m, disc(slack_px)) for operation in (cv2.erode, cv2.dilate))
    recolored = (chroma_difference(surface.chroma, other.chroma) > CHROMA_TOLERANCE) & (lowest_m > 0) & surface.raised
    higher = (surface.height_m > highest_m + HEIGHT_TOLERANCE_M) & ~other.unseen
    lower = (surface.height_m < lowest_m - np.minimum(HEIGHT_TOLERANCE_M, 0.8 * lowest_m)) & ~surface.unseen
    return higher, ~higher & (lower | recolored)


def is_in_place(part: Template, other: Surface, wrong: Array, max_unseen_fraction: float = 0.6) -> bool:
    """Return whether `other` shows a part of one surface at the same pose.

    Args:
        part: With its base where it stands.
        other: The surface to seek it in.
        wrong: Where the two surfaces differ.
        max_unseen_fraction: How much of it may lie in a shadow of `other`.
    """
    if wrong[part.mask].mean() > _MAX_WRONG_FRACTION or other.unseen[part.mask].mean() > max_unseen_fraction:
        return False
    return find_near(Matcher(part, other, part.base_m), part.pose) is not None


def find_near(matcher: Matcher, expected: Array) -> Array | None:
    """Return where a template lies, or None if it fits clearly better beyond the tolerances of the expected pose."""
    pose, cost = matcher.refine(expected)
    offset = pose - expected
    excess = max(math.hypot(*offset[:2]) / TOLERANCE_M, abs(offset[2]) / TOLERANCE_RAD, 1.0)
    allowed = expected + offset / excess
    return allowed if excess == 1 or matcher.costs(allowed[None])[0] < cost + _CLEARLY_BETTER else None


def built_volume_fraction(surface: Surface, goal: Surface) -> float:
    """Return how much of the volume under the goal's surface is filled. What rises above that surface counts as 0."""
    counted = goal.raised & ~agreement(surface, goal)[0]
    return float(np.minimum(surface.height_m, goal.height_m)[counted].sum() / goal.height_m.sum())
