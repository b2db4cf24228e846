"""The Q-learning update from replayed actions, with Good Robot's SPOT-Q and cold start."""

import copy
import logging
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from ros_rl.affordance.networks import create_network, restore_network, with_architecture_of
from ros_rl.affordance.replay_buffer import Experience
from ros_rl.affordance.sampling import annealed
from ros_rl.affordance.targets import TargetBuilder
from ros_rl.core.actions import Primitive
from ros_rl.core.records import Transition
from ros_rl.core.settings import Settings
from ros_rl.learning.optimizer import Optimizer
from ros_rl.learning.weights import seeded
from ros_rl.store.checkpoint import Checkpoint, Snapshot

_FINAL_LR_SCALE = 0.2
_WARMUP_ACTIONS = 200  # Trained weights would overfit a nearly empty replay buffer at the full learning rate.
_EXAMPLES_PER_ZERO_TARGET = 8  # SPOT-Q adds at most one example for this many.
_COLD_START_ACTIONS = 60
_COLD_START_WINDOW = 10
_COLD_START_SUCCESSES = 2  # Within the window, after which a primitive is trained.
_DEMONSTRATION_FRACTION = 0.4  # Of a batch, just after the demonstrations.
_DEMONSTRATION_FADE_ACTIONS = 400  # That fraction falls to 0 over this many actions.
_DEMONSTRATION_UPDATE_FACTOR = 3  # A demonstrated action is followed by this many times the usual updates.
_COUNTERS = ("total_actions", "loss", "zero_targets", "dropped_updates")

log = logging.getLogger(__name__)


class QLearner:
    """Trains one network online, from scratch or from a checkpoint.

    Attributes:
        average: The exponential moving average of the network. It acts, and gives the bootstrap values.
        memory: Turns transitions into experience, and holds the replay buffer.
        total_actions: How many actions the weights have learned from, in this run and those that it continues.
        loss: A running mean.
        zero_targets: How many examples SPOT-Q has added.
        dropped_updates: How many updates were skipped because they were not finite.
    """

    def __init__(self, settings: Settings, start: Checkpoint | None = None) -> None:
        settings = self._settings = with_architecture_of(start, settings) if start else settings
        self._adapting = settings.run.mode == "adapt"
        self._network = restore_network(start, settings) if start else create_network(settings)
        self.average = copy.deepcopy(self._network)
        self._weights = list(self._network.parameters())
        self._average_weights = list(self.average.parameters())
        self._optimizer = self._new_optimizer()
        # Another task's weights are a head start, but exploration is annealed from its beginning.
        self.total_actions = start.total_actions if start and start.task == settings.task.name else 0
        self._rng = np.random.default_rng([settings.run.seed, self.total_actions])
        self.memory = TargetBuilder(settings, self.average, self._rng)
        self._cold_primitives = set(Primitive) if settings.learner.cold_start and not start else set()
        self._recent_successes: deque[int] = deque(maxlen=_COLD_START_WINDOW)  # The primitive that succeeded, or -1.
        self.loss = 0.0
        self.zero_targets = 0
        self.dropped_updates = 0

    def learn(self, transition: Transition) -> None:
        """Add a transition to the replay buffer, refresh some cached values, and run the updates for one action."""
        learner, replay = self._settings.learner, self.memory.replay
        experience = self.memory.add(transition)
        self._recent_successes.append(int(experience.index.primitive) if experience.succeeded else -1)
        self.total_actions += 1
        self._advance_cold_start()
        self.memory.refresh()
        if not self._adapting:
            warmup = min(len(replay) / min(self.total_actions, _WARMUP_ACTIONS), 1.0)
            lr_scale = annealed(1.0, _FINAL_LR_SCALE, self.total_actions, learner)
            self._optimizer.scale_learning_rate(lr_scale, warmup)
        # The policy's real failures take over from the synthetic ones that come with the demonstrations.
        fading = min(max(1 - (self.memory.cursor - learner.demonstrations) / _DEMONSTRATION_FADE_ACTIONS, 0.0), 1.0)
        fraction = 1 if experience.demonstrated else _DEMONSTRATION_FRACTION * fading
        demonstrated = int(learner.batch_size * fraction) if learner.demonstrations else 0
        updates = learner.updates_per_action * (_DEMONSTRATION_UPDATE_FACTOR if experience.demonstrated else 1)
        for number in range(updates):
            batch = []
            if demonstrated:
                batch = replay.sample_demonstrations(min(demonstrated, learner.batch_size - 1), self._rng)
            batch = replay.sample(learner.batch_size - len(batch), self._rng, fresh=number == 0) + batch
            if batch := [
                each for each in batch if each.index.primitive not in self._cold_primitives and not each.discarded
            ]:
                self._update(batch)

    def roll_back_to(self, checkpoint: Checkpoint) -> None:
        """Load earlier weights of this run and reset the optimiser. The replay buffer is kept."""
        for network in (self._network, self.average):
            restore_network(checkpoint, self._settings, network)
        self._optimizer = self._new_optimizer()

    def checkpoint(self, number: int, command: str, rating: Sequence[float] = ()) -> Checkpoint:
        """Return the averaged weights as a checkpoint.

        Args:
            number: How many of this run's transitions have been learned from.
            command: The command line that trains it.
            rating: The recent success rates of trials and of actions.
        """
        settings = self._settings
        origin = settings.network.name, settings.task.name, settings.workspace.resolution_m
        return Checkpoint(
            self.average.tensors(), *origin, number, self.total_actions, command, settings.flat(), [*rating], self.loss
        )

    def snapshot(self) -> Snapshot:
        """Return all that is needed, beside the run's log, to resume as if training had never stopped."""
        tensors, metadata = self.memory.snapshot()
        parts = {"memory": tensors, "network": self._network.tensors(), "average": self.average.tensors()}
        metadata |= {name: getattr(self, name) for name in _COUNTERS}
        metadata |= {
            "rng": self._rng.bit_generator.state,
            "cold": sorted(self._cold_primitives),
            "recent": list(self._recent_successes),
        }
        metadata["optimizer"] = self._settings.learner.optimizer
        tensors = {f"{part}.{name}": each for part in parts for name, each in parts[part].items()}
        return Snapshot(tensors | self._optimizer.state_tensors(), metadata)

    def restore(self, snapshot: Snapshot, log: Iterator[Transition]) -> None:
        """Resume from a snapshot, before anything is learned. `log` yields the transitions of its replay buffer."""
        metadata = snapshot.metadata
        own = self.checkpoint(0, "")
        for part, network in (("network.", self._network), ("average.", self.average)):
            restore_network(replace(own, tensors=snapshot.tensors_with_prefix(part)), self._settings, network)
        if metadata["optimizer"] == self._settings.learner.optimizer:
            self._optimizer.load_state(snapshot.tensors_with_prefix("optimizer."))
        for name in _COUNTERS:
            setattr(self, name, metadata[name])
        self._cold_primitives, self._rng.bit_generator.state = set(map(Primitive, metadata["cold"])), metadata["rng"]
        self._recent_successes.extend(metadata["recent"])
        self.memory.restore(snapshot.tensors_with_prefix("memory."), metadata, log)

    def _new_optimizer(self) -> Optimizer:
        return Optimizer(self._torch_optimizer(), self._network.parameters())

    def _torch_optimizer(self) -> torch.optim.Optimizer:
        learner, network = self._settings.learner, self._network
        if self._adapting:
            return torch.optim.SGD(network.parameters(), learner.test_learning_rate)
        groups: list[dict[str, Any]] = [{"params": [], "weight_decay": decay} for decay in (learner.weight_decay, 0.0)]
        for name, parameter in network.named_parameters():
            # Weight decay on these would pull every Q-value towards zero.
            undecayed = name.endswith(("bias", "context.weight"))
            groups[1 if undecayed else 0]["params"].append(parameter)
        if learner.optimizer == "sgd":
            return torch.optim.SGD(groups, learner.learning_rate, momentum=0.9)
        return torch.optim.AdamW(groups, learner.learning_rate, fused=True)

    def _advance_cold_start(self) -> None:
        for primitive in sorted(self._cold_primitives):
            if (
                self._recent_successes.count(primitive) >= _COLD_START_SUCCESSES
                or self.total_actions > _COLD_START_ACTIONS
            ):
                self._cold_primitives.remove(primitive)
            elif self.total_actions % _COLD_START_WINDOW == 0:
                seed = int(self._rng.integers(2**31))
                for network in (self._network, self.average):
                    with seeded(seed):
                        network.reset_head(primitive)

    def _update(self, batch: list[Experience]) -> None:
        learner = self._settings.learner
        # SPOT-Q: if a state's highest-valued action is one that the masks forbid, it is learned as a failure.
        zeros = [Experience(item.before, at, 0.0, False, None) for item in batch if (at := item.before.forbidden)]
        zeros = zeros[: max(len(batch) // _EXAMPLES_PER_ZERO_TARGET, 1)]
        self.zero_targets += len(zeros)
        if (loss := self._optimizer.step(self._losses(batch + zeros), max_norm=1.0)) is None:
            self.dropped_updates += 1
            log.warning("An update was dropped: its loss or gradient was not finite. The last good weights stay.")
            return
        self.loss += 0.01 * (loss - self.loss)
        with torch.no_grad():
            for average, current in zip(self._average_weights, self._weights, strict=True):
                average.lerp_(current, 1.0 if self._adapting else learner.averaging)

    def _losses(self, examples: list[Experience]) -> Iterator[torch.Tensor]:
        """Yield the mean loss in parts that fit the network's memory, and record each example's TD error."""
        learner, network, device = self._settings.learner, self._network, self._network.device
        for start in range(0, len(examples), network.max_batch_size):
            part = examples[start : start + network.max_batch_size]
            states, actions = [item.before.encoding for item in part], [item.index for item in part]
            labels = torch.tensor([(item.succeeded, item.target(learner)) for item in part], device=device)
            with torch.autocast(device.type, torch.bfloat16, learner.mixed_precision):  # It needs no loss scaling.
                outputs = network(states, actions, self._rng if learner.augment else None)
            losses, td_errors = network.losses(outputs.float(), *labels.T)
            yield losses.sum() / len(examples)
            for item, td_error in zip(part, td_errors.tolist(), strict=True):
                item.td_error = td_error
