"""A plain convolutional network, with an output for each rotation. It learns symmetry from augmentation."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ros_rl.affordance.grid import HISTORY, ROTATIONS, Grid, Index, pooled
from ros_rl.affordance.networks.base import HEIGHT_UNIT_M, Encoding, ValueNetwork, initialise, random_errors
from ros_rl.affordance.networks.crops import crop
from ros_rl.core.actions import Primitive
from ros_rl.core.arrays import Array
from ros_rl.core.settings import Settings

_WIDTHS = (16, 32, 32, 32, 32)
_DILATIONS = (1, 2, 4, 8, 8)
_STRIDES = (2, 2, 2, 1, 1)  # each level's dilation is the product of the strides before it
_HIDDEN = 96
_REACH = sum(_DILATIONS)  # cells from an action to the edge of its receptive field
_STEP_M = 1e-4
_NEAR_TOP_M = 0.03


class PyramidNetwork(ValueNetwork):
    """A pyramid of 3 x 3 convolutions, with a skip from every level to a small head.

    The same weights run in two ways with the same result. Over a whole map the levels are dilated, so every cell gets
    its own value. Over a crop they are strided, which computes the centre's value and nothing else: the loss needs no
    more. The table's highest point, which a crop may not contain, is an input.
    """

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        design = self.design
        inputs = 2 + HISTORY * design.depth_history + 2 * design.marks
        distinct = ROTATIONS // 2 if design.symmetric_grasps else ROTATIONS
        turns = torch.arange(ROTATIONS)
        self._outputs = torch.stack([turns, ROTATIONS + turns % distinct, ROTATIONS + distinct + turns % distinct])
        levels = [nn.Conv2d(a, b, 3) for a, b in zip((inputs, *_WIDTHS[:-1]), _WIDTHS, strict=True)]
        self.levels = nn.ModuleList(levels)
        self.hidden = nn.Linear(sum(_WIDTHS), _HIDDEN)
        self.context = nn.Linear(1 + design.marks, _HIDDEN, bias=False)
        self.output = nn.Linear(_HIDDEN, ROTATIONS + 2 * distinct)
        for level in levels:
            initialise(level)
        for layer, std in ((self.hidden, None), (self.context, 0.01), (self.output, 0.01)):
            initialise(layer, std)

    def encode(self, grid: Grid) -> Encoding:
        layers_m = [grid.height_m]
        if self.design.depth_history:
            layers_m += [pooled(earlier.surface_m) for earlier in grid.history]
        if self.design.marks:
            layers_m += [np.maximum(sign * grid.marks, 0) * HEIGHT_UNIT_M for sign in (1, -1)]
        steps = np.rint(np.minimum(np.stack(layers_m) / _STEP_M, 2**16 - 1)).astype(np.uint16)
        return Encoding.of(grid, steps, _STEP_M, self.design)

    @torch.no_grad()
    def reset_head(self, primitive: Primitive) -> None:
        rows = sorted(set(self._outputs[primitive].tolist()))
        self.output.weight[rows] = 0.01 * torch.randn(len(rows), _HIDDEN).to(self.device)
        self.output.bias[rows] = 0

    def forward(self, states: Sequence[Encoding], actions: Sequence[Index], rng: np.random.Generator | None) -> Tensor:
        variants = rng.integers(2 * ROTATIONS, size=len(actions)) if rng else np.zeros(len(actions), int)
        examples = zip(states, actions, variants.tolist(), random_errors(len(actions), rng), strict=True)
        crops = [crop(s.layers, action, _REACH, way // 2, bool(way % 2), error) for s, action, way, error in examples]
        features, context = self._inputs(np.stack([patch for patch, _ in crops]), states)
        skips = []
        for level, stride in zip(self.levels.children(), _STRIDES, strict=True):
            features = _convolve(features, level, stride=stride)
            skips.append(features[:, :, features.shape[2] // 2, features.shape[3] // 2])
        taken = self._outputs[[int(action.primitive) for action in actions], [rotation for _, rotation in crops]]
        return self._head(torch.cat(skips, dim=1), context)[range(len(actions)), taken, None]

    @torch.inference_mode()
    def values(self, state: Encoding, wanted: Array) -> Array:
        _, rows, columns = state.layers.shape
        features, context = self._inputs(np.pad(state.layers, ((0,), (_REACH,), (_REACH,)))[None], [state])
        skips = []
        for level, dilation in zip(self.levels.children(), _DILATIONS, strict=True):
            features = _convolve(features, level, dilation=dilation)
            margin = (features.shape[2] - rows) // 2
            skips.append(features[0, :, margin : margin + rows, margin : margin + columns].permute(1, 2, 0))
        outputs = self._head(torch.cat(skips, dim=2), context[0]).permute(2, 0, 1).contiguous()[..., None]
        return torch.stack([self.value(outputs[self._outputs[each]], each) for each in Primitive]).cpu().numpy()

    def _inputs(self, steps: Array, states: Sequence[Encoding]) -> tuple[Tensor, Tensor]:
        height_m, *others_m = (self._tensor(steps) * _STEP_M).unbind(dim=1)
        top_m = self._tensor([state.top_m for state in states])
        near_top = (1 + (height_m - top_m[:, None, None]) / _NEAR_TOP_M).clamp(0, 1)
        layers = [height_m / HEIGHT_UNIT_M, near_top, *(layer_m / HEIGHT_UNIT_M for layer_m in others_m)]
        context = [top_m / HEIGHT_UNIT_M, 4 * self._tensor([state.progress for state in states])]
        features = torch.stack(layers, dim=3).permute(0, 3, 1, 2)  # channels last is faster
        return features, torch.stack(context[: self.context.in_features], dim=1)

    def _head(self, skips: Tensor, context: Tensor) -> Tensor:
        outputs: Tensor = self.output(self.hidden(skips).add_(self.context(context)).relu_())
        return outputs


def _convolve(features: Tensor, level: nn.Module, stride: int = 1, dilation: int = 1) -> Tensor:
    weight, bias = level.parameters()
    return functional.conv2d(features, weight, bias, stride, dilation=dilation).relu_()
