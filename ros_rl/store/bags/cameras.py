"""Frames and heightmaps from a bag's camera topics."""

import itertools
import math
from collections import deque
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from ros_rl.conversions.frames import ImageWithInfo, optical_frame, read_frame
from ros_rl.conversions.pairing import COLOR_PATIENCE_S, matching_pairs
from ros_rl.conversions.stamps import seconds
from ros_rl.conversions.topics import COMPRESSED, info_topic, used_topic
from ros_rl.core.camera_settings import CameraConfig
from ros_rl.core.errors import RosRlError
from ros_rl.core.frames import Frame
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.settings import Settings
from ros_rl.perception.fusion import fuse
from ros_rl.store.bags import realsense
from ros_rl.store.bags.reader import Bag, Message
from ros_rl.store.bags.transforms import BagTransforms
from ros_rl.store.heightmap_file import read_background
from ros_rl.store.placement import Placement

_TF_LAG_S = 0.1  # By then, tf has passed a frame's stamp.
_MAX_HELD = 10_000  # Messages that are read ahead; it bounds the memory of a bag whose times stand still.
_MAX_IMAGES = 256  # Of one stream, likewise.


def _image_topics(bag: Bag, camera: CameraConfig) -> dict[str, str]:
    """Return, by stream, the camera's own topics, compressed or not; or else those that the heightmap node sent on."""
    found = {}
    for stream, topic in camera.topics.items():
        names = (
            name + ending
            for name in (topic, used_topic(camera.key, stream, topic))
            for ending in ("", *COMPRESSED[::-1])
        )
        found[stream] = next(filter(None, map(bag.find, names)), "")
    return {stream: topic for stream, topic in found.items() if topic}


def first_frame_id(bag: Bag, topics: Collection[str]) -> str:
    """Return the first `frame_id` on any of the topics; empty if there is none."""
    for message in bag.messages(topics) if topics else ():
        if (content := _readable(bag, message)) is not None:
            return str(content.header.frame_id)
    return ""


def _readable(bag: Bag, message: Message) -> Any | None:
    try:
        return message.content
    except RosRlError as error:
        bag.complain(f"{error} It is left out.")
        return None


class _BagCamera:
    """One camera's messages from shortly before the present one to a second after it."""

    def __init__(self, bag: Bag, camera: CameraConfig, settings: Settings, transforms: BagTransforms) -> None:
        self._bag, self._camera, self._transforms = bag, camera, transforms
        self._placement = Placement(camera, settings)
        self._viewer: realsense.ViewerCalibration | None = None
        own, viewer = _image_topics(bag, camera), realsense.viewer_topics(bag)
        if camera.key == "camera" and "depth" in viewer and own.get("depth", viewer["depth"]) == viewer["depth"]:
            self.images, self._color_frame = self._open_viewer(viewer)
        else:
            self.images, self._color_frame = self._open_ros(own)
        infos = [] if self._viewer else map(info_topic, self.images.values())
        self.window = {topic: deque[Message](maxlen=_MAX_IMAGES) for topic in (*self.images.values(), *infos)}
        self.latest: dict[str, ImageWithInfo] = {}
        self._paired_at_s, self._longest_gap_s = -math.inf, 0.0

    def hold(self, message: Message) -> None:
        if (window := self.window.get(message.topic)) is not None and _readable(self._bag, message) is not None:
            window.append(message)
            while window[0].time_s < message.time_s - 1.5 * COLOR_PATIENCE_S and len(window) > 2:
                window.popleft()

    def take(self, depth: Message) -> bool:
        """Make a depth image the latest, unless it has no colour partner and one with a partner follows soon."""
        depths, colors = (list(self.window.get(self.images.get(stream, ""), ())) for stream in ("depth", "color"))
        if depth not in depths:
            return False
        pairs = matching_pairs(list(map(_stamp_s, depths)), list(map(_stamp_s, colors)), self._camera.pairing_s)
        chosen = {"depth": depth}
        if (at := depths.index(depth)) in pairs:
            chosen["color"] = colors[pairs[at]]
            if math.isfinite(self._paired_at_s):
                self._longest_gap_s = max(self._longest_gap_s, depth.time_s - self._paired_at_s)
            self._paired_at_s = depth.time_s
        elif any(
            0 <= depths[later].time_s - depth.time_s <= COLOR_PATIENCE_S for later in pairs if later > at
        ) or self._color_may_go_on(depth.time_s):
            return False
        shots = {stream: shot for stream, message in chosen.items() if (shot := self._shot(stream, message))}
        self.latest = shots if "depth" in shots else self.latest
        return "depth" in shots

    def frame(self, shots: dict[str, ImageWithInfo]) -> Frame:
        header = shots["depth"].image.header
        look_up = partial(self._transforms.look_up, seconds(header.stamp))

        def optical() -> str:
            return optical_frame(header.frame_id, self._color_frame, self._transforms.joins)

        return read_frame(shots, self._camera, lambda frame: self._placement.pose(frame, optical, look_up))

    def _color_may_go_on(self, time_s: float) -> bool:
        """Tell whether the bag ends too soon to show that colour has stopped, and the next image is not yet overdue."""
        ends_soon = time_s + COLOR_PATIENCE_S > self._bag.start_s + self._bag.duration_s
        return ends_soon and time_s - self._paired_at_s <= min(2 * self._longest_gap_s or math.inf, COLOR_PATIENCE_S)

    def _shot(self, stream: str, message: Message) -> ImageWithInfo | None:
        if self._viewer:
            return ImageWithInfo(realsense.named(message.content, stream), self._viewer.infos[stream], message.topic)
        infos = self.window[info_topic(message.topic)]
        info = min(infos, key=lambda each: abs(_stamp_s(each) - _stamp_s(message)), default=None)
        return ImageWithInfo(message.content, info.content, message.topic) if info else None

    def _open_ros(self, topics: dict[str, str]) -> tuple[dict[str, str], str]:
        bag, key = self._bag, self._camera.key
        if "depth" not in topics:
            bag.need(self._camera.depth_topic, f"Give --remap FROM:=TO, or set {key}.preset or {key}.depth_topic.")
        bag.need(info_topic(topics["depth"]), "Its depth is of no use without that; give --remap FROM:=TO.")
        usable = {stream: topic for stream, topic in topics.items() if bag.find(info_topic(topic))}
        color_topic = topics.get("color") or bag.find(info_topic(self._camera.color_topic or "/none/"))
        return usable, first_frame_id(bag, [color_topic] if color_topic and self._camera.pose else [])

    def _open_viewer(self, topics: dict[str, str]) -> tuple[dict[str, str], str]:
        self._viewer, camera = realsense.ViewerCalibration(self._bag, topics), self._camera
        for link in self._viewer.static_transforms:
            self._transforms.tree.add_static(*link)
        if self._viewer.depth_scale_m and camera.depth_scale_m == CameraConfig.depth_scale_m:
            self._camera = replace(camera, depth_scale_m=self._viewer.depth_scale_m)
        return {stream: topic for stream, topic in topics.items() if stream in camera.topics}, ""


def _stamp_s(message: Message) -> float:
    """Return its stamp, or the time of its arrival if its publisher left the stamp at zero."""
    return seconds(message.content.header.stamp) or message.time_s


class BagCameras:
    """Gives a bag's messages in their order, is fed those that count, and projects the latest frames on request."""

    def __init__(self, bag: Bag, settings: Settings) -> None:
        self._bag, self._settings, self._background = bag, settings, read_background(settings)
        self._transforms = BagTransforms(bag)
        self._cameras = {each.key: _BagCamera(bag, each, settings, self._transforms) for each in settings.cameras}
        self.images = [topic for camera in self._cameras.values() for topic in camera.images.values()]

    def messages(self, other_topics: Collection[str] = ()) -> Iterator[Message]:
        """Yield the messages of the cameras, tf and the other topics. It reads ahead, to find each image's partner."""
        cameras, ahead, images = self._cameras.values(), deque[Message](), 0
        topics = {*other_topics, *self._transforms.topics, *(topic for each in cameras for topic in each.window)}
        for message in self._bag.messages(topics):
            while ahead and (
                message.time_s > ahead[0].time_s + COLOR_PATIENCE_S + _TF_LAG_S
                or len(ahead) > _MAX_HELD
                or images > _MAX_IMAGES // 2
            ):
                images -= ahead[0].topic in self.images
                yield ahead.popleft()
            for camera in cameras:
                camera.hold(message)
            images += message.topic in self.images
            ahead.append(message)
        yield from ahead

    def feed(self, message: Message) -> bool:
        """Take in one of `messages`, and tell whether it gave the first camera a new frame."""
        self._transforms.feed(message)
        taken = [
            key for key, each in self._cameras.items() if each.images["depth"] == message.topic and each.take(message)
        ]
        return "camera" in taken

    def forget(self) -> None:
        for camera in self._cameras.values():
            camera.latest = {}

    @property
    def has_frames(self) -> bool:
        return all(camera.latest for camera in self._cameras.values())

    def frames(self) -> dict[str, Frame]:
        return {key: camera.frame(camera.latest) for key, camera in self._cameras.items()}

    def heightmap(self) -> Heightmap:
        return self.deferred_heightmap()()

    def deferred_heightmap(self) -> Callable[[], Heightmap]:
        """Return a function that projects the present frames, with tf as it is known when that is called."""
        shots = {key: camera.latest for key, camera in self._cameras.items()}

        def project() -> Heightmap:
            frames = {key: camera.frame(shots[key]) for key, camera in self._cameras.items()}
            return fuse(frames, self._settings, background=self._background).heightmap

        return project


def heightmaps(
    bag: Bag, settings: Settings, every_s: float, on_grid: bool = False
) -> Iterator[tuple[float, Heightmap]]:
    """Yield heightmaps with their seconds into the bag. If there is none, raise the last frame's error.

    They are at least `every_s` apart; or with `on_grid`, one in each such period, so that a late one delays no other.
    """
    cameras, errors, given = BagCameras(bag, settings), list[RosRlError](), 0
    due_s, new_s, waiting = -math.inf, None, deque[tuple[float, Callable[[], Heightmap]]]()
    for message in itertools.chain(cameras.messages(), [None]):
        while waiting and (not message or message.time_s > waiting[0][0] + _TF_LAG_S):
            taken_s, project = waiting.popleft()
            try:
                heightmap, given = project(), given + 1
                yield taken_s - bag.start_s, heightmap
            except RosRlError as error:
                errors = [error]
        if message and cameras.feed(message) and message.time_s >= due_s - 1e-3:  # Times are rounded.
            new_s = message.time_s
        if new_s is not None and cameras.has_frames:  # A further camera's first frame may come later.
            waiting.append((new_s, cameras.deferred_heightmap()))
            late_s = max(new_s - due_s, 0.0) % every_s if on_grid and every_s and due_s > -math.inf else 0.0
            due_s, new_s = new_s - late_s + every_s, None
    if errors and not given:
        raise errors[-1]
    if errors:
        bag.complain(f"Some frames gave no heightmap. {errors[-1]}")
