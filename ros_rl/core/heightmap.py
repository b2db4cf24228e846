"""Heightmaps: orthographic top-down RGB-D images of the workspace."""

import hashlib
import math
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.obstacles import ObstacleMap
from ros_rl.core.workspace import Workspace

MIN_OBJECT_HEIGHT_M = 0.015  # a higher pixel counts as an object: well above depth noise, well below the thinnest block


@dataclass(frozen=True, eq=False)
class Heightmap:
    """A top-down image of heights and colours. The row grows with the base frame's y, and the column with x."""

    workspace: Workspace
    height_m: Array  # float32 (rows, columns), above the floor; NaN where unseen
    color: Array  # uint8 (rows, columns, 3), RGB; black where unseen
    background_m: Array | None = None  # float32, the empty table above z_min, where it was subtracted
    obstacles: ObstacleMap | None = None  # from the same frames, on a live workcell; it is not logged
    stamp_s: float = math.nan  # when a coarse heightmap's frame was exposed, by the workcell's clock; it is not logged

    def __post_init__(self) -> None:
        shape = self.workspace.shape
        fits = self.height_m.shape == shape and self.color.shape == (*shape, 3)
        if not fits or (self.background_m is not None and self.background_m.shape != shape):
            raise RosRlError(
                f"The heightmap's arrays do not have the {shape[0]} x {shape[1]} pixels of its workspace. "
                "Project the frame again."
            )

    @cached_property
    def floor_z_m(self) -> Array:
        """The z in the base frame from which each pixel's height is measured, as (rows, columns)."""
        floor = np.full(self.workspace.shape, self.workspace.z_min_m, np.float32)
        return floor if self.background_m is None else floor + self.background_m

    @cached_property
    def surface_m(self) -> Array:
        """The denoised heights, (rows, columns): pinholes are closed, spikes removed, and wider unseen areas are 0."""
        unseen = np.isnan(self.height_m)
        height = np.where(unseen, np.float32(0), self.height_m)
        closed = cv2.morphologyEx(height, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
        return cv2.medianBlur(np.where(unseen, closed, height), 3)

    @cached_property
    def top_m(self) -> float:
        """The height of the highest patch that is at least a centimetre wide."""
        side_px = max(self.workspace.to_pixels(0.01), 1)
        return float(cv2.erode(self.surface_m, np.ones((side_px, side_px), np.uint8)).max())

    @property
    def digest(self) -> str:
        """A hash of the heights, which tells heightmaps apart."""
        return hashlib.sha256(np.nan_to_num(self.height_m, nan=-1).astype("<f4").tobytes()).hexdigest()[:32]

    def surface_z_m(self, x_m: float, y_m: float) -> float:
        """Return the z of the denoised surface at a point, all in the base frame."""
        pixel = self.workspace.pixel_at(x_m, y_m)
        return float(self.floor_z_m[pixel] + self.surface_m[pixel])


@dataclass(frozen=True, eq=False)
class LabelledHeightmap:
    """A heightmap with a ground-truth instance segmentation of its blocks."""

    heightmap: Heightmap
    instance_ids: Array  # (rows, columns), the index of the topmost block at each pixel, or -1
    # Each block's colour (empty if it has no name) and shape; None for a block that lies under another.
    names: list[tuple[str, str] | None]
