"""A bag's files, read straight from their bytes: metadata.yaml is missing after a crash, and says nothing more."""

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
_MAX_MISSES = 1000  # rows in a row that a damaged database does not give, before the rest is taken for lost
_SQLITE_DAMAGE = (sqlite3.Error, MemoryError, TypeError, ValueError)  # a cell may hold any type, and any bytes as text

WarningCallback = Callable[[str], None]


@dataclass(frozen=True)
class Channel:
    topic: str
    kind: str  # such as sensor_msgs/msg/Image
    definition: str  # as .msg or IDL text; empty if the bag has none
    ros1: bool = False


Raw = tuple[Channel, int, bytes]  # with the time of its arrival, in nanoseconds


class Storage(ABC):
    def __init__(self, path: Path, name: str, complain: WarningCallback) -> None:
        self._path, self._name, self._complain = path, name, complain

    @abstractmethod
    def messages(self, topics: Collection[str] | None) -> Iterator[Raw]:
        """All that are whole, in the order of their arrival. What is not is complained of."""

    def contents(self) -> tuple[Counter[Channel], int, int]:
        """How many messages each channel has, and when the first and the last came."""
        counts, first_ns, last_ns = Counter[Channel](), 0, 0
        for channel, time_ns, _ in self.messages(None):
            counts[channel] += 1
            first_ns, last_ns = min(first_ns or time_ns, time_ns), max(last_ns, time_ns)
        return counts, first_ns, last_ns


class Mcap(Storage):
    def __init__(self, path: Path, name: str, complain: WarningCallback) -> None:
        super().__init__(path, name, complain)
        self._summary = None
        with path.open("rb") as file, suppress(Exception):  # whatever is wrong with its end, the scan will tell
            self._summary = SeekingReader(file, record_size_limit=MAX_MESSAGE_BYTES).get_summary()
        self._schemas = dict(self._summary.schemas) if self._summary else {}
        self._channels = (
            {at: self._channel(each) for at, each in self._summary.channels.items()} if self._summary else {}
        )

    def contents(self) -> tuple[Counter[Channel], int, int]:
        figures = self._summary.statistics if self._summary else None
        if (
            not figures
            or not figures.channel_message_counts
            or set(figures.channel_message_counts) - set(self._channels)
        ):
            return super().contents()
        counts = Counter[Channel]()
        for at, count in figures.channel_message_counts.items():
            counts[self._channels[at]] += count
        return counts, figures.message_start_time, figures.message_end_time

    def messages(self, topics: Collection[str] | None) -> Iterator[Raw]:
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
        """Each codec has errors of its own, so whatever is raised counts as damage."""
        with self._path.open("rb") as file:
            stream, whole = StreamReader(file, emit_chunks=True, record_size_limit=MAX_MESSAGE_BYTES).records, 0
            while True:
                try:
                    record = next(stream, None)
                except Exception:
                    lost = self._path.stat().st_size - whole
                    self._complain(f"'{self._name}' is cut off or damaged: its last {lost:,} bytes are not used.")
                    return
                if record is None:
                    return
                began, whole, parts = whole, file.tell(), [record]
                if isinstance(record, records.Chunk):
                    parts = []
                    with suppress(Exception):
                        parts = breakup_chunk(record, True) if record.uncompressed_size <= MAX_MESSAGE_BYTES else []
                    if not parts:
                        self._complain(f"'{self._name}' has a damaged chunk at byte {began:,}, which is not used.")
                yield from parts

    def _channel(self, record: records.Channel) -> Channel:
        schema = self._schemas.get(record.schema_id)
        kind, definition = (schema.name, schema.data.decode(errors="replace")) if schema else ("", "")
        ros1 = record.message_encoding == "ros1"
        return Channel(record.topic, kind.replace("/", "/msg/") if kind.count("/") == 1 else kind, definition, ros1)


class Sqlite(Storage):
    def contents(self) -> tuple[Counter[Channel], int, int]:
        query = "SELECT topic_id, count(*), min(timestamp), max(timestamp) FROM messages GROUP BY topic_id"
        with suppress(KeyError, *_SQLITE_DAMAGE), closing(self._connect()) as database:
            channels, rows = self._read_channels(database), database.execute(query).fetchall()
            counts = Counter({channels[row[0]]: row[1] for row in rows})
            return counts, min(int(row[2]) for row in rows), max(int(row[3]) for row in rows)
        return super().contents()

    def messages(self, topics: Collection[str] | None) -> Iterator[Raw]:
        """Row by row, so that a damaged page costs only its own."""
        with closing(self._connect()) as database:
            try:
                channels = self._read_channels(database)
            except _SQLITE_DAMAGE as error:
                self._complain(f"'{self._name}' is not used: its list of topics cannot be read ({error}).")
                return
            wanted = ", ".join(str(at) for at, each in channels.items() if topics is None or each.topic in topics)
            columns = f"id, topic_id, timestamp, CASE WHEN topic_id IN ({wanted}) THEN data END"
            query = f"SELECT {columns} FROM messages WHERE id > ? ORDER BY id LIMIT 1"
            number = misses = whole = 0
            while misses < _MAX_MISSES:
                try:
                    row = database.execute(query, (number,)).fetchone()
                    if row is None:
                        return
                    at, time_ns = int(row[0]), int(row[2])
                except _SQLITE_DAMAGE:
                    if not misses:
                        self._complain(f"'{self._name}' is cut off or damaged after its message {whole:,}.")
                    number, misses = number + 1, misses + 1
                    continue
                number, misses, whole = max(at, number + 1), 0, at
                if isinstance(row[3], bytes) and row[1] in channels:
                    yield channels[row[1]], time_ns, row[3]

    def _connect(self) -> sqlite3.Connection:
        has_log = self._path.with_name(f"{self._path.name}-wal").exists()
        database = sqlite3.connect(
            f"{self._path.resolve().as_uri()}?{'mode=ro' if has_log else 'immutable=1'}", uri=True
        )
        database.execute("PRAGMA writable_schema = ON")  # or a file that is shorter than its header says is refused
        return database

    @staticmethod
    def _read_channels(database: sqlite3.Connection) -> dict[int, Channel]:
        definitions = {}
        with suppress(*_SQLITE_DAMAGE):  # Humble has none
            definitions = dict(
                database.execute("SELECT topic_type, encoded_message_definition FROM message_definitions")
            )
        rows = database.execute("SELECT id, name, type FROM topics")
        return {int(at): Channel(str(topic), str(kind), definitions.get(kind, "")) for at, topic, kind in rows}


class Ros1(Storage):
    def messages(self, topics: Collection[str] | None) -> Iterator[Raw]:
        try:
            with rosbag1.Reader(self._path) as reader:
                wanted = [each for each in reader.connections if topics is None or each.topic in topics]
                for each, time_ns, data in reader.messages(wanted) if wanted else ():
                    yield Channel(each.topic, each.msgtype, each.msgdef.data, ros1=True), time_ns, bytes(data)
        except Exception as error:  # the library's own, and whatever else damaged bytes lead it to
            raise RosRlError(f"The ROS 1 bag '{self._name}' cannot be read ({error}). Run `rosbag reindex`.") from None


BY_MAGIC: dict[bytes, type[Storage]] = {b"\x89MCAP0": Mcap, b"SQLite format 3": Sqlite, b"#ROSBAG V2.0": Ros1}
