"""Writing a rosbag2: MCAP with its message definitions, in compressed chunks."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rosbags.interfaces import Connection, Qos, QosDurability, QosHistory, QosLiveliness, QosReliability, QosTime
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer, WriterError

from ros_rl.conversions.records import write_record
from ros_rl.core.errors import RosRlError
from ros_rl.store.bags.message_types import known_types

_INFINITE_DURATION = QosTime(9223372036, 854775807)  # RMW_DURATION_INFINITE.


class BagWriter:
    """Writes a new bag into a folder that must not exist yet. The bag is complete only after `close`."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._types = known_types()
        self._connections = dict[str, Connection]()
        with self._translated_errors():
            self._writer = Writer(folder, version=9, storage_plugin=StoragePlugin.MCAP)
            self._writer.set_compression(CompressionMode.STORAGE, CompressionFormat.ZSTD)
            self._writer.open()

    def write(self, topic: str, time_s: float, content: Any) -> None:
        """Write a string or one of the records of `ros_rl.core.records` on a latched topic, at a Unix time."""
        if isinstance(content, str):
            message = self._make_message("String", {"data": content})
        else:
            message = write_record(content, self._make_message)
        data = self._types.serialize_cdr(message, message.__msgtype__)
        self.write_raw(topic, message.__msgtype__, time_s, data, latched=True)

    def write_raw(self, topic: str, message_type: str, time_s: float, data: bytes | memoryview, latched: bool) -> None:
        """Write a CDR-serialised message at a Unix time. A topic's first message fixes its type and durability."""
        with self._translated_errors():
            if topic not in self._connections:
                durability = QosDurability.TRANSIENT_LOCAL if latched else QosDurability.VOLATILE
                qos = Qos(
                    history=QosHistory.KEEP_LAST,
                    depth=10,
                    reliability=QosReliability.RELIABLE,
                    durability=durability,
                    deadline=_INFINITE_DURATION,
                    lifespan=_INFINITE_DURATION,
                    liveliness=QosLiveliness.AUTOMATIC,
                    liveliness_lease_duration=_INFINITE_DURATION,
                    avoid_ros_namespace_conventions=False,
                )
                self._connections[topic] = self._writer.add_connection(
                    topic, message_type, typestore=self._types, offered_qos_profiles=[qos]
                )
            self._writer.write(self._connections[topic], round(time_s * 1e9), data)

    def close(self) -> None:
        """Finish the MCAP file, and write the bag's metadata.yaml."""
        with self._translated_errors():
            self._writer.close()

    def _make_message(self, name: str, fields: dict[str, Any]) -> Any:
        types: dict[str, Any] = self._types.types
        if name == "Header":
            fields["stamp"] = types["builtin_interfaces/msg/Time"](0, 0)
        return types[f"{'std_msgs' if name in ('Header', 'String') else 'ros_rl'}/msg/{name}"](**fields)

    @contextmanager
    def _translated_errors(self) -> Iterator[None]:
        try:
            yield
        except WriterError:
            raise RosRlError(
                f"'{self._folder}' exists already, and a bag is never overwritten. Name another."
            ) from None
        except OSError as error:
            raise RosRlError(
                f"Cannot write the bag '{self._folder}': {error.strerror}. Check the free space."
            ) from None
