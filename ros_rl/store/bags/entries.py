"""A run's log in a bag: writing it, reading it, and projecting its frames anew."""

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
from ros_rl.conversions.topics import ENTRIES, SETTINGS, SOURCE
from ros_rl.core.actions import Observation
from ros_rl.core.errors import RosRlError
from ros_rl.core.frames import Frame, Intrinsics, View
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.records import Entry
from ros_rl.core.settings import Settings
from ros_rl.core.settings_base import Value
from ros_rl.perception.fusion import fuse
from ros_rl.store.bags.cameras import first_frame_id
from ros_rl.store.bags.reader import Bag, Message
from ros_rl.store.bags.transforms import BagTransforms
from ros_rl.store.bags.writer import BagWriter
from ros_rl.store.heightmap_file import read_background
from ros_rl.store.placement import Placement
from ros_rl.store.run import Run

FORMAT_VERSION = 1
_HELD_BACK = 4  # entries, since a recorder may take a frame in a little after the entry that it belongs to
_RECENT = 16  # sources, and images of each topic
_SCALES = ("depth_scale_m", "float_depth_scale_m")
_MALFORMED = (KeyError, OverflowError, RecursionError, TypeError, ValueError)


def settings_text(run: Run) -> str:
    return json.dumps({"format": FORMAT_VERSION, "run": run.id, "settings": run.settings})


def export_bag(run: Run, folder: Path) -> int:
    """Gives the number of entries. A bag that could not be finished is not left behind."""
    bag, count, latest_s = BagWriter(folder), 0, run.rows("SELECT min(time_s) FROM starts")[0][0]
    try:
        bag.write(f"/{SETTINGS}", latest_s, settings_text(run))
        for time_s, entry in run.entries():
            count, latest_s = count + 1, max(time_s, latest_s + 1e-6)  # a player goes by the times
            bag.write(f"/{ENTRIES}", latest_s, entry)
        bag.close()
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    return count


def recorded_settings(bag: Bag) -> dict[str, Value]:
    """Of the run that wrote it; empty if the bag lacks them."""
    for message in bag.messages([bag.find(SETTINGS)] if bag.find(SETTINGS) else []):
        return dict(_versioned(bag, message, "settings", dict)["settings"])
    return {}


def read_entries(bag: Bag, projection: Settings | None) -> Iterator[Entry]:
    """With settings, each heightmap is made anew from its frames, and an entry whose frames are missing is left out."""
    topic, frames = bag.need(ENTRIES, "Record it with record:=true."), projection and _Frames(bag, projection)
    if not bag.kinds[topic].endswith("/Entry"):
        raise _not_ours(bag, topic)
    waiting = deque[Entry]()
    for message in bag.messages({topic, *(frames.topics if frames else ())}):
        try:
            if message.topic == topic:
                waiting.append(read_record(message.content))
            elif frames:
                frames.feed(message)
        except RosRlError as error:
            bag.complain(f"{error} It is left out.")
        if len(waiting) > _HELD_BACK:
            yield from frames.anew(waiting.popleft()) if frames else [waiting.popleft()]
    for entry in waiting:
        yield from frames.anew(entry) if frames else [entry]


@dataclass
class _Source:
    facts: Any
    heightmap: Heightmap | None = None


class _Frames:
    def __init__(self, bag: Bag, settings: Settings) -> None:
        self._bag, self._settings, self._background = bag, settings, read_background(settings)
        self._topic = bag.need(SOURCE, "Only a bag of record:=true has the frames to project anew.")
        self._transforms, self._sources = BagTransforms(bag), dict[str, _Source]()
        self._placements = {each.key: Placement(each, settings) for each in settings.cameras if each.pose}
        prefix = self._topic.removesuffix("source")
        self._images = {
            "heightmap/" + topic.removeprefix(prefix): deque[Any](maxlen=_RECENT)
            for topic, kind in bag.kinds.items()
            if topic.startswith(prefix) and kind.endswith("Image")
        }
        self._names = {prefix + name.removeprefix("heightmap/"): name for name in self._images}
        self._color_frames = {
            camera: first_frame_id(bag, [topic for topic in self._names if f"/{camera}/color/" in topic])
            for camera in self._placements
        }
        self.topics = {self._topic, *self._names, *self._transforms.topics}

    def feed(self, message: Message) -> None:
        self._transforms.feed(message)
        if message.topic in self._names:
            self._images[self._names[message.topic]].append(message.content)
        elif message.topic == self._topic:
            facts = _versioned(self._bag, message, "digest", str)
            self._sources = dict(list(self._sources.items())[-_RECENT:]) | {facts["digest"]: _Source(facts)}

    def anew(self, entry: Entry) -> list[Entry]:
        try:
            if intent := entry.intent:
                return [replace(entry, intent=replace(intent, before=self._observation(intent.before)))]
            if result := entry.result:
                return [replace(entry, result=replace(result, after=self._observation(result.after)))]
        except (StopIteration, *_MALFORMED):
            self._bag.complain(f"'{self._bag.path}' lacks the frames of some actions, which are left out.")
            return []
        return [entry]

    def _observation(self, observation: Observation) -> Observation:
        source = self._sources[observation.heightmap.digest]
        if not source.heightmap:
            frames = {name: self._frame(name, source.facts) for name in source.facts["cameras"]}
            source.heightmap = fuse(frames, self._settings, background=self._background).heightmap
        return replace(observation, heightmap=source.heightmap)

    def _frame(self, camera: str, facts: Any) -> Frame:
        images, recorded = {}, facts["cameras"][camera]
        for name, stamp_s in facts["stamps_s"].items():
            if name.startswith(f"heightmap/{camera}/"):
                images[name.split("/")[2]] = next(
                    each for each in self._images[name] if seconds(each.header.stamp) == stamp_s
                )
        depth_header = images["depth"].header
        look_up = partial(self._transforms.look_up, seconds(depth_header.stamp))

        def optical() -> str:
            return optical_frame(depth_header.frame_id, self._color_frames[camera], self._transforms.joins)

        def view(stream: str, pixels: Any) -> View:
            lens, placement = recorded[stream]["intrinsics"], self._placements.get(camera)
            frame = images[stream].header.frame_id
            pose = placement.pose(frame, optical, look_up) if placement else np.array(recorded[stream]["pose"])
            return View(pixels, Intrinsics(**lens | {"distortion": tuple(lens["distortion"])}), pose)

        own = getattr(self._settings, camera)
        as_recorded = [name for name in _SCALES if getattr(own, name) == getattr(type(own), name)]
        depth_m, scale = read_depth(
            images["depth"], replace(own, **dict.fromkeys(as_recorded, recorded["depth_scale_m"]))
        )
        color = view("color", read_color(images["color"])) if "color" in images else None
        return Frame(view("depth", depth_m), color, *scale)


def _versioned(bag: Bag, message: Message, needed: str, kind: type) -> Any:
    try:
        facts = json.loads(message.content.data)
        version, sound = facts["format"], isinstance(facts[needed], kind)
    except (AttributeError, *_MALFORMED):
        sound = False
    if not sound:
        raise _not_ours(bag, message.topic)
    if version != FORMAT_VERSION:
        raise RosRlError(f"The bag '{bag.path}' has format version {version}. Upgrade ros_rl to read it.")
    return facts


def _not_ours(bag: Bag, topic: str) -> RosRlError:
    return RosRlError(f"'{topic}' of the bag '{bag.path}' is not ros_rl's. Remap it away.")
