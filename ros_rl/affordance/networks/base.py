"""The interface of the Q-networks, and how their outputs become Q-values and losses."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ros_rl.affordance.grid import ActionIndex, Grid
from ros_rl.core.actions import Primitive
from ros_rl.core.arrays import Array
from ros_rl.core.learning_settings import NetworkSettings
from ros_rl.core.settings import Settings

HEIGHT_UNIT_M = 0.05  # Heights are divided by this before they enter a network.
# Standard deviations of the noise on a training action: in rotation steps, rows and columns. It spreads each outcome
# over its neighbours, so that the best value lies in the middle of the region that works, and not at its edge.
_ACTION_NOISE_STD = (0.25, 0.6, 0.6)
_VALUE_LOSS_WEIGHT = 4.0  # Brings the value loss to the size of the success loss.
_REACTIVE_PUSH_WEIGHT = 0.5  # As in VPG: nearly any push changes something, so unweighted pushes would always win.


@dataclass(frozen=True, eq=False)
class Encoding:
    """A state as one kind of network takes it in, compact enough for the replay buffer.

    Attributes:
        layers: Quantised images, in a layout that belongs to the network.
        step_m: The height of one quantisation step in `layers`.
        pixel_m: The side of one pixel of the action grid.
        top_m: The height of the highest point on the table.
        progress: The task's progress, from 0 to 1; 0 without `network.marks`.
        size_m: The size of the task's cubes; 0 if it has none, or without `network.marks`.
    """

    layers: Array
    step_m: float
    pixel_m: float
    top_m: float
    progress: float
    size_m: float

    @classmethod
    def of(cls, grid: Grid, layers: Array, step_m: float, config: NetworkSettings) -> "Encoding":
        """Combine a network's layers with the scalar inputs of the grid."""
        progress, size_m = (grid.reading.progress, grid.reading.size_m) if config.marks else (0.0, 0.0)
        return cls(layers, step_m, grid.pixel_m, grid.heightmap.top_m, progress, size_m)


class ValueNetwork(nn.Module, ABC):
    """The base class of networks that value every primitive at every rotation and pixel.

    A network has either one output for each action, its Q-value; or two, the logit of its success and its value if it
    succeeds.

    Attributes:
        config: The settings of its architecture.
        reactive: Whether it predicts only immediate success (`learner.method=reactive`), from its first output.
    """

    max_batch_size: ClassVar[int] = 4096  # A larger batch is split, and its gradients are accumulated.

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.config = settings.network
        self.reactive = settings.learner.method == "reactive"

    @abstractmethod
    def encode(self, grid: Grid) -> Encoding:
        """Convert an action grid to this network's input."""

    @abstractmethod
    def forward(
        self, states: Sequence[Encoding], actions: Sequence[ActionIndex], rng: np.random.Generator | None
    ) -> Tensor:
        """Return the outputs (n, 1 or 2) for one action in each state. With `rng`, the examples are augmented."""

    @abstractmethod
    def values(self, state: Encoding, mask: Array) -> Array:
        """Return the Q-maps of a state, as float32 (primitives, rotations, rows, columns).

        Values outside `mask`, which is boolean (primitives, rows, columns), may be skipped and left at 0.
        """

    @abstractmethod
    def reset_head(self, primitive: Primitive) -> None:
        """Reinitialise the weights that only this primitive uses."""

    @property
    def device(self) -> torch.device:
        """Return the device that holds the weights."""
        return next(self.parameters()).device

    def tensors(self) -> dict[str, Array]:
        """Return a copy of the weights as NumPy arrays, for a checkpoint."""
        return {name: tensor.cpu().numpy().copy() for name, tensor in self.state_dict().items()}

    def value(self, outputs: Tensor, primitive: int) -> Tensor:
        """Convert a primitive's outputs (..., 1 or 2) to Q-values (...)."""
        if self.reactive:
            return outputs[..., 0].sigmoid() * (_REACTIVE_PUSH_WEIGHT if primitive == Primitive.PUSH else 1.0)
        return outputs[..., 0] if outputs.shape[-1] == 1 else outputs[..., 0].sigmoid() * outputs[..., 1]

    def losses(self, outputs: Tensor, succeeded: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """Return each example's loss and absolute TD error, from outputs (n, 1 or 2), successes (n) and targets (n)."""
        td_error = (self.value(outputs, Primitive.GRASP) - (succeeded if self.reactive else targets)).detach().abs()
        value_loss = functional.huber_loss(outputs[:, -1], targets, reduction="none")
        success_loss = functional.binary_cross_entropy_with_logits(outputs[:, 0], succeeded, reduction="none")
        if self.reactive:
            return success_loss, td_error
        if outputs.shape[1] == 1:
            return value_loss, td_error
        return success_loss + _VALUE_LOSS_WEIGHT * succeeded * value_loss, td_error

    def _tensor(self, array: Array | Sequence[float]) -> Tensor:
        return torch.as_tensor(np.asarray(array, np.float32), device=self.device)


def action_noise(count: int, rng: np.random.Generator | None) -> Array:
    """Draw (count, 3) small offsets of an action's rotation, row and column; zeros without `rng`."""
    return rng.standard_normal((count, 3)) * _ACTION_NOISE_STD if rng else np.zeros((count, 3))


def initialise(layer: nn.Linear | nn.Conv2d, std: float | None = None) -> None:
    """Initialise a layer with zero biases, and with normal weights of this `std`, or by default Kaiming's."""
    if std is None:
        nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
    else:
        nn.init.normal_(layer.weight, std=std)
    if layer.bias is not None:
        nn.init.zeros_(layer.bias)
