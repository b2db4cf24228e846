"""A UR arm, through ros2_control's trajectory action and the driver's status topics."""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from action_msgs.msg import GoalStatus
from builtin_interfaces.msg import Duration
from control_msgs.action import FollowJointTrajectory
from control_msgs.msg import JointTolerance
from rclpy.qos import qos_profile_sensor_data
from std_msgs.msg import Bool, Float64
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint
from ur_dashboard_msgs.msg import RobotMode, SafetyMode

from ros_rl.core.arrays import Array
from ros_rl.core.errors import ContactError, DeadlineError, MotionError
from ros_rl.core.findings import Finding
from ros_rl.core.streaming import PERIOD_S
from ros_rl.core.trajectory import Trajectory
from ros_rl.nodes.base import BaseNode, latched
from ros_rl.nodes.clients import Goals
from ros_rl.nodes.drivers.base import UNSURE, Driver, Interlock
from ros_rl.nodes.drivers.joints import Joints
from ros_rl.nodes.drivers.wrench import Wrench
from ros_rl.wire.stamps import stamp_fields
from ros_rl.wire.topics import trajectory_topic

_ARRIVED_RAD, _ON_PATH_RAD = 0.01, 0.15  # the driver's own 0.1 rad at the goal is 8 cm at full reach
_STILL_S, _STILL_RAD, _HOLD_S, _JITTER_S = 0.1, 0.001, 0.05, 0.02
_STATUS = {"safety_mode": SafetyMode, "robot_mode": RobotMode, "robot_program_running": Bool}


class UrArm(Driver):
    def __init__(self, node: BaseNode, joints: Joints, interlock: Interlock) -> None:
        super().__init__(node, joints, interlock)
        robot = node.settings.robot
        advice = "Check that this controller is the active one, and that the External Control program is playing."
        self._goals = Goals(node, FollowJointTrajectory, robot.trajectory_action, robot.timeout_s, advice)
        self.command_name, self._wrench = self._goals.name, Wrench(node, joints)
        self._steps: Any = None  # their publisher, from the first stream on
        self._steps_end_s = -math.inf
        self._status: dict[str, Any] = {}
        self._speed = 1.0
        if robot.status_controller:  # these are sent only when they change, so their age says nothing
            for name, kind in _STATUS.items():
                node.create_subscription(
                    kind, f"{robot.status_controller}/{name}", partial(self._hear, name), latched(10)
                )
        if robot.speed_scaling_topic:
            node.create_subscription(Float64, robot.speed_scaling_topic, self._hear_speed, qos_profile_sensor_data)

    def findings(self) -> list[Finding]:
        node, controller = self._node, self._node.settings.robot.status_controller
        served = node.within(self._goals.is_ready, self._timeout_s)
        absent = "is not served. Start the driver, or correct robot.trajectory_action."
        findings = [Finding("controller", served, f"'{self.command_name}' {'is served.' if served else absent}")]
        if controller and not node.within(lambda: len(self._status) == len(_STATUS), self._timeout_s):
            unheard = ", ".join(name for name in _STATUS if name not in self._status)
            message = f"'{controller}' has not sent {unheard}. Start the driver, or correct robot.status_controller."
            findings.append(Finding("robot state", False, message))
        else:
            fine = f"Running, at {self._speed:.0%} speed." if controller else "Not watched, as for mock hardware."
            findings.append(Finding("robot state", not self._hindrance(), self._hindrance() or fine))
        return [*findings, self._wrench.finding()]

    def abandon_goals(self) -> None:
        with suppress(DeadlineError):  # a driver that is not up yet has none
            self._goals.cancel_all()

    def joints_rad(self) -> Array:
        return self._joints.positions(self._joints.arm_names)

    def tare(self) -> None:
        self._wrench.tare()

    def follow(self, trajectory: Trajectory, force_limit_n: float = 0.0) -> None:
        names, free_s, self._steps_end_s = self._joints.arm_names, self._steps_end_s, -math.inf
        if math.isfinite(free_s):  # a goal can overtake a step, which would then replace it
            self._node.wait(
                lambda: self._node.now_s >= free_s, "the last step to end. Check the clock.", self._timeout_s
            )
        on_time = self._watchdog(self.command_name, trajectory.duration_s, lambda: self._speed)
        gently = self._wrench.limit(force_limit_n)

        def watch() -> None:
            on_time()
            gently()

        try:
            done = self._goals.run(self._goal(trajectory), math.inf, watch)
            watch()  # a stop or a collision explains a result better than its code does
        except ContactError:
            self._await_rest()
            raise
        # A goal that someone else cancelled also has error code 0.
        if done.status != GoalStatus.STATUS_SUCCEEDED or done.result.error_code:
            raise MotionError(
                f"'{self.command_name}' ended with status {done.status} and error code {done.result.error_code} "
                f"({done.result.error_string or 'no reason given'}). Check what stopped the arm."
            )
        self._node.wait(
            lambda: np.abs(self._joints.latest(names) - trajectory.positions_rad[-1]).max() <= _ARRIVED_RAD,
            f"'{self._joints.topic}' to show the position that the controller says it reached. Check the arm's driver.",
            self._timeout_s,
        )

    def open_stream(self, force_limit_n: float) -> Callable[[Trajectory], None]:
        """On the controller's topic, where a new trajectory takes over from the last. The force limit needs no step."""
        node, names, sent_s = self._node, self._joints.arm_names, -math.inf
        topic = trajectory_topic(node.settings.robot.trajectory_action)
        self._steps = self._steps or node.on_spinner(lambda: node.create_publisher(JointTrajectory, topic, 10))
        node.wait(self._steps.get_subscription_count, f"the controller to subscribe to '{topic}'.", self._timeout_s)

        def hold() -> None:
            here_rad = self._joints.latest(names)[None]
            self._steps.publish(self._message(Trajectory(np.array([_HOLD_S]), here_rad, 0 * here_rad)))

        gently = self._wrench.limit(force_limit_n, hold)

        def send(step: Trajectory) -> None:
            nonlocal sent_s
            try:
                self._await_turn(topic, sent_s, step.positions_rad[0], False, gently)
            except ContactError:
                self._await_rest()
                raise
            self._steps_end_s = node.now_s + step.duration_s
            sent_s = max(sent_s + PERIOD_S, node.now_s - _JITTER_S)  # so that lateness does not add up
            self._steps.publish(self._message(step.without_start()))

        return send

    def _await_rest(self) -> None:
        names, what = self._joints.arm_names, f"the arm to stop at the force limit. {UNSURE}"
        since_s = self._joints.latest_stamp_s(names[0])
        self._node.wait(lambda: self._joints.at_rest(names, _STILL_S, _STILL_RAD, since_s), what, self._timeout_s)

    def _message(self, trajectory: Trajectory) -> Any:
        """Its stamp stays 0, "now", so that no clocks need agree."""
        columns = trajectory.times_s.tolist(), trajectory.positions_rad.tolist(), trajectory.velocities_rad_s.tolist()
        points = [
            JointTrajectoryPoint(positions=position, velocities=speed, time_from_start=Duration(**stamp_fields(time_s)))
            for time_s, position, speed in zip(*columns, strict=True)
        ]
        return JointTrajectory(joint_names=list(self._joints.arm_names), points=points)

    def _goal(self, trajectory: Trajectory) -> Any:
        names, goal = self._joints.arm_names, FollowJointTrajectory.Goal(trajectory=self._message(trajectory))
        goal.path_tolerance = [JointTolerance(name=name, position=_ON_PATH_RAD) for name in names]
        goal.goal_tolerance = [JointTolerance(name=name, position=_ARRIVED_RAD) for name in names]
        goal.goal_time_tolerance = Duration(sec=1)
        return goal

    def _hindrance(self) -> str:
        safety, robot, program = (self._status.get(name) for name in _STATUS)
        if safety and safety.mode not in (SafetyMode.NORMAL, SafetyMode.REDUCED):
            return f"The arm's safety mode is {_mode_name(safety)}. Remove the cause, and clear it on the pendant."
        if robot and robot.mode != RobotMode.RUNNING:
            return f"The arm's mode is {_mode_name(robot)}. Power it on and release its brakes."
        return "The External Control program has stopped. Play it again." if program and not program.data else ""

    def _hear(self, name: str, message: Any) -> None:
        self._status[name] = message
        if hindrance := self._hindrance():
            self._interlock.trip(hindrance)

    def _hear_speed(self, percent: Any) -> None:
        if math.isfinite(percent.data):
            self._speed = min(max(percent.data / 100, 0.0), 1.0)


def _mode_name(message: Any) -> str:
    names = (name for name in dir(message) if name.isupper() and getattr(message, name) == message.mode)
    return next(names, str(message.mode))
