"""Joint states by name: they come in any order, and some in messages of their own."""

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
from ros_rl.nodes.batching import EVERY_SAMPLE
from ros_rl.robots.arms import kinematics_of

_FRESH_S = 1.0
_CONFLICT_WINDOW_S = 3.0
_MIN_CONFLICTS = 3  # within that window; a restarted driver makes one
_JUMP_RAD = 0.05  # a joint that moves this much further than it could between two states has jumped
_FASTEST_RAD_S = 10.0  # over twice the limit of any supported joint


class Joints:
    def __init__(self, node: BaseNode, on_rival: Callable[[str], None] = lambda reason: None) -> None:
        settings = node.settings
        self._node, self._timeout_s, self._on_rival = node, settings.robot.timeout_s, on_rival
        self.arm_names = kinematics_of(settings.robot).joint_names
        self._history: dict[str, deque[tuple[float, float]]] = {
            name: deque(maxlen=1024) for name in (*self.arm_names, settings.gripper.joint)
        }
        self._arrived_at = dict.fromkeys(self._history, -math.inf)
        self._sequence_number, self._conflicts_at = 0, deque[float](maxlen=_MIN_CONFLICTS)
        self.topic = node.subscribe_batched(JointState, settings.robot.joint_topic, self._hear, EVERY_SAMPLE).topic_name

    @property
    def heard_at(self) -> float:
        """When the arm's most neglected joint last came, by the monotonic clock."""
        return min(self._arrived_at[name] for name in self.arm_names)

    @property
    def rival(self) -> str:
        """In words, if the arm's joints have a second source."""
        conflicts_at = self._conflicts_at
        if len(conflicts_at) < _MIN_CONFLICTS or conflicts_at[0] < time.monotonic() - _CONFLICT_WINDOW_S:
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
        discontinuous = False
        for name, position_rad in zip(message.name, message.position, strict=False):
            if (history := self._history.get(name)) is not None and math.isfinite(position_rad):
                if history and not discontinuous and name in self.arm_names:
                    last_s, last_rad = history[-1]
                    reach_rad = _JUMP_RAD + _FASTEST_RAD_S * (stamp_s - last_s)
                    discontinuous = stamp_s < last_s or abs(position_rad - last_rad) > reach_rad
                history.append((stamp_s, position_rad))
                self._arrived_at[name] = now
        if self.arm_names[0] in message.name and self._is_conflict(info, discontinuous):
            self._conflicts_at.append(now)
            if rival := self.rival:
                self._on_rival(rival)

    def _is_conflict(self, info: dict[str, Any], discontinuous: bool) -> bool:
        """Return whether a state of the arm seems to come from another publisher than the one before it.

        rclpy does not say who sent a message, but each publisher numbers its own, so two make the number step back.
        Cyclone DDS gives no numbers. There, the sign is a stamp that steps back or a joint that jumps.
        """
        if (number := info.get("publication_sequence_number")) is None:
            return discontinuous
        last, self._sequence_number = self._sequence_number, number
        return bool(number <= last)


def still(samples: Sequence[tuple[float, float]], window_s: float, within: float, since_s: float) -> bool:
    """Whether the last of some (time, value) have kept that close to the last of all for a window after `since_s`."""
    for time_s, value in reversed(samples):
        if time_s < since_s or abs(value - samples[-1][1]) > within:
            break
        if samples[-1][0] - time_s >= window_s:
            return True
    return False
