"""A run's log as a rosbag: exporting it, reading it back, and reprojecting its heightmaps from recorded frames."""

import json
import shutil
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ros_rl.conversions.frames import optical_frame
from ros_rl.conversions.images import read_color, read_depth
from ros_rl.conversions.records import read_record
from ros_rl.conversions.stamps import seconds
from ros_rl.conversions.topics import ENTRIES_TOPIC, SETTINGS_TOPIC, SOURCE_TOPIC
from ros_rl.core.actions import Observation
from ros_rl.core.errors import RosRlError
from ros_rl.core.frames import Frame, Intrinsics, View
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.records import Entry
from ros_rl.core.settings import Settings
from ros_rl.core.settings_base import SettingValue
from ros_rl.perception.fusion import fuse
from ros_rl.store.bags.cameras import first_frame_id
from ros_rl.store.bags.reader import Bag, Message
from ros_rl.store.bags.transforms import BagTransforms
from ros_rl.store.bags.writer import BagWriter
from ros_rl.store.camera_pose import CameraPoseResolver
from ros_rl.store.heightmap_file import read_background
from ros_rl.store.run import Run

FORMAT_VERSION = 1
_ENTRY_DELAY = 4  # Entries are held back by this many, since a frame may be recorded a little after its entry.
_BUFFER_LENGTH = 16  # Recent heightmap sources that are kept, and images of each topic.
_DEPTH_SCALE_SETTINGS = ("depth_scale_m", "float_depth_scale_m")
_MALFORMED_ERRORS = (KeyError, OverflowError, RecursionError, TypeError, ValueError)


def settings_text(run: Run) -> str:
    """Return the JSON that a bag's settings topic carries: the format version, the run's id and its settings."""
    return json.dumps({"format": FORMAT_VERSION, "run": run.id, "settings": run.settings})


def export_bag(run: Run, folder: Path) -> int:
    """Write a run's log as a new bag, and return the number of entries. An unfinished bag is deleted."""
    bag = BagWriter(folder)
    count = 0
    latest_s = run.rows("SELECT min(time_s) FROM starts")[0][0]
    try:
        bag.write(f"/{SETTINGS_TOPIC}", latest_s, settings_text(run))
        for time_s, entry in run.entries():
            count += 1
            latest_s = max(time_s, latest_s + 1e-6)  # Times must increase, since a player sorts by them.
            bag.write(f"/{ENTRIES_TOPIC}", latest_s, entry)
        bag.close()
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    return count


def recorded_settings(bag: Bag) -> dict[str, SettingValue]:
    """Return the settings of the run that wrote the bag, by dotted name; empty if the bag lacks them."""
    for message in bag.messages([bag.find(SETTINGS_TOPIC)] if bag.find(SETTINGS_TOPIC) else []):
        return dict(_parse_versioned_json(bag, message, "settings", dict)["settings"])
    return {}


def read_entries(bag: Bag, projection: Settings | None) -> Iterator[Entry]:
    """Yield the log entries of a bag that ros_rl recorded or exported.

    Args:
        bag: The bag.
        projection: Settings with which to recompute each heightmap from its recorded frames, or None to keep the
            logged heightmaps. With settings, an entry whose frames are missing is left out.
    """
    topic = bag.require(ENTRIES_TOPIC, "Record it with record:=true.")
    reprojector = _Reprojector(bag, projection) if projection else None
    if not bag.message_types[topic].endswith("/Entry"):
        raise _foreign_topic_error(bag, topic)
    waiting = deque[Entry]()
    for message in bag.messages({topic, *(reprojector.topics if reprojector else ())}):
        try:
            if message.topic == topic:
                waiting.append(read_record(message.content))
            elif reprojector:
                reprojector.feed(message)
        except RosRlError as error:
            bag.warn(f"{error} It is left out.")
        if len(waiting) > _ENTRY_DELAY:
            yield from reprojector.reproject(waiting.popleft()) if reprojector else [waiting.popleft()]
    for entry in waiting:
        yield from reprojector.reproject(entry) if reprojector else [entry]


@dataclass
class _HeightmapSource:
    """The heightmap node's record of which images and calibration made a heightmap, and its cached reprojection."""

    metadata: Any
    heightmap: Heightmap | None = None


class _Reprojector:
    """Buffers a bag's recent images, and recomputes the heightmaps of log entries from them."""

    def __init__(self, bag: Bag, settings: Settings) -> None:
        self._bag = bag
        self._settings = settings
        self._background = read_background(settings)
        self._topic = bag.require(SOURCE_TOPIC, "Only a bag of record:=true has the frames to reproject.")
        self._transforms = BagTransforms(bag)
        self._sources = dict[str, _HeightmapSource]()  # By heightmap digest.
        self._placements = {each.key: CameraPoseResolver(each, settings) for each in settings.cameras if each.pose}
        prefix = self._topic.removesuffix("source")
        self._images = {
            "heightmap/" + topic.removeprefix(prefix): deque[Any](maxlen=_BUFFER_LENGTH)
            for topic, message_type in bag.message_types.items()
            if topic.startswith(prefix) and message_type.endswith("Image")
        }
        self._image_names = {prefix + name.removeprefix("heightmap/"): name for name in self._images}
        self._color_frames = {
            camera: first_frame_id(bag, [topic for topic in self._image_names if f"/{camera}/color/" in topic])
            for camera in self._placements
        }
        self.topics = {self._topic, *self._image_names, *self._transforms.topics}

    def feed(self, message: Message) -> None:
        """Process the bag's next message on one of `topics`."""
        self._transforms.feed(message)
        if message.topic in self._image_names:
            self._images[self._image_names[message.topic]].append(message.content)
        elif message.topic == self._topic:
            metadata = _parse_versioned_json(self._bag, message, "digest", str)
            self._sources = dict(list(self._sources.items())[-_BUFFER_LENGTH:]) | {
                metadata["digest"]: _HeightmapSource(metadata)
            }

    def reproject(self, entry: Entry) -> list[Entry]:
        """Return the entry with its heightmap recomputed, as a list that is empty if its frames are missing."""
        try:
            if intent := entry.intent:
                return [replace(entry, intent=replace(intent, before=self._observation(intent.before)))]
            if result := entry.result:
                return [replace(entry, result=replace(result, after=self._observation(result.after)))]
        except (StopIteration, *_MALFORMED_ERRORS):
            self._bag.warn(f"'{self._bag.path}' lacks the frames of some actions, which are left out.")
            return []
        return [entry]

    def _observation(self, observation: Observation) -> Observation:
        source = self._sources[observation.heightmap.digest]
        if not source.heightmap:
            frames = {name: self._frame(name, source.metadata) for name in source.metadata["cameras"]}
            source.heightmap = fuse(frames, self._settings, background=self._background).heightmap
        return replace(observation, heightmap=source.heightmap)

    def _frame(self, camera: str, metadata: Any) -> Frame:
        images, recorded = {}, metadata["cameras"][camera]
        for name, stamp_s in metadata["stamps_s"].items():
            if name.startswith(f"heightmap/{camera}/"):
                images[name.split("/")[2]] = next(
                    each for each in self._images[name] if seconds(each.header.stamp) == stamp_s
                )
        depth_header = images["depth"].header
        look_up = partial(self._transforms.look_up, seconds(depth_header.stamp))

        def optical() -> str:
            return optical_frame(depth_header.frame_id, self._color_frames[camera], self._transforms.are_connected)

        def view(stream: str, pixels: Any) -> View:
            intrinsics, placement = recorded[stream]["intrinsics"], self._placements.get(camera)
            frame = images[stream].header.frame_id
            pose = placement.pose(frame, optical, look_up) if placement else np.array(recorded[stream]["pose"])
            return View(pixels, Intrinsics(**intrinsics | {"distortion": tuple(intrinsics["distortion"])}), pose)

        # The recorded depth scale applies unless the user has set one.
        config = getattr(self._settings, camera)
        default_scales = [
            name for name in _DEPTH_SCALE_SETTINGS if getattr(config, name) == getattr(type(config), name)
        ]
        config = replace(config, **dict.fromkeys(default_scales, recorded["depth_scale_m"]))
        depth_m, scale = read_depth(images["depth"], config)
        color = view("color", read_color(images["color"])) if "color" in images else None
        return Frame(view("depth", depth_m), color, *scale)


def _parse_versioned_json(bag: Bag, message: Message, required_key: str, required_type: type) -> Any:
    try:
        metadata = json.loads(message.content.data)
        version, valid = metadata["format"], isinstance(metadata[required_key], required_type)
    except (AttributeError, *_MALFORMED_ERRORS):
        valid = False
    if not valid:
        raise _foreign_topic_error(bag, message.topic)
    if version != FORMAT_VERSION:
        raise RosRlError(f"The bag '{bag.path}' has format version {version}. Upgrade ros_rl to read it.")
    return metadata


def _foreign_topic_error(bag: Bag, topic: str) -> RosRlError:
    return RosRlError(f"'{topic}' of the bag '{bag.path}' is not ros_rl's. Rename it with --remap FROM:=TO.")
