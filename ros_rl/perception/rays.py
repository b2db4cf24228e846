"""Classification of points in space by one depth image's rays: free, occluded, without a reading or out of view."""

from functools import cached_property

import cv2
import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.frames import View
from ros_rl.core.poses import inverse
from ros_rl.perception.lens import pixel_rays, project_points

STRIDE = 2  # every other pixel still finds a 5 mm rod at 1 m
_FAR_M = np.float32(100.0)  # stands in for a missing reading while dropouts are filled
_MIN_DEPTH_M = 0.02  # a point at a smaller depth is out of view
_MIN_HOLE_PX = 40  # about 7 x 7 mm at 0.7 m; smaller patches without readings are dropouts
_HOLE_MARGIN = np.ones((3, 3), np.uint8)
_BACKDROP_FRACTION = 0.25  # of the image's width, along its border
_NEIGHBOURS = np.ones((3, 3), np.uint8)


class DepthRays:
    """A depth image whose scattered dropouts and speckles are repaired, and whose remaining holes are labelled.

    Attributes:
        depth_m: (rows, columns), 0 in a hole.
        holes: (rows, columns), the id of the hole that each pixel belongs to, or 0.
        is_backdrop: For each id, whether that hole runs along so much of the image's border that it is taken
            for a floor or a wall that is out of the sensor's range.
    """

    def __init__(self, view: View) -> None:
        self._intrinsics = view.intrinsics
        self._base_from_camera = view.base_from_camera.astype(np.float32)
        self._camera_from_base = inverse(view.base_from_camera).astype(np.float32)
        missing = ~(view.image > 0)
        depth_m = np.where(missing, _FAR_M, view.image).astype(np.float32, copy=False)
        for _ in range(3):  # the nearest neighbour is taken, so that a repair never frees space
            np.copyto(depth_m, cv2.erode(depth_m, _NEIGHBOURS), where=depth_m == _FAR_M)
        self.depth_m = cv2.medianBlur(depth_m, 3)
        self.holes = _label_holes(missing)
        self.is_backdrop = np.zeros(1, bool)
        self.depth_m[self.depth_m == _FAR_M] = 0
        if self.holes is not None:
            self.depth_m[self.holes > 0] = 0
            border = np.concatenate([self.holes[0], self.holes[-1], self.holes[:, 0], self.holes[:, -1]])
            border_px = np.bincount(border, minlength=self.holes.max() + 1)
            self.is_backdrop = border_px > _BACKDROP_FRACTION * self._intrinsics.width
            self.is_backdrop[0] = False

    def look_up(self, points_m: Array) -> tuple[Array, Array, Array]:
        """Return, for (n, 3) points in the base frame, whether each is in view, whether it is free, and its hole id."""
        optical_m = points_m @ self._camera_from_base[:3, :3].T + self._camera_from_base[:3, 3]
        ahead = optical_m[:, 2] > _MIN_DEPTH_M
        optical_m[~ahead, 2] = 1
        columns, rows = np.rint(project_points(optical_m, self._intrinsics).clip(-1, 1e5)).astype(np.intp).T
        width, height = self._intrinsics.width, self._intrinsics.height
        in_view = ahead & (columns >= 0) & (columns < width) & (rows >= 0) & (rows < height)
        if not self._intrinsics.is_pinhole:  # far outside the image, a distortion polynomial folds back into it
            reach = np.abs(pixel_rays(self._intrinsics)[:2, :: width - 1]).max() * 2
            in_view &= np.abs(optical_m[:, :2]).max(axis=1) < reach * optical_m[:, 2]
        pixels = (rows * width + columns) * in_view
        free = in_view & (self.depth_m.take(pixels) > optical_m[:, 2])
        return in_view, free, np.zeros(len(pixels), int) if self.holes is None else self.holes.take(pixels) * in_view

    def ranges_m(self, points_m: Array) -> Array:
        """Return the horizontal distance from the camera to each of (n, 2) or (n, 3) points in the base frame."""
        x_m, y_m = (points_m[:, axis] - self._base_from_camera[axis, 3] for axis in (0, 1))
        return np.asarray(np.sqrt(x_m * x_m + y_m * y_m))

    def surface_points_m(self) -> Array:
        """Return the subsampled point cloud, (3, n) in the base frame."""
        depth_m = self.depth_m[::STRIDE, ::STRIDE].reshape(-1)
        points_m = self._base_from_camera[:3, :3] @ (self._strided_rays * depth_m) + self._base_from_camera[:3, 3:]
        return np.asarray(points_m if depth_m.all() else points_m[:, depth_m > 0])

    def hole_points_m(self, selected: Array, z_m: float) -> tuple[Array, Array]:
        """Return where the rays of some holes cross the plane at `z_m`: (n, 3) points, and each one's hole id.

        `selected` has one flag for each hole id.
        """
        (holes, directions), drop_m = self._hole_rays, z_m - self._base_from_camera[2, 3]
        crossing = np.flatnonzero(selected[holes] & (directions[2] * drop_m > 1e-9))
        directions = directions.take(crossing, axis=1)
        return (self._base_from_camera[:3, 3:] + directions * (drop_m / directions[2])).T, holes[crossing]

    @cached_property
    def _hole_rays(self) -> tuple[Array, Array]:
        """The hole ids (n,) of the subsampled pixels in holes, and their rays (3, n) in the base frame."""
        assert self.holes is not None
        holes = self.holes[::STRIDE, ::STRIDE].reshape(-1)
        pixels = np.flatnonzero(holes)
        return holes[pixels].astype(np.intp), self._base_from_camera[:3, :3] @ self._strided_rays[:, pixels]

    @cached_property
    def _strided_rays(self) -> Array:
        rays = pixel_rays(self._intrinsics).reshape(3, self._intrinsics.height, self._intrinsics.width)
        return rays[:, ::STRIDE, ::STRIDE].reshape(3, -1)


def _label_holes(missing: Array) -> Array | None:
    """Label the patches without readings that are three or more pixels wide, each grown by a pixel; None if none."""
    solid = cv2.morphologyEx(missing.view(np.uint8), cv2.MORPH_OPEN, _NEIGHBOURS)
    if cv2.countNonZero(solid) < _MIN_HOLE_PX:
        return None
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(solid)
    large = statistics[:, cv2.CC_STAT_AREA] >= _MIN_HOLE_PX
    large[0] = False
    if not large.any():
        return None
    return np.asarray(
        cv2.connectedComponents(cv2.dilate(large.take(np.asarray(labels, np.int32)).view(np.uint8), _HOLE_MARGIN))[1]
    )
