"""Says why a goal cannot be built, by naming the object."""

import cv2
import numpy as np

from ros_rl.arrangement.goals import parts_of
from ros_rl.arrangement.layout import Layout
from ros_rl.arrangement.segmentation import CHROMA_TOLERANCE, HEIGHT_TOLERANCE_M, chroma_difference, split
from ros_rl.arrangement.templates import Template
from ros_rl.core.arrays import Array

_SIZE_TOLERANCE_M = 0.007
_SHADED_RATIO = 0.7  # An object can lie in the shadow of another if it is lower than this fraction of it.
_PILE_RATIO = 1.3  # An object that is this many times as high as it is wide may be a pile.


def refusal_of(layout: Layout) -> str:
    """Return the message for a layout that has gaps."""
    if flip := needed_flip(layout):
        return flip
    if layout.unmatched:
        return (
            f"The goal needs an object that is missing: the {layout.unmatched[0].describe()}. Put it on the table, on "
            "the face on which it rests in the goal, and apart from the others."
        )
    placement = layout.unsupported[0]
    return (
        f"The goal needs a support that is missing: the {placement.template.describe()} belongs "
        f"{placement.base_m * 1000:.0f} mm above the table, and no other objects make up that height. Put them on the "
        "table, apart from the others."
    )


def too_wide(layout: Layout, open_gap_m: float) -> str:
    """Return the refusal if an object that has to move is solid and wider than the jaws open; or an empty string."""
    for template in (each.template for each in layout.placements):
        hull_m2 = cv2.contourArea(cv2.convexHull(template.points_m.astype(np.float32)))
        if template.rectangle.width_m > open_gap_m + 0.004 and template.flatness * template.area_m2 > 0.95 * hull_m2:
            return (
                f"The goal needs an object that the gripper cannot hold: the {template.describe()} is wider than its "
                f"{open_gap_m * 1000:.0f} mm. Put that object in its place by hand."
            )
    return ""


def needed_flip(layout: Layout) -> str:
    """Return the refusal if a spare object has the size of an unmatched one, on another face; or an empty string."""
    # An object on the wrong face may have been matched to the goal, as if it lay on a hidden support.
    afloat = [
        part
        for part in parts_of(layout.goal)
        if not part.base_m and any(each.mask[part.mask].mean() > 0.5 for each in layout.unsupported)
    ]
    for wanted in layout.unmatched + afloat:
        for spare in layout.spare + [each.template for each in layout.unsupported]:
            same_size = np.abs(_sides_m(wanted) - _sides_m(spare)).max() < _SIZE_TOLERANCE_M
            same_color = chroma_difference(wanted.chroma, spare.chroma) < CHROMA_TOLERANCE
            if same_size and same_color and abs(wanted.top_m - spare.top_m) > 2 * HEIGHT_TOLERANCE_M:
                return (
                    f"The goal needs a flip: the {spare.describe()} rests on another face than the {wanted.describe()} "
                    "in the goal. The arm only turns objects about the vertical, so turn it over by hand."
                )
    return ""


def is_unclear(template: Template) -> bool:
    """Return whether an object may be a pile or objects that touch, or hides much of itself from the camera."""
    faces = split(template.surface, template.mask, at_steps=True)
    is_tall = template.top_m > _PILE_RATIO * template.rectangle.width_m
    return len(faces) > 1 or is_tall or bool(3 * template.hidden.sum() > template.mask.sum())


def may_be_hidden(layout: Layout) -> bool:
    """Return whether a taller object's shadow may hide all of a missing object, or a part of a spare one."""
    surface = layout.surface
    room_m = cv2.distanceTransform(surface.unseen.view(np.uint8), cv2.DIST_L2, 3).max() * surface.workspace.resolution_m
    tallest_m = max((each.top_m for each in layout.loose), default=0.0)
    if any(
        each.top_m < _SHADED_RATIO * tallest_m and 2 * room_m > 0.8 * each.rectangle.width_m
        for each in layout.unmatched
    ):
        return True
    return any(
        spare.top_m < _SHADED_RATIO * other.top_m
        and (surface.grown(other.mask, min(other.top_m, 0.1)) & spare.mask).any()
        for spare in layout.spare
        for other in layout.loose
    )


def _sides_m(template: Template) -> Array:
    return np.sort([*template.rectangle[1:], template.top_m])
