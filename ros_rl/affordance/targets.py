"""From a stream of transitions to experience: states, what they are worth, and targets over whole trials."""

import itertools
import math
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ros_rl.affordance.grid import HISTORY, Grid, Index, index_of
from ros_rl.affordance.networks import ValueNetwork
from ros_rl.affordance.priors import smooth_q_values, smoothing_sigma_px
from ros_rl.affordance.replay_buffer import Experience, ReplayBuffer, State
from ros_rl.core.actions import Observation, Primitive
from ros_rl.core.arrays import Array
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.records import Result, Score, Transition
from ros_rl.core.settings import Settings
from ros_rl.tasks import make_task
from ros_rl.tasks.rewards import removes_situations, trial_targets

_PROBES = 0.002  # the share of the forbidden cells that a pass looks at, for SPOT-Q, where a network skips the rest
_LONGEST_EPISODE = 200  # above any trial's limit


@dataclass(eq=False)
class _Episode:
    """Transitions that follow each other in one trial of one cell. Memory takes in and forgets whole ones."""

    cursors: list[int] = field(default_factory=list)  # in the run's log, where other cells' may come between
    experiences: list[Experience] = field(default_factory=list)
    last: Transition | None = None  # until it is over
    earlier: tuple[Heightmap, ...] = ()  # likewise


class TargetBuilder:
    def __init__(self, settings: Settings, network: ValueNetwork, rng: np.random.Generator) -> None:
        self._settings, self._task, self._network, self._rng = settings, make_task(settings), network, rng
        self.replay = ReplayBuffer(settings.learner)
        self.cursor = 0  # of the next transition
        self._episodes: deque[_Episode] = deque()
        self._open: dict[str, _Episode] = {}  # by cell
        self._longest = min(_LONGEST_EPISODE, settings.learner.replay_capacity // 2)

    def add(self, transition: Transition) -> Experience:
        episode = self._open.get(transition.cell)
        if episode and episode.last and not _in_order(episode.last, transition):
            self._close(episode)
        if not (episode := self._open.get(transition.cell)):
            episode = self._open[transition.cell] = _Episode()
            self._episodes.append(episode)
        experience = self._extend(episode, self.cursor, transition)
        self._evaluate_new(experience)
        self.replay.add(experience)
        self.cursor += 1
        if self._is_whole(episode):
            self._close(episode)
        self._forget()
        return experience

    def whole_episode(self, transitions: Iterable[Transition], first: bool) -> Iterator[tuple[int, Transition]]:
        """The first that begins among these, with their places among them. This keeps no state, so a loader may ask."""
        lasts, cell, taken, taken_at = dict[str, Transition](), "", 0, 0
        for at, transition in enumerate(transitions):
            if taken and transition.cell != cell:
                if at > taken_at + self._longest:  # its own cell has fallen silent
                    return
                continue
            last, lasts[transition.cell] = lasts.get(transition.cell), transition
            begins = first if last is None else self._ends(last.result.score) or not _in_order(last, transition)
            if taken and (begins or taken >= self._longest):
                return
            if taken or begins or at >= self._longest:
                cell, taken, taken_at = transition.cell, taken + 1, at
                yield at, transition

    def recall(self, transitions: Iterable[tuple[int, Transition]]) -> None:
        """Takes an old episode back in, with its cursors, at the cost of the oldest that it holds."""
        episode, growing = _Episode(), self._episodes[-1] if self._episodes and self._episodes[-1].last else None
        for cursor, transition in transitions:
            self._evaluate_new(self._extend(episode, cursor, transition))
        self._close(episode)
        self._episodes.insert(len(self._episodes) - bool(growing), episode)
        self.replay.insert(episode.experiences, len(growing.experiences) if growing else 0)
        self._forget()

    def amend(self, cursor: int, result: Result) -> None:
        """Gives a corrected result to that transition of the log, wherever it is held."""
        for episode in self._episodes:
            if cursor in episode.cursors:
                experience = episode.experiences[episode.cursors.index(cursor)]
                self._assess(experience, result, ())
                self._evaluate_new(experience)
                if not episode.last:
                    self._close(episode)

    def snapshot(self) -> tuple[dict[str, Array], dict[str, Any]]:
        """Which transitions it holds, and all about them that the log does not say."""
        episodes = [(each.cursors[0], len(each.cursors), bool(each.last)) for each in self._episodes]
        cursors = [cursor for episode in self._episodes for cursor in episode.cursors]
        cached = [
            (item.surprise, *_cached(item.before), *_cached(item.after))
            for episode in self._episodes
            for item in episode.experiences
        ]
        tensors = {"episodes": np.array(episodes, np.int64), "cached": np.array(cached, np.float64)}
        tensors["cursors"] = np.array(cursors, np.int64)
        return tensors, {"cursor": self.cursor, "refreshed": self.replay.refreshed}

    def restore(self, tensors: Mapping[str, Array], facts: Mapping[str, Any], log: Iterator[Transition]) -> None:
        """`log` gives the transitions at the snapshot's `held_cursors`."""
        rows = zip(held_cursors(tensors), tensors["cached"].tolist(), strict=True)
        for _, count, still_open in tensors["episodes"].tolist():
            episode = _Episode()
            for transition, (cursor, (surprise, *cached)) in zip(itertools.islice(log, count), rows, strict=False):
                experience = self._extend(episode, cursor, transition)
                experience.surprise = surprise
                for state, (value, grasp_value, *at) in zip(
                    (experience.before, experience.after), (cached[:6], cached[6:]), strict=True
                ):
                    if state and not math.isnan(value):
                        state.value, state.grasp_value, state.evaluated = value, grasp_value, True
                        state.forbidden = Index(*map(int, at)) if at[0] >= 0 else None
                self._evaluate_new(experience)  # what a correction has added since
                self.replay.add(experience)
            if still_open and episode.last:
                self._open[episode.last.cell] = episode
            else:
                self._close(episode)
            self._episodes.append(episode)
            self._forget()
        self.cursor, self.replay.refreshed = facts["cursor"], facts["refreshed"]

    def refresh(self) -> None:
        for state in self.replay.due_for_refresh(self._settings.learner.refreshes_per_action):
            self._evaluate(state)

    def _ends(self, score: Score) -> bool:
        return score.finished or (score.setback and removes_situations(self._settings.task))

    def _is_whole(self, episode: _Episode) -> bool:
        return len(episode.experiences) >= self._longest or bool(episode.last and self._ends(episode.last.result.score))

    def _extend(self, episode: _Episode, cursor: int, transition: Transition) -> Experience:
        intent, last = transition.intent, episode.last
        # The table after one action is usually the very one before the next.
        known = episode.experiences[-1].after if last and _same(last.result.after, intent.before) else None
        before = known or self._state(intent.before, episode.earlier)
        episode.last, episode.earlier = transition, (intent.before.heightmap, *episode.earlier)[:HISTORY]
        experience = Experience(before, index_of(intent.action, intent.before.heightmap.workspace), 0.0, False, None)
        experience.shown = cursor < self._settings.learner.demonstrations
        self._assess(experience, transition.result, episode.earlier)
        episode.cursors.append(cursor)
        episode.experiences.append(experience)
        return experience

    def _assess(self, experience: Experience, result: Result, earlier: tuple[Heightmap, ...]) -> None:
        score = result.score
        leads_on = (score.changed or score.succeeded) and not self._ends(score)  # what did nothing leads nowhere
        experience.after = (experience.after or self._state(result.after, earlier)) if leads_on else None
        experience.reward, experience.succeeded, experience.discarded = score.reward, score.succeeded, result.discarded

    def _close(self, episode: _Episode) -> None:
        self._open = {cell: each for cell, each in self._open.items() if each is not episode}
        episode.last, episode.earlier = None, ()
        kept = [each for each in episode.experiences if not each.discarded]
        if kept and (targets := trial_targets([each.reward for each in kept], self._settings)):
            for experience, target in zip(kept, targets, strict=True):
                experience.trial_target = target

    def _forget(self) -> None:
        while len(self.replay) > self._settings.learner.replay_capacity and len(self._episodes) > 1:
            if (oldest := self._episodes.popleft()).last:
                self._close(oldest)
            self.replay.drop(oldest.experiences)

    def _state(self, observation: Observation, earlier: tuple[Heightmap, ...]) -> State:
        grid = Grid.of(observation.heightmap, self._task, earlier)
        allowed = grid.allowed(observation.holding)
        return State(self._network.encode(grid), allowed.shape, np.packbits(allowed))

    def _evaluate_new(self, experience: Experience) -> None:
        for state in (experience.before, experience.after):
            if state and not state.evaluated:
                self._evaluate(state)

    def _evaluate(self, state: State) -> None:
        """One pass. A primitive is worth what the action that the policy would choose for it is."""
        allowed = state.allowed
        possible = np.asarray(allowed.any(axis=(1, 2)))
        probes = (self._rng.random(allowed.shape) < _PROBES) & possible[:, None, None]
        values = self._network.values(state.encoding, allowed | probes)
        worth, favourites = np.zeros(len(Primitive)), []
        for primitive in np.flatnonzero(possible).tolist():
            layers, mask = values[primitive], allowed[primitive]
            scores = smooth_q_values(layers, mask, smoothing_sigma_px(self._settings.learner, state.encoding.pixel_m))
            worth[primitive] = layers[:, mask].flat[scores.argmax()]
            favourites.append(Index(primitive, *map(int, np.unravel_index(layers.argmax(), layers.shape))))
        state.value, state.grasp_value, state.evaluated = float(worth.max()), float(worth[Primitive.GRASP]), True
        best = max(favourites, key=lambda index: values[index], default=None)  # masks not applied
        state.forbidden = best if best and not allowed[best.primitive, best.row, best.column] else None


def held_cursors(tensors: Mapping[str, Array]) -> list[int]:
    """Of a snapshot, episode by episode. One that does not list them has episodes with no gaps."""
    if "cursors" in tensors:
        return list(tensors["cursors"].tolist())
    return [cursor for start, count, _ in tensors["episodes"].tolist() for cursor in range(start, start + count)]


def _in_order(a: Transition, b: Transition) -> bool:
    return (b.intent.trial, b.intent.sequence) == (a.intent.trial, a.intent.sequence + 1)


def _cached(state: State | None) -> tuple[float, ...]:
    return (state.value, state.grasp_value, *(state.forbidden or [-1] * 4)) if state else (math.nan,) * 6


def _same(a: Observation, b: Observation) -> bool:
    return a.holding == b.holding and np.array_equal(a.heightmap.height_m, b.heightmap.height_m, equal_nan=True)
