"""Heights in cells so large that a small network can predict them."""

from dataclasses import replace

import cv2
import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.workspace import Workspace

CELL_M = 0.014
UNIT_M = 0.05  # the height that is 1 in a frame
FRAME_S, JITTER_S = 0.2, 0.04  # from one frame to the next, where objects move by themselves; and its tolerance
_MIN_SEEN, _MIN_PEAK = 0.25, 0.2


def coarse_region(workspace: Workspace) -> Workspace:
    return replace(workspace, resolution_m=CELL_M)


def frame_of(heightmap: Heightmap) -> Array:
    """(1, rows, columns); NaN where little was seen."""
    size = coarse_region(heightmap.workspace).shape[::-1]
    seen = cv2.resize(np.isfinite(heightmap.height_m).astype(np.float32), size, interpolation=cv2.INTER_AREA)
    heights = cv2.resize(heightmap.surface_m, size, interpolation=cv2.INTER_AREA) / np.float32(UNIT_M)
    return np.asarray(np.where(seen > _MIN_SEEN, heights, np.float32(np.nan))[None])


def heightmap_of(frame: Array, workspace: Workspace) -> Heightmap:
    region = coarse_region(workspace)
    return Heightmap(region, np.maximum(frame[0] * np.float32(UNIT_M), 0), np.zeros((*region.shape, 3), np.uint8))


def to_image(points_m: Array, workspace: Workspace) -> Array:
    """The workspace runs from -1 to 1."""
    return np.asarray((points_m - workspace.centre_m) / half_sides_m(workspace))


def half_sides_m(workspace: Workspace) -> Array:
    return np.array([(workspace.x_max_m - workspace.x_min_m) / 2, (workspace.y_max_m - workspace.y_min_m) / 2])


def blob(point: Array, shape: tuple[int, ...]) -> Array:
    """A cell or two wide, about a point in an image's coordinates."""
    rows, columns = (np.arange(side) + 0.5 - (at + 1) * side / 2 for side, at in zip(shape, point[::-1], strict=True))
    return np.asarray(np.exp(-np.add.outer(rows**2, columns**2) / 3), np.float32)


def highest_spot_m(frame: Array, workspace: Workspace) -> Array | None:
    """The middle of the object that stands out most, if any does."""
    heights = np.maximum(np.nan_to_num(frame[0]), 0)
    smooth = cv2.blur(heights, (3, 3), borderType=cv2.BORDER_CONSTANT)
    if smooth.max() < _MIN_PEAK:
        return None
    cells = np.mgrid[: heights.shape[0], : heights.shape[1]].transpose(1, 2, 0)
    near = np.abs(cells - np.unravel_index(smooth.argmax(), smooth.shape)).max(2) <= 3
    middle = np.average(cells[near], 0, np.maximum(heights[near] - smooth.max() / 4, 0))
    return np.asarray(workspace.centre_m + (2 * (middle + 0.5) / heights.shape - 1)[::-1] * half_sides_m(workspace))
