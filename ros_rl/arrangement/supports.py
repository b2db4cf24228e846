"""Infers the supports that a finished structure hides, from its heights and the objects that are left over."""

import itertools
import math
from collections.abc import Sequence

import cv2
import numpy as np

from ros_rl.arrangement.planar import compose, invert, transform_points
from ros_rl.arrangement.planning import Placement
from ros_rl.arrangement.registration import Matcher
from ros_rl.arrangement.segmentation import HEIGHT_TOLERANCE_M, Surface, disc
from ros_rl.arrangement.templates import Template
from ros_rl.core.arrays import Array

LEVEL_TOLERANCE_M = 0.006  # Between an object's base and the top of its support.
_MIN_MARGIN_M = 0.003  # From an object's centre to the edge of its support polygon.
_MIN_FLATNESS = 0.5
_MAX_EXPOSED = 0.15  # The fraction of a hidden support that may show, or overlap its neighbours.
_BRIDGE_RATIO = 2.2  # An object that is this many times as long as its supports rests on two, if two are to be had.
# A support's cost is its exposed fraction and the cost of its match, with these terms added.
_OFFSET_COST_PER_M = 10  # For the distance from where it is expected.
_HEIGHT_COST_PER_M = 20  # For the error in the height of the pile.
_SIZE_COST = 0.3  # For the logarithm of its area over the square of the width of what it carries.
_ELSEWHERE_COST = 0.5  # For an object whose colour the goal shows somewhere else.
_OFFSETS_M = np.array([(*each, 0) for each in itertools.product(np.arange(-0.008, 0.0081, 0.002), repeat=2)])


def supported_area(placement: Placement, top_m: Array) -> Array:
    """Return the pixels at which a placement rests on a surface with these heights."""
    return np.asarray(placement.core & (np.abs(top_m - placement.base_m) < LEVEL_TOLERANCE_M))


def is_stable(placement: Placement, top_m: Array) -> bool:
    """Return whether a placement's centre is over its support polygon, on a surface with these heights."""
    if not placement.base_m:
        return True
    area = cv2.erode(supported_area(placement, top_m).view(np.uint8), disc(1))
    if not area.any():
        return False
    workspace = placement.template.surface.workspace
    centre_px = (placement.pose[:2] - (workspace.x_min_m, workspace.y_min_m)) / workspace.resolution_m - 0.5
    margin_px = cv2.pointPolygonTest(cv2.convexHull(cv2.findNonZero(area)), centre_px.tolist(), True)
    return margin_px * workspace.resolution_m >= _MIN_MARGIN_M


def surface_below(placement: Placement, others: Sequence[Placement], built_m: Array) -> Array:
    """Return the heights of what is built, with the placements that are lower than this one added."""
    top_m = built_m.copy()
    for other in others:
        if other.base_m < placement.base_m - LEVEL_TOLERANCE_M:
            top_m[other.mask] = np.maximum(top_m[other.mask], other.base_m + other.height_m[other.mask])
    return top_m


def add_hidden_supports(
    goal: Surface, visible: Sequence[Placement], spare: Sequence[Template], built_m: Array, glimpses: Sequence[Template]
) -> tuple[list[Placement], list[Placement]]:
    """Put spare objects under the placements that would fall.

    Args:
        goal: The finished arrangement, under whose surface the supports must stay.
        visible: The placements that the goal shows.
        spare: The objects that those leave over.
        built_m: The heights of what stays where it is.
        glimpses: The goal's patches that are still unexplained. An object of such a patch's colour is kept for it.

    Returns:
        All placements, and those for which no support was found.
    """
    placements, spare, unsupported = list(visible), [each for each in spare if each.flatness > _MIN_FLATNESS], []
    pending = [each for each in visible if each.base_m]
    while pending:
        # Of the highest, one that is partly supported goes first, since that tells where its other support is.
        level_m = max(each.base_m for each in pending) - LEVEL_TOLERANCE_M
        below = {each: surface_below(each, placements, built_m) for each in pending if each.base_m > level_m}
        above = max(below, key=lambda each: np.count_nonzero(supported_area(each, below[each])))
        if is_stable(above, below[above]):
            pending.remove(above)
        elif support := _find_support(goal, above, below[above], built_m, placements, spare, glimpses):
            spare.remove(support.template)
            placements.append(support)
            pending.append(support)
        else:
            pending.remove(above)
            unsupported.append(above)
    return placements, unsupported


def _find_support(
    goal: Surface,
    above: Placement,
    below_m: Array,
    built_m: Array,
    placements: Sequence[Placement],
    spare: Sequence[Template],
    glimpses: Sequence[Template],
) -> Placement | None:
    """Return the best hidden support: opposite one that is there, under one end of a beam, or under the middle."""
    outline, length_m, width_m = above.template.rectangle
    outline = compose(above.pose, outline)
    resting = goal.without_thin_parts(supported_area(above, below_m), 0.006)
    goal_m = cv2.dilate(goal.height_m, disc(1))
    # A support may not show, nor take the room of what already reaches its level.
    level_m = above.base_m - LEVEL_TOLERANCE_M
    blocked = (((goal_m < level_m) & ~goal.unseen) | (cv2.erode(below_m, disc(1)) > level_m)).astype(np.float32)
    tops_m = [each.top_m for each in placements if each.top_m < level_m]
    best, best_cost = None, math.inf
    for template in spare:
        own, own_length_m, own_width_m = template.rectangle
        twins = sum(abs(each.top_m - template.top_m) < HEIGHT_TOLERANCE_M for each in spare)
        points_m = template.points_m[:: len(template.points_m) // 60 + 1]
        base_m, others_m = above.base_m - template.top_m, [each.top_m for each in spare if each is not template]
        if base_m < -LEVEL_TOLERANCE_M:
            continue
        own_glimpses = [each for each in glimpses if each.chroma.any() and template.has_color(each.chroma[None])[0]]
        matcher = Matcher(template, goal, max(base_m, 0.0))
        for turn_rad, along_m in ((0.0, own_length_m), (math.pi / 2, own_width_m)):
            offset_m = np.zeros(2)
            if resting.any():
                offset_m = _opposite_m(goal, resting, outline, length_m, along_m)
            elif length_m > _BRIDGE_RATIO * along_m and twins > 1:
                offset_m[0] = (length_m - along_m) / 2 - 0.002
            poses = compose(outline, compose(_OFFSETS_M + np.append(offset_m, turn_rad), invert(own)))
            exposed = goal.sample(blocked, transform_points(poses, points_m)).mean(axis=1)
            costs = exposed + matcher.costs(poses, 100) + _OFFSET_COST_PER_M * np.linalg.norm(_OFFSETS_M, axis=1)
            index = costs.argmin()
            ground_m = float(np.median(goal.sample(built_m, transform_points(poses[index, None], points_m))))
            error_m = min(_shortfall_m(base_m - each, others_m) for each in (ground_m, *tops_m))
            cost = (
                costs[index] + _HEIGHT_COST_PER_M * error_m + _SIZE_COST * abs(math.log(template.area_m2 / width_m**2))
            )
            if own_glimpses and not any(_shows(each, template, poses[index], above.base_m) for each in own_glimpses):
                cost += _ELSEWHERE_COST
            if exposed[index] < _MAX_EXPOSED and error_m < LEVEL_TOLERANCE_M and cost < best_cost:
                best = Placement(template, poses[index], ground_m if base_m - ground_m < LEVEL_TOLERANCE_M else base_m)
                best_cost = cost
    return best


def _shows(glimpse: Template, template: Template, pose: Array, top_m: float) -> bool:
    """Return whether a patch of the goal may be of an object at this pose, whose top is at this height."""
    return (
        -LEVEL_TOLERANCE_M < top_m - glimpse.top_m < template.top_m
        and math.dist(glimpse.pose[:2], pose[:2]) < template.rectangle.length_m
    )


def _opposite_m(goal: Surface, resting: Array, outline: Array, length_m: float, along_m: float) -> Array:
    """Return, in the outline's frame, the centre of a support that mirrors the part on which an object rests."""
    points_m = transform_points(invert(outline), goal.points_m(resting))
    centre_m = points_m.mean(axis=0)
    direction = np.eye(2)[np.abs(centre_m).argmax()] * np.sign(centre_m[np.abs(centre_m).argmax()])
    inner_m = float(np.quantile(points_m @ direction, 0.02)) - 0.002  # From the middle to that support's near side.
    return np.asarray(-direction * min(inner_m + along_m / 2, max((length_m - along_m) / 2, along_m / 2 + 0.003)))


def _shortfall_m(gap_m: float, heights_m: Sequence[float]) -> float:
    """Return by how much the best pile of these heights misses a gap."""
    sums_m = {0.0}
    for height_m in heights_m:
        sums_m |= {round(each + height_m, 3) for each in sums_m if each < gap_m}
    return min(abs(each - gap_m) for each in sums_m)
