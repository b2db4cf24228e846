"""Tracking one cube and one bowl through coarse heightmaps in which the gripper may occlude much of them."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.heightmap import MIN_OBJECT_HEIGHT_M, Heightmap

_MAX_FREE_HEIGHT_M = 0.01
_MAX_OBJECT_HEIGHT_M = 0.07
_DRIFT_M = 0.012  # Standard deviation of an object's motion between two heightmaps.
_JUMP_PENALTY_PIXELS = 8.0  # The evidence, in matching pixels, that outweighs a jump of any length.
_MIN_CUBE_PIXELS = 12
_MIN_RIM_FRACTION = 0.5  # Far from the camera, a third of a rim gets no depth point.
_BOWL_RADII_M = np.arange(0.05, 0.105, 0.004)

_Template = tuple[Array, Array]  # Kernels that reward the occupied pixels, and that penalise the free ones.


class Tracker:
    """Tracks by template matching: a position scores the occupied pixels under the template, minus the free ones.

    Occluded pixels count for nothing, so an occluded object stays where it was last seen.

    Attributes:
        cube_m: The cube's (x, y) in the base frame, or None if the first heightmap showed no cube.
        bowl_m: The bowl's, likewise.
    """

    def __init__(self, first: Heightmap) -> None:
        """Detect the objects and estimate their sizes, in a heightmap that was captured with the arm out of view."""
        self._centres_m = first.workspace.centres_m()
        self._pixel_m = first.workspace.resolution_m
        self.cube_m: Array | None = None
        self.bowl_m: Array | None = None
        occupied = (first.height_m > MIN_OBJECT_HEIGHT_M) & (first.height_m < _MAX_OBJECT_HEIGHT_M)

        # The bowl is the best-filled ring whose inside is hollow.
        rings = (self._ring_kernel(radius_m, 0.0) for radius_m in _BOWL_RADII_M)
        rim_fractions = [_correlate(occupied, ring / ring.sum()) for ring in rings]
        disc = self._ring_kernel(0.0, 0.04)
        hollow = _correlate(occupied, disc / disc.sum()) < 0.7
        best, row, column = np.unravel_index(np.argmax(rim_fractions * hollow), np.shape(rim_fractions))
        self._bowl_radius_m = radius_m = float(_BOWL_RADII_M[best])
        if hollow[row, column] and rim_fractions[best][row, column] > _MIN_RIM_FRACTION:
            self.bowl_m = self._centres_m[row, column]
        self._bowl_templates = [(self._ring_kernel(radius_m, 0.7 * self._pixel_m), self._ring_kernel(radius_m, 0.0))]

        # Whatever else is occupied is the cube, whose height gives its edge length.
        heights_m = first.height_m[occupied & ~self._rim_mask()]
        self._cube_edge_m = float(np.percentile(heights_m, 70)) if len(heights_m) else 0.0
        self._cube_templates = [self._square_template(yaw_rad) for yaw_rad in np.arange(6) * math.pi / 12]
        if len(heights_m) >= _MIN_CUBE_PIXELS:
            self.cube_m = np.full(2, 1e3)  # So far away that every position is penalised alike.
        nowhere = np.zeros(occupied.shape, bool)
        self.update(first, nowhere, nowhere)

    def update(self, heightmap: Heightmap, ignored: Array, vacant: Array) -> None:
        """Update the positions of the objects that were detected.

        Args:
            heightmap: A coarse heightmap with the same pixels as the first.
            ignored: Boolean (rows, columns). Pixels that may show the fingers, and so never count as occupied.
            vacant: Boolean (rows, columns). Pixels that the fingers are sure to fill, and so count as free.
        """
        height_m = heightmap.height_m
        occupied = (height_m > MIN_OBJECT_HEIGHT_M) & (height_m < _MAX_OBJECT_HEIGHT_M) & ~ignored
        free = (height_m < _MAX_FREE_HEIGHT_M) | vacant
        if self.bowl_m is not None:
            self.bowl_m = self._locate(self._bowl_templates, occupied, free, self.bowl_m)
        if self.cube_m is not None:
            self.cube_m = self._locate(self._cube_templates, occupied & ~self._rim_mask(), free, self.cube_m)

    def _locate(self, templates: Sequence[_Template], occupied: Array, free: Array, previous_m: Array) -> Array:
        """Return the best position, refined below a pixel by a soft argmax over its neighbours."""
        matches = np.max([_correlate(occupied, reward) - _correlate(free, penalty) for reward, penalty in templates], 0)
        motion_penalty = np.square(self._centres_m - previous_m).sum(2) / (2 * _DRIFT_M**2)
        scores = matches - np.minimum(motion_penalty, _JUMP_PENALTY_PIXELS)
        row, column = np.unravel_index(scores.argmax(), scores.shape)
        window = np.s_[max(row - 2, 0) : row + 3, max(column - 2, 0) : column + 3]
        weights = np.exp((scores[window] - scores[row, column]) / 2)
        return np.asarray(np.tensordot(weights, self._centres_m[window]) / weights.sum())

    def _rim_mask(self) -> Array:
        if self.bowl_m is None:
            return np.zeros(self._centres_m.shape[:2], bool)
        from_rim_m = np.abs(np.linalg.norm(self._centres_m - self.bowl_m, axis=2) - self._bowl_radius_m)
        return np.asarray(from_rim_m < 1.8 * self._pixel_m)

    def _kernel_offsets_m(self, radius_m: float) -> Array:
        """Return the y and x offsets (2, side, side) of the pixels of a kernel that covers this radius."""
        radius_px = math.ceil(radius_m / self._pixel_m) + 1
        return np.asarray(np.mgrid[-radius_px : radius_px + 1, -radius_px : radius_px + 1] * self._pixel_m)

    def _ring_kernel(self, radius_m: float, half_width_m: float) -> Array:
        outside_m = np.abs(np.hypot(*self._kernel_offsets_m(radius_m + half_width_m)) - radius_m) - half_width_m
        return np.asarray(np.clip(1 - outside_m / (0.7 * self._pixel_m), 0, 1))

    def _square_template(self, yaw_rad: float) -> _Template:
        y_m, x_m = self._kernel_offsets_m(0.6 * self._cube_edge_m)
        cos, sin = math.cos(yaw_rad), math.sin(yaw_rad)
        outside_m = np.maximum(np.abs(x_m * cos + y_m * sin), np.abs(y_m * cos - x_m * sin)) - self._cube_edge_m / 2
        return np.clip(1 - outside_m / self._pixel_m, 0, 1), np.clip(0.25 - outside_m / self._pixel_m, 0, 1)


def _correlate(mask: Array, kernel: Array) -> Array:
    return cv2.filter2D(mask.astype(np.float32), -1, kernel.astype(np.float32), borderType=cv2.BORDER_CONSTANT)
