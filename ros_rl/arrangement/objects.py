"""Finding an unknown object among others in a heightmap, and finding it again after it has moved."""

import math

import cv2
import numpy as np

from ros_rl.arrangement.segmentation import CHROMA_TOLERANCE, chroma_difference, separate_objects, surface_of
from ros_rl.arrangement.templates import Template
from ros_rl.core.arrays import Array
from ros_rl.core.errors import NotSeenError
from ros_rl.core.heightmap import Heightmap

_MAX_DISTANCE_M = 0.03  # From a given point to the object that it stands for.
_TOP_SCALE_M = 0.01
_MAX_DISSIMILARITY = 3.0


def objects_in(heightmap: Heightmap) -> list[Template]:
    """Return the objects on the table. Those that touch count as one."""
    surface = surface_of(heightmap)
    return [Template(surface, mask) for mask in separate_objects(surface)]


def object_at(objects: list[Template], xy_m: Array) -> Template:
    """Return the object at a point, or in whose convex hull it lies. Raise `NotSeenError` if none is near."""

    def distance_m(template: Template) -> float:
        points_mm = 1000 * (template.points_m + template.pose[:2] - xy_m).astype(np.float32)
        outside_hull_mm = max(-cv2.pointPolygonTest(cv2.convexHull(points_mm), (0, 0), True), 0)
        return (outside_hull_mm + 0.1 * float(np.linalg.norm(points_mm, axis=1).min())) / 1000

    if not objects or distance_m(nearest := min(objects, key=distance_m)) > _MAX_DISTANCE_M:
        raise NotSeenError(
            f"The camera sees no object within {100 * _MAX_DISTANCE_M:g} cm of ({xy_m[0]:.3f}, {xy_m[1]:.3f}) m. "
            "Give a point on the object."
        )
    return nearest


def find_again(wanted: Template, others_mask: Array, objects: list[Template]) -> Template | None:
    """Return the object that is most like an earlier one, or None if none is like it.

    `others_mask` holds the pixels where other objects lay, and so probably still do.
    """
    costs = [dissimilarity(wanted, each) + _MAX_DISSIMILARITY * others_mask[each.mask].mean() for each in objects]
    return objects[int(np.argmin(costs))] if min(costs, default=math.inf) < _MAX_DISSIMILARITY else None


def dissimilarity(a: Template, b: Template) -> float:
    """Return how much two objects differ in area, height and colour. Two views of one object give less than 1."""
    return float(
        abs(math.log(a.area_m2 / b.area_m2))
        + min(abs(a.top_m - b.top_m) / _TOP_SCALE_M, 1.5)
        + chroma_difference(a.chroma, b.chroma) / CHROMA_TOLERANCE
    )


def mask_of_others(target: Template) -> Array:
    """Return the pixels of all objects but this one."""
    return np.asarray(target.surface.raised & ~target.mask)
