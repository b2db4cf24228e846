"""Segmentation of a heightmap by named colour."""

import colorsys

import cv2
import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.colors import COLORS
from ros_rl.core.heightmap import MIN_OBJECT_HEIGHT_M, Heightmap

_HUES = np.array([colorsys.rgb_to_hsv(*rgb)[0] for rgb in COLORS.values()])
_COLOR_OF_HUE = np.abs((np.arange(180)[:, None] / 180 - _HUES + 0.5) % 1 - 0.5).argmin(axis=1)  # OpenCV's 180 hues
_MIN_SATURATION = 64  # of 255; greyer pixels have no reliable hue
_MIN_BRIGHTNESS = 40  # of 255; nor do darker ones


def pixels_of_color(heightmap: Heightmap, name: str, objects: Array | None = None) -> Array:
    """Return a boolean mask (rows, columns) of the object pixels whose hue is nearest to the named colour's.

    Only hue is compared, since lighting and shade do not change it. `objects` masks the pixels to consider; by default,
    all that are high enough to be an object.
    """
    hue, saturation, brightness = cv2.split(cv2.cvtColor(heightmap.color, cv2.COLOR_RGB2HSV))
    vivid = (saturation >= _MIN_SATURATION) & (brightness >= _MIN_BRIGHTNESS)
    matches = (vivid & (_COLOR_OF_HUE[hue] == list(COLORS).index(name))).astype(np.uint8)
    without_pinholes = cv2.morphologyEx(matches, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
    return np.asarray(
        (without_pinholes > 0) & (heightmap.surface_m > MIN_OBJECT_HEIGHT_M if objects is None else objects)
    )


def main_color(heightmap: Heightmap, mask: Array) -> str:
    """Return the name of the colour that most of a mask's pixels have, such as `red`; empty if there is none."""
    counts = {name: np.count_nonzero(pixels_of_color(heightmap, name, mask)) for name in COLORS}
    name = max(counts, key=counts.__getitem__)
    return name if 2 * counts[name] > np.count_nonzero(mask) else ""
