"""Naming the colours of a heightmap's cells."""

import colorsys

import cv2
import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.colors import COLORS
from ros_rl.core.heightmap import OCCUPIED_M, Heightmap

_HUES = np.array([colorsys.rgb_to_hsv(*rgb)[0] for rgb in COLORS.values()])
_NEAREST = np.abs((np.arange(180)[:, None] / 180 - _HUES + 0.5) % 1 - 0.5).argmin(axis=1)  # by OpenCV's 180 hues
_MIN_SATURATION, _MIN_BRIGHTNESS = 64, 40


def pixels_of_color(heightmap: Heightmap, name: str, objects: Array | None = None) -> Array:
    """The objects' cells whose hue is nearest to the named colour's. Hue alone, since light and shade leave it be."""
    hue, saturation, brightness = cv2.split(cv2.cvtColor(heightmap.color, cv2.COLOR_RGB2HSV))
    vivid = (saturation >= _MIN_SATURATION) & (brightness >= _MIN_BRIGHTNESS)
    matches = (vivid & (_NEAREST[hue] == list(COLORS).index(name))).astype(np.uint8)
    without_pinholes = cv2.morphologyEx(matches, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
    return np.asarray((without_pinholes > 0) & (heightmap.surface_m > OCCUPIED_M if objects is None else objects))
