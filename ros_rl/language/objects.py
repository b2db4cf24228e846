"""The objects in a heightmap that a command can refer to, each with the words that fit it."""

import itertools
from dataclasses import dataclass, field
from functools import cached_property

import cv2
import numpy as np
import torch

from ros_rl.arrangement.segmentation import (
    CHROMA_TOLERANCE,
    Surface,
    chroma_difference,
    separate_objects,
    split,
    surface_of,
)
from ros_rl.arrangement.templates import Template
from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.heightmap import Heightmap
from ros_rl.language.appearance import appearance_of, core_of, median_rgb
from ros_rl.language.encoders import ImageEncoder
from ros_rl.language.model import LanguageModel
from ros_rl.language.names import NamedObjects

MAX_OBJECTS = 200  # More than this means that the table itself is being segmented.
_MIN_TOP_AREA_M2 = 0.0005  # Of a flat, convex face that counts as the top of an object of its own.
_MIN_WIDTH_M = 0.012  # A narrower patch beside a higher object is its side, or the corner of one that it covers.
_MIN_HOLLOW_DEPTH_M = 0.012
_STACK_ASPECT = 1.4
_MIN_BOWL_WIDTH_M = 0.08
_MAX_GREY_SATURATION = 0.2
_BRIGHTNESS_RANGES = {
    "black": (0.0, 0.25),
    "grey": (0.2, 0.75),
    "white": (0.55, 1.01),
}  # They overlap, as light varies.


@dataclass(eq=False)
class SceneObject:
    """One object on the table.

    Attributes:
        template: Its pixels.
        fits: For each colour and shape word, the probability that it fits.
        name_logits: For each of the user's names, the log odds that this is that object.
    """

    template: Template
    fits: dict[str, float] = field(default_factory=dict)
    name_logits: dict[str, float] = field(default_factory=dict)

    @property
    def xy_m(self) -> Array:
        """The centroid of its footprint."""
        return self.template.pose[:2]

    @property
    def name(self) -> str:
        """The user's name that it most probably has, or an empty string."""
        return (
            max(self.name_logits, key=self.name_logits.__getitem__)
            if max(self.name_logits.values(), default=0) > 0
            else ""
        )

    @cached_property
    def hull(self) -> Array:
        """The mask of its convex hull."""
        mask = np.zeros(self.template.mask.shape, np.uint8)
        cv2.fillConvexPoly(mask, cv2.convexHull(cv2.findNonZero(self.template.mask.view(np.uint8))), (1,))
        return mask.view(bool)

    @cached_property
    def is_hollow(self) -> bool:
        """Whether a rim runs around most of it, with its own surface lower inside, as with a bowl or a cup."""
        template, surface = self.template, self.template.surface
        rim = template.mask & (template.height_m > template.top_m - _MIN_HOLLOW_DEPTH_M / 2)
        offsets_m = (surface.points_m(rim) - surface.points_m(self.hull).mean(axis=0)) @ (1, 1j)
        bearings = np.unique(np.floor(np.angle(offsets_m) * 6 / np.pi))
        inner = surface.grown(self.hull, -template.rectangle.width_m / 5)
        return bool(len(bearings) >= 10 and inner.any() and rim[inner].mean() < 0.15)

    @property
    def may_be_stack(self) -> bool:
        """Whether it is so high for its width that it may stand on another object, which it then hides."""
        return self.template.top_m > _STACK_ASPECT * self.template.rectangle.width_m

    @property
    def has_flat_top(self) -> bool:
        """Whether another object can stand on it."""
        core = core_of(self.template)
        return bool(np.mean(self.template.height_m[core] > self.template.top_m - 0.004) > 0.8)


def find_objects(
    heightmap: Heightmap, model: LanguageModel, named: NamedObjects, encoder: ImageEncoder | None
) -> list[SceneObject]:
    """Segment a heightmap, and classify each object.

    Touching objects are told apart by their colours and their flat tops. A named object may have several colours, so
    each group is first compared with those as a whole.
    """
    surface = surface_of(heightmap)
    groups = [[Template(surface, part) for part in segment(surface, mask)] for mask in separate_objects(surface)]
    if (count := sum(map(len, groups))) > MAX_OBJECTS:
        raise RosRlError(
            f"{count} objects seem to be in view, and the limit is {MAX_OBJECTS}. Check workspace.z_min_m and the "
            "background."
        )
    wholes = [[Template(surface, np.any([part.mask for part in parts], axis=0))] * (len(parts) > 1) for parts in groups]
    templates = [each for group in (*groups, *wholes) for each in group]
    objects = {template: SceneObject(template) for template in templates}
    for name, logits in named.logits(templates, encoder).items():
        for each, logit in zip(objects.values(), logits.tolist(), strict=True):
            each.name_logits[name] = logit

    def best_logit(group: list[Template]) -> float:
        return max((logit for each in group for logit in objects[each].name_logits.values()), default=-np.inf)

    chosen = [
        whole if best_logit(whole) > max(best_logit(parts), 0) else parts
        for parts, whole in zip(groups, wholes, strict=True)
    ]
    found = [objects[template] for group in chosen for template in group]
    if found:
        with torch.inference_mode():
            probabilities = model(appearance_of([each.template for each in found])).sigmoid().tolist()
        for each, row in zip(found, probabilities, strict=True):
            each.fits = _fits_by_rule(each, dict(zip(model.vocabulary, row, strict=True)))
    return found


def segment(surface: Surface, mask: Array) -> list[Array]:
    """Divide a group of touching objects into its objects."""
    parts = [Template(surface, face) for face in split(surface, mask, at_steps=True)] or [Template(surface, mask)]
    owners = list(range(len(parts)))
    near = [surface.grown(part.mask, 0.01) for part in parts]
    tops = [_is_flat_and_convex(part) for part in parts]
    for a, b in itertools.combinations(range(len(parts)), 2):
        same_color = chroma_difference(parts[a].chroma, parts[b].chroma) < CHROMA_TOLERANCE
        low, high = sorted((a, b), key=lambda index: parts[index].top_m)
        two_blocks = tops[high] and parts[low].flatness > 0.6 and parts[low].area_m2 > _MIN_TOP_AREA_M2
        if same_color and not two_blocks and (near[a] & parts[b].mask).any():
            owners = [owners[a] if owner == owners[b] else owner for owner in owners]
    merged = [
        Template(surface, np.any([part.mask for part, own in zip(parts, owners, strict=True) if own == owner], axis=0))
        for owner in dict.fromkeys(owners)
    ]
    highest = max(merged, key=lambda each: each.top_m)
    return [
        each.mask
        for each in merged
        if each is highest
        or surface.without_thin_parts(each.mask, _MIN_WIDTH_M).any()
        or each.area_m2 > _MIN_TOP_AREA_M2 * 2
    ]


def _is_flat_and_convex(part: Template) -> bool:
    hull_m2 = cv2.contourArea(cv2.convexHull(part.points_m.astype(np.float32)))
    return (
        part.flatness > 0.75 and part.area_m2 > max(_MIN_TOP_AREA_M2, 0.9 * hull_m2) and part.rectangle.width_m > 0.018
    )


def _fits_by_rule(each: SceneObject, learned: dict[str, float]) -> dict[str, float]:
    """Return the learned probabilities, with those of the words that have a rule."""
    rgb = median_rgb(each.template)
    is_grey = np.ptp(rgb) < _MAX_GREY_SATURATION * max(rgb.max(), 0.25) and rgb.any()
    fits = {name: float(is_grey and low <= rgb.max() < high) for name, (low, high) in _BRIGHTNESS_RANGES.items()}
    _, length_m, width_m = each.template.rectangle
    radius_m = cv2.minEnclosingCircle(each.template.points_m.astype(np.float32))[1]
    fits["round"] = float(
        each.template.surface.area_m2(each.hull) > 0.82 * np.pi * radius_m**2 and length_m < 1.2 * width_m
    )
    fits["oblong"] = max(learned["cuboid"], learned["plank"])
    fits["hollow"] = float(each.is_hollow and width_m > _MIN_BOWL_WIDTH_M)
    return fits | learned
