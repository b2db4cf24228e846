"""Reads an organised sensor_msgs/PointCloud2 as an RGB-D frame."""

from typing import Any

import cv2
import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.frames import Frame, Intrinsics, View, check_image_size

_FLOAT_TYPES = {7: "f4", 8: "f8"}  # By PointField's datatype.
_FITTED_POINTS = 2000
_MIN_POINTS = 100
_MAX_RESIDUAL_PX = 1.0


def read_cloud(cloud: Any, base_from_cloud: Array) -> Frame:
    """Return the depth and colour images that a cloud was made from.

    A cloud has no CameraInfo, so a pinhole camera is fitted to its rays. Its frame must have its origin at the camera,
    and may be the optical one or, as with a ZED or Gazebo, one with x forward.
    """
    points_m, rgb = _points(cloud)
    matrix, optical_from_cloud = _fit_camera(points_m)
    depth_m = points_m @ optical_from_cloud[2].astype(np.float32)
    depth_m[~(np.isfinite(depth_m) & (depth_m > 0))] = np.nan
    intrinsics = Intrinsics(cloud.width, cloud.height, *matrix[[0, 1, 0, 1], [0, 1, 2, 2]].tolist())
    pose = base_from_cloud.copy()
    pose[:3, :3] = pose[:3, :3] @ optical_from_cloud.T
    return Frame(View(depth_m, intrinsics, pose), None if rgb is None else View(rgb, intrinsics, pose))


def _points(cloud: Any) -> tuple[Array, Array | None]:
    """Return the coordinates (rows, columns, 3), and the colours if there are any."""
    if cloud.height < 2:
        raise RosRlError(
            "The point cloud is not organised: it has one row. Have the driver keep the image's order, as RealSense's "
            "pointcloud.ordered_pc does, or use its depth image."
        )
    check_image_size(cloud.width, cloud.height, "The point cloud")
    fields, order = {each.name: each for each in cloud.fields}, ">" if cloud.is_bigendian else "<"

    def column(name: str, dtype: str) -> Array:
        strides = cloud.row_step, cloud.point_step
        return np.ndarray((cloud.height, cloud.width), order + dtype, cloud.data, fields[name].offset, strides)

    try:
        points_m = np.stack([column(axis, _FLOAT_TYPES[fields[axis].datatype]) for axis in "xyz"], 2, dtype=np.float32)
        packed = next((column(name, "u4").astype("<u4") for name in ("rgb", "rgba") if name in fields), None)
    except (KeyError, TypeError, ValueError):
        raise RosRlError("The point cloud lacks float fields x, y and z, or is cut off. Check its driver.") from None
    return points_m, None if packed is None else np.ascontiguousarray(packed[..., None].view(np.uint8)[..., 2::-1])


def _fit_camera(points_m: Array) -> tuple[Array, Array]:
    """Return the camera matrix, and the rotation from the cloud's frame to the optical one."""
    stride = max(int(np.sqrt(points_m[..., 0].size / _FITTED_POINTS)), 1)
    sample_m = points_m[::stride, ::stride].astype(np.float64)
    rows, columns = np.nonzero(np.isfinite(sample_m).all(axis=2) & sample_m.any(axis=2))
    if len(rows) < _MIN_POINTS:
        raise RosRlError("The point cloud holds almost no readings. Check that nothing covers the camera.")
    rays, pixels = sample_m[rows, columns], np.column_stack([columns, rows]) * float(stride)
    # A cyclic shift of the axes makes the one that points forward the last, and keeps the frame right-handed.
    shift = np.roll(np.eye(3), 2 - np.abs(rays.mean(axis=0)).argmax(), axis=0)
    on_plane = (shifted := rays @ shift.T)[:, :2] / shifted[:, 2:]
    homography = cv2.findHomography(on_plane, pixels)[0]
    if homography is not None:
        residuals_px = cv2.perspectiveTransform(on_plane[None], homography)[0] - pixels
        projection = homography @ shift
        _, matrix, rotation, *_ = cv2.RQDecomp3x3(projection * np.sign(np.median(rays @ projection[2])))
        signs = np.sign(np.diag(matrix))
        if np.sqrt(np.square(residuals_px).mean()) < _MAX_RESIDUAL_PX and np.prod(signs) > 0:
            return matrix * signs / abs(matrix[2, 2]), signs[:, None] * rotation
    raise RosRlError(
        "The point cloud's rays do not fit a pinhole camera at the origin of its frame. Publish it in the camera's "
        "own frame, or use the depth image."
    )
