"""Joint states, tracked by name, since joints come in any order and some in messages of their own."""

import math
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from sensor_msgs.msg import JointState

from ros_rl.conversions.stamps import seconds
from ros_rl.core.arrays import Array
from ros_rl.nodes.base import BaseNode
from ros_rl.nodes.batching import EVERY_SAMPLE_QOS
from ros_rl.robots.arms import kinematics_of

_MAX_AGE_S = 1.0
_CONFLICT_WINDOW_S = 3.0
_MIN_CONFLICTS = 3  # Within that window. A restarted driver causes one.
_JUMP_RAD = 0.05  # A joint that moves this much further than it could between two states has jumped.
_MAX_SPEED_RAD_S = 10.0  # Over twice the limit of any supported joint.


class JointStateMonitor:
    """Keeps the recent positions of the arm's joints and the gripper's, and notices a second publisher of them.

    Attributes:
        arm_names: The names of the arm's joints, in chain order.
        topic: The resolved name of the joint state topic.
        listeners: Each is called on the spin thread with every message of that topic.
    """

    def __init__(self, node: BaseNode, on_conflict: Callable[[str], None] = lambda reason: None) -> None:
        """Subscribe. `on_conflict` is called on the spin thread, with the reason, while there is a second source."""
        settings = node.settings
        self._node = node
        self._timeout_s = settings.robot.timeout_s
        self._on_conflict = on_conflict
        self.arm_names = kinematics_of(settings.robot).joint_names
        self._history: dict[str, deque[tuple[float, float]]] = {
            name: deque(maxlen=1024) for name in (*self.arm_names, settings.gripper.joint)
        }
        self._arrived_at = dict.fromkeys(self._history, -math.inf)
        self._sequence_number = 0
        self._conflicts_at = deque[float](maxlen=_MIN_CONFLICTS)
        self.listeners: list[Callable[[Any], None]] = []
        self.topic: str = node.subscribe_batched(
            JointState, settings.robot.joint_topic, self._on_joint_state, EVERY_SAMPLE_QOS
        ).topic_name
        self._gripper_topic = self.topic
        if settings.gripper.joint_topic:
            self._gripper_topic = node.subscribe_batched(
                JointState, settings.gripper.joint_topic, self._on_gripper_state, EVERY_SAMPLE_QOS
            ).topic_name

    @property
    def received_at(self) -> float:
        """When the least recently updated joint of the arm last arrived, by the monotonic clock."""
        return min(self._arrived_at[name] for name in self.arm_names)

    @property
    def source_conflict(self) -> str:
        """A message that names the publishers if the arm's joints have a second source, or else an empty string."""
        conflicts_at = self._conflicts_at
        if len(conflicts_at) < _MIN_CONFLICTS or conflicts_at[0] < time.monotonic() - _CONFLICT_WINDOW_S:
            return ""
        nodes = ", ".join(sorted(each.node_name for each in self._node.get_publishers_info_by_topic(self.topic)))
        return f"The arm's joints have a second source on '{self.topic}' (among {nodes}). Stop all but the driver."

    def positions(self, names: Sequence[str], timeout_s: float | None = None) -> Array:
        """Return the joints' positions once all are fresh, by stamp and by arrival, or raise DeadlineError."""

        def stale() -> list[str]:
            return [
                name
                for name in names
                if self._arrived_at[name] < time.monotonic() - _MAX_AGE_S
                or self._history[name][-1][0] < self._node.now_s - _MAX_AGE_S
            ]

        topic = self.topic if names[0] in self.arm_names else self._gripper_topic
        self._node.wait(
            lambda: not stale(),
            lambda: (
                f"fresh states of {', '.join(stale())} on '{topic}'. Check the driver, the joints' names, and that "
                "the clocks agree."
            ),
            timeout_s or self._timeout_s,
        )
        return self.latest(names)

    def latest(self, names: Sequence[str]) -> Array:
        """Return the joints' last positions without waiting, with NaN for one that has not been received."""
        return np.array([self._history[name][-1][1] if self._history[name] else math.nan for name in names])

    def latest_stamp_s(self, name: str) -> float:
        """Return the stamp of a joint's last state, or minus infinity if it has not been received."""
        return self._history[name][-1][0] if self._history[name] else -math.inf

    def at_rest(self, names: Sequence[str], window_s: float, tolerance_rad: float, since_s: float = -math.inf) -> bool:
        """Return whether the joints have stayed within a tolerance for a window that began after `since_s`.

        Positions are compared, since not every driver reports a velocity.
        """
        return all(is_settled(list(self._history[name]), window_s, tolerance_rad, since_s) for name in names)

    def _on_joint_state(self, message: Any, info: dict[str, Any]) -> None:
        now = time.monotonic()
        stamp_s = seconds(message.header.stamp)
        discontinuous = False
        for name, position_rad in zip(message.name, message.position, strict=False):
            is_from_here = name in self.arm_names or self._gripper_topic == self.topic
            if (history := self._history.get(name)) is not None and is_from_here and math.isfinite(position_rad):
                if history and not discontinuous and name in self.arm_names:
                    last_s, last_rad = history[-1]
                    max_change_rad = _JUMP_RAD + _MAX_SPEED_RAD_S * (stamp_s - last_s)
                    discontinuous = stamp_s < last_s or abs(position_rad - last_rad) > max_change_rad
                history.append((stamp_s, position_rad))
                self._arrived_at[name] = now
        if self.arm_names[0] in message.name and self._is_conflict(info, discontinuous):
            self._conflicts_at.append(now)
            if source_conflict := self.source_conflict:
                self._on_conflict(source_conflict)
        for listener in self.listeners:
            listener(message)

    def _on_gripper_state(self, message: Any, _: dict[str, Any]) -> None:
        joint = self._node.settings.gripper.joint
        if math.isfinite(position := dict(zip(message.name, message.position, strict=False)).get(joint, math.nan)):
            self._history[joint].append((seconds(message.header.stamp), position))
            self._arrived_at[joint] = time.monotonic()

    def _is_conflict(self, info: dict[str, Any], discontinuous: bool) -> bool:
        """Return whether a state of the arm seems to come from another publisher than the one before it.

        rclpy does not say who sent a message, but each publisher numbers its own, so two make the number step back.
        Cyclone DDS gives no numbers. There, the sign is a stamp that steps back or a joint that jumps.
        """
        if (number := info.get("publication_sequence_number")) is None:
            return discontinuous
        last = self._sequence_number
        self._sequence_number = number
        return bool(number <= last)


def is_settled(samples: Sequence[tuple[float, float]], window_s: float, tolerance: float, since_s: float) -> bool:
    """Return whether (time, value) samples have stayed near the last one for a window that began after `since_s`."""
    for time_s, value in reversed(samples):
        if time_s < since_s or abs(value - samples[-1][1]) > tolerance:
            break
        if samples[-1][0] - time_s >= window_s:
            return True
    return False
