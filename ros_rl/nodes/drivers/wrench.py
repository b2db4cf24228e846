"""The force limit, from the wrench on `robot.wrench_topic`."""

import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from geometry_msgs.msg import WrenchStamped

from ros_rl.conversions.stamps import seconds
from ros_rl.core.check_result import CheckResult
from ros_rl.core.errors import ContactError, DeadlineError
from ros_rl.nodes.base import BaseNode
from ros_rl.nodes.batching import EVERY_SAMPLE_QOS
from ros_rl.nodes.drivers.joints import JointStateMonitor

_MAX_AGE_S = 1.0  # Of a reading, by its arrival and by its stamp, as for the joints.
_DROPOUT_S = 0.2  # A guarded motion stops once joint states have come for this long without a wrench.
_TARE_S = 0.05  # This is 25 readings of a UR5e, which divide the sensor's noise by five.
_MIN_TARE_READINGS = 4

_Force = tuple[float, float, float]


class ForceMonitor:
    """Enforces the force limit on guarded motions.

    It fails closed: no guarded motion runs without fresh readings, unless the topic is empty or the limit is 0.
    """

    def __init__(self, node: BaseNode, joints: JointStateMonitor, msg_type: Any = WrenchStamped) -> None:
        """Subscribe to `robot.wrench_topic`, whose `msg_type` must have a `header` and a `wrench`."""
        self._node = node
        self._joints = joints
        self._received_at = self._stamp_s = -math.inf  # of the last new reading, by the monotonic clock and by ROS time
        self._tare_n: _Force = (0.0, 0.0, 0.0)
        self._tare_readings: list[tuple[float, _Force]] | None = None  # with their ROS times, while a tare is taken
        self.force_n = 0.0  # the latest reading's distance from the tare
        self._peak_n = 0.0
        self._limit_n = math.inf
        self._on_excess: Callable[[], None] | None = None
        self._topic = ""
        if node.settings.robot.senses_force and node.settings.safety.force_limit_n:
            self._topic = self._subscribe(msg_type)

    def check_readiness(self) -> CheckResult:
        """Report whether the force limit can work. It is ready only if a new reading comes now, or it is off."""
        node = self._node
        since = time.monotonic()
        if not self._topic:
            return CheckResult(
                "force limit", True, "It is off: robot.wrench_topic is empty, or safety.force_limit_n is 0."
            )
        if node.try_wait(lambda: self._received_at > since and not self._is_stale(), node.settings.robot.timeout_s):
            return CheckResult("force limit", True, f"{node.settings.safety.force_limit_n:g} N, on '{self._topic}'.")
        return CheckResult("force limit", False, self._silence_reason())

    def tare(self) -> None:
        """Take the mean of the next readings as zero. Raises DeadlineError if they do not come."""
        if not self._topic:
            return
        readings: list[tuple[float, _Force]] = []

        def enough() -> bool:
            return len(readings) >= _MIN_TARE_READINGS and readings[-1][0] - readings[0][0] >= _TARE_S

        self._tare_readings = readings
        try:
            if not self._node.try_wait(enough, self._node.settings.robot.timeout_s) or self._is_stale():
                raise DeadlineError(self._silence_reason())
        finally:
            self._tare_readings = None
        x_n, y_n, z_n = np.mean([force_n for _, force_n in readings], axis=0).tolist()
        self._tare_n = x_n, y_n, z_n

    def limit(self, limit_n: float, on_excess: Callable[[], None] | None = None) -> Callable[[], None]:
        """Set a force limit, and return a check that raises once the force has exceeded it or cannot be known.

        Args:
            limit_n: The largest allowed difference from the tare. 0 switches the limit off.
            on_excess: Is called on the spin thread as soon as a reading exceeds the limit, until the next limit is set.

        Raises:
            DeadlineError: The force cannot be known now, so the motion must not start.
        """
        self._on_excess = None
        if not limit_n or not self._topic:
            return lambda: None
        self._peak_n = 0.0
        self._limit_n = limit_n
        self._on_excess = on_excess
        missed_at = -math.inf  # when the first joint state came that no wrench has followed

        def check() -> None:
            nonlocal missed_at
            if self._peak_n > limit_n:
                raise ContactError.at(self._peak_n, limit_n)
            # Silence is measured against the joints, so that a pause of this process does not look like one.
            # If both are silent, the joints' watchdog reports it.
            joints_at, wrench_at = self._joints.received_at, self._received_at
            if missed_at <= wrench_at:
                missed_at = joints_at
            dropped_out = wrench_at < missed_at < joints_at - _DROPOUT_S
            if dropped_out or joints_at > wrench_at + _MAX_AGE_S or math.isinf(wrench_at):
                raise DeadlineError(self._silence_reason())

        check()
        return check

    def _subscribe(self, msg_type: Any) -> str:
        """Arrange for `_on_force` to be called with each reading, and return the name of their topic."""
        topic = self._node.settings.robot.wrench_topic
        return str(self._node.subscribe_batched(msg_type, topic, self._on_wrench, EVERY_SAMPLE_QOS).topic_name)

    def _is_stale(self) -> bool:
        return 0 < self._stamp_s < self._node.now_s - _MAX_AGE_S

    def _silence_reason(self) -> str:
        if math.isinf(self._received_at):
            return (
                f"No wrench has come on '{self._topic}', so the force limit cannot work. Start its broadcaster, or "
                "correct robot.wrench_topic. For a URDF arm that has no wrench, set robot.force_from to efforts."
            )
        return (
            f"The wrench on '{self._topic}' is silent or stale, so the force limit cannot work. Check its "
            "broadcaster, and that the clocks agree."
        )

    def _on_wrench(self, message: Any, _: dict[str, Any]) -> None:
        force = message.wrench.force
        self._on_force(seconds(message.header.stamp), (force.x, force.y, force.z))

    def _on_force(self, stamp_s: float, force_n: _Force) -> None:
        if not math.isfinite(sum(force_n)):
            return
        self.force_n = math.dist(force_n, self._tare_n)
        self._peak_n = max(self._peak_n, self.force_n)
        if self._peak_n > self._limit_n and (stop := self._on_excess):
            self._on_excess = None
            stop()
        if stamp_s and stamp_s == self._stamp_s:  # a repeated reading; one with no stamp counts by its arrival
            return
        self._received_at = time.monotonic()
        self._stamp_s = stamp_s
        if (readings := self._tare_readings) is not None:
            readings.append((stamp_s or self._node.now_s, force_n))
