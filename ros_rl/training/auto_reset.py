"""Scene resets without a simulator: the arm rearranges the objects, and asks an operator only when it cannot."""

import logging
from collections.abc import Callable

import numpy as np

from ros_rl.core.actions import Action, Outcome
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.learning_settings import ARRANGE_TASK
from ros_rl.core.plugins import load_plugin
from ros_rl.core.protocols import Workcell
from ros_rl.core.records import SceneRequest, Verdict
from ros_rl.core.settings import Settings
from ros_rl.tasks import make_task
from ros_rl.tasks.change import volume_m3
from ros_rl.training.reset_policies import (
    ResetPolicy,
    ScatterReset,
    StackReset,
    heuristic_grasp,
    place_in_free_space,
    place_on_heap,
)
from ros_rl.training.supervisor import Supervisor

_MAX_FAILURES = 6  # Consecutive failed grasps or places after which the arm gives up.
_MAX_MOVES_PER_OBJECT = 6
_MIN_HEAP_FRACTION = 0.5  # A rebuilt heap must have this fraction of the first heap's volume.

log = logging.getLogger(__name__)


def with_reset(cell: Workcell, settings: Settings, supervisor: Supervisor) -> Workcell:
    """Return the workcell whose `reset` sets the table as `reset.by` says."""
    return cell if settings.reset.by == "service" else AutoResetWorkcell(cell, settings, supervisor)


class AutoResetWorkcell:
    """Wraps a workcell so that `reset` is done by the arm (`reset.by=arm`) or by an operator.

    Reset moves pass the executor's safety checks like any other action. They are neither logged nor learned from.
    """

    def __init__(self, cell: Workcell, settings: Settings, supervisor: Supervisor) -> None:
        self._cell = cell
        self._settings = settings
        self._supervisor = supervisor
        self._by_arm = settings.reset.by == "arm"
        self._task = make_task(settings)
        self._full_heap_m3 = 0.0
        self._tray_place_pending = False  # A disturbance left a cleared object in the gripper.

    def park(self, keep_grip: bool = False) -> bool:
        """Send the arm home, and return whether it holds something."""
        return self._cell.park(keep_grip)

    def observe(self, tray: bool = False) -> Heightmap:
        """Return a heightmap of the workspace, or of the tray."""
        return self._cell.observe(tray)

    def goal(self) -> Heightmap:
        """Return the simulated goal of this trial of `arrange`."""
        return self._cell.goal()

    def ground_truth(self) -> Verdict | None:
        """Return the ground truth, or None for `clear` and `unstack`.

        Their ground truth depends on the start of the trial, which the simulator is not told of when the arm resets.
        """
        return None if self._task.scene in ("clear", "unstack") else self._cell.ground_truth()

    def execute(self, action: Action, heightmap: Heightmap, drop_off: bool) -> Outcome:
        """Execute the action. If the arm resets from a tray, a cleared object is placed there instead of dropped."""
        if not (drop_off and self._by_arm and self._settings.tray):
            return self._cell.execute(action, heightmap, drop_off)
        if self._tray_place_pending:
            self._place_on_tray()
        outcome = self._cell.execute(action, heightmap, False)
        if outcome.holding:
            self._place_on_tray()
        return Outcome(outcome.grasped, False, outcome.refusal)

    def reset(self, request: SceneRequest) -> int:
        """Set up the scene, asking the operator for whatever the arm cannot do, and return the number of objects."""
        if self._settings.safety.dry_run:
            return request.objects
        rng = np.random.default_rng(request.seed)
        while operator_request := self._set_table(request, rng):
            self._cell.park()
            if not self._supervisor.ask_operator(operator_request):
                log.warning("An operator would be asked: %s", operator_request)
                self._cell.reset(request)
            self._full_heap_m3 = 0.0
            if not self._by_arm:
                break
        return request.objects

    def _place_on_tray(self) -> None:
        self._tray_place_pending = True
        tray = self._cell.observe(tray=True)
        if self._cell.execute(place_in_free_space(tray, np.random.default_rng(0)), tray, False).holding:
            self._cell.park()
        self._tray_place_pending = False

    def _set_table(self, request: SceneRequest, rng: np.random.Generator) -> str:
        """Do what the arm may and can, and return what an operator still has to do; empty if nothing."""
        if not self._by_arm:
            return f"Set the table for '{request.task}'."
        holding = self._cell.park(keep_grip=True)
        self._tray_place_pending = False
        if request.task != "clear":
            policy = self._reset_policy(request, rng)
            if self._pick_and_place(request, holding, False, policy.grasp, policy.place):
                return "The arm cannot put its object down. Make room."
            return policy.operator_request(self._cell.observe())

        def grasp(tray: Heightmap, failures: int) -> Action | None:
            return heuristic_grasp(tray, self._settings, failures, rng)

        if self._settings.tray:
            holding = self._pick_and_place(
                request, holding, True, grasp, lambda heightmap: place_on_heap(heightmap, rng)
            )
        if holding:
            self._cell.park()
        heightmap = self._cell.observe()
        self._full_heap_m3 = self._full_heap_m3 or volume_m3(heightmap)
        if self._task.read(heightmap).progress < 1 and volume_m3(heightmap) >= _MIN_HEAP_FRACTION * self._full_heap_m3:
            return ""
        return f"The arm cannot bring enough objects back. Heap about {request.objects} in the workspace."

    def _reset_policy(self, request: SceneRequest, rng: np.random.Generator) -> ResetPolicy:
        settings = self._settings
        if request.task != ARRANGE_TASK:
            return (StackReset if request.task == "unstack" else ScatterReset)(settings, request.objects, rng)
        goal = self._cell.goal() if settings.task.goal_is_simulated else self._task.goal
        policy: ResetPolicy = load_plugin("arrange reset")(settings, goal, rng)
        return policy

    def _pick_and_place(
        self,
        request: SceneRequest,
        holding: bool,
        from_tray: bool,
        grasp: Callable[[Heightmap, int], Action | None],
        place: Callable[[Heightmap], Action],
    ) -> bool:
        """Grasp and place until nothing is left or a limit is reached, and return whether the gripper still holds."""
        failures = 0
        moves_left = _MAX_MOVES_PER_OBJECT * request.objects
        while failures < _MAX_FAILURES and (holding or moves_left > 0):
            self._supervisor.wait_while_paused()
            heightmap = self._cell.observe(tray=from_tray and not holding)
            action = place(heightmap) if holding else grasp(heightmap, failures)
            if action is None:
                break
            was_holding = holding
            holding = self._cell.execute(action, heightmap, False).holding
            failures = failures + 1 if holding == was_holding else 0
            moves_left -= 1
        return holding
