"""The library's data as rclpy's messages."""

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
    return write_record(record, _make)


def optional_message(record: Any) -> list[Any]:
    """An optional field is a sequence of at most one."""
    return [] if record is None else [to_message(record)]


def from_optional(messages: Any) -> Any:
    return from_message(messages[0]) if messages else None


def obstacle_message(heightmap: Heightmap) -> list[Any]:
    if not (obstacles := heightmap.obstacles):
        return []
    region = obstacle_region(heightmap.workspace)
    fields = {"bounds_m": np.array(region.bounds_m[:4]), "rows": region.shape[0], "columns": region.shape[1]}
    return [_make("ObstacleMap", fields | {"top_z_m": obstacles.top_z_m, "open_top_m": list(obstacles.open_top_m)})]


def with_obstacles(heightmap: Heightmap, messages: Any) -> Heightmap:
    """The heightmap, with the obstacle map of an optional field if that has one."""
    for message in messages:
        shape = obstacle_region(heightmap.workspace).shape
        if (message.rows, message.columns) != shape or len(message.top_z_m) != shape[0] * shape[1]:
            raise RosRlError("The obstacle map does not fit its heightmap. Run the same release on all nodes.")
        top_z_m = np.frombuffer(message.top_z_m, np.float32).reshape(shape)
        heightmap = replace(heightmap, obstacles=ObstacleMap(top_z_m, tuple(message.open_top_m)))
    return heightmap


def signal_messages(track: EpisodeData) -> list[Any]:
    return write_signals(track, _make)


def arm_state_message(state: ArmState) -> Any:
    numbers = {
        "gap_m": float(state.gap_m),
        "speed_m_s": float(state.speed_m_s),
        "joints_rad": state.joints_rad.tolist(),
    }
    flags = {"closed": bool(state.closed), "holding": bool(state.holding)}
    return msg.ArmState(tool=state.tool.tolist(), refusal=state.refusal, **numbers, **flags)


def arm_state_of(message: Any) -> ArmState:
    rest = message.gap_m, message.closed, message.holding, message.speed_m_s, message.refusal
    return ArmState(np.array(message.tool), np.array(message.joints_rad), *rest)


def weights_message(run: str, checkpoint: Checkpoint) -> Any:
    return msg.Weights(run=run, number=checkpoint.number, checkpoint=array.array("B", checkpoint.to_bytes()))


def checkpoint_of(weights: Any) -> Checkpoint:
    return Checkpoint.from_bytes(bytes(weights.checkpoint), f"The weights message {weights.number}")


def image_message(pixels: Array, encoding: str, header: Any) -> Any:
    height, width = pixels.shape[:2]
    data = array.array("B", pixels.tobytes())
    return Image(header=header, height=height, width=width, encoding=encoding, step=pixels.nbytes // height, data=data)


def _make(name: str, fields: dict[str, Any]) -> Any:
    # Anything but an array.array is checked element by element in Python, which takes seconds for an image.
    for key, value in fields.items():
        if isinstance(value, np.ndarray) and key != "bounds_m":
            fields[key] = array.array(value.dtype.char, value.tobytes())
    return (Header if name == "Header" else getattr(msg, name))(**fields)
