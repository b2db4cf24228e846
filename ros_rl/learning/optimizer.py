"""The gradient step that all learners share, and the optimiser state from which they resume."""

import math
from collections.abc import Iterable, Mapping, Sequence

import torch
from torch import Tensor, nn

from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.learning.weights import arrays_to_tensors, weights_to_arrays
from ros_rl.store.checkpoint import Snapshot

_WARMUP_FRACTION = 0.03
_MIN_LR_SCALE = 0.02


class Optimizer:
    """Steps a PyTorch optimiser: backpropagate, clip the gradient, and update unless something is not finite.

    Attributes:
        parameters: All that it updates, in the order in which the gradient's norm is summed.
    """

    def __init__(self, optimizer: torch.optim.Optimizer, parameters: Iterable[Tensor]) -> None:
        self.parameters = list(parameters)
        self._optimizer = optimizer
        self._learning_rates = [group["lr"] for group in optimizer.param_groups]

    def scale_learning_rate(self, *factors: float) -> None:
        """Set each group's learning rate to its initial one times these factors."""
        for group, rate in zip(self._optimizer.param_groups, self._learning_rates, strict=True):
            group["lr"] = math.prod(factors, start=rate)

    def step(self, losses: Iterable[Tensor], max_norm: float, groups: Sequence[Sequence[Tensor]] = ()) -> float | None:
        """Take one step on the sum of the losses, and return that sum; or None if the step was dropped.

        Args:
            losses: Each is backpropagated before the next is asked for, so a generator bounds the memory.
            max_norm: The gradient is scaled down to this norm.
            groups: Sets of parameters that are clipped separately; by default, all are clipped together.
        """
        for parameter in self.parameters:
            parameter.grad = None
        total = 0.0
        for loss in losses:
            torch.autograd.backward(loss)
            total += loss.item()
        norms = [self._clip(group, max_norm) for group in groups or [self.parameters]]
        if not math.isfinite(total + sum(norms)):
            return None
        self._optimizer.step()
        return total

    def state_tensors(self) -> dict[str, Array]:
        """Return the moments and step counts, keyed `optimizer.INDEX.NAME`."""
        state = self._optimizer.state_dict()["state"]
        return {
            f"optimizer.{index}.{name}": tensor.cpu().numpy()
            for index, tensors in state.items()
            for name, tensor in tensors.items()
        }

    def load_state(self, tensors: Mapping[str, Array]) -> None:
        """Restore `state_tensors`, which are keyed `INDEX.NAME` here."""
        state: dict[int, dict[str, Tensor]] = {}
        for key, array in tensors.items():
            index, _, name = key.partition(".")
            state.setdefault(int(index), {})[name] = torch.tensor(array)
        self._optimizer.load_state_dict(self._optimizer.state_dict() | {"state": state})

    def _clip(self, parameters: Sequence[Tensor], max_norm: float) -> float:
        return float(nn.utils.clip_grad_norm_(parameters, max_norm))


class NetworkOptimizer(Optimizer):
    """Adam on one small network, for which a loss that is not finite is an error in the user's data or settings."""

    def __init__(self, network: nn.Module, rate: float, rate_name: str, snapshot: Snapshot | None = None) -> None:
        """`rate_name` is the setting that gave the learning rate. A snapshot restores the network too."""
        super().__init__(torch.optim.Adam(network.parameters(), rate, eps=1e-5, fused=True), network.parameters())
        self._network = network
        self._rate_name = rate_name
        if snapshot:
            network.load_state_dict(arrays_to_tensors(snapshot.tensors_with_prefix("network.")))
            self.load_state(snapshot.tensors_with_prefix("optimizer."))

    def minimize(
        self, loss: Tensor, lr_scale: float, max_norm: float, groups: Sequence[Sequence[Tensor]] = ()
    ) -> float:
        """Take one step at `lr_scale` times the learning rate, and return the loss."""
        self.scale_learning_rate(lr_scale)
        if (value := self.step([loss], max_norm, groups)) is None:
            raise RosRlError(
                f"The loss is not a number. Check that observations are finite, or lower {self._rate_name}."
            )
        return value

    def tensors(self) -> dict[str, Array]:
        """Return the network's weights and the optimiser's state, for a snapshot."""
        return weights_to_arrays(self._network, "network.") | self.state_tensors()

    def _clip(self, parameters: Sequence[Tensor], max_norm: float) -> float:
        """For many tiny tensors, one concatenation is quicker than PyTorch's norm of norms."""
        gradients = [each.grad for each in parameters if each.grad is not None]
        if (norm := float(torch.cat([each.reshape(-1) for each in gradients]).norm())) > max_norm:
            torch._foreach_mul_(gradients, max_norm / norm)
        return norm


def warmup_linear_decay(update: int, updates: int) -> float:
    """Return the learning rate's scale at an update: it rises over the first 3 %, and then falls linearly."""
    done = (update + 1) / updates
    return min(done / _WARMUP_FRACTION, max(1 - done, _MIN_LR_SCALE))
