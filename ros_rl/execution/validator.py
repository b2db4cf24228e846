"""The final safety check of a trajectory, whichever planner made it."""

import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.errors import UnsafeMotionError
from ros_rl.core.settings import Settings
from ros_rl.core.trajectory import Trajectory
from ros_rl.execution.collisions import CHECK_STEP_M, CollisionChecker, PlanningScene
from ros_rl.robots.arms import kinematics_of
from ros_rl.robots.paths import POSTURE_TOLERANCE_RAD

_SPEED_TOLERANCE = 1.02
_LEVER_M = 0.1  # A link's rotation counts as the travel of a point this far from its axis.


class TrajectoryValidator:
    """Checks a trajectory's timing, joint limits, joint speeds, wrist flips and collisions."""

    def __init__(self, settings: Settings) -> None:
        self._kinematics = kinematics_of(settings.robot)
        self._collision_checker = CollisionChecker(settings)
        self._max_speeds_rad_s = np.minimum(self._kinematics.speed_limits_rad_s, settings.robot.joint_speed_rad_s)

    def check(self, trajectory: Trajectory, start_rad: Array, scene: PlanningScene) -> Trajectory:
        """Return the trajectory if it is safe to run from the joint angles `start_rad`, or raise UnsafeMotionError."""
        times_s, speeds_rad_s = trajectory.times_s, trajectory.velocities_rad_s
        if not all(np.isfinite(each).all() for each in (times_s, trajectory.positions_rad, speeds_rad_s, start_rad)):
            raise UnsafeMotionError("The path holds NaN or an infinity. Check the arm's driver.")
        if times_s[0] <= 0 or (np.diff(times_s) <= 0).any() or speeds_rad_s[[0, -1]].any():
            raise UnsafeMotionError("The path does not run from rest to rest in rising times. Plan it again.")
        self.check_start(trajectory, start_rad)
        samples_s = self._samples_s(trajectory)
        joints_rad = trajectory.at(samples_s)
        self._check_joints(joints_rad, trajectory.at(samples_s, derivative=1))
        if collision := self._collision_checker.first_collision(self._kinematics.link_poses(joints_rad), scene):
            raise UnsafeMotionError(f"The path would take {collision}. Choose another, or jog the arm clear.")
        return trajectory

    def check_start(self, trajectory: Trajectory, joints_rad: Array) -> None:
        """Raise UnsafeMotionError unless the trajectory begins at these joint angles."""
        if not np.abs(trajectory.positions_rad[0] - joints_rad).max() <= POSTURE_TOLERANCE_RAD:
            raise UnsafeMotionError("The arm is not where its path begins. Check what else moves it.")

    def _samples_s(self, trajectory: Trajectory) -> Array:
        """Return the trajectory's times, with enough between them that no part of the arm skips over CHECK_STEP_M."""
        frames = self._kinematics.link_poses(trajectory.positions_rad)
        frames[:, -1] = frames[:, -1] @ self._kinematics.flange_from_tool
        steps = np.diff(frames[:, :, :3], axis=0)
        rotations_rad = np.linalg.norm(steps[..., :3], axis=-2).max(axis=-1)
        travel_m = np.linalg.norm(steps[..., 3], axis=-1) + _LEVER_M * rotations_rad
        counts = np.append(0, np.cumsum(np.floor(travel_m.max(axis=1) / CHECK_STEP_M) + 1))
        return np.interp(np.arange(counts[-1] + 1), counts, trajectory.times_s)

    def _check_joints(self, joints_rad: Array, speeds_rad_s: Array) -> None:
        kinematics = self._kinematics
        limits_rad = kinematics.limits_rad.copy()
        limits_rad[-1] = kinematics.wrist_range_rad
        # A joint that starts outside its range may move back towards it.
        low = np.minimum(limits_rad[:, 0], joints_rad[0] - 1e-6)
        high = np.maximum(limits_rad[:, 1], joints_rad[0] + 1e-6)
        if (beyond := ((joints_rad < low) | (joints_rad > high)).any(axis=0)).any():
            raise UnsafeMotionError(
                f"The path takes {kinematics.joint_names[beyond.argmax()]} past its limit. "
                "Jog that joint back, or keep the workspace within its range."
            )
        if (fast := (np.abs(speeds_rad_s) > _SPEED_TOLERANCE * self._max_speeds_rad_s).any(axis=0)).any():
            raise UnsafeMotionError(f"The path is too fast for {kinematics.joint_names[fast.argmax()]}. Slow it down.")
        if kinematics.wrist_flips(joints_rad):
            raise UnsafeMotionError("The path would flip the wrist. Jog the arm to its working posture.")
