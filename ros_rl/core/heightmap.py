"""The workspace seen straight from above."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.obstacles import ObstacleMap
from ros_rl.core.workspace import Workspace

OCCUPIED_M = 0.015  # well above depth noise, well below the thinnest block


@dataclass(frozen=True, eq=False)
class Heightmap:
    """Row is y and column is x, both growing with the base frame's axis."""

    workspace: Workspace
    height_m: Array  # float32 (rows, columns), above the floor; NaN where unseen
    color: Array  # uint8 (rows, columns, 3), RGB; black where unseen
    background_m: Array | None = None  # float32, the empty table above z_min, where it was subtracted
    obstacles: ObstacleMap | None = None  # from the same frames, on a live cell; it is not logged

    def __post_init__(self) -> None:
        shape = self.workspace.shape
        fits = self.height_m.shape == shape and self.color.shape == (*shape, 3)
        if not fits or (self.background_m is not None and self.background_m.shape != shape):
            raise RosRlError(
                f"The heightmap's arrays do not have the {shape[0]} x {shape[1]} cells of its workspace. "
                "Project the frame again."
            )

    @cached_property
    def floor_z_m(self) -> Array:
        """For each cell, the z in the base frame from which its height is measured."""
        floor = np.full(self.workspace.shape, self.workspace.z_min_m, np.float32)
        return floor if self.background_m is None else floor + self.background_m

    @cached_property
    def surface_m(self) -> Array:
        """Heights without speckle: pinholes are closed, lone spikes are gone, and wider unseen areas are 0."""
        unseen = np.isnan(self.height_m)
        height = np.where(unseen, np.float32(0), self.height_m)
        closed = cv2.morphologyEx(height, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
        return cv2.medianBlur(np.where(unseen, closed, height), 3)

    @cached_property
    def top_m(self) -> float:
        """The height of the highest patch that is a centimetre wide."""
        side = max(self.workspace.cells(0.01), 1)
        return float(cv2.erode(self.surface_m, np.ones((side, side), np.uint8)).max())

    @property
    def digest(self) -> str:
        """Tells heightmaps apart by their heights."""
        return hashlib.sha256(np.nan_to_num(self.height_m, nan=-1).astype("<f4").tobytes()).hexdigest()[:32]

    def surface_z_m(self, x_m: float, y_m: float) -> float:
        cell = self.workspace.pixel_at(x_m, y_m)
        return float(self.floor_z_m[cell] + self.surface_m[cell])


@dataclass(frozen=True, eq=False)
class LabelledTable:
    heightmap: Heightmap
    owners: Array  # for each cell, the number of the block on top, or -1
    names: list[tuple[str, str] | None]  # each one's colour (empty if it has no name) and shape; None under another
