"""Any arm, commanded through a ros2_control trajectory controller."""

import math
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from action_msgs.msg import GoalStatus
from builtin_interfaces.msg import Duration
from control_msgs.action import FollowJointTrajectory
from control_msgs.msg import JointTolerance
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from ros_rl.conversions.stamps import stamp_fields
from ros_rl.conversions.topics import canonical_action
from ros_rl.core.arrays import Array
from ros_rl.core.check_result import CheckResult
from ros_rl.core.errors import ContactError, DeadlineError, MotionError
from ros_rl.core.protocols import Monitor
from ros_rl.core.streaming import STEP_PERIOD_S
from ros_rl.core.trajectory import Trajectory
from ros_rl.nodes.base import BaseNode
from ros_rl.nodes.drivers.base import MAY_BE_MOVING, Driver, Interlock
from ros_rl.nodes.drivers.efforts import EffortMonitor
from ros_rl.nodes.drivers.joints import JointStateMonitor
from ros_rl.nodes.drivers.setpoint import SetpointTracker
from ros_rl.nodes.drivers.trajectory_controller import ActiveControllerFinder
from ros_rl.nodes.drivers.wrench import ForceMonitor

_PATH_TOLERANCE_RAD = 0.15
_REST_WINDOW_S = 0.1
_REST_TOLERANCE_RAD = 0.001
_HOLD_S = 0.05  # The duration of the trajectory that stops a stream at the force limit.
_MAX_JITTER_S = 0.02  # A step that is late by up to this much does not delay the next.


class TrajectoryArm(Driver):
    """The `Arm` protocol. Trajectories go to the controller's action, and streamed steps to its topic."""

    _if_inactive = "Check the driver's log, and that the arm is powered and has no error."

    def __init__(self, node: BaseNode, joints: JointStateMonitor, interlock: Interlock) -> None:
        super().__init__(node, joints, interlock)
        self._controller = ActiveControllerFinder(node, self._if_inactive)
        self._goal_tolerance_rad = node.settings.robot.goal_tolerance_rad
        from_efforts = node.settings.robot.force_from == "efforts"
        self._wrench = EffortMonitor(node, joints) if from_efforts else ForceMonitor(node, joints)
        self.command_name = node.resolve_topic_name(canonical_action(node.settings.robot.trajectory_action))
        self._steps_end_s = -math.inf

    def check_readiness(self) -> list[CheckResult]:
        """Check the trajectory controller and the force limit."""
        return [self._controller.find(), self._wrench.check_readiness()]

    def abandon_goals(self) -> None:
        """Cancel every goal of the trajectory controller, such as one that a dead executor left running."""
        if self._controller.find().ready:  # a controller that is absent or inactive has none
            with suppress(DeadlineError):
                self._controller.client.cancel_all()

    def joints_rad(self) -> Array:
        """Return the measured joint angles, in chain order."""
        return self._joints.positions(self._joints.arm_names)

    def tare(self) -> None:
        """Take the current force on the tool as zero."""
        self._wrench.tare()

    def force_n(self) -> float:
        """Return how far the latest force on the tool is from the tare."""
        return self._wrench.force_n

    def follow(self, trajectory: Trajectory, force_limit_n: float = 0.0, monitor: Monitor | None = None) -> None:
        """Follow a trajectory, and return once the joint states show that the arm has arrived.

        Raises:
            ContactError: The force differed from the tare by more than `force_limit_n`, unless that is 0.
            MotionError: The controller rejected or aborted the goal, or the interlock tripped.
        """
        names = self._joints.arm_names
        steps_end_s = self._steps_end_s
        self._steps_end_s = -math.inf
        if math.isfinite(steps_end_s):  # a goal can overtake a step, which would then replace it
            self._node.wait(
                lambda: self._node.now_s >= steps_end_s, "the last step to end. Check the clock.", self._timeout_s
            )
        client = self._controller.client
        watchdog = self._make_watchdog(client.name, trajectory.duration_s, self._speed_scaling)
        check_force = self._wrench.limit(force_limit_n, client.cancel_now)

        def check_abort() -> None:
            watchdog()
            self._check_speed()
            check_force()
            if monitor:
                monitor(self._joints.latest(names))

        try:
            done = client.run(self._goal(trajectory), math.inf, check_abort)  # the watchdog holds the deadline
            check_abort()  # a stop or a collision explains a result better than its code does
        except ContactError:
            self._await_rest()
            raise
        # A goal that someone else cancelled also has error code 0.
        if done.status != GoalStatus.STATUS_SUCCEEDED or done.result.error_code:
            raise MotionError(
                f"'{client.name}' ended with status {done.status} and error code {done.result.error_code} "
                f"({done.result.error_string or 'no reason given'}). Check what stopped the arm."
            )
        self._node.wait(
            lambda: np.abs(self._joints.latest(names) - trajectory.positions_rad[-1]).max() <= self._goal_tolerance_rad,
            f"'{self._joints.topic}' to show the position that the controller says it reached. Check the arm's driver.",
            self._timeout_s,
        )

    def open_stream(self, force_limit_n: float) -> Callable[[Trajectory], None]:
        """Return a function that sends one streamed step, which replaces the last.

        The force limit acts between steps too.
        """
        node = self._node
        names = self._joints.arm_names
        sent_s = -math.inf
        publisher = self._controller.publisher()
        setpoint = SetpointTracker()
        publish_lock = threading.Lock()  # So that no step follows the hold, which the spin thread sends.

        def hold() -> None:
            current_rad = self._joints.latest(names)[None]
            with publish_lock:
                publisher.publish(self._message(Trajectory(np.array([_HOLD_S]), current_rad, 0 * current_rad)))

        check_force = self._wrench.limit(force_limit_n, hold)

        def check_abort() -> None:
            setpoint.advance(node.now_s, self._speed_scaling())
            self._check_speed()
            check_force()

        def send(step: Trajectory) -> None:
            nonlocal sent_s
            try:
                self._await_step_due(
                    publisher.topic_name, sent_s, step.positions_rad[0], lags=False, check_abort=check_abort
                )
                message = self._message(setpoint.join(step, self._joints.latest(names)))
                with publish_lock:
                    check_force()
                    publisher.publish(message)
            except ContactError:
                self._await_rest()
                raise
            self._steps_end_s = node.now_s + step.duration_s
            sent_s = max(sent_s + STEP_PERIOD_S, node.now_s - _MAX_JITTER_S)  # so that lateness does not add up

        return send

    def _speed_scaling(self) -> float:
        """Return the rate, from 0 to 1, at which a trajectory's time passes."""
        return 1.0

    def _check_speed(self) -> None:
        """Raise MotionError if the arm is slowed in a way that would take it off its path."""

    def _await_rest(self) -> None:
        names = self._joints.arm_names
        awaited = f"the arm to stop at the force limit. {MAY_BE_MOVING}"
        since_s = self._joints.latest_stamp_s(names[0])
        self._node.wait(
            lambda: self._joints.at_rest(names, _REST_WINDOW_S, _REST_TOLERANCE_RAD, since_s), awaited, self._timeout_s
        )

    def _message(self, trajectory: Trajectory) -> Any:
        """Return a JointTrajectory with stamp 0, which means "now", so that no clocks need agree."""
        columns = trajectory.times_s.tolist(), trajectory.positions_rad.tolist(), trajectory.velocities_rad_s.tolist()
        points = [
            JointTrajectoryPoint(positions=position, velocities=speed, time_from_start=Duration(**stamp_fields(time_s)))
            for time_s, position, speed in zip(*columns, strict=True)
        ]
        return JointTrajectory(joint_names=list(self._joints.arm_names), points=points)

    def _goal(self, trajectory: Trajectory) -> Any:
        names = self._joints.arm_names
        goal = FollowJointTrajectory.Goal(trajectory=self._message(trajectory))
        goal.path_tolerance = [JointTolerance(name=name, position=_PATH_TOLERANCE_RAD) for name in names]
        goal.goal_tolerance = [JointTolerance(name=name, position=self._goal_tolerance_rad) for name in names]
        goal.goal_time_tolerance = Duration(sec=1)
        return goal
