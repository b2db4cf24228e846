"""The two noise models of the simulated depth sensor.

The realistic model's axial and lateral noise are those that Nguyen, Izadi and Lovell measured on a structured-light
sensor ("Modeling Kinect sensor noise for improved 3D reconstruction and tracking", 2012). The sizes of its other
defects are estimates, which docs/bin-picking.md compares with a real frame.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

from ros_rl.core.arrays import Array

_EDGE_STEP_M = 0.01  # A greater step in depth between neighbouring pixels is an edge.
_EDGE_MISSING_FRACTION = 0.3  # Of an edge's pixels, which have no reading.
_NEIGHBOURS = np.ones((3, 3), np.uint8)

_NOMINAL_NOISE_M = 0.0015  # The published axial noise at 0.8 m. Another `noise_m` scales the whole curve.
_LATERAL_NOISE_PX = 0.8
_CORRELATION_PX = 4.0  # The spacing of independent samples of the noise, about half a stereo matching window.
_WHITE_FRACTION = 0.2  # Of the axial noise's variance.
_PATCH_PX = 8.0  # The size of a dropout.
_FLYING_FRACTION = 0.15  # Of an edge's pixels, which lie between the foreground and the background.
_GRAZING_RAD = math.radians(70), math.radians(85)  # Dropouts begin at the first angle, and are certain at the second.
_SHINY_RAD = math.radians(35), math.radians(90)  # The same for a shiny surface, which reflects the projector away.
_DARK_ALBEDO = 0.15  # Below it, dropouts rise to the fraction below and the noise doubles.
_BLACK_MISSING_FRACTION = 0.5


class Surfaces(NamedTuple):
    """What each pixel's ray has hit, as float32 images.

    Attributes:
        incidence_rad: The angle between the ray and the surface's normal.
        albedo: The surface's mean colour, from 0 to 1.
        shiny: 1 on a specular surface, and otherwise 0.
    """

    incidence_rad: Array
    albedo: Array
    shiny: Array


def simple_noise(depth_m: Array, noise_m: float, missing: float, pixel_scale: float, rng: np.random.Generator) -> Array:
    """Return the depth in whole millimetres, with independent Gaussian noise and dropouts, and more of those at edges.

    `pixel_scale` is the size of a pixel, relative to one of a 640 x 480 image.
    """
    edges = _edges(depth_m, pixel_scale)
    draws = rng.random(depth_m.shape, np.float32)
    noisy_m = (depth_m + np.float32(noise_m) * rng.standard_normal(depth_m.shape, np.float32)).round(3)
    noisy_m[(draws < missing) | (edges & (draws < _EDGE_MISSING_FRACTION))] = np.nan
    return np.asarray(noisy_m)


def realistic_noise(
    depth_m: Array, surfaces: Surfaces, noise_m: float, missing: float, pixel_scale: float, rng: np.random.Generator
) -> Array:
    """Return the depth in whole millimetres, with the defects of an active stereo or structured-light sensor.

    Those are spatially correlated noise, ragged and fattened edges, flying pixels, and dropouts on grazing, dark and
    shiny surfaces. The arguments are as in `simple_noise`.
    """
    shape, unseen = depth_m.shape, np.isnan(depth_m)

    def field(spacing_px: float) -> Array:
        return _correlated_noise(shape, spacing_px / pixel_scale, rng)

    depth_m = np.where(unseen, np.nanmax(depth_m, initial=0), depth_m)
    jitter_px = np.float32(_LATERAL_NOISE_PX / pixel_scale)
    rows, columns = (np.asarray(each + jitter_px * field(_CORRELATION_PX)) for each in np.indices(shape, np.float32))
    depth_m = cv2.remap(depth_m, columns, rows, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)
    edges, near_m = _edges(depth_m, pixel_scale), cv2.erode(depth_m, _NEIGHBOURS)
    draws = rng.random(shape, np.float32)
    # The foreground grows by a pixel, except where a flying pixel lands between it and the background.
    flying_m = near_m + (cv2.dilate(depth_m, _NEIGHBOURS) - near_m) * draws / np.float32(_FLYING_FRACTION)
    depth_m = np.where(edges, np.where(draws < _FLYING_FRACTION, flying_m, near_m), depth_m)

    angle_rad = np.minimum(surfaces.incidence_rad, np.float32(_GRAZING_RAD[1]))
    darkness = np.maximum(1 - surfaces.albedo / _DARK_ALBEDO, 0)
    sigma_m = 0.0012 + 0.0019 * (depth_m - 0.4) ** 2
    sigma_m += 0.0001 / np.sqrt(np.maximum(depth_m, 0.1)) * np.minimum(angle_rad / (math.pi / 2 - angle_rad), 8) ** 2
    noise = math.sqrt(1 - _WHITE_FRACTION) * field(_CORRELATION_PX)
    noise += math.sqrt(_WHITE_FRACTION) * rng.standard_normal(shape, np.float32)
    depth_m = (depth_m + sigma_m * (1 + darkness) * noise * (noise_m / _NOMINAL_NOISE_M)).round(3)

    chance = np.maximum(_ramp(angle_rad, *_GRAZING_RAD), surfaces.shiny * _ramp(angle_rad, *_SHINY_RAD))
    chance = np.maximum(chance, darkness * _BLACK_MISSING_FRACTION)
    patches = 1 / (1 + np.exp(-1.7 * field(_PATCH_PX)))  # Close to the normal distribution function, so near uniform.
    depth_m[unseen | (patches < chance) | (draws > 1 - missing)] = np.nan
    return np.asarray(depth_m, np.float32)


def _edges(depth_m: Array, pixel_scale: float) -> Array:
    steps_m = cv2.morphologyEx(np.nan_to_num(depth_m), cv2.MORPH_GRADIENT, _NEIGHBOURS)
    # The threshold grows with the pixels, or a sloping table would be all edge.
    return np.asarray(steps_m > _EDGE_STEP_M * math.sqrt(pixel_scale))


def _correlated_noise(shape: tuple[int, ...], spacing_px: float, rng: np.random.Generator) -> Array:
    """Return smooth Gaussian noise with a variance of 1."""
    coarse = rng.standard_normal([math.ceil(size / max(spacing_px, 1)) for size in shape], np.float32)
    noise = cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC)
    return np.asarray(noise / noise.std())


def _ramp(values: Array, low: float, high: float) -> Array:
    return np.asarray(((values - low) / (high - low)).clip(0, 1))
