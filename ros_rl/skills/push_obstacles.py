"""The free space in which an object is pushed, as distance fields."""

import math

import cv2
import numpy as np
from scipy.sparse import csgraph, diags_array

from ros_rl.affordance.grasps.poses import HeightImage
from ros_rl.arrangement.objects import mask_of_others
from ros_rl.arrangement.templates import Template
from ros_rl.core.arrays import Array

_GRID_M = 0.008


class PushObstacles:
    """Distance fields of one heightmap: from the other objects and the workspace's sides, and around them to a goal."""

    def __init__(self, seen: Template, goal: Array, half_width_m: float) -> None:
        workspace = seen.surface.workspace
        free = np.pad(~mask_of_others(seen)[1:-1, 1:-1], 1)
        clearance_m = cv2.distanceTransform(free.view(np.uint8), cv2.DIST_L2, 5) * np.float32(workspace.resolution_m)
        corner_m = workspace.x_min_m, workspace.y_min_m
        self._clearance = HeightImage(clearance_m, *corner_m, workspace.resolution_m, 0.0)
        stride = max(workspace.to_pixels(_GRID_M), 1)
        coarse_m, pixel_m = clearance_m[stride // 2 :: stride, stride // 2 :: stride], stride * workspace.resolution_m
        source = np.ravel_multi_index(np.array(workspace.pixel_at(*goal[:2])) // stride, coarse_m.shape, "clip")
        # A path costs more where the object would be near an obstacle. Only the detour is kept, which is smooth.
        penalties = np.interp(coarse_m.ravel(), (half_width_m, half_width_m + 0.02), (6, 1))
        columns, size = coarse_m.shape[1], coarse_m.size
        offsets = [1, columns - 1, columns, columns + 1]
        lengths = diags_array([1, math.sqrt(2), 1, math.sqrt(2)], offsets=offsets, shape=(size, size))
        with_penalty, without = (
            csgraph.dijkstra(graph, directed=False, indices=source)
            for graph in (diags_array(penalties) @ lengths, diags_array(_interior(coarse_m.shape)) @ lengths)
        )
        detour_m = (pixel_m * np.maximum(with_penalty - without, 0)).reshape(coarse_m.shape).astype(np.float32)
        self._detour = HeightImage(detour_m, *corner_m, pixel_m, 0.3)
        self._goal_m = goal[:2]

    def clearance_m(self, points_m: Array) -> Array:
        """Return the distance from each point (..., 2) to the nearest obstacle."""
        return _sample(self._clearance, points_m)

    def differs_from(self, other: "PushObstacles") -> bool:
        """Return whether an obstacle has appeared, gone or moved by over a centimetre."""
        return bool(np.abs(self._clearance.values - other._clearance.values).max() > 0.012)

    def distance_m(self, points_m: Array) -> Array:
        """Return the length of the path from each point (..., 2) to the goal."""
        return np.asarray(np.linalg.norm(points_m - self._goal_m, axis=-1) + _sample(self._detour, points_m))


def _interior(shape: tuple[int, ...]) -> Array:
    """Return path costs of 1, and higher ones along the sides, where the flattened grid wraps around."""
    return np.pad(np.ones((shape[0] - 2, shape[1] - 2)), 1, constant_values=6).ravel()


def _sample(image: HeightImage, points_m: Array) -> Array:
    rows, columns = image.values.shape
    pixels = np.floor((points_m - (image.x_min_m, image.y_min_m)) / image.resolution_m).astype(int)
    column, row = pixels[..., 0], pixels[..., 1]
    inside = (row >= 0) & (row < rows) & (column >= 0) & (column < columns)
    return np.where(inside, image.values[row.clip(0, rows - 1), column.clip(0, columns - 1)], image.outside)
