"""Resuming an interrupted simulated trial by executing its logged actions again."""

from dataclasses import replace

import numpy as np

from ros_rl.core.actions import Action, Observation
from ros_rl.core.protocols import Policy
from ros_rl.core.records import Intent, Result, RunCursor, Trial
from ros_rl.store.packing import HEIGHT_STEP_M
from ros_rl.store.run_writer import RunWriter


class DivergedError(Exception):
    """The replayed trial differs from the logged one."""


class TrialReplayer:
    """A policy and a recorder that repeat the unfinished trial's actions on its seeded scene, and then carry on.

    Attributes:
        replaying: Whether the current action comes from the log.
    """

    def __init__(self, run: RunWriter, policy: Policy) -> None:
        self._run = run
        self._policy = policy
        self._end = run.position()
        self._trial = self._end.next_trial - 1
        finished = any(trial.number == self._trial for trial in run.trials()[-1:])
        self._logged_intents = [] if finished else run.trial_intents(self._trial)
        self._finished_sequences = {each.result.sequence for each in run.trial_transitions(self._trial)}
        self.replaying = bool(self._logged_intents)

    def position(self) -> RunCursor:
        """Return the run's position, moved back to the start of the unfinished trial if there is one."""
        if not self._logged_intents:
            return self._end
        finished_actions = self._end.finished_actions - len(self._finished_sequences)
        first = self._logged_intents[0].sequence
        return replace(self._end, next_sequence=first, next_trial=self._trial, finished_actions=finished_actions)

    def choose(self, observation: Observation, explore: bool = False) -> Action | None:
        """Return the next logged action, and after the last the policy's own.

        Raises:
            DivergedError: The heightmap differs from the logged one, or an earlier action has no result.
        """
        action = self._policy.choose(observation, explore)  # Called during a replay too, since it keeps a history.
        self.replaying = bool(self._logged_intents)
        if not self._logged_intents:
            return action
        intent = self._logged_intents[0]
        observed = observation.heightmap
        expected = intent.before.heightmap
        same = observed.workspace == expected.workspace and np.allclose(
            observed.height_m, expected.height_m, rtol=0, atol=HEIGHT_STEP_M, equal_nan=True
        )
        if action is None and not same:  # The trial loop looks again, as it did before.
            return None
        del self._logged_intents[0]
        if not same or (self._logged_intents and intent.sequence not in self._finished_sequences):
            raise DivergedError
        return intent.action

    def record(self, entry: Intent | Result | Trial) -> None:
        """Record the entry unless the log already has it. Raise DivergedError if the trial ends too early."""
        if isinstance(entry, Trial) and self._logged_intents:
            raise DivergedError
        logged_intent = isinstance(entry, Intent) and entry.sequence < self._end.next_sequence
        if not (logged_intent or (isinstance(entry, Result) and entry.sequence in self._finished_sequences)):
            self._run.record(entry)
