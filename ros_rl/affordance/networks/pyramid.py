"""A plain convolutional Q-network with one output for each rotation. It learns symmetry from augmented crops."""

import math
from collections.abc import Sequence

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ros_rl.affordance.grid import HISTORY, ROTATION_STEP_RAD, ROTATIONS, ActionIndex, Grid, pooled
from ros_rl.affordance.networks.base import HEIGHT_UNIT_M, Encoding, ValueNetwork, action_noise, initialise
from ros_rl.core.actions import Primitive
from ros_rl.core.arrays import Array
from ros_rl.core.settings import Settings

_WIDTHS = (16, 32, 32, 32, 32)
_DILATIONS = (1, 2, 4, 8, 8)
_STRIDES = (2, 2, 2, 1, 1)  # Each level's dilation is the product of the strides before it.
_HIDDEN_UNITS = 96
_RECEPTIVE_RADIUS_PX = sum(_DILATIONS)  # From an action to the edge of its receptive field.
_HEIGHT_STEP_M = 1e-4  # The quantisation of the uint16 layers.
_NEAR_TOP_M = 0.03  # One input channel rises from 0 to 1 over this distance below the highest point.


class PyramidNetwork(ValueNetwork):
    """A pyramid of 3 x 3 convolutions, with a skip connection from every level to a small head.

    The same weights run in two ways with the same result. Over a whole map the levels are dilated, so every pixel gets
    its own value. Over a crop they are strided, which computes only the centre's value: the loss needs no more. The
    table's highest point, which a crop may not contain, is a separate input.
    """

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        config = self.config
        inputs = 2 + (HISTORY if config.depth_history else 0) + (2 if config.marks else 0)
        distinct = ROTATIONS // 2 if config.symmetric_grasps else ROTATIONS
        rotations = torch.arange(ROTATIONS)
        # The output unit of each (primitive, rotation). Symmetric rotations share one.
        self._output_units = torch.stack(
            [rotations, ROTATIONS + rotations % distinct, ROTATIONS + distinct + rotations % distinct]
        )
        levels = [nn.Conv2d(a, b, 3) for a, b in zip((inputs, *_WIDTHS[:-1]), _WIDTHS, strict=True)]
        self.levels = nn.ModuleList(levels)
        self.hidden = nn.Linear(sum(_WIDTHS), _HIDDEN_UNITS)
        self.context = nn.Linear(2 if config.marks else 1, _HIDDEN_UNITS, bias=False)
        self.output = nn.Linear(_HIDDEN_UNITS, ROTATIONS + 2 * distinct)
        for level in levels:
            initialise(level)
        for layer, std in ((self.hidden, None), (self.context, 0.01), (self.output, 0.01)):
            initialise(layer, std)

    def encode(self, grid: Grid) -> Encoding:
        """Stack the heights, any earlier heights and any task marks as uint16 (channels, rows, columns)."""
        layers_m = [grid.height_m]
        if self.config.depth_history:
            layers_m += [pooled(earlier.surface_m) for earlier in grid.history]
        if self.config.marks:
            layers_m += [np.maximum(sign * grid.marks, 0) * HEIGHT_UNIT_M for sign in (1, -1)]
        quantised = np.rint(np.minimum(np.stack(layers_m) / _HEIGHT_STEP_M, 2**16 - 1)).astype(np.uint16)
        return Encoding.of(grid, quantised, _HEIGHT_STEP_M, self.config)

    @torch.no_grad()
    def reset_head(self, primitive: Primitive) -> None:
        """Reinitialise the primitive's rows of the output layer."""
        rows = sorted(set(self._output_units[primitive].tolist()))
        self.output.weight[rows] = 0.01 * torch.randn(len(rows), _HIDDEN_UNITS).to(self.device)
        self.output.bias[rows] = 0

    def forward(
        self, states: Sequence[Encoding], actions: Sequence[ActionIndex], rng: np.random.Generator | None
    ) -> Tensor:
        """Return the Q-value (n, 1) of one action in each state. `rng` rotates, mirrors and jitters the crops."""
        variants = rng.integers(2 * ROTATIONS, size=len(actions)) if rng else np.zeros(len(actions), int)
        examples = zip(states, actions, variants.tolist(), action_noise(len(actions), rng), strict=True)
        crops = [
            crop(state.layers, action, _RECEPTIVE_RADIUS_PX, variant // 2, bool(variant % 2), noise)
            for state, action, variant, noise in examples
        ]
        features, context = self._inputs(np.stack([patch for patch, _ in crops]), states)
        skips = []
        for level, stride in zip(self.levels.children(), _STRIDES, strict=True):
            features = _convolve(features, level, stride=stride)
            skips.append(features[:, :, features.shape[2] // 2, features.shape[3] // 2])
        taken = self._output_units[[int(action.primitive) for action in actions], [rotation for _, rotation in crops]]
        return self._head(torch.cat(skips, dim=1), context)[range(len(actions)), taken, None]

    @torch.inference_mode()
    def values(self, state: Encoding, mask: Array) -> Array:
        """Return the Q-maps of the whole grid. The mask is not used."""
        _, rows, columns = state.layers.shape
        features, context = self._inputs(
            np.pad(state.layers, ((0,), (_RECEPTIVE_RADIUS_PX,), (_RECEPTIVE_RADIUS_PX,)))[None], [state]
        )
        skips = []
        for level, dilation in zip(self.levels.children(), _DILATIONS, strict=True):
            features = _convolve(features, level, dilation=dilation)
            margin = (features.shape[2] - rows) // 2
            skips.append(features[0, :, margin : margin + rows, margin : margin + columns].permute(1, 2, 0))
        outputs = self._head(torch.cat(skips, dim=2), context[0]).permute(2, 0, 1).contiguous()[..., None]
        return torch.stack([self.value(outputs[self._output_units[each]], each) for each in Primitive]).cpu().numpy()

    def _inputs(self, quantised: Array, states: Sequence[Encoding]) -> tuple[Tensor, Tensor]:
        height_m, *others_m = (self._tensor(quantised) * _HEIGHT_STEP_M).unbind(dim=1)
        top_m = self._tensor([state.top_m for state in states])
        near_top = (1 + (height_m - top_m[:, None, None]) / _NEAR_TOP_M).clamp(0, 1)
        layers = [height_m / HEIGHT_UNIT_M, near_top, *(layer_m / HEIGHT_UNIT_M for layer_m in others_m)]
        context = [top_m / HEIGHT_UNIT_M, 4 * self._tensor([state.progress for state in states])]
        features = torch.stack(layers, dim=3).permute(0, 3, 1, 2)  # Channels-last memory is faster.
        return features, torch.stack(context[: self.context.in_features], dim=1)

    def _head(self, skips: Tensor, context: Tensor) -> Tensor:
        outputs: Tensor = self.output(self.hidden(skips).add_(self.context(context)).relu_())
        return outputs


def crop(
    layers: Array,
    index: ActionIndex,
    radius_px: int,
    rotations: int = 0,
    mirrored: bool = False,
    noise: Array | None = None,
) -> tuple[Array, int]:
    """Cut a rotated and optionally mirrored square patch around an action.

    Args:
        layers: (channels, rows, columns).
        index: The action at the centre of the patch.
        radius_px: The patch is `2 * radius_px + 1` pixels wide.
        rotations: The rotation of the patch, in rotation steps.
        mirrored: Whether to flip the patch's rows.
        noise: An offset of the patch, in rotation steps, rows and columns.

    Returns:
        The patch, and the index of the action's rotation as it appears there, without the noise.
    """
    extra_rotation, row_shift, column_shift = (0, 0, 0) if noise is None else noise
    angle_rad = (rotations + extra_rotation) * ROTATION_STEP_RAD
    sign = -1 if mirrored else 1
    xx = math.cos(angle_rad)
    xy = -sign * math.sin(angle_rad)
    yx = math.sin(angle_rad)
    yy = sign * math.cos(angle_rad)
    grid_from_crop = np.array(
        [
            [xx, xy, index.column + column_shift - radius_px * (xx + xy)],
            [yx, yy, index.row + row_shift - radius_px * (yx + yy)],
        ]
    )
    size = (2 * radius_px + 1,) * 2
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    patch = np.stack([cv2.warpAffine(layer, grid_from_crop, size, flags=flags) for layer in layers])
    return patch, sign * (index.rotation - rotations) % ROTATIONS


def _convolve(features: Tensor, level: nn.Module, stride: int = 1, dilation: int = 1) -> Tensor:
    weight, bias = level.parameters()
    return functional.conv2d(features, weight, bias, stride, dilation=dilation).relu_()
