"""Carrying out commands in words, over any cell."""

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
_SLACK_CELLS, _ABOVE_M, _PLACE_TRIES = 3, 0.01, 3


class InstructionExecutor:
    """Each command is one trial of the recorder's run, if it moves the arm."""

    def __init__(
        self, settings: Settings, cell: Workcell, recorder: Recorder | None = None, grounder: Grounder | None = None
    ) -> None:
        self._settings, self._cell, self._recorder, self._task = settings, cell, recorder, make_task(settings)
        self._grounder, self._policy = grounder or Grounder(settings), MaskedPolicy(settings)
        self._at = RunCursor()
        self.steps_done = self.actions = 0  # of the latest command, also if an error ended it

    def follow(
        self, steps: Sequence[str], show: Callable[[int, Grounding], None] = lambda step, grounding: None
    ) -> CommandResult:
        """Nothing moves unless all steps are understood. What each names is looked for when its turn comes."""
        self.steps_done = self.actions = 0
        if not 1 <= len(steps) <= MAX_STEPS:
            raise RosRlError(f"A command has 1 to {MAX_STEPS} steps, not {len(steps)}. Give each move as one step.")
        self._seen = Observation(self._cell.observe())
        for number, step in enumerate(steps):
            if objection := self._grounder.objection(step):
                show(number, Grounding(self._seen.heightmap, objection, "not understood"))
                return CommandResult(_numbered(objection, number, steps), "not understood")
        answer = CommandResult("Done.")
        for number, step in enumerate(steps):
            if trouble := self._step(step, partial(show, number)):
                answer = CommandResult(_numbered(trouble.text, number, steps), trouble.refusal)
                break
            self.steps_done += 1
        if self._recorder and self.actions:
            ending = "no action" if answer.refusal else "finished"
            self._recorder.record(Trial(self._at.next_trial, self.actions, ending, Verdict(not answer.refusal)))
        return replace(answer, steps_done=self.steps_done, actions=self.actions)

    def _step(self, text: str, show: Callable[[Grounding], None]) -> CommandResult | None:
        """None once the camera shows it done."""
        attempts = self._settings.language.attempts
        for failures in range(attempts):
            show(grounding := self._grounder.ground(text, self._seen.heightmap))
            if grounding.refusal and failures:
                return CommandResult(f"The move went wrong. {grounding.answer}", "failed")
            if grounding.refusal:
                return CommandResult(grounding.answer, grounding.refusal)
            if not self.actions and not self._begin():
                return CommandResult("The gripper holds something. Take it, with `ros-rl operate release`.", "holding")
            self._act(grasp := self._policy.choose(grounding, self._seen, failures))
            if not self._seen.holding:
                continue
            for refused in range(_PLACE_TRIES):
                if self._seen.holding:
                    self._act(self._policy.choose(grounding, self._seen, refused))
            if grasp and self._seen.holding:
                self._act(replace(grasp, primitive=Primitive.PLACE))
                where = "is still in the gripper" if self._seen.holding else "was put back"
                return CommandResult(
                    f"The arm cannot safely put it there, so it {where}. Name another place.", "failed"
                )
            if _is_done(grounding, self._grounder.ground(text, self._seen.heightmap)):
                return None
        return CommandResult(
            f"It is not there after {attempts} attempts. Make room for the fingers, and ask again.", "failed"
        )

    def _begin(self) -> bool:
        if self._recorder:
            self._at = self._recorder.position()
        return not self._cell.park(keep_grip=True)

    def _act(self, action: Action | None) -> None:
        if action is None:
            return
        intent = Intent(self._at.next_sequence + self.actions, self._at.next_trial, self._seen, action)
        self.actions += 1
        self._seen = execute_step(self._cell, self._task, intent, self._recorder).after


def _is_done(planned: Grounding, now: Grounding) -> bool:
    """Whether what was to be moved lies where it was to go. Its reference may be hidden under it."""
    assert planned.place_mask is not None
    near = cv2.dilate(planned.place_mask.astype(np.uint8), np.ones((2 * _SLACK_CELLS + 1,) * 2, np.uint8))
    least_m = planned.references[0].top_m + _ABOVE_M if planned.relation == ON else 0.0
    return any(near[tuple(each.centre.round().astype(int))] and each.top_m > least_m for each in now.moved)


def _numbered(text: str, number: int, steps: Sequence[str]) -> str:
    return f"Step {number + 1}: {text}" if len(steps) > 1 else text
