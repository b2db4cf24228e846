"""Joint states by name: they come in any order, and some in messages of their own."""

import math
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import JointState

from ros_rl.core.arrays import Array
from ros_rl.nodes.base import BaseNode
from ros_rl.robots.arms import kinematics_of
from ros_rl.wire.stamps import seconds

_FRESH_S = 1.0
_RIVAL_WINDOW_S, _RIVAL_STEPS_BACK = 3.0, 3


class Joints:
    def __init__(self, node: BaseNode, on_rival: Callable[[str], None] = lambda reason: None) -> None:
        settings = node.settings
        self._node, self._timeout_s, self._on_rival = node, settings.robot.timeout_s, on_rival
        self.arm_names = kinematics_of(settings.robot).joint_names
        self._history: dict[str, deque[tuple[float, float]]] = {
            name: deque(maxlen=1024) for name in (*self.arm_names, settings.gripper.joint)
        }
        self._arrived_at = dict.fromkeys(self._history, -math.inf)
        self._number, self._steps_back_at = 0, deque[float](maxlen=_RIVAL_STEPS_BACK)
        self.topic = node.create_subscription(
            JointState, settings.robot.joint_topic, self._hear, qos_profile_sensor_data
        ).topic_name

    @property
    def heard_at(self) -> float:
        """When the arm's most neglected joint last came, by the monotonic clock."""
        return min(self._arrived_at[name] for name in self.arm_names)

    @property
    def rival(self) -> str:
        """In words, if the arm's joints have a second source."""
        steps = self._steps_back_at
        if len(steps) < _RIVAL_STEPS_BACK or steps[0] < time.monotonic() - _RIVAL_WINDOW_S:
            return ""
        nodes = ", ".join(sorted(each.node_name for each in self._node.get_publishers_info_by_topic(self.topic)))
        return f"The arm's joints have a second source on '{self.topic}' (among {nodes}). Stop all but the driver."

    def positions(self, names: Sequence[str], timeout_s: float | None = None) -> Array:
        """Waits until all are fresh, by their stamps and by their arrival."""

        def stale() -> list[str]:
            return [
                name
                for name in names
                if self._arrived_at[name] < time.monotonic() - _FRESH_S
                or self._history[name][-1][0] < self._node.now_s - _FRESH_S
            ]

        self._node.wait(
            lambda: not stale(),
            lambda: (
                f"fresh states of {', '.join(stale())} on '{self.topic}'. Check the driver, the joints' names, and "
                "that the clocks agree."
            ),
            timeout_s or self._timeout_s,
        )
        return self.latest(names)

    def latest(self, names: Sequence[str]) -> Array:
        return np.array([self._history[name][-1][1] if self._history[name] else math.nan for name in names])

    def latest_stamp_s(self, name: str) -> float:
        return self._history[name][-1][0] if self._history[name] else -math.inf

    def at_rest(self, names: Sequence[str], window_s: float, within_rad: float, since_s: float = -math.inf) -> bool:
        """Judged by position over a window that begins after `since_s`, since not every driver reports a velocity."""
        return all(still(list(self._history[name]), window_s, within_rad, since_s) for name in names)

    def _hear(self, message: Any, info: dict[str, Any]) -> None:
        now, stamp_s = time.monotonic(), seconds(message.header.stamp)
        for name, position in zip(message.name, message.position, strict=False):
            if name in self._history and math.isfinite(position):
                self._history[name].append((stamp_s, position))
                self._arrived_at[name] = now
        # rclpy does not say who sent a message. But each sender counts its own, so two make the count jump back.
        if self.arm_names[0] in message.name and (number := info.get("publication_sequence_number")) is not None:
            if number <= self._number:
                self._steps_back_at.append(now)
                if rival := self.rival:
                    self._on_rival(rival)
            self._number = number


def still(samples: Sequence[tuple[float, float]], window_s: float, within: float, since_s: float) -> bool:
    """Whether the last of some (time, value) have kept that close to the last of all for a window after `since_s`."""
    for time_s, value in reversed(samples):
        if time_s < since_s or abs(value - samples[-1][1]) > within:
            break
        if samples[-1][0] - time_s >= window_s:
            return True
    return False
