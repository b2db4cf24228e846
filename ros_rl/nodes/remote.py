"""The trial loop's cell, policy and recorder, as clients of the other nodes."""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict
from typing import Any

from action_msgs.msg import GoalStatus

import ros_rl.action as ros_action
import ros_rl.srv as srv
from ros_rl.core.actions import Action, Observation, Outcome
from ros_rl.core.arrays import Array
from ros_rl.core.errors import DeadlineError, DisturbedError, MotionError, StorageError
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.records import ENTRY_FIELDS, Intent, Result, RunCursor, SceneRequest, Transition, Trial, Verdict
from ros_rl.core.streaming import ArmState, StreamStep
from ros_rl.execution.disturbance import check_sight
from ros_rl.nodes.base import BaseNode
from ros_rl.nodes.clients import Goals, Service
from ros_rl.nodes.convert import (
    arm_state_of,
    from_message,
    from_optional,
    obstacle_message,
    optional_message,
    to_message,
    with_obstacles,
)

MOTION_TIMEOUT_S = 600.0  # only for an executor that hangs: it has its own deadlines, and its death is noticed sooner
HEARTBEAT_S = 0.2
_RELOAD_S = 0.2  # for each logged action: a trainer that has restarted refills its replay before it learns
BUSY = "It is busy with another goal; wait for that one, or cancel it."


class RemoteWorkcell:
    def __init__(self, node: BaseNode, watch: Callable[[], None]) -> None:
        self._watch, self._timeout_s, self._safety = watch, node.settings.run.timeout_s, node.settings.safety
        self._observe = Service(node, srv.Observe, "heightmap/observe")
        self._reset = Service(node, srv.ResetScene, "scene/reset", repeatable=self._safety.simulated)
        self._judge = Service(node, srv.JudgeScene, "scene/judge")
        self._execute = Goals(node, ros_action.Execute, "executor/execute", self._timeout_s, BUSY)
        self._park = Goals(node, ros_action.Park, "executor/park", self._timeout_s, BUSY)
        self._enter = Goals(node, ros_action.Enter, "executor/enter", self._timeout_s, BUSY)
        self._step = Service(node, srv.Step, "executor/step", repeatable=False)

    def park(self, keep_grip: bool = False) -> bool:
        return bool(self._move(self._park, ros_action.Park.Goal(keep_grip=keep_grip)).holding)

    def reset(self, request: SceneRequest) -> int:
        self.park()
        return int(self._reset(**asdict(request)).objects) or request.objects

    def observe(self, tray: bool = False) -> Heightmap:
        seen = self._observe(tray=tray)
        heightmap = with_obstacles(from_message(seen.heightmap), seen.obstacles)
        check_sight(heightmap, seen.too_tall, self._safety)
        return heightmap

    def execute(self, action: Action, heightmap: Heightmap, drop_off: bool) -> Outcome:
        goal = ros_action.Execute.Goal(action=to_message(action), heightmap=to_message(heightmap), drop_off=drop_off)
        outcome: Outcome = from_message(self._move(self._execute, goal).outcome)
        return outcome

    def enter(self, tool: Array, heightmap: Heightmap | None) -> ArmState:
        self._step.await_server(self._timeout_s)
        goal = ros_action.Enter.Goal(tool=tool.tolist(), heightmap=optional_message(heightmap))
        return arm_state_of(self._move(self._enter, goal).state)

    def step(self, step: StreamStep) -> ArmState:
        return arm_state_of(
            self._step(velocity=step.velocity.tolist(), closed=bool(step.closed), of_joints=step.of_joints).state
        )

    def observe_coarse(self, below_z_m: float, moving: bool) -> Heightmap:
        heightmap: Heightmap = from_message(
            self._observe(coarse=True, below_z_m=float(below_z_m), moving=moving).heightmap
        )
        return heightmap

    def judge(self) -> Verdict | None:
        return from_message(self._judge().verdict) if self._judge.is_ready() else None

    def _move(self, goals: Goals, goal: Any) -> Any:
        done = goals.run(goal, MOTION_TIMEOUT_S, self._watch)
        if done.status != GoalStatus.STATUS_SUCCEEDED:
            kind = DisturbedError if getattr(done.result, "disturbed", False) else MotionError
            raise kind(done.result.error or f"'{goals.name}' failed. See the executor's log.")
        return done.result


class RemotePolicy:
    def __init__(self, node: BaseNode) -> None:
        self._choose = Service(node, srv.Choose, "affordance/choose")

    def choose(self, observation: Observation, explore: bool = False) -> Action | None:
        seen = {"observation": to_message(observation), "obstacles": obstacle_message(observation.heightmap)}
        response = self._choose(**seen, explore=explore, step=observation.step, failures=observation.failures)
        action: Action | None = from_optional(response.action)
        return action


class RemoteRecorder:
    """`on_full` blocks until an entry that found no room should be sent again."""

    def __init__(self, node: BaseNode, on_full: Callable[[str], None]) -> None:
        self._node, self._on_full, self._cell, self._run = node, on_full, node.settings.run.cell, ""
        self._describe = Service(node, srv.DescribeRun, "logger/describe")
        self._record = Service(node, srv.Record, "logger/record")

    def position(self) -> RunCursor:
        run = self._describe(cell=self._cell)
        self._run = run.run
        position: RunCursor = from_message(run.position)
        return position

    def record(self, entry: Intent | Result | Trial) -> None:
        self._send(cell=self._cell, **{ENTRY_FIELDS[type(entry)]: [to_message(entry)]})

    def take(self, transition: Transition, cell: str) -> None:
        intent, result = to_message(transition.intent), to_message(transition.result)
        self._send(cell=cell, intent=[intent], result=[result], keep_first=True)

    def await_trainer(self, most_behind: int = 0) -> None:
        """Until the weights on disk have learned from all but that many of the transitions logged so far."""
        node, behind, progressed_at, logged = self._node, 0, time.monotonic(), 0
        while not node.stopping.is_set():
            run = self._describe(cell=self._cell)
            logged = logged or run.transitions  # other cells may go on
            unlearned = logged - (run.weights[0].number if run.weights else 0)
            if unlearned <= most_behind:
                return
            if unlearned != behind:
                behind, progressed_at = unlearned, time.monotonic()
                if not most_behind:
                    node.get_logger().info(f"Waiting for the trainer, {behind} behind.", throttle_duration_sec=10.0)
            timeout_s = node.settings.run.timeout_s + _RELOAD_S * run.transitions
            if time.monotonic() > progressed_at + timeout_s:
                raise DeadlineError(
                    f"Waited {timeout_s:g} s for the trainer's weights, which are {behind} transitions behind. "
                    "All are logged: launch again with the same run to learn from them."
                )
            node.stopping.wait(0.5)

    def _send(self, **fields: Any) -> None:
        while True:
            try:
                self._record(run=self._run, **fields)
                return
            except StorageError as error:
                self._on_full(str(error))


class OverlappingRecorder:
    """Logs a result while the next action is chosen. Whatever is logged next waits for it, so the arm does too."""

    def __init__(self, recorder: RemoteRecorder) -> None:
        self._recorder, self._thread = recorder, ThreadPoolExecutor(1)
        self._pending: Future[None] | None = None

    def position(self) -> RunCursor:
        self.settle()
        return self._recorder.position()

    def record(self, entry: Intent | Result | Trial) -> None:
        self.settle()
        if isinstance(entry, Result):
            self._pending = self._thread.submit(self._recorder.record, entry)
        else:
            self._recorder.record(entry)

    def settle(self) -> None:
        """Until all is on disk. Raises what went wrong with that."""
        pending, self._pending = self._pending, None
        if pending:
            pending.result()
