"""Taking up a simulated trial where it was interrupted."""

from dataclasses import replace

import numpy as np

from ros_rl.core.actions import Action, Observation
from ros_rl.core.protocols import Policy
from ros_rl.core.records import Intent, Result, RunCursor, Trial
from ros_rl.store.packing import HEIGHT_STEP_M
from ros_rl.store.run_writer import RunWriter


class DivergedError(Exception):
    """The simulator did not do again what the log says that it did."""


class TrialReplayer:
    """A policy and a recorder that play the unfinished trial's actions again, on its seeded scene, and then go on."""

    def __init__(self, run: RunWriter, policy: Policy) -> None:
        self._run, self._policy, self._end = run, policy, run.position()
        self._trial = self._end.next_trial - 1
        finished = any(trial.number == self._trial for trial in run.trials()[-1:])
        self._logged = [] if finished else run.trial_intents(self._trial)
        self._results = {each.result.sequence for each in run.trial_transitions(self._trial)}
        self.replaying = bool(self._logged)

    def position(self) -> RunCursor:
        if not self._logged:
            return self._end
        finished_actions = self._end.finished_actions - len(self._results)
        first = self._logged[0].sequence
        return replace(self._end, next_sequence=first, next_trial=self._trial, finished_actions=finished_actions)

    def choose(self, observation: Observation, explore: bool = False) -> Action | None:
        action = self._policy.choose(observation, explore)  # it keeps a history
        self.replaying = bool(self._logged)
        if not self._logged:
            return action
        intent = self._logged.pop(0)
        now, then = observation.heightmap, intent.before.heightmap
        same = now.workspace == then.workspace and np.allclose(now.height_m, then.height_m, 0, HEIGHT_STEP_M, True)
        if not same or (self._logged and intent.sequence not in self._results):
            raise DivergedError
        return intent.action

    def record(self, entry: Intent | Result | Trial) -> None:
        if isinstance(entry, Trial) and self._logged:
            raise DivergedError
        logged = isinstance(entry, Intent) and entry.sequence < self._end.next_sequence
        if not (logged or (isinstance(entry, Result) and entry.sequence in self._results)):
            self._run.record(entry)
