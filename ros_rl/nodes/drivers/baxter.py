"""One of Baxter's arms, through baxter_bridge, which has topics and no actions."""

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
from ros_rl.core.trajectory import SETTLED_RAD_S, Trajectory
from ros_rl.nodes.base import BaseNode
from ros_rl.nodes.drivers.base import UNSURE, Driver, Interlock
from ros_rl.nodes.drivers.baxter_bridge import Bridge
from ros_rl.nodes.drivers.joints import Joints
from ros_rl.nodes.drivers.wrench import Wrench
from ros_rl.robots.baxter import BaxterKinematics

_PERIOD_S = 0.01  # the rate at which Baxter's SDK streams positions
_COMMAND_TIMEOUT_S = 0.2
_ARRIVED_RAD = 0.0087  # the SDK's half a degree
_OFF_PATH_RAD = 0.15  # how far a joint may stray, beyond its lag
_STILL_S = 0.2
_STILL_RAD = 0.0004 + SETTLED_RAD_S * _STILL_S  # one count of an encoder is allowed for
_SPEED_RESERVE = 1.3  # lets the arm catch up with its commands
_LONGEST_STEP_S = 0.06
_FRESH_S = 1.0
_CONNECT_S = 1.0  # for the robot to connect to a topic that the bridge has just opened


class BaxterArm(Driver):
    """Commands positions only in position mode, since the bridge would turn raw positions into velocities."""

    def __init__(self, node: BaseNode, joints: Joints, interlock: Interlock, bridge: Bridge) -> None:
        super().__init__(node, joints, interlock)
        robot, self._bridge = node.settings.robot, bridge
        limb = f"robot/limb/{robot.side}"
        self._command_topic = f"{limb}/joint_command"
        self.command_name = node.resolve_topic_name(self._command_topic)
        speed_ratio = min(_SPEED_RESERVE * robot.joint_speed_rad_s / min(BaxterKinematics.speed_limits_rad_s), 1.0)
        self._limits = {f"{limb}/set_speed_ratio": speed_ratio, f"{limb}/joint_command_timeout": _COMMAND_TIMEOUT_S}
        self._limit_publishers: dict[str, Any] = {}
        # Any other topic is taken for that of an added force-torque sensor.
        kind = EndpointState if robot.wrench_topic.endswith("endpoint_state") else WrenchStamped
        self._wrench = Wrench(node, joints, kind)
        self._state: Any = None
        self._heard_at, self._armed = -math.inf, False
        self._over_force_limit = False
        self._leg: Trajectory | None = None
        self._elapsed_s = self._streamed_s = 0.0  # of the leg; and ROS time at the last command
        self._commands: Any = None
        node.create_subscription(AssemblyState, "robot/state", self._hear, qos_profile_sensor_data)
        self._timer = node.create_timer(_PERIOD_S, self._stream, autostart=False)

    def findings(self) -> list[CheckResult]:
        if not self._node.within(lambda: time.monotonic() < self._heard_at + _FRESH_S, self._timeout_s):
            return [CheckResult("robot state", False, "Nothing comes on 'robot/state'. Start baxter_bridge.")]
        fine = "Its motors are on." if self._state.enabled else "Its motors are off; enabling switches them on."
        state = CheckResult("robot state", not self._hindrance(), self._hindrance() or fine)
        return [state, self._bridge.finding(self._limits), self._wrench.finding()]

    def prepare(self) -> None:
        bridge, self._armed = self._bridge, False
        self._commands = bridge.publisher(JointCommand, self._command_topic)
        self._limit_publishers = {topic: bridge.publisher(Float64, topic) for topic in self._limits}
        enable = bridge.publisher(Bool, "robot/set_super_enable")
        # The robot does not acknowledge its limits, so they are repeated for as long as a connection may take.
        connected_at = time.monotonic() + min(_CONNECT_S, self._timeout_s / 2)
        bridge.repeat(self._send_limits, lambda: time.monotonic() > connected_at, "the speed limit to be sent.")
        what = "Baxter to enable its motors. Check its emergency stop."
        bridge.repeat(lambda: enable.publish(Bool(data=True)), lambda: self._state.enabled, what)
        self._armed = True

    def joints_rad(self) -> Array:
        return self._joints.positions(self._joints.arm_names)

    def tare(self) -> None:
        self._wrench.tare()

    def follow(self, trajectory: Trajectory, force_limit_n: float = 0.0) -> None:
        """The arm lags and would cut the path's corners, so it is waited for at each."""
        self._interlock.check()
        check_force, arrived = self._begin_motion(force_limit_n), False
        try:
            for leg in trajectory.legs():
                self._follow_leg(leg, check_force)
            arrived = True
        except ContactError:
            self._hold_and_await_rest()
            raise
        finally:
            self._node.on_spinner(lambda: self._stop(hold=not arrived))

    def open_stream(self, force_limit_n: float) -> Callable[[Trajectory], None]:
        """Each step ends at rest, and its end is commanded until the next. A silent process lets the command lapse."""
        check_force, sent_s = self._begin_motion(force_limit_n), -math.inf

        def send(step: Trajectory) -> None:
            nonlocal sent_s
            try:
                self._await_turn(self.command_name, sent_s, step.positions_rad[0], True, check_force)
            except ContactError:
                self._hold_and_await_rest()
                raise
            sent_s = self._node.now_s
            self._node.on_spinner(lambda: self._begin(step))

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
        self._node.on_spinner(lambda: self._stop(hold=True))
        names, what = self._joints.arm_names, f"the arm to stop at the force limit. {UNSURE}"
        since_s = self._joints.latest_stamp_s(names[0])
        self._node.wait(lambda: self._joints.at_rest(names, _STILL_S, _STILL_RAD, since_s), what, self._timeout_s)

    def _follow_leg(self, leg: Trajectory, check_force: Callable[[], None]) -> None:
        names, lag_s = self._joints.arm_names, BaxterKinematics.lag_s
        watch = self._watchdog(self.command_name, leg.duration_s + 6 * lag_s)
        allowed_rad = _OFF_PATH_RAD + 1.5 * lag_s * float(np.abs(leg.velocities_rad_s).max())
        self._node.on_spinner(lambda: self._begin(leg))

        def arrived() -> bool:
            watch()
            check_force()
            elapsed_s = self._elapsed_s
            off_rad = np.abs(self._joints.latest(names) - leg.at(elapsed_s))
            if off_rad.max() > allowed_rad:
                raise MotionError(
                    f"{names[off_rad.argmax()]} is {off_rad.max():.2f} rad off its path. Check what holds it."
                )
            there = elapsed_s >= leg.duration_s and off_rad.max() < _ARRIVED_RAD
            return there and self._joints.at_rest(names, _STILL_S, _STILL_RAD)

        self._node.wait(arrived, "", math.inf)

    def _begin(self, leg: Trajectory) -> None:
        if not self._over_force_limit:  # the limit may have been passed since the worker last checked
            self._leg, self._elapsed_s, self._streamed_s = leg, 0.0, self._node.now_s
            self._timer.reset()

    def _stream(self) -> None:
        """After a hitch the path goes on from where it was. Jumping ahead would leave the path that was checked."""
        if self._leg and not self._interlock.reason:
            passed_s, self._streamed_s = (now_s := self._node.now_s) - self._streamed_s, now_s
            self._elapsed_s += min(max(passed_s, 0.0), _LONGEST_STEP_S)
            self._command(self._leg.at(self._elapsed_s))
        elif self._leg:
            self._stop(hold=True)

    def _stop(self, hold: bool) -> None:
        self._timer.cancel()
        if (
            hold
            and self._leg
            and time.monotonic() < self._joints.heard_at + _COMMAND_TIMEOUT_S
            and not self._joints.rival
        ):
            self._command(self._joints.latest(self._joints.arm_names))  # or it would go on to the last command
        self._leg = None

    def _command(self, joints_rad: Array) -> None:
        names = list(self._joints.arm_names)
        self._commands.publish(JointCommand(mode=JointCommand.POSITION_MODE, command=joints_rad.tolist(), names=names))

    def _hindrance(self) -> str:
        if self._state.stopped or self._state.error:
            return "Baxter is stopped, or has an error. Remove the cause, then reset it on robot/set_super_reset."
        return ""

    def _hear(self, state: Any) -> None:
        self._state, self._heard_at = state, time.monotonic()
        if self._hindrance() or (self._armed and not state.enabled):
            self._armed = False
            self._interlock.trip(self._hindrance() or "Baxter's motors were switched off.")
