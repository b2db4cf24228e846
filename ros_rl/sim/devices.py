"""The simulated arm and gripper, behind the same protocols as the real ones, and the workcell that they make up."""

import math
from collections.abc import Callable

import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.errors import ContactError, MotionError
from ros_rl.core.protocols import Monitor
from ros_rl.core.streaming import STEP_PERIOD_S, has_caught_up
from ros_rl.core.trajectory import SETTLED_RAD_S, Trajectory
from ros_rl.execution.executor import Executor
from ros_rl.execution.local_workcell import LocalWorkcell
from ros_rl.robots.efforts import ForceEstimator
from ros_rl.robots.paths import POSTURE_TOLERANCE_RAD
from ros_rl.sim.camera import SimCamera
from ros_rl.sim.scene_files import SceneFile
from ros_rl.sim.scenes import SimScene
from ros_rl.sim.world import World
from ros_rl.store.heightmap_file import read_background

_FORCE_PERIOD_S = 0.02  # Between two readings of the force. It stands for the latency of a real force stop.
_SETTLE_S = 0.05  # After each trajectory.
_GRIPPER_POLL_S = 0.024


class SimArm:
    """An `Arm` whose calls advance the simulation until they are done."""

    def __init__(self, world: World) -> None:
        self._world = world
        self._tare_n = np.zeros(3)
        self._estimator = ForceEstimator(world.kinematics) if world.settings.robot.force_from == "efforts" else None

    def tare(self) -> None:
        """Take the present force on the tool as zero."""
        self._tare_n = self._sensed_force_n()

    def force_n(self) -> float:
        """Return how far the force on the tool is from the tare."""
        return math.dist(self._sensed_force_n(), self._tare_n)

    def joints_rad(self) -> Array:
        """Return the joint positions, from the base to the wrist."""
        return self._world.joints_rad

    def follow(self, trajectory: Trajectory, force_limit_n: float = 0.0, monitor: Monitor | None = None) -> None:
        """Execute the trajectory. With a limit, stop and raise `ContactError` when the force on the tool exceeds it."""
        world, lags = self._world, bool(self._world.kinematics.lag_s)
        world.force_guarded = force_limit_n > 0
        # An arm that lags would cut the corners, so it is waited for at each.
        for segment in trajectory.legs() if lags else [trajectory]:
            world.command_arm(segment)
            deadline_s = world.time_s + segment.duration_s + world.settings.robot.timeout_s
            world.advance(0.0 if force_limit_n or monitor else world.arm_remaining_s)
            while world.arm_remaining_s > 0 or (lags and not self._is_settled() and world.time_s < deadline_s):
                self._advance_and_check_force(force_limit_n)
                try:
                    if monitor:
                        monitor(world.joints_rad)
                except MotionError:
                    world.hold_arm()
                    raise
            off_path_rad = np.abs(world.joints_rad - segment.positions_rad[-1]).max()
            if lags and force_limit_n and off_path_rad > POSTURE_TOLERANCE_RAD:
                world.hold_arm()
                raise ContactError.deflected()
        world.advance(_SETTLE_S)

    def open_stream(self, force_limit_n: float) -> Callable[[Trajectory], None]:
        """Return a function that blends one streamed step into the motion, and advances a control period or more.

        That function raises `ContactError` at the force limit, and `MotionError` if the arm does not catch up.
        """
        world, lags = self._world, bool(self._world.kinematics.lag_s)
        timeout_s = world.settings.robot.timeout_s
        readings_per_period = round(STEP_PERIOD_S / _FORCE_PERIOD_S)

        def send(step: Trajectory) -> None:
            world.force_guarded = force_limit_n > 0
            world.command_arm(step.without_start(), blend=True)
            for readings in range(1, round(timeout_s / _FORCE_PERIOD_S) + 1):
                self._advance_and_check_force(force_limit_n)
                if readings >= readings_per_period and has_caught_up(world.joints_rad, step.positions_rad[-1], lags):
                    return
            raise MotionError(f"The arm does not follow its steps within {timeout_s:g} s. Check what blocks it.")

        return send

    def _advance_and_check_force(self, force_limit_n: float) -> None:
        world = self._world
        world.advance(_FORCE_PERIOD_S)
        if 0 < force_limit_n < (force_n := self.force_n()):
            world.hold_arm()
            world.advance(_FORCE_PERIOD_S)
            raise ContactError.at(force_n, force_limit_n)

    def _sensed_force_n(self) -> Array:
        world = self._world
        return (
            self._estimator.force_n(world.joints_rad, world.joint_torques_nm) if self._estimator else world.tool_force_n
        )

    def _is_settled(self) -> bool:
        return bool(np.abs(self._world.joint_speeds_rad_s).max() < SETTLED_RAD_S)


class SimGripper:
    """A parallel-jaw `Gripper` whose calls advance the simulation until they are done."""

    def __init__(self, world: World) -> None:
        self._world = world

    def gap_m(self) -> float:
        """Return the distance between the fingers."""
        return self._world.gap_m

    def move(self, gap_m: float, check: Callable[[], None] | None = None) -> None:
        """Move the fingers until they reach that gap, stall on an object, time out, or `check` raises."""
        self._begin_stroke(gap_m, check)(True)

    def start_move(self, gap_m: float) -> Callable[[bool], bool]:
        """Begin a `move`, and return a function that tells whether it has ended, or with True waits until it has."""
        return self._begin_stroke(gap_m, None)

    def _begin_stroke(self, gap_m: float, check: Callable[[], None] | None) -> Callable[[bool], bool]:
        world = self._world
        deadline_s = world.time_s + world.settings.robot.timeout_s
        world.command_gripper(gap_m)

        def ended(wait: bool) -> bool:
            world.fingers_moving = wait
            while (
                (moving := not (world.gripper_arrived or world.gripper_stalled)) and wait and world.time_s < deadline_s
            ):
                world.advance(_GRIPPER_POLL_S)
                if check:
                    check()
            world.fingers_moving = False
            return wait or not moving

        return ended


def simulated_cell(world: World, scenes: list[SceneFile] | None = None) -> LocalWorkcell:
    """Return an in-process workcell of the world's arm, gripper and cameras.

    Args:
        world: The simulation, whose settings the workcell takes.
        scenes: Stands in for the files of `sim.scenes`, on a machine that does not have them.
    """
    scene, settings = SimScene(world, scenes), world.settings
    executor = Executor(SimArm(world), SimGripper(world), settings)
    cameras = {camera.key: SimCamera(world, scene, camera) for camera in settings.cameras}
    if settings.reset.by != "service":
        scene.reset_as_operator()
    return LocalWorkcell(executor, cameras, scene, settings, read_background(settings))
