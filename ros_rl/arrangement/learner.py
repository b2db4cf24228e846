"""Trains the placement network on the hindsight examples of a log."""

from collections import OrderedDict
from typing import NamedTuple

import numpy as np
from torch import Tensor

from ros_rl.affordance.supervised import SupervisedLearner, squared_distance
from ros_rl.arrangement.features import PlacementInputs
from ros_rl.arrangement.hindsight import hindsight_example
from ros_rl.arrangement.network import PlacementNetwork, placement_network
from ros_rl.core.actions import Primitive
from ros_rl.core.arrays import Array
from ros_rl.core.records import Result, Transition
from ros_rl.core.settings import Settings
from ros_rl.store.checkpoint import Checkpoint

# Pretrained weights rest on over a thousand moves, so the prior on them is this much stronger. Without that, a hundred
# moves are memorised. The view's weights are exempt, since each workcell has its own.
_PRETRAINED_PRIOR_FACTOR = 50


class _Example(NamedTuple):
    grasp_cursor: int
    inputs: PlacementInputs
    error_m: Array


class PlacementReplayBuffer:
    """Holds an example for each of the newest `learner.replay_capacity` moves: a grasp, and the place that follows it.

    Attributes:
        cursor: The position in the log of the next transition.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._examples: OrderedDict[int, _Example] = OrderedDict()  # By the place's cursor.
        self._held: dict[str, tuple[int, Transition]] = {}  # By workcell: the grasp that awaits its place.
        self._discarded: set[int] = set()
        self.cursor = 0

    def __len__(self) -> int:
        return len(self._examples)

    @property
    def cursors(self) -> list[int]:
        """The positions in the log of the grasps and places that it holds, oldest first."""
        grasps = [each.grasp_cursor for each in self._examples.values()] + [at for at, _ in self._held.values()]
        return sorted([*self._examples, *grasps])

    def add(self, transition: Transition) -> bool:
        """Read the transition at `cursor`, advance the cursor, and return whether it completed a move."""
        cursor, self.cursor = self.cursor, self.cursor + 1
        intent, outcome = transition.intent, transition.result.outcome
        self.amend(cursor, transition.result)
        grasp_cursor, grasp = self._held.pop(transition.cell, (0, None))
        if outcome.grasped and outcome.holding:
            self._held[transition.cell] = cursor, transition
        # After a refused place, the object may have shifted in the fingers for a reason that the network cannot see.
        follows = grasp and (grasp.intent.trial, grasp.intent.sequence + 1) == (intent.trial, intent.sequence)
        if not (grasp and follows and intent.action.primitive == Primitive.PLACE and not outcome.holding):
            return False
        if example := hindsight_example(grasp, transition, self._settings):
            self._examples[cursor] = _Example(grasp_cursor, *example)
            if len(self._examples) > self._settings.learner.replay_capacity:
                self._examples.popitem(last=False)
        return bool(example)

    def amend(self, cursor: int, result: Result) -> None:
        """Apply an operator's correction. Only a discarded action matters, since the label is no reward."""
        (self._discarded.add if result.discarded else self._discarded.discard)(cursor)

    def sample(self, count: int, rng: np.random.Generator) -> tuple[PlacementInputs, Array] | None:
        """Return the inputs and the errors of up to `count` distinct moves, or None if there are none."""
        usable = [each for at, each in self._examples.items() if self._discarded.isdisjoint((at, each.grasp_cursor))]
        if not (batch := [usable[index] for index in rng.permutation(len(usable))[:count]]):
            return None
        inputs = PlacementInputs(*map(np.concatenate, zip(*(each.inputs for each in batch), strict=True)))
        return inputs, np.concatenate([each.error_m for each in batch])


class PlacementLearner(SupervisedLearner[PlacementReplayBuffer]):
    """Trains the placement network, from scratch or from a checkpoint."""

    learning_rate_scale = 1.0
    prior_strength = 2.0
    _network: PlacementNetwork
    _first: PlacementNetwork

    def __init__(self, settings: Settings, start: Checkpoint | None = None) -> None:
        super().__init__(settings, placement_network(settings.run.seed, start), PlacementReplayBuffer(settings), start)

    def _drift(self) -> Tensor:
        network, first = self._network, self._first
        if not first.output.weight.any():
            return super()._drift()
        shape_drift = squared_distance(network.trunk, first.trunk) + squared_distance(network.output, first.output)
        return _PRETRAINED_PRIOR_FACTOR * shape_drift + squared_distance(network.view, first.view)

    def _batch_loss(self, rng: np.random.Generator) -> Tensor | None:
        batch = self.memory.sample(self._settings.learner.batch_size, rng)
        return self._network.loss(*batch) if batch else None
