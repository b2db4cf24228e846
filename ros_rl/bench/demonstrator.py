"""Stands in for a user who clicks: on a cube's middle and square to it, a little off. It reads the true poses."""

import math

import numpy as np
from scipy.spatial.transform import Rotation

from ros_rl.core.actions import Action, Observation, Primitive
from ros_rl.core.arrays import Array
from ros_rl.sim.world import World

_GAP_M, _CLICK_M, _CLICK_RAD, _ROOM_M = 0.011, 0.001, 0.03, 0.08


class Demonstrator:
    """A policy for the four building tasks. It plans at a trial's start, and gives up on any failure."""

    def __init__(self, world: World) -> None:
        self._world, self._rng = world, np.random.default_rng(world.settings.run.seed)
        self._moves: list[tuple[int, Array, float]] = []  # a cube, where it goes, and the jaws' yaw there

    def choose(self, observation: Observation, explore: bool = False) -> Action | None:
        step, failures = observation.step, observation.failures
        if step == 0:
            self._moves = self._plan()
        if failures or step >= 2 * len(self._moves) or observation.holding != step % 2:
            return None
        cube, spot_m, yaw_rad = self._moves[step // 2]
        if not observation.holding:
            spot_m = self._world.block_positions_m[cube, :2]
            yaw_rad = max(self._yaws_rad(cube), key=lambda yaw: self._clear_m(spot_m, yaw, cube))
        x_m, y_m = spot_m + self._rng.normal(0, _CLICK_M, 2)
        primitive = Primitive.PLACE if observation.holding else Primitive.GRASP
        z_m = observation.heightmap.surface_z_m(x_m, y_m)
        return Action(primitive, x_m, y_m, z_m, yaw_rad + self._rng.normal(0, _CLICK_RAD))

    def _plan(self) -> list[tuple[int, Array, float]]:
        world, task = self._world, self._world.settings.task.name
        spots_m, pitch_m = world.block_positions_m[:, :2], 2 * world.blocks[0].shape[0].numbers_m[0] + _GAP_M
        if task == "unstack":
            taken_m = [spots_m[0]]
            while len(taken_m) < len(spots_m):
                spot_m = world.settings.workspace.centre_m + self._rng.uniform(-0.17, 0.17, 2)
                apart_m = min(math.dist(spot_m, each) for each in taken_m)
                taken_m += [spot_m] * (_ROOM_M < apart_m < _ROOM_M + 0.01)
            return [(len(spots_m) - at, each, 0.0) for at, each in enumerate(taken_m) if at]

        def line_m(base: int, yaw_rad: float) -> Array:
            return np.asarray(spots_m[base] + np.outer(pitch_m * np.arange(1, len(spots_m)), _along(yaw_rad)))

        def room_m(option: tuple[int, float]) -> float:
            others_m, line = np.delete(spots_m, option[0], axis=0), line_m(*option)
            apart_m = np.linalg.norm(line[:, None] - others_m, axis=2).min()
            return float(min(apart_m, *(world.settings.workspace.margin_m(*each) + 0.03 for each in line)))

        base, yaw_rad = max(((at, yaw) for at in range(len(spots_m)) for yaw in self._yaws_rad(at)), key=room_m)
        beside_m = line_m(base, yaw_rad)
        goals_m = {"stack": [spots_m[base]] * len(beside_m), "row": list(beside_m)}
        goals_m["square"] = [beside_m[0], spots_m[base], beside_m[0]]
        cubes = [at for at in range(len(spots_m)) if at != base]
        return [(cube, goal_m, yaw_rad + math.pi / 2) for cube, goal_m in zip(cubes, goals_m[task], strict=True)]

    def _yaws_rad(self, cube: int) -> list[float]:
        w, x, y, z = self._world.data.xquat[cube - len(self._world.blocks)]
        yaw_rad = Rotation.from_quat([x, y, z, w]).as_euler("zyx")[0]
        return [yaw_rad + quarter * math.pi / 2 for quarter in range(4)]

    def _clear_m(self, spot_m: Array, yaw_rad: float, cube: int) -> float:
        others_m = np.delete(self._world.block_positions_m[:, :2], cube, axis=0)
        return min(math.dist(spot_m + side * _along(yaw_rad), each) for side in (-0.045, 0.045) for each in others_m)


def _along(yaw_rad: float) -> Array:
    return np.array([math.cos(yaw_rad), math.sin(yaw_rad)])
