"""The trial loop. Its parts are plain objects in one process, or clients of the nodes on the graph."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import TypeVar

from ros_rl.core.actions import Observation, Primitive
from ros_rl.core.errors import DisturbedError, GoalRefusedError, MotionError, RosRlError
from ros_rl.core.heightmap import MIN_OBJECT_HEIGHT_M
from ros_rl.core.learning_settings import ARRANGE_TASK
from ros_rl.core.protocols import Learner, Policy, Recorder, Workcell
from ros_rl.core.records import GOAL_REFUSED, SAFETY_STOP, Intent, Result, RunCursor, Score, Trial, Verdict
from ros_rl.core.settings import Settings
from ros_rl.learning.seeds import scene_seed
from ros_rl.tasks import Task, make_task
from ros_rl.tasks.rewards import uses_situation_removal
from ros_rl.training.step import StepInterruptedError, execute_step
from ros_rl.training.supervisor import Supervisor

_MAX_EXTRA_LOOKS = 5

_MAX_IDLE_TRIALS = 20
T = TypeVar("T")


def evaluation_settings(settings: Settings) -> Settings:
    """Return the settings with a mode that does not explore, and with trials as the only limit."""
    if not settings.run.trials:
        raise RosRlError("There is nothing to measure in 0 trials. Ask for 1 or more.")
    return settings.updated({"run.mode": "adapt" if settings.run.mode == "adapt" else "eval", "run.actions": 0})


def check_not_idle(idle_trials: int, trial: Trial, settings: Settings) -> int:
    """Count the trials in a row without an action, and raise RosRlError once the run would evidently never end."""
    idle_trials = 0 if trial.actions or settings.run.trials else idle_trials + 1
    if idle_trials >= _MAX_IDLE_TRIALS:
        raise RosRlError(
            f"The policy chose no action in {idle_trials} trials in a row. Check that the camera sees objects, and "
            "that a policy of your own returns its Action."
        )
    return idle_trials


@dataclass
class TrialLoop:
    """Resets the scene, and then lets the policy choose and the workcell act until the trial ends.

    Attributes:
        cell: Sets its own scene. `with_reset` makes one that does so with the arm or an operator.
        learner: Is told after each action and trial. On the graph there is none, since the trainer reads the log.
        survives_stops: Whether a safety stop ends only its trial, as in a simulated evaluation.
    """

    settings: Settings
    cell: Workcell
    policy: Policy
    recorder: Recorder
    learner: Learner | None = None
    supervisor: Supervisor = field(default_factory=Supervisor)
    survives_stops: bool = False

    def __post_init__(self) -> None:
        self._task = make_task(self.settings)
        self._training = self.settings.run.mode == "train"
        self._cursor = RunCursor()

    def run(self) -> RunCursor:
        """Run all of `trials`, and return how far the run has then come."""
        for _ in self.trials():
            pass
        return self._cursor

    def trials(self) -> Iterator[Trial]:
        """Continue from the recorder's position with a new trial, and yield each until the run's limits are reached."""
        self._cursor, idle_trials = self.recorder.position(), 0
        while not self._out_of_actions() and not 0 < self.settings.run.trials <= self._cursor.finished_trials:
            self.supervisor.before_action(self._cursor)
            number = self._cursor.next_trial
            self._cursor = replace(self._cursor, next_trial=number + 1)
            if trial := self._trial_or_stop(number):
                self.recorder.record(trial)
                self._cursor = replace(self._cursor, finished_trials=self._cursor.finished_trials + 1)
                if self.learner:
                    self.learner.end_trial()
                yield trial
                idle_trials = check_not_idle(idle_trials, trial, self.settings)

    def _trial_or_stop(self, number: int) -> Trial | None:
        first_action = self._cursor.finished_actions
        try:
            return self._run_trial(number)
        except GoalRefusedError as refusal:
            actions = self._cursor.finished_actions - first_action
            answered = self._simulator_scatters() or self.supervisor.ask_operator(str(refusal))
            if refusal.from_start and not answered:
                raise
            return Trial(number, actions, GOAL_REFUSED, Verdict(False), self._ground_truth(), str(refusal))
        except (DisturbedError, MotionError) as error:
            if not self.survives_stops:
                raise
            verdict = self._ground_truth()
            truth = replace(verdict, completed=False) if verdict else None
            actions = self._cursor.finished_actions - first_action
            return Trial(number, actions, SAFETY_STOP, Verdict(False), truth, str(error))

    def _simulator_scatters(self) -> bool:
        """Return whether the goal's own objects are laid out, so that a refusal is the policy's failure alone."""
        settings = self.settings
        return settings.task.goal_is_simulated and settings.reset.by == "service" and not settings.sim.scenes

    def _ground_truth(self) -> Verdict | None:
        """Return the ground truth; None for a task with no check, whose borrowed scene knows nothing of its goal."""
        has_check = self._task.scene == self.settings.task.name or type(self._task).is_complete is not Task.is_complete
        if self.settings.task.name == ARRANGE_TASK:
            has_check = self.settings.task.goal_is_simulated
        return self.cell.ground_truth() if has_check else None

    def _run_trial(self, number: int) -> Trial | None:
        """Run one trial. Return None if the run's actions are used up before it ends."""
        run, task = self.settings.run, self._task
        request = task.request(scene_seed(run.mode, run.seed, number), number)
        limit = task.action_limit(self._retry_if_disturbed(lambda: self.cell.reset(request)))
        heightmap = self._retry_if_disturbed(self.cell.observe)
        holding = False
        if self.settings.task.goal_is_simulated:
            task.goal = self.cell.goal()
        task.begin(heightmap)
        actions, unchanged, looks, ending = 0, 0, 0, ""
        # Keyed by `holding`: the failed actions since the last successful grasp (False) or place (True).
        failures = {False: 0, True: 0}
        while not ending:
            if self._out_of_actions():
                return None
            if self.supervisor.before_action(self._cursor):
                heightmap = self._retry_if_disturbed(self.cell.observe)
            observation = Observation(heightmap, holding, actions, failures[holding], task.read(heightmap), task.goal)
            action = self.policy.choose(observation, self._training)
            if action is None:
                # Dropouts differ from frame to frame, and one frame's may leave no room to grasp what is in plain view.
                if task.places or heightmap.top_m < MIN_OBJECT_HEIGHT_M or (looks := looks + 1) > _MAX_EXTRA_LOOKS:
                    ending = "no action"
                else:
                    heightmap = self._retry_if_disturbed(self.cell.observe)
                continue
            try:
                result = self._step(Intent(self._cursor.next_sequence, number, observation, action))
            except StepInterruptedError as interruption:
                self.supervisor.handle_disturbance(interruption.cause)
                heightmap = self._retry_if_disturbed(self.cell.observe)
                holding = interruption.holding
                continue
            if not result.score.succeeded:
                failures[holding] += 1
            elif action.primitive != Primitive.PUSH:
                failures[holding] = 0
            heightmap = result.after.heightmap
            holding = result.after.holding
            actions, looks = actions + 1, 0
            unchanged = 0 if result.score.changed else unchanged + 1
            ending = self._ending(result.score, unchanged) or ("limit" if actions >= limit else "")
        return Trial(number, actions, ending, task.verdict(heightmap), self._ground_truth(), task.remark(heightmap))

    def _step(self, intent: Intent) -> Result:
        self._cursor = replace(self._cursor, next_sequence=intent.sequence + 1)
        result = execute_step(self.cell, self._task, intent, self.recorder)
        self._cursor = replace(self._cursor, finished_actions=self._cursor.finished_actions + 1)
        if self.learner:
            self.learner.catch_up()
        return result

    def _retry_if_disturbed(self, work: Callable[[], T]) -> T:
        while True:
            try:
                return work()
            except DisturbedError as error:
                self.supervisor.handle_disturbance(error)

    def _ending(self, score: Score, unchanged: int) -> str:
        if score.finished:
            return "ruined" if score.setback else "finished"
        if score.setback and self._training and uses_situation_removal(self.settings.task):
            return "setback"  # In evaluation the policy may recover.
        return "stalled" if unchanged >= self.settings.task.stall_actions else ""

    def _out_of_actions(self) -> bool:
        return 0 < self.settings.run.actions <= self._cursor.finished_actions
