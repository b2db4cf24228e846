"""The executor node: cancellable primitives and streamed steps, once the arm has been enabled."""

import math
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from rclpy.action import ActionServer, CancelResponse, GoalResponse
from std_msgs.msg import Empty
from std_srvs.srv import SetBool, Trigger

import ros_rl.action as action
import ros_rl.srv as srv
from ros_rl.core.errors import DeadlineError, DisturbedError, MotionError, RosRlError, UnsafeMotionError
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.poses import pose_from
from ros_rl.core.real_workcell import cell_file_finding
from ros_rl.core.streaming import StreamStep
from ros_rl.execution.disturbance import check_sight, check_unchanged
from ros_rl.execution.executor import Executor, Report
from ros_rl.nodes.base import BaseNode
from ros_rl.nodes.clients import Service
from ros_rl.nodes.convert import arm_state_message, from_message, from_optional, to_message, with_obstacles
from ros_rl.nodes.drivers.robot_drivers import RobotDrivers
from ros_rl.nodes.transforms import Transforms

_Work = Callable[[Any, Any, Report], None]
_DISABLED = "The arm is disabled until a call to executor/enable (`ros-rl operate enable`)."
_LOOK_S = 0.1


class ExecutorNode(BaseNode):
    """Takes one goal at a time. Whatever goes wrong in a motion disables it. Only a simulated arm can enable itself."""

    def __init__(self) -> None:
        super().__init__("executor", "workspace", "robot", "gripper", "primitives", "safety", "reset")
        if not self.settings.safety.simulated and not (cell_file := cell_file_finding(self.settings)).ready:
            raise RosRlError(cell_file.message)
        self._rig = RobotDrivers(self, Transforms(self))
        self._interlock, self._safety = self._rig.interlock, self.settings.safety
        self._motions = Executor(self._rig.arm, self._rig.gripper, self.settings)
        self._planned_robot = self.settings.robot
        self._observe = Service(self, srv.Observe, "heightmap/observe")
        self._occupied = self._supervised = False
        self._slow_goals, self._heartbeat_at, self._announced = 0, -math.inf, ""
        self._self_enabling = self._safety.self_enable and not self._safety.dry_run
        self._rig.claim()
        if not self._safety.dry_run:
            self.background(self._rig.arm.abandon_goals)
        self.create_subscription(Empty, "coordinator/heartbeat", self._on_heartbeat, 1)
        self.create_service(Trigger, "executor/enable", self._on_enable, callback_group=self.overlapping)
        self.create_service(SetBool, "executor/grip", self._on_grip, callback_group=self.overlapping)
        self.create_service(Trigger, "executor/disable", self._on_disable)
        if self._self_enabling:
            self.status = "waiting for the controllers"
            self.background(self._enable_at_start)
        else:
            self._offer()

    def _enable_at_start(self) -> None:
        deadline = time.monotonic() + self.settings.run.timeout_s
        while trouble := self._enable():
            if time.monotonic() > deadline:
                raise DeadlineError(trouble)
            self.within(lambda: False, _LOOK_S)
        self.soon(self._offer)

    def _enable(self) -> str:
        """What stands against it, if anything."""
        self._interlock.reason = ""  # first, so that whatever happens during the checks trips it again
        try:
            if troubles := [each.message for each in self._rig.findings() if not each.ready]:
                raise RosRlError(" ".join(troubles))
            self._use_calibrated_geometry()
            self._rig.arm.prepare()
            self._rig.gripper.prepare()
        except RosRlError as error:
            self._interlock.reason = str(error)
        self._motions.forget_table()
        self._slow_goals = self._safety.slow_goals
        return self._interlock.reason

    def _use_calibrated_geometry(self) -> None:
        """Plan with the robot's own geometry, which is not known until its driver runs."""
        settings = self._rig.calibrated_settings()
        if settings.robot != self._planned_robot:
            self._motions = Executor(self._rig.arm, self._rig.gripper, settings)
            self._planned_robot = settings.robot

    async def _on_enable(self, _: Any, response: Any) -> Any:
        def enable() -> str:
            if trouble := "This is a dry run." if self._safety.dry_run else self._enable():
                raise RosRlError(f"Not enabled. {trouble}")
            return f"Enabled. The next {self._slow_goals} goals are slow."

        return await self._answer(enable, response)

    async def _on_grip(self, request: Any, response: Any) -> Any:
        def grip() -> str:
            self._guarded(lambda *_: self._motions.grip(request.data), None, None, lambda phase: None)
            return f"The fingers are {self._rig.gripper.gap_m() * 1000:.0f} mm apart."

        return await self._answer(grip, response)

    async def _on_step(self, request: Any, response: Any) -> Any:
        def step(*_: Any) -> None:
            state = self._motions.step(StreamStep(np.array(request.velocity), request.closed, request.of_joints))
            response.state = arm_state_message(state)

        def job() -> str:
            try:
                self._guarded(step, None, None, lambda phase: None)
            except DeadlineError as error:  # unlike a goal's, it has no time before it moves
                self._interlock.trip(str(error))
                raise
            return ""

        response.error = (await self._answer(job, Trigger.Response())).message
        return response

    async def _answer(self, job: Callable[[], str], response: Any) -> Any:
        if self._admit(None) == GoalResponse.REJECT:
            response.message = "The executor is busy. Wait until it has stopped."
            return response
        try:
            response.message, response.success = await self.in_worker(job), True
        except RosRlError as error:
            response.message = str(error)
        finally:
            self._occupied = self._supervised = False
        return response

    def _on_disable(self, _: Any, response: Any) -> Any:
        self._self_enabling = False
        self._interlock.trip("An operator has disabled the arm.")
        response.success, response.message = True, "Disabled: any motion is cancelled. This is no emergency stop."
        return response

    def _on_heartbeat(self, _: Any) -> None:
        self._heartbeat_at = time.monotonic()

    def _look(self) -> None:
        if self._supervised and time.monotonic() > self._heartbeat_at + self._safety.heartbeat_s:
            self._interlock.trip("The coordinator fell silent during a motion. Start it again.")
        reason = "" if self._safety.dry_run else self._interlock.reason
        self.warning, self.figures["enabled"] = reason and f"{reason} {_DISABLED}", not self._interlock.reason
        if self.warning and self.warning != self._announced:
            self.get_logger().warning(self.warning)
        self._announced = self.warning

    def _offer(self) -> None:
        self.status = "dry run" if self._safety.dry_run else "ready"
        self.every(_LOOK_S, self._look)
        self.create_service(srv.Step, "executor/step", self._on_step, callback_group=self.overlapping)
        works = {
            action.Execute: self._execute,
            action.Park: self._park,
            action.Move: self._move,
            action.Enter: self._enter,
        }
        for kind, work in works.items():
            ActionServer(
                self,
                kind,
                f"executor/{kind.__name__.lower()}",
                partial(self._run, kind, work),
                goal_callback=self._admit,
                cancel_callback=self._cancel,
                callback_group=self.overlapping,
                result_timeout=10,  # a goal holds a heightmap, and rclpy keeps it this long
            )

    def _admit(self, _: Any) -> Any:
        if self._occupied or self.stopping.is_set():
            return GoalResponse.REJECT
        self._occupied = True
        self._supervised = time.monotonic() < self._heartbeat_at + self._safety.heartbeat_s
        self._interlock.cancelled.clear()
        return GoalResponse.ACCEPT

    def _cancel(self, _: Any) -> Any:
        self._interlock.cancelled.set()
        return CancelResponse.ACCEPT

    async def _run(self, kind: Any, work: _Work, handle: Any) -> Any:
        def report(phase: str) -> None:
            self.status = phase
            self.soon(lambda: handle.publish_feedback(kind.Feedback(phase=phase)))

        result, resting = kind.Result(), self.status
        try:
            await self.in_worker(lambda: self._guarded(work, handle.request, result, report))
            handle.succeed()
        except RosRlError as error:
            result.error = str(error)
            handle.canceled() if handle.is_cancel_requested else handle.abort()
        finally:
            self._occupied = self._supervised = False
        self.status = resting
        return result

    def _guarded(self, work: _Work, goal: Any, result: Any, report: Report) -> None:
        moving = False

        def reporting(phase: str) -> None:
            nonlocal moving
            self._slow_goals -= not moving
            moving = True
            report(phase)

        try:
            if self._self_enabling and self._interlock.reason:
                self._enable()
            if self._safety.dry_run:
                self._use_calibrated_geometry()  # a dry run is never enabled
            else:
                self._interlock.check()
            self._motions.pace = self._safety.slow_share if self._slow_goals > 0 else 1.0
            work(goal, result, reporting)
        except (MotionError, DeadlineError, UnsafeMotionError) as error:
            if not moving and not isinstance(error, MotionError):
                raise
            self._interlock.trip(str(error))
            raise MotionError(f"{error} {_DISABLED}") from None

    def _execute(self, goal: Any, result: Any, report: Report) -> None:
        heightmap = from_message(goal.heightmap)
        try:
            heightmap = self._look_again(heightmap)
            outcome = self._motions.execute(from_message(goal.action), heightmap, goal.drop_off, report)
        except DisturbedError:
            result.disturbed = True
            raise
        if outcome.refusal:
            self.get_logger().warning(f"The action failed: {outcome.refusal}")
        result.outcome = to_message(outcome)

    def _enter(self, goal: Any, result: Any, report: Report) -> None:
        heightmap = from_optional(goal.heightmap)
        try:
            heightmap = heightmap and self._look_again(heightmap)
            result.state = arm_state_message(self._motions.enter(np.array(goal.tool), heightmap, report))
        except DisturbedError:
            result.disturbed = True
            raise

    def _look_again(self, chosen_on: Heightmap) -> Heightmap:
        """The goal's heightmap, with the obstacle map of a fresh frame.

        A heightmap's age cannot be told from a camera's stamp. So it is stale unless a fresh one agrees with it.
        """
        if not (self._safety.look_again or np.isnan(chosen_on.height_m).any()):
            return chosen_on
        seen = self._observe(tray=chosen_on.workspace == self.settings.tray, glance=True)
        fresh = with_obstacles(from_message(seen.heightmap), seen.obstacles)
        check_sight(fresh, seen.too_tall, self._safety)
        if self._safety.look_again:
            check_unchanged(chosen_on, fresh)
        return replace(chosen_on, obstacles=fresh.obstacles) if fresh.workspace == chosen_on.workspace else chosen_on

    def _park(self, goal: Any, result: Any, report: Report) -> None:
        self._motions.park(report, goal.keep_grip)
        result.holding = self._motions.holding

    def _move(self, goal: Any, result: Any, report: Report) -> None:
        try:
            self._motions.move(
                pose_from(goal.position_m, goal.quaternion), goal.load_radius_m, goal.table_load_m, report
            )
        except UnsafeMotionError:
            result.refused = True
            raise
