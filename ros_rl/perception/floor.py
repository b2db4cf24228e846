"""Separating objects from the bare table, with a threshold that follows the depth noise."""

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.heightmap import MIN_OBJECT_HEIGHT_M, Heightmap

MAX_TABLE_OFFSET_M = 0.009  # calibration error; a flat surface that is higher than this is an object
_MIN_THRESHOLD_M = 0.002  # two steps of a depth image in millimetres
_UPPER_QUARTILE_SIGMAS = 0.6745  # of a normal distribution
_SIGMAS = 4.0
_BANDS_M = 0.004, 0.004, 0.004, 0.003  # narrow, so that the fit follows a tilt but does not climb onto a sheet
_SUBSAMPLING = np.s_[::3, ::3]
_NEIGHBOURS = np.ones((3, 3), np.uint8)


@dataclass(frozen=True, eq=False)
class Floor:
    """The bare table in a heightmap. Both arrays are (rows, columns).

    Attributes:
        level_m: The height at which the table appears, which noise and calibration error raise above 0.
        raised: Whether a pixel is higher than that by more than the noise explains.
    """

    level_m: Array
    raised: Array


@lru_cache(maxsize=2)
def floor_of(heightmap: Heightmap) -> Floor:
    """Return the table's level, and what stands on it. Under the default noise, a part of 3 mm is found."""
    surface_m = heightmap.surface_m
    level_m, bare = fit_table_plane_m(surface_m, np.isfinite(heightmap.height_m))
    level_m = level_m.clip(0, MAX_TABLE_OFFSET_M)
    above_m = surface_m - level_m
    threshold_m = noise_threshold_m(above_m[_SUBSAMPLING][bare[_SUBSAMPLING]], _SIGMAS)
    patches = cv2.morphologyEx((above_m > threshold_m).view(np.uint8), cv2.MORPH_OPEN, _NEIGHBOURS) > 0
    return Floor(level_m, patches | (above_m > min(2 * threshold_m, MIN_OBJECT_HEIGHT_M)))


def fit_table_plane_m(smooth_m: Array, seen: Array) -> tuple[Array, Array]:
    """Fit a plane to the bare table. Return its height at each pixel, and a mask of the pixels that show it."""
    rows, columns = (np.arange(size, dtype=np.float32) for size in smooth_m.shape)
    sampled_rows, sampled_columns = np.nonzero(seen[_SUBSAMPLING])
    sampled_rows, sampled_columns = sampled_rows * _SUBSAMPLING[0].step, sampled_columns * _SUBSAMPLING[1].step
    heights_m = smooth_m[sampled_rows, sampled_columns]
    terms = np.column_stack([sampled_rows, sampled_columns, np.ones(len(heights_m))])
    slopes = np.array([0, 0, np.quantile(heights_m, 0.05) if len(heights_m) else 0])
    for band_m in _BANDS_M:
        bare = np.abs(heights_m - terms @ slopes) < band_m
        if bare.sum() < seen[_SUBSAMPLING].size / 20:
            return np.zeros_like(smooth_m), seen
        slopes = np.linalg.lstsq(terms[bare].T @ terms[bare], terms[bare].T @ heights_m[bare], rcond=None)[0]
    per_row_m, per_column_m, offset_m = slopes.tolist()
    table_m = (per_row_m * rows + offset_m)[:, None] + per_column_m * columns
    return table_m, seen & (np.abs(smooth_m - table_m) < band_m)


def noise_threshold_m(residuals_m: Array, sigmas: float) -> float:
    """Return a detection threshold, from the upper half of the noise, since a heightmap clips the lower half."""
    if not residuals_m.size:
        return _MIN_THRESHOLD_M
    median_m, quartile_m = np.quantile(residuals_m, (0.5, 0.75))
    sigma_m = (quartile_m - median_m) / _UPPER_QUARTILE_SIGMAS
    return float(np.clip(sigmas * sigma_m, _MIN_THRESHOLD_M, MIN_OBJECT_HEIGHT_M))
