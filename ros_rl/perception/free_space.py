"""From depth images to an upper bound on everything that stands on the table.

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
from ros_rl.core.heightmap import OCCUPIED_M, Heightmap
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
    """What the cameras may see, but is checked otherwise.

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
    """float32 (cells, 2), row by row."""
    rows, columns = (np.indices(region.shape).reshape(2, -1) + 0.5) * region.resolution_m
    return np.column_stack([region.x_min_m + columns, region.y_min_m + rows]).astype(np.float32)


class _Holes:
    """What each of one camera's holes can be: an object without readings, which stands where its outline begins.

    Attributes:
        farthest_m: For each hole, the range from the camera beyond which it is that object's shadow.
        top_z_m: For each hole, the highest that the object can be.
    """

    def __init__(self, camera: DepthRays, feet_m: Array) -> None:
        self.camera, count = camera, len(camera.is_backdrop)
        self.farthest_m, self.top_z_m = np.full(count, np.inf), np.full(count, NOTHING_Z_M)
        if camera.holes is not None:
            np.minimum.at(self.farthest_m, camera.look_up(feet_m)[2], camera.ranges_m(feet_m) + _OBJECT_DEPTH_M)
        self.farthest_m[camera.is_backdrop] = self.farthest_m[0] = -np.inf

    def may_be_object(self, points_m: Array, numbers: Array) -> Array:
        return np.asarray(self.camera.ranges_m(points_m) < self.farthest_m[numbers])


def map_obstacles(depths: Iterable[View], workspace: Workspace, known: KnownSpace) -> ObstacleMap:
    """Inside the workspace, all unknown space counts. Around it, shadows and space that is out of view do not."""
    cameras, region = [DepthRays(view) for view in depths], obstacle_region(workspace)
    centres_m, table_z_m = pixel_centres_m(region), np.float32(workspace.z_min_m)
    outside_m = _distances_outside_m(workspace)
    inside = outside_m == 0
    seen_z_m = np.max([_highest_z_m(camera, region, inside, known) for camera in cameras], axis=0)
    scanned = inside | (seen_z_m > table_z_m + OCCUPIED_M)
    top_z_m = np.where(scanned, np.where(seen_z_m > NOTHING_Z_M, seen_z_m, table_z_m), np.float32(NOTHING_Z_M))

    feet_m = np.column_stack([centres_m, np.full(len(centres_m), table_z_m + STEP_M)])
    if any(camera.holes is not None for camera in cameras):  # but not the robot's, or those in a keep-out box
        scanned |= (known.robot_z_m[1].reshape(-1) == NOTHING_Z_M) & ~_in_boxes(feet_m.T, known.boxes_m)
    holes = [_Holes(camera, feet_m[scanned]) for camera in cameras]

    # Each column is tested upwards from what was seen in it, until a point is free.
    cells = np.flatnonzero(scanned)
    z_m = np.maximum(seen_z_m[cells], table_z_m)
    blocked_z_m = seen_z_m.copy()  # the highest point of each column that is in view and not free
    left_view = np.zeros(len(centres_m), bool)
    while len(cells):
        z_m = z_m + np.float32(STEP_M)
        points_m = np.column_stack([centres_m[cells], z_m])
        in_view, free, numbers = zip(*(camera.look_up(points_m) for camera in cameras), strict=True)
        in_any_view, free_in_any = np.any(in_view, axis=0), np.any(free, axis=0)
        holed = np.any([each.may_be_object(points_m, at) for each, at in zip(holes, numbers, strict=True)], axis=0)
        # Beside the workspace, a low object at the edge of the view, such as the bin, is not taken for a tall one.
        rising = ~in_any_view & (blocked_z_m[cells] > table_z_m + _TALL_M)
        unknown = ~free_in_any & (inside[cells] | holed | rising)
        for each, at in zip(holes, numbers, strict=True):
            np.maximum.at(each.top_z_m, at[unknown], z_m[unknown])
        # A backdrop that is out of range leaves a column without a bound, but is no sign of anything tall.
        backdrops = [camera.is_backdrop[at] for camera, at in zip(cameras, numbers, strict=True)]
        blocked = unknown & np.any(np.array(in_view) & ~np.array(backdrops), axis=0)
        blocked_z_m[cells[blocked]], left_view[cells] = z_m[blocked], ~in_any_view
        cells, z_m = cells[unknown], z_m[unknown]
        bounded = z_m <= workspace.z_max_m + _SCANNED_ABOVE_M
        top_z_m[cells] = np.where(bounded, z_m + STEP_M, UNBOUNDED_Z_M)
        cells, z_m = cells[bounded], z_m[bounded]

    for each in holes:
        _add_overhangs(top_z_m, each, cameras, region, inside, scanned)
    if known.background and (unbounded := top_z_m == UNBOUNDED_Z_M).any():
        fixtures = unbounded & left_view & _near_fixtures(known.background, region)
        top_z_m[fixtures] = np.maximum(blocked_z_m[fixtures] + STEP_M, workspace.z_max_m)
    # Under the parked arm and around its shoulder, only what is seen counts. More would be the arm itself.
    under_arm = (top_z_m == UNBOUNDED_Z_M) & ~inside & (known.robot_z_m[1].reshape(-1) > NOTHING_Z_M)
    top_z_m[under_arm] = blocked_z_m[under_arm] + STEP_M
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
    """An object without readings may fill its whole outline in the image, at any height that it can stand up to."""
    tops_z_m = np.where(holes.farthest_m > 0, holes.top_z_m, NOTHING_Z_M)
    for z_m in np.arange(region.z_min_m + STEP_M, tops_z_m.max() + STEP_M / 2, STEP_M).tolist():
        points_m, numbers = holes.camera.hole_points_m(tops_z_m > z_m - STEP_M / 2, z_m)
        cells, within = _cells_of(points_m.T, region)
        points_m = points_m[within]
        possible = inside[cells] | (scanned[cells] & holes.may_be_object(points_m, numbers[within]))
        for other in cameras:
            if other is not holes.camera:
                possible &= ~other.look_up(points_m)[1]
        top_z_m[cells[possible]] = np.maximum(top_z_m[cells[possible]], z_m + STEP_M)


def _near_fixtures(background: Heightmap, region: Workspace) -> Array:
    """The cells near a tall part of the empty table, such as a tote's wall."""
    rows, columns = (np.argwhere(background.surface_m > _TALL_M).T + 0.5) * background.workspace.resolution_m
    corner_m = np.array([[background.workspace.x_min_m], [background.workspace.y_min_m]])
    tall = np.zeros(region.shape, np.uint8)
    tall.flat[_cells_of(np.array([columns, rows]) + corner_m, region)[0]] = 1
    return np.asarray(cv2.dilate(tall, np.ones((2 * region.cells(_BESIDE_M) + 1,) * 2, np.uint8)).reshape(-1) > 0)


def _highest_z_m(camera: DepthRays, region: Workspace, inside: Array, known: KnownSpace) -> Array:
    """For each cell, the highest surface that is neither the robot nor in a keep-out box."""
    points_m = camera.surface_points_m()
    cells, within = _cells_of(points_m, region)
    z_m = points_m[2, within]
    raised = np.flatnonzero(z_m > region.z_min_m + OCCUPIED_M)
    low_z_m, high_z_m = known.robot_z_m.reshape(2, -1)[:, cells[raised]]
    ignored = ((z_m[raised] > low_z_m) & (z_m[raised] < high_z_m)) | (z_m[raised] > region.z_max_m + _SEEN_ABOVE_M)
    # Inside the workspace a fixture in a keep-out box stays, or else the space above it would count as unknown.
    ignored |= ~inside[cells[raised]] & _in_boxes(points_m[:, within[raised]], known.boxes_m)
    z_m[raised[ignored]] = NOTHING_Z_M
    highest_z_m = np.full(region.shape[0] * region.shape[1], NOTHING_Z_M, np.float32)
    np.maximum.at(highest_z_m, cells, z_m)
    return highest_z_m


def _cells_of(points_m: Array, region: Workspace) -> tuple[Array, Array]:
    """For (3, n) points: the flat cell of each that lies over the region, and which points those are."""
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
    """For each cell of the obstacle region, how far it lies outside the workspace."""
    centres_m, bounds_m = pixel_centres_m(obstacle_region(workspace)), workspace.bounds_m
    nearest_m = centres_m.clip(*np.array([bounds_m[0:4:2], bounds_m[1:4:2]], np.float32))
    return np.asarray(np.abs(centres_m - nearest_m).max(axis=1))
