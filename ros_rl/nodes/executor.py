"""The executor node, which runs cancellable primitives and streamed steps once the arm has been enabled."""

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
from ros_rl.core.real_workcell import check_cell_file
from ros_rl.core.streaming import StreamStep
from ros_rl.execution.disturbance import check_not_too_tall, check_unchanged
from ros_rl.execution.executor import Executor, PhaseCallback
from ros_rl.nodes.base import BaseNode
from ros_rl.nodes.clients import ServiceClient
from ros_rl.nodes.convert import arm_state_message, from_message, from_optional, to_message, with_obstacles
from ros_rl.nodes.drivers.robot_drivers import RobotDrivers
from ros_rl.nodes.robot_display import RobotDisplay
from ros_rl.nodes.transforms import TransformListener
from ros_rl.robots.arms import kinematics_of
from ros_rl.robots.jaw_fit import warn_of_misfits

_GoalHandler = Callable[[Any, Any, PhaseCallback], None]  # Takes the goal, the result to fill in, and a phase callback.
_DISABLED = "The arm is disabled until a call to executor/enable (`ros-rl operate enable`)."
_DISPLAY_PERIOD_S = 0.2
_MONITOR_PERIOD_S = 0.1
_MAX_SHOWN_POSES = 32


class ExecutorNode(BaseNode):
    """The only node that commands the arm and the gripper.

    It takes one goal at a time, and any fault during a motion disables the arm. Only a simulated arm can enable itself.
    """

    def __init__(self) -> None:
        super().__init__("executor", "workspace", "tote", "robot", "gripper", "primitives", "safety", "reset")
        if not self.settings.safety.simulated and not (cell_file := check_cell_file(self.settings)).ready:
            raise RosRlError(cell_file.message)
        if not self.settings.safety.simulated and (edge_m := self.settings.task.block_size_m):
            warn_of_misfits(self.settings.gripper, {"the cubes": (edge_m, edge_m)})
        self._drivers = RobotDrivers(self, TransformListener(self))
        self._interlock = self._drivers.interlock
        self._safety = self.settings.safety
        self._display = RobotDisplay(self, self._drivers.joints)
        self._motions = Executor(self._drivers.arm, self._drivers.gripper, self.settings, self._display.show_path)
        self._planned_robot = self.settings.robot
        self._observe = ServiceClient(self, srv.Observe, "heightmap/observe")
        self._goal_active = False
        self._supervised = False  # Whether the current goal began under a heartbeat, and so must stop without one.
        self._slow_goals_left = 0
        self._heartbeat_at = -math.inf
        self._logged_warning = ""
        self._self_enabling = self._safety.self_enable and not self._safety.dry_run
        self._drivers.claim()
        if not self._safety.dry_run:
            self.run_in_background(self._drivers.arm.abandon_goals)
        self.create_subscription(Empty, "coordinator/heartbeat", self._on_heartbeat, 1)
        self.create_service(Trigger, "executor/enable", self._on_enable, callback_group=self.reentrant_group)
        self.create_service(SetBool, "executor/grip", self._on_grip, callback_group=self.reentrant_group)
        self.create_service(Trigger, "executor/disable", self._on_disable)
        if self._self_enabling:
            self.status = "waiting for the controllers"
            self.run_in_background(self._enable_at_start)
        else:
            self._offer_goals()

    def _enable_at_start(self) -> None:
        deadline = time.monotonic() + self.settings.run.timeout_s
        while problem := self._enable():
            if time.monotonic() > deadline:
                raise DeadlineError(problem)
            self.try_wait(lambda: False, _MONITOR_PERIOD_S)
        self.call_soon(self._offer_goals)

    def _enable(self) -> str:
        """Try to enable the arm. Return the reason why it stays disabled, or an empty string."""
        self._interlock.reason = ""  # Cleared first, so that a fault during the checks trips it again.
        try:
            if problems := [each.message for each in self._drivers.check_readiness() if not each.ready]:
                raise RosRlError(" ".join(problems))
            self._use_calibrated_geometry()
            self._drivers.arm.prepare()
            self._drivers.gripper.prepare()
        except RosRlError as error:
            self._interlock.reason = str(error)
        self._motions.forget_table()
        self._slow_goals_left = self._safety.slow_goals
        return self._interlock.reason

    def _use_calibrated_geometry(self) -> None:
        """Plan with the robot's own geometry, which is not known until its driver runs."""
        settings = self._drivers.calibrated_settings()
        if settings.robot != self._planned_robot:
            self._motions = Executor(self._drivers.arm, self._drivers.gripper, settings, self._display.show_path)
            self._display.kinematics = kinematics_of(settings.robot)
            self._planned_robot = settings.robot

    async def _on_enable(self, _: Any, response: Any) -> Any:
        def enable() -> str:
            if problem := "This is a dry run." if self._safety.dry_run else self._enable():
                raise RosRlError(f"Not enabled. {problem}")
            return f"Enabled. The next {self._slow_goals_left} goals are slow."

        return await self._respond(enable, response)

    async def _on_grip(self, request: Any, response: Any) -> Any:
        def grip() -> str:
            self._run_interlocked(lambda *_: self._motions.grip(request.data), None, None, lambda phase: None)
            return f"The fingers are {self._drivers.gripper.gap_m() * 1000:.0f} mm apart."

        return await self._respond(grip, response)

    async def _on_step(self, request: Any, response: Any) -> Any:
        def step(*_: Any) -> None:
            command = StreamStep(np.array(request.velocity), request.closed, request.of_joints, request.opening_m)
            state = self._motions.step(command)
            response.state = arm_state_message(state)

        def job() -> str:
            try:
                self._run_interlocked(step, None, None, lambda phase: None)
            except DeadlineError as error:  # Unlike a goal, a step has no phase in which the arm is known to be still.
                self._interlock.trip(str(error))
                raise
            return ""

        response.error = (await self._respond(job, Trigger.Response())).message
        return response

    async def _respond(self, job: Callable[[], str], response: Any) -> Any:
        """Run a service's job as the one active goal, and put its text or its error into a Trigger-like response."""
        if self._accept_goal(None) == GoalResponse.REJECT:
            response.message = "The executor is busy. Wait until it has stopped."
            return response
        try:
            response.message = await self.run_in_worker(job)
            response.success = True
        except RosRlError as error:
            response.message = str(error)
        finally:
            self._goal_active = self._supervised = False
        return response

    def _on_disable(self, _: Any, response: Any) -> Any:
        self._self_enabling = False
        self._interlock.trip("An operator has disabled the arm.")
        response.success = True
        response.message = "Disabled: any motion is cancelled. This is no emergency stop."
        return response

    def _on_heartbeat(self, _: Any) -> None:
        self._heartbeat_at = time.monotonic()

    def _monitor(self) -> None:
        """Trip the interlock if the heartbeat has stopped, and bring the diagnostics up to date."""
        if self._supervised and time.monotonic() > self._heartbeat_at + self._safety.heartbeat_s:
            self._interlock.trip("The coordinator fell silent during a motion. Start it again.")
        reason = "" if self._safety.dry_run else self._interlock.reason
        self.warning = f"{reason} {_DISABLED}" if reason else ""
        self.diagnostic_values["enabled"] = not self._interlock.reason
        if self.warning and self.warning != self._logged_warning:
            self.get_logger().warning(self.warning)
        self._logged_warning = self.warning

    def _offer_goals(self) -> None:
        self.status = "dry run" if self._safety.dry_run else "ready"
        self.create_steady_timer(_MONITOR_PERIOD_S, self._monitor)
        self.create_steady_timer(_DISPLAY_PERIOD_S, self._display.show_robot)
        self.create_service(srv.Step, "executor/step", self._on_step, callback_group=self.reentrant_group)
        handlers = {
            action.Execute: self._execute,
            action.Park: self._park,
            action.Move: self._move,
            action.Enter: self._enter,
            action.Show: self._show,
        }
        for action_type, handler in handlers.items():
            ActionServer(
                self,
                action_type,
                f"executor/{action_type.__name__.lower()}",
                partial(self._run_goal, action_type, handler),
                goal_callback=self._accept_goal,
                cancel_callback=self._on_cancel,
                callback_group=self.reentrant_group,
                result_timeout=10,  # a goal holds a heightmap, and rclpy keeps it this long
            )

    def _accept_goal(self, _: Any) -> Any:
        if self._goal_active or self.stopping.is_set():
            return GoalResponse.REJECT
        self._goal_active = True
        self._supervised = time.monotonic() < self._heartbeat_at + self._safety.heartbeat_s
        self._interlock.cancelled.clear()
        return GoalResponse.ACCEPT

    def _on_cancel(self, _: Any) -> Any:
        self._interlock.cancelled.set()
        return CancelResponse.ACCEPT

    async def _run_goal(self, action_type: Any, handler: _GoalHandler, handle: Any) -> Any:
        def report(phase: str) -> None:
            self.status = phase
            self.call_soon(lambda: handle.publish_feedback(action_type.Feedback(phase=phase)))

        result = action_type.Result()
        idle_status = self.status
        try:
            await self.run_in_worker(lambda: self._run_interlocked(handler, handle.request, result, report))
            handle.succeed()
        except RosRlError as error:
            result.error = str(error)
            if handle.is_cancel_requested:
                handle.canceled()
            else:
                handle.abort()
        finally:
            self._goal_active = self._supervised = False
        self.status = idle_status
        return result

    def _run_interlocked(self, handler: _GoalHandler, goal: Any, result: Any, report: PhaseCallback) -> None:
        """Run a goal's handler if the interlock allows it, and trip the interlock if a motion fails.

        A timeout or an unsafe plan before the first phase leaves the arm enabled, since nothing has moved.
        """
        moving = False

        def report_motion(phase: str) -> None:
            nonlocal moving
            if not moving:
                self._slow_goals_left -= 1
            moving = True
            report(phase)

        try:
            if self._self_enabling and self._interlock.reason:
                self._enable()
            if self._safety.dry_run:
                self._use_calibrated_geometry()  # a dry run is never enabled
            else:
                self._interlock.check()
            self._motions.speed_scale = self._safety.slow_share if self._slow_goals_left > 0 else 1.0
            handler(goal, result, report_motion)
        except (MotionError, DeadlineError, UnsafeMotionError) as error:
            if not moving and not isinstance(error, MotionError):
                raise
            self._interlock.trip(str(error))
            raise MotionError(f"{error} {_DISABLED}") from None

    def _execute(self, goal: Any, result: Any, report: PhaseCallback) -> None:
        heightmap = from_message(goal.heightmap)
        try:
            heightmap = self._revalidate(heightmap)
            outcome = self._motions.execute(from_message(goal.action), heightmap, goal.drop_off, report)
        except DisturbedError:
            result.disturbed = True
            raise
        if outcome.refusal:
            self.get_logger().warning(f"The action failed: {outcome.refusal}")
        result.outcome = to_message(outcome)

    def _enter(self, goal: Any, result: Any, report: PhaseCallback) -> None:
        heightmap = from_optional(goal.heightmap)
        try:
            heightmap = heightmap and self._revalidate(heightmap)
            result.state = arm_state_message(self._motions.enter(np.array(goal.tool), heightmap, report))
        except DisturbedError:
            result.disturbed = True
            raise

    def _show(self, goal: Any, result: Any, report: PhaseCallback) -> None:
        if len(goal.tools) % 4 or len(goal.tools) > 4 * _MAX_SHOWN_POSES:
            raise RosRlError(
                f"The goal has {len(goal.tools)} numbers. Give four for each of up to {_MAX_SHOWN_POSES} poses."
            )
        try:
            heightmap, tools = self._revalidate(from_message(goal.heightmap)), np.reshape(goal.tools, (-1, 4))
            self._motions.show_gripper(tools, heightmap, lambda tool: self._observe(gripper_at=tool.tolist()), report)
        except DisturbedError:
            result.disturbed = True
            raise

    def _revalidate(self, heightmap: Heightmap) -> Heightmap:
        """Return the goal's heightmap with the obstacle map of a fresh frame. Raise DisturbedError if it is stale.

        A heightmap's age cannot be told from a camera's stamp. So it is stale unless a fresh one agrees with it.
        """
        if not (self._safety.look_again or np.isnan(heightmap.height_m).any()):
            return heightmap
        response = self._observe(tray=heightmap.workspace == self.settings.tray, glance=True)
        fresh = with_obstacles(from_message(response.heightmap), response.obstacles)
        check_not_too_tall(fresh, response.too_tall, self._safety)
        if self._safety.look_again:
            check_unchanged(heightmap, fresh)
        return replace(heightmap, obstacles=fresh.obstacles) if fresh.workspace == heightmap.workspace else heightmap

    def _park(self, goal: Any, result: Any, report: PhaseCallback) -> None:
        self._motions.park(report, goal.keep_grip)
        result.holding = self._motions.holding

    def _move(self, goal: Any, result: Any, report: PhaseCallback) -> None:
        try:
            self._motions.move(
                pose_from(goal.position_m, goal.quaternion), goal.load_radius_m, goal.table_load_m, report
            )
        except UnsafeMotionError:
            result.refused = True
            raise
