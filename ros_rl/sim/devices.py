"""The simulated arm and gripper, behind the same protocols as the real ones."""

import math
from collections.abc import Callable

import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.errors import ContactError, MotionError
from ros_rl.core.streaming import PERIOD_S, has_caught_up
from ros_rl.core.trajectory import SETTLED_RAD_S, Trajectory
from ros_rl.execution.executor import Executor
from ros_rl.execution.local_workcell import LocalWorkcell
from ros_rl.sim.camera import SimCamera
from ros_rl.sim.scene_files import SceneFile
from ros_rl.sim.scenes import SimScene
from ros_rl.sim.world import World
from ros_rl.store.heightmap_file import read_background

_LOOK_S = 0.02  # between two readings of the force, which stands for the delay of a real force stop


class SimArm:
    def __init__(self, world: World) -> None:
        self._world, self._tare_n = world, np.zeros(3)

    def tare(self) -> None:
        self._tare_n = self._world.tool_force_n

    def joints_rad(self) -> Array:
        return self._world.joints_rad

    def follow(self, trajectory: Trajectory, force_limit_n: float = 0.0) -> None:
        world, lags = self._world, bool(self._world.kinematics.lag_s)
        world.guarded = force_limit_n > 0
        # An arm that lags would cut the corners, so it is waited for at each.
        for leg in trajectory.legs() if lags else [trajectory]:
            world.command_arm(leg)
            deadline_s = world.time_s + leg.duration_s + world.settings.robot.timeout_s
            world.advance(0.0 if force_limit_n else world.arm_remaining_s)
            while world.arm_remaining_s > 0 or (lags and not self._settled() and world.time_s < deadline_s):
                self._feel(force_limit_n)
        world.advance(0.05)

    def open_stream(self, force_limit_n: float) -> Callable[[Trajectory], None]:
        world, lags = self._world, bool(self._world.kinematics.lag_s)

        def send(step: Trajectory) -> None:
            world.guarded = force_limit_n > 0
            world.command_arm(step.without_start(), blend=True)
            for look in range(1, round(world.settings.robot.timeout_s / _LOOK_S) + 1):
                self._feel(force_limit_n)
                if look >= round(PERIOD_S / _LOOK_S) and has_caught_up(world.joints_rad, step.positions_rad[-1], lags):
                    return
            raise MotionError("The arm does not follow its steps. Check what holds it.")

        return send

    def _feel(self, force_limit_n: float) -> None:
        world = self._world
        world.advance(_LOOK_S)
        if 0 < force_limit_n < (force_n := math.dist(world.tool_force_n, self._tare_n)):
            world.hold_arm()
            world.advance(_LOOK_S)
            raise ContactError.at(force_n, force_limit_n)

    def _settled(self) -> bool:
        return bool(np.abs(self._world.joint_speeds_rad_s).max() < SETTLED_RAD_S)


class SimGripper:
    def __init__(self, world: World) -> None:
        self._world = world

    def gap_m(self) -> float:
        return self._world.gap_m

    def move(self, gap_m: float) -> None:
        world, deadline_s = self._world, self._world.time_s + self._world.settings.robot.timeout_s
        world.command_gripper(gap_m)
        world.working_fingers = True
        while not (world.gripper_arrived or world.gripper_stalled) and world.time_s < deadline_s:
            world.advance(0.048)
        world.working_fingers = False


def simulated_cell(world: World, scenes: list[SceneFile] | None = None) -> LocalWorkcell:
    """`scenes` stands in for the files of `sim.scenes`, on a machine that does not have them."""
    scene, settings = SimScene(world, scenes), world.settings
    executor = Executor(SimArm(world), SimGripper(world), settings)
    cameras = {camera.key: SimCamera(world, scene, camera) for camera in settings.cameras}
    if settings.reset.by != "service":
        scene.set_by_hand()
    return LocalWorkcell(executor, cameras, scene, settings, read_background(settings))
