"""How low the gripper may go, given what the heightmap shows beneath it and what it may hide."""

import math
from functools import lru_cache

import cv2
import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.settings import Settings
from ros_rl.robots.gripper import GripperShape

_NEIGHBOURS = np.ones((3, 3), np.uint8)


def ceiling_z_m(heightmap: Heightmap) -> Array:
    """For each cell, the z up to which the links and the palm take it to be filled."""
    return _surfaces_z_m(heightmap)[1]


@lru_cache(maxsize=2)
def _surfaces_z_m(heightmap: Heightmap) -> tuple[Array, Array]:
    """The surface with each unseen cell as high as its surroundings: by the lower and by the higher of two lines.

    The lines run between the seen cells on either side of it, along its row and along its column. Both close a hole
    in a top. The higher one also fills a shadow, up to about the camera's line of sight.
    """
    surface_z_m = heightmap.floor_z_m + heightmap.surface_m
    seen = cv2.morphologyEx(np.isfinite(heightmap.height_m).astype(np.uint8), cv2.MORPH_CLOSE, _NEIGHBOURS) > 0
    rims_z_m = cv2.dilate(surface_z_m, _NEIGHBOURS)  # the last cell of a top is often rounded off
    lines_z_m = _spanned(rims_z_m, seen), _spanned(rims_z_m.T, seen.T).T
    lower, higher = (np.nan_to_num(pick(*lines_z_m), nan=surface_z_m.max()) for pick in (np.fmin, np.fmax))
    return np.where(seen, surface_z_m, lower), np.where(seen, surface_z_m, higher)


def _spanned(z_m: Array, seen: Array) -> Array:
    """Along each row. From its last seen cell a line runs level to the edge; a row with none is NaN."""
    lines_z_m = np.full(z_m.shape, np.nan, np.float32)
    columns = np.arange(z_m.shape[1])
    for row in np.flatnonzero(seen.any(axis=1) & ~seen.all(axis=1)):
        lines_z_m[row] = np.interp(columns, columns[seen[row]], z_m[row, seen[row]])
    return lines_z_m


class Footprint:
    """The surface around a tool that points down, in its own axes: along the jaws' travel, and across it.

    With a stroke, the palm's part covers the whole of a push of that length along the yaw. A cell is under a part
    if its centre is within `slack` half cells of it.
    """

    def __init__(
        self,
        heightmap: Heightmap,
        settings: Settings,
        x_m: float,
        y_m: float,
        yaw_rad: float,
        stroke_m: float = 0.0,
        slack: float = 1.0,
    ) -> None:
        workspace, shape = heightmap.workspace, GripperShape.of(settings.gripper)
        self._shape, self._stroke_m = shape, stroke_m
        row, column = workspace.cell_at(x_m, y_m)
        reach = workspace.cells(0.65 * max(shape.palm_thickness_m, shape.open_gap_m + 0.03) + stroke_m) + 1
        self._window = np.s_[max(row - reach, 0) : row + reach + 1, max(column - reach, 0) : column + reach + 1]
        rows, columns = (np.arange(size)[part] + 0.5 for size, part in zip(workspace.shape, self._window, strict=True))
        east_m = workspace.x_min_m + columns * workspace.resolution_m - x_m
        north_m = workspace.y_min_m + rows[:, None] * workspace.resolution_m - y_m
        cos, sin = math.cos(yaw_rad), math.sin(yaw_rad)
        self._along_m, self._across_m = east_m * cos + north_m * sin, np.abs(north_m * cos - east_m * sin)
        lower_z_m, self._ceiling_z_m = (each[self._window] for each in _surfaces_z_m(heightmap))
        self._heightmap, self._z_m = heightmap, self._ceiling_z_m if settings.safety.shun_shadows else lower_z_m
        self._slack_m = slack * workspace.resolution_m / 2

    def highest_z_m(self, along_m: float, across_m: float) -> float:
        """The highest point in a rectangle about the tool."""
        return self._highest(self._box(along_m, across_m))

    def length_m(self, tip_z_m: float) -> float:
        """Twice the reach, across the jaws, of whatever stands between them above the fingertips."""
        between = (np.abs(self._along_m) < self._shape.open_gap_m / 2) & (self._z_m > tip_z_m)
        _, pieces = cv2.connectedComponents(between.astype(np.uint8))
        gripped = between & np.isin(pieces, pieces[between & (self._across_m < self._shape.finger_width_m / 2)])
        return 2 * float(self._across_m[gripped].max(initial=0))

    def typical_z_m(self, side_m: float) -> float:
        """Of the surface as it was seen, with nothing added for what may be hidden."""
        surface_z_m = self._heightmap.floor_z_m[self._window] + self._heightmap.surface_m[self._window]
        return float(np.median(surface_z_m[self._box(side_m + 2 * self._slack_m, side_m + 2 * self._slack_m)]))

    def under_fingers_z_m(self, narrowest_gap_m: float, widest_gap_m: float) -> float:
        """The highest point that a finger passes over between the two gaps."""
        shape = self._shape
        swept = self._box(widest_gap_m + 2 * shape.finger_thickness_m, shape.finger_width_m)
        return self._highest(swept & (np.abs(self._along_m) >= narrowest_gap_m / 2 - self._slack_m))

    def palm_touches_z_m(self) -> float:
        """The fingertips' height at which the palm would touch something."""
        shape = self._shape
        palm = self._box(shape.palm_thickness_m + self._stroke_m, shape.palm_width_m, self._stroke_m / 2)
        return float(self._ceiling_z_m[palm].max(initial=self._heightmap.workspace.z_min_m)) - shape.finger_length_m

    def _box(self, along_m: float, across_m: float, ahead_m: float = 0.0) -> Array:
        within = np.abs(self._along_m - ahead_m) <= along_m / 2 + self._slack_m
        return np.asarray(within & (self._across_m <= across_m / 2 + self._slack_m))

    def _highest(self, cells: Array) -> float:
        return float(self._z_m[cells].max(initial=self._heightmap.workspace.z_min_m))
