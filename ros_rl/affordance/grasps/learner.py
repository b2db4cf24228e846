"""Online training of the grasp network: supervised learning on the outcomes of the logged grasps."""

import copy
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits

from ros_rl.affordance.grasps.network import grasp_network, mirrored
from ros_rl.affordance.grasps.replay_buffer import GraspReplayBuffer
from ros_rl.core.learning_settings import GRASP_NETWORK
from ros_rl.core.records import Transition
from ros_rl.core.settings import Settings
from ros_rl.learning.optimizer import Optimizer
from ros_rl.store.checkpoint import Checkpoint, Snapshot

_LEARNING_RATE_SCALE = 0.15  # Of `learner.learning_rate`, which suits the Q-networks.
_WARMUP_GRASPS = 100  # The full learning rate would overfit a nearly empty replay buffer.
# The weight of an L2 penalty on the distance from the initial weights (L2-SP; Li et al., 2018). Without it, the network
# overfits a few hundred grasps. It is divided by the replay buffer's size, so it matters less as data accumulates.
_PRIOR_STRENGTH = 20.0
_COUNTERS = ("total_actions", "loss", "dropped_updates")


class GraspLearner:
    """Trains the grasp network, from scratch or from a checkpoint. Its methods are those of `QLearner`.

    Attributes:
        memory: The replay buffer.
        average: The exponential moving average of the network, which acts.
        total_actions: How many actions or labelled grasps the weights have learned from.
        loss: A running mean of the cross-entropy and the prior's penalty.
        dropped_updates: How many updates were skipped because they were not finite.
    """

    def __init__(self, settings: Settings, start: Checkpoint | None = None) -> None:
        self._settings = settings.updated({"network.name": GRASP_NETWORK})
        self._network = grasp_network(settings.run.seed, start)
        self.average = copy.deepcopy(self._network)
        self._first = copy.deepcopy(self._network).requires_grad_(False)
        self._optimizer = self._new_optimizer()
        self.memory = GraspReplayBuffer(settings)
        self.total_actions = start.total_actions if start else 0
        self.loss = 0.0
        self.dropped_updates = 0

    def learn(self, transition: Transition) -> None:
        """Add a transition to the replay buffer and, if it is a grasp, run the updates for one action."""
        self.total_actions += 1
        if not self.memory.add(transition):
            return
        learner, rng = self._settings.learner, np.random.default_rng([self._settings.run.seed, self.total_actions])
        self._optimizer.scale_learning_rate(min(len(self.memory) / _WARMUP_GRASPS, 1.0))
        for _ in range(learner.updates_per_action):
            if not (batch := self.memory.sample(learner.batch_size, rng)):
                return
            (patches, features), labels = map(torch.from_numpy, batch[0]), torch.from_numpy(batch[1])
            logits = self._network(mirrored(patches, rng) if learner.augment else patches, features)
            pairs = zip(self._network.parameters(), self._first.parameters(), strict=True)
            drift = torch.stack([(current - first).square().sum() for current, first in pairs]).sum()
            total = binary_cross_entropy_with_logits(logits, labels) + _PRIOR_STRENGTH / len(self.memory) * drift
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
        origin = GRASP_NETWORK, settings.task.name, settings.workspace.resolution_m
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

    def _new_optimizer(self) -> Optimizer:
        rate = self._settings.learner.learning_rate * _LEARNING_RATE_SCALE
        return Optimizer(torch.optim.Adam(self._network.parameters(), rate, fused=True), self._network.parameters())
