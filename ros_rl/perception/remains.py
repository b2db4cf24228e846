"""Detection of objects that remain on the table, to decide whether it has been seen to be empty."""

from dataclasses import dataclass

import cv2
import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.heightmap import MIN_OBJECT_HEIGHT_M, Heightmap
from ros_rl.core.obstacles import obstacle_region

_SIGMAS = 6.0  # no false alarm in the few thousand independent patches of a table
_MIN_THRESHOLD_M = 0.002  # two steps of a depth image in millimetres
_MAX_TABLE_OFFSET_M = 0.009  # calibration error; a flat surface that is higher than this is an object
_UPPER_QUARTILE_SIGMAS = 0.6745  # of a normal distribution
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
    table_m, bare = _table_plane_m(smooth_m, ~missing)
    table_m = np.minimum(table_m, _MAX_TABLE_OFFSET_M if heightmap.background_m is None else _MAX_DRIFT_M)
    raised = np.zeros_like(missing)
    for heights_m in (smooth_m, height_m):
        raised |= _large_patches(
            heights_m - table_m > _threshold_m((heights_m - table_m)[bare]), round(_MIN_RAISED_M2 / resolution_m**2)
        )
    solid = cv2.morphologyEx(np.isnan(heightmap.height_m).view(np.uint8), cv2.MORPH_OPEN, _NEIGHBOURS) > 0
    unseen = _large_patches(solid, round(_MIN_UNSEEN_M2 / resolution_m**2))
    return RemainingObjects(raised, unseen | _hidden(heightmap))


def unseen_without_shadows(remains: RemainingObjects) -> Array:
    """Return a mask of the unseen patches that touch nothing raised, and so are not an object's shadow."""
    _, labels = cv2.connectedComponents(cv2.dilate((remains.unseen | remains.raised).view(np.uint8), _NEIGHBOURS))
    return np.asarray(remains.unseen & ~np.isin(labels, np.unique(labels[remains.raised])))


def describe_largest_patch(mask: Array, heightmap: Heightmap) -> str:
    """Return the position of a mask's largest patch as text, such as '(0.420, -0.080) m'."""
    _, _, statistics, centres = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    workspace = heightmap.workspace
    column, row = (centres[1 + statistics[1:, cv2.CC_STAT_AREA].argmax()] + 0.5) * workspace.resolution_m
    return f"({workspace.x_min_m + column:.3f}, {workspace.y_min_m + row:.3f}) m"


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


def _table_plane_m(smooth_m: Array, seen: Array) -> tuple[Array, Array]:
    """Fit a plane to the bare table. Return its height at each pixel, and a mask of the pixels that show it."""
    rows, columns = np.mgrid[: smooth_m.shape[0], : smooth_m.shape[1]]
    table_m: Array = np.full(smooth_m.shape, np.quantile(smooth_m[seen], 0.05) if seen.any() else 0, np.float32)
    bare = seen
    for band_m in (0.006, 0.004, 0.003):
        bare = seen & (np.abs(smooth_m - table_m) < band_m)
        if bare.sum() < bare.size / 20:
            return np.zeros_like(smooth_m), seen
        terms = np.column_stack([rows[bare], columns[bare], np.ones(bare.sum())])[::7]
        slopes = np.linalg.lstsq(terms, smooth_m[bare][::7], rcond=None)[0]
        table_m = slopes[0] * rows + slopes[1] * columns + slopes[2]
    return table_m, bare


def _threshold_m(residuals_m: Array) -> float:
    """Return the detection threshold, from the upper half of the noise, since a heightmap clips the lower half."""
    if not residuals_m.size:
        return _MIN_THRESHOLD_M
    median_m, quartile_m = np.quantile(residuals_m, (0.5, 0.75))
    sigma_m = (quartile_m - median_m) / _UPPER_QUARTILE_SIGMAS
    return float(np.clip(_SIGMAS * sigma_m, _MIN_THRESHOLD_M, MIN_OBJECT_HEIGHT_M))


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
