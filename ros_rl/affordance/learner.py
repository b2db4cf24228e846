"""Updates from replayed actions, with Good Robot's SPOT-Q and cold start."""

import copy
import logging
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from ros_rl.affordance.networks import restored, untrained, with_design_of
from ros_rl.affordance.replay_buffer import Experience
from ros_rl.affordance.sampling import annealed
from ros_rl.affordance.targets import TargetBuilder
from ros_rl.core.actions import Primitive
from ros_rl.core.records import Transition
from ros_rl.core.settings import Settings
from ros_rl.learning.optimizer import Optimizer
from ros_rl.learning.weights import seeded
from ros_rl.store.checkpoint import Checkpoint, Snapshot

_FINAL_STEP_SHARE = 0.2
_WARM_UP_ACTIONS = 200  # trained weights would overfit a nearly empty replay at the full step size
_FORBIDDEN_SHARE = 8  # SPOT-Q adds at most one example for this many
_COLD_ACTIONS, _COLD_WINDOW, _COLD_SUCCESSES = 60, 10, 2
_SHOWN_SHARE, _SHOWN_ACTIONS, _SHOWN_UPDATES = 0.4, 400, 3  # of a batch, fading over so many; and a factor
_COUNTERS = ("total_actions", "loss", "zero_targets", "dropped_updates")

log = logging.getLogger(__name__)


class QLearner:
    """Trains one network, and keeps a running average of it that acts and gives the bootstrap values."""

    def __init__(self, settings: Settings, start: Checkpoint | None = None) -> None:
        settings = self._settings = with_design_of(start, settings) if start else settings
        self._adapting = settings.run.mode == "adapt"
        self._network = restored(start, settings) if start else untrained(settings)
        self.average = copy.deepcopy(self._network)
        self._weights, self._averages = list(self._network.parameters()), list(self.average.parameters())
        self._optimizer = self._new_optimizer()
        # Another task's weights are a head start, but this task is explored from its beginning.
        self.total_actions = start.total_actions if start and start.task == settings.task.name else 0
        self._rng = np.random.default_rng([settings.run.seed, self.total_actions])
        self.memory = TargetBuilder(settings, self.average, self._rng)
        self._cold = set(Primitive) if settings.learner.cold_start and not start else set()
        self._recent: deque[int] = deque(maxlen=_COLD_WINDOW)  # the primitive that succeeded, or -1
        self.loss = 0.0
        self.zero_targets = self.dropped_updates = 0

    def learn(self, transition: Transition) -> None:
        learner, replay = self._settings.learner, self.memory.replay
        experience = self.memory.add(transition)
        self._recent.append(int(experience.index.primitive) if experience.succeeded else -1)
        self.total_actions += 1
        self._warm_up_or_restart_heads()
        self.memory.refresh()
        if not self._adapting:
            warmth = min(len(replay) / min(self.total_actions, _WARM_UP_ACTIONS), 1.0)
            share = annealed(1.0, _FINAL_STEP_SHARE, self.total_actions, learner)
            self._optimizer.scale_learning_rate(share, warmth)
        # Its own failures are truer than those made up beside a demonstration, and take over from them.
        fading = min(max(1 - (self.memory.cursor - learner.demonstrations) / _SHOWN_ACTIONS, 0.0), 1.0)
        shown_share = 1 if experience.shown else _SHOWN_SHARE * fading
        shown = int(learner.batch_size * shown_share) if learner.demonstrations else 0
        for number in range(learner.updates_per_action * (_SHOWN_UPDATES if experience.shown else 1)):
            batch = replay.examples(min(shown, learner.batch_size - 1), self._rng) if shown else []
            batch = replay.sample(learner.batch_size - len(batch), self._rng, fresh=number == 0) + batch
            if batch := [each for each in batch if each.index.primitive not in self._cold and not each.discarded]:
                self._update(batch)

    def go_back_to(self, checkpoint: Checkpoint) -> None:
        """Takes earlier weights of its own, and keeps its replay."""
        for network in (self._network, self.average):
            restored(checkpoint, self._settings, network)
        self._optimizer = self._new_optimizer()

    def checkpoint(self, number: int, command: str, rating: Sequence[float] = ()) -> Checkpoint:
        settings = self._settings
        origin = settings.network.name, settings.task.name, settings.workspace.resolution_m
        return Checkpoint(
            self.average.tensors(), *origin, number, self.total_actions, command, settings.flat(), [*rating], self.loss
        )

    def snapshot(self) -> Snapshot:
        tensors, facts = self.memory.snapshot()
        parts = {"memory": tensors, "network": self._network.tensors(), "average": self.average.tensors()}
        facts |= {name: getattr(self, name) for name in _COUNTERS}
        facts |= {"rng": self._rng.bit_generator.state, "cold": sorted(self._cold), "recent": list(self._recent)}
        facts["optimizer"] = self._settings.learner.optimizer
        tensors = {f"{part}.{name}": each for part in parts for name, each in parts[part].items()}
        return Snapshot(tensors | self._optimizer.state_tensors(), facts)

    def restore(self, snapshot: Snapshot, log: Iterator[Transition]) -> None:
        """Of a learner that has learned nothing yet. `log` gives the transitions that the snapshot's replay held."""
        facts, own = snapshot.facts, self.checkpoint(0, "")
        for part, network in (("network.", self._network), ("average.", self.average)):
            restored(replace(own, tensors=snapshot.part(part)), self._settings, network)
        if facts["optimizer"] == self._settings.learner.optimizer:
            self._optimizer.load_state(snapshot.part("optimizer."))
        for name in _COUNTERS:
            setattr(self, name, facts[name])
        self._cold, self._rng.bit_generator.state = set(map(Primitive, facts["cold"])), facts["rng"]
        self._recent.extend(facts["recent"])
        self.memory.restore(snapshot.part("memory."), facts, log)

    def _new_optimizer(self) -> Optimizer:
        return Optimizer(self._torch_optimizer(), self._network.parameters())

    def _torch_optimizer(self) -> torch.optim.Optimizer:
        learner, network = self._settings.learner, self._network
        if self._adapting:
            return torch.optim.SGD(network.parameters(), learner.test_learning_rate)
        groups: list[dict[str, Any]] = [{"params": [], "weight_decay": decay} for decay in (learner.weight_decay, 0.0)]
        for name, parameter in network.named_parameters():  # decay would pull every value towards zero through these
            groups[name.endswith(("bias", "context.weight"))]["params"].append(parameter)
        if learner.optimizer == "sgd":
            return torch.optim.SGD(groups, learner.learning_rate, momentum=0.9)
        return torch.optim.AdamW(groups, learner.learning_rate, fused=True)

    def _warm_up_or_restart_heads(self) -> None:
        for primitive in sorted(self._cold):
            if self._recent.count(primitive) >= _COLD_SUCCESSES or self.total_actions > _COLD_ACTIONS:
                self._cold.remove(primitive)
            elif self.total_actions % _COLD_WINDOW == 0:
                seed = int(self._rng.integers(2**31))
                for network in (self._network, self.average):
                    with seeded(seed):
                        network.reset_head(primitive)

    def _update(self, batch: list[Experience]) -> None:
        learner = self._settings.learner
        # SPOT-Q: an action that the masks forbid, yet is a state's favourite, is learned as a failure.
        zeros = [Experience(item.before, at, 0.0, False, None) for item in batch if (at := item.before.forbidden)]
        zeros = zeros[: max(len(batch) // _FORBIDDEN_SHARE, 1)]
        self.zero_targets += len(zeros)
        if (loss := self._optimizer.step(self._losses(batch + zeros), max_norm=1.0)) is None:
            self.dropped_updates += 1
            log.warning("An update was dropped: its loss or gradient was not finite. The last good weights stay.")
            return
        self.loss += 0.01 * (loss - self.loss)
        with torch.no_grad():
            for average, current in zip(self._averages, self._weights, strict=True):
                average.lerp_(current, 1.0 if self._adapting else learner.averaging)

    def _losses(self, examples: list[Experience]) -> Iterator[torch.Tensor]:
        """Yield the mean loss in parts that fit the network's memory, and note each example's TD error."""
        learner, network, device = self._settings.learner, self._network, self._network.device
        for start in range(0, len(examples), network.largest_batch):
            part = examples[start : start + network.largest_batch]
            states, actions = [item.before.encoding for item in part], [item.index for item in part]
            truths = torch.tensor([(item.succeeded, item.target(learner)) for item in part], device=device)
            with torch.autocast(device.type, torch.bfloat16, learner.mixed_precision):  # its range needs no scaling
                outputs = network(states, actions, self._rng if learner.augment else None)
            losses, surprises = network.losses(outputs.float(), *truths.T)
            yield losses.sum() / len(examples)
            for item, surprise in zip(part, surprises.tolist(), strict=True):
                item.surprise = surprise
