"""The data of one step: the observation, the action that a policy chooses, and the outcome that the arm reports."""

import math
from dataclasses import dataclass, field
from enum import IntEnum

from ros_rl.core.arrays import Array
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.workspace import Workspace


class Primitive(IntEnum):
    """The motion primitives. The values are stored and sent; `ros_rl.execution.primitives` holds the motions."""

    PUSH = 0
    GRASP = 1
    PLACE = 2

    @property
    def label(self) -> str:
        """The name in lower case, as it is shown and logged."""
        return self.name.lower()


# The primitives that hold an object. Tasks score any other one as they do a push: by whether it moved something.
PREHENSILE = (Primitive.GRASP, Primitive.PLACE)


@dataclass(frozen=True, eq=False)
class Reading:
    """A task's state, as read from one heightmap. The network is shown all of it, unless `network.marks` is off.

    Attributes:
        progress: From 0 to 1, at which the task is done.
        built: A mask (rows, columns) of the heightmap's pixels that already count towards the progress.
        wanted: A mask (rows, columns) of what the goal asks for next.
        size_m: The objects' edge length, if they all have the same one.
    """

    progress: float
    built: Array | None = None
    wanted: Array | None = None
    size_m: float = 0.0


@dataclass(frozen=True)
class Observation:
    """All that a policy is given to choose an action. Only the first two fields are logged.

    Attributes:
        heightmap: The table, seen with the arm parked.
        holding: Whether the gripper has an object.
        step: How many actions the trial has had.
        failures: How many of them have failed with the gripper as it is now, since a grasp or a place last succeeded.
        reading: The task's progress and masks for this heightmap. If it is None, a policy asks its own task.
        goal: For the task `arrange`, the heightmap to reproduce. If it is None, a policy reads the file `task.goal`.
    """

    heightmap: Heightmap
    holding: bool = False
    step: int = field(default=0, compare=False, metadata={"logged": False})
    failures: int = field(default=0, compare=False, metadata={"logged": False})
    reading: Reading | None = field(default=None, compare=False, metadata={"logged": False})
    goal: Heightmap | None = field(default=None, compare=False, metadata={"logged": False})


@dataclass(frozen=True)
class Action:
    """A primitive at a point of the scene's surface, in the workspace's frame.

    Attributes:
        primitive: What to do there.
        x_m: The point's x.
        y_m: The point's y.
        z_m: The surface's height. Without a `depth_m`, the executor takes the tool's height from the heightmap alone.
        yaw_rad: Counter-clockwise from +x. A push runs along it, and the jaws close along it.
        value: The policy's Q-value for the action.
        opening_m: The gap between the fingers as they descend. With 0 they are open to grasp, and closed to push.
        depth_m: How far below `z_m` the fingertips go, if that is safe. With 0 the primitive's own rule applies.

    A place with an `opening_m` and a `depth_m` is a precise place. Its `z_m` is where the object's top will be, the
    fingers open only to `opening_m`, and the object is turned by exactly `yaw_rad` less that of its grasp.
    """

    primitive: Primitive
    x_m: float
    y_m: float
    z_m: float
    yaw_rad: float
    value: float = 0.0
    opening_m: float = 0.0
    depth_m: float = 0.0

    @property
    def is_precise_place(self) -> bool:
        """Whether it is a place that gives the height and the opening of the release."""
        return self.primitive == Primitive.PLACE and self.opening_m > 0 and self.depth_m > 0

    def push_end_m(self, length_m: float, workspace: Workspace) -> tuple[float, float]:
        """Return the x and y at which a push ends: after its length, or sooner at the workspace's edge."""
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
    """What the executor reports of an action.

    Attributes:
        grasped: A grasp carried an object all the way home, or to the drop-off position.
        holding: The gripper has an object now.
        refusal: Why the arm did not move, or stopped short. It is empty if the action ran.
        slipped: The fingers closed on an object, and lost it on the way.
    """

    grasped: bool = False
    holding: bool = False
    refusal: str = ""
    slipped: bool = False
