"""RGB-D frames from the topics of a ROS camera driver."""

import math
import time
from functools import partial
from typing import Any

from rclpy.callback_groups import MutuallyExclusiveCallbackGroup
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CameraInfo, CompressedImage, Image

from ros_rl.conversions.frames import ImageWithInfo, optical_frame, read_frame
from ros_rl.conversions.pairing import COLOR_TIMEOUT_S, FramePairer
from ros_rl.conversions.topics import COMPRESSED_SUFFIXES, info_topic
from ros_rl.core.arrays import Array
from ros_rl.core.camera_settings import CameraConfig
from ros_rl.core.frames import Frame
from ros_rl.nodes.base import BaseNode
from ros_rl.nodes.transforms import TransformListener
from ros_rl.store.camera_pose import CameraPoseResolver

_KEEP_SUBSCRIBED_S = 1.0  # After a subsampled capture, since another is likely to follow.


def image_type(topic: str) -> Any:
    """Return the message type of an image topic, which its name tells: CompressedImage or Image."""
    return CompressedImage if topic.endswith(COMPRESSED_SUFFIXES) else Image


def matching_qos(node: BaseNode, msg_type: Any, topic: str) -> Any:
    """Return a QoS profile that matches all publishers of a topic, or None if it has none.

    The profile is reliable where they all are, since best effort loses large frames.
    """
    offers = [publisher.qos_profile for publisher in node.get_publishers_info_by_topic(topic)]
    qos = QoSProfile(depth=2)
    if any(offer.reliability == ReliabilityPolicy.BEST_EFFORT for offer in offers):
        qos.reliability = ReliabilityPolicy.BEST_EFFORT
    if msg_type is CameraInfo and all(offer.durability == DurabilityPolicy.TRANSIENT_LOCAL for offer in offers):
        qos.durability = DurabilityPolicy.TRANSIENT_LOCAL  # a latched image would be an old one
    return qos if offers else None


def describe_publishers(node: BaseNode, topic: str) -> list[str]:
    """Return the message type, reliability and durability of each publisher of a topic, as text."""
    return [
        f"{each.topic_type}, {each.qos_profile.reliability.short_key}, {each.qos_profile.durability.short_key}"
        for each in node.get_publishers_info_by_topic(topic)
    ]


class RosCamera:
    """One camera, read from the worker thread.

    It subscribes only while a frame is wanted, so no old frame is queued and none is deserialised in vain.

    Attributes:
        images: The messages of the latest frame, under "depth" and, if there is one, "color".
        placement: Finds its pose, from its pose file and tf.
    """

    def __init__(self, node: BaseNode, settings: CameraConfig, transforms: TransformListener) -> None:
        self._node = node
        self._settings = settings
        self._transforms = transforms
        self._timeout_s = node.settings.camera.timeout_s
        self.placement = CameraPoseResolver(settings, node.settings)
        self._topics = {stream: node.resolve_topic_name(topic) for stream, topic in settings.topics.items()}
        self._infos: dict[str, Any] = {}
        self._color_frame = ""  # The tf frame of the latest colour image, however old that is.
        self._subscriptions: dict[str, Any] = {}
        node.create_steady_timer(0.2, self._update_subscriptions)  # finds a camera that starts during a wait
        self._pairer = self._new_pairer()
        self._wanted_until = -math.inf
        self.images: dict[str, ImageWithInfo] = {}

    @property
    def optical_frame(self) -> str:
        """The tf frame to which a pose without a frame name belongs."""
        color_frame = self._color_frame or ("color" in self._infos and self._infos["color"].header.frame_id) or ""
        return optical_frame(self.images["depth"].image.header.frame_id, color_frame, self._transforms.can_transform)

    def capture(self, in_base_frame: bool = True) -> Frame:
        """Return a frame that was taken after this call began.

        Its poses are in the robot's base frame, or else in the camera's optical frame, which needs no calibration.
        """
        return self._capture(in_base_frame, fresh=True, keep_subscribed_s=0.0)

    def capture_subsampled(self, moving: bool) -> Frame:
        """Return a frame for a coarse heightmap, and stay subscribed for the next one.

        While the arm is `moving`, any frame since the last capture will do.
        """
        return self._capture(in_base_frame=True, fresh=not moving, keep_subscribed_s=_KEEP_SUBSCRIBED_S)

    def unsubscribe(self) -> None:
        """Drop unwanted subscriptions now instead of within 0.2 s.

        That takes milliseconds, so call it only after the frame has been used.
        """
        self._node.call_soon(self._update_subscriptions)

    def _capture(self, in_base_frame: bool, fresh: bool, keep_subscribed_s: float) -> Frame:
        # This drops the last frame's subscriptions, with all that they have queued.
        self._node.call_on_spin_thread(self._update_subscriptions)
        tf_stamps_s = self._transforms.latest_stamps_s()
        still_subscribed = time.monotonic() < self._wanted_until
        self._wanted_until = math.inf
        if fresh or not still_subscribed:
            self._pairer = self._new_pairer()
        try:
            images = dict(zip(("depth", "color"), self._receive(), strict=True))
        finally:
            self._pairer = FramePairer(0.0, self._settings.pairing_s, kept=4)
            self._wanted_until = time.monotonic() + keep_subscribed_s
        self.images = {
            key: ImageWithInfo(image, self._infos[key], self._topics[key]) for key, image in images.items() if image
        }

        def look_up(target: str, source: str) -> Array:
            return self._transforms.lookup_after(tf_stamps_s, target, source, "the camera's pose", self._timeout_s)

        def pose_of(frame: str) -> Array:
            if in_base_frame:
                return self.placement.pose(frame, lambda: self.optical_frame, look_up)
            return look_up(self.optical_frame, frame)

        return read_frame(self.images, self._settings, pose_of)

    def _receive(self) -> tuple[Any, Any | None]:
        node = self._node
        timeout_s = self._timeout_s
        pairer = self._pairer
        node.call_soon(self._update_subscriptions)
        node.wait(pairer.newest_depth, lambda: self._explain_silence(self._topics["depth"], pairer), timeout_s)
        node.wait(
            lambda: "depth" in self._infos, lambda: self._explain_silence(info_topic(self._topics["depth"])), timeout_s
        )
        if "color" not in self._topics:
            return pairer.newest_depth(), None
        color_deadline = time.monotonic() + COLOR_TIMEOUT_S
        node.wait(
            lambda: ("color" in self._infos and pairer.pair()) or time.monotonic() > color_deadline, "", float("inf")
        )
        if "color" in self._infos and (pair := pairer.pair() or pairer.pair(settled=False)):
            return pair
        node.get_logger().warning(
            f"No colour with CameraInfo on '{self._topics['color']}' matches the depth's stamps, so only depth is "
            f"used. Check the topic, or set {self._settings.key}.color_topic to '' to stop waiting for it.",
            throttle_duration_sec=60.0,
        )
        return pairer.newest_depth(), None

    def _new_pairer(self) -> FramePairer:
        return FramePairer(self._settings.latency_s, self._settings.pairing_s)

    def _update_subscriptions(self) -> None:
        if time.monotonic() < self._wanted_until:
            for stream, topic in self._topics.items():
                self._subscribe(CameraInfo, info_topic(topic), partial(self._infos.__setitem__, stream))
                self._subscribe(image_type(topic), topic, partial(self._on_image, stream))
        else:
            while self._subscriptions:
                self._node.destroy_subscription(self._subscriptions.popitem()[1])

    def _on_image(self, stream: str, image: Any) -> None:
        if stream == "color":
            self._color_frame = image.header.frame_id
        self._pairer.add(stream, image)

    def _subscribe(self, msg_type: Any, topic: str, callback: Any) -> None:
        key = f"{topic} {callback.args}"
        if key not in self._subscriptions and (qos := matching_qos(self._node, msg_type, topic)):
            group = MutuallyExclusiveCallbackGroup()  # rclpy's default one never forgets a destroyed subscription
            self._subscriptions[key] = self._node.create_subscription(
                msg_type, topic, callback, qos, callback_group=group
            )

    def _explain_silence(self, topic: str, pairer: FramePairer | None = None) -> str:
        if pairer and pairer.has_received("depth"):
            return f"a fresh frame on '{topic}': its stamps have stopped advancing. Check the camera's driver."
        if not (offers := "; ".join(describe_publishers(self._node, topic))):
            return f"'{topic}', which nobody publishes. Start the camera, or correct {self._settings.key}.depth_topic."
        return (
            f"a message on '{topic}', whose publisher offers: {offers}. Check that the camera is streaming. If its "
            "frames are very large, lower their size or raise net.core.rmem_max."
        )


class RosCameraSet:
    """All the cameras that the settings name. Results are keyed by settings section, such as "camera2"."""

    def __init__(self, node: BaseNode) -> None:
        transforms = TransformListener(node)
        self._cameras = {each.key: RosCamera(node, each, transforms) for each in node.settings.cameras}

    @property
    def on_wrist(self) -> list[str]:
        """The cameras whose pose files put them on the wrist."""
        return [name for name, camera in self._cameras.items() if camera.placement.on_wrist]

    @property
    def images(self) -> dict[str, dict[str, ImageWithInfo]]:
        """The messages of each camera's latest frame, by camera and then by stream."""
        return {name: camera.images for name, camera in self._cameras.items()}

    @property
    def stamp(self) -> Any:
        """The stamp of the first camera's latest depth image."""
        return self.images["camera"]["depth"].image.header.stamp

    def capture(self) -> dict[str, Frame]:
        """Return a fresh frame from each camera, with its poses in the robot's base frame."""
        return {name: camera.capture() for name, camera in self._cameras.items()}

    def unsubscribe(self) -> None:
        """Drop the unwanted subscriptions of all cameras now."""
        for camera in self._cameras.values():
            camera.unsubscribe()

    def capture_subsampled(self, moving: bool) -> dict[str, Frame]:
        """Return a frame from each camera for a coarse heightmap. See `RosCamera.capture_subsampled`."""
        return {name: camera.capture_subsampled(moving) for name, camera in self._cameras.items()}
