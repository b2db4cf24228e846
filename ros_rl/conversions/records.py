"""Conversion between the library's records and ros_rl's messages, which have the same fields, by a table."""

import dataclasses
import typing
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from ros_rl.core import actions, records
from ros_rl.core.errors import RosRlError
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.workspace import Workspace

MessageFactory = Callable[[str, dict[str, Any]], Any]  # builds a message from its type's name and its fields

# The record of each message type in msg/. The messages' names are fixed, since bags hold them.
_RECORDS: dict[str, type] = {
    "Action": actions.Action,
    "Correction": records.Correction,
    "Entry": records.Entry,
    "Intent": records.Intent,
    "Observation": actions.Observation,
    "Outcome": actions.Outcome,
    "Position": records.RunCursor,
    "Result": records.Result,
    "Score": records.Score,
    "Surprise": records.Surprise,
    "Transition": records.Transition,
    "Trial": records.Trial,
    "Verdict": records.Verdict,
}
_MESSAGE_NAMES = {record: name for name, record in _RECORDS.items()}


def read_record(message: Any) -> Any:
    """Return the record or heightmap that a message holds. A field that an older message lacks keeps its default."""
    name = type(message).__name__.rpartition("__")[2]
    if name == "Heightmap":
        return _read_heightmap(message)
    kind, values = _RECORDS.get(name), {}
    if kind is None:
        raise RosRlError(f"The message type {name} is not one of ros_rl's records. Check the topic.")
    for field, hint in _field_types(kind).items():
        if (value := getattr(message, field, None)) is None:
            continue
        if typing.get_args(hint):  # an optional field is a sequence of at most one
            values[field] = read_record(value[0]) if len(value) else None
        elif hint is actions.Primitive and value not in list(hint):
            raise RosRlError(f"There is no primitive {value}. Use Action.PUSH, GRASP or PLACE.")
        else:
            values[field] = read_record(value) if dataclasses.is_dataclass(hint) else hint(value)
    return kind(**values)


def write_record(record: Any, make: MessageFactory) -> Any:
    """Return the message for a record or heightmap.

    Every number is cast, since rclpy aborts the process on a field of the wrong type.
    """
    if isinstance(record, Heightmap):
        return _write_heightmap(record, make)
    values: dict[str, Any] = {}
    for field, hint in _field_types(record.__class__).items():
        value = getattr(record, field)
        if typing.get_args(hint):
            values[field] = [] if value is None else [write_record(value, make)]
        elif dataclasses.is_dataclass(hint):
            values[field] = write_record(value, make)
        else:
            values[field] = int(value) if hint is actions.Primitive else hint(value)
    return make(_MESSAGE_NAMES[type(record)], values)


@cache
def _field_types(kind: type) -> dict[str, Any]:
    """Return the types of those of a record's fields that its message has."""
    hints = typing.get_type_hints(kind)
    return {each.name: hints[each.name] for each in dataclasses.fields(kind) if each.metadata.get("logged", True)}


def _write_heightmap(heightmap: Heightmap, make: MessageFactory) -> Any:
    workspace, background_m = heightmap.workspace, heightmap.background_m
    fields = {
        "header": make("Header", {"frame_id": workspace.frame}),
        "bounds_m": np.array(workspace.bounds_m),
        "resolution_m": workspace.resolution_m,
        "rows": workspace.shape[0],
        "columns": workspace.shape[1],
        "height_m": heightmap.height_m.astype(np.float32).ravel(),
        "color": heightmap.color.astype(np.uint8).ravel(),
        "background_m": np.array([] if background_m is None else background_m, np.float32).ravel(),
    }
    return make("Heightmap", fields)


def _read_heightmap(message: Any) -> Heightmap:
    workspace = Workspace.from_bounds(message.bounds_m, message.resolution_m, message.header.frame_id)
    shape, has_background = (message.rows, message.columns), len(message.background_m)
    try:
        height_m = np.frombuffer(message.height_m, np.float32).reshape(shape)
        color = np.frombuffer(message.color, np.uint8).reshape(*shape, 3)
        background_m = np.frombuffer(message.background_m, np.float32).reshape(shape) if has_background else None
    except ValueError:
        raise RosRlError(
            "The heightmap's arrays do not fit its rows and columns. Send it as it was observed."
        ) from None
    return Heightmap(workspace, height_m, color, background_m)
