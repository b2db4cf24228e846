"""An OnRobot RG2 on a UR's tool connector.

It is driven only through tool IO, since URScript would stop the External Control program.
"""

import math
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from ur_msgs.msg import ToolDataMsg
from ur_msgs.srv import SetIO

from ros_rl.core.check_result import CheckResult
from ros_rl.core.errors import DeadlineError, MotionError
from ros_rl.nodes.base import BaseNode
from ros_rl.nodes.batching import NEWEST_SAMPLE_QOS
from ros_rl.nodes.clients import ServiceClient
from ros_rl.nodes.drivers.base import GripperDriver, Interlock
from ros_rl.nodes.drivers.joints import JointStateMonitor, is_settled
from ros_rl.nodes.drivers.strokes import StrokeCheck
from ros_rl.nodes.drivers.ur_status import STOCK_STATUS_CONTROLLER
from ros_rl.robots.gripper import GripperShape

_LOW_FORCE_PIN = 17
_HIGH_FORCE_FROM_N = 22.5  # Midway between the gripper's two forces, 5 and 40 N.
_SUPPLY_V = 24
_REST_WINDOW_S = 0.3
_REST_TOLERANCE_V = 0.05
_MAX_AGE_S = 1.0
_GOAL_TOLERANCE_M = 0.008  # The width is an analog signal, scaled by two voltages that the user has read off.
_MIN_TRAVEL_M = 0.002  # More than the signal's noise, which _REST_TOLERANCE_V bounds.
_REMEDY = "Check its cable, gripper.pin, gripper.closes_high and gripper.open_v, and that nothing blocks the fingers."


class Rg2(GripperDriver):
    """The `Gripper` protocol for an RG2, which can only open or close fully."""

    def __init__(self, node: BaseNode, joints: JointStateMonitor, interlock: Interlock) -> None:
        super().__init__(node, joints, interlock)
        controller = node.settings.robot.status_controller or STOCK_STATUS_CONTROLLER
        self._settings = node.settings.gripper
        self._shape = GripperShape.of(node.settings.gripper)
        self._set_io = ServiceClient(node, SetIO, f"{controller}/set_io", timeout_s=self._timeout_s)
        self._readings: deque[tuple[float, float]] = deque(maxlen=1024)
        self._received_at = -math.inf
        self._supply_v = 0
        self._strokes = StrokeCheck(self._shape.open_gap_m, _GOAL_TOLERANCE_M, _MIN_TRAVEL_M, _REMEDY)
        self._topic = node.subscribe_batched(
            ToolDataMsg, f"{controller}/tool_data", self._on_tool_data, NEWEST_SAMPLE_QOS
        ).topic_name

    def check_readiness(self) -> list[CheckResult]:
        """Check the IO service, the width signal and the tool's supply voltage."""
        try:
            self._set_io.await_server(self._timeout_s)
            gap_m = self.gap_m()
        except DeadlineError as error:
            return [CheckResult("gripper", False, str(error))]
        if self._supply_v != _SUPPLY_V:
            message = f"The tool has {self._supply_v} V. Set it to {_SUPPLY_V} V on the pendant."
            return [CheckResult("gripper", False, message)]
        message = f"It reads {self._readings[-1][1]:.2f} V, which is {gap_m * 1000:.0f} mm open."
        return [CheckResult("gripper", True, message)]

    def prepare(self) -> None:
        """Select the low or the high grip force, unless that output is the one that opens and closes the gripper."""
        if self._settings.pin != _LOW_FORCE_PIN:
            self._set_output(_LOW_FORCE_PIN, self._settings.force_n < _HIGH_FORCE_FROM_N)

    def gap_m(self) -> float:
        """Return the distance between the fingers, from a fresh reading of the analog width signal."""
        awaited = f"a fresh reading on '{self._topic}'. Check the arm's driver."
        self._node.wait(lambda: time.monotonic() < self._received_at + _MAX_AGE_S, awaited, self._timeout_s)
        empty_v, open_v = self._settings.empty_v, self._settings.open_v
        return self._shape.gap_at_m((self._readings[-1][1] - empty_v) / (open_v - empty_v))

    def move(self, gap_m: float, check: Callable[[], None] | None = None) -> None:
        """Open or close, whichever is nearer to the gap, and return once the fingers have settled."""
        check_abort = self._make_watchdog(self._topic, self._settings.travel_s + _REST_WINDOW_S, also=check)
        check_abort()
        before_m = self.gap_m()
        closing = self._shape.open_fraction_at(gap_m) < 0.5
        self._set_output(self._settings.pin, closing == self._settings.closes_high)
        since_s = self._node.now_s + self._settings.travel_s - _REST_WINDOW_S

        def settled() -> bool:
            check_abort()
            return is_settled(list(self._readings), _REST_WINDOW_S, _REST_TOLERANCE_V, since_s)

        self._node.wait(settled, "", math.inf)  # the watchdog holds the deadline
        self._strokes.check(before_m, self.gap_m(), self._shape.closed_gap_m if closing else self._shape.open_gap_m)

    def _set_output(self, pin: int, on: bool) -> None:
        if not self._set_io(fun=SetIO.Request.FUN_SET_DIGITAL_OUT, pin=pin, state=float(on)).success:
            raise MotionError(f"'{self._set_io.name}' could not set output {pin}. Check that the arm is powered.")

    def _on_tool_data(self, message: Any, _: dict[str, Any]) -> None:
        self._received_at = time.monotonic()
        self._supply_v = message.tool_output_voltage
        self._readings.append((self._node.now_s, message.analog_input2))
