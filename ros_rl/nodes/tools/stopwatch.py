"""Times a live graph from outside, by when DDS says that its messages were sent."""

import json
from bisect import bisect
from typing import Any

from action_msgs.msg import GoalStatusArray
from rclpy.qos import qos_profile_action_status_default
from sensor_msgs.msg import CameraInfo
from std_msgs.msg import String

from ros_rl.conversions.stamps import seconds
from ros_rl.conversions.topics import SOURCE, info_topic
from ros_rl.nodes.base import BaseNode

_KEPT = 100


class Stopwatch:
    """A camera sends its CameraInfo just before its images. Listening to that does not make a simulated one render."""

    def __init__(self, node: BaseNode) -> None:
        self._sent_s: dict[float, float] = {}  # by the frame's stamp
        self._used: list[tuple[float, float]] = []  # when a frame had become a heightmap, and its stamp
        self._goals_s: dict[bytes, float] = {}
        node.create_subscription(CameraInfo, info_topic(node.settings.camera.depth_topic), self._on_frame, _KEPT)
        node.create_subscription(String, SOURCE, self._on_heightmap, _KEPT)
        status = "executor/execute/_action/status"
        node.create_subscription(GoalStatusArray, status, self._on_goals, qos_profile_action_status_default)

    def delays_s(self) -> list[float]:
        """For each goal that the executor has accepted, since the frame on which it was chosen was sent."""
        used, delays_s = self._used[:], []
        for accepted_s in list(self._goals_s.values()):
            if (count := bisect(used, (accepted_s,))) and (sent_s := self._sent_s.get(used[count - 1][1])):
                delays_s.append(accepted_s - sent_s)
        return delays_s

    def _on_frame(self, info: Any, about: dict[str, Any]) -> None:
        self._sent_s.setdefault(seconds(info.header.stamp), about["source_timestamp"] * 1e-9)

    def _on_heightmap(self, source: Any, about: dict[str, Any]) -> None:
        self._used.append((about["source_timestamp"] * 1e-9, min(json.loads(source.data)["stamps_s"].values())))

    def _on_goals(self, goals: Any, about: dict[str, Any]) -> None:
        for goal in goals.status_list:
            if goal.status in (goal.STATUS_ACCEPTED, goal.STATUS_EXECUTING):
                self._goals_s.setdefault(bytes(goal.goal_info.goal_id.uuid), about["source_timestamp"] * 1e-9)
