"""What every network provides, and how its outputs become values and losses."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ros_rl.affordance.grid import Grid, Index
from ros_rl.core.actions import Primitive
from ros_rl.core.arrays import Array
from ros_rl.core.learning_settings import NetworkSettings
from ros_rl.core.settings import Settings

HEIGHT_UNIT_M = 0.05
# Blurs each outcome over its neighbours, so that the best value lies in the middle of what works and not at its rim.
_ERROR = (0.25, 0.6, 0.6)
_VALUE_WEIGHT = 4.0  # brings the two losses to a like size
_REACTIVE_PUSH_SHARE = 0.5  # as in VPG: nearly any push changes something, so its chance alone would always win


@dataclass(frozen=True, eq=False)
class Encoding:
    """A grid as one kind of network takes it in, small enough to keep in replay."""

    layers: Array
    step_m: float  # one unit of its heights
    pixel_m: float
    top_m: float
    progress: float
    size_m: float

    @classmethod
    def of(cls, grid: Grid, layers: Array, step_m: float, design: NetworkSettings) -> "Encoding":
        progress, size_m = (grid.reading.progress, grid.reading.size_m) if design.marks else (0.0, 0.0)
        return cls(layers, step_m, grid.pixel_m, grid.heightmap.top_m, progress, size_m)


class ValueNetwork(nn.Module, ABC):
    """Gives each action one output, its value; or two, the logit of its success and its value if it succeeds."""

    largest_batch: ClassVar[int] = 4096  # more examples than this are learned from in parts

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.design, self.reactive = settings.network, settings.learner.method == "reactive"

    @abstractmethod
    def encode(self, grid: Grid) -> Encoding: ...

    @abstractmethod
    def forward(self, states: Sequence[Encoding], actions: Sequence[Index], rng: np.random.Generator | None) -> Tensor:
        """The outputs (n, 1 or 2) for an action in each state. Given `rng`, the examples are augmented."""

    @abstractmethod
    def values(self, state: Encoding, wanted: Array) -> Array:
        """float32 (primitives, rotations, rows, columns). Outside each primitive's `wanted` cells they may be 0."""

    @abstractmethod
    def reset_head(self, primitive: Primitive) -> None:
        """Draws anew the weights that only this primitive uses."""

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def tensors(self) -> dict[str, Array]:
        return {name: tensor.cpu().numpy().copy() for name, tensor in self.state_dict().items()}

    def value(self, outputs: Tensor, primitive: int) -> Tensor:
        if self.reactive:
            return outputs[..., 0].sigmoid() * (_REACTIVE_PUSH_SHARE if primitive == Primitive.PUSH else 1.0)
        return outputs[..., 0] if outputs.shape[-1] == 1 else outputs[..., 0].sigmoid() * outputs[..., 1]

    def losses(self, outputs: Tensor, succeeded: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """For each example, its loss and how far off the network was."""
        surprise = (self.value(outputs, Primitive.GRASP) - (succeeded if self.reactive else targets)).detach().abs()
        on_value = functional.huber_loss(outputs[:, -1], targets, reduction="none")
        on_success = functional.binary_cross_entropy_with_logits(outputs[:, 0], succeeded, reduction="none")
        if self.reactive:
            return on_success, surprise
        return on_value if outputs.shape[1] == 1 else on_success + _VALUE_WEIGHT * succeeded * on_value, surprise

    def _tensor(self, array: Array | Sequence[float]) -> Tensor:
        return torch.as_tensor(np.asarray(array, np.float32), device=self.device)


def random_errors(count: int, rng: np.random.Generator | None) -> Array:
    """Small errors in an action's rotation, row and column."""
    return rng.standard_normal((count, 3)) * _ERROR if rng else np.zeros((count, 3))


def initialise(layer: nn.Linear | nn.Conv2d, std: float | None = None) -> None:
    if std is None:
        nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
    else:
        nn.init.normal_(layer.weight, std=std)
    if layer.bias is not None:
        nn.init.zeros_(layer.bias)
