"""Frames and heightmaps from a bag's camera topics."""

import itertools
import math
from collections import deque
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from ros_rl.conversions.frames import ImageWithInfo, optical_frame, read_frame
from ros_rl.conversions.pairing import COLOR_TIMEOUT_S, matching_pairs
from ros_rl.conversions.stamps import seconds
from ros_rl.conversions.topics import COMPRESSED_SUFFIXES, info_topic, republished_topic
from ros_rl.core.camera_settings import CameraConfig
from ros_rl.core.errors import RosRlError
from ros_rl.core.frames import Frame
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.settings import Settings
from ros_rl.perception.fusion import fuse
from ros_rl.store.bags import realsense
from ros_rl.store.bags.reader import Bag, Message
from ros_rl.store.bags.transforms import BagTransforms
from ros_rl.store.camera_pose import CameraPoseResolver
from ros_rl.store.heightmap_file import read_background

_TF_LAG_S = 0.1  # How long after a frame tf is assumed to have passed its stamp.
_MAX_READ_AHEAD = 10_000  # Messages. It bounds the memory that a bag with constant times can take.
_MAX_IMAGES = 256  # Buffered for each stream, for the same reason.


def _image_topics(bag: Bag, camera: CameraConfig) -> dict[str, str]:
    """Return the bag's image topic for each stream: the camera's own, or else the heightmap node's copy of it."""
    found = {}
    for stream, topic in camera.topics.items():
        names = (
            name + ending
            for name in (topic, republished_topic(camera.key, stream, topic))
            for ending in ("", *COMPRESSED_SUFFIXES[::-1])
        )
        found[stream] = next(filter(None, map(bag.find, names)), "")
    return {stream: topic for stream, topic in found.items() if topic}


def first_frame_id(bag: Bag, topics: Collection[str]) -> str:
    """Return the `frame_id` of the first readable message on any of the topics; empty if there is none."""
    for message in bag.messages(topics) if topics else ():
        if (content := _decode_or_warn(bag, message)) is not None:
            return str(content.header.frame_id)
    return ""


def _decode_or_warn(bag: Bag, message: Message) -> Any | None:
    try:
        return message.content
    except RosRlError as error:
        bag.warn(f"{error} It is left out.")
        return None


class _BagCamera:
    """Pairs one camera's depth, colour and CameraInfo, buffering from shortly before the present to a second after."""

    def __init__(self, bag: Bag, camera: CameraConfig, settings: Settings, transforms: BagTransforms) -> None:
        self._bag = bag
        self._camera = camera
        self._transforms = transforms
        self._placement = CameraPoseResolver(camera, settings)
        self._viewer: realsense.ViewerCalibration | None = None
        ros_topics = _image_topics(bag, camera)
        viewer_topics = realsense.viewer_topics(bag)
        viewer_depth = viewer_topics.get("depth")
        if camera.key == "camera" and viewer_depth and ros_topics.get("depth", viewer_depth) == viewer_depth:
            self.images, self._color_frame = self._open_viewer(viewer_topics)
        else:
            self.images, self._color_frame = self._open_ros(ros_topics)
        infos = [] if self._viewer else map(info_topic, self.images.values())
        self.buffers = {topic: deque[Message](maxlen=_MAX_IMAGES) for topic in (*self.images.values(), *infos)}
        self.latest: dict[str, ImageWithInfo] = {}
        self._paired_at_s = -math.inf
        self._longest_gap_s = 0.0  # Between two depth images that had a colour partner.

    def buffer(self, message: Message) -> None:
        """Keep a message that was read ahead, if it is on one of this camera's topics."""
        queue = self.buffers.get(message.topic)
        if queue is not None and _decode_or_warn(self._bag, message) is not None:
            queue.append(message)
            while queue[0].time_s < message.time_s - 1.5 * COLOR_TIMEOUT_S and len(queue) > 2:
                queue.popleft()

    def select_depth(self, depth: Message) -> bool:
        """Make a depth image and its colour partner the latest, and return whether that was done.

        A depth image without a partner is skipped if one with a partner follows soon.
        """
        depths, colors = (list(self.buffers.get(self.images.get(stream, ""), ())) for stream in ("depth", "color"))
        if depth not in depths:
            return False
        pairs = matching_pairs(list(map(_stamp_s, depths)), list(map(_stamp_s, colors)), self._camera.pairing_s)
        chosen = {"depth": depth}
        if (index := depths.index(depth)) in pairs:
            chosen["color"] = colors[pairs[index]]
            if math.isfinite(self._paired_at_s):
                self._longest_gap_s = max(self._longest_gap_s, depth.time_s - self._paired_at_s)
            self._paired_at_s = depth.time_s
        elif any(
            0 <= depths[later].time_s - depth.time_s <= COLOR_TIMEOUT_S for later in pairs if later > index
        ) or self._color_may_continue(depth.time_s):
            return False
        images = {stream: image for stream, message in chosen.items() if (image := self._with_info(stream, message))}
        self.latest = images if "depth" in images else self.latest
        return "depth" in images

    def frame(self, images: dict[str, ImageWithInfo]) -> Frame:
        """Convert the images of `latest`, keyed by stream, to a frame that is placed at the depth image's stamp."""
        header = images["depth"].image.header
        look_up = partial(self._transforms.look_up, seconds(header.stamp))

        def optical() -> str:
            return optical_frame(header.frame_id, self._color_frame, self._transforms.are_connected)

        return read_frame(images, self._camera, lambda frame: self._placement.pose(frame, optical, look_up))

    def _color_may_continue(self, time_s: float) -> bool:
        """Return whether the bag ends too soon to show that colour has stopped, and colour is not yet overdue."""
        ends_soon = time_s + COLOR_TIMEOUT_S > self._bag.start_s + self._bag.duration_s
        return ends_soon and time_s - self._paired_at_s <= min(2 * self._longest_gap_s or math.inf, COLOR_TIMEOUT_S)

    def _with_info(self, stream: str, message: Message) -> ImageWithInfo | None:
        if self._viewer:
            return ImageWithInfo(
                realsense.with_frame_id(message.content, stream), self._viewer.infos[stream], message.topic
            )
        infos = self.buffers[info_topic(message.topic)]
        info = min(infos, key=lambda each: abs(_stamp_s(each) - _stamp_s(message)), default=None)
        return ImageWithInfo(message.content, info.content, message.topic) if info else None

    def _open_ros(self, topics: dict[str, str]) -> tuple[dict[str, str], str]:
        bag, key = self._bag, self._camera.key
        if "depth" not in topics:
            bag.require(self._camera.depth_topic, f"Give --remap FROM:=TO, or set {key}.preset or {key}.depth_topic.")
        bag.require(info_topic(topics["depth"]), "Depth is of no use without it; give --remap FROM:=TO.")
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
    """Return a message's stamp, or the time of its arrival if its publisher left the stamp at zero."""
    return seconds(message.content.header.stamp) or message.time_s


class BagCameras:
    """Replays the configured cameras of a bag, and projects their latest frames on request.

    Iterate over `messages`, and pass to `feed` those that should count: not, say, the images that show the arm.

    Attributes:
        images: The image topics of all cameras.
    """

    def __init__(self, bag: Bag, settings: Settings) -> None:
        self._bag = bag
        self._settings = settings
        self._background = read_background(settings)
        self._transforms = BagTransforms(bag)
        self._cameras = {each.key: _BagCamera(bag, each, settings, self._transforms) for each in settings.cameras}
        self.images = [topic for camera in self._cameras.values() for topic in camera.images.values()]

    def messages(self, other_topics: Collection[str] = ()) -> Iterator[Message]:
        """Yield the messages of the cameras, tf and the other topics in order, reading ahead to pair the images."""
        cameras = self._cameras.values()
        ahead = deque[Message]()
        images_ahead = 0
        topics = {*other_topics, *self._transforms.topics, *(topic for each in cameras for topic in each.buffers)}
        for message in self._bag.messages(topics):
            while ahead and (
                message.time_s > ahead[0].time_s + COLOR_TIMEOUT_S + _TF_LAG_S
                or len(ahead) > _MAX_READ_AHEAD
                or images_ahead > _MAX_IMAGES // 2
            ):
                images_ahead -= ahead[0].topic in self.images
                yield ahead.popleft()
            for camera in cameras:
                camera.buffer(message)
            images_ahead += message.topic in self.images
            ahead.append(message)
        yield from ahead

    def feed(self, message: Message) -> bool:
        """Process one of `messages`, and return whether it gave the first camera a new frame."""
        self._transforms.feed(message)
        updated = [
            key
            for key, camera in self._cameras.items()
            if camera.images["depth"] == message.topic and camera.select_depth(message)
        ]
        return "camera" in updated

    def forget(self) -> None:
        """Drop the latest frames, so that `has_frames` is false until every camera has a new one."""
        for camera in self._cameras.values():
            camera.latest = {}

    @property
    def has_frames(self) -> bool:
        """Whether every camera has a frame."""
        return all(camera.latest for camera in self._cameras.values())

    def frames(self) -> dict[str, Frame]:
        """Return each camera's latest frame, keyed by its settings section."""
        return {key: camera.frame(camera.latest) for key, camera in self._cameras.items()}

    def heightmap(self) -> Heightmap:
        """Fuse the latest frames into a heightmap."""
        return self.deferred_heightmap()()

    def deferred_heightmap(self) -> Callable[[], Heightmap]:
        """Return a function that projects the present frames, with tf as it is known when that is called."""
        images = {key: camera.latest for key, camera in self._cameras.items()}

        def project() -> Heightmap:
            frames = {key: camera.frame(images[key]) for key, camera in self._cameras.items()}
            return fuse(frames, self._settings, background=self._background).heightmap

        return project


def iter_heightmaps(
    bag: Bag, settings: Settings, every_s: float, on_grid: bool = False
) -> Iterator[tuple[float, Heightmap]]:
    """Yield (seconds into the bag, heightmap) for the bag's camera frames.

    Args:
        bag: The bag.
        settings: They name the cameras and the workspace.
        every_s: The minimum time between two heightmaps; 0 for every frame.
        on_grid: Yield one in each period of `every_s` instead, so that a late frame does not delay the next.

    Raises:
        RosRlError: The last frame's error, if no frame gave a heightmap. If some did, it is only a warning.
    """
    cameras = BagCameras(bag, settings)
    last_error: RosRlError | None = None
    count = 0
    due_s = -math.inf
    new_frame_s = None
    waiting_for_tf = deque[tuple[float, Callable[[], Heightmap]]]()
    # The final None flushes the frames that are still waiting.
    for message in itertools.chain(cameras.messages(), [None]):
        while waiting_for_tf and (not message or message.time_s > waiting_for_tf[0][0] + _TF_LAG_S):
            taken_s, project = waiting_for_tf.popleft()
            try:
                heightmap = project()
                count += 1
                yield taken_s - bag.start_s, heightmap
            except RosRlError as error:
                last_error = error
        if message and cameras.feed(message) and message.time_s >= due_s - 1e-3:  # Times are rounded.
            new_frame_s = message.time_s
        if new_frame_s is not None and cameras.has_frames:  # Another camera's first frame may come later.
            waiting_for_tf.append((new_frame_s, cameras.deferred_heightmap()))
            late_s = max(new_frame_s - due_s, 0.0) % every_s if on_grid and every_s and due_s > -math.inf else 0.0
            due_s = new_frame_s - late_s + every_s
            new_frame_s = None
    if last_error and not count:
        raise last_error
    if last_error:
        bag.warn(f"Some frames gave no heightmap. {last_error}")
