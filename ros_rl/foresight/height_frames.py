"""Height frames: heightmaps that are downsampled until a small network can predict them.

A frame is float32 (1, rows, columns), in units of `HEIGHT_UNIT_M`, with NaN where nothing was observed. Its image
coordinates are (x, y), and run from -1 to 1 across the workspace.
"""

from dataclasses import replace

import cv2
import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.workspace import Workspace

FRAME_PIXEL_M = 0.014  # The side of a frame's pixel.
HEIGHT_UNIT_M = 0.05  # The height that is 1 in a frame.
FRAME_S = 0.2  # The time between frames of objects that move by themselves.
JITTER_S = 0.04  # The tolerance on that time.
_MIN_OBSERVED_FRACTION = 0.25  # Of a pixel's area.
_MIN_OBJECT_HEIGHT = 0.2  # In frame units, after blurring.


def frame_workspace(workspace: Workspace) -> Workspace:
    """Return the workspace at the resolution of a frame."""
    return replace(workspace, resolution_m=FRAME_PIXEL_M)


def heightmap_to_frame(heightmap: Heightmap) -> Array:
    """Downsample a heightmap to a frame (1, rows, columns). Pixels of which little was observed are NaN."""
    size_px = frame_workspace(heightmap.workspace).shape[::-1]
    observed = cv2.resize(np.isfinite(heightmap.height_m).astype(np.float32), size_px, interpolation=cv2.INTER_AREA)
    heights = cv2.resize(heightmap.surface_m, size_px, interpolation=cv2.INTER_AREA) / np.float32(HEIGHT_UNIT_M)
    return np.asarray(np.where(observed > _MIN_OBSERVED_FRACTION, heights, np.float32(np.nan))[None])


def frame_to_heightmap(frame: Array, workspace: Workspace) -> Heightmap:
    """Convert a frame to a heightmap at the frame's resolution, with black colour and no negative heights."""
    region = frame_workspace(workspace)
    height_m = np.maximum(frame[0] * np.float32(HEIGHT_UNIT_M), 0)
    return Heightmap(region, height_m, np.zeros((*region.shape, 3), np.uint8))


def to_image_coordinates(points_m: Array, workspace: Workspace) -> Array:
    """Convert points (..., 2) in the base frame to image coordinates, in which the workspace runs from -1 to 1."""
    return np.asarray((points_m - workspace.centre_m) / half_extents_m(workspace))


def half_extents_m(workspace: Workspace) -> Array:
    """Return half of the workspace's length along x and along y."""
    return np.array([(workspace.x_max_m - workspace.x_min_m) / 2, (workspace.y_max_m - workspace.y_min_m) / 2])


def pixel_to_base_m(pixel: Array, shape: tuple[int, ...], workspace: Workspace) -> Array:
    """Return the base-frame (x, y) of a (row, column), which may be fractional, in an image of the workspace."""
    return np.asarray(workspace.centre_m + (2 * (pixel + 0.5) / shape - 1)[::-1] * half_extents_m(workspace))


def gaussian_blob(point: Array, shape: tuple[int, ...]) -> Array:
    """Return an image (rows, columns) of a Gaussian, a pixel or two wide, around a point in image coordinates."""
    rows, columns = (
        np.arange(side) + 0.5 - (coordinate + 1) * side / 2 for side, coordinate in zip(shape, point[::-1], strict=True)
    )
    return np.asarray(np.exp(-np.add.outer(rows**2, columns**2) / 3), np.float32)


def highest_object_m(frame: Array, workspace: Workspace) -> Array | None:
    """Return the base-frame (x, y) centroid of the most prominent object in a frame, or None if there is none."""
    heights = np.maximum(np.nan_to_num(frame[0]), 0)
    blurred = cv2.blur(heights, (3, 3), borderType=cv2.BORDER_CONSTANT)
    if blurred.max() < _MIN_OBJECT_HEIGHT:
        return None
    pixels = np.mgrid[: heights.shape[0], : heights.shape[1]].transpose(1, 2, 0)
    near_peak = np.abs(pixels - np.unravel_index(blurred.argmax(), blurred.shape)).max(2) <= 3
    centroid = np.average(pixels[near_peak], 0, np.maximum(heights[near_peak] - blurred.max() / 4, 0))
    return pixel_to_base_m(centroid, heights.shape, workspace)
