"""Writing a rosbag2: MCAP with its message definitions, in compressed chunks."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rosbags.interfaces import Connection, Qos, QosDurability, QosHistory, QosLiveliness, QosReliability, QosTime
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer, WriterError

from ros_rl.conversions.records import write_record
from ros_rl.core.errors import RosRlError
from ros_rl.store.bags.types import known_types

_FOREVER = QosTime(9223372036, 854775807)


class BagWriter:
    def __init__(self, folder: Path) -> None:
        self._folder, self._types, self._connections = folder, known_types(), dict[str, Connection]()
        with self._errors():
            self._writer = Writer(folder, version=9, storage_plugin=StoragePlugin.MCAP)
            self._writer.set_compression(CompressionMode.STORAGE, CompressionFormat.ZSTD)
            self._writer.open()

    def write(self, topic: str, time_s: float, content: Any) -> None:
        """Text, or one of the library's records, on a latched topic."""
        message = (
            self._make("String", {"data": content}) if isinstance(content, str) else write_record(content, self._make)
        )
        self.write_raw(
            topic, message.__msgtype__, time_s, self._types.serialize_cdr(message, message.__msgtype__), True
        )

    def write_raw(self, topic: str, kind: str, time_s: float, data: bytes | memoryview, latched: bool) -> None:
        with self._errors():
            if topic not in self._connections:
                durability = QosDurability.TRANSIENT_LOCAL if latched else QosDurability.VOLATILE
                reliable = QosHistory.KEEP_LAST, 10, QosReliability.RELIABLE, durability
                qos = Qos(*reliable, _FOREVER, _FOREVER, QosLiveliness.AUTOMATIC, _FOREVER, False)
                self._connections[topic] = self._writer.add_connection(
                    topic, kind, typestore=self._types, offered_qos_profiles=[qos]
                )
            self._writer.write(self._connections[topic], round(time_s * 1e9), data)

    def close(self) -> None:
        with self._errors():
            self._writer.close()

    def _make(self, name: str, fields: dict[str, Any]) -> Any:
        types: dict[str, Any] = self._types.types
        if name == "Header":
            fields["stamp"] = types["builtin_interfaces/msg/Time"](0, 0)
        return types[f"{'std_msgs' if name in ('Header', 'String') else 'ros_rl'}/msg/{name}"](**fields)

    @contextmanager
    def _errors(self) -> Iterator[None]:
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
