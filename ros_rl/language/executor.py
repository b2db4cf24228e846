"""Carries out language commands on a simulated or real workcell."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import cv2
import numpy as np

from ros_rl.core.actions import Action, Observation, Primitive
from ros_rl.core.errors import RosRlError
from ros_rl.core.protocols import Recorder, Workcell
from ros_rl.core.records import CommandResult, Intent, RunCursor, Trial, Verdict
from ros_rl.core.settings import Settings
from ros_rl.language.grounding import Grounder, Grounding
from ros_rl.language.masked_policy import MaskedPolicy
from ros_rl.language.relations import ON
from ros_rl.tasks import make_task
from ros_rl.training.step import execute_step

MAX_STEPS = 100
_PLACE_TOLERANCE_PX = 3  # how far outside the place mask a block's centre may end up, on the action grid
_MIN_STACK_RISE_M = 0.01  # A block is on its reference if its top is this much higher than the reference's was.
_PLACE_ATTEMPTS = 3  # before the block is put back


class InstructionExecutor:
    """Grounds each step of a command, picks and places, and checks the result with the camera.

    A command that moves the arm is recorded as one trial.

    Attributes:
        steps_done: How many steps of the latest command were completed, even if an error ended it.
        actions: How many grasps and places the latest command attempted, likewise.
    """

    def __init__(
        self, settings: Settings, cell: Workcell, recorder: Recorder | None = None, grounder: Grounder | None = None
    ) -> None:
        self._settings = settings
        self._cell = cell
        self._recorder = recorder
        self._task = make_task(settings)
        self._grounder = grounder or Grounder(settings)
        self._policy = MaskedPolicy(settings)
        self._cursor = RunCursor()
        self.steps_done = self.actions = 0

    def follow(
        self, steps: Sequence[str], on_grounding: Callable[[int, Grounding], None] = lambda step, grounding: None
    ) -> CommandResult:
        """Carry out the steps in order, until one fails.

        Nothing moves unless every step is understood. A step's objects are looked for only when that step begins.

        Args:
            steps: One sentence for each pick and place.
            on_grounding: Called with the step's index and its grounding, before each attempt or refusal.

        Raises:
            RosRlError: If there are no steps, or more than MAX_STEPS.
        """
        self.steps_done = self.actions = 0
        if not 1 <= len(steps) <= MAX_STEPS:
            raise RosRlError(f"A command has 1 to {MAX_STEPS} steps, not {len(steps)}. Give each move as one step.")
        self._observation = Observation(self._cell.observe())
        for index, step in enumerate(steps):
            if error := self._grounder.parse_error(step):
                on_grounding(index, Grounding(self._observation.heightmap, error, "not understood"))
                return CommandResult(_with_step_number(error, index, steps), "not understood")
        result = CommandResult("Done.")
        for index, step in enumerate(steps):
            if failure := self._run_step(step, partial(on_grounding, index)):
                result = CommandResult(_with_step_number(failure.text, index, steps), failure.refusal)
                break
            self.steps_done += 1
        if self._recorder and self.actions:
            ending = "no action" if result.refusal else "finished"
            self._recorder.record(Trial(self._cursor.next_trial, self.actions, ending, Verdict(not result.refusal)))
        return replace(result, steps_done=self.steps_done, actions=self.actions)

    def _run_step(self, text: str, on_grounding: Callable[[Grounding], None]) -> CommandResult | None:
        """Return why the step failed, or None once the camera shows that it is done."""
        attempts = self._settings.language.attempts
        for failures in range(attempts):
            grounding = self._grounder.ground(text, self._observation.heightmap)
            on_grounding(grounding)
            if grounding.refusal and failures:
                return CommandResult(f"The move went wrong. {grounding.answer}", "failed")
            if grounding.refusal:
                return CommandResult(grounding.answer, grounding.refusal)
            if not self.actions and not self._begin_trial():
                return CommandResult("The gripper holds something. Free it with `ros-rl operate release`.", "holding")
            grasp = self._policy.choose(grounding, self._observation, failures)
            self._execute(grasp)
            if not self._observation.holding:
                continue
            for place_failures in range(_PLACE_ATTEMPTS):
                if self._observation.holding:
                    self._execute(self._policy.choose(grounding, self._observation, place_failures))
            if grasp and self._observation.holding:
                self._execute(replace(grasp, primitive=Primitive.PLACE))
                where = "is still in the gripper" if self._observation.holding else "was put back"
                return CommandResult(
                    f"The arm cannot safely put it there, so it {where}. Name another place.", "failed"
                )
            if _is_done(grounding, self._grounder.ground(text, self._observation.heightmap)):
                return None
        return CommandResult(
            f"The block is not in place after {attempts} attempts. Make room for the fingers, and ask again.", "failed"
        )

    def _begin_trial(self) -> bool:
        """Park the arm, and return whether the gripper is empty."""
        if self._recorder:
            self._cursor = self._recorder.position()
        return not self._cell.park(keep_grip=True)

    def _execute(self, action: Action | None) -> None:
        if action is None:
            return
        intent = Intent(self._cursor.next_sequence + self.actions, self._cursor.next_trial, self._observation, action)
        self.actions += 1
        self._observation = execute_step(self._cell, self._task, intent, self._recorder).after


def _is_done(before: Grounding, after: Grounding) -> bool:
    """Return whether the moved object lies in the planned place. The reference may now be hidden, so is not used."""
    assert before.place_mask is not None
    goal = cv2.dilate(before.place_mask.astype(np.uint8), np.ones((2 * _PLACE_TOLERANCE_PX + 1,) * 2, np.uint8))
    min_top_m = before.references[0].top_m + _MIN_STACK_RISE_M if before.relation == ON else 0.0
    return any(goal[tuple(each.centre_px.round().astype(int))] and each.top_m > min_top_m for each in after.moved)


def _with_step_number(text: str, index: int, steps: Sequence[str]) -> str:
    return f"Step {index + 1}: {text}" if len(steps) > 1 else text
