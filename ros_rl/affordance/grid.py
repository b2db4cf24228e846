"""The grid that actions are chosen on, all that a network may be shown, and the contact masks."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from ros_rl.core.actions import Action, Primitive
from ros_rl.core.arrays import Array
from ros_rl.core.heightmap import OCCUPIED_M, Heightmap
from ros_rl.core.workspace import Workspace
from ros_rl.tasks import Reading, Task

ROTATIONS = 16
ROTATION_STEP_RAD = math.tau / ROTATIONS
POOLING = 2  # heightmap cells along one grid cell
HISTORY = 2  # earlier heightmaps in the depth history
_PUSH_REACH_M, _PUSH_FINGERS_M, _PUSH_STEP_M = 0.05, 0.012, 0.01


class Index(NamedTuple):
    """An action, as an index into values of shape (primitives, rotations, rows, columns)."""

    primitive: int
    rotation: int
    row: int
    column: int


@dataclass(frozen=True, eq=False)
class Grid:
    """A heightmap as a task sees it. Layers are float32 (rows, columns), with POOLING x POOLING cells in each."""

    heightmap: Heightmap
    task: Task
    reading: Reading
    earlier: tuple[Heightmap, ...] = ()  # of this trial, newest first

    @classmethod
    def of(cls, heightmap: Heightmap, task: Task, earlier: tuple[Heightmap, ...] = ()) -> "Grid":
        """Return the grid of a heightmap that comes without the task's reading, as a logged one does."""
        return cls(heightmap, task, task.read(heightmap), earlier)

    @property
    def pixel_m(self) -> float:
        return self.heightmap.workspace.resolution_m * POOLING

    @cached_property
    def height_m(self) -> Array:
        """0 where unseen."""
        return pooled(self.heightmap.surface_m)

    @property
    def history(self) -> list[Heightmap]:
        """Before the last action and before the one before it, going no further back than the trial's start."""
        known = (self.heightmap, *self.earlier)
        return [known[min(back, len(known) - 1)] for back in range(1, HISTORY + 1)]

    @cached_property
    def marks(self) -> Array:
        """1 on what the task wants next, and -1 on what is built."""
        marks = np.zeros(self.heightmap.workspace.shape, np.float32)
        for cells, mark in ((self.reading.built, -1), (self.reading.wanted, 1)):
            if cells is not None:
                marks[np.asarray(cells, bool)] = mark
        return pooled(marks)

    @cached_property
    def masks(self) -> Array:
        """Where each primitive can touch something: bool (primitives, rows, columns)."""
        if not self.task.settings.learner.masks:
            return np.ones((len(Primitive), *self.height_m.shape), bool)
        # Opening drops slivers, such as what is left of a wall after the background is subtracted.
        solid_m = cv2.morphologyEx(self.height_m, cv2.MORPH_OPEN, self._square(0.004))
        if not (solid_m > OCCUPIED_M).any():  # but a wedge that slopes away from the camera shows only its ridge
            solid_m = self.height_m
        on_object = solid_m > OCCUPIED_M
        nearby_m = cv2.dilate(solid_m * on_object, self._square(_PUSH_REACH_M))
        beside_object = nearby_m > cv2.dilate(self.height_m, self._square(_PUSH_FINGERS_M)) + _PUSH_STEP_M
        from_object_m = cv2.distanceTransform((~on_object).astype(np.uint8), cv2.DIST_L2, 5) * self.pixel_m
        return np.stack([beside_object, on_object, (from_object_m <= self.task.place_reach_m) & on_object.any()])

    def allowed(self, holding: bool) -> Array:
        """The masks, with those of the primitives that are impossible now left empty."""
        possible = np.array([each in self.task.primitives(holding) for each in Primitive])
        return np.asarray(self.masks & possible[:, None, None])

    def _square(self, reach_m: float) -> Array:
        return np.ones((2 * round(reach_m / self.pixel_m) + 1,) * 2, np.uint8)


def pooled(layer: Array) -> Array:
    rows, columns = (size // POOLING for size in layer.shape[:2])
    return cv2.resize(layer[: rows * POOLING, : columns * POOLING], (columns, rows), interpolation=cv2.INTER_AREA)


def action_at(index: Index, heightmap: Heightmap, value: float) -> Action:
    workspace = heightmap.workspace
    pixel_m = workspace.resolution_m * POOLING
    x_m, y_m = workspace.x_min_m + (index.column + 0.5) * pixel_m, workspace.y_min_m + (index.row + 0.5) * pixel_m
    z_m = heightmap.surface_z_m(x_m, y_m)
    return Action(Primitive(index.primitive), x_m, y_m, z_m, index.rotation * ROTATION_STEP_RAD, value)


def index_of(action: Action, workspace: Workspace) -> Index:
    cell = workspace.pixel_at(action.x_m, action.y_m)
    row, column = (min(at // POOLING, size // POOLING - 1) for at, size in zip(cell, workspace.shape, strict=True))
    return Index(action.primitive, round(action.yaw_rad / ROTATION_STEP_RAD) % ROTATIONS, row, column)
