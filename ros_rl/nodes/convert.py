"""Conversions between the library's records and rclpy messages.

A message has no optional fields, so an optional value travels as a sequence of at most one element.
"""

import array
from dataclasses import replace
from typing import Any

import numpy as np
from sensor_msgs.msg import Image
from std_msgs.msg import Header

import ros_rl.msg as msg
from ros_rl.conversions.episodes import write_signals
from ros_rl.conversions.records import read_record, write_record
from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.obstacles import ObstacleMap, obstacle_region
from ros_rl.core.records import EpisodeData
from ros_rl.core.streaming import ArmState
from ros_rl.store.checkpoint import Checkpoint

from_message = read_record


def to_message(record: Any) -> Any:
    """Return the message that mirrors a record. `from_message` is its inverse."""
    return write_record(record, _make_message)


def optional_message(record: Any) -> list[Any]:
    """Return the value of an optional field: a list with the record's message, or an empty one for None."""
    return [] if record is None else [to_message(record)]


def from_optional(messages: Any) -> Any:
    """Return the record in an optional field, or None if the field is empty."""
    return from_message(messages[0]) if messages else None


def obstacle_message(heightmap: Heightmap) -> list[Any]:
    """Return a heightmap's obstacle map as the value of an optional field."""
    if not (obstacles := heightmap.obstacles):
        return []
    region = obstacle_region(heightmap.workspace)
    fields = {"bounds_m": np.array(region.bounds_m[:4]), "rows": region.shape[0], "columns": region.shape[1]}
    return [
        _make_message("ObstacleMap", fields | {"top_z_m": obstacles.top_z_m, "open_top_m": list(obstacles.open_top_m)})
    ]


def with_obstacles(heightmap: Heightmap, messages: Any) -> Heightmap:
    """Return the heightmap with the obstacle map from an optional field, or unchanged if the field is empty."""
    for message in messages:
        shape = obstacle_region(heightmap.workspace).shape
        if (message.rows, message.columns) != shape or len(message.top_z_m) != shape[0] * shape[1]:
            raise RosRlError(
                f"The obstacle map has {message.rows} x {message.columns} pixels and {len(message.top_z_m)} values, "
                f"but its heightmap needs {shape[0]} x {shape[1]}. Run the same release on all nodes."
            )
        top_z_m = np.frombuffer(message.top_z_m, np.float32).reshape(shape)
        heightmap = replace(heightmap, obstacles=ObstacleMap(top_z_m, tuple(message.open_top_m)))
    return heightmap


def signal_messages(episode: EpisodeData) -> list[Any]:
    """Return one message for each signal of an episode."""
    return write_signals(episode, _make_message)


def arm_state_message(state: ArmState) -> Any:
    """Return an arm state as an ArmState message."""
    return msg.ArmState(
        tool=state.tool.tolist(),
        joints_rad=state.joints_rad.tolist(),
        gap_m=float(state.gap_m),
        closed=bool(state.closed),
        holding=bool(state.holding),
        speed_m_s=float(state.speed_m_s),
        refusal=state.refusal,
    )


def arm_state_from_message(message: Any) -> ArmState:
    """Return the arm state that an ArmState message holds."""
    return ArmState(
        np.array(message.tool),
        np.array(message.joints_rad),
        message.gap_m,
        message.closed,
        message.holding,
        message.speed_m_s,
        message.refusal,
    )


def weights_message(run: str, checkpoint: Checkpoint) -> Any:
    """Return a checkpoint as a Weights message of the run whose id is `run`."""
    return msg.Weights(run=run, number=checkpoint.number, checkpoint=array.array("B", checkpoint.to_bytes()))


def checkpoint_from_message(weights: Any) -> Checkpoint:
    """Return the checkpoint that a Weights message holds."""
    return Checkpoint.from_bytes(bytes(weights.checkpoint), f"The weights message {weights.number}")


def image_message(pixels: Array, encoding: str, header: Any) -> Any:
    """Return an array of shape (rows, columns) or (rows, columns, channels) as an Image message."""
    height, width = pixels.shape[:2]
    data = array.array("B", pixels.tobytes())
    return Image(header=header, height=height, width=width, encoding=encoding, step=pixels.nbytes // height, data=data)


def _make_message(name: str, fields: dict[str, Any]) -> Any:
    # Anything but an array.array is checked element by element in Python, which takes seconds for an image.
    for key, value in fields.items():
        if isinstance(value, np.ndarray) and key != "bounds_m":
            fields[key] = array.array(value.dtype.char, value.tobytes())
    return (Header if name == "Header" else getattr(msg, name))(**fields)
