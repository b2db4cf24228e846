"""The trial loop. Its parts are plain objects in one process, or clients of the nodes on the graph."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from ros_rl.core.actions import Observation, Outcome, Primitive
from ros_rl.core.errors import DisturbedError, MotionError, RosRlError, TableChangedError
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.protocols import Cell, Learner, Policy, Recorder
from ros_rl.core.records import SAFETY_STOP, Intent, Position, Result, Score, Trial, Verdict
from ros_rl.core.settings import Settings
from ros_rl.tasks import make_task
from ros_rl.tasks.rewards import removes_situations
from ros_rl.training.housekeeper import Housekeeper

T = TypeVar("T")


def scene_seed(mode: str, seed: int, trial: int) -> int:
    """Odd for evaluation and even for training, so that no choice of seeds lets the two share a scene."""
    return 2 * int(np.random.default_rng([seed, trial]).integers(2**61)) + (mode != "train")


def evaluating(settings: Settings) -> Settings:
    """With a mode that does not explore, and trials as the only limit."""
    if not settings.run.trials:
        raise RosRlError("There is nothing to measure in 0 trials. Ask for 1 or more.")
    return settings.updated({"run.mode": "adapt" if settings.run.mode == "adapt" else "eval", "run.actions": 0})


def _give_up(error: DisturbedError) -> None:
    """A simulated table that was still moving has come to rest by now. Nobody is there to remove anything else."""
    if not isinstance(error, TableChangedError):
        raise error


@dataclass
class TrialLoop:
    settings: Settings
    cell: Cell
    policy: Policy
    recorder: Recorder
    learner: Learner | None = None
    between_actions: Callable[[Position], bool] = lambda position: False  # may block; True if the scene may be stale
    after_trial: Callable[[Trial], None] = lambda trial: None
    on_disturbance: Callable[[DisturbedError], None] = _give_up  # blocks until the table may be looked at again
    ask_operator: Callable[[str], None] | None = None  # blocks until they confirm; with none, the cell's scene serves
    # Hears of an action before it is taken, and again with the table that it left.
    foresee: Callable[[Intent, Heightmap | None], None] = lambda intent, after: None
    survives_stops: bool = False  # in a simulated evaluation, a safety stop ends only its trial

    def __post_init__(self) -> None:
        self._task = make_task(self.settings)
        self._training = self.settings.run.mode == "train"
        self._at = Position()
        if self.settings.reset.by != "service":
            self.cell = Housekeeper(self.cell, self.settings, self.ask_operator, lambda: self.between_actions(self._at))

    def run(self) -> Position:
        """Goes on from where the recorder stands, with a new trial, until the run's limits are reached."""
        self._at = self.recorder.position()
        trials = self.settings.run.trials
        while not self._out_of_actions() and not 0 < trials <= self._at.finished_trials:
            self.between_actions(self._at)
            number = self._at.next_trial
            self._at = replace(self._at, next_trial=number + 1)
            if trial := self._trial_or_stop(number):
                self.recorder.record(trial)
                self._at = replace(self._at, finished_trials=self._at.finished_trials + 1)
                if self.learner:
                    self.learner.end_trial()
                self.after_trial(trial)
        return self._at

    def _trial_or_stop(self, number: int) -> Trial | None:
        first_action = self._at.finished_actions
        try:
            return self._trial(number)
        except (DisturbedError, MotionError) as error:
            if not self.survives_stops:
                raise
            truth = (verdict := self._truth()) and replace(verdict, completed=False)
            actions = self._at.finished_actions - first_action
            return Trial(number, actions, SAFETY_STOP, Verdict(False), truth, str(error))

    def _truth(self) -> Verdict | None:
        """A user's task borrows a built-in scene, whose judge knows nothing of its goal."""
        return self.cell.judge() if self._task.scene == self.settings.task.name else None

    def _trial(self, number: int) -> Trial | None:
        """None if the run's actions are used up before the trial ends."""
        run, task = self.settings.run, self._task
        request = task.request(scene_seed(run.mode, run.seed, number), number)
        limit = task.action_limit(self._undisturbed(lambda: self.cell.reset(request)))
        observation = Observation(self._undisturbed(self.cell.observe))
        task.begin(observation.heightmap)
        actions, unchanged, ending = 0, 0, ""
        failures = {False: 0, True: 0}  # since a grasp last succeeded, and since a place did
        while not ending:
            if self._out_of_actions():
                return None
            if self.between_actions(self._at):
                observation = replace(observation, heightmap=self._undisturbed(self.cell.observe))
            action = self.policy.choose(observation, self._training, actions, failures[observation.holding])
            if action is None:
                ending = "no action"
                break
            result = self._act(Intent(self._at.next_sequence, number, observation, action))
            if isinstance(result, Observation):
                observation = result
                continue
            if not result.score.succeeded:
                failures[observation.holding] += 1
            elif action.primitive != Primitive.PUSH:
                failures[observation.holding] = 0
            observation, actions = result.after, actions + 1
            unchanged = 0 if result.score.changed else unchanged + 1
            ending = self._ending(result.score, unchanged) or ("limit" if actions >= limit else "")
        table = observation.heightmap
        return Trial(number, actions, ending, task.verdict(table), self._truth(), task.remark(table))

    def _act(self, intent: Intent) -> Result | Observation:
        """If someone reached in, the action gets no result and is not learned from: this gives the table afterwards."""
        self.foresee(intent, None)
        self.recorder.record(intent)
        self._at = replace(self._at, next_sequence=intent.sequence + 1)
        before, outcome = intent.before.heightmap, Outcome(holding=intent.before.holding)
        try:
            outcome = self.cell.execute(intent.action, before, not self._task.places)
            after = self.cell.observe()
        except DisturbedError as error:
            self.on_disturbance(error)
            return Observation(self._undisturbed(self.cell.observe), outcome.holding)
        score = self._task.score(before, intent.action, outcome, after)
        result = Result(intent.sequence, outcome, Observation(after, outcome.holding), score)
        self.recorder.record(result)
        self._at = replace(self._at, finished_actions=self._at.finished_actions + 1)
        if self.learner:
            self.learner.catch_up()
        if not outcome.refusal:
            self.foresee(intent, after)
        return result

    def _undisturbed(self, work: Callable[[], T]) -> T:
        while True:
            try:
                return work()
            except DisturbedError as error:
                self.on_disturbance(error)

    def _ending(self, score: Score, unchanged: int) -> str:
        if score.finished:
            return "ruined" if score.setback else "finished"
        if score.setback and self._training and removes_situations(self.settings.task):
            return "setback"  # in evaluation the policy may recover
        return "stalled" if unchanged >= self.settings.task.stall_actions else ""

    def _out_of_actions(self) -> bool:
        return 0 < self.settings.run.actions <= self._at.finished_actions
