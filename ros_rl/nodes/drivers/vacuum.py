"""A suction gripper: a service or a UR's digital output switches the vacuum, and a signal tells whether it seals."""

import math
import time
from collections.abc import Callable
from typing import Any

from std_msgs.msg import Bool
from std_srvs.srv import SetBool

from ros_rl.core.check_result import CheckResult
from ros_rl.core.errors import DeadlineError, MotionError
from ros_rl.nodes.base import BaseNode
from ros_rl.nodes.batching import NEWEST_SAMPLE_QOS
from ros_rl.nodes.clients import ServiceClient
from ros_rl.nodes.drivers.base import GripperDriver, Interlock
from ros_rl.nodes.drivers.joints import JointStateMonitor
from ros_rl.robots.gripper import VACUUM_LEAKING_M, VACUUM_OFF_M, VACUUM_SEALED_M

_MAX_AGE_S = 1.0
_EVACUATION_S = 0.5  # A cup that has not sealed by then leaks.
_VENTING_S = 2.0


class VacuumGripper(GripperDriver):
    """The `Gripper` protocol for a suction cup. Its gap is one of the three that stand for the vacuum's state."""

    def __init__(self, node: BaseNode, joints: JointStateMonitor, interlock: Interlock) -> None:
        super().__init__(node, joints, interlock)
        self._settings = settings = node.settings.gripper
        self._on = self._sealed = False
        self._received_at = -math.inf
        switch: tuple[Any, str] = SetBool, settings.vacuum_service
        signal: tuple[Any, str] = Bool, settings.vacuum_topic
        if not (settings.vacuum_service and settings.vacuum_topic):  # Only a UR's host has its messages.
            from ur_msgs.msg import ToolDataMsg
            from ur_msgs.srv import SetIO

            from ros_rl.nodes.drivers.ur_status import STOCK_STATUS_CONTROLLER

            controller = node.settings.robot.status_controller or STOCK_STATUS_CONTROLLER
            switch = switch if settings.vacuum_service else (SetIO, f"{controller}/set_io")
            signal = signal if settings.vacuum_topic else (ToolDataMsg, f"{controller}/tool_data")
            self._digital_output = SetIO.Request.FUN_SET_DIGITAL_OUT
        self._switch = ServiceClient(node, *switch, timeout_s=self._timeout_s)
        self._topic = node.subscribe_batched(*signal, self._on_signal, NEWEST_SAMPLE_QOS).topic_name

    def check_readiness(self) -> list[CheckResult]:
        """Check that the switch is served and that the vacuum signal is fresh."""
        try:
            self._switch.await_server(self._timeout_s)
            state = "sealed" if self.gap_m() == VACUUM_SEALED_M else "not sealed"
        except DeadlineError as error:
            return [CheckResult("gripper", False, str(error))]
        return [CheckResult("gripper", True, f"'{self._switch.name}' is served, and the cup is {state}.")]

    def gap_m(self) -> float:
        """Return the gap that stands for the vacuum's state, from a fresh signal."""
        awaited = f"a fresh vacuum signal on '{self._topic}'. Publish it at 10 Hz or more."
        self._node.wait(lambda: time.monotonic() < self._received_at + _MAX_AGE_S, awaited, self._timeout_s)
        return VACUUM_SEALED_M if self._sealed else VACUUM_LEAKING_M if self._on else VACUUM_OFF_M

    def move(self, gap_m: float, check: Callable[[], None] | None = None) -> None:
        """Switch the vacuum on for a gap of 0, and otherwise off. Return once the signal follows, or the cup leaks."""
        on, settings = gap_m <= VACUUM_LEAKING_M, self._settings
        check_abort = self._make_watchdog(self._topic, _VENTING_S, also=check)
        check_abort()
        if settings.vacuum_service:
            response = self._switch(data=on)
        else:
            response = self._switch(fun=self._digital_output, pin=settings.pin, state=float(on == settings.closes_high))
        if not response.success:
            raise MotionError(f"'{self._switch.name}' could not switch the vacuum. Check its driver.")
        self._on, until_s = on, self._node.now_s + (_EVACUATION_S if on else _VENTING_S)

        def ended() -> bool:
            check_abort()
            return self._sealed == on or self._node.now_s >= until_s

        self._node.wait(ended, "", math.inf)  # The watchdog holds the deadline.
        if not on and self.gap_m() == VACUUM_SEALED_M:
            raise MotionError(
                f"The vacuum is off, but '{self._topic}' still shows a seal, so the cup may hold an object. Check the "
                "valve, the hose and the signal's polarity."
            )

    def _on_signal(self, message: Any, _: dict[str, Any]) -> None:
        self._sealed = message.data if self._settings.vacuum_topic else message.analog_input2 >= self._settings.sealed_v
        self._received_at = time.monotonic()
