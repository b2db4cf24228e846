"""An OnRobot RG2 on a UR's tool connector. URScript would stop the External Control program, so it is all IO."""

import math
import time
from collections import deque
from typing import Any

from ur_msgs.msg import ToolDataMsg
from ur_msgs.srv import SetIO

from ros_rl.core.check_result import CheckResult
from ros_rl.core.errors import DeadlineError, MotionError
from ros_rl.nodes.base import BaseNode
from ros_rl.nodes.batching import NEWEST_SAMPLE
from ros_rl.nodes.clients import Service
from ros_rl.nodes.drivers.base import Driver, Interlock
from ros_rl.nodes.drivers.joints import Joints, still
from ros_rl.nodes.drivers.strokes import StrokeCheck
from ros_rl.nodes.drivers.ur_status import STOCK_STATUS_CONTROLLER
from ros_rl.robots.gripper import GripperShape

_LOW_FORCE_PIN, _HIGH_FORCE_FROM_N = 17, 22.5  # between its two forces, 5 and 40 N
_VOLTS = 24
_STILL_S, _STILL_V, _FRESH_S = 0.3, 0.05, 1.0
_ARRIVED_M = 0.008  # the width is an analog signal, scaled by two voltages that the user has read off
_MIN_TRAVEL_M = 0.002  # more than the signal's noise, which _STILL_V bounds
_REMEDY = "Check its cable, gripper.pin, gripper.closes_high and gripper.open_v, and that nothing blocks the fingers."


class Rg2(Driver):
    """It is either open or closed."""

    def __init__(self, node: BaseNode, joints: Joints, interlock: Interlock) -> None:
        super().__init__(node, joints, interlock)
        controller = node.settings.robot.status_controller or STOCK_STATUS_CONTROLLER
        self._settings, self._shape = node.settings.gripper, GripperShape.of(node.settings.gripper)
        self._set_io = Service(node, SetIO, f"{controller}/set_io", timeout_s=self._timeout_s)
        self._readings: deque[tuple[float, float]] = deque(maxlen=1024)
        self._heard_at, self._supply_v = -math.inf, 0
        self._strokes = StrokeCheck(self._shape.open_gap_m, _ARRIVED_M, _MIN_TRAVEL_M, _REMEDY)
        self._topic = node.subscribe_batched(
            ToolDataMsg, f"{controller}/tool_data", self._hear, NEWEST_SAMPLE
        ).topic_name

    def findings(self) -> list[CheckResult]:
        try:
            self._set_io.await_server(self._timeout_s)
            gap_m = self.gap_m()
        except DeadlineError as error:
            return [CheckResult("gripper", False, str(error))]
        if self._supply_v != _VOLTS:
            return [
                CheckResult("gripper", False, f"The tool has {self._supply_v} V. Set it to {_VOLTS} V on the pendant.")
            ]
        return [
            CheckResult(
                "gripper", True, f"It reads {self._readings[-1][1]:.2f} V, which is {gap_m * 1000:.0f} mm open."
            )
        ]

    def prepare(self) -> None:
        if self._settings.pin != _LOW_FORCE_PIN:
            self._switch(_LOW_FORCE_PIN, self._settings.force_n < _HIGH_FORCE_FROM_N)

    def gap_m(self) -> float:
        what = f"a fresh reading on '{self._topic}'. Check the arm's driver."
        self._node.wait(lambda: time.monotonic() < self._heard_at + _FRESH_S, what, self._timeout_s)
        empty_v, open_v = self._settings.empty_v, self._settings.open_v
        return self._shape.gap_at_m((self._readings[-1][1] - empty_v) / (open_v - empty_v))

    def move(self, gap_m: float) -> None:
        watch = self._watchdog(self._topic, self._settings.travel_s + _STILL_S)
        watch()
        before_m, closing = self.gap_m(), self._shape.share_at(gap_m) < 0.5
        self._switch(self._settings.pin, closing == self._settings.closes_high)
        since_s = self._node.now_s + self._settings.travel_s - _STILL_S

        def settled() -> bool:
            watch()
            return still(list(self._readings), _STILL_S, _STILL_V, since_s)

        self._node.wait(settled, "", math.inf)  # the watchdog holds the deadline
        self._strokes.check(before_m, self.gap_m(), self._shape.closed_gap_m if closing else self._shape.open_gap_m)

    def _switch(self, pin: int, on: bool) -> None:
        if not self._set_io(fun=SetIO.Request.FUN_SET_DIGITAL_OUT, pin=pin, state=float(on)).success:
            raise MotionError(f"'{self._set_io.name}' could not set output {pin}. Check that the arm is powered.")

    def _hear(self, message: Any, _: dict[str, Any]) -> None:
        self._heard_at, self._supply_v = time.monotonic(), message.tool_output_voltage
        self._readings.append((self._node.now_s, message.analog_input2))
