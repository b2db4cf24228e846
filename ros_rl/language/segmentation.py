"""Telling apart the things that stand on a table, before any is named."""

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

CELL_M, PATCH = 0.004, 28  # of the model's grid; and cells along the patch that shows a thing's shape
_UNIT_M, _MIN_CELLS = 0.05, 8
_SQUARE = np.ones((3, 3), np.uint8)


def layers_of(heightmap: Heightmap) -> Array:
    """(5, rows, columns) on the action grid: red, green, blue, the height, and the share that was seen."""
    seen = pooled(np.isfinite(heightmap.height_m).astype(np.float32))
    color = pooled(heightmap.color.astype(np.float32)) / (255 * np.maximum(seen, 0.25)[..., None])
    return np.stack([*color.transpose(2, 0, 1), pooled(heightmap.surface_m) / _UNIT_M, seen])


@dataclass(frozen=True, eq=False)
class Segment:
    core: Array  # bool over the grid: its top, less the rim
    layers: Array

    @cached_property
    def cells(self) -> Array:
        return np.asarray(cv2.dilate(self.core.astype(np.uint8), _SQUARE) > 0)

    @cached_property
    def centre(self) -> Array:
        """Row and column."""
        return np.asarray(np.argwhere(self.core).mean(axis=0))

    @cached_property
    def top_m(self) -> float:
        return float(np.percentile(self.layers[3][self.core], 90)) * _UNIT_M

    @property
    def radius_m(self) -> float:
        return self._box[1] * CELL_M / 2

    @property
    def rgb(self) -> Array:
        return np.asarray(np.median(self.layers[:3, self.core], axis=1))

    @property
    def patch(self) -> Array:
        """(2, PATCH, PATCH), with its long side along the rows: its outline, and its heights below its top."""
        (column, row), _, angle_rad = self._box
        cos, sin, half = math.cos(angle_rad), math.sin(angle_rad), (PATCH - 1) / 2
        grid_from_patch = np.array([[cos, -sin, column - half * (cos - sin)], [sin, cos, row - half * (sin + cos)]])
        relief = np.clip(self.top_m / _UNIT_M - self.layers[3], -1, 1) * self.core
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return np.stack(
            [
                cv2.warpAffine(layer.astype(np.float32), grid_from_patch, (PATCH, PATCH), flags=flags)
                for layer in (self.core, 2 * relief)
            ]
        )

    @cached_property
    def _box(self) -> tuple[tuple[float, ...], float, float]:
        """The smallest rectangle's middle, and its long side's length and direction."""
        middle, (width, height), angle_deg = cv2.minAreaRect(np.argwhere(self.cells)[:, ::-1].astype(np.float32))
        return tuple(middle), max(width, height) + 1, math.radians(angle_deg + 90 * (height > width))


class InstanceSegmenter(nn.Module):
    """Marks the cells that lie well inside one thing's top, so that things which touch come apart."""

    def __init__(self) -> None:
        super().__init__()
        widths, layers = (8, 16, 16, 16), list[nn.Module]()
        for inputs, outputs, dilation in zip(widths, widths[1:], (1, 1, 2), strict=False):
            layers += [nn.Conv2d(inputs, outputs, 3, padding=dilation, dilation=dilation), nn.ReLU()]
        self.layers = nn.Sequential(*layers, nn.Conv2d(widths[-1], 1, 1))

    def forward(self, layers: Tensor) -> Tensor:
        """Logits (n, rows, columns)."""
        inputs = torch.cat([chroma(layers[:, :3]) * (layers[:, 4:] > 0), layers], dim=1)
        logits: Tensor = self.layers(inputs.contiguous(memory_format=torch.channels_last))
        return logits[:, 0]

    @torch.inference_mode()
    def things(self, layers: Array) -> list[Segment]:
        inside = (self(torch.from_numpy(layers)[None])[0] > 0).numpy().astype(np.uint8)
        count, labels, stats, _ = cv2.connectedComponentsWithStats(inside, connectivity=4)
        return [Segment(labels == at, layers) for at in range(1, count) if stats[at, cv2.CC_STAT_AREA] >= _MIN_CELLS]


def chroma(rgb: Tensor) -> Tensor:
    """Along axis 1: the colour without its brightness."""
    return 3 * rgb / (rgb.mean(dim=1, keepdim=True) + 0.02) - 3
