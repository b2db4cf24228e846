"""Heightmaps from a bag's camera topics."""

import itertools
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from ros_rl.core.arrays import Array
from ros_rl.core.camera_settings import OneCamera
from ros_rl.core.errors import RosRlError
from ros_rl.core.frames import Frame
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.settings import Settings
from ros_rl.perception.fusion import fuse
from ros_rl.store.bags.reader import Bag, Message
from ros_rl.store.calibration import Placement
from ros_rl.store.heightmap_file import read_background
from ros_rl.wire.frames import Shot, optical_frame, read_frame
from ros_rl.wire.stamps import seconds
from ros_rl.wire.topics import COMPRESSED, info_topic, used_topic
from ros_rl.wire.transforms import TransformTree

_RECENT = 4  # images of a stream among which a pair is looked for
_PAIRING_S = 0.1  # by when a depth image's colour has come too


class BagTransforms:
    def __init__(self, bag: Bag) -> None:
        self._bag, self._tree = bag, TransformTree()
        self.topics = {topic: static for static, name in enumerate(("tf", "tf_static")) if (topic := bag.find(name))}

    def feed(self, message: Message) -> None:
        if message.topic in self.topics:
            with suppress(RosRlError):
                self._tree.add(message.content, bool(self.topics[message.topic]))

    def look_up(self, stamp_s: float | None, target: str, source: str) -> Array:
        """At the stamp; or the latest, where tf has not come that far or keeps another clock."""
        with suppress(RosRlError):
            return self._tree.lookup(target, source, stamp_s)
        try:
            return self._tree.lookup(target, source, None)
        except RosRlError as error:
            raise RosRlError(f"In the bag '{self._bag.path}': {error} {self._bag.holdings}") from None


def image_topics(bag: Bag, camera: OneCamera) -> dict[str, str]:
    """By stream: the camera's own, compressed or not; or else those that the heightmap node sent on."""
    found = {}
    for stream, topic in camera.topics.items():
        names = (
            name + ending
            for name in (topic, used_topic(camera.key, stream, topic))
            for ending in ("", *COMPRESSED[::-1])
        )
        found[stream] = next(filter(None, map(bag.find, names)), "")
    if not found["depth"]:
        bag.need(camera.depth_topic, f"Give --remap FROM:=TO, or set {camera.key}.preset or {camera.key}.depth_topic.")
    bag.need(info_topic(found["depth"]), "Its depth is of no use without that; give --remap FROM:=TO.")
    return {stream: topic for stream, topic in found.items() if topic and bag.find(info_topic(topic))}


class BagCameras:
    """Is fed a bag's messages in their order, and projects the latest frames on request. It decodes no others."""

    def __init__(self, bag: Bag, settings: Settings) -> None:
        self._settings, self._background, self._transforms = settings, read_background(settings), BagTransforms(bag)
        self._cameras = [(each, Placement(each, settings), image_topics(bag, each)) for each in settings.cameras]
        images = [topic for _, _, topics in self._cameras for topic in topics.values()]
        self._recent = {topic: deque[Message](maxlen=_RECENT) for topic in (*images, *map(info_topic, images))}
        self.images, self.depth_topic = images, self._cameras[0][2]["depth"]
        self.topics = {*self._recent, *self._transforms.topics}

    def feed(self, message: Message) -> None:
        self._transforms.feed(message)
        if message.topic in self._recent:
            self._recent[message.topic].append(message)

    def forget(self) -> None:
        for topic in self.images:
            self._recent[topic].clear()

    @property
    def has_frames(self) -> bool:
        depths = [topics["depth"] for _, _, topics in self._cameras]
        return all(self._recent[topic] for topic in (*depths, *map(info_topic, depths)))

    def heightmap(self) -> Heightmap:
        return fuse(self.frames(), self._settings, background=self._background).heightmap

    def frames(self) -> dict[str, Frame]:
        return {camera.key: self._frame(camera, placement, topics) for camera, placement, topics in self._cameras}

    def _frame(self, camera: OneCamera, placement: Placement, topics: dict[str, str]) -> Frame:
        def stamp_s(image: Any) -> float:
            return seconds(image.header.stamp)

        depths, colors = (
            [each.content for each in reversed(self._recent.get(topics.get(stream, ""), ()))]
            for stream in ("depth", "color")
        )
        pairs = (
            pair
            for pair in itertools.product(depths, colors)
            if abs(stamp_s(pair[0]) - stamp_s(pair[1])) <= camera.pairing_s
        )
        shots = {
            stream: Shot(image, infos[-1].content, topics[stream])
            for stream, image in zip(("depth", "color"), next(pairs, depths[:1]), strict=False)
            if (infos := self._recent[info_topic(topics[stream])])
        }
        look_up = partial(self._transforms.look_up, stamp_s(shots["depth"].image))
        return read_frame(
            shots, camera.depth_scale_m, lambda frame: placement.pose(frame, optical_frame(shots), look_up)
        )


def heightmaps(bag: Bag, settings: Settings, every_s: float) -> Iterator[tuple[float, Heightmap]]:
    """At most one in each such time, with its seconds into the bag. If no frame gives one, the last one's error."""
    cameras, errors, given = BagCameras(bag, settings), list[RosRlError](), 0
    due_s, taken_s = bag.start_s, None
    for message in itertools.chain(bag.messages(cameras.topics), [None]):
        if taken_s is not None and cameras.has_frames and (not message or message.time_s > taken_s + _PAIRING_S):
            try:
                heightmap, given = cameras.heightmap(), given + 1
                yield taken_s - bag.start_s, heightmap
            except RosRlError as error:
                errors = [error]
            due_s, taken_s = taken_s + every_s, None
        if message:
            cameras.feed(message)
            if message.topic == cameras.depth_topic and taken_s is None and message.time_s >= due_s:
                taken_s = message.time_s
    if errors and not given:
        raise errors[-1]
    if errors:
        bag.complain(f"Some frames gave no heightmap. {errors[-1]}")
