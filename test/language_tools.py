"""Scenes and helpers for the tests of language commands."""

import numpy as np
from scenes import WORKSPACE, configured, cubes

from ros_rl.core.colors import COLORS
from ros_rl.language.executor import preview
from ros_rl.language.interpreter import Interpreter

RED, GREEN, BLUE = (0.4, -0.1), (0.52, 0.02), (0.64, 0.14)
NO_ENCODERS = {"language__text_encoder": "", "language__image_encoder": ""}


def colored_cubes(*blocks):
    """Cubes on a wooden table, each given as (colour, (x, y)), and then its edge unless that is 4.5 cm."""
    heightmap = cubes(0.045)
    heightmap.color[:] = (190, 175, 155)
    for color, (x, y), *edge_m in blocks:
        height_m = cubes(*edge_m or [0.045], (x, y, 1, 0.3)).height_m
        heightmap.height_m[height_m > 0] = height_m.max()
        heightmap.color[height_m > 0] = 255 * np.array(COLORS.get(color, color))
    return heightmap


TABLE = colored_cubes(("red", RED), ("green", GREEN), ("blue", BLUE))


def in_metres(mask):
    return WORKSPACE.centres_m()[mask]


def ground(words, heightmap=TABLE, **changes):
    settings = configured(**NO_ENCODERS | changes)
    return preview(settings, [words], heightmap, Interpreter(settings))
