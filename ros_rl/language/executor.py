"""Carries out language commands on a simulated or real workcell."""

from collections.abc import Callable, Sequence
from functools import partial

from ros_rl.arrangement.planning import Placement
from ros_rl.arrangement.segmentation import surface_of
from ros_rl.core.actions import Action, Observation, Outcome
from ros_rl.core.errors import RosRlError
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.protocols import Recorder, Workcell
from ros_rl.core.records import CommandResult, Intent, RunCursor, Trial, Verdict
from ros_rl.core.settings import Settings
from ros_rl.language.grounding import RefusalError
from ros_rl.language.interpreter import Interpreter
from ros_rl.language.manipulation import HeldObject, Manipulator
from ros_rl.language.moves import Move, MoveSequencer
from ros_rl.language.parser import HOLD, ON_TABLE, REMOVE, Step
from ros_rl.language.picture import Grounding
from ros_rl.tasks import make_task
from ros_rl.tasks.freeform import FreeformTask
from ros_rl.training.step import execute_step

MAX_STEPS = 100
_MAX_MOVES = 300  # Of one step, in case objects keep appearing.
_PLACE_ATTEMPTS = 3  # before the object is put back


def preview(settings: Settings, texts: Sequence[str], heightmap: Heightmap, interpreter: Interpreter) -> Grounding:
    """Return what the first move of a command would be in a heightmap, or why it is refused. Nothing moves."""
    try:
        steps, grounder, sequencer = interpreter.parse(texts), interpreter.look(heightmap), MoveSequencer(None)
        sequencer.bind_all(steps, grounder)
        return Manipulator(settings).preview(sequencer.moves(steps[0], grounder)[0], grounder, heightmap, None)
    except RefusalError as refusal:
        return _refused(heightmap, refusal)


class InstructionExecutor:
    """Parses a command, grounds it, picks and places, and checks each move with the camera.

    A command that moves the arm is recorded as one trial. What one command picks up, the next can put down.

    Attributes:
        steps_done: How many texts of the latest command were completed, even if an error ended it.
        actions: How many grasps and places the latest command attempted, likewise.
    """

    def __init__(
        self,
        settings: Settings,
        cell: Workcell,
        recorder: Recorder | None = None,
        interpreter: Interpreter | None = None,
    ) -> None:
        self._settings = settings
        self._cell = cell
        self._recorder = recorder
        # With a task that does not place, every grasp would end at the drop-off.
        self._task = task if (task := make_task(settings)).places else FreeformTask(settings)
        self._interpreter = interpreter or Interpreter(settings)
        self._manipulator = Manipulator(settings)
        self._cursor = RunCursor()
        self._held: HeldObject | None = None
        self.steps_done = self.actions = 0

    def follow(
        self, texts: Sequence[str], on_grounding: Callable[[int, Grounding], None] = lambda step, grounding: None
    ) -> CommandResult:
        """Carry out the texts in order, until one fails. Nothing moves unless all are understood.

        Args:
            texts: Sentences, each of which may have several steps.
            on_grounding: Called with the text's index and a grounding, before each attempt and at a refusal.

        Raises:
            RosRlError: If there are no texts, or more than MAX_STEPS.
        """
        self.steps_done = self.actions = 0
        if not 1 <= len(texts) <= MAX_STEPS:
            raise RosRlError(f"A command has 1 to {MAX_STEPS} steps, not {len(texts)}. Give each move as one step.")
        heightmap = self._cell.observe()
        self._observation = Observation(heightmap)
        try:
            steps = self._interpreter.parse(texts)
            if self._held and not self._cell.park(keep_grip=True):
                self._held = None
            self._look(Observation(heightmap, bool(self._held)))
            sequencer = MoveSequencer(self._held.tracked if self._held else None)
            sequencer.bind_all(steps, self._grounder)
            for step in steps:
                self.steps_done = step.source
                self._run_step(step, sequencer, partial(on_grounding, step.source))
            self.steps_done, text, kind = len(texts), "Done.", ""
        except RefusalError as refusal:
            on_grounding(self.steps_done, _refused(self._observation.heightmap, refusal))
            numbered = len(texts) > 1 and self.actions
            text, kind = f"Step {self.steps_done + 1}: {refusal}" if numbered else str(refusal), refusal.kind
        if self._recorder and self.actions:
            ending = "no action" if kind else "finished"
            self._recorder.record(Trial(self._cursor.next_trial, self.actions, ending, Verdict(not kind)))
        return CommandResult(text, kind, self.steps_done, self.actions)

    def _run_step(self, step: Step, sequencer: MoveSequencer, on_grounding: Callable[[Grounding], None]) -> None:
        pending = sequencer.moves(step, self._grounder)
        for _ in range(_MAX_MOVES):
            move = pending.pop(0)
            if self._held and move.action == REMOVE:  # Only a grasp can end at the drop-off.
                self._run_move(Move(ON_TABLE, move.moved), on_grounding)
            self._run_move(move, on_grounding)
            if not pending and step.action != HOLD and (more := sequencer.uncovered(step, move, self._grounder)):
                pending.append(more)
            if not pending:
                return
        raise RefusalError("failed", f"It is not done after {_MAX_MOVES} moves. Check that the arm can remove objects.")

    def _run_move(self, move: Move, on_grounding: Callable[[Grounding], None]) -> None:
        """Return once the camera shows that the move is done, or raise `RefusalError`."""
        if self._held and self._held.tracked is not move.moved:
            raise RefusalError(
                "holding", f"The gripper holds '{self._held.tracked.label}'. Say where to put that first."
            )
        failed_grasps: list[Action] = []
        for attempt in range(self._settings.language.attempts):
            try:
                on_grounding(self._manipulator.preview(move, self._grounder, self._observation.heightmap, self._held))
            except RefusalError as refusal:
                raise RefusalError("failed", f"The move went wrong. {refusal}") if attempt else refusal from None
            if not self._held and not self._pick(move, failed_grasps):
                continue
            if move.action in (HOLD, REMOVE) or self._put(move):
                return
        raise RefusalError(
            "failed", f"It did not work in {attempt + 1} attempts. Make room for the fingers, and ask again."
        )

    def _pick(self, move: Move, failed_grasps: list[Action]) -> bool:
        if not (grasp := self._manipulator.grasp(move.moved.seen, failed_grasps)):
            raise RefusalError(
                "failed" if self.actions else "no room",
                f"The fingers cannot get around '{move.moved.label}'. Make room beside it.",
                [move.moved.seen],
            )
        if not self._execute(grasp, drop_off=move.action == REMOVE).grasped:
            failed_grasps.append(grasp)
            return False
        move.moved.xy_m = None
        if move.action != REMOVE:
            self._held = self._manipulator.held_object(move.moved, grasp, self._observation.heightmap)
            self._look(self._observation)
        return True

    def _put(self, move: Move) -> bool:
        """Put the held object down, and return whether it is in place. If it cannot be put there, put it back."""
        held, heightmap = self._held, self._observation.heightmap
        assert held is not None
        try:
            placement, _ = self._manipulator.placement(move, self._grounder, heightmap, held)
            if self._release(held, placement):
                return self._manipulator.is_placed(move, held, placement, self._grounder)
            reason = "The arm cannot safely put it there."
        except RefusalError as refusal:
            reason = str(refusal)
        template = held.tracked.seen.template
        put_back = self._release(held, Placement(template, template.pose, held.base_m))
        where = "was put back" if put_back else "is still in the gripper"
        raise RefusalError("failed", f"{reason} It {where}.")

    def _release(self, held: HeldObject, placement: Placement) -> bool:
        for refusals in range(_PLACE_ATTEMPTS):
            surface = surface_of(self._observation.heightmap)
            if not self._execute(self._manipulator.place(held, placement, surface, refusals)).holding:
                return True
        return False

    def _execute(self, action: Action, drop_off: bool = False) -> Outcome:
        if not self.actions:
            if self._recorder:
                self._cursor = self._recorder.position()
            if self._cell.park(keep_grip=True) and not self._held:
                raise RefusalError("holding", "The gripper holds something. Free it with `ros-rl operate release`.")
        intent = Intent(self._cursor.next_sequence + self.actions, self._cursor.next_trial, self._observation, action)
        self.actions += 1
        result = execute_step(self._cell, self._task, intent, self._recorder, drop_off)
        if not result.outcome.holding:
            self._held = None
        self._look(result.after)
        return result.outcome

    def _look(self, observation: Observation) -> None:
        """Classify a new heightmap's objects. A held object can be described too, as it was before the grasp."""
        if observation.heightmap is not self._observation.heightmap or not self.actions:
            self._grounder = self._interpreter.look(observation.heightmap)
        self._observation = observation
        if self._held and self._held.tracked.seen not in self._grounder.objects:
            self._grounder.objects.append(self._held.tracked.seen)


def _refused(heightmap: Heightmap, refusal: RefusalError) -> Grounding:
    return Grounding(heightmap, str(refusal), refusal.kind, tuple(each.template.mask for each in refusal.candidates))
