"""Obstacle mapping by free-space carving: from depth images to an upper bound on everything on the table.

No camera sees all the space that the arm's links pass through, so the bound rests on one assumption: objects stand on
the table or on each other. A column is therefore occupied from the table up to the first point, above all that was
seen in it, through which a ray passed.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.frames import View
from ros_rl.core.heightmap import MIN_OBJECT_HEIGHT_M, Heightmap
from ros_rl.core.obstacles import NOTHING_Z_M, UNBOUNDED_Z_M, ObstacleMap, obstacle_region
from ros_rl.core.workspace import Workspace
from ros_rl.perception.rays import DepthRays

STEP_M = 0.01  # between the points at which a column is tested
_SCANNED_ABOVE_M = 0.16  # over the workspace's top; a column that is not free by then has no bound
_SEEN_ABOVE_M = 0.6  # over the workspace's top; no link goes higher
_TALL_M = 0.15  # something that leaves the view above this height could overhang the table unseen
_BESIDE_M = 0.06  # such a thing counts as standing on the table up to this far from the workspace
_LEANING_M = 0.05  # and only if the view over the workspace ends less than this much higher
_OBJECT_DEPTH_M = 0.12  # beside the workspace, an object without readings is taken to be no deeper than this
_KEEP_OUT_MARGIN_M = 0.005


@dataclass(frozen=True, eq=False)
class KnownSpace:
    """Geometry that the cameras may see, but that other collision checks already cover.

    Attributes:
        robot_z_m: (2, rows, columns) over the obstacle region: the lowest and highest z of the parked robot.
        boxes_m: The keep-out boxes, each as x min, x max, y min, y max, z min, z max.
        background: The empty table. A tall part of it whose top is out of view counts as high as the workspace.
    """

    robot_z_m: Array
    boxes_m: Sequence[Sequence[float]]
    background: Heightmap | None = None


@lru_cache(maxsize=4)
def pixel_centres_m(region: Workspace) -> Array:
    """Return the (x, y) of each pixel's centre as float32 (pixels, 2), in row-major order. It is cached."""
    rows, columns = (np.indices(region.shape).reshape(2, -1) + 0.5) * region.resolution_m
    return np.column_stack([region.x_min_m + columns, region.y_min_m + rows]).astype(np.float32)


class _Holes:
    """Bounds on the objects that could cause one camera's depth holes. Each stands where its outline begins.

    Attributes:
        farthest_m: For each hole, the range from the camera beyond which it is that object's shadow.
        top_z_m: For each hole, the highest that the object can be.
    """

    def __init__(self, camera: DepthRays, column_bases_m: Array) -> None:
        self.camera = camera
        count = len(camera.is_backdrop)
        self.farthest_m = np.full(count, np.inf)
        self.top_z_m = np.full(count, NOTHING_Z_M)
        if camera.holes is not None:
            ends_m = (camera.ranges_m(column_bases_m) + _OBJECT_DEPTH_M).astype(float)
            np.minimum.at(self.farthest_m, camera.look_up(column_bases_m)[2], ends_m)
        self.farthest_m[camera.is_backdrop] = self.farthest_m[0] = -np.inf

    def may_be_object(self, points_m: Array, hole_ids: Array) -> Array:
        """Return whether each of (n, 3) points is near enough to be inside the object of the hole that it is in."""
        return np.asarray(self.camera.ranges_m(points_m) < self.farthest_m[hole_ids])


def map_obstacles(depths: Iterable[View], workspace: Workspace, known: KnownSpace) -> ObstacleMap:
    """Return an upper bound on the height of the obstacles over and around the workspace.

    Inside the workspace, all unknown space counts as occupied. Around it, shadows and space that is out of view do not.

    Args:
        depths: One depth view from each camera, taken with the arm parked.
        workspace: The map covers its `obstacle_region`.
        known: What is not to be mapped as an obstacle.
    """
    cameras = [DepthRays(view) for view in depths]
    region = obstacle_region(workspace)
    centres_m = pixel_centres_m(region)
    table_z_m = np.float32(workspace.z_min_m)
    outside_m = _distances_outside_m(workspace)
    inside = outside_m == 0
    seen_z_m = np.max([_highest_z_m(camera, region, inside, known) for camera in cameras], axis=0)
    scanned = inside | (seen_z_m > table_z_m + MIN_OBJECT_HEIGHT_M)
    top_z_m = np.where(scanned, np.where(seen_z_m > NOTHING_Z_M, seen_z_m, table_z_m), np.float32(NOTHING_Z_M))

    column_bases_m = np.column_stack([centres_m, np.full(len(centres_m), table_z_m + STEP_M)])
    # A hole may hide an object in any column, except those of the robot and those in a keep-out box.
    if any(camera.holes is not None for camera in cameras):
        scanned |= (known.robot_z_m[1].reshape(-1) == NOTHING_Z_M) & ~_in_boxes(column_bases_m.T, known.boxes_m)
    holes = [_Holes(camera, column_bases_m[scanned]) for camera in cameras]

    # Each column is tested upwards from what was seen in it, until a point is free.
    pixels = np.flatnonzero(scanned)
    z_m = np.maximum(seen_z_m[pixels], table_z_m)
    blocked_z_m = seen_z_m.copy()  # the highest point of each column that is in view and not free
    left_view = np.zeros(len(centres_m), bool)
    while len(pixels):
        z_m = z_m + np.float32(STEP_M)
        points_m = np.column_stack([centres_m[pixels], z_m])
        in_view, free, hole_ids = zip(*(camera.look_up(points_m) for camera in cameras), strict=True)
        in_any_view, free_in_any = np.any(in_view, axis=0), np.any(free, axis=0)
        in_hole = np.any([each.may_be_object(points_m, ids) for each, ids in zip(holes, hole_ids, strict=True)], axis=0)
        # Beside the workspace, a low object at the edge of the view, such as the bin, is not taken for a tall one.
        rising = ~in_any_view & (blocked_z_m[pixels] > table_z_m + _TALL_M)
        unknown = ~free_in_any & (inside[pixels] | in_hole | rising)
        for each, ids in zip(holes, hole_ids, strict=True):
            np.maximum.at(each.top_z_m, ids[unknown], z_m[unknown].astype(float))  # It is slow on mixed types.
        # A backdrop that is out of range leaves a column without a bound, but is no sign of anything tall.
        backdrops = [camera.is_backdrop[ids] for camera, ids in zip(cameras, hole_ids, strict=True)]
        blocked = unknown & np.any(np.array(in_view) & ~np.array(backdrops), axis=0)
        blocked_z_m[pixels[blocked]], left_view[pixels] = z_m[blocked], ~in_any_view
        pixels, z_m = pixels[unknown], z_m[unknown]
        bounded = z_m <= workspace.z_max_m + _SCANNED_ABOVE_M
        top_z_m[pixels] = np.where(bounded, z_m + STEP_M, UNBOUNDED_Z_M)
        pixels, z_m = pixels[bounded], z_m[bounded]

    for each in holes:
        _add_overhangs(top_z_m, each, cameras, region, inside, scanned)
    if known.background and (unbounded := top_z_m == UNBOUNDED_Z_M).any():
        fixtures = unbounded & left_view & _near_fixtures(known.background, region)
        top_z_m[fixtures] = np.maximum(blocked_z_m[fixtures] + STEP_M, workspace.z_max_m)
    # Under the parked arm and around its shoulder, only what is seen counts. More would be the arm itself.
    under_arm = (top_z_m == UNBOUNDED_Z_M) & ~inside & (known.robot_z_m[1].reshape(-1) > NOTHING_Z_M)
    top_z_m[under_arm] = blocked_z_m[under_arm] + STEP_M
    # Report something tall whose top is out of view, if it stands in or beside the workspace.
    open_top = (top_z_m == UNBOUNDED_Z_M) & left_view & (blocked_z_m > table_z_m + _TALL_M) & (outside_m <= _BESIDE_M)
    if len(beside := np.flatnonzero(open_top & ~inside)):  # unless it is seen not to lean over the workspace's edge
        edges_m = centres_m[beside].clip(workspace.bounds_m[0:4:2], workspace.bounds_m[1:4:2])
        over_edges_m = np.column_stack([edges_m, blocked_z_m[beside] + _LEANING_M])
        open_top[beside] = ~np.any([camera.look_up(over_edges_m)[0] for camera in cameras], axis=0)
    highest = np.where(open_top, blocked_z_m, NOTHING_Z_M).argmax()
    return ObstacleMap(top_z_m.reshape(region.shape), tuple(centres_m[highest].tolist()) if open_top.any() else ())


def _add_overhangs(
    top_z_m: Array, holes: _Holes, cameras: Sequence[DepthRays], region: Workspace, inside: Array, scanned: Array
) -> None:
    """Raise `top_z_m` in place: an object without readings may fill its whole outline, up to its height bound."""
    tops_z_m = np.where(holes.farthest_m > 0, holes.top_z_m, NOTHING_Z_M)
    for z_m in np.arange(region.z_min_m + STEP_M, tops_z_m.max() + STEP_M / 2, STEP_M).tolist():
        points_m, hole_ids = holes.camera.hole_points_m(tops_z_m > z_m - STEP_M / 2, z_m)
        pixels, within = _flat_pixels(points_m.T, region)
        points_m = points_m[within]
        possible = inside[pixels] | (scanned[pixels] & holes.may_be_object(points_m, hole_ids[within]))
        for other in cameras:
            if other is not holes.camera:
                possible &= ~other.look_up(points_m)[1]
        top_z_m[pixels[possible]] = np.maximum(top_z_m[pixels[possible]], z_m + STEP_M)


def _near_fixtures(background: Heightmap, region: Workspace) -> Array:
    """Return a flat mask of the pixels near a tall part of the empty table, such as a tote's wall."""
    rows, columns = (np.argwhere(background.surface_m > _TALL_M).T + 0.5) * background.workspace.resolution_m
    corner_m = np.array([[background.workspace.x_min_m], [background.workspace.y_min_m]])
    tall = np.zeros(region.shape, np.uint8)
    tall.flat[_flat_pixels(np.array([columns, rows]) + corner_m, region)[0]] = 1
    return np.asarray(cv2.dilate(tall, np.ones((2 * region.to_pixels(_BESIDE_M) + 1,) * 2, np.uint8)).reshape(-1) > 0)


def _highest_z_m(camera: DepthRays, region: Workspace, inside: Array, known: KnownSpace) -> Array:
    """Return, for each pixel, the highest surface that is neither the robot nor in a keep-out box."""
    points_m = camera.surface_points_m()
    pixels, within = _flat_pixels(points_m, region)
    z_m = points_m[2, within]
    raised = np.flatnonzero(z_m > region.z_min_m + MIN_OBJECT_HEIGHT_M)
    low_z_m, high_z_m = known.robot_z_m.reshape(2, -1)[:, pixels[raised]]
    ignored = ((z_m[raised] > low_z_m) & (z_m[raised] < high_z_m)) | (z_m[raised] > region.z_max_m + _SEEN_ABOVE_M)
    # Inside the workspace a fixture in a keep-out box stays, or else the space above it would count as unknown.
    ignored |= ~inside[pixels[raised]] & _in_boxes(points_m[:, within[raised]], known.boxes_m)
    z_m[raised[ignored]] = NOTHING_Z_M
    highest_z_m = np.full(region.shape[0] * region.shape[1], NOTHING_Z_M, np.float32)
    np.maximum.at(highest_z_m, pixels, z_m)
    return highest_z_m


def _flat_pixels(points_m: Array, region: Workspace) -> tuple[Array, Array]:
    """Return the flat pixel index of each of (3, n) points that lies over the region, and those points' indices."""
    rows, columns = region.shape
    column = (points_m[0] - np.float32(region.x_min_m)) / np.float32(region.resolution_m)
    row = (points_m[1] - np.float32(region.y_min_m)) / np.float32(region.resolution_m)
    within = np.flatnonzero((column >= 0) & (column < columns) & (row >= 0) & (row < rows))
    return row[within].astype(np.intp) * columns + column[within].astype(np.intp), within


def _in_boxes(points_m: Array, boxes_m: Sequence[Sequence[float]]) -> Array:
    inside = np.zeros(points_m.shape[1], bool)
    for box in np.reshape(boxes_m, (-1, 3, 2)):
        inside |= ((points_m > box[:, :1] - _KEEP_OUT_MARGIN_M) & (points_m < box[:, 1:] + _KEEP_OUT_MARGIN_M)).all(0)
    return inside


@lru_cache(maxsize=4)
def _distances_outside_m(workspace: Workspace) -> Array:
    """Return how far each pixel of the obstacle region lies outside the workspace."""
    centres_m, bounds_m = pixel_centres_m(obstacle_region(workspace)), workspace.bounds_m
    nearest_m = centres_m.clip(*np.array([bounds_m[0:4:2], bounds_m[1:4:2]], np.float32))
    return np.asarray(np.abs(centres_m - nearest_m).max(axis=1))
