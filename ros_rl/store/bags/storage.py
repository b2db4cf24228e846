"""Reading a bag's MCAP, sqlite3 and ROS 1 files directly, since metadata.yaml adds nothing and a crash omits it."""

import sqlite3
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from mcap import records
from mcap.reader import SeekingReader
from mcap.stream_reader import StreamReader, breakup_chunk
from rosbags import rosbag1

from ros_rl.core.errors import RosRlError

MAX_MESSAGE_BYTES = 500_000_000
_MAX_FAILED_ROWS = 1000  # After this many unreadable rows in succession, the rest of a database is given up.
_SQLITE_ERRORS = (sqlite3.Error, MemoryError, TypeError, ValueError)  # A damaged column may hold any type or bytes.

WarningCallback = Callable[[str], None]


@dataclass(frozen=True)
class Channel:
    """A topic as one file of a bag records it."""

    topic: str
    message_type: str  # Such as sensor_msgs/msg/Image
    definition: str  # As .msg or IDL text; empty if the bag has none.
    ros1: bool = False


RawMessage = tuple[Channel, int, bytes]  # The channel, the arrival time in nanoseconds, and the serialised data.


class Storage(ABC):
    """One file of a bag.

    Args:
        path: The file, already decompressed.
        name: The file's original name, for warnings.
        on_warning: Called for each damaged part that is skipped.
    """

    def __init__(self, path: Path, name: str, on_warning: WarningCallback) -> None:
        self._path = path
        self._name = name
        self._on_warning = on_warning

    @abstractmethod
    def messages(self, topics: Collection[str] | None) -> Iterator[RawMessage]:
        """Yield the intact messages on these topics, or on all for None, in the order of their arrival."""

    def summary(self) -> tuple[Counter[Channel], int, int]:
        """Return each channel's message count, and the first and last arrival times in nanoseconds."""
        counts, first_ns, last_ns = Counter[Channel](), 0, 0
        for channel, time_ns, _ in self.messages(None):
            counts[channel] += 1
            first_ns, last_ns = min(first_ns or time_ns, time_ns), max(last_ns, time_ns)
        return counts, first_ns, last_ns


class McapStorage(Storage):
    """An MCAP file. It is scanned from the start, so it needs no index or footer."""

    def __init__(self, path: Path, name: str, on_warning: WarningCallback) -> None:
        super().__init__(path, name, on_warning)
        self._summary = None
        with path.open("rb") as file, suppress(Exception):  # If its end is damaged, the scan will warn of that.
            self._summary = SeekingReader(file, record_size_limit=MAX_MESSAGE_BYTES).get_summary()
        self._schemas = dict(self._summary.schemas) if self._summary else {}
        self._channels = (
            {channel_id: self._channel(each) for channel_id, each in self._summary.channels.items()}
            if self._summary
            else {}
        )

    def summary(self) -> tuple[Counter[Channel], int, int]:
        """Return the counts and times from the file's own statistics, or by a scan if those are missing."""
        statistics = self._summary.statistics if self._summary else None
        if (
            not statistics
            or not statistics.channel_message_counts
            or set(statistics.channel_message_counts) - set(self._channels)
        ):
            return super().summary()
        counts = Counter[Channel]()
        for channel_id, count in statistics.channel_message_counts.items():
            counts[self._channels[channel_id]] += count
        return counts, statistics.message_start_time, statistics.message_end_time

    def messages(self, topics: Collection[str] | None) -> Iterator[RawMessage]:
        """Yield the messages on these topics, skipping damaged chunks and a cut-off end."""
        for record in self._records():
            if isinstance(record, records.Schema):
                self._schemas[record.id] = record
            elif isinstance(record, records.Channel):
                self._channels[record.id] = self._channel(record)
            elif isinstance(record, records.Message):
                channel = self._channels.get(record.channel_id)
                if channel and (topics is None or channel.topic in topics):
                    yield channel, record.log_time, record.data

    def _records(self) -> Iterator[object]:
        """Yield all records, with chunks unpacked. Each codec has its own errors, so any exception counts as damage."""
        with self._path.open("rb") as file:
            stream = StreamReader(file, emit_chunks=True, record_size_limit=MAX_MESSAGE_BYTES).records
            intact_bytes = 0
            while True:
                try:
                    record = next(stream, None)
                except Exception:
                    lost_bytes = self._path.stat().st_size - intact_bytes
                    self._on_warning(
                        f"'{self._name}' is cut off or damaged: its last {lost_bytes:,} bytes are not used."
                    )
                    return
                if record is None:
                    return
                record_start, intact_bytes = intact_bytes, file.tell()
                parts = [record]
                if isinstance(record, records.Chunk):
                    parts = []
                    with suppress(Exception):
                        parts = breakup_chunk(record, True) if record.uncompressed_size <= MAX_MESSAGE_BYTES else []
                    if not parts:
                        self._on_warning(
                            f"'{self._name}' has a damaged chunk at byte {record_start:,}, which is not used."
                        )
                yield from parts

    def _channel(self, record: records.Channel) -> Channel:
        schema = self._schemas.get(record.schema_id)
        message_type, definition = (schema.name, schema.data.decode(errors="replace")) if schema else ("", "")
        if message_type.count("/") == 1:
            message_type = message_type.replace("/", "/msg/")
        return Channel(record.topic, message_type, definition, ros1=record.message_encoding == "ros1")


class SqliteStorage(Storage):
    """A .db3 file of rosbag2's sqlite3 plugin. It is never written to."""

    def summary(self) -> tuple[Counter[Channel], int, int]:
        """Return the counts and times from one query, or by a scan if the database is damaged."""
        query = "SELECT topic_id, count(*), min(timestamp), max(timestamp) FROM messages GROUP BY topic_id"
        with suppress(KeyError, *_SQLITE_ERRORS), closing(self._connect()) as database:
            channels, rows = self._read_channels(database), database.execute(query).fetchall()
            counts = Counter({channels[row[0]]: row[1] for row in rows})
            return counts, min(int(row[2]) for row in rows), max(int(row[3]) for row in rows)
        return super().summary()

    def messages(self, topics: Collection[str] | None) -> Iterator[RawMessage]:
        """Yield the messages on these topics row by row, so that a damaged page loses only its own rows."""
        with closing(self._connect()) as database:
            try:
                channels = self._read_channels(database)
            except _SQLITE_ERRORS as error:
                self._on_warning(f"'{self._name}' is not used: its list of topics cannot be read ({error}).")
                return
            wanted = ", ".join(str(key) for key, each in channels.items() if topics is None or each.topic in topics)
            columns = f"id, topic_id, timestamp, CASE WHEN topic_id IN ({wanted}) THEN data END"
            query = f"SELECT {columns} FROM messages WHERE id > ? ORDER BY id LIMIT 1"
            cursor = failures = last_intact_id = 0
            while failures < _MAX_FAILED_ROWS:
                try:
                    row = database.execute(query, (cursor,)).fetchone()
                    if row is None:
                        return
                    row_id, time_ns = int(row[0]), int(row[2])
                except _SQLITE_ERRORS:
                    if not failures:
                        self._on_warning(f"'{self._name}' is cut off or damaged after its message {last_intact_id:,}.")
                    cursor, failures = cursor + 1, failures + 1
                    continue
                cursor = max(row_id, cursor + 1)
                failures = 0
                last_intact_id = row_id
                if isinstance(row[3], bytes) and row[1] in channels:
                    yield channels[row[1]], time_ns, row[3]

    def _connect(self) -> sqlite3.Connection:
        has_log = self._path.with_name(f"{self._path.name}-wal").exists()
        database = sqlite3.connect(
            f"{self._path.resolve().as_uri()}?{'mode=ro' if has_log else 'immutable=1'}", uri=True
        )
        database.execute("PRAGMA writable_schema = ON")  # Without this, SQLite refuses a file that is cut off.
        return database

    @staticmethod
    def _read_channels(database: sqlite3.Connection) -> dict[int, Channel]:
        definitions = {}
        with suppress(*_SQLITE_ERRORS):  # Humble stores none.
            definitions = dict(
                database.execute("SELECT topic_type, encoded_message_definition FROM message_definitions")
            )
        rows = database.execute("SELECT id, name, type FROM topics")
        return {
            int(topic_id): Channel(str(topic), str(message_type), definitions.get(message_type, ""))
            for topic_id, topic, message_type in rows
        }


class Ros1Storage(Storage):
    """A ROS 1 .bag file, which must have its index."""

    def messages(self, topics: Collection[str] | None) -> Iterator[RawMessage]:
        """Yield the messages on these topics, raising RosRlError if the file is damaged."""
        try:
            with rosbag1.Reader(self._path) as reader:
                wanted = [each for each in reader.connections if topics is None or each.topic in topics]
                for each, time_ns, data in reader.messages(wanted) if wanted else ():
                    yield Channel(each.topic, each.msgtype, each.msgdef.data, ros1=True), time_ns, bytes(data)
        except Exception as error:  # Damaged bytes lead to many kinds beside the library's own.
            raise RosRlError(f"The ROS 1 bag '{self._name}' cannot be read ({error}). Run `rosbag reindex`.") from None


# The reader of each storage format, keyed by the bytes with which its files begin.
STORAGE_BY_MAGIC: dict[bytes, type[Storage]] = {
    b"\x89MCAP0": McapStorage,
    b"SQLite format 3": SqliteStorage,
    b"#ROSBAG V2.0": Ros1Storage,
}
