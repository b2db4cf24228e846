"""Between the library's records and ros_rl's messages, which have the same names and fields."""

import array
import dataclasses
from typing import Any

import numpy as np
from sensor_msgs.msg import Image
from std_msgs.msg import Header

import ros_rl.msg as msg
from ros_rl.core import actions, records
from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.workspace import Workspace
from ros_rl.store.checkpoint import Checkpoint

# rclpy aborts the process on a field of the wrong type, so every number is cast.
_CASTS = {"boolean": bool, "double": float, "string": str, "uint8": int, "uint32": int, "uint64": int}


def to_message(record: Any) -> Any:
    if isinstance(record, Heightmap):
        return _heightmap_message(record)
    message = getattr(msg, type(record).__name__)()
    for name, kind in message.get_fields_and_field_types().items():
        value = getattr(record, name)
        convert = optional_message if kind.startswith("sequence") else _CASTS.get(kind, to_message)
        setattr(message, name, convert(value))
    return message


def from_message(message: Any) -> Any:
    if isinstance(message, msg.Heightmap):
        return _heightmap(message)
    values = {}
    for name, kind in message.get_fields_and_field_types().items():
        convert = from_optional if kind.startswith("sequence") else _CASTS.get(kind, from_message)
        values[name] = convert(getattr(message, name))
    kind_name = type(message).__name__
    record = (getattr(actions, kind_name, None) or getattr(records, kind_name))(**values)
    if isinstance(record, actions.Action):
        if record.primitive not in list(actions.Primitive):
            raise RosRlError(f"There is no primitive {record.primitive}. Use Action.PUSH, GRASP or PLACE.")
        return dataclasses.replace(record, primitive=actions.Primitive(record.primitive))
    return record


def optional_message(record: Any) -> list[Any]:
    """An optional field is a sequence of at most one."""
    return [] if record is None else [to_message(record)]


def from_optional(messages: Any) -> Any:
    return from_message(messages[0]) if messages else None


def weights_message(run: str, checkpoint: Checkpoint) -> Any:
    return msg.Weights(run=run, number=checkpoint.number, checkpoint=array.array("B", checkpoint.to_bytes()))


def checkpoint_of(weights: Any) -> Checkpoint:
    return Checkpoint.from_bytes(bytes(weights.checkpoint), f"The weights message {weights.number}")


def image_message(pixels: Array, encoding: str, header: Any) -> Any:
    height, width = pixels.shape[:2]
    step = pixels.nbytes // height
    return Image(header=header, height=height, width=width, encoding=encoding, step=step, data=_packed("B", pixels))


def _heightmap_message(heightmap: Heightmap) -> Any:
    workspace, background_m = heightmap.workspace, heightmap.background_m
    return msg.Heightmap(
        header=Header(frame_id=workspace.frame),
        bounds_m=np.array(workspace.bounds_m),
        resolution_m=workspace.resolution_m,
        rows=workspace.shape[0],
        columns=workspace.shape[1],
        height_m=_packed("f", heightmap.height_m.astype(np.float32)),
        color=_packed("B", heightmap.color),
        background_m=_packed("f", np.array([] if background_m is None else background_m, np.float32)),
    )


def _heightmap(message: Any) -> Heightmap:
    workspace = Workspace.from_bounds(message.bounds_m, message.resolution_m, message.header.frame_id)
    shape = message.rows, message.columns
    try:
        height_m = np.frombuffer(message.height_m, np.float32).reshape(shape)
        color = np.frombuffer(message.color, np.uint8).reshape(*shape, 3)
        background_m = np.frombuffer(message.background_m, np.float32).reshape(shape) if message.background_m else None
    except ValueError:
        raise RosRlError(
            "The heightmap's arrays do not fit its rows and columns. Send it as it was observed."
        ) from None
    return Heightmap(workspace, height_m, color, background_m)


def _packed(type_code: str, values: Array) -> Any:
    """Anything but an array.array is checked element by element in Python, which takes seconds for an image."""
    return array.array(type_code, values.tobytes())
