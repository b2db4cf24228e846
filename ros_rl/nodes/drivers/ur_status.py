"""The UR driver's status topics: safety mode, robot mode, program state and speed scaling."""

import math
from functools import partial
from typing import Any

from std_msgs.msg import Bool, Float64
from ur_dashboard_msgs.msg import RobotMode, SafetyMode

from ros_rl.core.check_result import CheckResult
from ros_rl.nodes.base import BaseNode, latched
from ros_rl.nodes.batching import NEWEST_SAMPLE_QOS
from ros_rl.nodes.drivers.base import Interlock

STOCK_STATUS_CONTROLLER = "io_and_status_controller"
_TOPICS = {"safety_mode": SafetyMode, "robot_mode": RobotMode, "robot_program_running": Bool}
_LATCH_TIMEOUT_S = 1.0  # for a latched message to arrive once another from the same driver has


class UrStatus:
    """Trips the interlock when the robot stops.

    The driver sends each status only when it changes from an initial zero, so a message's age says nothing. Mock
    hardware therefore sends none, and a real arm sends no program state until a program is first played.
    """

    def __init__(self, node: BaseNode, interlock: Interlock) -> None:
        robot = node.settings.robot
        self._node = node
        self._interlock = interlock
        self._messages: dict[str, Any] = {}
        self.speed_scaling = 1.0  # from 0 to 1
        # An empty setting only excuses silence. An arm that does send its status is real, and is watched.
        self._controller = robot.status_controller or STOCK_STATUS_CONTROLLER
        for name, msg_type in _TOPICS.items():
            node.create_subscription(
                msg_type, f"{self._controller}/{name}", partial(self._on_status, name), latched(10)
            )
        if robot.speed_scaling_topic:
            node.subscribe_batched(Float64, robot.speed_scaling_topic, self._on_speed_scaling, NEWEST_SAMPLE_QOS)

    def check_readiness(self) -> CheckResult:
        """Check that the arm is powered, is not in a safety stop, and runs the External Control program."""
        node, robot = self._node, self._node.settings.robot
        if not robot.status_controller and not node.try_wait(lambda: self._messages, _LATCH_TIMEOUT_S):
            return CheckResult("robot state", True, "None is published, as with mock hardware.")
        if not node.try_wait(lambda: {"safety_mode", "robot_mode"} <= set(self._messages), robot.timeout_s):
            remedy = "Start the driver and power the arm on, or correct robot.status_controller."
            return CheckResult("robot state", False, f"'{self._controller}' has not sent the arm's modes. {remedy}")
        played = node.try_wait(lambda: "robot_program_running" in self._messages, _LATCH_TIMEOUT_S)
        if reason := self._stop_reason():
            return CheckResult("robot state", False, reason)
        if not played:
            message = "The External Control program has not been played since the driver started. Play it."
            return CheckResult("robot state", False, message)
        return CheckResult("robot state", True, f"Running, at {self.speed_scaling:.0%} speed.")

    def _stop_reason(self) -> str:
        safety, robot, program = (self._messages.get(name) for name in _TOPICS)
        if safety and safety.mode not in (SafetyMode.NORMAL, SafetyMode.REDUCED):
            return f"The arm's safety mode is {_mode_name(safety)}. Remove the cause, and clear it on the pendant."
        if robot and robot.mode != RobotMode.RUNNING:
            return f"The arm's mode is {_mode_name(robot)}. Power it on and release its brakes."
        return "The External Control program has stopped. Play it again." if program and not program.data else ""

    def _on_status(self, name: str, message: Any) -> None:
        self._messages[name] = message
        if reason := self._stop_reason():
            self._interlock.trip(reason)

    def _on_speed_scaling(self, percent: Any, _: dict[str, Any]) -> None:
        if math.isfinite(percent.data):
            self.speed_scaling = min(max(percent.data / 100, 0.0), 1.0)


def _mode_name(message: Any) -> str:
    names = (name for name in dir(message) if name.isupper() and getattr(message, name) == message.mode)
    return next(names, str(message.mode))
