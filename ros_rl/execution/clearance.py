"""The collision map, and how low the gripper may go given what is seen under it and what may be hidden there."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

import cv2
import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.obstacles import NOTHING_Z_M, UNBOUNDED_Z_M, ObstacleMap, obstacle_region
from ros_rl.core.settings import Settings
from ros_rl.perception.floor import floor_of
from ros_rl.robots.gripper import GripperShape

PALM_MARGIN_M = 0.003  # Sideways, since depth readings are missing or rounded off along an object's outline.
CONTACT_MARGIN_M = 0.008  # The tool slows down this far from anything that it may touch, for calibration error.
_GUARDED_FINGERTIP_CLEARANCE_M = 0.001
_NOISE_BIAS_M = 0.001  # A heightmap keeps each pixel's highest reading, so noise raises a flat surface.
_WALL_SMEAR_M = 0.008  # A wall appears up to this far inside the workspace.
_NEIGHBOURS = np.ones((3, 3), np.uint8)
_SAME_SURFACE_M = 0.015  # An obstacle map no further above a seen surface only repeats it, more coarsely.


@dataclass(frozen=True, eq=False)
class CollisionMap:
    """Heights over the workspace and its margin, at the heightmap's resolution. All are z in the workspace's frame.

    Attributes:
        ceiling_z_m: As high as anything can be. The links, the palm and a held object keep above it.
        likely_z_m: With unseen pixels as high as their surroundings, and the bare table without its noise. In a
            guarded move the fingers go down to it.
        seen_z_m: The heightmap's own surface.
        workspace_pixels: The part of these arrays that the heightmap covers.
    """

    x_min_m: float
    y_min_m: float
    resolution_m: float
    ceiling_z_m: Array
    likely_z_m: Array
    seen_z_m: Array
    workspace_pixels: tuple[slice, slice]

    @cached_property
    def ceiling_between_walls_z_m(self) -> Array:
        """The ceiling without a tote's walls, or anything else at or beyond the workspace's sides."""
        rim = math.ceil(_WALL_SMEAR_M / self.resolution_m)
        inner = tuple(slice(each.start + rim, each.stop - rim) for each in self.workspace_pixels)
        z_m = np.full_like(self.ceiling_z_m, NOTHING_Z_M)
        z_m[inner] = self.ceiling_z_m[inner]
        return z_m

    def window(self, low_m: Array | tuple[float, float], high_m: Array | tuple[float, float]) -> tuple[slice, slice]:
        """Return the rows and columns that cover a rectangle, given by two corners as (x, y)."""
        first, last = (np.subtract(at, (self.x_min_m, self.y_min_m)) / self.resolution_m for at in (low_m, high_m))
        columns, rows = (slice(max(math.floor(a), 0), max(math.ceil(b), 0)) for a, b in zip(first, last, strict=True))
        return rows, columns

    def centres_m(self, window: tuple[slice, slice]) -> tuple[Array, Array]:
        """Return the x of a window's columns (1, columns), and the y of its rows (rows, 1)."""
        rows, columns = (np.arange(size)[part] + 0.5 for size, part in zip(self.seen_z_m.shape, window, strict=True))
        return self.x_min_m + columns[None] * self.resolution_m, self.y_min_m + rows[:, None] * self.resolution_m

    def highest_near_z_m(self, points_m: Array, radius_m: float) -> Array:
        """Return, for each (x, y) of `points_m` (..., 2), the highest ceiling in a square of half side `radius_m`."""
        flat_m = points_m.reshape(-1, 2)
        if not len(flat_m):
            return np.zeros(points_m.shape[:-1])
        rows, columns = window = self.window(flat_m.min(axis=0) - radius_m, flat_m.max(axis=0) + radius_m)
        if not self.ceiling_z_m[window].size:
            return np.full(points_m.shape[:-1], NOTHING_Z_M)
        reach = math.ceil(radius_m / self.resolution_m)
        padded_z_m = np.pad(self.ceiling_z_m[window], reach + 1, constant_values=NOTHING_Z_M)
        highest_z_m = cv2.dilate(padded_z_m, np.ones((2 * reach + 1,) * 2, np.uint8))
        column, row = np.floor((flat_m - (self.x_min_m, self.y_min_m)) / self.resolution_m).astype(int).T + reach + 1
        row = (row - rows.start).clip(0, highest_z_m.shape[0] - 1)
        column = (column - columns.start).clip(0, highest_z_m.shape[1] - 1)
        return np.asarray(highest_z_m[row, column].reshape(points_m.shape[:-1]))

    def highest_along_z_m(self, start_m: Array, end_m: Array, radius_m: float) -> float:
        """Return the highest bounded ceiling within `radius_m` of the line segment between two (x, y)."""
        window = self.window(np.minimum(start_m, end_m) - radius_m, np.maximum(start_m, end_m) + radius_m)
        (x_m, y_m), (dx_m, dy_m) = self.centres_m(window), end_m - start_m
        x_m, y_m = (x_m - start_m[0]).astype(np.float32), (y_m - start_m[1]).astype(np.float32)
        along = ((x_m * dx_m + y_m * dy_m) / max(dx_m**2 + dy_m**2, 1e-12)).clip(0, 1)
        near = (x_m - along * dx_m) ** 2 + (y_m - along * dy_m) ** 2 <= radius_m**2
        ceiling = self.ceiling_z_m[window]
        return float(ceiling.max(initial=NOTHING_Z_M, where=near & (ceiling < UNBOUNDED_Z_M)))

    def touches_sphere(self, centre_m: Array, radius_m: float) -> bool:
        """Return whether a sphere reaches below the ceiling anywhere."""
        window = self.window(centre_m[:2] - radius_m, centre_m[:2] + radius_m)
        x_m, y_m = self.centres_m(window)
        above_m = np.maximum(centre_m[2] - self.ceiling_z_m[window], 0)
        return bool(((x_m - centre_m[0]) ** 2 + (y_m - centre_m[1]) ** 2 + above_m**2 < radius_m**2).any())


def fingertip_clearance_m(settings: Settings) -> float:
    """Return the clearance under the fingertips in an action with its own depth. A thin part needs it to be small."""
    clearance_m = settings.primitives.clearance_m
    return min(clearance_m, _GUARDED_FINGERTIP_CLEARANCE_M) if settings.force_guarded else clearance_m


def ceiling_z_m(heightmap: Heightmap) -> Array:
    """Return, for each pixel of the heightmap, the z up to which the links and the palm treat it as filled."""
    collision_map = collision_map_of(heightmap)
    return collision_map.ceiling_z_m[collision_map.workspace_pixels]


def highest_bounded_z_m(heightmap: Heightmap) -> float:
    """Return the top of all that may stand in the workspace, apart from columns that no path can go over."""
    ceiling = ceiling_z_m(heightmap)
    return float(ceiling.max(initial=heightmap.workspace.z_min_m, where=ceiling < UNBOUNDED_Z_M))


def surroundings_of(heightmap: Heightmap) -> Heightmap | None:
    """Return an empty workspace with the same obstacles around it, or None if there are none.

    The arm does not move those obstacles, so they stay valid after an action.
    """
    assert heightmap.obstacles is not None
    workspace, region = heightmap.workspace, obstacle_region(heightmap.workspace)
    margin, top_z_m = region.to_pixels(workspace.x_min_m - region.x_min_m), heightmap.obstacles.top_z_m.copy()
    top_z_m[margin:-margin, margin:-margin] = NOTHING_Z_M
    if top_z_m.max() == NOTHING_Z_M:
        return None
    return Heightmap(workspace, np.zeros_like(heightmap.height_m), heightmap.color, obstacles=ObstacleMap(top_z_m))


@lru_cache(maxsize=2)
def collision_map_of(heightmap: Heightmap) -> CollisionMap:
    """Return a heightmap's collision map. With no obstacle map, an unseen patch reaches the workspace's top."""
    workspace, region = heightmap.workspace, obstacle_region(heightmap.workspace)
    scale, margin = workspace.to_pixels(region.resolution_m), workspace.to_pixels(workspace.x_min_m - region.x_min_m)
    inner = np.s_[margin : margin + workspace.shape[0], margin : margin + workspace.shape[1]]
    surface_z_m = heightmap.floor_z_m + heightmap.surface_m
    seen = cv2.morphologyEx(np.isfinite(heightmap.height_m).astype(np.uint8), cv2.MORPH_CLOSE, _NEIGHBOURS) > 0
    if heightmap.obstacles:
        around_z_m = heightmap.obstacles.top_z_m.repeat(scale, axis=0).repeat(scale, axis=1)
        bound_z_m = around_z_m[inner]
    else:
        around_z_m = np.full(np.multiply(region.shape, scale), NOTHING_Z_M, np.float32)
        bound_z_m = np.where(seen, surface_z_m, np.float32(workspace.z_max_m))
    nearby_z_m = cv2.dilate(surface_z_m, np.ones((2 * scale + 1,) * 2, np.uint8))
    repeats = seen & (bound_z_m <= nearby_z_m + _SAME_SURFACE_M)
    ceiling = np.where(repeats, surface_z_m, np.maximum(bound_z_m, surface_z_m))
    floor = floor_of(heightmap)
    denoised_z_m = np.where(
        floor.raised, surface_z_m, heightmap.floor_z_m + np.maximum(floor.level_m - _NOISE_BIAS_M, 0)
    )
    likely_z_m = np.minimum(np.where(seen, denoised_z_m, _interpolated_z_m(denoised_z_m, seen)), ceiling)
    # A heightmap leaves out what is above the workspace's top, so there it shows a hole or the table.
    likely_z_m = np.where(ceiling > workspace.z_max_m, ceiling, likely_z_m)
    layers = [around_z_m.copy() for _ in range(3)]
    for layer, values in zip(layers, (ceiling, likely_z_m, surface_z_m), strict=True):
        layer[inner] = values
    return CollisionMap(region.x_min_m, region.y_min_m, workspace.resolution_m, layers[0], layers[1], layers[2], inner)


def _interpolated_z_m(surface_z_m: Array, seen: Array) -> Array:
    """Fill each unseen pixel with the lower of two linear interpolations: along its row, and along its column.

    That closes a hole in an object's top, and leaves a shadow as low as the table beside it.
    """
    rims_z_m = cv2.dilate(surface_z_m, _NEIGHBOURS)  # The last pixel of a top is often rounded off.
    return np.asarray(
        np.nan_to_num(
            np.fmin(_interpolated_along_rows(rims_z_m, seen), _interpolated_along_rows(rims_z_m.T, seen.T).T),
            nan=surface_z_m.max(),
        )
    )


def _interpolated_along_rows(z_m: Array, seen: Array) -> Array:
    """Interpolate between seen pixels. Past the last one a row stays level, and a row with none is NaN."""
    lines_z_m = np.full(z_m.shape, np.nan, np.float32)
    columns = np.arange(z_m.shape[1])
    for row in np.flatnonzero(seen.any(axis=1) & ~seen.all(axis=1)):
        lines_z_m[row] = np.interp(columns, columns[seen[row]], z_m[row, seen[row]])
    return lines_z_m


class Footprint:
    """The heights around a tool that points down, in its own axes: along the jaws' travel, and across it.

    With `stroke_m`, the palm's footprint covers a whole stroke of that length along the yaw. A pixel is under a part
    if its centre is within `slack_half_px` half pixels of it. All heights are z in the workspace's frame.

    Attributes:
        gripper: The gripper's dimensions.
        table_z_m: The height of the table.
    """

    def __init__(
        self,
        heightmap: Heightmap,
        settings: Settings,
        x_m: float,
        y_m: float,
        yaw_rad: float,
        stroke_m: float = 0.0,
        slack_half_px: float = 1.0,
    ) -> None:
        self.gripper = shape = GripperShape.of(settings.gripper)
        self.table_z_m = heightmap.workspace.z_min_m
        self._map = collision_map_of(heightmap)
        self._stroke_m = stroke_m
        self._in_tote = bool(settings.tote.height_m) and heightmap.workspace == settings.workspace
        reach_m = 0.65 * max(shape.palm_thickness_m, shape.open_gap_m + 0.03) + stroke_m + 2 * PALM_MARGIN_M
        self._window = self._map.window((x_m - reach_m, y_m - reach_m), (x_m + reach_m, y_m + reach_m))
        columns_m, rows_m = self._map.centres_m(self._window)
        dx_m, dy_m = columns_m - x_m, rows_m - y_m
        cos, sin = math.cos(yaw_rad), math.sin(yaw_rad)
        self._along_m = dx_m * cos + dy_m * sin
        self._across_m = np.abs(dy_m * cos - dx_m * sin)
        self._slack_m = slack_half_px * self._map.resolution_m / 2

    def highest_z_m(self, along_m: float, across_m: float) -> float:
        """Return the highest point of the likely surface, in a rectangle about the tool."""
        return self._highest(self._map.likely_z_m, self._box(along_m, across_m))

    def ceiling_z_m(self, along_m: float, across_m: float) -> float:
        """Return the highest that anything can be, seen or not, in a rectangle about the tool."""
        return self._highest(self._map.ceiling_z_m, self._box(along_m, across_m))

    def typical_z_m(self, side_m: float) -> float:
        """Return the median of the seen surface in a square about the tool, with nothing added for what is hidden."""
        patch = self._box(side_m + 2 * self._slack_m, side_m + 2 * self._slack_m)
        return max(float(np.median(self._map.seen_z_m[self._window][patch])), self.table_z_m)

    def under_fingers_z_m(self, min_gap_m: float, max_gap_m: float, guarded: bool = True) -> float:
        """Return the highest point that a finger sweeps between two gaps. Unless `guarded`, unknown space counts."""
        shape = self.gripper
        swept = self._box(max_gap_m + 2 * shape.finger_thickness_m, shape.finger_width_m)
        fingers = swept & (np.abs(self._along_m) >= min_gap_m / 2 - self._slack_m)
        return self._highest(self._map.likely_z_m if guarded else self._map.ceiling_z_m, fingers)

    def palm_touches_z_m(self, walls: bool = True) -> float:
        """Return the fingertips' height at which the palm could touch something; a tote only with `walls`."""
        shape, margins_m = self.gripper, 2 * PALM_MARGIN_M
        sides_m = shape.palm_thickness_m + self._stroke_m + margins_m, shape.palm_width_m + margins_m
        z_m = self._map.ceiling_z_m if walls or not self._in_tote else self._map.ceiling_between_walls_z_m
        return self._highest(z_m, self._box(*sides_m, self._stroke_m / 2)) - shape.finger_length_m

    def _box(self, along_m: float, across_m: float, ahead_m: float = 0.0) -> Array:
        within = np.abs(self._along_m - ahead_m) <= along_m / 2 + self._slack_m
        return np.asarray(within & (self._across_m <= across_m / 2 + self._slack_m))

    def _highest(self, z_m: Array, mask: Array) -> float:
        return float(z_m[self._window][mask].max(initial=self.table_z_m))
