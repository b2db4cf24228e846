"""Detection of objects that remain on the table, to decide whether it has been seen to be empty."""

from dataclasses import dataclass

import cv2
import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.heightmap import MIN_OBJECT_HEIGHT_M, Heightmap
from ros_rl.core.obstacles import obstacle_region
from ros_rl.perception.floor import MAX_TABLE_OFFSET_M, fit_table_plane_m, noise_threshold_m

_SIGMAS = 6.0  # no false alarm in the few thousand independent patches of a table
_MIN_UNSEEN_M2 = 0.0001  # a smaller patch without readings is a dropout
_HIDDEN_M = 0.025  # an obstacle map's top over an unseen patch; its steps are 10 mm
_MIN_RAISED_M2 = 0.000016  # 4 x 4 mm
_MAX_DRIFT_M = 0.003  # of the table since its background was captured
_NEIGHBOURS = np.ones((3, 3), np.uint8)


@dataclass(frozen=True, eq=False)
class RemainingObjects:
    """Where objects may remain on the table, as boolean masks (rows, columns) over the heightmap."""

    raised: Array  # higher than the table by more than the depth noise explains
    unseen: Array  # patches without readings that are too large to be dropouts


def find_remaining_objects(heightmap: Heightmap) -> RemainingObjects:
    """Return where objects may remain on the table.

    Flat objects stand out once the heights are smoothed, and narrow ones by their unsmoothed height.
    """
    height_m = _signed_heights_m(heightmap)
    missing = np.isnan(height_m)
    height_m = np.where(missing, np.float32(0), height_m)
    resolution_m = heightmap.workspace.resolution_m
    counts = cv2.blur((~missing).astype(np.float32), (5, 5))
    height_m = np.where(missing, cv2.blur(height_m, (5, 5)) / np.maximum(counts, 1e-3), height_m)
    smooth_m = cv2.medianBlur(height_m, 5)
    table_m, bare = fit_table_plane_m(smooth_m, ~missing)
    table_m = np.minimum(table_m, MAX_TABLE_OFFSET_M if heightmap.background_m is None else _MAX_DRIFT_M)
    raised = np.zeros_like(missing)
    for heights_m in (smooth_m, height_m):
        threshold_m = noise_threshold_m((heights_m - table_m)[bare], _SIGMAS)
        raised |= _large_patches(heights_m - table_m > threshold_m, round(_MIN_RAISED_M2 / resolution_m**2))
    solid = cv2.morphologyEx(np.isnan(heightmap.height_m).view(np.uint8), cv2.MORPH_OPEN, _NEIGHBOURS) > 0
    unseen = _large_patches(solid, round(_MIN_UNSEEN_M2 / resolution_m**2))
    return RemainingObjects(raised, unseen | _hidden(heightmap))


def unseen_without_shadows(remains: RemainingObjects) -> Array:
    """Return a mask of the unseen patches that touch nothing raised, and so are not an object's shadow."""
    _, labels = cv2.connectedComponents(cv2.dilate((remains.unseen | remains.raised).view(np.uint8), _NEIGHBOURS))
    return np.asarray(remains.unseen & ~np.isin(labels, np.unique(labels[remains.raised])))


def describe_patches(mask: Array, heightmap: Heightmap, limit: int = 1) -> str:
    """Return the positions of a mask's largest patches as text, such as '(0.420, -0.080) m'."""
    workspace = heightmap.workspace
    joined = cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_CLOSE, np.ones((5, 5), np.uint8))
    _, _, statistics, centres = cv2.connectedComponentsWithStats(joined)
    largest = np.argsort(-statistics[1:, cv2.CC_STAT_AREA], kind="stable")[:limit]
    places_m = (centres[1 + largest] + 0.5) * workspace.resolution_m + (workspace.x_min_m, workspace.y_min_m)
    return " and ".join(f"({x_m:z.3f}, {y_m:z.3f}) m" for x_m, y_m in places_m)


def _signed_heights_m(heightmap: Heightmap) -> Array:
    """Return heights that may be negative: clipping at z_min would hide a plate on a table that appears too low."""
    seen_m = heightmap.height_m[np.isfinite(heightmap.height_m)]
    if heightmap.obstacles is None or not seen_m.size or np.mean(seen_m == 0) < 0.5:
        return heightmap.height_m
    height_m = _obstacle_tops_z_m(heightmap) - heightmap.floor_z_m
    height_m[(height_m == 0) | np.isnan(heightmap.height_m)] = np.nan  # exactly 0 where no ray ended in a pixel
    return np.asarray(np.where(heightmap.height_m > MIN_OBJECT_HEIGHT_M, heightmap.height_m, height_m), np.float32)


def _obstacle_tops_z_m(heightmap: Heightmap) -> Array:
    """Return the obstacle map, resampled to the heightmap's pixels."""
    assert heightmap.obstacles is not None
    workspace, region = heightmap.workspace, obstacle_region(heightmap.workspace)
    scale, margin = workspace.to_pixels(region.resolution_m), region.to_pixels(workspace.x_min_m - region.x_min_m)
    top_z_m = heightmap.obstacles.top_z_m[margin:, margin:].repeat(scale, axis=0).repeat(scale, axis=1)
    return np.asarray(top_z_m[: workspace.shape[0], : workspace.shape[1]])


def _hidden(heightmap: Heightmap) -> Array:
    """Return what only the obstacle map shows: a rod or wire without readings leaves too narrow a gap in heights."""
    workspace, region = heightmap.workspace, obstacle_region(heightmap.workspace)
    if heightmap.obstacles is None:
        return np.zeros(workspace.shape, bool)
    side = 2 * workspace.to_pixels(region.resolution_m) + 1
    seen_z_m = cv2.dilate(heightmap.floor_z_m + heightmap.surface_m, np.ones((side, side), np.uint8))
    return np.asarray(_obstacle_tops_z_m(heightmap) > seen_z_m + _HIDDEN_M)


def _large_patches(mask: Array, min_pixels: int) -> Array:
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    return np.asarray(mask & (statistics[:, cv2.CC_STAT_AREA] >= min_pixels).take(np.asarray(labels, int)))
