"""Synthetic heightmaps of arrangements, with exact poses."""

import numpy as np
from scenes import GREY, WORKSPACE, configured

from ros_rl.arrangement.layout import plan_layout
from ros_rl.arrangement.segmentation import surface_of
from ros_rl.core.heightmap import Heightmap

RED, GREEN, BLUE = (220, 56, 50), (64, 173, 82), (51, 115, 217)
# A shape is a list of rectangles, each (x min, x max, y min, y max) in its own frame.
CUBE = [(-0.022, 0.022, -0.022, 0.022)]
BEAM = [(-0.07, 0.07, -0.024, 0.024)]
ANGLE = [(-0.03, 0.03, -0.02, 0.0), (-0.03, -0.01, 0.0, 0.035)]


def arranging(**changes):
    return configured(**{"task__name": "arrange", "run__mode": "eval"} | changes)


def drawn(*objects, seed=0):
    """Return a noisy heightmap of flat-topped objects, each (shape, x, y, yaw, top, colour), the lowest first."""
    x, y = np.moveaxis(WORKSPACE.centres_m(), -1, 0)
    height, color = np.zeros(WORKSPACE.shape), np.full((*WORKSPACE.shape, 3), GREY, np.uint8)
    for shape, x_m, y_m, yaw, top_m, rgb in objects:
        u, v = (x - x_m) * np.cos(yaw) + (y - y_m) * np.sin(yaw), (y - y_m) * np.cos(yaw) - (x - x_m) * np.sin(yaw)
        inside = np.any([(u >= x0) & (u <= x1) & (v >= y0) & (v <= y1) for x0, x1, y0, y1 in shape], axis=0)
        height[inside], color[inside] = top_m, rgb
    noise = np.random.default_rng(seed).normal(0.001, 0.001, height.shape)
    return Heightmap(WORKSPACE, np.maximum(height + noise, 0).astype(np.float32), color)


def planned(table, goal, use_color=True):
    return plan_layout(surface_of(table, use_color), surface_of(goal, use_color), np.zeros(WORKSPACE.shape, np.float32))
