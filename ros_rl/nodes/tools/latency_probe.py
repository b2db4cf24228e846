"""Measures a running graph's latency from outside, from DDS source timestamps."""

import json
from bisect import bisect
from typing import Any

from action_msgs.msg import GoalStatusArray
from rclpy.qos import qos_profile_action_status_default
from sensor_msgs.msg import CameraInfo
from std_msgs.msg import String

from ros_rl.conversions.stamps import seconds
from ros_rl.conversions.topics import SOURCE_TOPIC, info_topic
from ros_rl.nodes.base import BaseNode

_QUEUE_DEPTH = 100


class LatencyProbe:
    """Times the path from a camera frame to the executor's acceptance of the action that was chosen on it.

    It listens to CameraInfo, which a camera sends just before its images, and which makes no simulated camera render.
    """

    def __init__(self, node: BaseNode) -> None:
        self._frame_sent_s: dict[float, float] = {}  # By the frame's stamp.
        self._heightmaps: list[tuple[float, float]] = []  # When each was sent, and the stamp of its frame.
        self._goal_accepted_s: dict[bytes, float] = {}  # By the goal's id.
        node.create_subscription(CameraInfo, info_topic(node.settings.camera.depth_topic), self._on_frame, _QUEUE_DEPTH)
        node.create_subscription(String, SOURCE_TOPIC, self._on_heightmap, _QUEUE_DEPTH)
        status = "executor/execute/_action/status"
        node.create_subscription(GoalStatusArray, status, self._on_goals, qos_profile_action_status_default)

    def delays_s(self) -> list[float]:
        """Return, for each goal that the executor has accepted, the time since its frame was sent."""
        heightmaps = self._heightmaps[:]
        delays_s = []
        for accepted_s in list(self._goal_accepted_s.values()):
            if (count := bisect(heightmaps, (accepted_s,))) and (
                sent_s := self._frame_sent_s.get(heightmaps[count - 1][1])
            ):
                delays_s.append(accepted_s - sent_s)
        return delays_s

    def _on_frame(self, camera_info: Any, message_info: dict[str, Any]) -> None:
        self._frame_sent_s.setdefault(seconds(camera_info.header.stamp), message_info["source_timestamp"] * 1e-9)

    def _on_heightmap(self, source: Any, message_info: dict[str, Any]) -> None:
        frame_stamp_s = min(json.loads(source.data)["stamps_s"].values())
        self._heightmaps.append((message_info["source_timestamp"] * 1e-9, frame_stamp_s))

    def _on_goals(self, goals: Any, message_info: dict[str, Any]) -> None:
        for goal in goals.status_list:
            if goal.status in (goal.STATUS_ACCEPTED, goal.STATUS_EXECUTING):
                self._goal_accepted_s.setdefault(
                    bytes(goal.goal_info.goal_id.uuid), message_info["source_timestamp"] * 1e-9
                )
