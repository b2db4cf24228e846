"""A bag of any kind as one stream of messages."""

import hashlib
import re
import tempfile
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Self

import zstandard
from rosbags.typesys import Stores, get_types_from_idl, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from ros_rl.core.errors import RosRlError
from ros_rl.store.bags.storage import BY_MAGIC, MAX_MESSAGE_BYTES, Channel, Storage, WarningCallback
from ros_rl.store.bags.types import known_types

_SUFFIXES = (".mcap", ".db3", ".bag", ".mcap.zstd", ".db3.zstd", ".bag.active")
_ZSTD = b"\x28\xb5\x2f\xfd"
_MAX_LISTED = 40


def bag_files(path: Path) -> list[Path]:
    """The file itself, or a folder's, in the order of their splitting."""

    def order(file: Path) -> list[object]:
        return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", file.name)]

    if path.is_file() and path.name != "metadata.yaml":
        return [path]
    files = [each for each in (path.parent if path.is_file() else path).glob("*") if each.name.endswith(_SUFFIXES)]
    # A recorder that dies while it compresses leaves both, and the plain one is whole.
    return sorted((each for each in files if each.suffix != ".zstd" or each.with_suffix("") not in files), key=order)


@dataclass(frozen=True, eq=False)
class Message:
    """It is decoded only when it is looked at."""

    topic: str
    time_s: float  # of its arrival
    _decode: Any

    @cached_property
    def content(self) -> Any:
        return self._decode()


class Bag:
    def __init__(self, path: Path, remaps: Mapping[str, str], complain: WarningCallback = lambda problem: None) -> None:
        self.path, self.problems, self._on_progress = path, list[str](), complain
        self._remaps = {_absolute(old): _absolute(new) for old, new in remaps.items()}
        self._scratch = tempfile.TemporaryDirectory(prefix="ros_rl-")
        self.counts, self.kinds, times_ns = Counter[str](), dict[str, str](), []
        try:
            if not (files := bag_files(path)):
                raise RosRlError(f"'{path}' is not a bag: it holds no .mcap, .db3 or .bag file. Check the path.")
            self._storages = [storage for file in files if (storage := self._open(file, alone=len(files) == 1))]
            for storage in self._storages:
                counts, first_ns, last_ns = storage.contents()
                times_ns += [first_ns, last_ns] if counts.total() else []
                for channel, count in counts.items():
                    self.counts[self._named(channel)] += count
                    self.kinds[self._named(channel)] = channel.kind
            if not self.counts.total():
                raise RosRlError(" ".join([*self.problems, f"The bag '{path}' holds no whole message. Record again."]))
            self.size = sum(file.stat().st_size for file in files)
        except OSError as error:
            self.close()
            raise RosRlError(f"Cannot read the bag '{path}': {error.strerror}. Check the path.") from None
        except BaseException:
            self.close()
            raise
        self.start_s, self.duration_s = min(times_ns) * 1e-9, (max(times_ns) - min(times_ns)) * 1e-9
        self.id = hashlib.sha256(repr((min(times_ns), sorted(self.kinds.values()))).encode()).hexdigest()[:32]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self.close()
        if isinstance(error, AttributeError):
            with self.reading_fields():
                raise error

    @contextmanager
    def reading_fields(self) -> Iterator[None]:
        """A message that lacks a field is the bag's fault, wherever that is noticed."""
        try:
            yield
        except AttributeError as error:
            if not (kind := getattr(error.obj, "__msgtype__", "")):
                raise
            where = ", ".join(sorted(topic for topic in self.kinds if self.kinds[topic] == kind)[:_MAX_LISTED])
            raise RosRlError(
                f"The bag '{self.path}' has a {kind}{where and f' ({where})'} where one with the field '{error.name}' "
                "is needed. Check --remap and the topics' settings; if they are right, the bag is damaged."
            ) from None

    def close(self) -> None:
        self._scratch.cleanup()

    def complain(self, problem: str) -> None:
        if problem not in self.problems:
            self.problems.append(problem)
            self._on_progress(problem)

    def find(self, name: str) -> str:
        """The topic of that name, in any one namespace; empty if it has none."""
        found = [topic for topic in +self.counts if topic.endswith(_absolute(name))]
        return _absolute(name) if _absolute(name) in found else found[0] if len(found) == 1 else ""

    def need(self, name: str, remedy: str) -> str:
        if not (topic := self.find(name)):
            raise RosRlError(f"The bag '{self.path}' has no '{_absolute(name)}', or several. {remedy} {self.holdings}")
        return topic

    @property
    def holdings(self) -> str:
        topics = sorted(+self.counts)
        more = f", and {len(topics) - _MAX_LISTED} more" if len(topics) > _MAX_LISTED else ""
        return f"It holds: {', '.join(topics[:_MAX_LISTED])}{more}."

    def messages(self, topics: Collection[str]) -> Iterator[Message]:
        recorded_as = {topic for topic in topics if topic not in self._remaps}
        recorded_as |= {old for old, new in self._remaps.items() if new in topics}
        for storage in self._storages:
            for channel, time_ns, data in storage.messages(recorded_as):
                yield Message(self._named(channel), time_ns * 1e-9, partial(self._decode, channel, data))

    def _named(self, channel: Channel) -> str:
        return self._remaps.get(channel.topic, channel.topic)

    def _open(self, file: Path, alone: bool) -> Storage | None:
        name = file.name
        if _head(file).startswith(_ZSTD):
            packed, file = file, Path(self._scratch.name, name)
            # Of a cut-off file, what has come out by then is used.
            with packed.open("rb") as source, file.open("wb") as target, suppress(zstandard.ZstdError):
                zstandard.ZstdDecompressor().copy_stream(source, target)
        for magic, kind in BY_MAGIC.items():
            if _head(file).startswith(magic):
                return kind(file, name, self.complain)
        if alone:
            raise RosRlError(f"'{file}' is not a bag: it is neither MCAP, sqlite3 nor ROS 1's format. Check the path.")
        self.complain(f"'{name}' is empty or damaged from its start, and is not used.")
        return None

    def _decode(self, channel: Channel, data: bytes) -> Any:
        try:
            if data.startswith(_ZSTD) and not channel.ros1:
                data = zstandard.ZstdDecompressor().stream_reader(data).read(MAX_MESSAGE_BYTES)
            content = _decoder(channel)(data, channel.kind)
        except Exception as error:  # the library's own, and whatever bytes that are no message lead to
            raise RosRlError(
                f"A message on '{channel.topic}' is not a {channel.kind} that can be read ({str(error)[:80]}). "
                "Record with a ROS 2 that stores its definitions."
            ) from None
        if channel.ros1 and channel.kind.endswith("CameraInfo"):  # whose matrices have capital names there
            return SimpleNamespace(**{name.lower(): value for name, value in vars(content).items()})
        return content


@lru_cache(256)  # making one takes tens of milliseconds, and the bags of a folder share theirs
def _decoder(channel: Channel) -> Any:
    """By the bag's own definition, so that a type may have changed since. With none, by Jazzy's and ours."""
    if not channel.definition:
        return partial(_from_cdr, known_types())
    store, types = get_typestore(Stores.EMPTY), dict[str, Any]()
    _, *idls = channel.definition.split("=" * 80 + "\nIDL: ")
    for idl in idls:
        types |= get_types_from_idl(idl.partition("\n")[2])
    store.register(types or get_types_from_msg(channel.definition, channel.kind))
    return partial(_from_ros1 if channel.ros1 else _from_cdr, store)


def _from_ros1(store: Typestore, data: bytes, kind: str) -> Any:
    """As the library's own, which refuses spare bytes at a message's end. ROS 1 itself ignores them."""
    definition = store.get_msgdef(kind)
    return definition.deserialize_ros1(data, 0, definition.cls, store)[0]


def _from_cdr(store: Typestore, data: bytes, kind: str) -> Any:
    """As the library's own, which refuses the spare bytes that Fast DDS's serialiser leaves at a message's end."""
    definition = store.get_msgdef(kind)
    read = {b"\0\0": definition.deserialize_cdr_be, b"\0\1": definition.deserialize_cdr_le}[data[:2]]
    return read(memoryview(data)[4:], 0, definition.cls, store)[0]


def _head(file: Path) -> bytes:
    with file.open("rb") as opened:
        return opened.read(16)


def _absolute(topic: str) -> str:
    return "/" + topic.strip().lstrip("/")
