"""The Camera protocol over a ROS driver's topics."""

import re
import time
from functools import partial
from typing import Any

from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from tf2_msgs.msg import TFMessage

from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.frames import Frame, View
from ros_rl.nodes.base import BaseNode, latched
from ros_rl.wire.images import read_color, read_depth, read_intrinsics
from ros_rl.wire.pairing import FramePairer
from ros_rl.wire.stamps import seconds
from ros_rl.wire.transforms import TransformTree

_COMPRESSED = ("/compressed", "/compressedDepth")
_RECTIFIED = re.compile(r"[/_]rect($|[/_])")
_COLOR_PATIENCE_S = 1.0  # after this, depth goes ahead alone


class RosCamera:
    """Subscribes only while a frame is wanted: nothing old is queued, and no frame is unpacked in vain."""

    def __init__(self, node: BaseNode) -> None:
        self._node, self._settings = node, node.settings.camera
        topics = {"depth": self._settings.depth_topic, "color": self._settings.color_topic}
        self._topics = {stream: node.resolve_topic_name(topic) for stream, topic in topics.items() if topic}
        self._infos: dict[str, Any] = {}
        self._subscriptions: dict[str, Any] = {}
        self._tree = TransformTree()
        node.create_subscription(TFMessage, "/tf", partial(self._tree.add, static=False), 100)
        node.create_subscription(TFMessage, "/tf_static", partial(self._tree.add, static=True), latched(100))
        node.every(0.2, self._subscribe)  # finds a camera that starts during a wait
        self._pairer: FramePairer | None = None
        self.stamp: Any = None  # of the latest frame

    def capture(self) -> Frame:
        try:
            depth, color = self._receive()
        finally:
            self._pairer = None
            self._node.on_spinner(self._unsubscribe)
        self.stamp = depth.header.stamp
        depth_m, scale_m = read_depth(depth, self._settings.depth_scale_m)
        color_view = self._view("color", color, read_color(color)) if color else None
        return Frame(self._view("depth", depth, depth_m), color_view, scale_m)

    def _receive(self) -> tuple[Any, Any | None]:
        node, timeout_s = self._node, self._settings.timeout_s
        pairer = self._pairer = FramePairer(self._settings.latency_s, self._settings.pairing_s)
        node.soon(self._subscribe)
        node.wait(pairer.newest_depth, lambda: self._why_silent(self._topics["depth"], pairer), timeout_s)
        node.wait(lambda: "depth" in self._infos, lambda: self._why_silent(self._info_topic("depth")), timeout_s)
        if "color" not in self._topics:
            return pairer.newest_depth(), None
        patience = time.monotonic() + _COLOR_PATIENCE_S
        node.wait(lambda: ("color" in self._infos and pairer.pair()) or time.monotonic() > patience, "", float("inf"))
        if "color" in self._infos and (pair := pairer.pair()):
            return pair
        node.get_logger().warning(
            f"No colour with CameraInfo on '{self._topics['color']}' matches the depth's stamps, so heights go "
            "alone. Check the topic, or set camera.color_topic to '' to stop waiting for it.",
            throttle_duration_sec=60.0,
        )
        return pairer.newest_depth(), None

    def _view(self, stream: str, message: Any, image: Array) -> View:
        missing = ""

        def look_up() -> list[Array]:
            nonlocal missing
            try:
                header = message.header
                return [self._tree.lookup(self._node.settings.workspace.frame, header.frame_id, seconds(header.stamp))]
            except RosRlError as error:
                missing = str(error)
                return []

        intrinsics = read_intrinsics(self._infos[stream], rectified=bool(_RECTIFIED.search(self._topics[stream])))
        (pose,) = self._node.wait(look_up, lambda: f"the camera's pose. {missing}", self._settings.timeout_s)
        return View(image, intrinsics, pose)

    def _info_topic(self, stream: str) -> str:
        topic = self._topics[stream]
        raw = topic.rpartition("/")[0] if topic.endswith(_COMPRESSED) else topic
        return f"{raw.rpartition('/')[0]}/camera_info"

    def _subscribe(self) -> None:
        if pairer := self._pairer:
            for stream, topic in self._topics.items():
                self._match(CameraInfo, self._info_topic(stream), partial(self._infos.__setitem__, stream))
                self._match(
                    CompressedImage if topic.endswith(_COMPRESSED) else Image, topic, partial(pairer.add, stream)
                )

    def _match(self, kind: Any, topic: str, callback: Any) -> None:
        """Reliable where that is offered, since best effort loses large frames. Only CameraInfo may be latched."""
        key = f"{topic} {callback.args}"
        if key in self._subscriptions:
            return
        if offers := [publisher.qos_profile for publisher in self._node.get_publishers_info_by_topic(topic)]:
            qos = QoSProfile(depth=2)
            if any(offer.reliability == ReliabilityPolicy.BEST_EFFORT for offer in offers):
                qos.reliability = ReliabilityPolicy.BEST_EFFORT
            if kind is CameraInfo and all(offer.durability == DurabilityPolicy.TRANSIENT_LOCAL for offer in offers):
                qos.durability = DurabilityPolicy.TRANSIENT_LOCAL
            self._subscriptions[key] = self._node.create_subscription(kind, topic, callback, qos)

    def _unsubscribe(self) -> None:
        while self._subscriptions:
            self._node.destroy_subscription(self._subscriptions.popitem()[1])

    def _why_silent(self, topic: str, pairer: FramePairer | None = None) -> str:
        if pairer and pairer.has_heard("depth"):
            return f"a fresh frame on '{topic}': its stamps have stopped advancing. Check the camera's driver."
        publishers = self._node.get_publishers_info_by_topic(topic)
        if not publishers:
            return f"'{topic}', which nobody publishes. Start the camera, or correct camera.depth_topic."
        offers = "; ".join(
            f"{each.topic_type}, {each.qos_profile.reliability.short_key}, {each.qos_profile.durability.short_key}"
            for each in publishers
        )
        return f"a message on '{topic}', whose publisher offers: {offers}. Check that the camera is streaming."
