"""Scripted policies with which the arm resets its own scene.

They use geometry alone, because a policy that is still learning cannot be relied on.
"""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

import cv2
import numpy as np

from ros_rl.affordance.baselines import heuristic_values
from ros_rl.affordance.grid import ActionIndex, Grid, action_at
from ros_rl.affordance.priors import smooth_q_values
from ros_rl.affordance.sampling import sample_action
from ros_rl.core.actions import Action, Primitive
from ros_rl.core.arrays import Array
from ros_rl.core.heightmap import MIN_OBJECT_HEIGHT_M, Heightmap
from ros_rl.core.settings import Settings
from ros_rl.execution.clearance import Footprint, ceiling_z_m
from ros_rl.tasks import make_task
from ros_rl.tasks.towers import Tower, find_towers

_MIN_SEPARATION_EDGES = 2.0  # Cubes count as scattered when their centres are this many edge lengths apart.
_LEANING_HEIGHT_EDGES = 1.2  # With no tower, anything higher than this is a cube that leans on another.
_CUBE_CLEARANCE_M = 0.075  # Free radius around a cube that is put down.
_TOWER_CLEARANCE_M = 0.2  # Free radius around the base of a new tower.
_EDGE_MARGIN_M = 0.06  # From a place to the edge of the workspace.
_MIN_GRIP_DEPTH_M = 0.015  # A grasp counts as blocked if the fingers cannot reach this far below the top face.
_HEAP_RADIUS_M = 0.09
_HEAP_HEIGHT_M = 0.06  # Up to this height, all places on a heap are equally good.
_OBJECT_RADIUS_M = 0.04  # How far a held object may reach from the tool's axis.
_TEMPERATURE_PER_FAILURE = 0.02  # As a fraction of the best score.


class ResetPolicy(ABC):
    """Chooses the grasps and places of one reset of a building task with `cubes` cubes."""

    def __init__(self, settings: Settings, cubes: int, rng: np.random.Generator) -> None:
        self._settings = settings
        self._cubes = cubes
        self._rng = rng

    @abstractmethod
    def grasp(self, heightmap: Heightmap, failures: int) -> Action | None:
        """Return the next grasp, or None if nothing more is to be moved. `failures` counts consecutive misses."""

    @abstractmethod
    def place(self, heightmap: Heightmap) -> Action:
        """Return where to put the cube that the gripper holds."""

    @abstractmethod
    def operator_request(self, heightmap: Heightmap) -> str:
        """Return what an operator must do before a trial can begin; empty if nothing."""

    def _towers(self, heightmap: Heightmap) -> tuple[Tower, ...]:
        return find_towers(heightmap, self._settings.task.block_size_m).all

    def _grasp_among(self, towers: Sequence[Tower], heightmap: Heightmap, failures: int) -> Action:
        """Return a grasp square to a top cube's faces: the first with clearance, and after each failure the next."""
        gap_m = self._settings.gripper.open_gap_m
        options = []
        for tower, quarter_turns in itertools.product(towers, self._rng.permutation(2)):
            x_m, y_m = tower.centre_m
            action = _action(Primitive.GRASP, heightmap, x_m, y_m, _yaw_rad(tower) + quarter_turns * math.pi / 2)
            footprint = Footprint(heightmap, self._settings, x_m, y_m, action.yaw_rad)
            contact_z_m = max(footprint.under_fingers_z_m(gap_m, gap_m), footprint.palm_touches_z_m())
            options.append((contact_z_m > action.z_m - _MIN_GRIP_DEPTH_M, action))
        blocked, action = sorted(options, key=lambda option: option[0])[failures % len(options)]
        return (blocked and heuristic_grasp(heightmap, self._settings, failures, self._rng)) or action


class ScatterReset(ResetPolicy):
    """Takes towers down, and moves cubes away from each other and from the edge. At least one cube moves."""

    _moved = False

    def grasp(self, heightmap: Heightmap, failures: int) -> Action | None:
        """Grasp the top of a tower, then a leaning cube, then one that is crowded or only partly seen."""
        found = find_towers(heightmap, self._settings.task.block_size_m)
        towers = found.all
        if towers and towers[0].levels > 1:
            return self._grasp_among(towers[:1], heightmap, failures)
        if heightmap.top_m > _LEANING_HEIGHT_EDGES * found.edge_m:
            return heuristic_grasp(heightmap, self._settings, failures, self._rng)

        def misplaced(tower: Tower) -> bool:
            nearest_m = min(
                (math.dist(tower.centre_m, each.centre_m) for each in towers if each is not tower), default=1
            )
            return nearest_m < _MIN_SEPARATION_EDGES * found.edge_m or not tower.whole

        to_move = [tower for tower in towers if misplaced(tower)]
        if not to_move and not self._moved:
            to_move = list(towers)
        if not to_move:
            return None
        return self._grasp_among(sorted(to_move, key=lambda _: self._rng.random()), heightmap, failures)

    def place(self, heightmap: Heightmap) -> Action:
        """Place the cube at a random spot with clearance around it."""
        self._moved = True
        return place_in_free_space(heightmap, self._rng, _CUBE_CLEARANCE_M)

    def operator_request(self, heightmap: Heightmap) -> str:
        """Ask for an operator unless all cubes lie singly and the task is not already complete."""
        levels = [tower.levels for tower in self._towers(heightmap)]
        if levels == [1] * self._cubes and make_task(self._settings).read(heightmap).progress < 1:
            return ""
        return (
            f"The arm sees {sum(levels)} cubes, and cannot lay out {self._cubes}. Scatter that many in the workspace."
        )


class StackReset(ResetPolicy):
    """Builds a tower to unstack: on one that stands, or else where it has most clearance and so hides least."""

    _base_m: tuple[float, float] | None = None

    def grasp(self, heightmap: Heightmap, failures: int) -> Action | None:
        """Grasp the cube nearest to the tower, until the tower is complete."""
        towers = self._towers(heightmap)
        base = self._base(towers)
        others = [tower for tower in towers if tower is not base]
        if base:  # Take the nearest first, before the growing tower occludes it.
            others.sort(key=lambda tower: math.dist(tower.centre_m, base.centre_m))
        done = not others or (base and base.levels >= self._cubes)
        return None if done else self._grasp_among(others, heightmap, failures)

    def place(self, heightmap: Heightmap) -> Action:
        """Place the cube on the tower, or begin the tower with it."""
        if base := self._base(self._towers(heightmap)):
            return _action(Primitive.PLACE, heightmap, base.centre_m[0], base.centre_m[1], _yaw_rad(base))
        action = place_in_free_space(heightmap, self._rng, _TOWER_CLEARANCE_M)
        self._base_m = action.x_m, action.y_m
        return action

    def operator_request(self, heightmap: Heightmap) -> str:
        """Ask for an operator unless all cubes form one tower."""
        if [tower.levels for tower in self._towers(heightmap)] == [self._cubes]:
            return ""
        return f"The arm cannot build the stack to be taken apart. Stack {self._cubes} cubes in the workspace."

    def _base(self, towers: tuple[Tower, ...]) -> Tower | None:
        if towers and towers[0].levels > 1:
            return towers[0]
        base_m = self._base_m
        return min(towers, key=lambda tower: math.dist(tower.centre_m, base_m), default=None) if base_m else None


def heuristic_grasp(heightmap: Heightmap, settings: Settings, failures: int, rng: np.random.Generator) -> Action | None:
    """Return a grasp by the geometric heuristic, sampled more randomly after each failure; None if there is none."""
    task = make_task(settings.updated({"task.name": "clear", "task.colors": "", "learner.masks": True}))
    grid = Grid.of(heightmap, task)
    mask = grid.masks[Primitive.GRASP]
    scores = smooth_q_values(heuristic_values(grid, grid.masks)[Primitive.GRASP], mask, 1.0)
    pick = sample_action(scores, mask, _TEMPERATURE_PER_FAILURE * failures * float(scores.max(initial=0)), rng)
    return action_at(ActionIndex(Primitive.GRASP, *pick), heightmap, 0.0) if pick else None


def place_in_free_space(heightmap: Heightmap, rng: np.random.Generator, clearance_m: float = math.inf) -> Action:
    """Return a random place with `clearance_m` of free table around it, or else the one with the most."""
    workspace = heightmap.workspace
    free = (ceiling_z_m(heightmap) - heightmap.floor_z_m < MIN_OBJECT_HEIGHT_M).astype(np.uint8)
    edge_distance_px = cv2.distanceTransform(np.pad(np.ones_like(free), 1), cv2.DIST_L2, 5)[1:-1, 1:-1]
    clearances_m = np.minimum(
        cv2.distanceTransform(free, cv2.DIST_L2, 5) * workspace.resolution_m, min(clearance_m, 1.0)
    )
    clearances_m[edge_distance_px < min(workspace.to_pixels(_EDGE_MARGIN_M), 0.6 * edge_distance_px.max())] = -1
    return _place_among(clearances_m >= clearances_m.max(), heightmap, rng)


def place_on_heap(heightmap: Heightmap, rng: np.random.Generator) -> Action:
    """Return a place near the centre of the workspace, on top of the heap except where that is already high."""
    workspace = heightmap.workspace
    kernel_px = 2 * workspace.to_pixels(_OBJECT_RADIUS_M) + 1
    support_m = np.maximum(cv2.dilate(heightmap.surface_m, np.ones((kernel_px, kernel_px), np.uint8)), _HEAP_HEIGHT_M)
    rows, columns = np.indices(workspace.shape) - np.reshape(workspace.shape, (2, 1, 1)) / 2
    support_m[np.hypot(rows, columns) > workspace.to_pixels(_HEAP_RADIUS_M)] = np.inf
    return _place_among(support_m <= support_m.min(), heightmap, rng)


def _place_among(candidates: Array, heightmap: Heightmap, rng: np.random.Generator) -> Action:
    workspace = heightmap.workspace
    row, column = (rng.choice(np.argwhere(candidates)) + 0.5) * workspace.resolution_m
    return _action(
        Primitive.PLACE, heightmap, workspace.x_min_m + column, workspace.y_min_m + row, rng.uniform(0, math.pi)
    )


def _yaw_rad(tower: Tower) -> float:
    return math.radians(cv2.minAreaRect(np.column_stack(tower.pixels[::-1]).astype(np.float32))[2])


def _action(primitive: Primitive, heightmap: Heightmap, x_m: float, y_m: float, yaw_rad: float) -> Action:
    return Action(primitive, float(x_m), float(y_m), heightmap.surface_z_m(x_m, y_m), float(yaw_rad))
