"""Demonstrations of skills, step by step, and their file."""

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
_TOP_M, _RANGE_M = 0.12, 0.15  # a depth image looks straight down from the first, and as far as the second


@dataclass(frozen=True, eq=False)
class Demonstrations:
    """Each array has a row for each step. Places are from the middle of the table."""

    depth: Array  # uint8 (steps, views, rows, columns); 255 where unseen
    color: Array  # uint8 (steps, views, 3 or 0, rows, columns)
    signals: Array  # the tool's x, y and z; the gap; closed; holding; and the joints
    spots_m: Array  # (steps, 2, 2): the cube's and the bowl's
    located: Array  # whether those are known
    tool_velocity: Array
    joint_velocity: Array
    closed: Array
    skill: Array  # its place in `names`
    call: Array  # a number that changes with each call of a skill
    episode: Array
    solves: Array  # the step belongs to the task's solution, and not to a detour before it
    names: list[str]

    @classmethod
    def of(cls, steps: Sequence[dict[str, Any]], names: list[str]) -> "Demonstrations":
        columns = {name: np.array([step[name] for step in steps]) for name in _COLUMNS}
        return cls(
            **{name: each.astype("f4") if each.dtype == "f8" else each for name, each in columns.items()}, names=names
        )

    def to_bytes(self, command: str) -> bytes:
        return FORMAT.to_bytes(
            {name: getattr(self, name) for name in _COLUMNS}, {"names": self.names, "command": command}
        )

    @classmethod
    def read(cls, path: Path) -> "Demonstrations":
        tensors, facts = FORMAT.read(path)
        try:
            shown = cls(**tensors, names=[str(name) for name in facts["names"]])
            whole = len({len(each) for each in tensors.values()}) == 1 and shown.skill.max() < len(shown.names)
        except (KeyError, TypeError, ValueError):
            whole = False
        if not whole:
            raise FORMAT.damaged(path)
        return shown


_COLUMNS = [each.name for each in fields(Demonstrations) if each.name != "names"]


def check_size(steps: int, step: dict[str, Any]) -> None:
    if steps * (step["depth"].nbytes + step["color"].nbytes + 300) > MAX_BYTES:
        raise RosRlError(f"These demonstrations would be over {MAX_BYTES // 10**6} MB. Record fewer, or fewer views.")


def seen(glances: Sequence[Heightmap], arm: ArmState, workspace: Workspace, in_color: bool) -> dict[str, Array]:
    """The columns that a cloned skill is shown."""
    depth = np.nan_to_num((_TOP_M - np.array([each.height_m for each in glances])) / _RANGE_M, nan=1.0)
    color = np.array([np.moveaxis(each.color, 2, 0)[: 3 * in_color] for each in glances])
    tool_m = arm.tool[:3] - (*workspace.centre_m, workspace.z_min_m)
    signals = np.array([*tool_m, arm.gap_m, arm.closed, arm.holding, *arm.joints_rad], np.float32)
    return {"depth": (255 * depth.clip(0, 1)).round().astype(np.uint8), "color": color, "signals": signals}
