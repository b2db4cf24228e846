"""Detects equal cubes, alone or stacked, in a heightmap. Constants that end in _EDGES are in edge lengths."""

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.heightmap import MIN_OBJECT_HEIGHT_M, Heightmap

_LEVEL_TOLERANCE_EDGES = 0.15  # A top that is further from a whole level belongs to a cube that leans.
_MIN_EDGE_M = 0.02
_MAX_CUBES = 64
_MIN_FACE_FRACTION = 0.3
_WHOLE_MARGIN_EDGES = 0.6  # With its centre nearer to the workspace's edge, a cube may be cut off.
_LEDGE_REACH_EDGES = 0.7  # This near to a higher top, a lower face is a ledge of the cube that supports it.


@dataclass(frozen=True, eq=False)
class Tower:
    """One cube, or several on each other, detected by the top face.

    Attributes:
        centre_m: The face's x and y in the workspace's frame.
        levels: The number of cubes.
        visible_fraction: How much of the face is seen. A taller neighbour may hide the rest.
        whole: False if the workspace's edge cuts it, so that its centre is not known.
        pixels: The face's rows and columns in the heightmap.
    """

    centre_m: Array
    levels: int
    visible_fraction: float
    whole: bool
    pixels: tuple[Array, Array]


@dataclass(frozen=True, eq=False)
class Towers:
    """All towers in a heightmap, and their cubes' edge length."""

    edge_m: float
    all: tuple[Tower, ...]  # Tallest first, then by x, so that a tie falls the same way in every frame.


@lru_cache(maxsize=4)  # Scoring, acting and learning each ask about the same few heightmaps.
def find_towers(heightmap: Heightmap, edge_m: float = 0.0) -> Towers:
    """Return the towers in a heightmap. An `edge_m` of 0 is measured, so that every threshold fits any size of cube."""
    edge_m = edge_m or max(_measured_edge_m(heightmap), _MIN_EDGE_M)
    cubes = (
        np.count_nonzero(heightmap.surface_m > MIN_OBJECT_HEIGHT_M) * (heightmap.workspace.resolution_m / edge_m) ** 2
    )
    if cubes > _MAX_CUBES:
        raise RosRlError(
            f"What stands on the table covers as much as {cubes:.0f} cubes, and the limit is {_MAX_CUBES}. If that is "
            "the table itself, put workspace.z_min_m at its top, or subtract a background."
        )
    towers: list[Tower] = []
    for levels in range(round(heightmap.top_m / edge_m), 0, -1):
        towers += sorted(
            _towers_with_levels(levels, heightmap, edge_m, towers), key=lambda tower: float(tower.centre_m[0])
        )
    return Towers(edge_m, tuple(towers))


def top_face_mask(towers: list[Tower], heightmap: Heightmap) -> Array:
    """Return a boolean mask (rows, columns) of the towers' top faces."""
    mask = np.zeros(heightmap.workspace.shape, bool)
    for tower in towers:
        mask[tower.pixels] = True
    return mask


def base_centre_m(tower: Tower, towers: Towers, heightmap: Heightmap) -> Array:
    """Return the x and y of the cube under a tower's top, offset to the side on which it shows as a ledge."""
    if tower.levels == 1:
        return tower.centre_m
    workspace, edge_m = heightmap.workspace, towers.edge_m
    below = (np.abs(heightmap.surface_m / edge_m - (tower.levels - 1)) < _LEVEL_TOLERANCE_EDGES).astype(np.uint8)
    rows, columns = np.nonzero(cv2.morphologyEx(below, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8)))
    corner_m = workspace.x_min_m, workspace.y_min_m
    points_m = (np.column_stack([columns, rows]) + 0.5) * workspace.resolution_m + corner_m
    own = np.hypot(*(points_m - tower.centre_m).T) < edge_m
    for other in (each for each in towers.all if each is not tower):
        own &= np.hypot(*(points_m - other.centre_m).T) > _LEDGE_REACH_EDGES * edge_m
    # In edges, a ledge of width w has an area of w at a distance of (1 + w) / 2.
    moment = (points_m[own] - tower.centre_m).sum(axis=0) * workspace.resolution_m**2 / edge_m**3
    return np.asarray(tower.centre_m + edge_m * 4 * moment / (1 + np.sqrt(1 + 8 * np.hypot(*moment))))


def _measured_edge_m(heightmap: Heightmap) -> float:
    """Estimate the edge from the widest flat face, and refine it by that face's height, a whole number of edges."""
    surface_m, resolution_m = heightmap.surface_m, heightmap.workspace.resolution_m
    slope_m = cv2.morphologyEx(cv2.medianBlur(surface_m, 5), cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    flat = ((surface_m > MIN_OBJECT_HEIGHT_M) & (slope_m < 0.006)).view(np.uint8)
    bordered = cv2.copyMakeBorder(flat, 1, 1, 1, 1, cv2.BORDER_CONSTANT)
    inside = cv2.distanceTransform(bordered, cv2.DIST_L2, 5)[1:-1, 1:-1]
    if not flat.any():
        return 0.05
    middles = inside > 0.7 * inside.max()
    width_m = (2 * float(inside.max()) + 1) * resolution_m
    # Taking each pixel's highest point lifts a noisy surface a little, and the bare table shows by how much.
    bare_m = surface_m[(surface_m < MIN_OBJECT_HEIGHT_M) & np.isfinite(heightmap.height_m)]
    heights_m = surface_m[middles] - (np.median(bare_m[::8]) if bare_m.size else 0)
    return float(np.median(heights_m / np.maximum(np.rint(heights_m / width_m), 1)))


def _towers_with_levels(levels: int, heightmap: Heightmap, edge_m: float, higher: list[Tower]) -> list[Tower]:
    workspace = heightmap.workspace
    corner_m, pixel_m = np.array([workspace.x_min_m, workspace.y_min_m]), workspace.resolution_m
    level = (np.abs(heightmap.surface_m / edge_m - levels) < _LEVEL_TOLERANCE_EDGES).astype(np.uint8)
    for tower in higher:
        column, row = ((tower.centre_m - corner_m) / pixel_m).astype(int).tolist()
        cv2.circle(level, (column, row), workspace.to_pixels(_LEDGE_REACH_EDGES * edge_m), 0, cv2.FILLED)
    side = workspace.to_pixels(0.004) * 2 + 1  # Opening drops the strips that side faces leave.
    count, labels = cv2.connectedComponents(cv2.morphologyEx(level, cv2.MORPH_OPEN, np.ones((side, side), np.uint8)))
    face_pixels = (edge_m / pixel_m + 0.5) ** 2  # A pixel that a face only grazes still takes its height.
    towers, pixels = [], np.flatnonzero(labels > 0)
    for label in range(1, count):
        rows, columns = np.divmod(pixels[labels.take(pixels) == label], labels.shape[1])
        if len(rows) < _MIN_FACE_FRACTION * face_pixels:
            continue
        points_m = corner_m + (np.column_stack([columns, rows]) + 0.5) * pixel_m
        for part in _split(points_m, max(round(len(rows) / face_pixels), 1)):
            visible_fraction = min(float(part.sum()) / face_pixels, 1.0)
            centre_m = points_m[part].mean(axis=0)
            whole = workspace.margin_m(*centre_m) > _WHOLE_MARGIN_EDGES * edge_m
            towers.append(Tower(centre_m, levels, visible_fraction, whole, (rows[part], columns[part])))
    return towers


def _split(points_m: Array, count: int) -> list[Array]:
    """Separate cubes that touch, by k-means from the points that lie farthest apart. Return a mask for each."""

    def distances_m(centres_m: list[Array]) -> Array:
        return np.stack([np.hypot(*(points_m - centre_m).T) for centre_m in centres_m])

    if count == 1:
        return [np.ones(len(points_m), bool)]
    centres_m = [points_m[distances_m([points_m.mean(axis=0)]).argmax()]]
    while len(centres_m) < count:
        centres_m.append(points_m[distances_m(centres_m).min(axis=0).argmax()])
    for _ in range(12):
        nearest = distances_m(centres_m).argmin(axis=0)
        parts = [nearest == index for index in np.unique(nearest)]
        centres_m = [points_m[part].mean(axis=0) for part in parts]
    return parts
