"""The Camera protocol over a ROS driver's topics."""

import math
import time
from functools import partial
from typing import Any

from rclpy.callback_groups import MutuallyExclusiveCallbackGroup
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CameraInfo, CompressedImage, Image

from ros_rl.conversions.frames import ImageWithInfo, optical_frame, read_frame
from ros_rl.conversions.pairing import COLOR_PATIENCE_S, FramePairer
from ros_rl.conversions.topics import COMPRESSED, info_topic
from ros_rl.core.arrays import Array
from ros_rl.core.camera_settings import CameraConfig
from ros_rl.core.frames import Frame
from ros_rl.nodes.base import BaseNode
from ros_rl.nodes.transforms import Transforms
from ros_rl.store.placement import Placement

_LINGER_S = 1.0  # after a glimpse, for the next


def image_kind(topic: str) -> Any:
    return CompressedImage if topic.endswith(COMPRESSED) else Image


def matching_qos(node: BaseNode, kind: Any, topic: str) -> Any:
    """Reliable where that is offered, since best effort loses large frames; None with no publisher."""
    offers = [publisher.qos_profile for publisher in node.get_publishers_info_by_topic(topic)]
    qos = QoSProfile(depth=2)
    if any(offer.reliability == ReliabilityPolicy.BEST_EFFORT for offer in offers):
        qos.reliability = ReliabilityPolicy.BEST_EFFORT
    if kind is CameraInfo and all(offer.durability == DurabilityPolicy.TRANSIENT_LOCAL for offer in offers):
        qos.durability = DurabilityPolicy.TRANSIENT_LOCAL  # a latched image would be an old one
    return qos if offers else None


def offers_on(node: BaseNode, topic: str) -> list[str]:
    return [
        f"{each.topic_type}, {each.qos_profile.reliability.short_key}, {each.qos_profile.durability.short_key}"
        for each in node.get_publishers_info_by_topic(topic)
    ]


class RosCamera:
    """Subscribes only while a frame is wanted: nothing old is queued, and no frame is unpacked in vain."""

    def __init__(self, node: BaseNode, settings: CameraConfig, transforms: Transforms) -> None:
        self._node, self._settings, self._transforms = node, settings, transforms
        self._timeout_s = node.settings.camera.timeout_s
        self._placement = Placement(settings, node.settings)
        self._topics = {stream: node.resolve_topic_name(topic) for stream, topic in settings.topics.items()}
        self._infos: dict[str, Any] = {}
        self._color_frame = ""  # of the latest colour image, however old
        self._subscriptions: dict[str, Any] = {}
        node.every(0.2, self._update_subscriptions)  # finds a camera that starts during a wait
        self._pairer, self._wanted_until = self._fresh_pairer(), -math.inf
        self.shots: dict[str, ImageWithInfo] = {}  # of the latest frame

    @property
    def optical_frame(self) -> str:
        """The tf frame to which a pose without a frame name belongs."""
        color_frame = self._color_frame or ("color" in self._infos and self._infos["color"].header.frame_id) or ""
        return optical_frame(self.shots["depth"].image.header.frame_id, color_frame, self._transforms.joins)

    def capture(self, placed: bool = True) -> Frame:
        """Unless it is `placed`, its poses are in the optical frame, which needs no calibration."""
        return self._frame(placed, fresh=True, linger_s=0.0)

    def capture_subsampled(self, moving: bool) -> Frame:
        """It stays subscribed for a while. For an arm that is moving, any frame since the last will do."""
        return self._frame(True, fresh=not moving, linger_s=_LINGER_S)

    def rest(self) -> None:
        """Unsubscribes now, and not within 0.2 s. That takes milliseconds, so it waits until the frame is used."""
        self._node.soon(self._update_subscriptions)

    def _frame(self, placed: bool, fresh: bool, linger_s: float) -> Frame:
        self._node.on_spinner(self._update_subscriptions)  # drops those of the last frame, with all that they queued
        mark, lingering, self._wanted_until = self._transforms.mark(), time.monotonic() < self._wanted_until, math.inf
        if fresh or not lingering:
            self._pairer = self._fresh_pairer()
        try:
            images = dict(zip(("depth", "color"), self._receive(), strict=True))
        finally:
            self._pairer = FramePairer(0.0, self._settings.pairing_s, kept=4)
            self._wanted_until = time.monotonic() + linger_s
        self.shots = {
            key: ImageWithInfo(image, self._infos[key], self._topics[key]) for key, image in images.items() if image
        }

        def look_up(target: str, source: str) -> Array:
            return self._transforms.since(mark, target, source, "the camera's pose", self._timeout_s)

        def pose_of(frame: str) -> Array:
            if placed:
                return self._placement.pose(frame, lambda: self.optical_frame, look_up)
            return look_up(self.optical_frame, frame)

        return read_frame(self.shots, self._settings, pose_of)

    def _receive(self) -> tuple[Any, Any | None]:
        node, timeout_s, pairer = self._node, self._timeout_s, self._pairer
        node.soon(self._update_subscriptions)
        node.wait(pairer.newest_depth, lambda: self._why_silent(self._topics["depth"], pairer), timeout_s)
        node.wait(
            lambda: "depth" in self._infos, lambda: self._why_silent(info_topic(self._topics["depth"])), timeout_s
        )
        if "color" not in self._topics:
            return pairer.newest_depth(), None
        patience = time.monotonic() + COLOR_PATIENCE_S
        node.wait(lambda: ("color" in self._infos and pairer.pair()) or time.monotonic() > patience, "", float("inf"))
        if "color" in self._infos and (pair := pairer.pair() or pairer.pair(settled=False)):
            return pair
        node.get_logger().warning(
            f"No colour with CameraInfo on '{self._topics['color']}' matches the depth's stamps, so heights go "
            f"alone. Check the topic, or set {self._settings.key}.color_topic to '' to stop waiting for it.",
            throttle_duration_sec=60.0,
        )
        return pairer.newest_depth(), None

    def _fresh_pairer(self) -> FramePairer:
        return FramePairer(self._settings.latency_s, self._settings.pairing_s)

    def _update_subscriptions(self) -> None:
        if time.monotonic() < self._wanted_until:
            for stream, topic in self._topics.items():
                self._match(CameraInfo, info_topic(topic), partial(self._infos.__setitem__, stream))
                self._match(image_kind(topic), topic, partial(self._hear, stream))
        else:
            while self._subscriptions:
                self._node.destroy_subscription(self._subscriptions.popitem()[1])

    def _hear(self, stream: str, image: Any) -> None:
        if stream == "color":
            self._color_frame = image.header.frame_id
        self._pairer.add(stream, image)

    def _match(self, kind: Any, topic: str, callback: Any) -> None:
        key = f"{topic} {callback.args}"
        if key not in self._subscriptions and (qos := matching_qos(self._node, kind, topic)):
            group = MutuallyExclusiveCallbackGroup()  # rclpy's default one never forgets a destroyed subscription
            self._subscriptions[key] = self._node.create_subscription(kind, topic, callback, qos, callback_group=group)

    def _why_silent(self, topic: str, pairer: FramePairer | None = None) -> str:
        if pairer and pairer.has_heard("depth"):
            return f"a fresh frame on '{topic}': its stamps have stopped advancing. Check the camera's driver."
        if not (offers := "; ".join(offers_on(self._node, topic))):
            return f"'{topic}', which nobody publishes. Start the camera, or correct {self._settings.key}.depth_topic."
        return (
            f"a message on '{topic}', whose publisher offers: {offers}. Check that the camera is streaming. If its "
            "frames are very large, lower their size or raise net.core.rmem_max."
        )


class Cameras:
    """All that the settings name."""

    def __init__(self, node: BaseNode) -> None:
        transforms = Transforms(node)
        self._cameras = {each.key: RosCamera(node, each, transforms) for each in node.settings.cameras}

    @property
    def shots(self) -> dict[str, dict[str, ImageWithInfo]]:
        """Of each one's latest frame."""
        return {name: camera.shots for name, camera in self._cameras.items()}

    def capture(self) -> dict[str, Frame]:
        return {name: camera.capture() for name, camera in self._cameras.items()}

    def rest(self) -> None:
        for camera in self._cameras.values():
            camera.rest()

    def capture_subsampled(self, moving: bool) -> dict[str, Frame]:
        return {name: camera.capture_subsampled(moving) for name, camera in self._cameras.items()}
