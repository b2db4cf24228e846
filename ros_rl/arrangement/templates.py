"""An object as a heightmap shows it, cut out so that it can be sought and drawn at other poses."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from ros_rl.arrangement.segmentation import CHROMA_TOLERANCE, HEIGHT_TOLERANCE_M, Surface, chroma_difference, disc
from ros_rl.core.arrays import Array
from ros_rl.perception.colors import main_color

BLUR_PX = 0.8  # Of the images that are compared, which makes the comparison smooth in the pose.
_MIN_SCALE_M = 0.003
_EDGE_SCALE = 0.35  # Near a step, heights are compared on this fraction of the step.
_FLAT_FRACTION = 0.75
_MAX_EDGE_POINTS = 340
_MAX_INNER_POINTS = 80


class Samples(NamedTuple):
    """The n points at which a template is compared, in random order. Most are on either side of its edges.

    Attributes:
        points_m: (n, 2), in the template's frame.
        height_m: Above its base.
        scale_m: The difference in height that counts as a mismatch.
        inside: Whether the point is on the object.
        chroma: (n, 2).
        ceiling_m: A reading above this is of something that covers the point, or stands beside it.
        at_shadow: Whether the point is next to unseen pixels, in which the object may go on.
    """

    points_m: Array
    height_m: Array
    scale_m: Array
    inside: Array
    chroma: Array
    ceiling_m: Array
    at_shadow: Array


class Edges(NamedTuple):
    """Points (n, 2) on the upper side of steps, with their heights, downhill directions and chroma."""

    points_m: Array
    height_m: Array
    downhill_rad: Array
    chroma: Array


class Rectangle(NamedTuple):
    """The smallest rectangle around a footprint. Its pose has the x axis along the length."""

    pose: Array
    length_m: float
    width_m: float


@dataclass(frozen=True, eq=False)
class Template:
    """An object's pixels in a surface. Its frame is at their centroid, with the workspace's axes.

    Attributes:
        surface: Where it was seen.
        mask: Its pixels there.
        base_m: The height of what it stands on.
    """

    surface: Surface
    mask: Array
    base_m: float = 0.0

    @cached_property
    def pose(self) -> Array:
        """The pose (x, y, yaw) of the template's frame in the workspace. Its yaw is 0."""
        return np.append(self.surface.points_m(self.mask).mean(axis=0), 0.0)

    @cached_property
    def points_m(self) -> Array:
        """The centres (n, 2) of the object's pixels, in the template's frame."""
        return np.asarray(self.surface.points_m(self.mask) - self.pose[:2])

    @cached_property
    def height_m(self) -> Array:
        """An image of the object's height above its base, which is 0 around the object."""
        return np.asarray(np.maximum(self.surface.height_m - np.float32(self.base_m), 0) * self.mask)

    @cached_property
    def top_m(self) -> float:
        """The height of the object's top above its base."""
        return top_of(self.height_m[self.mask])

    @property
    def area_m2(self) -> float:
        """The object's area, as seen from above."""
        return self.surface.area_m2(self.mask)

    @cached_property
    def radius_m(self) -> float:
        """The root mean square distance of the object's pixels from their centroid."""
        return float(np.sqrt(np.square(self.points_m).sum(axis=1).mean()))

    @cached_property
    def flatness(self) -> float:
        """The fraction of the object's area that is as high as its top."""
        return float(np.mean(self.height_m[self.mask] > self.top_m - HEIGHT_TOLERANCE_M))

    @cached_property
    def hidden(self) -> Array:
        """The unseen pixels into which the object may extend. A flat-topped object has none."""
        if self.flatness > _FLAT_FRACTION:
            return np.zeros_like(self.mask)
        distances_px = cv2.distanceTransform((~self.mask).view(np.uint8), cv2.DIST_L2, 3)
        return np.asarray(
            self.surface.unseen & (distances_px * self.surface.workspace.resolution_m < self.top_m + 0.004)
        )

    @cached_property
    def rectangle(self) -> Rectangle:
        """The object's bounding rectangle, in the template's frame."""
        return bounding_rectangle(self.points_m)

    @cached_property
    def chroma(self) -> Array:
        """The object's colour, as its median fractions of red and of green."""
        return np.asarray(np.median(self.surface.chroma[self.mask], axis=0))

    @cached_property
    def edges(self) -> Edges:
        """The object's edge points, in the template's frame."""
        edges = edges_of(self.surface, self.height_m, self.mask)
        return edges._replace(points_m=edges.points_m - self.pose[:2])

    @cached_property
    def samples(self) -> Samples:
        """The points at which the template is compared with a surface."""
        surface, rng = self.surface, np.random.default_rng(0)
        step_m = cv2.morphologyEx(self.height_m, cv2.MORPH_GRADIENT, disc(2))
        inner = cv2.erode(self.mask.view(np.uint8), disc(2)).view(bool) & (step_m < 2 * HEIGHT_TOLERANCE_M)
        around = cv2.dilate(self.mask.view(np.uint8), disc(2)).view(bool)
        near_edge = around & ~inner & ~self.hidden
        chosen = [
            rng.permutation(np.flatnonzero(pixels))[:count]
            for pixels, count in ((near_edge, _MAX_EDGE_POINTS), (inner, _MAX_INNER_POINTS))
        ]
        rows, columns = at = np.divmod(rng.permutation(np.concatenate(chosen)), self.mask.shape[1])
        workspace = surface.workspace
        corner_m = np.array([workspace.x_min_m, workspace.y_min_m]) - self.pose[:2]
        return Samples(
            ((np.column_stack([columns, rows]) + 0.5) * workspace.resolution_m + corner_m).astype(np.float32),
            cv2.GaussianBlur(self.height_m, (0, 0), BLUR_PX)[at],
            np.maximum(_EDGE_SCALE * step_m[at], np.float32(_MIN_SCALE_M)),
            self.mask[at],
            surface.chroma[at] if self._is_patterned else np.tile(self.chroma, (len(rows), 1)),
            cv2.dilate(self.height_m, disc(3))[at] + np.float32(2 * HEIGHT_TOLERANCE_M),
            cv2.dilate(self.hidden.view(np.uint8), disc(2)).view(bool)[at] & self.mask[at],
        )

    def drawn_at(self, pose: Array, image: Array | None = None) -> Array:
        """Return `height_m`, or another image of its surface, with the object moved to a pose."""
        workspace = self.surface.workspace
        corner_m = np.array([workspace.x_min_m, workspace.y_min_m])
        source, target = ((each[:2] - corner_m) / workspace.resolution_m - 0.5 for each in (self.pose, pose))
        cos, sin = math.cos(pose[2]), math.sin(pose[2])
        rotation = np.array([[cos, -sin], [sin, cos]])
        matrix = np.column_stack([rotation, target - rotation @ source])
        return cv2.warpAffine(
            self.height_m if image is None else image, matrix, self.mask.shape[::-1], flags=cv2.INTER_NEAREST
        )

    def describe(self) -> str:
        """Return words by which a user can find it, such as "red object of 90 x 45 mm, 45 mm high, at (0.5, 0.1) m"."""
        _, length_m, width_m = self.rectangle
        size = f"{length_m * 1000:.0f} x {width_m * 1000:.0f} mm, {self.top_m * 1000:.0f} mm high"
        name = f"{main_color(self.surface.heightmap, self.mask)} object".strip()
        return f"{name} of {size}, at ({self.pose[0]:.3f}, {self.pose[1]:.3f}) m"

    def has_color(self, chroma: Array) -> Array:
        """Return whether some of the object has each of these colours (n, 2). No colour matches any."""
        own = self.samples.chroma[self.samples.inside][: 16 if self._is_patterned else 1, None]
        return np.asarray((chroma_difference(own, chroma) < CHROMA_TOLERANCE).any(axis=0))

    @cached_property
    def _is_patterned(self) -> bool:
        return bool(np.abs(self.surface.chroma[self.mask] - self.chroma).sum(axis=1).mean() > 0.02)


def top_of(heights_m: Array) -> float:
    """Return the greatest of these heights, without the noise."""
    highest_m = heights_m[heights_m > np.quantile(heights_m, 0.98) - HEIGHT_TOLERANCE_M]
    return float(np.median(highest_m))


def bounding_rectangle(points_m: Array) -> Rectangle:
    """Return the smallest rectangle around points (n, 2)."""
    centre_m, (length_m, width_m), angle_deg = cv2.minAreaRect(points_m.astype(np.float32))
    yaw_rad = math.radians(angle_deg + 90 * (width_m > length_m))
    return Rectangle(np.array([*centre_m, yaw_rad]), max(length_m, width_m), min(length_m, width_m))


def edges_of(surface: Surface, height_m: Array, mask: Array) -> Edges:
    """Return the edges of an image of heights, at the pixels of a mask, in the workspace's frame."""
    lowest_m, highest_m = cv2.erode(height_m, disc(1)), cv2.dilate(height_m, disc(1))
    edge = mask & ((lowest_m == 0) | (height_m - lowest_m > 3 * HEIGHT_TOLERANCE_M)) & (height_m > 0)
    smooth_m = cv2.GaussianBlur(np.minimum(height_m, height_m[mask].max(initial=0)), (0, 0), 1.5)
    dx, dy = (cv2.Sobel(smooth_m, -1, *axis)[edge] for axis in ((1, 0), (0, 1)))
    return Edges(surface.points_m(edge), highest_m[edge], np.arctan2(-dy, -dx), surface.chroma[edge])
