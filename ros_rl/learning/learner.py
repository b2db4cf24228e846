"""The base class of DQN and PPO: their learning-rate schedule, and the state from which training resumes."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
from torch import Tensor

from ros_rl.core.settings import Settings
from ros_rl.learning.agent import Agent
from ros_rl.learning.optimizer import NetworkOptimizer
from ros_rl.store.checkpoint import Snapshot

_MIN_LR_SCALE = 0.1  # Annealing stops at this fraction of the learning rate.


class AgentLearner(ABC):
    """Trains an agent, from scratch or from a snapshot.

    Attributes:
        steps: Environment steps taken so far, including those before a resume.
        updates: Gradient steps taken so far.
        metrics: The loss and other values of the latest update.
    """

    def __init__(self, agent: Agent, settings: Settings, snapshot: Snapshot | None) -> None:
        self.agent = agent
        self.settings = settings
        self.steps = 0
        self.updates = 0
        self.metrics: dict[str, float] = {}
        self._optimizer = NetworkOptimizer(agent.network, settings.agent.learning_rate, "agent.learning_rate", snapshot)
        if snapshot:
            self.steps = snapshot.metadata["steps"]
            self.updates = snapshot.metadata["updates"]
        self.rng = np.random.default_rng([settings.run.seed, self.steps])

    @abstractmethod
    def learn(self, until_steps: int) -> None:
        """Act and learn until at least `until_steps` environment steps have been taken in all."""

    def snapshot(self) -> Snapshot:
        """Return the weights, optimiser state and counters from which training resumes."""
        return Snapshot(self._optimizer.tensors(), {"steps": self.steps, "updates": self.updates})

    def _gradient_step(self, loss: Tensor, max_norm: float, groups: Sequence[Sequence[Tensor]] = ()) -> None:
        anneal_steps = self.settings.agent.anneal_steps
        lr_scale = max(1 - self.steps / anneal_steps, _MIN_LR_SCALE) if anneal_steps else 1.0
        self.metrics["loss"] = self._optimizer.minimize(loss, lr_scale, max_norm, groups)
        self.updates += 1
