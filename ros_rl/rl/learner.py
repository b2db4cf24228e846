"""What DQN and PPO share: the optimiser, its schedule, and the state from which training resumes."""

from abc import ABC, abstractmethod

import numpy as np
import torch
from torch import Tensor

from ros_rl.core.errors import RosRlError
from ros_rl.core.settings import Settings
from ros_rl.rl.agent import Agent
from ros_rl.store.checkpoint import Snapshot


class Learner(ABC):
    def __init__(self, agent: Agent, settings: Settings, snapshot: Snapshot | None) -> None:
        self.agent, self.settings, self.steps, self.updates = agent, settings, 0, 0
        self.figures: dict[str, float] = {}  # of the latest update
        self._parameters = list(agent.network.parameters())
        self._optimizer = torch.optim.Adam(self._parameters, settings.agent.learning_rate, eps=1e-5, fused=True)
        if snapshot:
            self.steps, self.updates = snapshot.facts["steps"], snapshot.facts["updates"]
            agent.network.load_state_dict(tensors_of(snapshot, "network."))
            moments = {at: tensors_of(snapshot, f"optimizer.{at}.") for at in range(len(self._parameters))}
            self._optimizer.load_state_dict(self._optimizer.state_dict() | {"state": moments})
        self.rng = np.random.default_rng([settings.run.seed, self.steps])

    @abstractmethod
    def learn(self, until_steps: int) -> None:
        """Acts and learns until it has taken at least that many steps in all."""

    def snapshot(self) -> Snapshot:
        tensors = {f"network.{name}": each.numpy() for name, each in self.agent.network.state_dict().items()}
        for at, moments in self._optimizer.state_dict()["state"].items():
            tensors |= {f"optimizer.{at}.{name}": each.numpy() for name, each in moments.items()}
        return Snapshot(tensors, {"steps": self.steps, "updates": self.updates})

    def _training_seed(self) -> int:
        """Even, since evaluation's are odd."""
        return 2 * int(self.rng.integers(2**30))

    def _descend(self, loss: Tensor, groups: list[list[torch.nn.Parameter]], most_norm: float) -> None:
        agent = self.settings.agent
        self.figures["loss"] = loss.item()
        if not np.isfinite(self.figures["loss"]):
            raise RosRlError(
                "The loss is not a number. Check that observations are finite, or lower agent.learning_rate."
            )
        if agent.anneal_steps:
            self._optimizer.param_groups[0]["lr"] = agent.learning_rate * max(1 - self.steps / agent.anneal_steps, 0.1)
        for parameter in self._parameters:
            parameter.grad = None
        loss.backward()  # type: ignore[no-untyped-call]
        for group in groups:
            gradients = [each.grad for each in group if each.grad is not None]
            if (norm := float(torch.cat([each.view(-1) for each in gradients]).norm())) > most_norm:
                torch._foreach_mul_(gradients, most_norm / norm)
        self._optimizer.step()
        self.updates += 1


def tensors_of(snapshot: Snapshot, prefix: str) -> dict[str, Tensor]:
    return {name: torch.from_numpy(each) for name, each in snapshot.part(prefix).items()}
