"""From a stream of transitions to experience: states, what they are worth, and targets over whole trials."""

from collections import deque

import numpy as np

from ros_rl.affordance.choice import robust
from ros_rl.affordance.grid import HISTORY, Grid, Index, index_of
from ros_rl.affordance.networks import ValueNetwork
from ros_rl.affordance.replay import Experience, Replay, State
from ros_rl.core.actions import Observation, Primitive
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.records import Result, Score, Transition
from ros_rl.core.settings import Settings
from ros_rl.tasks import make_task
from ros_rl.tasks.rewards import removes_situations, trial_targets

_PROBES = 0.002  # the share of the forbidden cells that a pass looks at, for SPOT-Q, where a network skips the rest


class Memory:
    def __init__(self, settings: Settings, network: ValueNetwork, rng: np.random.Generator) -> None:
        self._settings, self._task, self._network, self._rng = settings, make_task(settings), network, rng
        self.replay = Replay(settings.learner)
        self._trial: list[Experience] = []
        self._added: deque[tuple[Experience, list[Experience]]] = deque(maxlen=settings.learner.replay_capacity)
        self._earlier: tuple[Heightmap, ...] = ()
        self._last: Transition | None = None
        self._last_state: State | None = None

    def add(self, transition: Transition) -> Experience:
        intent, result, last = transition.intent, transition.result, self._last
        if last and (intent.trial, intent.sequence) != (last.intent.trial, last.intent.sequence + 1):
            self.end_trial()
        # The table after one action is usually the very one before the next.
        known = self._last_state if last and _same(last.result.after, intent.before) else None
        before = known or self._state(intent.before)
        self._earlier = (intent.before.heightmap, *self._earlier)[:HISTORY]
        index = index_of(intent.action, intent.before.heightmap.workspace)
        experience = Experience(before, index, 0.0, False, None)
        self._assess(experience, result)
        self.replay.add(experience)
        self._trial.append(experience)
        self._added.append((experience, self._trial))
        self._last, self._last_state = transition, experience.after
        if self._ends(result.score):
            self.end_trial()
        return experience

    def amend(self, age: int, result: Result) -> None:
        """Gives a corrected result to what was added `age` transitions before the latest, if that is still kept."""
        if age < len(self._added):
            experience, trial = self._added[-1 - age]
            self._assess(experience, result)
            if trial is not self._trial:
                self._set_targets(trial)

    def end_trial(self) -> None:
        self._set_targets(self._trial)
        self._trial, self._earlier, self._last, self._last_state = [], (), None, None

    def refresh(self) -> None:
        for state in self.replay.due_for_refresh(self._settings.learner.refreshes_per_action):
            self._evaluate(state)

    def _ends(self, score: Score) -> bool:
        return score.finished or (score.setback and removes_situations(self._settings.task))

    def _assess(self, experience: Experience, result: Result) -> None:
        score = result.score
        leads_on = (score.changed or score.succeeded) and not self._ends(score)  # what did nothing leads nowhere
        experience.after = (experience.after or self._state(result.after)) if leads_on else None
        experience.reward, experience.succeeded, experience.discarded = score.reward, score.succeeded, result.discarded

    def _set_targets(self, trial: list[Experience]) -> None:
        kept = [each for each in trial if not each.discarded]
        if kept and (targets := trial_targets([each.reward for each in kept], self._settings)):
            for experience, target in zip(kept, targets, strict=True):
                experience.trial_target = target

    def _state(self, observation: Observation) -> State:
        grid = Grid(observation.heightmap, self._task, self._earlier)
        allowed = grid.allowed(observation.holding)
        state = State(self._network.encode(grid), allowed.shape, np.packbits(allowed))
        self._evaluate(state)
        return state

    def _evaluate(self, state: State) -> None:
        """One pass. A primitive is worth what the action that the policy would choose for it is."""
        allowed = state.allowed
        possible = np.asarray(allowed.any(axis=(1, 2)))
        probes = (self._rng.random(allowed.shape) < _PROBES) & possible[:, None, None]
        values = self._network.values(state.encoding, allowed | probes)
        worth, favourites = np.zeros(len(Primitive)), []
        for primitive in np.flatnonzero(possible).tolist():
            layers, mask = values[primitive], allowed[primitive]
            scores = robust(layers, mask, self._settings.learner.tolerance_m / state.encoding.cell_m)
            worth[primitive] = layers[:, mask].flat[scores.argmax()]
            favourites.append(Index(primitive, *map(int, np.unravel_index(layers.argmax(), layers.shape))))
        state.value, state.grasp_value = float(worth.max()), float(worth[Primitive.GRASP])
        best = max(favourites, key=lambda index: values[index], default=None)  # masks not applied
        state.forbidden = best if best and not allowed[best.primitive, best.row, best.column] else None


def _same(a: Observation, b: Observation) -> bool:
    return a.holding == b.holding and np.array_equal(a.heightmap.height_m, b.heightmap.height_m, equal_nan=True)
