"""Online supervised learning from logged outcomes, which the grasp network and the placement network share."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import ClassVar, Generic, Protocol, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.records import Result, Transition
from ros_rl.core.settings import Settings
from ros_rl.learning.optimizer import Optimizer
from ros_rl.store.checkpoint import Checkpoint, Snapshot

_WARMUP_EXAMPLES = 100  # The full learning rate would overfit a nearly empty replay buffer.
_COUNTERS = ("total_actions", "loss", "dropped_updates")


class OutcomeNetwork(nn.Module):
    """A network that predicts an action's outcome.

    Attributes:
        name: Its architecture's name in a checkpoint.
    """

    name: ClassVar[str]

    def tensors(self) -> dict[str, Array]:
        """Return a copy of the weights."""
        return {name: each.numpy().copy() for name, each in self.state_dict().items()}

    def load_tensors(self, tensors: dict[str, Array]) -> None:
        """Load weights. If they do not fit, raise RosRlError and keep the old ones."""
        if {name: each.shape for name, each in tensors.items()} != {n: t.shape for n, t in self.state_dict().items()}:
            raise RosRlError(f"The checkpoint's tensors do not fit this release's '{self.name}' network. Use another.")
        self.load_state_dict({name: torch.tensor(each) for name, each in tensors.items()})


class ExampleBuffer(Protocol):
    """A replay buffer that turns transitions into labelled examples.

    Attributes:
        cursor: The position in the log of the next transition.
    """

    cursor: int

    def __len__(self) -> int: ...

    @property
    def cursors(self) -> list[int]:
        """The positions in the log of the transitions from which it can be rebuilt, oldest first."""

    def add(self, transition: Transition) -> bool:
        """Read the transition at `cursor`, advance the cursor, and return whether it gave an example."""

    def amend(self, cursor: int, result: Result) -> None:
        """Apply a corrected result to the example at that position of the log, if the buffer holds it."""


def squared_distance(module: nn.Module, other: nn.Module) -> Tensor:
    """Return the sum of the squared differences between two modules' weights."""
    pairs = zip(module.parameters(), other.parameters(), strict=True)
    return torch.stack([(a - b).square().sum() for a, b in pairs]).sum()


Buffer = TypeVar("Buffer", bound=ExampleBuffer)


class SupervisedLearner(ABC, Generic[Buffer]):
    """Trains an `OutcomeNetwork` after each new example. Its methods are those of `QLearner`.

    Attributes:
        learning_rate_scale: The factor on `learner.learning_rate`, which suits the Q-networks.
        prior_strength: The weight of an L2 penalty on the distance from the initial weights (L2-SP; Li et al., 2018).
            Without it, a network overfits a few hundred examples. It is divided by the replay buffer's size, so it
            matters less as data accumulates.
        memory: The replay buffer.
        average: The exponential moving average of the network, which acts.
        total_actions: How many actions or labelled examples the weights have learned from.
        loss: A running mean of the loss and the prior's penalty.
        dropped_updates: How many updates were skipped because they were not finite.
    """

    learning_rate_scale: ClassVar[float]
    prior_strength: ClassVar[float]

    def __init__(self, settings: Settings, network: OutcomeNetwork, memory: Buffer, start: Checkpoint | None) -> None:
        self._settings = settings
        self._network = network
        self.average = copy.deepcopy(network)
        self._first = copy.deepcopy(network).requires_grad_(False)
        self._optimizer = self._new_optimizer()
        self.memory = memory
        self.total_actions = start.total_actions if start else 0
        self.loss = 0.0
        self.dropped_updates = 0

    @abstractmethod
    def _batch_loss(self, rng: np.random.Generator) -> Tensor | None:
        """Return the network's mean loss on a batch from the replay buffer, or None if that has no usable example."""

    def learn(self, transition: Transition) -> None:
        """Add a transition to the replay buffer and, if it gave an example, run the updates for one action."""
        self.total_actions += 1
        if not self.memory.add(transition):
            return
        learner, rng = self._settings.learner, np.random.default_rng([self._settings.run.seed, self.total_actions])
        self._optimizer.scale_learning_rate(min(len(self.memory) / _WARMUP_EXAMPLES, 1.0))
        for _ in range(learner.updates_per_action):
            if (batch_loss := self._batch_loss(rng)) is None:
                return
            total = batch_loss + self.prior_strength / len(self.memory) * self._drift()
            if (loss := self._optimizer.step([total], max_norm=1.0)) is None:
                self.dropped_updates += 1
                continue
            self.loss += 0.01 * (loss - self.loss)
            with torch.no_grad():
                for average, current in zip(self.average.parameters(), self._network.parameters(), strict=True):
                    average.lerp_(current, 1.0 if self._settings.run.mode == "adapt" else learner.averaging)

    def roll_back_to(self, checkpoint: Checkpoint) -> None:
        """Load earlier weights of this run and reset the optimiser. The replay buffer is kept."""
        for network in (self._network, self.average):
            network.load_tensors(checkpoint.tensors)
        self._optimizer = self._new_optimizer()

    def checkpoint(self, number: int, command: str, rating: Sequence[float] = ()) -> Checkpoint:
        """Return the averaged weights as a checkpoint."""
        settings = self._settings
        origin = self._network.name, settings.task.name, settings.workspace.resolution_m
        return Checkpoint(
            self.average.tensors(), *origin, number, self.total_actions, command, settings.flat(), [*rating], self.loss
        )

    def snapshot(self) -> Snapshot:
        """Return all that is needed, beside the run's log, to resume as if training had never stopped."""
        tensors = {"memory.cursors": np.array(self.memory.cursors, np.int64)} | self._optimizer.state_tensors()
        for part, network in (("network", self._network), ("average", self.average), ("first", self._first)):
            tensors |= {f"{part}.{name}": each for name, each in network.tensors().items()}
        return Snapshot(tensors, {"cursor": self.memory.cursor} | {name: getattr(self, name) for name in _COUNTERS})

    def restore(self, snapshot: Snapshot, log: Iterator[Transition]) -> None:
        """Resume from a snapshot, before anything is learned. `log` yields the transitions of its replay buffer."""
        self._network.load_tensors(snapshot.tensors_with_prefix("network."))
        self.average.load_tensors(snapshot.tensors_with_prefix("average."))
        self._first.load_tensors(snapshot.tensors_with_prefix("first."))
        self._optimizer.load_state(snapshot.tensors_with_prefix("optimizer."))
        for name in _COUNTERS:
            setattr(self, name, snapshot.metadata[name])
        for cursor, transition in zip(snapshot.tensors["memory.cursors"].tolist(), log, strict=False):
            self.memory.cursor = cursor
            self.memory.add(transition)
        self.memory.cursor = snapshot.metadata["cursor"]

    def _drift(self) -> Tensor:
        """Return the squared distance from the initial weights, which the prior penalises."""
        return squared_distance(self._network, self._first)

    def _new_optimizer(self) -> Optimizer:
        rate = self._settings.learner.learning_rate * self.learning_rate_scale
        return Optimizer(torch.optim.Adam(self._network.parameters(), rate, fused=True), self._network.parameters())
