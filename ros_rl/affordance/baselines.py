"""Hand-written Q-functions: the policies `random` and `heuristic`. They get the same inputs as a network."""

import itertools
import math
from typing import NamedTuple

import cv2
import numpy as np

from ros_rl.affordance.grid import ROTATION_STEP_RAD, ROTATIONS, Grid
from ros_rl.core.actions import Primitive
from ros_rl.core.arrays import Array
from ros_rl.tasks.row import Row
from ros_rl.tasks.square import Square
from ros_rl.tasks.towers import Tower, Towers, find_towers

_FINGER_OFFSET_M = 0.05  # How far to either side of a pixel the height is compared.
_MIN_RISE_M = 0.02  # A smaller height difference is no object.
_BLUR_M = 0.05
_PLACE_ROOM_M = 0.028  # From the middle of a placed cube to anything else.
_PUSH_WEIGHT = 0.1

_SPACING_EDGES = 1.25  # Between the centres of neighbouring cubes: midway between touching and too far apart.
_TARGET_STD_M = 0.004
_ROOM_EDGES = 2.0  # From a placed cube to another cube or the workspace's edge. More room is no better.


class _Target(NamedTuple):
    """A good position for the next cube, with the direction to its neighbour in the structure."""

    position_m: Array
    line: Array
    weight: float


def uniform_values(grid: Grid, masks: Array) -> Array:
    """Return Q-values of zero everywhere, so that the policy draws at random inside the contact masks."""
    return np.zeros((len(Primitive), ROTATIONS, *grid.height_m.shape), np.float32)


def heuristic_values(grid: Grid, masks: Array) -> Array:
    """Return Q-values by VPG's geometric rules: grasp what stands above both sides, and push towards what is higher.

    Grasps spare what the task has built, and keep to what it wants. A place goes on the highest thing for `stack`, on
    the next free position of the structure for `row` and `square`, and otherwise on the free table nearest to what is
    built. Places prefer the rotations that leave the fingers clear.
    """
    height_m, marks, q_values = grid.height_m, grid.marks, uniform_values(grid, masks)
    blur = (2 * round(_BLUR_M / 2 / grid.pixel_m) + 1,) * 2
    takeable = marks > 0 if (marks > 0).any() else marks == 0
    places = np.broadcast_to(_place_values(grid), q_values.shape[1:])
    for rotation in range(ROTATIONS):
        directions_rad = rotation * ROTATION_STEP_RAD, rotation * ROTATION_STEP_RAD + math.pi
        ahead_m, behind_m = (_shifted_height_m(grid, each, _FINGER_OFFSET_M) for each in directions_rad)
        graspable = takeable & (height_m - np.maximum(ahead_m, behind_m) > _MIN_RISE_M)
        # Of two grasps that both fit, the one across the narrower width is square to the faces.
        nearer_m = (_shifted_height_m(grid, each, _FINGER_OFFSET_M * 0.6) for each in directions_rad)
        narrow = 0.75 + 0.25 * (height_m - np.maximum(*nearer_m) > _MIN_RISE_M)
        q_values[Primitive.GRASP, rotation] = cv2.blur(graspable.astype(np.float32), blur) * narrow
        pushable = (ahead_m - height_m > _MIN_RISE_M).astype(np.float32)
        q_values[Primitive.PUSH, rotation] = _PUSH_WEIGHT * cv2.blur(pushable, blur)
        fingers_clear = (np.maximum(ahead_m, behind_m) < height_m + _MIN_RISE_M).astype(np.float32)
        q_values[Primitive.PLACE, rotation] = places[rotation] * cv2.blur(fingers_clear, blur)
    return q_values


def _place_values(grid: Grid) -> Array:
    """Return (rotations, rows, columns), or (rows, columns) if the rule ignores the rotation."""
    if isinstance(grid.task, Row | Square):
        find_targets = _row_targets if isinstance(grid.task, Row) else _square_targets
        found, built_mask = find_towers(grid.heightmap, grid.task.settings.task.block_size_m), grid.reading.built
        built = [tower for tower in found.all if built_mask is not None and built_mask[tower.pixels].any()]
        if (values := _target_values(grid, find_targets(grid, found, built))).any():
            return values
    return _beside(grid, grid.marks < 0) if grid.task.place_reach_m else _on_top(grid, grid.marks < 0)


def _on_top(grid: Grid, built: Array) -> Array:
    target = built if built.any() else grid.height_m > grid.heightmap.top_m - _MIN_RISE_M
    return cv2.GaussianBlur(target.astype(np.float32), (0, 0), _BLUR_M / 4 / grid.pixel_m)


def _beside(grid: Grid, built: Array) -> Array:
    def distance_m(mask: Array) -> Array:
        return cv2.distanceTransform((~mask).astype(np.uint8), cv2.DIST_L2, 5) * np.float32(grid.pixel_m)

    occupied = grid.height_m > _MIN_RISE_M
    room = distance_m(np.pad(occupied, 1, constant_values=True))[1:-1, 1:-1] > _PLACE_ROOM_M
    return np.asarray(room * np.exp(-distance_m(built if built.any() else occupied) / _PLACE_ROOM_M))


def _square_targets(grid: Grid, found: Towers, built: list[Tower]) -> list[_Target]:
    """Cover a cube of the structure that is still one level high. If there is none, start a column beside a face."""
    if len(built) == 2:
        line_m = built[1].centre_m - built[0].centre_m
        return [_Target(tower.centre_m, line_m, 1.0) for tower in built if tower.levels == 1]
    starts = built or [tower for tower in found.all if tower.whole]
    return [_next_to(tower, normal, grid, found) for tower in starts for normal in _face_normals(tower)]


def _row_targets(grid: Grid, found: Towers, built: list[Tower]) -> list[_Target]:
    """Extend the row at either end. If there is none, start one beside a face that has room for all of it."""
    if len(built) < 2:
        starts, count = [tower for tower in found.all if tower.whole], grid.task.settings.task.blocks - 1
        return [_next_to(tower, normal, grid, found, count) for tower in starts for normal in _face_normals(tower)]
    first, last = max(itertools.combinations(built, 2), key=lambda pair: math.dist(*(each.centre_m for each in pair)))
    along = (last.centre_m - first.centre_m) / math.dist(last.centre_m, first.centre_m)
    return [_next_to(last, along, grid, found), _next_to(first, -along, grid, found)]


def _next_to(tower: Tower, direction: Array, grid: Grid, found: Towers, count: int = 1) -> _Target:
    """Return the position beside a tower, weighted by the room for `count` cubes in that direction."""
    positions_m = [tower.centre_m + step * _SPACING_EDGES * found.edge_m * direction for step in range(1, count + 1)]
    others_m = (math.dist(positions_m[0], other.centre_m) for other in found.all if other is not tower)
    room_m = min([*(grid.heightmap.workspace.margin_m(*each) for each in positions_m), *others_m])
    return _Target(positions_m[0], direction, min(room_m / found.edge_m / _ROOM_EDGES, 1.0))


def _target_values(grid: Grid, targets: list[_Target]) -> Array:
    """Return a peak at each target, where the jaws close across its line so that the fingers miss the neighbour."""
    workspace = grid.heightmap.workspace
    rows, columns = (np.indices(grid.height_m.shape) + 0.5) * grid.pixel_m
    x_m, y_m = workspace.x_min_m + columns, workspace.y_min_m + rows
    yaws_rad = np.arange(ROTATIONS)[:, None, None] * ROTATION_STEP_RAD
    values = np.zeros((ROTATIONS, *grid.height_m.shape))
    for target_m, line, weight in targets:
        near = np.exp(-((x_m - target_m[0]) ** 2 + (y_m - target_m[1]) ** 2) / (2 * _TARGET_STD_M**2))
        across = np.sin(yaws_rad - math.atan2(line[1], line[0])) ** 2
        values = np.maximum(values, weight * near * across**4)
    return values


def _face_normals(tower: Tower) -> Array:
    """Return the horizontal unit normals (4, 2) of the top cube's sides."""
    yaw_rad = math.radians(cv2.minAreaRect(np.column_stack(tower.pixels[::-1]).astype(np.float32))[2])
    angles_rad = yaw_rad + np.arange(4) * math.pi / 2
    return np.column_stack([np.cos(angles_rad), np.sin(angles_rad)])


def _shifted_height_m(grid: Grid, direction_rad: float, distance_m: float) -> Array:
    """Return, for each pixel, the height that far away in that direction."""
    distance_px = distance_m / grid.pixel_m
    shift = np.array([[1, 0, -distance_px * math.cos(direction_rad)], [0, 1, -distance_px * math.sin(direction_rad)]])
    return cv2.warpAffine(grid.height_m, shift, grid.height_m.shape[::-1], flags=cv2.INTER_NEAREST)
