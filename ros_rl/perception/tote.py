"""A tote in the camera's data: keeping its walls out of the heightmap, and measuring it."""

from dataclasses import replace

import cv2
import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.obstacles import ObstacleMap, obstacle_region
from ros_rl.core.tote import WALL_RANGE_M, ToteSettings
from ros_rl.core.workspace import Workspace

_RIM_M = 0.008  # Noise and calibration error put readings of a wall this far inside it.
_OVER_WALL_M = 0.025  # What is higher than this above the walls is not a part of them. Obstacle maps round up by 0.02.
_MIN_WALL_HEIGHT_M = 0.03
_MIN_FLOOR_SIDE_M = 0.1
_MIN_LEVEL_FRACTION = 0.85  # Of the floor that is seen.
_MAX_SKEW_M = 0.008  # Of a wall's ends from a line along x or y.


def without_walls(heightmap: Heightmap, tote: ToteSettings) -> Heightmap:
    """Return the heightmap with the rim along the walls copied from further inside, so that they are no objects."""
    if not tote.height_m:
        return heightmap
    rim_px, top_m = heightmap.workspace.to_pixels(_RIM_M), tote.height_m + _OVER_WALL_M
    background_m = None if heightmap.background_m is None else _rim_copied(heightmap.background_m, rim_px, top_m)
    height_m = _rim_copied(heightmap.height_m, rim_px, top_m, without_spikes=True)
    return replace(heightmap, height_m=height_m, background_m=background_m)


def with_known_walls(obstacles: ObstacleMap, workspace: Workspace, tote: ToteSettings) -> ObstacleMap:
    """Return the obstacle map with the walls where the settings put them, whether or not a camera sees them."""
    if not tote.height_m:
        return obstacles
    region, top_z_m = obstacle_region(workspace), obstacles.top_z_m.copy()
    margin, wall_z_m = region.to_pixels(workspace.x_min_m - region.x_min_m), workspace.z_min_m + tote.height_m
    inside = np.s_[margin:-margin, margin:-margin]
    inside_z_m = _rim_copied(top_z_m[inside], region.to_pixels(_RIM_M), wall_z_m + _OVER_WALL_M)
    outer = margin - max(region.to_pixels(tote.wall_m), 1)
    top_z_m[outer:-outer, outer:-outer] = np.maximum(top_z_m[outer:-outer, outer:-outer], wall_z_m)
    top_z_m[inside] = inside_z_m
    return replace(obstacles, top_z_m=top_z_m)


def find_tote(background: Heightmap) -> dict[str, float]:
    """Measure an empty tote in a heightmap that shows all four of its walls, and return its settings by name.

    Raises:
        RosRlError: There is no tote around the heightmap's centre, or its walls do not run along x and y.
    """
    workspace, surface_m = background.workspace, background.surface_m
    rows, columns = workspace.shape
    floor_m = float(np.median(surface_m[rows * 2 // 5 : rows * 3 // 5, columns * 2 // 5 : columns * 3 // 5]))
    walls = cv2.morphologyEx(surface_m, cv2.MORPH_CLOSE, np.ones((5, 5), np.uint8)) > floor_m + _MIN_WALL_HEIGHT_M
    _, labels = cv2.connectedComponents((~walls).view(np.uint8), connectivity=4)
    floor = (labels == labels[rows // 2, columns // 2]) & ~walls
    left, top, width, height = cv2.boundingRect(floor.view(np.uint8))
    enclosed = left > 0 and top > 0 and left + width < columns and top + height < rows
    if not enclosed or min(width, height) * workspace.resolution_m < _MIN_FLOOR_SIDE_M:
        raise RosRlError(
            "No tote was found: there must be four walls of 3 cm or more around the workspace's centre. Empty the "
            "tote, and make the workspace a few centimetres larger than it on every side."
        )
    seen_floor = floor & np.isfinite(background.height_m)
    if np.mean(np.abs(surface_m[seen_floor] - floor_m) < _RIM_M) < _MIN_LEVEL_FRACTION:
        raise RosRlError("The tote's floor is not flat, or the tote is not empty. Empty it, and check the extrinsics.")
    edges_px = []
    for lines in (floor[top : top + height], floor.T[left : left + width]):
        lines = lines[len(lines) // 8 : -len(lines) // 8]  # Corners may be rounded.
        for ends_px in (lines.argmax(axis=1), lines.shape[1] - lines[:, ::-1].argmax(axis=1)):
            if np.ptp(np.quantile(ends_px, (0.05, 0.95))) * workspace.resolution_m > _MAX_SKEW_M:
                raise RosRlError("The tote's walls do not run along x and y, or it is not empty. Set it square.")
            edges_px.append(float(np.median(ends_px)))
    origins_m = np.repeat([workspace.x_min_m, workspace.y_min_m], 2)
    edges_m = origins_m + np.multiply(edges_px, workspace.resolution_m)
    near_floor = cv2.dilate(floor.view(np.uint8), np.ones((2 * workspace.to_pixels(0.02) + 1,) * 2, np.uint8)) > 0
    floor_z_m = workspace.z_min_m + (floor_m if floor_m > _RIM_M / 2 else 0.0)  # Less than that is the noise's bias.
    names = [f"workspace.{name}_m" for name in ("x_min", "x_max", "y_min", "y_max", "z_min")]
    names += ["tote.height_m", "tote.wall_m"]
    top_z_m = workspace.z_min_m + np.quantile(surface_m[walls & near_floor], 0.9)
    # The walls' thickness is that of the thickest, along the lines through the centre.
    (x0, x1, y0, y1), row, column = map(round, edges_px), walls[rows // 2], walls[:, columns // 2]
    outwards = row[:x0][::-1], row[x1:], column[:y0][::-1], column[y1:]
    wall_px = max(np.logical_and.accumulate(np.trim_zeros(each, "f")).sum() for each in outwards)
    values_m = *edges_m, floor_z_m, top_z_m - floor_z_m, np.clip(wall_px * workspace.resolution_m, *WALL_RANGE_M)
    return {name: round(float(value_m), 3) for name, value_m in zip(names, values_m, strict=True)}


def _rim_copied(heights: Array, rim_px: int, keep_above: float, without_spikes: bool = False) -> Array:
    if not 0 < 2 * rim_px < min(heights.shape):
        return heights
    inside = np.s_[rim_px:-rim_px, rim_px:-rim_px]
    source = heights[inside]
    if without_spikes:  # One stray reading of a wall would be copied into a patch that counts as an object.
        source = np.minimum(source, cv2.medianBlur(np.nan_to_num(source), 3))
    copied = np.pad(source, rim_px, mode="edge")
    copied[inside] = heights[inside]
    return np.where(heights > keep_above, heights, copied)
