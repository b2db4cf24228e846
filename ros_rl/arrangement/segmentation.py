"""Divides a heightmap into objects and their faces, with no knowledge of shapes."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import cv2
import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.heightmap import MIN_OBJECT_HEIGHT_M, Heightmap
from ros_rl.core.workspace import Workspace
from ros_rl.perception.floor import floor_of

HEIGHT_TOLERANCE_M = 0.004  # Two readings of one surface agree to within this.
CHROMA_TOLERANCE = 0.08  # Likewise, for the sum of the differences in the fractions of red and of green.
MIN_AREA_M2 = 0.00008  # A smaller patch is noise.
_MIN_HEIGHT_M = 0.001
_MIN_DENSITY = 0.34  # The fraction of the 5 x 5 pixels around a reading that must have one too.
_GREY_ADDED = 12  # To each channel, out of 255, so that a dark pixel is grey instead of any hue that its noise gives.
_STEP_M = 0.007  # Between pixels that are two apart. A steeper slope divides two faces.
_JOIN_M = 0.008
_NECK_M = 0.01  # A narrower connection is a contact between two objects.


@dataclass(frozen=True, eq=False)
class Surface:
    """The objects in a heightmap, without the table's noise and offset. Arrays are (rows, columns).

    Attributes:
        heightmap: The one that it was made from.
        height_m: Above the table; 0 where there is no object.
        unseen: Where the cameras had no reading, apart from single pixels.
        chroma: (rows, columns, 2), the fractions of red and of green of the nearest object; 0 where it has no colour.
    """

    heightmap: Heightmap
    height_m: Array
    unseen: Array
    chroma: Array

    @property
    def workspace(self) -> Workspace:
        """The heightmap's workspace."""
        return self.heightmap.workspace

    @cached_property
    def raised(self) -> Array:
        """Where there is an object."""
        return np.asarray(self.height_m > 0)

    @cached_property
    def faces(self) -> list[Array]:
        """The masks of the patches of one colour and with no step in height."""
        return split(self, self.raised, at_steps=True)

    def table_z_m(self, point_m: Array) -> float:
        """Return the z of the table under a point, in the workspace's frame."""
        return float(self.heightmap.floor_z_m[self.workspace.pixel_at(*point_m[:2])])

    def area_m2(self, mask: Array) -> float:
        """Return a mask's area."""
        return np.count_nonzero(mask) * self.workspace.resolution_m**2

    def points_m(self, mask: Array) -> Array:
        """Return the (x, y) of a mask's pixels, as (n, 2)."""
        workspace = self.workspace
        pixels = np.column_stack(np.divmod(np.flatnonzero(mask), mask.shape[1])[::-1])
        return np.asarray((pixels + 0.5) * workspace.resolution_m + (workspace.x_min_m, workspace.y_min_m))

    def grown(self, mask: Array, distance_m: float) -> Array:
        """Return a mask dilated by a distance, or eroded by a negative one."""
        kernel = disc(self.workspace.to_pixels(abs(distance_m)))
        return (cv2.dilate if distance_m > 0 else cv2.erode)(mask.view(np.uint8), kernel).view(bool)

    def without_thin_parts(self, mask: Array, width_m: float) -> Array:
        """Return what remains of a mask without all that is narrower than this."""
        return self.grown(self.grown(mask, -width_m / 2), width_m / 2)

    def sample(self, image: Array, points_m: Array, smooth: bool = False) -> Array:
        """Return an image's values at points (m, n, 2), and 0 outside the workspace."""
        workspace = self.workspace
        pixels = ((points_m - (workspace.x_min_m, workspace.y_min_m)) / workspace.resolution_m - 0.5).astype(np.float32)
        return cv2.remap(image, pixels[..., 0], pixels[..., 1], cv2.INTER_LINEAR if smooth else cv2.INTER_NEAREST)


@lru_cache(maxsize=8)
def surface_of(heightmap: Heightmap, use_color: bool = True) -> Surface:
    """Return the objects of a heightmap. Without `use_color`, none has a colour."""
    floor = floor_of(heightmap)
    measured = np.isfinite(heightmap.height_m)
    # Sparse readings are flying pixels along a shadow, or show too little of a face that slopes away from the camera.
    measured &= cv2.blur(measured.astype(np.float32), (5, 5)) > _MIN_DENSITY
    seen = cv2.morphologyEx(measured.view(np.uint8), cv2.MORPH_CLOSE, disc(1)).view(bool)
    dense = replace(heightmap, height_m=np.where(measured, heightmap.height_m, np.float32(np.nan)))
    height_m = (dense.surface_m - floor.level_m).astype(np.float32)
    raised = (floor.raised & (height_m > _MIN_HEIGHT_M)) | (height_m > MIN_OBJECT_HEIGHT_M)
    height_m *= raised
    chroma = np.zeros((*height_m.shape, 2), np.float32)
    # An outline's pixels often have the colour of what is behind them.
    inner = cv2.erode(raised.view(np.uint8), disc(1)).view(bool) & measured
    if use_color and inner.any():
        rgb = heightmap.color[inner].astype(np.float32)
        brightness = rgb.sum(axis=1, keepdims=True)
        fractions = (rgb[:, :2] + _GREY_ADDED) / (brightness + 3 * _GREY_ADDED) * (brightness > 0)
        chroma = cv2.medianBlur(fractions.take(_nearest_index(inner), axis=0), 3)
    return Surface(heightmap, height_m, ~seen & ~raised, chroma)


@lru_cache
def disc(radius_px: int) -> Array:
    """Return a round structuring element. That of radius 1 is a square."""
    offsets = np.arange(-radius_px, radius_px + 1)
    return np.asarray(np.hypot(offsets, offsets[:, None]) <= radius_px + 0.5).astype(np.uint8)


def chroma_difference(a: Array, b: Array) -> Array:
    """Return how much two arrays (..., 2) of chroma differ; 0 where either has no colour."""
    difference = np.abs(a[..., 0] - b[..., 0]) + np.abs(a[..., 1] - b[..., 1])
    return np.asarray(difference * ((a[..., 0] > 0) & (b[..., 0] > 0)))


def components(surface: Surface, mask: Array) -> list[Array]:
    """Return the masks of a mask's connected patches that are large enough to be objects."""
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    areas_m2 = stats[:, cv2.CC_STAT_AREA] * surface.workspace.resolution_m**2
    return [labels == label for label in np.flatnonzero(areas_m2 >= MIN_AREA_M2) if label]


def separate_objects(surface: Surface) -> list[Array]:
    """Return a mask for each group of touching objects. Patches that nearly touch are parts of one thin object."""
    groups = [group & surface.raised for group in components(surface, surface.grown(surface.raised, _JOIN_M / 2))]
    return [group for group in groups if surface.area_m2(group) >= MIN_AREA_M2]


def split(surface: Surface, mask: Array, at_steps: bool = False) -> list[Array]:
    """Divide a mask where its colour changes or where it narrows, and with `at_steps` where its height steps too."""
    inner = mask & (
        cv2.morphologyEx(surface.chroma, cv2.MORPH_GRADIENT, disc(1)) @ np.ones(2, np.float32) < CHROMA_TOLERANCE
    )
    if at_steps:
        inner &= cv2.morphologyEx(surface.height_m, cv2.MORPH_GRADIENT, disc(1)) < _STEP_M
    inner = surface.without_thin_parts(inner, 0.004 if at_steps else _NECK_M + 0.002)
    seeds = cv2.connectedComponents(inner.view(np.uint8), connectivity=4)[1]
    labels = seeds[inner].take(_nearest_index(inner)) if inner.any() else seeds
    parts = []
    for whole in components(surface, mask):
        own = np.unique(seeds[whole & inner])
        parts += [whole & (labels == label) for label in own] if len(own) > 1 else [whole]
    return [part for part in parts if surface.area_m2(part) >= MIN_AREA_M2]


def _nearest_index(mask: Array) -> Array:
    """Return for each pixel the nearest true one's index among the true pixels, in row-major order."""
    labels = cv2.distanceTransformWithLabels((~mask).view(np.uint8), cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL)[1]
    return np.asarray(labels - 1)
