"""The trial loop's workcell, policy and recorder, implemented as clients of the other nodes."""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict, replace
from typing import Any

from action_msgs.msg import GoalStatus

import ros_rl.action as ros_action
import ros_rl.srv as srv
from ros_rl.conversions.stamps import seconds
from ros_rl.core.actions import Action, Observation, Outcome
from ros_rl.core.arrays import Array
from ros_rl.core.errors import DeadlineError, DisturbedError, GoalRefusedError, MotionError, StorageError
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.records import ENTRY_FIELDS, Intent, Result, RunCursor, SceneRequest, Transition, Trial, Verdict
from ros_rl.core.streaming import ArmState, StreamStep
from ros_rl.execution.disturbance import check_not_too_tall
from ros_rl.nodes.base import BaseNode
from ros_rl.nodes.clients import GoalClient, ServiceClient
from ros_rl.nodes.convert import (
    arm_state_from_message,
    from_message,
    from_optional,
    obstacle_message,
    optional_message,
    to_message,
    with_obstacles,
)

MOTION_TIMEOUT_S = 600.0  # Only for an executor that hangs. It has its own deadlines, and its death is noticed sooner.
HEARTBEAT_S = 0.2  # The period of `coordinator/heartbeat`.
_RELOAD_S = 0.2  # For each logged action, since a restarted trainer refills its replay buffer before it learns.
BUSY_MESSAGE = "It is busy with another goal; wait for that one, or cancel it."


class RemoteWorkcell:
    """The `StreamingWorkcell` protocol over the heightmap node, the executor node and the scene's services."""

    def __init__(self, node: BaseNode, check_abort: Callable[[], None]) -> None:
        """Create the clients. `check_abort` is called throughout each motion, and raises to cancel it."""
        self._node = node
        self._check_abort = check_abort
        self._timeout_s = node.settings.run.timeout_s
        self._safety = node.settings.safety
        self._observe = ServiceClient(node, srv.Observe, "heightmap/observe")
        self._reset = ServiceClient(node, srv.ResetScene, "scene/reset", repeatable=self._safety.simulated)
        self._judge = ServiceClient(node, srv.JudgeScene, "scene/judge")
        self._goal = ServiceClient(node, srv.GetGoal, "scene/goal")
        self._execute = GoalClient(node, ros_action.Execute, "executor/execute", self._timeout_s, BUSY_MESSAGE)
        self._park = GoalClient(node, ros_action.Park, "executor/park", self._timeout_s, BUSY_MESSAGE)
        self._enter = GoalClient(node, ros_action.Enter, "executor/enter", self._timeout_s, BUSY_MESSAGE)
        self._show = GoalClient(node, ros_action.Show, "executor/show", self._timeout_s, BUSY_MESSAGE)
        self._check_due = False
        self._step = ServiceClient(node, srv.Step, "executor/step", repeatable=False)

    def park(self, keep_grip: bool = False) -> bool:
        """Send the arm home, and return whether it holds an object."""
        holding = bool(self._move(self._park, ros_action.Park.Goal(keep_grip=keep_grip)).holding)
        self._check_due = not holding
        return holding

    def reset(self, request: SceneRequest) -> int:
        """Park the arm, have the scene reset, and return the number of objects in it."""
        self.park()
        return int(self._reset(**asdict(request)).objects) or request.objects

    def observe(self, tray: bool = False) -> Heightmap:
        """Return a fresh heightmap of the workspace or the tray. Raise DisturbedError if something is too tall.

        The first after parking may begin with a check of a camera's calibration, for which the arm moves.
        """
        heightmap, tools = self._map(tray, check_camera=self._check_due and not tray)
        if tools:
            self._move(self._show, ros_action.Show.Goal(tools=tools, heightmap=to_message(heightmap)))
            heightmap, _ = self._map(tray, check_camera=False)
        self._check_due &= tray
        return heightmap

    def execute(self, action: Action, heightmap: Heightmap, drop_off: bool) -> Outcome:
        """Run a primitive on the heightmap for which it was chosen. With `drop_off`, a grasp lets go again."""
        goal = ros_action.Execute.Goal(action=to_message(action), heightmap=to_message(heightmap), drop_off=drop_off)
        outcome: Outcome = from_message(self._move(self._execute, goal).outcome)
        return outcome

    def enter(self, tool: Array, heightmap: Heightmap | None) -> ArmState:
        """Move the tool to (x, y, z, yaw) in the base frame, in metres and radians, from where it may `step`."""
        self._step.await_server(self._timeout_s)
        goal = ros_action.Enter.Goal(tool=tool.tolist(), heightmap=optional_message(heightmap))
        return arm_state_from_message(self._move(self._enter, goal).state)

    def step(self, step: StreamStep) -> ArmState:
        """Send one streamed step, and return the arm's state."""
        return arm_state_from_message(
            self._step(
                velocity=step.velocity.tolist(),
                closed=bool(step.closed),
                of_joints=step.of_joints,
                opening_m=float(step.opening_m),
            ).state
        )

    def observe_coarse(self, below_z_m: float, moving: bool) -> Heightmap:
        """Return a coarse heightmap of what lies below a height. While the arm is moving, the newest frame will do."""
        message = self._observe(coarse=True, below_z_m=float(below_z_m), moving=moving).heightmap
        heightmap: Heightmap = from_message(message)
        return replace(heightmap, stamp_s=seconds(message.header.stamp))

    def now_s(self) -> float:
        """Return the ROS time."""
        return self._node.now_s

    def goal(self) -> Heightmap:
        """Return the simulated goal of this trial of `arrange`."""
        goal: Heightmap = from_message(self._goal().goal)
        return goal

    def ground_truth(self) -> Verdict | None:
        """Return the ground-truth verdict on the trial so far, or None if no node serves one."""
        return from_message(self._judge().verdict) if self._judge.is_ready() else None

    def _map(self, tray: bool, check_camera: bool) -> tuple[Heightmap, list[float]]:
        response = self._observe(tray=tray, check_camera=check_camera)
        heightmap = with_obstacles(from_message(response.heightmap), response.obstacles)
        check_not_too_tall(heightmap, response.too_tall, self._safety)
        return heightmap, list(response.show_gripper_at)

    def _move(self, client: GoalClient, goal: Any) -> Any:
        self._check_due &= client is self._show
        done = client.run(goal, MOTION_TIMEOUT_S, self._check_abort)
        if done.status != GoalStatus.STATUS_SUCCEEDED:
            error_type = DisturbedError if getattr(done.result, "disturbed", False) else MotionError
            raise error_type(done.result.error or f"'{client.name}' failed. See the executor's log.")
        return done.result


class RemotePolicy:
    """The `Policy` protocol over the affordance node."""

    def __init__(self, node: BaseNode) -> None:
        self._choose = ServiceClient(node, srv.Choose, "affordance/choose")

    def choose(self, observation: Observation, explore: bool = False) -> Action | None:
        """Return the next action, or None if there is nothing to act on."""
        response = self._choose(
            observation=to_message(observation),
            obstacles=obstacle_message(observation.heightmap),
            explore=explore,
            step=observation.step,
            failures=observation.failures,
            goal=optional_message(observation.goal),
        )
        if response.refusal:
            raise GoalRefusedError(response.refusal)
        action: Action | None = from_optional(response.action)
        return action


class RemoteRecorder:
    """The `Recorder` protocol over the logger node."""

    def __init__(self, node: BaseNode, on_full: Callable[[str], None]) -> None:
        """Create the clients.

        `on_full` gets the logger's message when an entry could not be stored. The entry is sent again once it returns.
        """
        self._node = node
        self._on_full = on_full
        self._cell = node.settings.run.cell
        self._run_id = ""
        self._describe = ServiceClient(node, srv.DescribeRun, "logger/describe")
        self._record = ServiceClient(node, srv.Record, "logger/record")

    def position(self) -> RunCursor:
        """Return this workcell's cursor in the run. Call it before recording, since it also fetches the run's id."""
        run = self._describe(cell=self._cell)
        self._run_id = run.run
        position: RunCursor = from_message(run.position)
        return position

    def record(self, entry: Intent | Result | Trial) -> None:
        """Record an entry, and return once it is on disk."""
        self._send(cell=self._cell, **{ENTRY_FIELDS[type(entry)]: [to_message(entry)]})

    def record_transition(self, transition: Transition, cell: str) -> None:
        """Record a replayed transition of the named workcell, unless the run has it already."""
        intent = to_message(transition.intent)
        result = to_message(transition.result)
        self._send(cell=cell, intent=[intent], result=[result], keep_first=True)

    def await_trainer(self, max_behind: int = 0) -> None:
        """Block until the weights on disk have learned from all but `max_behind` of the transitions logged so far.

        Raises:
            DeadlineError: The trainer has stopped making progress.
        """
        node = self._node
        behind = 0
        progressed_at = time.monotonic()
        logged = 0
        while not node.stopping.is_set():
            run = self._describe(cell=self._cell)
            logged = logged or run.transitions  # other workcells may continue
            unlearned = logged - (run.weights[0].number if run.weights else 0)
            if unlearned <= max_behind:
                return
            if unlearned != behind:
                behind = unlearned
                progressed_at = time.monotonic()
                if not max_behind:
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
                self._record(run=self._run_id, **fields)
                return
            except StorageError as error:
                self._on_full(str(error))


class PipelinedRecorder:
    """A recorder that writes a result in the background while the next action is chosen.

    The next entry waits for that write, so the arm does not move before the last result is on disk.
    """

    def __init__(self, recorder: RemoteRecorder) -> None:
        self._recorder = recorder
        self._thread = ThreadPoolExecutor(1)
        self._pending: Future[None] | None = None

    def position(self) -> RunCursor:
        """Finish any pending write, and return the run's cursor."""
        self.flush()
        return self._recorder.position()

    def record(self, entry: Intent | Result | Trial) -> None:
        """Finish any pending write, and record the entry. For a result, return before it is on disk."""
        self.flush()
        if isinstance(entry, Result):
            self._pending = self._thread.submit(self._recorder.record, entry)
        else:
            self._recorder.record(entry)

    def flush(self) -> None:
        """Block until every entry is on disk, and raise any error from writing it."""
        pending = self._pending
        self._pending = None
        if pending:
            pending.result()
