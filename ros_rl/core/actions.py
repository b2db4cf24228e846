"""What the policy is shown, what it chooses, and what the arm reports back."""

import math
from dataclasses import dataclass, field
from enum import IntEnum

from ros_rl.core.arrays import Array
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.workspace import Workspace


class Primitive(IntEnum):
    PUSH = 0
    GRASP = 1
    PLACE = 2

    @property
    def label(self) -> str:
        return self.name.lower()


@dataclass(frozen=True, eq=False)
class Reading:
    """How far a task has come. The network is shown all of it. The two masks are over the heightmap's cells."""

    progress: float  # from 0 to 1, at which the task is done
    built: Array | None = None  # what already counts towards the progress
    wanted: Array | None = None  # what the goal asks for next
    size_m: float = 0.0  # the objects' edge, where they share one


@dataclass(frozen=True)
class Observation:
    """All that a policy is given to choose an action. Only the first two fields are logged.

    Attributes:
        heightmap: The table, seen with the arm parked.
        holding: Whether the gripper has an object.
        step: How many actions the trial has had.
        failures: How many of them have failed with the gripper as it is now, since a grasp or a place last succeeded.
        reading: The task's progress and masks for this heightmap. If it is None, a policy asks its own task.
    """

    heightmap: Heightmap
    holding: bool = False
    step: int = field(default=0, compare=False, metadata={"logged": False})
    failures: int = field(default=0, compare=False, metadata={"logged": False})
    reading: Reading | None = field(default=None, compare=False, metadata={"logged": False})


@dataclass(frozen=True)
class Action:
    """A primitive at a point of the scene's surface, in the workspace's frame.

    A push runs along the yaw, counter-clockwise from +x, and the jaws close along it.
    """

    primitive: Primitive
    x_m: float
    y_m: float
    z_m: float
    yaw_rad: float
    value: float = 0.0  # what the policy expects of it

    def push_end_m(self, length_m: float, workspace: Workspace) -> tuple[float, float]:
        """Where a push ends: after its length, or sooner at the workspace's edge."""
        cos, sin = math.cos(self.yaw_rad), math.sin(self.yaw_rad)
        for start, step, low, high in (
            (self.x_m, cos, workspace.x_min_m, workspace.x_max_m),
            (self.y_m, sin, workspace.y_min_m, workspace.y_max_m),
        ):
            if abs(step) > 1e-9:
                length_m = min(length_m, ((high if step > 0 else low) - start) / step)
        return self.x_m + length_m * cos, self.y_m + length_m * sin


@dataclass(frozen=True)
class Outcome:
    grasped: bool = False  # a grasp carried an object all the way home
    holding: bool = False  # the gripper has an object now
    refusal: str = ""  # why the arm did not move, or stopped short
