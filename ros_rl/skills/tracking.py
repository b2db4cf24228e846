"""Where one cube and one bowl are, from glances in which the gripper may hide much of them."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.heightmap import OCCUPIED_M, Heightmap

_FREE_M, _TALLEST_M = 0.01, 0.07
_DRIFT_M, _JUMP_CELLS = 0.012, 8.0  # expected between two glances; and the evidence that a jump takes
_MIN_CELLS, _MIN_RIM = 12, 0.5  # far from the camera, a third of a rim gets no point
_RADII_M = np.arange(0.05, 0.105, 0.004)


class Tracker:
    """Each object is a template, which earns the occupied cells under it and pays for the free ones.

    Hidden cells count for nothing, so a hidden object stays where it was. A position is None if the first glance, which
    is taken with the arm away, showed no such thing.
    """

    def __init__(self, first: Heightmap) -> None:
        self._centres_m, self._cell_m = first.workspace.centres_m(), first.workspace.resolution_m
        self.cube_m: Array | None = None
        self.bowl_m: Array | None = None
        occupied = (first.height_m > OCCUPIED_M) & (first.height_m < _TALLEST_M)
        rims = [self._filtered(occupied, rim / rim.sum()) for rim in (self._ring(each, 0.0) for each in _RADII_M)]
        hollow = self._filtered(occupied, (disc := self._ring(0.0, 0.04)) / disc.sum()) < 0.7
        best, row, column = np.unravel_index(np.argmax(rims * hollow), np.shape(rims))
        self.radius_m = float(_RADII_M[best])
        if hollow[row, column] and rims[best][row, column] > _MIN_RIM:
            self.bowl_m = self._centres_m[row, column]
        self._bowl = [(self._ring(self.radius_m, 0.7 * self._cell_m), self._ring(self.radius_m, 0.0))]
        heights_m = first.height_m[occupied & ~self._rim()]
        self.edge_m = float(np.percentile(heights_m, 70)) if len(heights_m) else 0.0
        self._cube = [self._square(yaw_rad) for yaw_rad in np.arange(6) * math.pi / 12]
        if len(heights_m) >= _MIN_CELLS:
            self.cube_m = np.full(2, 1e3)  # from where any place is a jump
        nowhere = np.zeros(occupied.shape, bool)
        self.update(first, nowhere, nowhere)

    def update(self, glance: Heightmap, ignored: Array, vacant: Array) -> None:
        """The masks are of cells that may show the fingers, and of those that the fingers are sure to fill."""
        height_m = glance.height_m
        occupied, free = (height_m > OCCUPIED_M) & (height_m < _TALLEST_M) & ~ignored, (height_m < _FREE_M) | vacant
        if self.bowl_m is not None:
            self.bowl_m = self._located(self._bowl, occupied, free, self.bowl_m)
        if self.cube_m is not None:
            self.cube_m = self._located(self._cube, occupied & ~self._rim(), free, self.cube_m)

    def _located(self, templates: Sequence[tuple[Array, Array]], occupied: Array, free: Array, was_m: Array) -> Array:
        fits = np.max([self._filtered(occupied, earns) - self._filtered(free, pays) for earns, pays in templates], 0)
        scores = fits - np.minimum(np.square(self._centres_m - was_m).sum(2) / (2 * _DRIFT_M**2), _JUMP_CELLS)
        row, column = np.unravel_index(scores.argmax(), scores.shape)
        near = np.s_[max(row - 2, 0) : row + 3, max(column - 2, 0) : column + 3]
        weights = np.exp((scores[near] - scores[row, column]) / 2)
        return np.asarray(np.tensordot(weights, self._centres_m[near]) / weights.sum())

    def _rim(self) -> Array:
        if self.bowl_m is None:
            return np.zeros(self._centres_m.shape[:2], bool)
        return np.asarray(
            np.abs(np.linalg.norm(self._centres_m - self.bowl_m, axis=2) - self.radius_m) < 1.8 * self._cell_m
        )

    def _filtered(self, cells: Array, template: Array) -> Array:
        return cv2.filter2D(cells.astype(np.float32), -1, template.astype(np.float32), borderType=cv2.BORDER_CONSTANT)

    def _offsets_m(self, reach_m: float) -> Array:
        cells = math.ceil(reach_m / self._cell_m) + 1
        return np.asarray(np.mgrid[-cells : cells + 1, -cells : cells + 1] * self._cell_m)

    def _ring(self, radius_m: float, half_width_m: float) -> Array:
        off_m = np.abs(np.hypot(*self._offsets_m(radius_m + half_width_m)) - radius_m) - half_width_m
        return np.asarray(np.clip(1 - off_m / (0.7 * self._cell_m), 0, 1))

    def _square(self, yaw_rad: float) -> tuple[Array, Array]:
        (north_m, east_m), cos, sin = self._offsets_m(0.6 * self.edge_m), math.cos(yaw_rad), math.sin(yaw_rad)
        out_m = np.maximum(np.abs(east_m * cos + north_m * sin), np.abs(north_m * cos - east_m * sin)) - self.edge_m / 2
        return np.clip(1 - out_m / self._cell_m, 0, 1), np.clip(0.25 - out_m / self._cell_m, 0, 1)
