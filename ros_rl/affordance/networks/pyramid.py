"""The compact network: one pass gives every primitive and rotation at every cell."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ros_rl.affordance.grid import ROTATIONS, Grid
from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.store.checkpoint import Checkpoint

NAME = "pyramid"
_WIDTHS = (16, 32, 32, 32, 32)
_DILATIONS = (1, 2, 4, 8, 8)
_STRIDES = (2, 2, 2, 1, 1)  # each level's dilation is the product of the strides before it
_HIDDEN = 96
REACH = sum(_DILATIONS)  # cells from an action to the edge of its receptive field
CROP = 2 * REACH + 1

_HEIGHT_UNIT_M = 0.05
_NEAR_TOP_M = 0.03
# The jaws are symmetric, so a grasp or a place shares its output with the one half a turn away.
_HALF = ROTATIONS // 2
_OUTPUTS = torch.cat(
    [torch.arange(ROTATIONS), *(ROTATIONS + _HALF * n + torch.arange(_HALF).repeat(2) for n in (0, 1))]
)


class ValueNetwork(nn.Module):
    """A pyramid of 3 x 3 convolutions, with a skip from every level to a small head.

    The same weights run in two ways with the same result. Over a whole map the levels are dilated, so every cell gets
    its own value. Over a crop they are strided, which computes the centre's value and nothing else: the loss needs no
    more. The table's highest point, which a crop may not contain, is an input.
    """

    def __init__(self) -> None:
        super().__init__()
        self.levels = nn.ModuleList(nn.Conv2d(a, b, 3) for a, b in zip((2, *_WIDTHS[:-1]), _WIDTHS, strict=True))
        self.hidden = nn.Linear(sum(_WIDTHS), _HIDDEN)
        self.context = nn.Linear(1, _HIDDEN, bias=False)
        self.output = nn.Linear(_HIDDEN, 2 * ROTATIONS)

    @classmethod
    def untrained(cls, seed: int) -> "ValueNetwork":
        network, generator = cls(), torch.Generator().manual_seed(seed)
        for name, parameter in network.named_parameters():
            if name.endswith("bias"):
                nn.init.zeros_(parameter)
            elif name.startswith(("output", "context")):
                nn.init.normal_(parameter, std=0.01, generator=generator)
            else:
                nn.init.kaiming_normal_(parameter, nonlinearity="relu", generator=generator)
        return network

    @classmethod
    def from_checkpoint(cls, checkpoint: Checkpoint) -> "ValueNetwork":
        network = cls()
        shapes = {name: tuple(tensor.shape) for name, tensor in network.state_dict().items()}
        if checkpoint.network != NAME or shapes != {name: array.shape for name, array in checkpoint.tensors.items()}:
            raise RosRlError(
                f"The checkpoint's tensors, of a '{checkpoint.network}' network, do not fit this release's '{NAME}'. "
                "Upgrade ros_rl, or use another checkpoint."
            )
        network.load_state_dict({name: torch.tensor(array) for name, array in checkpoint.tensors.items()})
        return network

    def tensors(self) -> dict[str, Array]:
        return {name: tensor.numpy().copy() for name, tensor in self.state_dict().items()}

    def forward(self, crops_m: Tensor, top_m: Tensor) -> Tensor:
        """Values (n, primitives, rotations) at the centres of crops (n, CROP, CROP) of tables with tops (n,)."""
        features, skips = _inputs(crops_m, top_m), []
        for level, stride in zip(self.levels.children(), _STRIDES, strict=True):
            features = _convolve(features, level, stride=stride)
            skips.append(features[:, :, features.shape[2] // 2, features.shape[3] // 2])
        return self._head(torch.cat(skips, dim=1), top_m[:, None])[:, _OUTPUTS].view(len(top_m), -1, ROTATIONS)

    @torch.inference_mode()
    def values(self, grid: Grid) -> Array:
        """float32 (primitives, rotations, rows, columns)."""
        rows, columns = grid.height_m.shape
        top_m = torch.tensor([grid.top_m])
        features, skips = _inputs(torch.from_numpy(np.pad(grid.height_m, REACH))[None], top_m), []
        for level, dilation in zip(self.levels.children(), _DILATIONS, strict=True):
            features = _convolve(features, level, dilation=dilation)
            margin = (features.shape[2] - rows) // 2
            skips.append(features[0, :, margin : margin + rows, margin : margin + columns].permute(1, 2, 0))
        outputs = self._head(torch.cat(skips, dim=2), top_m).permute(2, 0, 1).contiguous()
        return outputs[_OUTPUTS].view(-1, ROTATIONS, rows, columns).numpy()

    def _head(self, skips: Tensor, top_m: Tensor) -> Tensor:
        outputs: Tensor = self.output(self.hidden(skips).add_(self.context(top_m / _HEIGHT_UNIT_M)).relu_())
        return outputs


def _inputs(height_m: Tensor, top_m: Tensor) -> Tensor:
    near_top = (1 + (height_m - top_m[:, None, None]) / _NEAR_TOP_M).clamp(0, 1)
    return torch.stack([height_m / _HEIGHT_UNIT_M, near_top], dim=3).permute(0, 3, 1, 2)  # channels last is faster


def _convolve(features: Tensor, level: nn.Module, stride: int = 1, dilation: int = 1) -> Tensor:
    weight, bias = level.parameters()
    return functional.conv2d(features, weight, bias, stride, dilation=dilation).relu_()
