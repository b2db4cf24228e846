"""The grid that actions are chosen on, and the contact masks that narrow the choice."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from ros_rl.core.actions import Action, Primitive
from ros_rl.core.arrays import Array
from ros_rl.core.heightmap import OCCUPIED_M, Heightmap
from ros_rl.core.workspace import Workspace

ROTATIONS = 16
ROTATION_STEP_RAD = math.tau / ROTATIONS
POOLING = 2  # heightmap cells along one grid cell
_PUSH_REACH_M, _PUSH_FINGERS_M, _PUSH_STEP_M = 0.05, 0.012, 0.01


class Index(NamedTuple):
    """An action, as an index into values of shape (primitives, rotations, rows, columns)."""

    primitive: int
    rotation: int
    row: int
    column: int


@dataclass(frozen=True, eq=False)
class Grid:
    height_m: Array  # float32 (rows, columns), 0 where unseen
    top_m: float  # the highest point of the whole table
    cell_m: float

    @classmethod
    def of(cls, heightmap: Heightmap) -> "Grid":
        rows, columns = (size // POOLING for size in heightmap.workspace.shape)
        surface_m = heightmap.surface_m[: rows * POOLING, : columns * POOLING]
        height_m = cv2.resize(surface_m, (columns, rows), interpolation=cv2.INTER_AREA)
        return cls(height_m, heightmap.top_m, heightmap.workspace.resolution_m * POOLING)

    def contact_masks(self) -> Array:
        """Where each primitive can touch something: bool (primitives, rows, columns)."""
        # Opening drops slivers, such as what is left of a wall after the background is subtracted.
        solid_m = cv2.morphologyEx(self.height_m, cv2.MORPH_OPEN, self._square(0.004))
        on_object = solid_m > OCCUPIED_M
        nearby_m = cv2.dilate(solid_m * on_object, self._square(_PUSH_REACH_M))
        beside_object = nearby_m > cv2.dilate(self.height_m, self._square(_PUSH_FINGERS_M)) + _PUSH_STEP_M
        return np.stack([beside_object, on_object, on_object])

    def _square(self, reach_m: float) -> Array:
        return np.ones((2 * round(reach_m / self.cell_m) + 1,) * 2, np.uint8)


def action_at(index: Index, heightmap: Heightmap, value: float) -> Action:
    workspace = heightmap.workspace
    cell_m = workspace.resolution_m * POOLING
    x_m, y_m = workspace.x_min_m + (index.column + 0.5) * cell_m, workspace.y_min_m + (index.row + 0.5) * cell_m
    z_m = heightmap.surface_z_m(x_m, y_m)
    return Action(Primitive(index.primitive), x_m, y_m, z_m, index.rotation * ROTATION_STEP_RAD, value)


def index_of(action: Action, workspace: Workspace) -> Index:
    cell = workspace.cell_at(action.x_m, action.y_m)
    row, column = (min(at // POOLING, size // POOLING - 1) for at, size in zip(cell, workspace.shape, strict=True))
    return Index(action.primitive, round(action.yaw_rad / ROTATION_STEP_RAD) % ROTATIONS, row, column)
