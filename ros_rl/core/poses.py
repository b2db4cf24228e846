"""Rigid transforms as 4 x 4 matrices. `a_from_b` maps coordinates in frame b to frame a."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.transform import Rotation

from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError

_RIGID_TOLERANCE = 0.01  # tf2's for quaternions; it also admits matrices typed to three decimals
# A body frame has x forward and z up. An optical frame has z forward and y down.
BODY_FROM_OPTICAL: Array = np.array([[0.0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1]])


def is_body_frame(frame: str) -> bool:
    """Return whether a camera frame's name suggests a body frame (x forward) and not an optical one (z forward).

    The Azure Kinect's optical frames are called links, and are recognised as optical.
    """
    optical = "optical" in frame or frame.endswith(("rgb_camera_link", "depth_camera_link"))
    return frame.endswith(("link", "base", "frame")) and not optical


def pose_from(translation_m: Sequence[float], quaternion_xyzw: Sequence[float]) -> Array:
    """Return the pose of a translation and a unit quaternion. Raise RosRlError if they are not a rigid transform."""
    if not np.isfinite(translation_m).all() or not abs(np.linalg.norm(quaternion_xyzw) - 1) <= _RIGID_TOLERANCE:
        raise RosRlError(
            "The pose is not rigid: it needs a finite translation and a quaternion of length 1. Calibrate again."
        )
    pose = np.eye(4)
    pose[:3, :3] = Rotation.from_quat(quaternion_xyzw).as_matrix()
    pose[:3, 3] = translation_m
    return pose


def pose_from_rpy(translation_m: Sequence[float], rpy_rad: Sequence[float] = (0, 0, 0)) -> Array:
    """Return the pose of a translation and fixed-axis roll, pitch and yaw, as in a URDF origin."""
    return pose_from(translation_m, Rotation.from_euler("xyz", rpy_rad).as_quat())


def pose_difference(a: Array, b: Array) -> tuple[float, float]:
    """Return the distance between two poses in metres, and the angle between them in radians."""
    angle_rad = Rotation.from_matrix(a[:3, :3].T @ b[:3, :3]).magnitude()
    return float(np.linalg.norm(a[:3, 3] - b[:3, 3])), float(angle_rad)


def quaternion_of(pose: Array) -> Array:
    """Return a pose's rotation as a quaternion (x, y, z, w)."""
    return np.asarray(Rotation.from_matrix(pose[:3, :3]).as_quat())


def inverse(pose: Array) -> Array:
    """Return the inverse of a rigid transform: `b_from_a` for `a_from_b`."""
    result = np.eye(4)
    result[:3, :3] = pose[:3, :3].T
    result[:3, 3] = -pose[:3, :3].T @ pose[:3, 3]
    return result


def check_rigid(pose: Array, source: str) -> None:
    """Raise RosRlError if a camera pose is not a rigid transform. `source` names it in the message."""
    rotation = pose[:3, :3]
    if not np.isfinite(pose).all():
        fault = "it holds NaN or an infinity"
    elif not np.allclose(pose[3], [0, 0, 0, 1], atol=1e-6):
        fault = "its last row is not 0 0 0 1, so it may be transposed"
    elif not np.allclose(rotation @ rotation.T, np.eye(3), atol=_RIGID_TOLERANCE):
        fault = "its rotation scales or shears"
    elif np.linalg.det(rotation) < 0:
        fault = "its rotation mirrors"
    else:
        return
    raise RosRlError(f"{source} is not a rigid transform: {fault}. Give the camera's pose in the base frame.")


def look_at_pose(eye_m: Array, target_m: Array, right: Array) -> Array:
    """Return the pose of an optical frame (x right, y down, z forward) at `eye_m` that looks at `target_m`.

    Its x axis is as close as possible to the direction `right`.
    """
    forward = (target_m - eye_m) / np.linalg.norm(target_m - eye_m)
    down = np.cross(forward, right)
    down /= np.linalg.norm(down)
    pose = np.eye(4)
    pose[:3] = np.column_stack([np.cross(down, forward), down, forward, eye_m])
    return pose
