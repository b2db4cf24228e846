"""A cell that sets its own table with the arm, and asks an operator only when it cannot."""

import logging
from collections.abc import Callable

import numpy as np

from ros_rl.core.actions import Action, Outcome
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.protocols import Workcell
from ros_rl.core.records import SceneRequest, Verdict
from ros_rl.core.settings import Settings
from ros_rl.tasks import make_task
from ros_rl.tasks.change import volume_m3
from ros_rl.training.reset_policies import ScatterReset, StackReset, any_grasp, free_place, heap_place
from ros_rl.training.supervisor import Supervisor

_MAX_FAILURES, _MOVES_PER_OBJECT = 6, 6
_MIN_HEAP_SHARE = 0.5  # of the first heap's volume

log = logging.getLogger(__name__)


def with_reset(cell: Workcell, settings: Settings, supervisor: Supervisor) -> Workcell:
    """Return the workcell whose `reset` sets the table as `reset.by` says."""
    return cell if settings.reset.by == "service" else AutoResetWorkcell(cell, settings, supervisor)


class AutoResetWorkcell:
    """Its moves pass the executor's checks like any other, and are neither logged nor learned from."""

    def __init__(self, cell: Workcell, settings: Settings, supervisor: Supervisor) -> None:
        self._cell, self._settings, self._supervisor = cell, settings, supervisor
        self._by_arm, self._task = settings.reset.by == "arm", make_task(settings)
        self._full_heap_m3 = 0.0
        self._stranded = False  # a cleared object is still in the gripper, because someone reached in

    def park(self, keep_grip: bool = False) -> bool:
        return self._cell.park(keep_grip)

    def observe(self, tray: bool = False) -> Heightmap:
        return self._cell.observe(tray)

    def judge(self) -> Verdict | None:
        """A judge who was not told when the trial began can only speak of what stands there now."""
        return None if self._task.scene in ("clear", "unstack") else self._cell.judge()

    def execute(self, action: Action, heightmap: Heightmap, drop_off: bool) -> Outcome:
        """With a tray, a cleared object is put down there instead of dropped."""
        if not (drop_off and self._by_arm and self._settings.tray):
            return self._cell.execute(action, heightmap, drop_off)
        if self._stranded:
            self._lay_on_tray()
        outcome = self._cell.execute(action, heightmap, False)
        if outcome.holding:
            self._lay_on_tray()
        return Outcome(outcome.grasped, False, outcome.refusal)

    def reset(self, request: SceneRequest) -> int:
        if self._settings.safety.dry_run:
            return request.objects
        rng = np.random.default_rng(request.seed)
        while lacking := self._set_table(request, rng) if self._by_arm else f"Set the table for '{request.task}'.":
            self._cell.park()
            if not self._supervisor.ask_operator(lacking):
                log.warning("An operator would be asked: %s", lacking)
                self._cell.reset(request)
            self._full_heap_m3 = 0.0
            if not self._by_arm:
                break
        return request.objects

    def _lay_on_tray(self) -> None:
        self._stranded = True
        tray = self._cell.observe(tray=True)
        if self._cell.execute(free_place(tray, np.random.default_rng(0)), tray, False).holding:
            self._cell.park()
        self._stranded = False

    def _set_table(self, request: SceneRequest, rng: np.random.Generator) -> str:
        """What an operator still has to do."""
        holding, self._stranded = self._cell.park(keep_grip=True), False
        if request.task != "clear":
            chores = (StackReset if request.task == "unstack" else ScatterReset)(self._settings, request.objects, rng)
            holding = self._carry(request, holding, False, chores.grasp, chores.place)
            return "The arm cannot put its cube down. Make room." if holding else chores.lacking(self._cell.observe())

        def grasp(tray: Heightmap, failures: int) -> Action | None:
            return any_grasp(tray, self._settings, failures, rng)

        if self._settings.tray:
            holding = self._carry(request, holding, True, grasp, lambda heightmap: heap_place(heightmap, rng))
        if holding:
            self._cell.park()
        heightmap = self._cell.observe()
        self._full_heap_m3 = self._full_heap_m3 or volume_m3(heightmap)
        if self._task.read(heightmap).progress < 1 and volume_m3(heightmap) >= _MIN_HEAP_SHARE * self._full_heap_m3:
            return ""
        return f"The arm cannot bring enough objects back. Heap about {request.objects} in the workspace."

    def _carry(
        self,
        request: SceneRequest,
        holding: bool,
        from_tray: bool,
        grasp: Callable[[Heightmap, int], Action | None],
        place: Callable[[Heightmap], Action],
    ) -> bool:
        """Grasps and places until nothing is left to grasp, or it keeps failing. Says whether it is still holding."""
        failures, moves = 0, _MOVES_PER_OBJECT * request.objects
        while failures < _MAX_FAILURES and (holding or moves > 0):
            self._supervisor.wait_while_paused()
            heightmap = self._cell.observe(tray=from_tray and not holding)
            action = place(heightmap) if holding else grasp(heightmap, failures)
            if action is None:
                break
            was_holding, holding = holding, self._cell.execute(action, heightmap, False).holding
            failures, moves = failures + 1 if holding == was_holding else 0, moves - 1
        return holding
