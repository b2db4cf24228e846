"""The plan for one heightmap: what stays, what belongs where, and what the goal needs that is not there."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from ros_rl.arrangement.comparison import agreement, is_in_place
from ros_rl.arrangement.goals import parts_of
from ros_rl.arrangement.planning import Placement, place_visible_objects
from ros_rl.arrangement.segmentation import HEIGHT_TOLERANCE_M, Surface, components, disc, split
from ros_rl.arrangement.supports import add_hidden_supports, is_stable
from ros_rl.arrangement.templates import Template
from ros_rl.core.arrays import Array

FIXTURE_AREA_M2 = 0.012  # Anything larger is taken for a fixture, such as a kit's plate.
_RIM_M = 0.004  # The uncertainty of an outline.
_IN_THE_WAY_M = 0.008  # From an object's destination.
_MIN_SHOWN_FRACTION = 0.2  # Of an object that is in place, and that the goal partly covers.
_SHOWN_FRACTIONS = 0.42, 0.12  # How much the goal must show of an object, before and after the supports are inferred.
_MIN_GLIMPSE_M2 = 0.0003  # A smaller unexplained patch of a structure is no reason to refuse the goal.
_DOUBTFUL_COST = 0.38  # A template that matches worse may be of several objects.
_DIVISION_COST = 0.1  # It is divided only if that makes the worst match better by this much.
_FINGER_ROOM_M = 0.024  # For an open finger beside an object.
_SUPPORT_TOLERANCE_M = 0.01  # A hidden support that is this near its planned place stays.
_SHADOW_SLOPE = 1.0  # A structure's shadow is taken to be at most this many times as long as it is high.


@dataclass(frozen=True, eq=False)
class Layout:
    """How the objects on the table make up the goal.

    Attributes:
        surface: The table.
        goal: The finished arrangement.
        built_m: An image of the heights of what stays where it is.
        loose: All other objects.
        placements: Where those that the goal needs belong.
        unmatched: The goal's patches that no object explains.
        unsupported: The placements for which no support was found.
    """

    surface: Surface
    goal: Surface
    built_m: Array
    loose: list[Template]
    placements: list[Placement]
    unmatched: list[Template]
    unsupported: list[Placement]

    @property
    def gaps(self) -> int:
        """How many parts of the goal cannot be built."""
        return len(self.unmatched) + len(self.unsupported)

    @property
    def worst_cost(self) -> float:
        """The highest cost of a placement's match."""
        return max((each.cost for each in self.placements), default=0.0)

    @property
    def spare(self) -> list[Template]:
        """The loose objects that the goal does not need."""
        return [each for each in self.loose if all(each is not placement.template for placement in self.placements)]

    @cached_property
    def ready(self) -> list[Placement]:
        """The placements whose supports stand, the lowest first. Something may still be in their way."""
        standing = [each for each in self.placements if is_stable(each, self.built_m)]
        lowest_m = min((each.base_m for each in standing), default=0.0)  # A higher one would be in the fingers' way.
        lowest = [each for each in standing if each.base_m < lowest_m + 0.01]

        def between(placement: Placement) -> bool:  # Placed last, it would have to fit a gap.
            around = self.surface.grown(placement.mask, _IN_THE_WAY_M)
            return sum(bool((around & each.mask).any()) for each in lowest) > 2

        return sorted(lowest, key=lambda each: (not between(each), not self.is_in_the_way(each.template), each.top_m))

    @cached_property
    def reserved(self) -> Array:
        """The pixels that the goal needs, with its shadows, in which an object could not be seen."""
        return np.asarray(self.goal.raised | self.goal.without_thin_parts(self.goal.unseen, 0.012))

    def blockers(self, placement: Placement, distance_m: float = _IN_THE_WAY_M) -> list[Template]:
        """Return the other loose objects within a distance of a placement."""
        around = self.surface.grown(placement.mask, distance_m)
        return [each for each in self.loose if each is not placement.template and (each.mask & around).any()]

    def is_in_the_way(self, template: Template) -> bool:
        """Return whether an object lies where another belongs."""
        return any(template in blockers for blockers in self._all_blockers)

    def will_be_trapped(self, placement: Placement) -> bool:
        """Return whether the structure will hide an object before its turn comes, or leave the fingers no room."""
        template, goal = placement.template, self.goal
        # A sloping object has few good grasps, so the one that is blocked matters.
        if placement.base_m and template.hidden.any():
            around = goal.grown(template.mask, _FINGER_ROOM_M)
            if any((each.mask & around).any() for each in self.placements if each.base_m < placement.base_m):
                return True
        if (reach_m := _SHADOW_SLOPE * (placement.base_m - template.top_m)) <= 0.01:
            return False
        distances_px = cv2.distanceTransform((~placement.mask).view(np.uint8), cv2.DIST_L2, 3)[template.mask]
        return bool((goal.unseen[template.mask] & (distances_px * goal.workspace.resolution_m < reach_m)).mean() > 0.15)

    @cached_property
    def _all_blockers(self) -> list[list[Template]]:
        return [self.blockers(each) for each in self.placements]


def plan_layout(surface: Surface, goal: Surface, known_m: Array) -> Layout:
    """Return the plan for a table.

    Args:
        surface: The table.
        goal: The finished arrangement.
        known_m: The `built_m` of the trial's last plan, with what has been placed well since. It remembers the
            supports that the goal does not show.
    """
    known_m = _still_standing_m(surface, known_m)
    in_place = _parts_in_place(surface, goal, known_m)
    layout = _plan_around(surface, goal, known_m, in_place)
    if supports := [each for each in layout.loose if _is_standing_support(each, layout)]:
        layout = min(_plan_around(surface, goal, known_m, in_place + supports), layout, key=lambda each: each.gaps)
    # An object may fit the goal by chance, as a cube does anywhere along a row.
    if layout.gaps and len(fixtures := [each for each in in_place if each.area_m2 > FIXTURE_AREA_M2]) < len(in_place):
        return min(layout, _plan_around(surface, goal, known_m, fixtures), key=lambda each: each.gaps)
    return layout


def _plan_around(surface: Surface, goal: Surface, known_m: Array, staying: Sequence[Template]) -> Layout:
    """Return the plan in which what is known to be built, and these parts, stay where they are."""
    built_m = known_m.copy()
    for part in staying:
        built_m[part.mask] = surface.height_m[part.mask]
    highest_m = cv2.dilate(built_m, disc(surface.workspace.to_pixels(_RIM_M)))
    loose = surface.raised & ((highest_m == 0) | (surface.height_m > highest_m + HEIGHT_TOLERANCE_M))
    # Beside a taller structure, a loose object has lost its rim to the dilation above.
    loose |= surface.grown(surface.without_thin_parts(loose, 0.008), _RIM_M) & surface.raised & (built_m == 0)
    shown = (built_m > 0) & (np.abs(goal.height_m - built_m) < 1.5 * HEIGHT_TOLERANCE_M)
    layout = _match(surface, goal, built_m, shown, components(surface, loose))
    # Objects that touch each other look like one, which then matches nothing well.
    doubtful = [each.template for each in layout.placements if each.cost > _DOUBTFUL_COST]
    if layout.gaps:
        doubtful += layout.spare
    masks = [mask for each in layout.loose for mask in (split(surface, each.mask) if each in doubtful else [each.mask])]
    if len(masks) <= len(layout.loose):
        return layout
    divided = _match(surface, goal, built_m, shown, masks)
    return min(layout, divided, key=lambda each: (each.gaps, each.worst_cost + _DIVISION_COST * (each is divided)))


def _match(surface: Surface, goal: Surface, built_m: Array, shown: Array, masks: Sequence[Array]) -> Layout:
    """Return the plan for the loose objects with these masks. `shown` masks the goal's pixels that are built."""
    templates = [Template(surface, mask, _base_m(surface, mask, built_m)) for mask in masks]
    placements: list[Placement] = []
    # A glimpse of an object says less about its pose than what it must support, so glimpses come second.
    for min_shown in _SHOWN_FRACTIONS:
        placements, unmatched, slivers = place_visible_objects(goal, templates, shown, placements, min_shown)
        spare = [each for each in templates if all(each is not placement.template for placement in placements)]
        placements, unsupported = add_hidden_supports(goal, placements, spare, built_m, unmatched + slivers)
        if not unmatched:
            break
    unmatched = [each for each in unmatched if each.area_m2 > _MIN_GLIMPSE_M2 or _stands_alone(each)]
    return Layout(surface, goal, built_m, templates, placements, unmatched, unsupported)


def _is_standing_support(template: Template, layout: Layout) -> bool:
    """Return whether an object already stands, hidden by the goal, about where a hidden support is planned."""
    top_m = template.base_m + template.top_m
    return any(
        not each.cost
        and math.dist(each.pose[:2], template.pose[:2]) < _SUPPORT_TOLERANCE_M
        and abs(each.top_m - top_m) < HEIGHT_TOLERANCE_M
        and (layout.goal.height_m[template.mask] > top_m).mean() > 0.9
        for each in layout.placements
    )


def _stands_alone(patch: Template) -> bool:
    """Return whether mostly bare table surrounds a patch, which is then an object however small it is."""
    around = patch.surface.grown(patch.mask, 2 * _RIM_M) & ~patch.mask
    return bool((patch.surface.unseen | patch.surface.raised)[around].mean() < 0.5)


def _still_standing_m(surface: Surface, known_m: Array) -> Array:
    """Return the known heights without what is seen to have fallen."""
    fallen = ~surface.unseen & (cv2.dilate(surface.height_m, disc(2)) < known_m - 2 * HEIGHT_TOLERANCE_M)
    return np.asarray(known_m * ~surface.grown(surface.without_thin_parts(fallen, 0.008), 2 * _RIM_M))


def _parts_in_place(surface: Surface, goal: Surface, known_m: Array) -> list[Template]:
    """Return the table's parts that the goal shows at the same pose, apart from those that are known already."""
    higher, lower = agreement(surface, goal, slack_px=2)
    covered = lower & (goal.height_m > surface.height_m + 2 * HEIGHT_TOLERANCE_M)
    wrong, shown = higher | (lower & ~covered), ~covered & goal.raised
    is_known = np.abs(surface.height_m - known_m) < HEIGHT_TOLERANCE_M
    return [
        part
        for part in parts_of(surface)
        if is_known[part.mask].mean() < 0.95 and shown[part.mask].mean() > _MIN_SHOWN_FRACTION
        if is_in_place(part, goal, wrong)
    ]


def _base_m(surface: Surface, mask: Array, built_m: Array) -> float:
    """Return the height of the built thing on which a loose object lies, or 0."""
    below_m = built_m[mask] * (built_m[mask] < surface.height_m[mask])
    return float(np.quantile(below_m, 0.75))
