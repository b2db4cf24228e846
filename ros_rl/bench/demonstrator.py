"""A scripted stand-in for a user who demonstrates a building task by clicking."""

import math

import numpy as np
from scipy.spatial.transform import Rotation

from ros_rl.core.actions import Action, Observation, Primitive
from ros_rl.core.arrays import Array
from ros_rl.sim.world import World

_GAP_M = 0.011  # Between cubes that are placed side by side.
_CLICK_NOISE_M = 0.001
_CLICK_NOISE_RAD = 0.03
_UNSTACK_SPACING_M = 0.08
_FINGER_OFFSET_M = 0.045  # From the TCP to an open finger.


class ScriptedDemonstrator:
    """A policy for the four building tasks that reads the simulator's true poses.

    It aims at a cube's centre, square to its faces, with a little noise. It plans at the start of a trial, and gives
    up on any failure.
    """

    def __init__(self, world: World) -> None:
        self._world = world
        self._rng = np.random.default_rng(world.settings.run.seed)
        self._moves: list[tuple[int, Array, float]] = []  # A cube, its goal's x and y, and the gripper's yaw there.

    def choose(self, observation: Observation, explore: bool = False) -> Action | None:
        """Return the plan's next grasp or place, or None if the plan has ended or failed."""
        step, failures = observation.step, observation.failures
        if step == 0:
            self._moves = self._plan()
        if failures or step >= 2 * len(self._moves) or observation.holding != step % 2:
            return None
        cube, target_m, yaw_rad = self._moves[step // 2]
        if not observation.holding:
            target_m = self._world.block_positions_m[cube, :2]
            yaw_rad = max(self._face_yaws_rad(cube), key=lambda yaw: self._finger_clearance_m(target_m, yaw, cube))
        x_m, y_m = target_m + self._rng.normal(0, _CLICK_NOISE_M, 2)
        primitive = Primitive.PLACE if observation.holding else Primitive.GRASP
        z_m = observation.heightmap.surface_z_m(x_m, y_m)
        return Action(primitive, x_m, y_m, z_m, yaw_rad + self._rng.normal(0, _CLICK_NOISE_RAD))

    def _plan(self) -> list[tuple[int, Array, float]]:
        world, task = self._world, self._world.settings.task.name
        positions_m = world.block_positions_m[:, :2]
        count = len(positions_m)
        pitch_m = 2 * world.blocks[0].shape[0].dimensions_m[0] + _GAP_M
        if task == "unstack":
            occupied_m = [positions_m[0]]
            while len(occupied_m) < count:
                goal_m = world.settings.workspace.centre_m + self._rng.uniform(-0.17, 0.17, 2)
                distance_m = min(math.dist(goal_m, other_m) for other_m in occupied_m)
                if _UNSTACK_SPACING_M < distance_m < _UNSTACK_SPACING_M + 0.01:
                    occupied_m.append(goal_m)
            return [(count - index, goal_m, 0.0) for index, goal_m in enumerate(occupied_m) if index]

        def row_from_m(base: int, yaw_rad: float) -> Array:
            return np.asarray(positions_m[base] + np.outer(pitch_m * np.arange(1, count), _direction(yaw_rad)))

        def row_clearance_m(option: tuple[int, float]) -> float:
            others_m, row_m = np.delete(positions_m, option[0], axis=0), row_from_m(*option)
            distance_m = np.linalg.norm(row_m[:, None] - others_m, axis=2).min()
            return float(min(distance_m, *(world.settings.workspace.margin_m(*each) + 0.03 for each in row_m)))

        options = ((cube, yaw) for cube in range(count) for yaw in self._face_yaws_rad(cube))
        base, yaw_rad = max(options, key=row_clearance_m)
        beside_m = row_from_m(base, yaw_rad)
        goals_m = {
            "stack": [positions_m[base]] * len(beside_m),
            "row": list(beside_m),
            "square": [beside_m[0], positions_m[base], beside_m[0]],
        }
        cubes = [cube for cube in range(count) if cube != base]
        return [(cube, goal_m, yaw_rad + math.pi / 2) for cube, goal_m in zip(cubes, goals_m[task], strict=True)]

    def _face_yaws_rad(self, cube: int) -> list[float]:
        w, x, y, z = self._world.data.xquat[cube - len(self._world.blocks)]
        yaw_rad = Rotation.from_quat([x, y, z, w]).as_euler("zyx")[0]
        return [yaw_rad + quarter * math.pi / 2 for quarter in range(4)]

    def _finger_clearance_m(self, target_m: Array, yaw_rad: float, cube: int) -> float:
        others_m = np.delete(self._world.block_positions_m[:, :2], cube, axis=0)
        fingers_m = [target_m + offset_m * _direction(yaw_rad) for offset_m in (-_FINGER_OFFSET_M, _FINGER_OFFSET_M)]
        return min(math.dist(finger_m, other_m) for finger_m in fingers_m for other_m in others_m)


def _direction(yaw_rad: float) -> Array:
    return np.array([math.cos(yaw_rad), math.sin(yaw_rad)])
