"""Skill demonstrations as arrays of steps, their file format, and the encoding of an observation."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.streaming import ArmState
from ros_rl.core.workspace import Workspace
from ros_rl.store.tensor_files import MAX_BYTES, TensorFormat

FORMAT = TensorFormat("file of skill demonstrations", "ros_rl skill demonstrations", "ros-rl skill record")
_DEPTH_ORIGIN_M = 0.12  # A depth image is orthographic, and looks straight down from this height above the table.
_DEPTH_RANGE_M = 0.15
_NON_IMAGE_BYTES_PER_STEP = 300  # An upper estimate.


@dataclass(frozen=True, eq=False)
class Demonstrations:
    """Demonstrated steps. Each array has one row per step, and positions are in metres from the table's centre.

    Attributes:
        depth: uint8 (steps, views, rows, columns), with 255 for no reading.
        color: uint8 (steps, views, 3 or 0, rows, columns).
        signals: (steps, 6 + joints): the tool's x, y and z, the finger gap, closed, holding, and the joint angles.
        spots_m: (steps, 2, 2): the cube's and the bowl's true (x, y).
        located: Whether `spots_m` is known.
        tool_velocity: (steps, 4) labels: x, y and z in m/s, and yaw in rad/s.
        joint_velocity: (steps, joints) labels in rad/s.
        closed: The gripper command's label.
        skill: An index into `names`.
        call: A number that changes with each call of a skill.
        episode: The episode's number.
        solves: Whether the step belongs to the task's solution, and not to a random detour before it.
        names: The skills' names.
    """

    depth: Array
    color: Array
    signals: Array
    spots_m: Array
    located: Array
    tool_velocity: Array
    joint_velocity: Array
    closed: Array
    skill: Array
    call: Array
    episode: Array
    solves: Array
    names: list[str]

    @classmethod
    def from_steps(cls, steps: Sequence[dict[str, Any]], names: list[str]) -> "Demonstrations":
        """Stack steps that each hold one row of every array. Floats are stored as float32."""
        columns = {name: np.array([step[name] for step in steps]) for name in _COLUMNS}
        columns = {name: column.astype("f4") if column.dtype == "f8" else column for name, column in columns.items()}
        return cls(**columns, names=names)

    def to_bytes(self, command: str) -> bytes:
        """Return the contents of the demonstrations' file, which notes the command that recorded them."""
        return FORMAT.to_bytes(
            {name: getattr(self, name) for name in _COLUMNS}, {"names": self.names, "command": command}
        )

    @classmethod
    def read(cls, path: Path) -> "Demonstrations":
        """Read a file of `ros-rl skill record`. Raise `RosRlError` if it is damaged or of another kind."""
        tensors, metadata = FORMAT.read(path)
        try:
            demos = cls(**tensors, names=[str(name) for name in metadata["names"]])
            consistent = len({len(column) for column in tensors.values()}) == 1 and demos.skill.max() < len(demos.names)
        except (KeyError, TypeError, ValueError):
            consistent = False
        if not consistent:
            raise FORMAT.damaged_error(path)
        return demos


_COLUMNS = [each.name for each in fields(Demonstrations) if each.name != "names"]


def check_size(step_count: int, step: dict[str, Any]) -> None:
    """Raise `RosRlError` if this many steps of this step's size would not fit into a file."""
    if step_count * (step["depth"].nbytes + step["color"].nbytes + _NON_IMAGE_BYTES_PER_STEP) > MAX_BYTES:
        raise RosRlError(f"These demonstrations would be over {MAX_BYTES // 10**6} MB. Record fewer, or fewer views.")


def encode_observation(
    heightmaps: Sequence[Heightmap], arm: ArmState, workspace: Workspace, with_color: bool
) -> dict[str, Array]:
    """Return one row of `depth`, `color` and `signals`, from a coarse heightmap for each view and the arm's state."""
    heights_m = np.array([heightmap.height_m for heightmap in heightmaps])
    depth = np.nan_to_num((_DEPTH_ORIGIN_M - heights_m) / _DEPTH_RANGE_M, nan=1.0)
    channels = 3 if with_color else 0
    color = np.array([np.moveaxis(heightmap.color, 2, 0)[:channels] for heightmap in heightmaps])
    table_z_m = workspace.z_min_m + (0.0 if (floor_m := heightmaps[0].background_m) is None else np.median(floor_m))
    tool_m = arm.tool[:3] - (*workspace.centre_m, table_z_m)
    signals = np.array([*tool_m, arm.gap_m, arm.closed, arm.holding, *arm.joints_rad], np.float32)
    return {"depth": (255 * depth.clip(0, 1)).round().astype(np.uint8), "color": color, "signals": signals}
