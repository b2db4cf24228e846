"""Between pixels and directions, through a lens that may distort."""

from functools import lru_cache

import cv2
import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.frames import Intrinsics


@lru_cache(maxsize=4)
def pixel_rays(lens: Intrinsics) -> Array:
    """For each pixel, row by row, the point that it sees at a depth of 1: float32 (3, pixels), optical frame."""
    pixels = np.mgrid[: lens.height, : lens.width][::-1].reshape(2, -1).T.astype(np.float64)
    return np.ascontiguousarray(np.vstack([directions_of(pixels, lens).T, np.ones(len(pixels))]), np.float32)


def directions_of(pixels: Array, lens: Intrinsics) -> Array:
    """For each (column, row), the x and y that it sees at a depth of 1."""
    if lens.is_pinhole:
        return np.asarray((pixels - (lens.cx, lens.cy)) / (lens.fx, lens.fy))
    undistort = cv2.fisheye.undistortPoints if _is_fisheye(lens) else cv2.undistortPoints
    points = np.ascontiguousarray(pixels[:, None], np.float64)
    return np.asarray(undistort(points, _matrix(lens), np.array(lens.distortion))).reshape(-1, 2)


def pixels_of(points_m: Array, lens: Intrinsics) -> Array:
    """The (column, row) at which each of the (n, 3) points in the optical frame appears."""
    if lens.is_pinhole or not len(points_m):
        return np.asarray(points_m[:, :2] / points_m[:, 2:] * (lens.fx, lens.fy) + (lens.cx, lens.cy))
    project = cv2.fisheye.projectPoints if _is_fisheye(lens) else cv2.projectPoints
    points, still = np.ascontiguousarray(points_m[:, None], np.float64), np.zeros(3)
    return np.asarray(project(points, still, still, _matrix(lens), np.array(lens.distortion))[0]).reshape(-1, 2)


def _is_fisheye(lens: Intrinsics) -> bool:
    return lens.distortion_model == "equidistant"


def _matrix(lens: Intrinsics) -> Array:
    return np.array([[lens.fx, 0, lens.cx], [0, lens.fy, lens.cy], [0, 0, 1]])
