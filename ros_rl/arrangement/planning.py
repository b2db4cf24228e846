"""Explains a goal with the objects on the table: where each belongs, from the top of the goal downwards."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from ros_rl.arrangement.goals import parts_of
from ros_rl.arrangement.registration import Matcher, propose_poses
from ros_rl.arrangement.segmentation import HEIGHT_TOLERANCE_M, MIN_AREA_M2, Surface, components, disc
from ros_rl.arrangement.templates import Template, edges_of, top_of
from ros_rl.core.arrays import Array

_PROPOSALS = 8  # Rough poses for each template.
_SEARCHED = 10  # Of all templates' proposals, the best are searched around, and the best of those are polished.
_POLISHED = 4
_MAX_CONTRADICTED = 0.12  # The fraction of an object that may stick out of the goal, or into another object.
_EVIDENCE_OFFSET = 0.2  # An object that is seen from another side has little evidence, even at its true pose.
_MAX_LEFTOVER = 0.4  # An unexplained patch on an object, up to this fraction of its area, is a side that was unseen.
_SMALL_RADIUS_M = 0.011  # That of a 27 mm square.
_MIN_WIDTH_M = 0.008  # A narrower patch beside an object is that object's side, or noise.
_MAX_RAISED_LEFTOVER_M2 = 0.0002  # A larger patch beside an object that is not on the table may be its support.
_ON_SUPPORT_FACTOR = 0.8  # An explanation that needs a support is less likely than one that does not.
_ON_SUPPORT_PENALTY = 0.05  # Likewise, for the rough poses.
_REPEAT_PENALTY = 0.04  # For each better rough pose of the same template.
_TURN_PENALTY_PER_RAD = 0.003  # Of equally good yaws, the smallest turn is best.
_RIM_M = 0.004  # The uncertainty of an outline.


@dataclass(frozen=True, eq=False)
class Placement:
    """Where an object belongs.

    Attributes:
        template: The object.
        pose: Of the template's frame.
        base_m: The height of what it will stand on.
        cost: Of its match with the goal; 0 for a hidden support.
    """

    template: Template
    pose: Array
    base_m: float
    cost: float = 0.0

    @cached_property
    def height_m(self) -> Array:
        """An image of the object's height above its base at this pose, which is 0 around the object."""
        return self.template.drawn_at(self.pose)

    @cached_property
    def mask(self) -> Array:
        """The mask of the pixels that the object will cover."""
        return np.asarray(self.height_m > 0)

    @cached_property
    def core(self) -> Array:
        """The object's mask without its uncertain outline, or the whole mask of a very thin object."""
        core = cv2.erode(self.mask.view(np.uint8), disc(1)).view(bool)
        return core if 3 * np.count_nonzero(core) > np.count_nonzero(self.mask) else self.mask

    @property
    def top_m(self) -> float:
        """The height of the object's top above the table, once it is placed."""
        return self.base_m + self.template.top_m


def place_visible_objects(
    goal: Surface, templates: Sequence[Template], built: Array, known: Sequence[Placement], min_shown: float
) -> tuple[list[Placement], list[Template], list[Template]]:
    """Match templates to what the goal shows, the highest patch first.

    Args:
        goal: The finished arrangement.
        templates: The objects that may be moved. Each is used once at most.
        built: The goal's pixels that the table already matches.
        known: Placements that were found before.
        min_shown: The least fraction of an object that the goal must show.

    Returns:
        All placements; the patches of the goal that no object explains; and those that are too slight to count.
    """
    placements: list[Placement] = []
    unmatched: list[Template] = []
    slivers: list[Template] = []
    unused, height_m = list(templates), goal.height_m * ~built
    open_pixels = goal.raised & ~goal.grown(built, _RIM_M)
    open_pixels |= goal.without_thin_parts(goal.raised & ~built, 2 * _RIM_M)
    underside_m = np.full(height_m.shape, np.inf, np.float32)  # The lowest base of the objects above each pixel.

    def add(found: Placement) -> None:
        placements.append(found)
        unused.remove(found.template)
        surface_m = cv2.dilate(found.height_m, disc(goal.workspace.to_pixels(_RIM_M)))
        hidden = found.template.drawn_at(found.pose, found.template.hidden.view(np.uint8)).view(bool)
        hidden[hidden] = found.template.has_color(goal.chroma[hidden])
        surface_m[hidden] = found.template.top_m
        uncovered = (surface_m > 0) & (height_m < found.base_m + surface_m + 2 * HEIGHT_TOLERANCE_M)
        open_pixels[uncovered & (height_m > found.base_m + HEIGHT_TOLERANCE_M * (found.base_m > 0))] = False
        filled = found.core & ~open_pixels
        underside_m[filled] = np.minimum(underside_m[filled], found.base_m)

    for each in known:
        add(each)
    while patches := components(goal, open_pixels):
        patch = max(patches, key=lambda each: top_of(height_m[each]))
        wide_enough = not _is_leftover(goal, patch, placements) or goal.without_thin_parts(patch, _MIN_WIDTH_M).any()
        found = (
            _best_placement(goal, height_m, patch, open_pixels, underside_m, unused, min_shown) if wide_enough else None
        )
        if found:
            add(found)
            continue
        part = _highest_part(goal, patch)
        is_slight = _is_leftover(goal, part, placements) or goal.area_m2(part) < MIN_AREA_M2
        (slivers if is_slight else unmatched).append(Template(goal, part))
        open_pixels[goal.grown(part, 0.002)] = False
    return placements, unmatched, slivers


def _highest_part(goal: Surface, patch: Array) -> Array:
    """Return a patch if it is a whole object, and otherwise its highest level."""
    if any(
        not each.base_m and patch[each.mask].mean() > 0.9 and each.mask[patch].mean() > 0.9 for each in parts_of(goal)
    ):
        return patch
    return np.asarray(patch & (goal.height_m > top_of(goal.height_m[patch]) - 3 * HEIGHT_TOLERANCE_M))


def _is_leftover(goal: Surface, patch: Array, placements: Sequence[Placement]) -> bool:
    """Return whether a patch is only a part of an object beside it, which that object's template does not show."""
    around, area_m2 = goal.grown(patch, 2 * _RIM_M), goal.area_m2(patch)
    if not goal.without_thin_parts(patch, _MIN_WIDTH_M).any() and (around & goal.raised & ~patch).any():
        return True
    return any(
        (around & each.mask).any()
        and area_m2 < _MAX_LEFTOVER * each.template.area_m2
        and (each.base_m == 0 or area_m2 < _MAX_RAISED_LEFTOVER_M2)
        for each in placements
    )


def _best_placement(
    goal: Surface,
    height_m: Array,
    patch: Array,
    open_pixels: Array,
    underside_m: Array,
    templates: Sequence[Template],
    min_shown: float,
) -> Placement | None:
    """Return the placement that best explains the top of a patch, or None if none does."""
    top_m = top_of(height_m[patch])
    summit = patch & (height_m > top_m - HEIGHT_TOLERANCE_M)
    # An object of the same level that is already placed counts as a gap, so that the next one abuts it.
    height_m = height_m * ~goal.grown(underside_m < top_m - 2 * HEIGHT_TOLERANCE_M, 0.002)
    edges = edges_of(goal, height_m, goal.grown(patch, _RIM_M))
    summit_chroma = goal.chroma[summit][::3]
    candidates: list[tuple[float, Matcher, Array]] = []
    for template in templates:
        base_m = top_m - template.top_m
        if base_m < -1.5 * HEIGHT_TOLERANCE_M or template.has_color(summit_chroma).mean() < 0.05:
            continue
        matcher = Matcher(template, goal, base_m if base_m > 1.5 * HEIGHT_TOLERANCE_M else 0.0, height_m)
        if len(poses := propose_poses(template, edges, matcher.base_m, _PROPOSALS)):
            candidates += zip(matcher.costs(poses).tolist(), [matcher] * len(poses), poses, strict=True)
    searched = []
    for _, matcher, pose in _best_of(candidates, _SEARCHED):
        pose, cost = matcher.search(pose)
        searched.append((cost, matcher, pose))
    best, best_value = None, 0.0
    for _, matcher, pose in _best_of(searched, _POLISHED):
        pose, cost = matcher.polish(matcher.scan_yaw(pose) if matcher.template.radius_m < _SMALL_RADIUS_M else pose)
        placement = Placement(matcher.template, pose, matcher.base_m, cost)
        points_m = _explained_points_m(goal, placement, summit, open_pixels, underside_m).astype(np.float32)
        # What matters is how far apart they lie: the two ends of a beam fix its pose.
        if len(points_m) < 3 or cv2.contourArea(cv2.convexHull(points_m)) < min_shown * goal.area_m2(placement.core):
            continue
        value = (
            math.sqrt(len(points_m) * len(matcher.template.points_m))
            * (matcher.evidence(cost) + _EVIDENCE_OFFSET)
            * (_ON_SUPPORT_FACTOR if placement.base_m else 1.0)
        )
        value *= 1 - _TURN_PENALTY_PER_RAD * abs(math.remainder(pose[2], math.tau))
        if value > best_value:
            best, best_value = placement, value
    return best


def _best_of(candidates: list[tuple[float, Matcher, Array]], count: int) -> list[tuple[float, Matcher, Array]]:
    """Return the candidates with most evidence. A template's further ones count less, so that others get a turn."""
    ranked, counts = [], dict[Matcher, int]()
    for cost, matcher, pose in sorted(candidates, key=lambda each: each[0]):
        evidence = matcher.evidence(cost) + 2 * _EVIDENCE_OFFSET - _REPEAT_PENALTY * counts.get(matcher, 0)
        evidence -= _ON_SUPPORT_PENALTY * (matcher.base_m > 0)
        ranked.append((-evidence * math.sqrt(matcher.template.area_m2), matcher, pose))
        counts[matcher] = counts.get(matcher, 0) + 1
    return sorted(ranked, key=lambda each: each[0])[:count]


def _explained_points_m(
    goal: Surface, placement: Placement, summit: Array, open_pixels: Array, underside_m: Array
) -> Array:
    """Return the open pixels (n, 2) that a placement matches; none if it contradicts the goal, or misses the summit."""
    core, around = placement.core, disc(1)
    surface_m = placement.height_m + np.float32(placement.base_m)
    lowest_m, highest_m = (operation(surface_m, around)[core] for operation in (cv2.erode, cv2.dilate))
    goal_m = goal.height_m[core]
    sticks_out = (goal_m < lowest_m - np.minimum(1.5 * HEIGHT_TOLERANCE_M, 0.8 * lowest_m)) & ~goal.unseen[core]
    overlaps = lowest_m > underside_m[core] + 2 * HEIGHT_TOLERANCE_M
    matches = ~sticks_out & (goal_m < highest_m + HEIGHT_TOLERANCE_M) & open_pixels[core]
    recolored = matches & ~placement.template.has_color(goal.chroma[core])
    matches &= ~recolored
    if (
        (sticks_out | overlaps).mean() > _MAX_CONTRADICTED
        or recolored.sum() > matches.sum() / 2
        or not (matches & summit[core]).any()
    ):
        return np.zeros((0, 2))
    return np.asarray(goal.points_m(core)[matches])
