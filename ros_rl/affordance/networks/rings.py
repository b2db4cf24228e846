"""The input of the equivariant network: heightmap samples on rings around an action, ordered from its direction."""

import math
from collections.abc import Sequence
from functools import reduce

import cv2
import numpy as np

from ros_rl.affordance.grid import HISTORY, ROTATIONS, Grid, pooled
from ros_rl.affordance.networks.base import HEIGHT_UNIT_M, Encoding
from ros_rl.core.arrays import Array
from ros_rl.core.heightmap import MIN_OBJECT_HEIGHT_M
from ros_rl.core.learning_settings import NetworkSettings

# A ring is (radius in metres, samples). The count is 1 or a multiple of ROTATIONS, so a rotation only permutes samples.
# The height rings are densest where the open fingers come down.
_NEAR_RINGS = ((0.0, 1), (0.01, 16), (0.02, 16), (0.028, 32), (0.037, 32), (0.046, 32), (0.056, 32))
_FAR_RINGS = ((0.07, 16), (0.092, 32), (0.125, 32))  # These sample blurred heights.
_OCCLUSION_RINGS = ((0.0, 1), (0.045, 16))
_CLEARANCE_RINGS = ((0.0, 1), (0.01, 16))  # These sample the distance to the nearest object.
_MARK_RINGS = ((0.0, 1), (0.052, 16), (0.1, 16))
_CHANGE_RINGS = ((0.0, 1), (0.045, 16))  # These sample the change in height since each earlier heightmap.
_EDGE_RING = (0.1, 16)  # This gives the nearness of the workspace's edge. It is computed, and not read from a layer.
_EDGE_SAMPLES = np.s_[-_EDGE_RING[1] :]
_EDGE_ZONE_M = 0.08  # The edge feature is 0 from this far inside the workspace.
_CLEARANCE_UNIT_M = 0.03  # Distances from 0 to twice this are mapped to [-1, 1].
_BLUR_SIGMA_M = 0.007
# In HEIGHT_UNIT_M from the action's own height. The gripper reaches no further down or up.
_MIN_RELATIVE_HEIGHT = -1.2
_MAX_RELATIVE_HEIGHT = 2.4
_FAR_WEIGHT = 0.5  # Distant heights matter less. Scaled down, they need larger weights, which weight decay penalises.
_NOMINAL_CUBE_SIZE_M = 0.045
_SIZE_UNIT_M = 0.005
CONTEXT_FEATURES = 4  # The last features: the action's height, its depth below the top, the progress and the cube size.


class RingSampler:
    """Encodes states, and samples their ring features at any pose.

    A state is stored as uint8 layers, stacked vertically in one image, so that one `cv2.remap` samples them all.

    Attributes:
        features: The number of features at one pose.
    """

    def __init__(self, config: NetworkSettings) -> None:
        self._config = config
        layers = [_NEAR_RINGS, _FAR_RINGS, _OCCLUSION_RINGS, _CLEARANCE_RINGS]
        if config.marks:
            layers.append(_MARK_RINGS)
        if config.depth_history:
            layers += [_CHANGE_RINGS] * HISTORY
        rings = [(layer, *ring) for layer, each in enumerate(layers) for ring in each] + [(0, *_EDGE_RING)]
        self._layer_count = len(layers)
        self._layers, self._radii_m, self._counts, self._ring_indices = np.array(
            [(layer, radius_m, count, number) for layer, radius_m, count in rings for number in range(count)],
            np.float32,
        ).T
        angles = math.tau * self._ring_indices / self._counts
        self._along_m, self._across_m = (self._radii_m * np.stack([np.cos(angles), np.sin(angles)]))[..., None]
        # Feature indices: the end of the near heights, the end of all heights, and the start of the signed layers.
        self._near_end, self._heights_end, self._signed_start = np.cumsum(
            [sum(count for _, count in each) for each in layers[:3]]
        )
        self.features = len(self._layers) + CONTEXT_FEATURES

    def permutation(self, rotations: int) -> Array:
        """Return, for each feature of an action rotated by this many steps, its index in the unrotated action."""
        shifts = (self._ring_indices + rotations * (self._counts // ROTATIONS)) % self._counts - self._ring_indices
        return (np.arange(self.features) + np.append(shifts, np.zeros(CONTEXT_FEATURES))).astype(int)

    def encode(self, grid: Grid) -> Encoding:
        """Build the layers: heights, blurred heights, occlusions, clearance, and any task marks and height changes."""

        def blurred(layer: Array) -> Array:
            return cv2.GaussianBlur(layer, (0, 0), _BLUR_SIGMA_M / grid.pixel_m)

        def padded(layer: Array, zero: int = 0) -> Array:
            stored = np.rint((layer + zero).clip(0, 255)).astype(np.uint8)
            return np.asarray(cv2.copyMakeBorder(stored, 1, 1, 1, 1, cv2.BORDER_CONSTANT, value=[zero]))

        height_m = grid.height_m
        step_m = max(float(height_m.max()) / 255, 0.0005)
        # Morphological opening keeps occlusions, and drops isolated missing pixels, whose number depends on the camera.
        occluded = cv2.morphologyEx(np.isnan(grid.heightmap.height_m).view(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3)))
        occluded = occluded.astype(np.float32)
        layers = [
            padded(height_m / step_m),
            padded(blurred(height_m) / step_m),
            padded(255 * blurred(pooled(occluded))),
        ]
        free = (grid.heightmap.surface_m < MIN_OBJECT_HEIGHT_M).astype(np.uint8)
        clearance_m = pooled(cv2.distanceTransform(free, cv2.DIST_L2, 5)) * grid.heightmap.workspace.resolution_m
        layers.append(padded(127 * (clearance_m / _CLEARANCE_UNIT_M - 1), 128))
        if self._config.marks:
            layers.append(padded(127 * blurred(grid.marks), 128))
        if self._config.depth_history:
            changes_m = (pooled(earlier.surface_m) - height_m for earlier in grid.history)
            layers += [padded(127 * blurred(change_m) / HEIGHT_UNIT_M, 128) for change_m in changes_m]
        return Encoding.of(grid, np.vstack(layers), step_m, self._config)

    def shape(self, state: Encoding) -> tuple[int, int]:
        """Return the (rows, columns) of the grid that was encoded."""
        return state.layers.shape[0] // self._layer_count - 2, state.layers.shape[1] - 2

    def sample(self, states: Sequence[Encoding], poses: Array) -> Array:
        """Return the ring features at the poses, as float32 (features, n).

        Args:
            states: One for each pose, or one for all.
            poses: (n, 4): row, column, angle in radians, and -1 to mirror or else 1.
        """
        scalars = [(state.step_m, state.top_m, state.progress, state.size_m) for state in states]
        step_m, top_m, progress, size_m = np.array(scalars, np.float32).T
        samples, margin_m = self._sample_layers(states, poses)
        features = np.empty((self.features, len(poses)), np.float32)
        rings = features[:-CONTEXT_FEATURES]
        heights = features[: self._heights_end]
        signed = features[self._signed_start : -CONTEXT_FEATURES]
        rings[:] = samples
        heights *= step_m / HEIGHT_UNIT_M
        own_height = heights[0].copy()
        # Measured from the action's own height, a grasp on top of a heap looks like one on the table.
        heights -= own_height
        heights.clip(_MIN_RELATIVE_HEIGHT, _MAX_RELATIVE_HEIGHT, out=heights)
        heights[self._near_end :] *= _FAR_WEIGHT
        rings[self._heights_end : self._signed_start] /= 255
        signed -= 128
        signed /= 127
        rings[_EDGE_SAMPLES] = (1 - margin_m / _EDGE_ZONE_M).clip(0, 2) / 2
        below_top = np.minimum(top_m / HEIGHT_UNIT_M - own_height, 2)
        size = (size_m > 0) * (size_m - _NOMINAL_CUBE_SIZE_M) / _SIZE_UNIT_M
        context = np.minimum(own_height, 4), below_top, 4 * progress, size
        for row, values in zip(features[-CONTEXT_FEATURES:], context, strict=True):
            row[:] = values
        return features

    def _sample_layers(self, states: Sequence[Encoding], poses: Array) -> tuple[Array, Array]:
        """Return the raw samples under every ring, and how far inside the workspace the edge ring's points are."""
        geometry = [(each.pixel_m, *each.layers.shape) for each in states]
        pixel_m, stacked_rows, padded_columns = np.array(geometry, np.float32).T
        rows = stacked_rows / self._layer_count - 2
        columns = padded_columns - 2
        row, column, angle, sign = np.ascontiguousarray(poses.T, np.float32)
        if not angle.any() and (sign == 1).all():
            angle, sign = angle[:1], sign[:1]  # For a whole map, the offsets are computed once.
        cos = np.cos(angle) / pixel_m
        sin = np.sin(angle) / pixel_m
        x = cos * self._along_m - sign * sin * self._across_m + (column + 1)  # Each layer has a border of one pixel.
        y = sin * self._along_m + sign * cos * self._across_m + (row + 1)
        margins = x[_EDGE_SAMPLES] - 1, columns - x[_EDGE_SAMPLES], y[_EDGE_SAMPLES] - 1, rows - y[_EDGE_SAMPLES]
        y.clip(0, rows[0] + 1 if len(states) == 1 else rows + 1, out=y)  # A scalar bound is faster.
        y += self._layers[:, None] * (rows + 2)
        if len(states) == 1:
            samples = _interpolate(states[0].layers, x, y)
        else:
            xs, ys = x.T.copy()[:, None], y.T.copy()[:, None]
            samples = np.concatenate(
                [_interpolate(each.layers, *coordinates) for each, *coordinates in zip(states, xs, ys, strict=True)]
            ).T
        return samples, reduce(np.minimum, margins) * pixel_m


def _interpolate(layers: Array, x: Array, y: Array) -> Array:
    return cv2.remap(layers, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
