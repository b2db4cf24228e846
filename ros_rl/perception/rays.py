"""What the rays of one depth image say about points in space: free, hidden, without a reading or out of view."""

from functools import cached_property

import cv2
import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.frames import View
from ros_rl.core.poses import inverse
from ros_rl.perception.lens import pixel_rays, pixels_of

STRIDE = 2  # every other pixel still finds a 5 mm rod at 1 m
_FAR_M = np.float32(100.0)
_NEAREST_M = 0.02
_SMALLEST_HOLE_PX = 40  # about 7 x 7 mm at 0.7 m; smaller patches without readings are dropouts
_HOLE_MARGIN = np.ones((3, 3), np.uint8)
_BACKDROP_SHARE = 0.25  # of the image's width, along its border
_NEIGHBOURS = np.ones((3, 3), np.uint8)


class DepthRays:
    """A depth image whose scattered dropouts and speckles are repaired, and whose remaining holes are numbered.

    Attributes:
        depth_m: (rows, columns), 0 in a hole.
        holes: (rows, columns), the number of the hole that each pixel belongs to, or 0.
        is_backdrop: For each number, whether that hole runs along so much of the image's border that it is taken
            for a floor or a wall that is out of the sensor's range.
    """

    def __init__(self, view: View) -> None:
        self._lens, self._pose = view.intrinsics, view.base_from_camera.astype(np.float32)
        self._camera_from_base = inverse(view.base_from_camera).astype(np.float32)
        missing = ~(view.image > 0)
        depth_m = np.where(missing, _FAR_M, view.image).astype(np.float32, copy=False)
        for _ in range(3):  # the nearest neighbour is taken, so that a repair never frees space
            np.copyto(depth_m, cv2.erode(depth_m, _NEIGHBOURS), where=depth_m == _FAR_M)
        self.depth_m = cv2.medianBlur(depth_m, 3)
        self.holes = _numbered_holes(missing)
        self.is_backdrop = np.zeros(1, bool)
        self.depth_m[self.depth_m == _FAR_M] = 0
        if self.holes is not None:
            self.depth_m[self.holes > 0] = 0
            border = np.concatenate([self.holes[0], self.holes[-1], self.holes[:, 0], self.holes[:, -1]])
            self.is_backdrop = np.bincount(border, minlength=self.holes.max() + 1) > _BACKDROP_SHARE * self._lens.width
            self.is_backdrop[0] = False

    def look_up(self, points_m: Array) -> tuple[Array, Array, Array]:
        """For (n, 3) points in the base frame: whether each is in view, whether it is free, and its hole's number."""
        optical_m = points_m @ self._camera_from_base[:3, :3].T + self._camera_from_base[:3, 3]
        ahead = optical_m[:, 2] > _NEAREST_M
        optical_m[~ahead, 2] = 1
        columns, rows = np.rint(pixels_of(optical_m, self._lens).clip(-1, 1e5)).astype(np.intp).T
        in_view = ahead & (columns >= 0) & (columns < self._lens.width) & (rows >= 0) & (rows < self._lens.height)
        if not self._lens.is_pinhole:  # far outside the image, a distortion polynomial folds back into it
            reach = np.abs(pixel_rays(self._lens)[:2, :: self._lens.width - 1]).max() * 2
            in_view &= np.abs(optical_m[:, :2]).max(axis=1) < reach * optical_m[:, 2]
        pixels = (rows * self._lens.width + columns) * in_view
        free = in_view & (self.depth_m.take(pixels) > optical_m[:, 2])
        return in_view, free, np.zeros(len(pixels), int) if self.holes is None else self.holes.take(pixels) * in_view

    def ranges_m(self, points_m: Array) -> Array:
        """The horizontal distance from the camera to each of (n, 2 or 3) points."""
        return np.asarray(np.linalg.norm(points_m[:, :2] - self._pose[:2, 3], axis=1))

    def surface_points_m(self) -> Array:
        """(3, n) in the base frame: the surfaces that the rays ended on."""
        depth_m = self.depth_m[::STRIDE, ::STRIDE].reshape(-1)
        points_m = self._pose[:3, :3] @ (self._strided_rays * depth_m) + self._pose[:3, 3:]
        return np.asarray(points_m if depth_m.all() else points_m[:, depth_m > 0])

    def hole_points_m(self, wanted: Array, z_m: float) -> tuple[Array, Array]:
        """Where the rays of some holes (a flag for each number) cross the plane at `z_m`: (n, 3), and their holes."""
        assert self.holes is not None
        holes = self.holes[::STRIDE, ::STRIDE].reshape(-1)
        pixels, drop_m = np.flatnonzero(wanted[holes]), z_m - self._pose[2, 3]
        directions = (self._pose[:3, :3] @ self._strided_rays[:, pixels]).T
        crossing = directions[:, 2] * drop_m > 1e-9
        directions = directions[crossing]
        return self._pose[:3, 3] + directions * (drop_m / directions[:, 2:]), holes[pixels[crossing]]

    @cached_property
    def _strided_rays(self) -> Array:
        rays = pixel_rays(self._lens).reshape(3, self._lens.height, self._lens.width)
        return rays[:, ::STRIDE, ::STRIDE].reshape(3, -1)


def _numbered_holes(missing: Array) -> Array | None:
    """Patches without readings that are at least three pixels wide, each grown by a pixel; None if there are none."""
    solid = cv2.morphologyEx(missing.view(np.uint8), cv2.MORPH_OPEN, _NEIGHBOURS)
    if cv2.countNonZero(solid) < _SMALLEST_HOLE_PX:
        return None
    _, numbers, statistics, _ = cv2.connectedComponentsWithStats(solid)
    large = statistics[:, cv2.CC_STAT_AREA] >= _SMALLEST_HOLE_PX
    large[0] = False
    if not large.any():
        return None
    return np.asarray(
        cv2.connectedComponents(cv2.dilate(large.take(np.asarray(numbers, np.int32)).view(np.uint8), _HOLE_MARGIN))[1]
    )
