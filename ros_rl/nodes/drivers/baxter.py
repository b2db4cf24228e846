"""One of Baxter's arms, commanded through baxter_bridge, which has topics and no actions."""

import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from baxter_core_msgs.msg import AssemblyState, EndpointState, JointCommand
from geometry_msgs.msg import WrenchStamped
from rclpy.qos import qos_profile_sensor_data
from std_msgs.msg import Bool, Float64

from ros_rl.core.arrays import Array
from ros_rl.core.check_result import CheckResult
from ros_rl.core.errors import ContactError, MotionError
from ros_rl.core.protocols import Monitor
from ros_rl.core.trajectory import SETTLED_RAD_S, Trajectory
from ros_rl.nodes.base import BaseNode
from ros_rl.nodes.drivers.base import MAY_BE_MOVING, Driver, Interlock
from ros_rl.nodes.drivers.baxter_bridge import BaxterBridge
from ros_rl.nodes.drivers.joints import JointStateMonitor
from ros_rl.nodes.drivers.wrench import ForceMonitor
from ros_rl.robots.baxter import BaxterKinematics

_COMMAND_PERIOD_S = 0.01  # Baxter's SDK streams positions at this rate.
_COMMAND_TIMEOUT_S = 0.2  # The robot stops if a command is not repeated within this time.
_GOAL_TOLERANCE_RAD = 0.0087  # Half a degree, as in the SDK.
_PATH_TOLERANCE_RAD = 0.15  # How far a joint may deviate, beyond its lag.
_REST_WINDOW_S = 0.2
_REST_TOLERANCE_RAD = 0.0004 + SETTLED_RAD_S * _REST_WINDOW_S  # This allows for one encoder count.
_SPEED_MARGIN = 1.3  # Lets the arm catch up with its commands.
_MAX_STEP_S = 0.06  # The most that the setpoint advances between two commands.
_MAX_AGE_S = 1.0
_CONNECT_S = 1.0  # For the robot to connect to a topic that the bridge has just opened.


class BaxterArm(Driver):
    """The `Arm` protocol for Baxter, which streams a trajectory as joint position commands.

    It uses only position mode, since the bridge would turn raw positions into velocities.
    """

    def __init__(self, node: BaseNode, joints: JointStateMonitor, interlock: Interlock, bridge: BaxterBridge) -> None:
        super().__init__(node, joints, interlock)
        robot = node.settings.robot
        self._bridge = bridge
        limb = f"robot/limb/{robot.side}"
        self._command_topic = f"{limb}/joint_command"
        self.command_name = node.resolve_topic_name(self._command_topic)
        speed_ratio = min(_SPEED_MARGIN * robot.joint_speed_rad_s / min(BaxterKinematics.speed_limits_rad_s), 1.0)
        self._limits = {f"{limb}/set_speed_ratio": speed_ratio, f"{limb}/joint_command_timeout": _COMMAND_TIMEOUT_S}
        self._limit_publishers: dict[str, Any] = {}
        # Any other topic is taken for that of an added force-torque sensor.
        msg_type = EndpointState if robot.wrench_topic.endswith("endpoint_state") else WrenchStamped
        self._wrench = ForceMonitor(node, joints, msg_type)
        self._state: Any = None
        self._received_at = -math.inf
        self._armed = False  # Whether we switched the motors on, and so expect them to stay on.
        self._over_force_limit = False
        self._segment: Trajectory | None = None
        self._elapsed_s = 0.0  # The setpoint's time within the segment.
        self._commanded_s = 0.0  # The ROS time of the last command.
        self._command_publisher: Any = None
        node.create_subscription(AssemblyState, "robot/state", self._on_state, qos_profile_sensor_data)
        self._timer = node.create_timer(_COMMAND_PERIOD_S, self._send_setpoint, autostart=False)

    def check_readiness(self) -> list[CheckResult]:
        """Check the robot's state, the bridge and the force limit."""
        if not self._node.try_wait(lambda: time.monotonic() < self._received_at + _MAX_AGE_S, self._timeout_s):
            return [CheckResult("robot state", False, "Nothing comes on 'robot/state'. Start baxter_bridge.")]
        motors = "Its motors are on." if self._state.enabled else "Its motors are off; enabling switches them on."
        state = CheckResult("robot state", not self._fault_reason(), self._fault_reason() or motors)
        return [state, self._bridge.check_readiness(self._limits), self._wrench.check_readiness()]

    def prepare(self) -> None:
        """Open the command topics, send the speed limit and the command timeout, and switch the motors on."""
        bridge = self._bridge
        self._armed = False
        self._command_publisher = bridge.publisher(JointCommand, self._command_topic)
        self._limit_publishers = {topic: bridge.publisher(Float64, topic) for topic in self._limits}
        enable = bridge.publisher(Bool, "robot/set_super_enable")
        # The robot does not acknowledge its limits, so they are repeated for as long as a connection may take.
        connected_at = time.monotonic() + min(_CONNECT_S, self._timeout_s / 2)
        bridge.repeat(self._send_limits, lambda: time.monotonic() > connected_at, "the speed limit to be sent.")
        awaited = "Baxter to enable its motors. Check its emergency stop."
        bridge.repeat(lambda: enable.publish(Bool(data=True)), lambda: self._state.enabled, awaited)
        self._armed = True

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
        """Follow a trajectory, and return once the arm has arrived.

        The arm lags and would cut the path's corners, so it is waited for at each.

        Raises:
            ContactError: The force differed from the tare by more than `force_limit_n`, unless that is 0; or
                under such a limit, the arm was kept off its path, since a jammed object can bend it with less force.
            MotionError: The arm left its path, or the interlock tripped.
        """
        self._interlock.check()
        check_force = self._begin_motion(force_limit_n)
        arrived = False

        def check_abort() -> None:
            check_force()
            if monitor:
                monitor(self._joints.latest(self._joints.arm_names))

        try:
            for segment in trajectory.legs():
                self._follow_segment(segment, check_abort, guarded=force_limit_n > 0)
            arrived = True
        except ContactError:
            self._hold_and_await_rest()
            raise
        finally:
            self._node.call_on_spin_thread(lambda: self._stop(hold=not arrived))

    def open_stream(self, force_limit_n: float) -> Callable[[Trajectory], None]:
        """Return a function that sends one streamed step, under the force limit.

        Each step ends at rest, and its end is commanded until the next one. If this process hangs, the command times
        out and the arm stops.
        """
        check_force = self._begin_motion(force_limit_n)
        sent_s = -math.inf

        def send(step: Trajectory) -> None:
            nonlocal sent_s
            try:
                self._await_step_due(
                    self.command_name, sent_s, step.positions_rad[0], lags=True, check_abort=check_force
                )
            except ContactError:
                self._hold_and_await_rest()
                raise
            sent_s = self._node.now_s
            self._node.call_on_spin_thread(lambda: self._start_segment(step))

        return send

    def _send_limits(self) -> None:
        for topic, publisher in self._limit_publishers.items():
            publisher.publish(Float64(data=self._limits[topic]))

    def _begin_motion(self, force_limit_n: float) -> Callable[[], None]:
        """Set the limits of a motion, and return the check that raises once the force has been over its limit."""

        def on_excess() -> None:
            self._over_force_limit = True
            self._stop(hold=True)

        self._send_limits()  # another program may have changed them
        self._wrench.limit(0.0)  # first, so that the last motion's limit cannot stop this one
        self._over_force_limit = False
        return self._wrench.limit(force_limit_n, on_excess)

    def _hold_and_await_rest(self) -> None:
        self._node.call_on_spin_thread(lambda: self._stop(hold=True))
        names = self._joints.arm_names
        awaited = f"the arm to stop at the force limit. {MAY_BE_MOVING}"
        since_s = self._joints.latest_stamp_s(names[0])
        self._node.wait(
            lambda: self._joints.at_rest(names, _REST_WINDOW_S, _REST_TOLERANCE_RAD, since_s), awaited, self._timeout_s
        )

    def _follow_segment(self, segment: Trajectory, check_force: Callable[[], None], guarded: bool) -> None:
        names, lag_s = self._joints.arm_names, BaxterKinematics.lag_s
        check_abort = self._make_watchdog(self.command_name, segment.duration_s + 6 * lag_s)
        allowed_rad = _PATH_TOLERANCE_RAD + 1.5 * lag_s * float(np.abs(segment.velocities_rad_s).max())
        overdue_s = self._node.now_s + segment.duration_s + 6 * lag_s + self._timeout_s / 2  # Before the watchdog.
        self._node.call_on_spin_thread(lambda: self._start_segment(segment))

        def arrived() -> bool:
            check_abort()
            check_force()
            elapsed_s = self._elapsed_s
            error_rad = np.abs(self._joints.latest(names) - segment.at(elapsed_s))
            blocked = self._node.now_s > overdue_s and elapsed_s >= segment.duration_s
            if guarded and (error_rad.max() > allowed_rad or (blocked and error_rad.max() >= _GOAL_TOLERANCE_RAD)):
                raise ContactError.deflected()
            if error_rad.max() > allowed_rad:
                raise MotionError(
                    f"{names[error_rad.argmax()]} is {error_rad.max():.2f} rad off its path. Check what holds it."
                )
            at_goal = elapsed_s >= segment.duration_s and error_rad.max() < _GOAL_TOLERANCE_RAD
            return at_goal and self._joints.at_rest(names, _REST_WINDOW_S, _REST_TOLERANCE_RAD)

        self._node.wait(arrived, "", math.inf)

    def _start_segment(self, segment: Trajectory) -> None:
        if not self._over_force_limit:  # the limit may have been passed since the worker last checked
            self._segment = segment
            self._elapsed_s = 0.0
            self._commanded_s = self._node.now_s
            self._timer.reset()

    def _send_setpoint(self) -> None:
        """Command the next setpoint.

        After a stall the path goes on from where it was, since jumping ahead would leave the path that was checked.
        """
        if self._segment and not self._interlock.reason:
            now_s = self._node.now_s
            passed_s = now_s - self._commanded_s
            self._commanded_s = now_s
            self._elapsed_s += min(max(passed_s, 0.0), _MAX_STEP_S)
            self._command(self._segment.at(self._elapsed_s))
        elif self._segment:
            self._stop(hold=True)

    def _stop(self, hold: bool) -> None:
        self._timer.cancel()
        if (
            hold
            and self._segment
            and time.monotonic() < self._joints.received_at + _COMMAND_TIMEOUT_S
            and not self._joints.source_conflict
        ):
            self._command(self._joints.latest(self._joints.arm_names))  # or it would go on to the last command
        self._segment = None

    def _command(self, joints_rad: Array) -> None:
        names = list(self._joints.arm_names)
        self._command_publisher.publish(
            JointCommand(mode=JointCommand.POSITION_MODE, command=joints_rad.tolist(), names=names)
        )

    def _fault_reason(self) -> str:
        if self._state.stopped or self._state.error:
            return "Baxter is stopped, or has an error. Remove the cause, then reset it on robot/set_super_reset."
        return ""

    def _on_state(self, state: Any) -> None:
        self._state = state
        self._received_at = time.monotonic()
        if self._fault_reason() or (self._armed and not state.enabled):
            self._armed = False
            self._interlock.trip(self._fault_reason() or "Baxter's motors were switched off.")
