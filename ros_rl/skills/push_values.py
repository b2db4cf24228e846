"""The cost of bringing a pushed object to its goal from any pose, by value iteration on a lattice of poses."""

import math
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import map_coordinates

from ros_rl.arrangement.planar import compose
from ros_rl.core.arrays import Array
from ros_rl.skills.push_scene import PushScene
from ros_rl.skills.push_strokes import TURN_RADIUS_M

YAW_STEP_RAD = math.radians(10)
_YAWS = round(math.tau / YAW_STEP_RAD)
_CELL_M = 0.01
_MAX_CELLS = 3000  # At each yaw. For a long way, the cells are larger.
_DETOUR_M = 0.25  # The lattice reaches this far beyond the object and its goal.
_NO_PLAN_COST = 100.0  # Of a pose from which no strokes lead to the goal.
_COST_PER_M = 20.0  # Of the distance that then remains, or that remains inside the goal's tolerance.
_MAX_SWEEPS = 12
_BLOCKED = np.float32(1e3)


class MotionPrimitives(NamedTuple):
    """n strokes of one kind, each sampled at several points, in the frame that the object has before them.

    Attributes:
        object_poses: (n, samples, 3). The last is where the object ends.
        tool_poses: (n, samples, 3), of the TCP.
        costs: (n,), in strokes.
        gap_m: Between the fingers.
    """

    object_poses: Array
    tool_poses: Array
    costs: Array
    gap_m: float


class CostToGo:
    """The least cost of the collision-free strokes that lead to the goal. The lattice has a node at the goal."""

    def __init__(self, scene: PushScene, primitives: list[MotionPrimitives]) -> None:
        self._goal, bounds_m = scene.goal, scene.workspace.bounds_m
        low_m = np.maximum(np.minimum(scene.pose, scene.goal)[:2] - _DETOUR_M, bounds_m[0:4:2])
        high_m = np.minimum(np.maximum(scene.pose, scene.goal)[:2] + _DETOUR_M, bounds_m[1:4:2])
        self._cell_m = max(_CELL_M, math.sqrt(np.prod(high_m - low_m) / _MAX_CELLS))
        first, last = np.trunc((np.array([low_m, high_m]) - scene.goal[:2]) / self._cell_m)
        self._origin_m = scene.goal[:2] + self._cell_m * first
        turns_rad, y_m, x_m = np.meshgrid(
            YAW_STEP_RAD * np.arange(_YAWS),
            *(self._cell_m * np.arange(first[axis], last[axis] + 1) for axis in (1, 0)),
            indexing="ij",
        )
        poses = scene.goal + np.stack([x_m, y_m, turns_rad], axis=-1)
        distances_m = np.hypot(np.hypot(x_m, y_m), TURN_RADIUS_M * np.minimum(turns_rad, math.tau - turns_rad))
        at_goal = (turns_rad == 0) & (distances_m < 1.1 * _CELL_M)
        self._values = (_NO_PLAN_COST * ~at_goal + _COST_PER_M * distances_m).astype(np.float32)

        object_is_free = scene.room_m(poses, every=2) > scene.allowed_m
        costs = np.concatenate([self._edge_costs(scene, poses, object_is_free, each) for each in primitives])
        ends = np.concatenate([each.object_poses[:, -1] for each in primitives])
        for _ in range(_MAX_SWEEPS):
            before = self._values
            self._values = np.minimum(before, (costs + self._at(before, ends, _BLOCKED)).min(axis=0))
            if np.array_equal(before, self._values):
                break

    def __call__(self, poses: Array) -> Array:
        """Return the cost from each pose (..., 3), interpolated between the nodes."""
        columns, rows = np.moveaxis((poses[..., :2] - self._origin_m) / self._cell_m, -1, 0)
        yaws = (poses[..., 2] - self._goal[2]) / YAW_STEP_RAD % _YAWS
        wrapped = np.concatenate([self._values, self._values[:1]])
        return np.asarray(map_coordinates(wrapped, [yaws, rows, columns], order=1, mode="nearest"))

    def _edge_costs(self, scene: PushScene, poses: Array, object_is_free: Array, strokes: MotionPrimitives) -> Array:
        """Return (strokes, yaws, rows, columns): each stroke's cost from each node, and `_BLOCKED` if it collides."""
        # The gripper is symmetric under a half turn, and every other yaw is enough for it.
        tool_is_free = np.tile(scene.tool_fits(poses[: _YAWS // 2 : 2], strokes.gap_m).repeat(2, axis=0), (2, 1, 1))
        free = np.ones((len(strokes.costs), *object_is_free.shape), bool)
        for sample in range(strokes.object_poses.shape[1]):
            free &= self._at(tool_is_free, strokes.tool_poses[:, sample], False)
            if sample:  # An object may leave a pose that is too near to another.
                free &= self._at(object_is_free, strokes.object_poses[:, sample], False)
        return np.where(free, strokes.costs.astype(np.float32)[:, None, None, None], _BLOCKED)

    def _at(self, volume: Array, offsets: Array, outside: float | np.float32) -> Array:
        """Return (offsets, yaws, rows, columns): a volume's values at poses (n, 3) that are relative to each node."""
        nodes = np.outer(self._goal[2] + YAW_STEP_RAD * np.arange(_YAWS), (0, 0, 1))
        moved = compose(nodes, offsets[:, None]) - (0, 0, self._goal[2])
        columns, rows, yaws = np.moveaxis(
            np.rint(moved / (self._cell_m, self._cell_m, YAW_STEP_RAD)).astype(int), -1, 0
        )
        reach = int(np.abs([columns, rows]).max())
        padded = np.pad(volume, ((0, 0), (reach, reach), (reach, reach)), constant_values=outside)
        windows = sliding_window_view(padded, volume.shape[1:], axis=(1, 2))
        return np.asarray(windows[yaws % _YAWS, rows + reach, columns + reach])
