"""Class-agnostic instance segmentation of the objects in a heightmap."""

import math
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from ros_rl.affordance.grid import pooled
from ros_rl.core.arrays import Array
from ros_rl.core.heightmap import Heightmap

GRID_PIXEL_M = 0.004  # The action grid's pixel size, which the model is trained for.
PATCH_PX = 28  # The side of the patch that shows an object's shape.
_HEIGHT_SCALE_M = 0.05  # Heights are divided by this, to bring them near 1.
_MIN_AREA_PX = 8  # Smaller components are noise.
_KERNEL = np.ones((3, 3), np.uint8)


def segmenter_input(heightmap: Heightmap) -> Array:
    """Return the segmenter's input (5, rows, columns) on the action grid.

    The channels are red, green and blue from 0 to 1, the scaled height, and the fraction of the pixel that was seen.
    """
    observed = pooled(np.isfinite(heightmap.height_m).astype(np.float32))
    color = pooled(heightmap.color.astype(np.float32)) / (255 * np.maximum(observed, 0.25)[..., None])
    return np.stack([*color.transpose(2, 0, 1), pooled(heightmap.surface_m) / _HEIGHT_SCALE_M, observed])


@dataclass(frozen=True, eq=False)
class Segment:
    """One object's top surface on the action grid."""

    core: Array  # bool (rows, columns): the top surface without its rim
    channels: Array  # (5, rows, columns): the whole scene, from `segmenter_input`

    @cached_property
    def mask(self) -> Array:
        """The whole top surface, bool (rows, columns): the core dilated by one pixel."""
        return np.asarray(cv2.dilate(self.core.astype(np.uint8), _KERNEL) > 0)

    @cached_property
    def centre_px(self) -> Array:
        """The centroid, as (row, column)."""
        return np.asarray(np.argwhere(self.core).mean(axis=0))

    @cached_property
    def top_m(self) -> float:
        """The height above the table, as the 90th percentile over the core."""
        return float(np.percentile(self.channels[3][self.core], 90)) * _HEIGHT_SCALE_M

    @property
    def radius_m(self) -> float:
        """Half of the long side of the smallest bounding rectangle."""
        return self._bounding_box[1] * GRID_PIXEL_M / 2

    @property
    def rgb(self) -> Array:
        """The median colour (3,), from 0 to 1."""
        return np.asarray(np.median(self.channels[:3, self.core], axis=1))

    @property
    def patch(self) -> Array:
        """A crop (2, PATCH_PX, PATCH_PX) of the core and of the depth below the top, with the long side horizontal."""
        (column, row), _, angle_rad = self._bounding_box
        cos, sin, half = math.cos(angle_rad), math.sin(angle_rad), (PATCH_PX - 1) / 2
        grid_from_patch = np.array([[cos, -sin, column - half * (cos - sin)], [sin, cos, row - half * (sin + cos)]])
        below_top = np.clip(self.top_m / _HEIGHT_SCALE_M - self.channels[3], -1, 1) * self.core
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return np.stack(
            [
                cv2.warpAffine(channel.astype(np.float32), grid_from_patch, (PATCH_PX, PATCH_PX), flags=flags)
                for channel in (self.core, 2 * below_top)
            ]
        )

    @cached_property
    def _bounding_box(self) -> tuple[tuple[float, ...], float, float]:
        """The smallest rectangle's centre (column, row), and its long side's length in pixels and angle in radians."""
        centre, (width, height), angle_deg = cv2.minAreaRect(np.argwhere(self.mask)[:, ::-1].astype(np.float32))
        return tuple(centre), max(width, height) + 1, math.radians(angle_deg + 90 * (height > width))


class InstanceSegmenter(nn.Module):
    """A small CNN that marks the pixels well inside an object's top, so that touching objects come apart."""

    def __init__(self) -> None:
        super().__init__()
        widths, layers = (8, 16, 16, 16), list[nn.Module]()
        for inputs, outputs, dilation in zip(widths, widths[1:], (1, 1, 2), strict=False):
            layers += [nn.Conv2d(inputs, outputs, 3, padding=dilation, dilation=dilation), nn.ReLU()]
        self.layers = nn.Sequential(*layers, nn.Conv2d(widths[-1], 1, 1))

    def forward(self, channels: Tensor) -> Tensor:
        """Return logits (batch, rows, columns) of being in a core, for inputs (batch, 5, rows, columns)."""
        inputs = torch.cat([chromaticity(channels[:, :3]) * (channels[:, 4:] > 0), channels], dim=1)
        logits: Tensor = self.layers(inputs.contiguous(memory_format=torch.channels_last))
        return logits[:, 0]

    @torch.inference_mode()
    def segment(self, channels: Array) -> list[Segment]:
        """Return a segment for each connected core in one input (5, rows, columns)."""
        cores = (self(torch.from_numpy(channels)[None])[0] > 0).numpy().astype(np.uint8)
        count, labels, stats, _ = cv2.connectedComponentsWithStats(cores, connectivity=4)
        large = [label for label in range(1, count) if stats[label, cv2.CC_STAT_AREA] >= _MIN_AREA_PX]
        return [Segment(labels == label, channels) for label in large]


def chromaticity(rgb: Tensor) -> Tensor:
    """Divide colours (batch, 3, ...) by their brightness, and shift them so that grey is near 0."""
    return 3 * rgb / (rgb.mean(dim=1, keepdim=True) + 0.02) - 3
