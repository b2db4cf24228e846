"""The simulated arm, gripper and camera, behind the same protocols as the real ones."""

import math

import cv2
import numpy as np

from ros_rl.cell.executor import Executor
from ros_rl.cell.local import LocalCell
from ros_rl.core.arrays import Array
from ros_rl.core.frames import Frame, Intrinsics, View
from ros_rl.core.poses import looking_at
from ros_rl.core.trajectory import Trajectory
from ros_rl.sim.raycast import RayCaster
from ros_rl.sim.scenes import SimScene
from ros_rl.sim.world import World

_LENS = Intrinsics(640, 480, 618.62, 618.62, 320.0, 240.0)
_EDGE_STEP_M, _EDGE_MISSING = 0.01, 0.3  # a depth edge, and the share of its pixels with no reading


class SimArm:
    def __init__(self, world: World) -> None:
        self._world = world

    def joints_rad(self) -> Array:
        return self._world.joints_rad

    def follow(self, trajectory: Trajectory) -> None:
        self._world.command_arm(trajectory)
        self._world.advance(self._world.arm_remaining_s + 0.05)


class SimGripper:
    def __init__(self, world: World) -> None:
        self._world = world

    def gap_m(self) -> float:
        return self._world.gap_m

    def move(self, gap_m: float) -> None:
        world, deadline_s = self._world, self._world.time_s + self._world.settings.robot.timeout_s
        world.command_gripper(gap_m)
        while not (world.gripper_arrived or world.gripper_stalled) and world.time_s < deadline_s:
            world.advance(0.048)


class SimCamera:
    """Looks down at the workspace from the side away from the arm. Depth is noisy, holed and in whole millimetres."""

    def __init__(self, world: World, scene: SimScene) -> None:
        self._world, self._scene = world, scene
        self._caster = RayCaster(_LENS, self._pose())

    @property
    def caster(self) -> RayCaster:
        """For the present scene, which may have moved the camera."""
        if not np.array_equal(pose := self._pose(), self._caster.base_from_camera):
            self._caster = RayCaster(_LENS, pose)
        return self._caster

    def capture(self) -> Frame:
        sim, rng, noise = self._world.settings.sim, self._scene.rng, self._scene.noise_scale
        depth_m, color = self.caster.render(self._world.model, self._world.data)
        edges = cv2.morphologyEx(np.nan_to_num(depth_m), cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) > _EDGE_STEP_M
        chance = rng.random(depth_m.shape, np.float32)
        depth_m += np.float32(sim.depth_noise_m * noise) * rng.standard_normal(depth_m.shape, np.float32)
        depth_m = depth_m.round(3)
        depth_m[(chance < sim.missing_depth * noise) | (edges & (chance < _EDGE_MISSING))] = np.nan
        pose = self.caster.base_from_camera
        return Frame(View(depth_m, _LENS, pose), View(color, _LENS, pose))

    def _pose(self) -> Array:
        sim, workspace = self._world.settings.sim, self._world.settings.workspace
        target_m = np.array([*workspace.centre_m, workspace.z_min_m + 0.03])
        tilt, bearing = math.radians(sim.camera_tilt_deg), math.atan2(target_m[1], target_m[0])
        away = np.array([math.sin(tilt) * math.cos(bearing), math.sin(tilt) * math.sin(bearing), math.cos(tilt)])
        right = np.array([-math.sin(bearing), math.cos(bearing), 0])
        return looking_at(target_m + sim.camera_distance_m * away + self._scene.camera_shift_m, target_m, right)


def simulated_cell(world: World) -> LocalCell:
    scene, settings = SimScene(world), world.settings
    executor = Executor(SimArm(world), SimGripper(world), settings)
    return LocalCell(executor, SimCamera(world, scene), scene, settings.workspace)
