"""What DQN and PPO share: their schedule, and the state from which training resumes."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
from torch import Tensor

from ros_rl.core.settings import Settings
from ros_rl.learning.agent import Agent
from ros_rl.learning.optimizer import NetworkOptimizer
from ros_rl.learning.rollouts import training_seed
from ros_rl.store.checkpoint import Snapshot


class AgentLearner(ABC):
    def __init__(self, agent: Agent, settings: Settings, snapshot: Snapshot | None) -> None:
        self.agent, self.settings, self.steps, self.updates = agent, settings, 0, 0
        self.figures: dict[str, float] = {}  # of the latest update
        self._optimizer = NetworkOptimizer(agent.network, settings.agent.learning_rate, "agent.learning_rate", snapshot)
        if snapshot:
            self.steps, self.updates = snapshot.facts["steps"], snapshot.facts["updates"]
        self.rng = np.random.default_rng([settings.run.seed, self.steps])

    @abstractmethod
    def learn(self, until_steps: int) -> None:
        """Acts and learns until it has taken at least that many steps in all."""

    def snapshot(self) -> Snapshot:
        return Snapshot(self._optimizer.tensors(), {"steps": self.steps, "updates": self.updates})

    def _training_seed(self) -> int:
        return training_seed(self.rng)

    def _descend(self, loss: Tensor, most_norm: float, groups: Sequence[Sequence[Tensor]] = ()) -> None:
        anneal_steps = self.settings.agent.anneal_steps
        pace = max(1 - self.steps / anneal_steps, 0.1) if anneal_steps else 1.0
        self.figures["loss"] = self._optimizer.minimize(loss, pace, most_norm, groups)
        self.updates += 1
