"""The table as an action sees it: samples on rings about its point, counted round from its direction."""

import math
from collections.abc import Sequence
from functools import reduce

import cv2
import numpy as np

from ros_rl.affordance.grid import HISTORY, ROTATIONS, Grid, pooled
from ros_rl.affordance.networks.base import HEIGHT_UNIT_M, Encoding
from ros_rl.core.arrays import Array
from ros_rl.core.heightmap import OCCUPIED_M
from ros_rl.core.learning_settings import NetworkSettings

# A ring is a radius and a number of samples. That is 1 or a multiple of ROTATIONS, so a rotation only renumbers them.
# They are densest where the open fingers come down; the far ones sample a blurred map.
_NEAR = ((0.0, 1), (0.01, 16), (0.02, 16), (0.028, 32), (0.037, 32), (0.046, 32), (0.056, 32))
_FAR = ((0.07, 16), (0.092, 32), (0.125, 32))
_UNSEEN = ((0.0, 1), (0.045, 16))
_ROOM, _ROOM_M = ((0.0, 1), (0.01, 16)), 0.03  # the distance to the nearest object, from 0 to twice this
_MARKS = ((0.0, 1), (0.052, 16), (0.1, 16))
_CHANGES = ((0.0, 1), (0.045, 16))
_EDGE_RING, _EDGE_ZONE_M = (0.1, 16), 0.08
_AT_EDGE = np.s_[-_EDGE_RING[1] :]  # the last ring is not read from a layer
_BLUR_M = 0.007
_BELOW, _ABOVE = -1.2, 2.4  # in HEIGHT_UNIT_M from the action's own height: the gripper reaches no further
_FAR_WEIGHT = 0.5  # what is far off matters less, so weight decay should count it dearer
_USUAL_SIZE_M, _SIZE_UNIT_M = 0.045, 0.005
CONTEXT = 4  # the last features: the action's height, how far that is below the top, the progress and the size


class Rings:
    """A state is kept as layers of bytes, one under another, so that one call samples them all."""

    def __init__(self, design: NetworkSettings) -> None:
        self._design = design
        layers = [_NEAR, _FAR, _UNSEEN, _ROOM, *[_MARKS] * design.marks, *[_CHANGES] * (HISTORY * design.depth_history)]
        rings = [(layer, *ring) for layer, each in enumerate(layers) for ring in each] + [(0, *_EDGE_RING)]
        self._layer_count = len(layers)
        self._layers, self._radii_m, self._counts, self._numbers = np.array(
            [(layer, radius_m, count, number) for layer, radius_m, count in rings for number in range(count)],
            np.float32,
        ).T
        angles = math.tau * self._numbers / self._counts
        self._along_m, self._across_m = (self._radii_m * np.stack([np.cos(angles), np.sin(angles)]))[..., None]
        # Where the near heights end, and all heights, and the layers that cannot be negative.
        self._near, self._heights, self._signed = np.cumsum([sum(count for _, count in each) for each in layers[:3]])
        self.features = len(self._layers) + CONTEXT

    def turned(self, rotations: int) -> Array:
        """For each feature of an action turned so far, its number among the features of the unturned one."""
        moved = (self._numbers + rotations * (self._counts // ROTATIONS)) % self._counts - self._numbers
        return (np.arange(self.features) + np.append(moved, np.zeros(CONTEXT))).astype(int)

    def encode(self, grid: Grid) -> Encoding:
        def blurred(layer: Array) -> Array:
            return cv2.GaussianBlur(layer, (0, 0), _BLUR_M / grid.pixel_m)

        def padded(layer: Array, zero: int = 0) -> Array:
            stored = np.rint((layer + zero).clip(0, 255)).astype(np.uint8)
            return np.asarray(cv2.copyMakeBorder(stored, 1, 1, 1, 1, cv2.BORDER_CONSTANT, value=[zero]))

        height_m = grid.height_m
        step_m = max(float(height_m.max()) / 255, 0.0005)
        # Opening leaves the shadows, and drops the pinholes, whose number depends on the camera.
        unseen = cv2.morphologyEx(np.isnan(grid.heightmap.height_m).view(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3)))
        unseen = unseen.astype(np.float32)
        layers = [padded(height_m / step_m), padded(blurred(height_m) / step_m), padded(255 * blurred(pooled(unseen)))]
        free = (grid.heightmap.surface_m < OCCUPIED_M).astype(np.uint8)
        room_m = pooled(cv2.distanceTransform(free, cv2.DIST_L2, 5)) * grid.heightmap.workspace.resolution_m
        layers.append(padded(127 * (room_m / _ROOM_M - 1), 128))
        if self._design.marks:
            layers.append(padded(127 * blurred(grid.marks), 128))
        if self._design.depth_history:
            changes_m = (pooled(earlier.surface_m) - height_m for earlier in grid.history)
            layers += [padded(127 * blurred(change_m) / HEIGHT_UNIT_M, 128) for change_m in changes_m]
        return Encoding.of(grid, np.vstack(layers), step_m, self._design)

    def shape(self, state: Encoding) -> tuple[int, int]:
        """Of the grid that was encoded."""
        return state.layers.shape[0] // self._layer_count - 2, state.layers.shape[1] - 2

    def sample(self, states: Sequence[Encoding], poses: Array) -> Array:
        """Features (features, n) at poses (n, 4): row, column, angle, and -1 to mirror or else 1.

        There is a state for each pose, or one for all.
        """
        facts = [(each.step_m, each.top_m, each.progress, each.size_m) for each in states]
        step_m, top_m, progress, size_m = np.array(facts, np.float32).T
        samples, margin_m = self._bytes_at(states, poses)
        features = np.empty((self.features, len(poses)), np.float32)
        rings, heights, signed = features[:-CONTEXT], features[: self._heights], features[self._signed : -CONTEXT]
        rings[:] = samples
        heights *= step_m / HEIGHT_UNIT_M
        own = heights[0].copy()
        # Measured from the action's own height, a grasp on top of a heap looks like one on the table.
        heights -= own
        heights.clip(_BELOW, _ABOVE, out=heights)
        heights[self._near :] *= _FAR_WEIGHT
        rings[self._heights : self._signed] /= 255
        signed -= 128
        signed /= 127
        rings[_AT_EDGE] = (1 - margin_m / _EDGE_ZONE_M).clip(0, 2) / 2
        below_top = np.minimum(top_m / HEIGHT_UNIT_M - own, 2)
        size = (size_m > 0) * (size_m - _USUAL_SIZE_M) / _SIZE_UNIT_M
        for row, fact in zip(features[-CONTEXT:], (np.minimum(own, 4), below_top, 4 * progress, size), strict=True):
            row[:] = fact
        return features

    def _bytes_at(self, states: Sequence[Encoding], poses: Array) -> tuple[Array, Array]:
        """What the layers hold under every ring, and how far inside the workspace the last ring's points are."""
        facts = [(each.pixel_m, *each.layers.shape) for each in states]
        pixel_m, stacked_rows, padded_columns = np.array(facts, np.float32).T
        rows, columns = stacked_rows / self._layer_count - 2, padded_columns - 2
        row, column, angle, sign = np.ascontiguousarray(poses.T, np.float32)
        if not angle.any() and (sign == 1).all():
            angle, sign = angle[:1], sign[:1]  # a whole map: the offsets are worked out once
        cos, sin = np.cos(angle) / pixel_m, np.sin(angle) / pixel_m
        x = cos * self._along_m - sign * sin * self._across_m + (column + 1)  # each layer has a border of one cell
        y = sin * self._along_m + sign * cos * self._across_m + (row + 1)
        margins = x[_AT_EDGE] - 1, columns - x[_AT_EDGE], y[_AT_EDGE] - 1, rows - y[_AT_EDGE]
        y.clip(0, rows[0] + 1 if len(states) == 1 else rows + 1, out=y)  # a scalar bound is faster
        y += self._layers[:, None] * (rows + 2)
        if len(states) == 1:
            samples = _interpolated(states[0].layers, x, y)
        else:
            xs, ys = x.T.copy()[:, None], y.T.copy()[:, None]
            samples = np.concatenate(
                [_interpolated(each.layers, *at) for each, *at in zip(states, xs, ys, strict=True)]
            ).T
        return samples, reduce(np.minimum, margins) * pixel_m


def _interpolated(layers: Array, x: Array, y: Array) -> Array:
    return cv2.remap(layers, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
