"""What the arm must do next to set its own table. Geometry alone: a policy that is still learning is no help here."""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

import cv2
import numpy as np

from ros_rl.affordance.baselines import heuristic_values
from ros_rl.affordance.grid import Grid, Index, action_at
from ros_rl.affordance.sampling import draw, smooth_q_values
from ros_rl.core.actions import Action, Primitive
from ros_rl.core.arrays import Array
from ros_rl.core.heightmap import OCCUPIED_M, Heightmap
from ros_rl.core.settings import Settings
from ros_rl.execution.clearance import Footprint, ceiling_z_m
from ros_rl.tasks import make_task
from ros_rl.tasks.towers import Tower, find_towers

_APART_EDGES = 2.0  # between the centres of cubes that count as scattered
_ROOM_M, _INSIDE_M = 0.075, 0.06  # about a spot where something is put down, and from it to the workspace's edge
_TOWER_ROOM_M, _MIN_GRIP_M = 0.2, 0.015
_HEAP_RADIUS_M, _HEAP_HEIGHT_M, _OBJECT_REACH_M = 0.09, 0.06, 0.04


class ResetPolicy(ABC):
    """For one reset of a building task. `failures` counts the grasps in a row that came up empty."""

    def __init__(self, settings: Settings, cubes: int, rng: np.random.Generator) -> None:
        self._settings, self._cubes, self._rng = settings, cubes, rng

    @abstractmethod
    def grasp(self, heightmap: Heightmap, failures: int) -> Action | None:
        """None when nothing more is to be moved."""

    @abstractmethod
    def place(self, heightmap: Heightmap) -> Action: ...

    @abstractmethod
    def lacking(self, heightmap: Heightmap) -> str:
        """What an operator must do before a trial can begin; empty if nothing."""

    def _towers(self, heightmap: Heightmap) -> tuple[Tower, ...]:
        return find_towers(heightmap, self._settings.task.block_size_m).all

    def _grasp_among(self, towers: Sequence[Tower], heightmap: Heightmap, failures: int) -> Action:
        """Square to a top cube's faces: the first that leaves the gripper room, and after each failure the next."""
        gap_m, options = self._settings.gripper.open_gap_m, []
        for tower, turn in itertools.product(towers, self._rng.permutation(2)):
            x_m, y_m = tower.centre_m
            action = _action(Primitive.GRASP, heightmap, x_m, y_m, _yaw_rad(tower) + turn * math.pi / 2)
            under = Footprint(heightmap, self._settings, x_m, y_m, action.yaw_rad)
            touches_z_m = max(under.under_fingers_z_m(gap_m, gap_m), under.palm_touches_z_m())
            options.append((touches_z_m > action.z_m - _MIN_GRIP_M, action))
        blocked, action = sorted(options, key=lambda option: option[0])[failures % len(options)]
        return (blocked and any_grasp(heightmap, self._settings, failures, self._rng)) or action


class ScatterReset(ResetPolicy):
    """Takes towers down, and moves cubes away from each other and from the edge. At least one cube moves."""

    _moved = False

    def grasp(self, heightmap: Heightmap, failures: int) -> Action | None:
        found = find_towers(heightmap, self._settings.task.block_size_m)
        towers = found.all
        if towers and towers[0].levels > 1:
            return self._grasp_among(towers[:1], heightmap, failures)
        if heightmap.top_m > 1.2 * found.edge_m:  # one leans on another
            return any_grasp(heightmap, self._settings, failures, self._rng)

        def misplaced(tower: Tower) -> bool:
            nearest_m = min(
                (math.dist(tower.centre_m, each.centre_m) for each in towers if each is not tower), default=1
            )
            return nearest_m < _APART_EDGES * found.edge_m or not tower.whole

        due = [tower for tower in towers if misplaced(tower)] or ([] if self._moved else list(towers))
        return self._grasp_among(sorted(due, key=lambda _: self._rng.random()), heightmap, failures) if due else None

    def place(self, heightmap: Heightmap) -> Action:
        self._moved = True
        return free_place(heightmap, self._rng, _ROOM_M)

    def lacking(self, heightmap: Heightmap) -> str:
        levels = [tower.levels for tower in self._towers(heightmap)]
        if levels == [1] * self._cubes and make_task(self._settings).read(heightmap).progress < 1:
            return ""
        return (
            f"The arm sees {sum(levels)} cubes, and cannot lay out {self._cubes}. Scatter that many in the workspace."
        )


class StackReset(ResetPolicy):
    """Adds to a tower that stands; or begins one where there is most room, so that it neither hides nor blocks."""

    _base_m: tuple[float, float] | None = None

    def grasp(self, heightmap: Heightmap, failures: int) -> Action | None:
        towers = self._towers(heightmap)
        base = self._base(towers)
        others = [tower for tower in towers if tower is not base]
        if base:  # the nearest first, before the tower's shadow hides it
            others.sort(key=lambda tower: math.dist(tower.centre_m, base.centre_m))
        done = not others or (base and base.levels >= self._cubes)
        return None if done else self._grasp_among(others, heightmap, failures)

    def place(self, heightmap: Heightmap) -> Action:
        if base := self._base(self._towers(heightmap)):
            return _action(Primitive.PLACE, heightmap, base.centre_m[0], base.centre_m[1], _yaw_rad(base))
        action = free_place(heightmap, self._rng, _TOWER_ROOM_M)
        self._base_m = action.x_m, action.y_m
        return action

    def lacking(self, heightmap: Heightmap) -> str:
        if [tower.levels for tower in self._towers(heightmap)] == [self._cubes]:
            return ""
        return f"The arm cannot build the stack to be taken apart. Stack {self._cubes} cubes in the workspace."

    def _base(self, towers: tuple[Tower, ...]) -> Tower | None:
        if towers and towers[0].levels > 1:
            return towers[0]
        base_m = self._base_m
        return min(towers, key=lambda tower: math.dist(tower.centre_m, base_m), default=None) if base_m else None


def any_grasp(heightmap: Heightmap, settings: Settings, failures: int, rng: np.random.Generator) -> Action | None:
    """By the heuristic, and more at random with each failure."""
    grid = Grid.of(
        heightmap, make_task(settings.updated({"task.name": "clear", "task.colors": "", "learner.masks": True}))
    )
    mask = grid.masks[Primitive.GRASP]
    scores = smooth_q_values(heuristic_values(grid, grid.masks)[Primitive.GRASP], mask, 1.0)
    cell = draw(scores, mask, 0.02 * failures * float(scores.max(initial=0)), rng)
    return action_at(Index(Primitive.GRASP, *cell), heightmap, 0.0) if cell else None


def free_place(heightmap: Heightmap, rng: np.random.Generator, room_m: float = math.inf) -> Action:
    """Anywhere with that much room about it, or else where there is most."""
    workspace = heightmap.workspace
    free = (ceiling_z_m(heightmap) - heightmap.floor_z_m < OCCUPIED_M).astype(np.uint8)
    inside = cv2.distanceTransform(np.pad(np.ones_like(free), 1), cv2.DIST_L2, 5)[1:-1, 1:-1]
    rooms_m = np.minimum(cv2.distanceTransform(free, cv2.DIST_L2, 5) * workspace.resolution_m, min(room_m, 1.0))
    rooms_m[inside < min(workspace.cells(_INSIDE_M), 0.6 * inside.max())] = -1
    return _place_among(rooms_m >= rooms_m.max(), heightmap, rng)


def heap_place(heightmap: Heightmap, rng: np.random.Generator) -> Action:
    """Near the middle, and on top of what is there unless that is high already."""
    workspace = heightmap.workspace
    reach = 2 * workspace.cells(_OBJECT_REACH_M) + 1
    under_m = np.maximum(cv2.dilate(heightmap.surface_m, np.ones((reach, reach), np.uint8)), _HEAP_HEIGHT_M)
    rows, columns = np.indices(workspace.shape) - np.reshape(workspace.shape, (2, 1, 1)) / 2
    under_m[np.hypot(rows, columns) > workspace.cells(_HEAP_RADIUS_M)] = np.inf
    return _place_among(under_m <= under_m.min(), heightmap, rng)


def _place_among(cells: Array, heightmap: Heightmap, rng: np.random.Generator) -> Action:
    workspace = heightmap.workspace
    row, column = (rng.choice(np.argwhere(cells)) + 0.5) * workspace.resolution_m
    return _action(
        Primitive.PLACE, heightmap, workspace.x_min_m + column, workspace.y_min_m + row, rng.uniform(0, math.pi)
    )


def _yaw_rad(tower: Tower) -> float:
    return math.radians(cv2.minAreaRect(np.column_stack(tower.cells[::-1]).astype(np.float32))[2])


def _action(primitive: Primitive, heightmap: Heightmap, x_m: float, y_m: float, yaw_rad: float) -> Action:
    return Action(primitive, float(x_m), float(y_m), heightmap.surface_z_m(x_m, y_m), float(yaw_rad))
