"""The force limit, where a wrench is published."""

import math
import time
from collections.abc import Callable
from typing import Any

from geometry_msgs.msg import WrenchStamped
from rclpy.qos import qos_profile_sensor_data

from ros_rl.core.errors import ContactError, DeadlineError
from ros_rl.core.findings import Finding
from ros_rl.nodes.base import BaseNode
from ros_rl.nodes.drivers.joints import Joints

_SILENT_S = 1.0


class Wrench:
    def __init__(self, node: BaseNode, joints: Joints, kind: Any = WrenchStamped) -> None:
        """`kind` is the type of the messages on `robot.wrench_topic`, which must have a field `wrench`."""
        self._node, self._joints, self._heard_at = node, joints, -math.inf
        self._force_n = self._tare_n = (0.0, 0.0, 0.0)
        self._peak_n, self._limit_n = 0.0, math.inf
        self._on_excess: Callable[[], None] | None = None
        if topic := node.settings.robot.wrench_topic:
            node.create_subscription(kind, topic, self._hear, qos_profile_sensor_data)

    def finding(self) -> Finding:
        limit_n, topic = self._node.settings.safety.force_limit_n, self._node.settings.robot.wrench_topic
        if limit_n and topic and self._node.within(lambda: math.isfinite(self._heard_at), _SILENT_S):
            return Finding("force limit", True, f"{limit_n:g} N, on '{topic}'.")
        return Finding("force limit", True, "There is none: no wrench is published, or safety.force_limit_n is 0.")

    def tare(self) -> None:
        self._tare_n = self._force_n

    def limit(self, limit_n: float, on_excess: Callable[[], None] | None = None) -> Callable[[], None]:
        """Returns a check that raises once the force has been over the limit, or cannot be known.

        `on_excess` is called at that very moment, from the spinning thread, until the next limit is set.
        """
        self._on_excess = None
        if not limit_n or math.isinf(self._heard_at):
            return lambda: None
        self._peak_n = 0.0
        self._limit_n, self._on_excess = limit_n, on_excess

        def check() -> None:
            if self._peak_n > limit_n:
                raise ContactError.at(self._peak_n, limit_n)
            if self._joints.heard_at > self._heard_at + _SILENT_S:  # if both are silent, the joints' watchdog tells
                raise DeadlineError("The wrench has fallen silent, so there is no force limit. Check its broadcaster.")

        return check

    def _hear(self, message: Any) -> None:
        force = message.wrench.force
        if math.isfinite(force.x + force.y + force.z):
            self._heard_at, self._force_n = time.monotonic(), (force.x, force.y, force.z)
            self._peak_n = max(self._peak_n, math.dist(self._force_n, self._tare_n))
            if self._peak_n > self._limit_n and (stop := self._on_excess):
                self._on_excess = None
                stop()
