"""The discrete action space, and the network's inputs on it: a downsampled heightmap with 16 rotations a pixel."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from ros_rl.affordance.priors import contact_masks, task_marks
from ros_rl.core.actions import Action, Primitive
from ros_rl.core.arrays import Array
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.workspace import Workspace
from ros_rl.tasks import HeldObject, Reading, Task

ROTATIONS = 16
ROTATION_STEP_RAD = math.tau / ROTATIONS
POOLING = 2  # Heightmap pixels along one side of a grid pixel.
HISTORY = 2  # Earlier heightmaps in the depth history.


class ActionIndex(NamedTuple):
    """An action, as an index into Q-values of shape (primitives, rotations, rows, columns)."""

    primitive: int
    rotation: int
    row: int
    column: int


@dataclass(frozen=True, eq=False)
class Grid:
    """Everything that a network may be shown, at the resolution at which actions are chosen.

    Layers are float32 (rows, columns). One grid pixel covers POOLING x POOLING pixels of the heightmap.

    Attributes:
        heightmap: At its full resolution.
        task: Decides the contact masks and which primitives are possible.
        reading: The task's reading of the heightmap.
        earlier: Earlier heightmaps of this trial, newest first.
    """

    heightmap: Heightmap
    task: Task
    reading: Reading
    earlier: tuple[Heightmap, ...] = ()

    @classmethod
    def of(
        cls,
        heightmap: Heightmap,
        task: Task,
        earlier: tuple[Heightmap, ...] = (),
        holding: bool = False,
        reading: Reading | None = None,
    ) -> "Grid":
        """Return the grid of a heightmap. A `reading` that the task has already made of it saves the time."""
        reading = reading or task.read(heightmap)
        if holding:
            reading = task.read_holding(heightmap, HeldObject(heightmap, earlier), reading)
        return cls(heightmap, task, reading, earlier)

    @property
    def pixel_m(self) -> float:
        """The side of one grid pixel."""
        return self.heightmap.workspace.resolution_m * POOLING

    @cached_property
    def height_m(self) -> Array:
        """The height above the table, which is 0 where the camera saw nothing."""
        return pooled(self.heightmap.surface_m)

    @property
    def history(self) -> list[Heightmap]:
        """The heightmaps before each of the last HISTORY actions, newest first, padded with the trial's first."""
        known = (self.heightmap, *self.earlier)
        return [known[min(back, len(known) - 1)] for back in range(1, HISTORY + 1)]

    @cached_property
    def marks(self) -> Array:
        """The task marks: 1 on what the task wants next, and -1 on what is built."""
        return pooled(task_marks(self.reading, self.heightmap.workspace.shape))

    @cached_property
    def masks(self) -> Array:
        """The contact masks: where each primitive can touch an object, as bool (primitives, rows, columns)."""
        return contact_masks(self.height_m, self.pixel_m, self.task)

    def allowed(self, holding: bool) -> Array:
        """Return the contact masks, left empty for the primitives that are impossible in this gripper state."""
        possible = np.array([primitive in self.task.primitives(holding) for primitive in Primitive])
        return np.asarray(self.masks & possible[:, None, None])


def pooled(layer: Array) -> Array:
    """Average a layer (rows, columns, ...) of the heightmap down to the grid's resolution."""
    rows, columns = (size // POOLING for size in layer.shape[:2])
    return cv2.resize(layer[: rows * POOLING, : columns * POOLING], (columns, rows), interpolation=cv2.INTER_AREA)


def action_at(index: ActionIndex, heightmap: Heightmap, value: float) -> Action:
    """Return the action at the centre of a grid pixel, on the heightmap's surface, with its Q-value."""
    workspace = heightmap.workspace
    pixel_m = workspace.resolution_m * POOLING
    x_m = workspace.x_min_m + (index.column + 0.5) * pixel_m
    y_m = workspace.y_min_m + (index.row + 0.5) * pixel_m
    z_m = heightmap.surface_z_m(x_m, y_m)
    return Action(Primitive(index.primitive), x_m, y_m, z_m, index.rotation * ROTATION_STEP_RAD, value)


def index_of(action: Action, workspace: Workspace) -> ActionIndex:
    """Return the grid pixel and the rotation that are nearest to an action."""
    pixel = workspace.pixel_at(action.x_m, action.y_m)
    row, column = (min(at // POOLING, size // POOLING - 1) for at, size in zip(pixel, workspace.shape, strict=True))
    return ActionIndex(action.primitive, round(action.yaw_rad / ROTATION_STEP_RAD) % ROTATIONS, row, column)
