"""Adam on one network, and the state from which it resumes."""

import math

import torch
from torch import Tensor, nn

from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.rl.weights import arrays_of, tensors_of
from ros_rl.store.checkpoint import Snapshot

_RISING, _LEAST = 0.03, 0.02


class Descent:
    """`rate_name` is the setting that gave the step size."""

    def __init__(self, network: nn.Module, rate: float, rate_name: str, snapshot: Snapshot | None = None) -> None:
        self._network, self._rate, self._rate_name = network, rate, rate_name
        self.parameters = list(network.parameters())
        self._optimizer = torch.optim.Adam(self.parameters, rate, eps=1e-5, fused=True)
        if snapshot:
            network.load_state_dict(tensors_of(snapshot.part("network.")))
            moments = {at: tensors_of(snapshot.part(f"optimizer.{at}.")) for at in range(len(self.parameters))}
            self._optimizer.load_state_dict(self._optimizer.state_dict() | {"state": moments})

    def step(
        self, loss: Tensor, pace: float, most_norm: float, groups: list[list[nn.Parameter]] | None = None
    ) -> float:
        """`pace` is a share of the step size. Each group's gradient is clipped by itself."""
        if not math.isfinite(figure := loss.item()):
            raise RosRlError(
                f"The loss is not a number. Check that observations are finite, or lower {self._rate_name}."
            )
        self._optimizer.param_groups[0]["lr"] = self._rate * pace
        for parameter in self.parameters:
            parameter.grad = None
        loss.backward()  # type: ignore[no-untyped-call]
        for group in groups or [self.parameters]:
            gradients = [each.grad for each in group if each.grad is not None]
            if (norm := float(torch.cat([each.reshape(-1) for each in gradients]).norm())) > most_norm:
                torch._foreach_mul_(gradients, most_norm / norm)
        self._optimizer.step()
        return figure

    def tensors(self) -> dict[str, Array]:
        tensors = arrays_of(self._network, "network.")
        for at, moments in self._optimizer.state_dict()["state"].items():
            tensors |= {f"optimizer.{at}.{name}": each.numpy() for name, each in moments.items()}
        return tensors


def rise_and_fall(update: int, updates: int) -> float:
    done = (update + 1) / updates
    return min(done / _RISING, max(1 - done, _LEAST))
