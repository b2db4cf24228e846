"""Finding a pushed object again after a stroke, and checking that it still lies on the same side."""

import math
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from ros_rl.arrangement.objects import dissimilarity, mask_of_others
from ros_rl.arrangement.registration import Matcher
from ros_rl.arrangement.segmentation import Surface, disc, separate_objects, surface_of
from ros_rl.arrangement.templates import Template
from ros_rl.core.arrays import Array
from ros_rl.core.heightmap import Heightmap
from ros_rl.perception.floor import floor_of

_SEARCHED_TURNS_RAD = np.radians(np.arange(-180, 180, 10))  # From the predicted yaw.
# In the matcher's units. The prediction decides between yaws at which an object looks the same.
_TURN_COST_PER_RAD2 = 0.15
_MAX_TURN_COST = 0.15
_SURPRISE_RAD = math.radians(50)  # Further from the predicted yaw, a match must beat the reversed one by this margin:
_MIN_MARGIN = 0.15
_MAX_MATCH_COST = 1.0  # A worse match is of another object, or of one that has tipped over.
# Two views of an object that has not rolled agree to within this fraction of its height, and this many times the noise.
_HEIGHT_FRACTIONS = 0.09, 0.03  # For one that cannot roll and so may rock, and for one that can.
_NOISE_FACTOR = 3.0
_SMOOTHING_PX = 2.0


class Sighting(NamedTuple):
    """An object in a heightmap.

    Attributes:
        pose: Of its template's frame.
        seen: Its pixels.
        is_ambiguous: Whether it is far from its predicted yaw, and looks much the same from both ends.
    """

    pose: Array
    seen: Template
    is_ambiguous: bool


def locate(template: Template, predicted: Array, before: Template, heightmap: Heightmap) -> Sighting | None:
    """Return where an object is, given its predicted pose and its pixels before the stroke; None if it is lost."""
    whole = surface_of(heightmap)
    # What has stayed as it was is left out, so that the object is also found where it touches another.
    still = whole.grown(mask_of_others(before), 0.002) & (np.abs(whole.height_m - before.surface.height_m) < 0.01)
    surface = replace(whole, height_m=whole.height_m * ~still)
    blobs = [Template(surface, mask) for mask in separate_objects(surface)]
    if not (blob := min(blobs, key=lambda each: dissimilarity(template, each), default=None)):
        return None
    matcher = Matcher(template, surface, 0.0, surface.height_m * blob.mask)

    def value(match: tuple[Array, float]) -> float:
        return match[1] + min(_TURN_COST_PER_RAD2 * float(match[0][2] - predicted[2]) ** 2, _MAX_TURN_COST)

    def best_of(matches: list[tuple[Array, float]]) -> tuple[Array, float]:
        return min((matcher.refine(pose) for pose, _ in matches), key=value)

    rough = sorted(
        (
            matcher.search(np.append(xy_m, predicted[2] + turn_rad), 0.004)
            for turn_rad in _SEARCHED_TURNS_RAD
            for xy_m in (blob.pose[:2], predicted[:2])
        ),
        key=value,
    )
    reversed_ = [each for each in rough if math.cos(each[0][2] - rough[0][0][2]) < 0]
    best, other = sorted((best_of(rough[:3]), best_of(reversed_[:2])), key=value)
    own = blob.mask & surface.grown(template.drawn_at(best[0]) > 0, 0.012)
    if best[1] > _MAX_MATCH_COST or not own.any():
        return None
    surprising = abs(best[0][2] - predicted[2]) > _SURPRISE_RAD
    return Sighting(best[0], Template(whole, own), surprising and value(other) - value(best) < _MIN_MARGIN)


def has_rolled(template: Template, pose: Array, seen: Template, can_roll: bool) -> bool:
    """Return whether an object's heights differ from those of its template by more than the depth noise explains.

    An object that is the same all round, or on both sides, can roll without any such change.
    """
    surface, first_m = seen.surface, template.drawn_at(pose)
    shared = surface.grown(first_m > 0, -0.002) & surface.grown(seen.mask, -0.002)
    if not shared.any():  # It is too thin to have an inside.
        shared = (first_m > 0) | seen.mask
    # The highest point nearby is compared, since a slope that faces away from the camera is seen poorly.
    first_m, now_m = (cv2.dilate(cv2.GaussianBlur(each, (0, 0), 0.6), disc(1)) for each in (first_m, seen.height_m))
    change_m = math.sqrt(np.square(_smoothed(now_m - first_m, shared)).mean())
    return change_m > math.hypot(_HEIGHT_FRACTIONS[can_roll] * template.top_m, _NOISE_FACTOR * _noise_m(surface))


def _noise_m(surface: Surface) -> float:
    """Return the standard deviation of the bare table's smoothed heights."""
    bare = ~surface.grown(surface.raised | surface.unseen, 0.01)
    heights_m = surface.heightmap.surface_m - floor_of(surface.heightmap).level_m
    return float(_smoothed(heights_m, bare).std()) if bare.any() else 0.0


def _smoothed(image: Array, mask: Array) -> Array:
    """Return an image's values at a mask's pixels, each averaged over its neighbours within the mask."""
    total, weight = (cv2.GaussianBlur(each.astype(np.float32), (0, 0), _SMOOTHING_PX) for each in (image * mask, mask))
    return np.asarray(total[mask] / weight[mask])
