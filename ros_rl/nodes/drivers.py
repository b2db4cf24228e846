"""The Arm and Gripper protocols over ros2_control's actions and joint states."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from action_msgs.msg import GoalStatus
from builtin_interfaces.msg import Duration
from control_msgs.action import FollowJointTrajectory, GripperCommand
from control_msgs.msg import JointTolerance
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import JointState
from trajectory_msgs.msg import JointTrajectoryPoint

from ros_rl.core.arrays import Array
from ros_rl.core.errors import CancelledError, DeadlineError, MotionError
from ros_rl.core.trajectory import Trajectory
from ros_rl.nodes.base import BaseNode
from ros_rl.nodes.clients import Goals
from ros_rl.robots import gripper
from ros_rl.robots.ur import JOINT_NAMES
from ros_rl.wire.stamps import seconds, stamp_fields

_FRESH_S = 1.0
_ARRIVED_RAD = 0.01  # the UR driver's own 0.1 rad is 8 cm at full reach
_STILL_S, _STILL_RAD = 0.1, 0.005
_GRIPPER_TRAVEL_S = 3.0
_GRIP_EFFORT_N = 40.0


class Joints:
    """Joint states by name: they come in any order, and some in messages of their own."""

    def __init__(self, node: BaseNode) -> None:
        self._node, self._timeout_s = node, node.settings.robot.timeout_s
        self._history: dict[str, deque[tuple[float, float]]] = {
            name: deque(maxlen=256) for name in (*JOINT_NAMES, gripper.JOINT_NAME)
        }
        self._heard_at = time.monotonic()
        self.cancelled = threading.Event()
        self._topic = node.create_subscription(
            JointState, "joint_states", self._hear, qos_profile_sensor_data
        ).topic_name

    def positions(self, names: Sequence[str], timeout_s: float | None = None) -> Array:
        """Waits until all are fresh."""

        def stale() -> list[str]:
            oldest_s = self._now_s() - _FRESH_S
            return [name for name in names if not self._history[name] or self._history[name][-1][0] < oldest_s]

        self._node.wait(
            lambda: not stale(),
            lambda: (
                f"fresh states of {', '.join(stale())} on '{self._topic}'. Check the driver, and that clocks agree."
            ),
            timeout_s or self._timeout_s,
        )
        return self.latest(names)

    def latest(self, names: Sequence[str]) -> Array:
        return np.array([self._history[name][-1][1] if self._history[name] else math.nan for name in names])

    def at_rest(self, name: str) -> bool:
        """Judged by position over a window, since the Robotiq driver reports no velocity."""
        history = list(self._history[name])
        for stamp_s, position in reversed(history):
            if abs(position - history[-1][1]) > _STILL_RAD:
                break
            if history[-1][0] - stamp_s >= _STILL_S:
                return True
        return False

    def watchdog(self, goals: Goals, duration_s: float) -> Callable[[], None]:
        """Raises on a cancellation, on silence (by the monotonic clock), and on lateness (by ROS time)."""
        began, due_s = time.monotonic(), self._now_s() + duration_s + self._timeout_s
        unsure = "The goal was cancelled, but the arm may still be moving; check it before going on."

        def watch() -> None:
            if self.cancelled.is_set():
                raise CancelledError("The action was cancelled; the arm holds where it is.")
            if time.monotonic() > max(self._heard_at, began) + self._timeout_s:
                raise DeadlineError(f"'{self._topic}' fell silent during a motion. {unsure}")
            if self._now_s() > due_s:
                raise DeadlineError(f"'{goals.name}' did not finish within {self._timeout_s:g} s of its time. {unsure}")

        return watch

    def _now_s(self) -> float:
        return float(self._node.get_clock().now().nanoseconds * 1e-9)

    def _hear(self, message: Any) -> None:
        self._heard_at = time.monotonic()
        for name, position in zip(message.name, message.position, strict=False):
            if name in self._history and math.isfinite(position):
                self._history[name].append((seconds(message.header.stamp), position))


class RosArm:
    def __init__(self, node: BaseNode, joints: Joints) -> None:
        self._node, self._joints, robot = node, joints, node.settings.robot
        advice = "Check that this controller is the active one, and that the External Control program is playing."
        self.goals = Goals(node, FollowJointTrajectory, robot.trajectory_action, robot.timeout_s, advice)

    def joints_rad(self) -> Array:
        return self._joints.positions(JOINT_NAMES)

    def follow(self, trajectory: Trajectory) -> None:
        goal = FollowJointTrajectory.Goal()  # its stamp stays 0, "now", so that no clocks need agree
        goal.trajectory.joint_names = list(JOINT_NAMES)
        goal.trajectory.points = [
            JointTrajectoryPoint(positions=position, velocities=speed, time_from_start=Duration(**stamp_fields(time_s)))
            for time_s, position, speed in zip(
                trajectory.times_s.tolist(),
                trajectory.positions_rad.tolist(),
                trajectory.velocities_rad_s.tolist(),
                strict=True,
            )
        ]
        goal.goal_tolerance = [JointTolerance(name=name, position=_ARRIVED_RAD) for name in JOINT_NAMES]
        goal.goal_time_tolerance = Duration(sec=1)
        done = self.goals.run(goal, math.inf, self._joints.watchdog(self.goals, trajectory.duration_s))
        # A goal that someone else cancelled also has error code 0.
        if done.status != GoalStatus.STATUS_SUCCEEDED or done.result.error_code:
            raise MotionError(
                f"'{self.goals.name}' ended with status {done.status} and error code {done.result.error_code} "
                f"({done.result.error_string or 'no reason given'}). Check what stopped the arm."
            )
        self._node.wait(
            lambda: np.abs(self._joints.latest(JOINT_NAMES) - trajectory.positions_rad[-1]).max() <= _ARRIVED_RAD,
            "the joints to show the position that the controller says it reached. Check the arm's driver.",
            self._node.settings.robot.timeout_s,
        )


class RosGripper:
    def __init__(self, node: BaseNode, joints: Joints) -> None:
        self._node, self._joints, robot = node, joints, node.settings.robot
        advice = "Check that the gripper is activated and its controller is active."
        self.goals = Goals(node, GripperCommand, robot.gripper_action, robot.timeout_s, advice)

    def gap_m(self) -> float:
        return gripper.gap_from_knuckle_m(self._joints.positions([gripper.JOINT_NAME])[0])

    def move(self, gap_m: float) -> None:
        goal = GripperCommand.Goal()
        goal.command.position, goal.command.max_effort = gripper.knuckle_from_gap_rad(gap_m), _GRIP_EFFORT_N
        done = self.goals.run(goal, math.inf, self._joints.watchdog(self.goals, _GRIPPER_TRAVEL_S))
        # A good grasp is a stall, which some configurations report as an abort, and while the fingers still move.
        if done.result.stalled:
            what = "the fingers to come to rest. Check the gripper."
            self._node.wait(lambda: self._joints.at_rest(gripper.JOINT_NAME), what, self._node.settings.robot.timeout_s)
        elif done.status != GoalStatus.STATUS_SUCCEEDED:
            raise MotionError(f"'{self.goals.name}' ended with status {done.status}. Check the gripper.")
