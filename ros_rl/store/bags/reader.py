"""Reading a rosbag of any storage format, whole or damaged, as one stream of messages."""

import hashlib
import re
import struct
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
from ros_rl.store.bags.message_types import known_types
from ros_rl.store.bags.storage import MAX_MESSAGE_BYTES, STORAGE_BY_MAGIC, Channel, Storage, WarningCallback

_SUFFIXES = (".mcap", ".db3", ".bag", ".mcap.zstd", ".db3.zstd", ".bag.active")
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_MAX_LISTED_TOPICS = 40


def bag_files(path: Path) -> list[Path]:
    """Return a bag's data files in the order of their splitting, given its folder, its metadata.yaml or one file."""

    def natural_order(file: Path) -> list[object]:
        return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", file.name)]

    if path.is_file() and path.name != "metadata.yaml":
        return [path]
    files = [each for each in (path.parent if path.is_file() else path).glob("*") if each.name.endswith(_SUFFIXES)]
    # A recorder that dies while it compresses leaves both, and the uncompressed one is complete.
    return sorted(
        (each for each in files if each.suffix != ".zstd" or each.with_suffix("") not in files), key=natural_order
    )


@dataclass(frozen=True, eq=False)
class Message:
    """A message of a bag, which is deserialised only when its `content` is first read."""

    topic: str
    time_s: float  # When the recorder received it.
    _decode: Any

    @cached_property
    def content(self) -> Any:
        """The deserialised message. Reading it raises RosRlError if the bytes are damaged."""
        return self._decode()


class Bag:
    """An open rosbag: MCAP, sqlite3 or ROS 1, split or compressed. Use it as a context manager.

    Args:
        path: The bag's folder, or one of its files.
        remaps: New topic names, keyed by the recorded ones.
        on_warning: Called once for each distinct problem, such as a damaged part that is skipped.

    Attributes:
        counts: The number of messages on each topic.
        message_types: Each topic's type, such as sensor_msgs/msg/Image.
        problems: The warnings so far.
        size: The size of its files in bytes.
        start_s: The Unix time of the first message.
        duration_s: The time from the first message to the last.
        id: Identifies the recording, and stays the same as it grows.
    """

    def __init__(
        self, path: Path, remaps: Mapping[str, str], on_warning: WarningCallback = lambda problem: None
    ) -> None:
        self.path = path
        self.problems = list[str]()
        self._on_warning = on_warning
        self._remaps = {_absolute(old): _absolute(new) for old, new in remaps.items()}
        self._scratch = tempfile.TemporaryDirectory(prefix="ros_rl-")
        self.counts = Counter[str]()
        self.message_types = dict[str, str]()
        times_ns = []
        try:
            if not (files := bag_files(path)):
                raise RosRlError(f"'{path}' is not a bag: it holds no .mcap, .db3 or .bag file. Check the path.")
            self._storages = [storage for file in files if (storage := self._open(file, only_file=len(files) == 1))]
            for storage in self._storages:
                counts, first_ns, last_ns = storage.summary()
                times_ns += [first_ns, last_ns] if counts.total() else []
                for channel, count in counts.items():
                    self.counts[self._remapped_topic(channel)] += count
                    self.message_types[self._remapped_topic(channel)] = channel.message_type
            if not self.counts.total():
                raise RosRlError(" ".join([*self.problems, f"The bag '{path}' holds no whole message. Record again."]))
            self.size = sum(file.stat().st_size for file in files)
        except OSError as error:
            self.close()
            raise RosRlError(f"Cannot read the bag '{path}': {error.strerror}. Check the path.") from None
        except BaseException:
            self.close()
            raise
        self.start_s = min(times_ns) * 1e-9
        self.duration_s = (max(times_ns) - min(times_ns)) * 1e-9
        self.id = hashlib.sha256(repr((min(times_ns), sorted(self.message_types.values()))).encode()).hexdigest()[:32]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self.close()
        if isinstance(error, AttributeError):
            with self.reading_fields():
                raise error

    @contextmanager
    def reading_fields(self) -> Iterator[None]:
        """Turn the AttributeError of a message that lacks a field into a RosRlError that names its type and topics."""
        try:
            yield
        except AttributeError as error:
            if not (message_type := getattr(error.obj, "__msgtype__", "")):
                raise
            topics = sorted(topic for topic in self.message_types if self.message_types[topic] == message_type)
            where = f" ({', '.join(topics[:_MAX_LISTED_TOPICS])})" if topics else ""
            raise RosRlError(
                f"The bag '{self.path}' has a {message_type}{where} where one with the field '{error.name}' "
                "is needed. Check --remap and the topics' settings; if they are right, the bag is damaged."
            ) from None

    def close(self) -> None:
        """Delete any files that were decompressed for reading."""
        self._scratch.cleanup()

    def warn(self, problem: str) -> None:
        """Add a problem to `problems` and report it, unless it is there already."""
        if problem not in self.problems:
            self.problems.append(problem)
            self._on_warning(problem)

    def find(self, name: str) -> str:
        """Return the non-empty topic of that name, exactly or in just one namespace; otherwise an empty string."""
        found = [topic for topic in +self.counts if topic.endswith(_absolute(name))]
        return _absolute(name) if _absolute(name) in found else found[0] if len(found) == 1 else ""

    def require(self, name: str, remedy: str) -> str:
        """Return the topic as `find` does, or raise a RosRlError that gives the remedy and lists the bag's topics."""
        if not (topic := self.find(name)):
            raise RosRlError(
                f"The bag '{self.path}' has no '{_absolute(name)}', or several. {remedy} {self.topic_listing}"
            )
        return topic

    @property
    def topic_listing(self) -> str:
        """A sentence that lists the bag's topics, for error messages."""
        topics = sorted(+self.counts)
        more = f", and {len(topics) - _MAX_LISTED_TOPICS} more" if len(topics) > _MAX_LISTED_TOPICS else ""
        return f"It holds: {', '.join(topics[:_MAX_LISTED_TOPICS])}{more}."

    def messages(self, topics: Collection[str]) -> Iterator[Message]:
        """Yield the messages on these topics, named as after remapping, in their recorded order."""
        recorded_as = {topic for topic in topics if topic not in self._remaps}
        recorded_as |= {old for old, new in self._remaps.items() if new in topics}
        for storage in self._storages:
            for channel, time_ns, data in storage.messages(recorded_as):
                yield Message(self._remapped_topic(channel), time_ns * 1e-9, partial(self._decode, channel, data))

    def _remapped_topic(self, channel: Channel) -> str:
        return self._remaps.get(channel.topic, channel.topic)

    def _open(self, file: Path, only_file: bool) -> Storage | None:
        name = file.name
        if _first_bytes(file).startswith(_ZSTD_MAGIC):
            compressed, file = file, Path(self._scratch.name, name)
            # If the file is cut off, the part that could be decompressed is used.
            with compressed.open("rb") as source, file.open("wb") as target, suppress(zstandard.ZstdError):
                zstandard.ZstdDecompressor().copy_stream(source, target)
        for magic, storage_class in STORAGE_BY_MAGIC.items():
            if _first_bytes(file).startswith(magic):
                return storage_class(file, name, self.warn)
        if only_file:
            raise RosRlError(f"'{file}' is not a bag: it is neither MCAP, sqlite3 nor ROS 1's format. Check the path.")
        self.warn(f"'{name}' is empty or damaged from its start, and is not used.")
        return None

    def _decode(self, channel: Channel, data: bytes) -> Any:
        try:
            if data.startswith(_ZSTD_MAGIC) and not channel.ros1:
                data = zstandard.ZstdDecompressor().stream_reader(data).read(MAX_MESSAGE_BYTES)
            content = _decoder(channel)(data, channel.message_type)
        except Exception as error:  # Damaged bytes lead to many kinds beside the library's own.
            raise RosRlError(
                f"A message on '{channel.topic}' is not a {channel.message_type} that can be read ({str(error)[:80]}). "
                "Record with a ROS 2 that stores its definitions."
            ) from None
        if channel.ros1 and channel.message_type.endswith("CameraInfo"):  # ROS 1 names its matrices in capitals.
            return SimpleNamespace(**{name.lower(): value for name, value in vars(content).items()})
        return content


@lru_cache(256)  # Making one takes tens of milliseconds, and the bags of a folder share theirs.
def _decoder(channel: Channel) -> Any:
    """Return a deserialiser for the bag's own definition of the type, or for Jazzy's or ours if it has none."""
    if not channel.definition:
        return partial(_from_cdr_of_any_version, known_types(), known_types(version_1=True))
    store, types = get_typestore(Stores.EMPTY), dict[str, Any]()
    _, *idls = channel.definition.split("=" * 80 + "\nIDL: ")
    for idl in idls:
        types |= get_types_from_idl(idl.partition("\n")[2])
    store.register(types or get_types_from_msg(channel.definition, channel.message_type))
    return partial(_from_ros1 if channel.ros1 else _from_cdr, store)


def _from_ros1(store: Typestore, data: bytes, message_type: str) -> Any:
    """Deserialise a ROS 1 message, ignoring trailing bytes as ROS 1 does. The library's function refuses them."""
    definition = store.get_msgdef(message_type)
    return definition.deserialize_ros1(data, 0, definition.cls, store)[0]


def _from_cdr(store: Typestore, data: bytes, message_type: str) -> Any:
    """Deserialise CDR, ignoring the trailing bytes that Fast DDS leaves and the library's function refuses."""
    definition = store.get_msgdef(message_type)
    read = {b"\0\0": definition.deserialize_cdr_be, b"\0\1": definition.deserialize_cdr_le}[data[:2]]
    return read(memoryview(data)[4:], 0, definition.cls, store)[0]


def _from_cdr_of_any_version(current: Typestore, version_1: Typestore, data: bytes, message_type: str) -> Any:
    """Deserialise by today's definitions. A message of version 1 that holds an action is too short for those."""
    try:
        return _from_cdr(current, data, message_type)
    except (struct.error, ValueError):
        return _from_cdr(version_1, data, message_type)


def _first_bytes(file: Path) -> bytes:
    with file.open("rb") as opened:
        return opened.read(16)


def _absolute(topic: str) -> str:
    return "/" + topic.strip().lstrip("/")
