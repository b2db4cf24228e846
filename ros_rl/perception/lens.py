"""The camera model: projection of points to pixels and back to rays, with lens distortion."""

from functools import lru_cache

import cv2
import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.frames import Intrinsics


@lru_cache(maxsize=4)
def pixel_rays(intrinsics: Intrinsics) -> Array:
    """Return the point that each pixel sees at a depth of 1: float32 (3, pixels), row-major, in the optical frame."""
    pixels = np.mgrid[: intrinsics.height, : intrinsics.width][::-1].reshape(2, -1).T.astype(np.float64)
    return np.ascontiguousarray(np.vstack([undistort_pixels(pixels, intrinsics).T, np.ones(len(pixels))]), np.float32)


def undistort_pixels(pixels: Array, intrinsics: Intrinsics) -> Array:
    """Undistort (n, 2) pixels, given as (column, row), to normalised image coordinates: x and y at a depth of 1."""
    if intrinsics.is_pinhole:
        return np.asarray((pixels - (intrinsics.cx, intrinsics.cy)) / (intrinsics.fx, intrinsics.fy))
    undistort = cv2.fisheye.undistortPoints if _is_fisheye(intrinsics) else cv2.undistortPoints
    points = np.ascontiguousarray(pixels[:, None], np.float64)
    return np.asarray(undistort(points, _camera_matrix(intrinsics), np.array(intrinsics.distortion))).reshape(-1, 2)


def project_points(points_m: Array, intrinsics: Intrinsics) -> Array:
    """Project (n, 3) points in the optical frame to (n, 2) pixels, as (column, row)."""
    if intrinsics.is_pinhole or not len(points_m):
        return np.asarray(
            points_m[:, :2] / points_m[:, 2:] * (intrinsics.fx, intrinsics.fy) + (intrinsics.cx, intrinsics.cy)
        )
    project = cv2.fisheye.projectPoints if _is_fisheye(intrinsics) else cv2.projectPoints
    points, zero = np.ascontiguousarray(points_m[:, None], np.float64), np.zeros(3)
    return np.asarray(
        project(points, zero, zero, _camera_matrix(intrinsics), np.array(intrinsics.distortion))[0]
    ).reshape(-1, 2)


def _is_fisheye(intrinsics: Intrinsics) -> bool:
    return intrinsics.distortion_model == "equidistant"


def _camera_matrix(intrinsics: Intrinsics) -> Array:
    return np.array([[intrinsics.fx, 0, intrinsics.cx], [0, intrinsics.fy, intrinsics.cy], [0, 0, 1]])
