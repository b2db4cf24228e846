"""The plane of the table, fitted to a depth image."""

import math
from dataclasses import dataclass

import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.frames import Frame
from ros_rl.core.workspace import Workspace
from ros_rl.perception.projection import points_over_workspace

_INLIER_BANDS_M = (0.03, 0.015, 0.008, 0.006, 0.004, 0.004)  # Of the fit's successive rounds.
_MIN_POINTS = 50


@dataclass(frozen=True)
class TablePlane:
    """The table top in the base frame.

    Attributes:
        z_m: Its height in the middle of the workspace.
        slopes: Its rise along x and along y.
        inlier_fraction: Of the points over the workspace, those that lie on it.
    """

    z_m: float
    slopes: tuple[float, float] = (0.0, 0.0)
    inlier_fraction: float = 1.0

    @property
    def tilt_rad(self) -> float:
        """The angle between the fitted plane and the horizontal."""
        return math.atan(math.hypot(*self.slopes))

    def corners_m(self, workspace: Workspace) -> Array:
        """Return its points (4, 3) under the workspace's corners."""
        xy_m = np.array([(x_m, y_m) for x_m in workspace.bounds_m[:2] for y_m in workspace.bounds_m[2:4]])
        return np.column_stack([xy_m, self.z_m + (xy_m - workspace.centre_m) @ self.slopes])


def fit_table_plane(frame: Frame, workspace: Workspace, stride: int = 4) -> TablePlane:
    """Fit a plane to the table. The inlier band narrows in each round, so that objects on the table do not count."""
    points_m = points_over_workspace(frame.depth, workspace, stride)
    if len(points_m) < _MIN_POINTS:
        raise RosRlError("The workspace is out of view. Check its edges, the camera's pose and the depth scale.")
    terms = np.column_stack([points_m[:, :2] - workspace.centre_m, np.ones(len(points_m))])
    fit = np.array([0, 0, np.quantile(points_m[:, 2], 0.3)])
    for band_m in _INLIER_BANDS_M:
        if (inliers := np.abs(terms @ fit - points_m[:, 2]) < band_m).sum() >= _MIN_POINTS:
            fit = np.linalg.lstsq(terms[inliers], points_m[inliers, 2], rcond=None)[0]
    return TablePlane(float(fit[2]), (float(fit[0]), float(fit[1])), float(inliers.mean()))
