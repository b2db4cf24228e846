"""The colour and the shape of objects in a heightmap, as the language model's input."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from ros_rl.arrangement.planar import compose
from ros_rl.arrangement.templates import Template
from ros_rl.core.arrays import Array

PATCH_PX = 28
_PATCH_PIXEL_M = 0.004
_RIM_M = 0.006  # An outline's pixels often have the colour and the height of what is behind them.
_DEPTH_SCALE_M = 0.05


class Appearance(NamedTuple):
    """Float32 features of several objects.

    Attributes:
        rgb: (objects, 3), the median colour from 0 to 1.
        patches: (objects, 2, PATCH_PX, PATCH_PX): the mask without its rim, and the depth below the top.
        top_m: (objects,), above the table.
    """

    rgb: Array
    patches: Array
    top_m: Array


def appearance_of(objects: Sequence[Template]) -> Appearance:
    """Return the features of one or more objects."""
    return Appearance(*(np.array(column, np.float32) for column in zip(*map(_features, objects), strict=True)))


def aligned_crop(template: Template, image: Array, side_px: int, pixel_m: float) -> Array:
    """Return a square of an image of the workspace, centred on an object and with its length horizontal."""
    workspace = template.surface.workspace
    x_m, y_m, yaw_rad = compose(template.pose, template.rectangle.pose)
    scale, half_px = pixel_m / workspace.resolution_m, (side_px - 1) / 2
    cos, sin = scale * math.cos(yaw_rad), scale * math.sin(yaw_rad)
    column, row = (np.array([x_m, y_m]) - workspace.bounds_m[0:4:2]) / workspace.resolution_m - 0.5
    matrix = np.array([[cos, -sin, column - half_px * (cos - sin)], [sin, cos, row - half_px * (sin + cos)]])
    return cv2.warpAffine(image, matrix, (side_px, side_px), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)


def core_of(template: Template) -> Array:
    """Return an object's mask without its rim, or the whole mask of a thin object."""
    core = template.surface.grown(template.mask, -_RIM_M)
    return core if 8 * core.sum() > template.mask.sum() else template.mask


def median_rgb(template: Template) -> Array:
    """Return an object's colour (3,), from 0 to 1."""
    heightmap = template.surface.heightmap
    seen = core_of(template) & np.isfinite(heightmap.height_m)
    return np.asarray(np.median(heightmap.color[seen if seen.any() else template.mask], axis=0) / 255)


def _features(template: Template) -> tuple[Array, Array, float]:
    core, height_m = core_of(template), template.surface.height_m
    top_m = float(np.percentile(height_m[core], 90))
    below_top = np.clip((top_m - height_m) / _DEPTH_SCALE_M, -1, 1) * core
    layers = [cv2.blur(each.astype(np.float32), (3, 3)) for each in (core, 2 * below_top)]
    return (
        median_rgb(template),
        np.stack([aligned_crop(template, each, PATCH_PX, _PATCH_PIXEL_M) for each in layers]),
        top_m,
    )
