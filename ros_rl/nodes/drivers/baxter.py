"""One of Baxter's arms and its electric gripper, through baxter_bridge, which has topics and no actions."""

import json
import math
import time
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np
from baxter_core_msgs.msg import AssemblyState, EndEffectorCommand, EndEffectorState, JointCommand
from rclpy.qos import qos_profile_sensor_data
from std_msgs.msg import Bool, Float64

from ros_rl.core.arrays import Array
from ros_rl.core.errors import DeadlineError, MotionError
from ros_rl.core.findings import Finding
from ros_rl.core.trajectory import SETTLED_RAD_S, Trajectory
from ros_rl.nodes.base import BaseNode
from ros_rl.nodes.drivers.base import Driver, Interlock
from ros_rl.nodes.drivers.joints import Joints, still
from ros_rl.robots.baxter import BaxterKinematics
from ros_rl.robots.gripper import GripperShape

_PERIOD_S, _COMMAND_TIMEOUT_S, _REPEAT_S = 0.01, 0.2, 0.1
_ARRIVED_RAD, _OFF_PATH_RAD = 0.0087, 0.15  # the SDK's half a degree; and how far it may stray, beyond its lag
_STILL_S, _ENCODER_RAD = 0.2, 0.0004
_SPEED_RESERVE, _LONGEST_STEP_S = 1.3, 0.06
_FRESH_S, _CALIBRATION_S, _STROKE_S, _STILL_PERCENT = 1.0, 5.0, 3.0, 1.0
_FULL_FORCE_N = 35.0
_YES = EndEffectorState.STATE_TRUE  # its flags have a third value, for unknown


class _Bridged(Driver):
    def _publisher(self, kind: Any, topic: str) -> Any:
        """Reliable, as the bridge is. It opens a topic some time after seeing it, and what comes sooner is lost."""
        node = self._node
        name = node.resolve_topic_name(topic)
        publisher = next((each for each in node.publishers if each.topic_name == name), None)
        publisher = publisher or node.on_spinner(lambda: node.create_publisher(kind, topic, 10))
        node.wait(
            publisher.get_subscription_count,
            f"the bridge to subscribe to '{name}'. Check that it runs.",
            self._timeout_s,
        )
        return publisher

    def _repeat(self, send: Callable[[], None], until: Callable[[], bool], what: str, timeout_s: float) -> None:
        deadline = time.monotonic() + timeout_s
        send()
        while not self._node.within(until, _REPEAT_S):
            if time.monotonic() > deadline:
                raise DeadlineError(f"Waited {timeout_s:g} s for {what}")
            send()


class BaxterArm(_Bridged):
    """Only ever in position mode: the bridge would turn raw positions into velocities."""

    def __init__(self, node: BaseNode, joints: Joints, interlock: Interlock) -> None:
        super().__init__(node, joints, interlock)
        self._limb = f"robot/limb/{node.settings.robot.side}"
        self.command_name = node.resolve_topic_name(f"{self._limb}/joint_command")
        self._state: Any = None
        self._heard_at, self._armed = -math.inf, False
        self._leg: Trajectory | None = None
        self._elapsed_s = self._streamed_s = 0.0  # of the leg; and ROS time at the last command
        self._commands: Any = None
        node.create_subscription(AssemblyState, "robot/state", self._hear, qos_profile_sensor_data)
        self._timer = node.create_timer(_PERIOD_S, self._stream, autostart=False)

    def findings(self) -> list[Finding]:
        if not self._node.within(lambda: time.monotonic() < self._heard_at + _FRESH_S, self._timeout_s):
            return [Finding("robot state", False, "Nothing comes on 'robot/state'. Start baxter_bridge.")]
        fine = "Its motors are on." if self._state.enabled else "Its motors are off; enabling switches them on."
        return [Finding("robot state", not self._hindrance(), self._hindrance() or fine)]

    def prepare(self) -> None:
        self._armed, self._commands = False, self._publisher(JointCommand, self.command_name)
        speed_rad_s = _SPEED_RESERVE * self._node.settings.robot.joint_speed_rad_s
        ratio = min(speed_rad_s / min(BaxterKinematics.speed_limits_rad_s), 1.0)
        self._publisher(Float64, f"{self._limb}/set_speed_ratio").publish(Float64(data=ratio))
        self._publisher(Float64, f"{self._limb}/joint_command_timeout").publish(Float64(data=_COMMAND_TIMEOUT_S))
        enable = self._publisher(Bool, "robot/set_super_enable")
        what = "Baxter to enable its motors. Check its emergency stop."
        self._repeat(lambda: enable.publish(Bool(data=True)), lambda: self._state.enabled, what, self._timeout_s)
        self._armed = True

    def joints_rad(self) -> Array:
        return self._joints.positions(self._joints.arm_names)

    def tare(self) -> None:
        """The bridge has no WrenchStamped."""

    def follow(self, trajectory: Trajectory, force_limit_n: float = 0.0) -> None:
        """It lags, and would cut the corners, so it is waited for at each. The bridge has no WrenchStamped."""
        self._interlock.check()
        arrived = False
        try:
            for leg in trajectory.legs():
                self._follow_leg(leg)
            arrived = True
        finally:
            self._node.on_spinner(lambda: self._stop(hold=not arrived))

    def open_stream(self, force_limit_n: float) -> Callable[[Trajectory], None]:
        """Each step ends at rest, and its end is commanded until the next. A silent process lets the command lapse."""
        sent_s = -math.inf

        def send(step: Trajectory) -> None:
            nonlocal sent_s
            self._await_turn(self.command_name, sent_s, step.positions_rad[0], True, lambda: None)
            sent_s = self._node.now_s
            self._node.on_spinner(lambda: self._begin(step))

        return send

    def _follow_leg(self, leg: Trajectory) -> None:
        names, lag_s = self._joints.arm_names, BaxterKinematics.lag_s
        watch = self._watchdog(self.command_name, leg.duration_s + 6 * lag_s)
        allowed_rad = _OFF_PATH_RAD + 1.5 * lag_s * float(np.abs(leg.velocities_rad_s).max())
        self._node.on_spinner(lambda: self._begin(leg))

        def arrived() -> bool:
            watch()
            elapsed_s = self._elapsed_s
            off_rad = np.abs(self._joints.latest(names) - leg.at(elapsed_s))
            if off_rad.max() > allowed_rad:
                raise MotionError(
                    f"{names[off_rad.argmax()]} is {off_rad.max():.2f} rad off its path. Check what holds it."
                )
            within_rad = _ENCODER_RAD + SETTLED_RAD_S * _STILL_S
            there = elapsed_s >= leg.duration_s and off_rad.max() < _ARRIVED_RAD
            return there and self._joints.at_rest(names, _STILL_S, within_rad)

        self._node.wait(arrived, "", math.inf)

    def _begin(self, leg: Trajectory) -> None:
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


class BaxterGripper(_Bridged):
    def __init__(self, node: BaseNode, joints: Joints, interlock: Interlock) -> None:
        super().__init__(node, joints, interlock)
        self._prefix = f"robot/end_effector/{node.settings.robot.side}_gripper"
        self._shape, self._sequence = GripperShape.of(node.settings.gripper), 0
        self._state: Any = None
        self._heard_at = -math.inf
        self._readings: deque[tuple[float, float]] = deque(maxlen=256)
        node.create_subscription(EndEffectorState, f"{self._prefix}/state", self._hear, qos_profile_sensor_data)

    def findings(self) -> list[Finding]:
        try:
            gap_m = self.gap_m()
        except DeadlineError as error:
            return [Finding("gripper", False, str(error))]
        if self._state.error == _YES:
            return [Finding("gripper", False, "It reports an error. Send it `reset`, or restart the robot.")]
        calibrated = self._state.calibrated == _YES
        return [
            Finding("gripper", True, f"It is {gap_m * 1000:.0f} mm open." if calibrated else "Enabling calibrates it.")
        ]

    def prepare(self) -> None:
        if self._state.calibrated != _YES:
            self._send("calibrate")
            self._node.wait(
                lambda: self._state.calibrated == self._state.ready == _YES,
                "the gripper to calibrate. Check that its fingers are free.",
                _CALIBRATION_S + self._timeout_s,
            )
        percent = min(100 * self._node.settings.gripper.force_n / _FULL_FORCE_N, 100.0)
        self._send("configure", velocity=50.0, moving_force=percent, holding_force=percent, dead_zone=5.0)

    def gap_m(self) -> float:
        what = f"a fresh state on '{self._prefix}/state'. Check the bridge, and that the gripper is fitted."
        self._node.wait(lambda: time.monotonic() < self._heard_at + _FRESH_S, what, self._timeout_s)
        return self._shape.gap_at_m(self._state.position / 100)

    def move(self, gap_m: float) -> None:
        watch = self._watchdog(f"{self._prefix}/command", _STROKE_S)
        watch()
        if self._state.calibrated != _YES:
            raise MotionError("The gripper has lost its calibration. Enabling the arm calibrates it again.")
        self._send("go", position=100 * self._shape.share_at(gap_m))
        since_s = self._node.now_s

        def settled() -> bool:
            watch()
            return self._state.moving != _YES and still(list(self._readings), _STILL_S, _STILL_PERCENT, since_s)

        self._node.wait(settled, "", math.inf)

    def _send(self, command: str, **arguments: float) -> None:
        publisher, self._sequence = self._publisher(EndEffectorCommand, f"{self._prefix}/command"), self._sequence + 1
        sender = f"ros_rl_{command}_{self._sequence}"  # a state's sequence may be 0, which would acknowledge anything
        text = json.dumps(arguments) if arguments else ""
        message = EndEffectorCommand(
            id=self._state.id, command=command, args=text, sender=sender, sequence=self._sequence
        )
        self._repeat(
            lambda: publisher.publish(message),
            lambda: self._state.command_sender == sender and self._state.command_sequence in (0, self._sequence),
            f"the gripper to acknowledge '{command}'. Check the bridge.",
            self._timeout_s,
        )

    def _hear(self, state: Any) -> None:
        self._state, self._heard_at = state, time.monotonic()
        self._readings.append((self._node.now_s, state.position))
