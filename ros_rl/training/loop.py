"""The trial loop. Its parts are plain objects in one process, or clients of the nodes on the graph."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ros_rl.core.actions import Observation, Primitive
from ros_rl.core.protocols import Cell, Learner, Policy, Recorder
from ros_rl.core.records import Intent, Position, Result, Score, Trial
from ros_rl.core.settings import Settings
from ros_rl.tasks import make_task
from ros_rl.tasks.rewards import removes_situations


def scene_seed(mode: str, seed: int, trial: int) -> int:
    """Odd for evaluation and even for training, so that no choice of seeds lets the two share a scene."""
    return 2 * int(np.random.default_rng([seed, trial]).integers(2**61)) + (mode != "train")


@dataclass
class TrialLoop:
    settings: Settings
    cell: Cell
    policy: Policy
    recorder: Recorder
    learner: Learner | None = None
    between_actions: Callable[[Position], bool] = lambda position: False  # may block; True if the scene may be stale
    after_trial: Callable[[Trial], None] = lambda trial: None

    def __post_init__(self) -> None:
        self._task = make_task(self.settings)
        self._training = self.settings.run.mode == "train"
        self._at = Position()

    def run(self) -> Position:
        """Goes on from where the recorder stands, with a new trial, until the run's limits are reached."""
        self._at = self.recorder.position()
        trials = self.settings.run.trials
        while not self._out_of_actions() and not 0 < trials <= self._at.finished_trials:
            self.between_actions(self._at)
            number = self._at.next_trial
            self._at = replace(self._at, next_trial=number + 1)
            if trial := self._trial(number):
                self.recorder.record(trial)
                self._at = replace(self._at, finished_trials=self._at.finished_trials + 1)
                if self.learner:
                    self.learner.end_trial()
                self.after_trial(trial)
        return self._at

    def _trial(self, number: int) -> Trial | None:
        """None if the run's actions are used up before the trial ends."""
        run, task = self.settings.run, self._task
        limit = task.action_limit(self.cell.reset(task.request(scene_seed(run.mode, run.seed, number), number)))
        observation = Observation(self.cell.observe())
        task.begin(observation.heightmap)
        actions, unchanged, ending = 0, 0, ""
        failures = {False: 0, True: 0}  # since a grasp last succeeded, and since a place did
        while not ending:
            if self._out_of_actions():
                return None
            if self.between_actions(self._at):
                observation = replace(observation, heightmap=self.cell.observe())
            action = self.policy.choose(observation, self._training, actions, failures[observation.holding])
            if action is None:
                ending = "no action"
                break
            result = self._act(Intent(self._at.next_sequence, number, observation, action))
            if not result.score.succeeded:
                failures[observation.holding] += 1
            elif action.primitive != Primitive.PUSH:
                failures[observation.holding] = 0
            observation, actions = result.after, actions + 1
            unchanged = 0 if result.score.changed else unchanged + 1
            ending = self._ending(result.score, unchanged) or ("limit" if actions >= limit else "")
        # A user's task borrows a built-in scene, whose judge knows nothing of its goal.
        truth = self.cell.judge() if task.scene == self.settings.task.name else None
        return Trial(number, actions, ending, task.verdict(observation.heightmap), truth)

    def _act(self, intent: Intent) -> Result:
        self.recorder.record(intent)
        self._at = replace(self._at, next_sequence=intent.sequence + 1)
        before = intent.before.heightmap
        outcome = self.cell.execute(intent.action, before, not self._task.places)
        after = self.cell.observe()
        score = self._task.score(before, intent.action, outcome, after)
        result = Result(intent.sequence, outcome, Observation(after, outcome.holding), score)
        self.recorder.record(result)
        self._at = replace(self._at, finished_actions=self._at.finished_actions + 1)
        if self.learner:
            self.learner.catch_up()
        return result

    def _ending(self, score: Score, unchanged: int) -> str:
        if score.finished:
            return "ruined" if score.setback else "finished"
        if score.setback and self._training and removes_situations(self.settings.task):
            return "setback"  # in evaluation the policy may recover
        return "stalled" if unchanged >= self.settings.task.stall_actions else ""

    def _out_of_actions(self) -> bool:
        return 0 < self.settings.run.actions <= self._at.finished_actions
