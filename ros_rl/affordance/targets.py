"""Turns logged transitions into replayable experience: encoded states, cached values and whole-trial targets."""

import itertools
import math
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ros_rl.affordance.grid import HISTORY, ActionIndex, Grid, index_of
from ros_rl.affordance.networks import ValueNetwork
from ros_rl.affordance.priors import smooth_q_values, smoothing_sigma_px
from ros_rl.affordance.replay_buffer import Experience, ReplayBuffer, State
from ros_rl.core.actions import Observation, Primitive
from ros_rl.core.arrays import Array
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.records import Result, Score, Transition
from ros_rl.core.settings import Settings
from ros_rl.tasks import make_task
from ros_rl.tasks.rewards import trial_targets, uses_situation_removal

# For SPOT-Q, a pass also evaluates this fraction of the forbidden pixels. A network may skip the rest.
_PROBE_FRACTION = 0.002
_MAX_EPISODE_LENGTH = 200  # Above any trial's action limit.
_CACHED_PER_STATE = 6  # In a snapshot: the value, the grasp value and the forbidden action's index.


@dataclass(eq=False)
class _Episode:
    """Consecutive transitions of one trial in one workcell. Episodes are loaded and evicted whole."""

    cursors: list[int] = field(default_factory=list)  # In the run's log, where other workcells' may come between.
    experiences: list[Experience] = field(default_factory=list)
    last: Transition | None = None  # Kept only while the episode is open.
    earlier: tuple[Heightmap, ...] = ()  # The depth history, also kept only while it is open.


class TargetBuilder:
    """Fills a replay buffer from a run's log, and keeps the bootstrap values in it up to date.

    Attributes:
        replay: The buffer, which holds about `learner.replay_capacity` actions.
        cursor: The position in the log of the next transition.
    """

    def __init__(self, settings: Settings, network: ValueNetwork, rng: np.random.Generator) -> None:
        self._settings = settings
        self._task = make_task(settings)
        self._network = network
        self._rng = rng
        self.replay = ReplayBuffer(settings.learner)
        self.cursor = 0
        self._episodes: deque[_Episode] = deque()
        self._open: dict[str, _Episode] = {}  # By workcell.
        self._max_episode_length = min(_MAX_EPISODE_LENGTH, settings.learner.replay_capacity // 2)

    def add(self, transition: Transition) -> Experience:
        """Add the log's next transition, evict the oldest episodes if the buffer is full, and return its experience."""
        episode = self._open.get(transition.cell)
        if episode and episode.last and not _consecutive(episode.last, transition):
            self._close(episode)
        if not (episode := self._open.get(transition.cell)):
            episode = self._open[transition.cell] = _Episode()
            self._episodes.append(episode)
        experience = self._extend(episode, self.cursor, transition)
        self._evaluate_new(experience)
        self.replay.add(experience)
        self.cursor += 1
        if self._is_complete(episode):
            self._close(episode)
        self._evict()
        return experience

    def first_episode(self, transitions: Iterable[Transition], first: bool) -> Iterator[tuple[int, Transition]]:
        """Yield the first episode that begins among these transitions, each with its position among them.

        This changes no state, so a loader thread may call it. `first` says that they start at the log's beginning.
        """
        latest: dict[str, Transition] = {}  # By workcell.
        cell = ""
        taken = taken_at = 0
        for at, transition in enumerate(transitions):
            if taken and transition.cell != cell:
                if at > taken_at + self._max_episode_length:  # The episode's workcell has stopped acting.
                    return
                continue
            last, latest[transition.cell] = latest.get(transition.cell), transition
            begins = (
                first if last is None else self._ends_episode(last.result.score) or not _consecutive(last, transition)
            )
            if taken and (begins or taken >= self._max_episode_length):
                return
            if taken or begins or at >= self._max_episode_length:
                cell, taken, taken_at = transition.cell, taken + 1, at
                yield at, transition

    def reload_episode(self, transitions: Iterable[tuple[int, Transition]]) -> None:
        """Load an old episode, given as (cursor, transition), back into the buffer, and evict the oldest for it."""
        episode = _Episode()
        open_episode = self._episodes[-1] if self._episodes and self._episodes[-1].last else None
        for cursor, transition in transitions:
            self._evaluate_new(self._extend(episode, cursor, transition))
        self._close(episode)
        self._episodes.insert(len(self._episodes) - bool(open_episode), episode)
        self.replay.insert(episode.experiences, len(open_episode.experiences) if open_episode else 0)
        self._evict()

    def amend(self, cursor: int, result: Result) -> None:
        """Apply a corrected result to the transition at that cursor of the log, if the buffer holds it."""
        for episode in self._episodes:
            if cursor in episode.cursors:
                experience = episode.experiences[episode.cursors.index(cursor)]
                self._apply_result(experience, result, ())
                self._evaluate_new(experience)
                if not episode.last:
                    self._close(episode)

    def snapshot(self) -> tuple[dict[str, Array], dict[str, Any]]:
        """Return tensors and metadata: which transitions the buffer holds, and all that the log omits about them."""
        episodes = [(each.cursors[0], len(each.cursors), bool(each.last)) for each in self._episodes]
        cursors = [cursor for episode in self._episodes for cursor in episode.cursors]
        cached = [
            (item.td_error, *_cached(item.before), *_cached(item.after))
            for episode in self._episodes
            for item in episode.experiences
        ]
        tensors = {"episodes": np.array(episodes, np.int64), "cached": np.array(cached, np.float64)}
        tensors["cursors"] = np.array(cursors, np.int64)
        return tensors, {"cursor": self.cursor, "refreshed": self.replay.refreshed}

    def restore(self, tensors: Mapping[str, Array], metadata: Mapping[str, Any], log: Iterator[Transition]) -> None:
        """Refill the buffer from a snapshot. `log` yields the transitions at its `held_cursors`."""
        rows = zip(held_cursors(tensors), tensors["cached"].tolist(), strict=True)
        for _, count, still_open in tensors["episodes"].tolist():
            episode = _Episode()
            for transition, (cursor, (td_error, *cached)) in zip(itertools.islice(log, count), rows, strict=False):
                experience = self._extend(episode, cursor, transition)
                experience.td_error = td_error
                for state, (value, grasp_value, *at) in zip(
                    (experience.before, experience.after),
                    (cached[:_CACHED_PER_STATE], cached[_CACHED_PER_STATE:]),
                    strict=True,
                ):
                    if state and not math.isnan(value):
                        state.value, state.grasp_value, state.evaluated = value, grasp_value, True
                        state.forbidden = ActionIndex(*map(int, at)) if at[0] >= 0 else None
                self._evaluate_new(experience)  # A correction may have added a next state since.
                self.replay.add(experience)
            if still_open and episode.last:
                self._open[episode.last.cell] = episode
            else:
                self._close(episode)
            self._episodes.append(episode)
            self._evict()
        self.cursor, self.replay.refreshed = metadata["cursor"], metadata["refreshed"]

    def refresh(self) -> None:
        """Recompute the cached values of the next `learner.refreshes_per_action` states."""
        for state in self.replay.due_for_refresh(self._settings.learner.refreshes_per_action):
            self._evaluate(state)

    def _ends_episode(self, score: Score) -> bool:
        return score.finished or (score.setback and uses_situation_removal(self._settings.task))

    def _is_complete(self, episode: _Episode) -> bool:
        return len(episode.experiences) >= self._max_episode_length or bool(
            episode.last and self._ends_episode(episode.last.result.score)
        )

    def _extend(self, episode: _Episode, cursor: int, transition: Transition) -> Experience:
        intent, last = transition.intent, episode.last
        # The observation after one action is usually the one before the next, so they share a state.
        known = episode.experiences[-1].after if last and _same_observation(last.result.after, intent.before) else None
        before = known or self._state(intent.before, episode.earlier)
        episode.last = transition
        episode.earlier = (intent.before.heightmap, *episode.earlier)[:HISTORY]
        experience = Experience(before, index_of(intent.action, intent.before.heightmap.workspace), 0.0, False, None)
        experience.demonstrated = cursor < self._settings.learner.demonstrations
        self._apply_result(experience, transition.result, episode.earlier)
        episode.cursors.append(cursor)
        episode.experiences.append(experience)
        return experience

    def _apply_result(self, experience: Experience, result: Result, earlier: tuple[Heightmap, ...]) -> None:
        score = result.score
        # An action that did nothing is not credited with the value of the state that it left unchanged.
        bootstraps = (score.changed or score.succeeded) and not self._ends_episode(score)
        experience.after = (experience.after or self._state(result.after, earlier)) if bootstraps else None
        experience.reward = score.reward
        experience.succeeded = score.succeeded
        experience.discarded = result.discarded

    def _close(self, episode: _Episode) -> None:
        self._open = {cell: each for cell, each in self._open.items() if each is not episode}
        episode.last, episode.earlier = None, ()
        kept = [each for each in episode.experiences if not each.discarded]
        if kept and (targets := trial_targets([each.reward for each in kept], self._settings)):
            for experience, target in zip(kept, targets, strict=True):
                experience.trial_target = target

    def _evict(self) -> None:
        while len(self.replay) > self._settings.learner.replay_capacity and len(self._episodes) > 1:
            if (oldest := self._episodes.popleft()).last:
                self._close(oldest)
            self.replay.drop(oldest.experiences)

    def _state(self, observation: Observation, earlier: tuple[Heightmap, ...]) -> State:
        grid = Grid.of(observation.heightmap, self._task, earlier, observation.holding)
        allowed = grid.allowed(observation.holding)
        return State(self._network.encode(grid), allowed.shape, np.packbits(allowed))

    def _evaluate_new(self, experience: Experience) -> None:
        for state in (experience.before, experience.after):
            if state and not state.evaluated:
                self._evaluate(state)

    def _evaluate(self, state: State) -> None:
        """Cache a state's values. A primitive's value is that of the action whose smoothed Q-value is highest."""
        allowed = state.allowed
        possible = np.asarray(allowed.any(axis=(1, 2)))
        probes = (self._rng.random(allowed.shape) < _PROBE_FRACTION) & possible[:, None, None]
        q_values = self._network.values(state.encoding, allowed | probes)
        primitive_values, unmasked_best = np.zeros(len(Primitive)), []
        for primitive in np.flatnonzero(possible).tolist():
            layers, mask = q_values[primitive], allowed[primitive]
            scores = smooth_q_values(layers, mask, smoothing_sigma_px(self._settings.learner, state.encoding.pixel_m))
            primitive_values[primitive] = layers[:, mask].flat[scores.argmax()]
            unmasked_best.append(ActionIndex(primitive, *map(int, np.unravel_index(layers.argmax(), layers.shape))))
        state.value = float(primitive_values.max())
        state.grasp_value = float(primitive_values[Primitive.GRASP])
        state.evaluated = True
        best = max(unmasked_best, key=lambda index: q_values[index], default=None)  # Regardless of the masks.
        state.forbidden = best if best and not allowed[best.primitive, best.row, best.column] else None


def held_cursors(tensors: Mapping[str, Array]) -> list[int]:
    """Return the log cursors of a snapshot's buffer, episode by episode. If it lists none, episodes have no gaps."""
    if "cursors" in tensors:
        return list(tensors["cursors"].tolist())
    return [cursor for start, count, _ in tensors["episodes"].tolist() for cursor in range(start, start + count)]


def _consecutive(a: Transition, b: Transition) -> bool:
    return (b.intent.trial, b.intent.sequence) == (a.intent.trial, a.intent.sequence + 1)


def _cached(state: State | None) -> tuple[float, ...]:
    return (
        (state.value, state.grasp_value, *(state.forbidden or [-1] * 4)) if state else (math.nan,) * _CACHED_PER_STATE
    )


def _same_observation(a: Observation, b: Observation) -> bool:
    return a.holding == b.holding and np.array_equal(a.heightmap.height_m, b.heightmap.height_m, equal_nan=True)
