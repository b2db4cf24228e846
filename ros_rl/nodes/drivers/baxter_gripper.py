"""Baxter's electric gripper, through baxter_bridge.

The bridge drops `position` from the gripper's state. The gap therefore comes from the finger joint in the joint states,
or, on a robot that does not publish that joint, from the state's flags.
"""

import json
import math
import time
from collections.abc import Callable
from typing import Any

from baxter_core_msgs.msg import EndEffectorCommand, EndEffectorState
from rclpy.qos import qos_profile_sensor_data

from ros_rl.core.check_result import CheckResult
from ros_rl.core.errors import DeadlineError, MotionError
from ros_rl.nodes.base import BaseNode
from ros_rl.nodes.drivers.base import GripperDriver, Interlock
from ros_rl.nodes.drivers.baxter_bridge import BaxterBridge
from ros_rl.nodes.drivers.joints import JointStateMonitor
from ros_rl.robots.baxter import FINGER_TRAVEL_M
from ros_rl.robots.gripper import GripperShape

_MAX_AGE_S = 1.0
_CALIBRATION_S = 5.0  # As long as Baxter's SDK waits.
_STROKE_S = 3.0
_START_TIMEOUT_S = 1.0  # Fingers that have not responded by then will not.
_REST_WINDOW_S = 0.2
_REST_TOLERANCE_M = 0.01 * FINGER_TRAVEL_M
_DEAD_ZONE_PERCENT = 5.0  # The gripper stops this near its target.
_ARRIVED_FRACTION = 0.1  # Of the stroke, and twice the dead zone.
_FULL_FORCE_N = 35.0
# Without a measurement, a held object counts as the widest that `GripperShape.holds` accepts, for the collision checks.
_ASSUMED_TRAVEL_M = 0.003
_TRUE = EndEffectorState.STATE_TRUE  # the flags have a third value, for unknown


class BaxterGripper(GripperDriver):
    """The `Gripper` protocol for Baxter's electric gripper."""

    def __init__(self, node: BaseNode, joints: JointStateMonitor, interlock: Interlock, bridge: BaxterBridge) -> None:
        super().__init__(node, joints, interlock)
        self._bridge = bridge
        self._prefix = f"robot/end_effector/{node.settings.robot.side}_gripper"
        self._shape = GripperShape.of(node.settings.gripper)
        self._joint = node.settings.gripper.joint
        self._command_publisher: Any = None
        self._sequence = 0
        self._state: Any = None
        self._received_at = -math.inf
        self._flags_changed_s = -math.inf  # ROS time at which `moving` or `gripping` last changed
        self._reached_m: float | None = None  # the target of the last move that the gripper carried out
        node.create_subscription(EndEffectorState, f"{self._prefix}/state", self._on_state, qos_profile_sensor_data)

    def check_readiness(self) -> list[CheckResult]:
        """Check that the gripper publishes its state and reports no error."""
        try:
            gap_m = self.gap_m()
        except DeadlineError as error:
            return [CheckResult("gripper", False, str(error))]
        if self._state.error == _TRUE:
            return [CheckResult("gripper", False, "It reports an error. Send it `reset`, or restart the robot.")]
        if self._state.calibrated != _TRUE:
            return [CheckResult("gripper", True, "Enabling calibrates it.")]
        if self._has_finger_joint:
            return [CheckResult("gripper", True, f"It is {gap_m * 1000:.0f} mm open, by the joint '{self._joint}'.")]
        message = f"No joint '{self._joint}' is published, so grasps are detected from the gripper's state flags."
        return [CheckResult("gripper", True, message)]

    def prepare(self) -> None:
        """Open the command topic, calibrate the gripper if it needs that, and set its speed and force."""
        self._command_publisher = self._bridge.publisher(EndEffectorCommand, f"{self._prefix}/command")
        if self._state.calibrated != _TRUE:
            self._send("calibrate")
            self._node.wait(
                lambda: self._state.calibrated == self._state.ready == _TRUE,
                "the gripper to calibrate. Check that its fingers are free.",
                _CALIBRATION_S + self._timeout_s,
            )
            self._reached_m = None
        percent = min(100 * self._node.settings.gripper.force_n / _FULL_FORCE_N, 100.0)
        self._send(
            "configure", velocity=50.0, moving_force=percent, holding_force=percent, dead_zone=_DEAD_ZONE_PERCENT
        )

    def gap_m(self) -> float:
        """Return the distance between the fingers. Without a finger joint it is inferred from the state's flags."""
        awaited = f"a fresh state on '{self._prefix}/state'. Check the bridge, and that the gripper is fitted."
        self._node.wait(lambda: time.monotonic() < self._received_at + _MAX_AGE_S, awaited, self._timeout_s)
        if self._has_finger_joint:
            self._joints.positions([self._joint])
        return self._latest_gap_m()

    def move(self, gap_m: float, check: Callable[[], None] | None = None) -> None:
        """Return once the fingers are at the gap or have closed on an object. Raise MotionError otherwise."""
        node = self._node
        start_m = self.gap_m()
        check_abort = self._make_watchdog(f"{self._prefix}/command", _STROKE_S, also=check)
        check_abort()
        if self._state.calibrated != _TRUE:
            raise MotionError("The gripper has lost its calibration. Enabling the arm calibrates it again.")
        sent_s = node.now_s
        self._send("go", position=100 * self._shape.open_fraction_at(gap_m))
        acknowledged_s = node.now_s

        def finished() -> bool:
            check_abort()
            if self._state.error == _TRUE:
                raise MotionError("The gripper reports an error. Send it `reset`, or restart the robot.")
            if not self._at_rest(acknowledged_s):
                return False
            failure = self._failure_reason(start_m, gap_m, sent_s)
            if failure and node.now_s > acknowledged_s + _START_TIMEOUT_S:
                raise MotionError(f"{failure} Check its cable, and that nothing blocks its fingers.")
            return not failure

        node.wait(finished, "", math.inf)  # the watchdog has the deadline
        self.gap_m()  # a state that has fallen silent also looks settled
        self._reached_m = gap_m

    @property
    def _has_finger_joint(self) -> bool:
        return math.isfinite(self._joints.latest_stamp_s(self._joint))

    def _latest_gap_m(self) -> float:
        if self._has_finger_joint:
            return self._shape.gap_at_m(float(self._joints.latest([self._joint])[0]) / FINGER_TRAVEL_M)
        if self._state.gripping == _TRUE:
            return self._shape.open_gap_m - _ASSUMED_TRAVEL_M
        return self._shape.open_gap_m if self._reached_m is None else self._reached_m

    def _at_rest(self, since_s: float) -> bool:
        if self._state.moving == _TRUE or self._node.now_s < max(since_s, self._flags_changed_s) + _REST_WINDOW_S:
            return False
        if not self._has_finger_joint:
            return True
        # The joint's stamps are the bridge's, so they are not compared with this node's clock.
        return self._joints.at_rest([self._joint], _REST_WINDOW_S, _REST_TOLERANCE_M)

    def _failure_reason(self, start_m: float, target_m: float, sent_s: float) -> str:
        """Say why fingers that are at rest have not carried out a move, or return "" if they have."""
        shape = self._shape
        gripping = self._state.gripping == _TRUE
        closing = shape.open_fraction_at(target_m) < 0.5
        repeated = target_m == self._reached_m
        verb = "close" if closing else "open"
        if self._has_finger_joint:
            gap_m = self._latest_gap_m()
            tolerance_m = _ARRIVED_FRACTION * (shape.open_gap_m - shape.closed_gap_m)
            on_object = closing and (gripping or repeated or start_m - gap_m > tolerance_m)
            if on_object or abs(gap_m - target_m) <= tolerance_m:
                return ""
            return f"The gripper did not {verb}: its gap is {gap_m * 1000:.0f} mm, not {target_m * 1000:.0f} mm."
        if gripping and not closing:
            return "The gripper did not open: it still reports a grip."
        # Before the first move the fingers' position is unknown, and they may be at the target already.
        if gripping or repeated or self._reached_m is None or self._flags_changed_s >= sent_s:
            return ""
        return f"The gripper did not {verb}: it never reported a motion."

    def _send(self, command: str, **arguments: float) -> None:
        self._sequence += 1
        sender = f"ros_rl_{command}_{self._sequence}"  # a state's sequence may be 0, which would acknowledge anything
        text = json.dumps(arguments) if arguments else ""
        message = EndEffectorCommand(
            id=self._state.id, command=command, args=text, sender=sender, sequence=self._sequence
        )
        self._bridge.repeat(
            lambda: self._command_publisher.publish(message),
            lambda: self._state.command_sender == sender and self._state.command_sequence in (0, self._sequence),
            f"the gripper to acknowledge '{command}'. Check the bridge.",
        )

    def _on_state(self, state: Any) -> None:
        if self._state and (state.moving, state.gripping) != (self._state.moving, self._state.gripping):
            self._flags_changed_s = self._node.now_s
        self._state = state
        self._received_at = time.monotonic()
