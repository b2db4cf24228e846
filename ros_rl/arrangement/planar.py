"""Planar poses, as arrays (..., 3) of x, y and yaw."""

import numpy as np

from ros_rl.core.arrays import Array


def transform_points(poses: Array, points_m: Array) -> Array:
    """Return points (n, 2), given in the frame of each pose (..., 3), in the poses' parent frame: (..., n, 2)."""
    cos, sin = np.cos(poses[..., 2:]), np.sin(poses[..., 2:])
    x_m, y_m = points_m.T
    return np.stack([poses[..., :1] + cos * x_m - sin * y_m, poses[..., 1:2] + sin * x_m + cos * y_m], axis=-1)


def compose(a_from_b: Array, b_from_c: Array) -> Array:
    """Return `a_from_c`. The two broadcast against each other."""
    (x_m, y_m, yaw_rad), (dx_m, dy_m, turn_rad) = np.moveaxis(a_from_b, -1, 0), np.moveaxis(b_from_c, -1, 0)
    cos, sin = np.cos(yaw_rad), np.sin(yaw_rad)
    return np.stack([x_m + cos * dx_m - sin * dy_m, y_m + sin * dx_m + cos * dy_m, yaw_rad + turn_rad], axis=-1)


def invert(a_from_b: Array) -> Array:
    """Return `b_from_a`."""
    x_m, y_m, yaw_rad = np.moveaxis(a_from_b, -1, 0)
    cos, sin = np.cos(yaw_rad), np.sin(yaw_rad)
    return np.stack([-cos * x_m - sin * y_m, sin * x_m - cos * y_m, -yaw_rad], axis=-1)
