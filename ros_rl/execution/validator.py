"""The last word on a trajectory, whoever planned it."""

import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.errors import UnsafeMotionError
from ros_rl.core.settings import Settings
from ros_rl.core.trajectory import Trajectory
from ros_rl.execution.collisions import STEP_M, Collisions, PlanningScene
from ros_rl.robots.arms import kinematics_of
from ros_rl.robots.paths import POSTURE_TOLERANCE_RAD

_SPEED_SLACK = 1.02
_LEVER_M = 0.1  # a link's turn counts as the travel of a point this far out


class TrajectoryValidator:
    def __init__(self, settings: Settings) -> None:
        self._kinematics, self._collisions = kinematics_of(settings.robot), Collisions(settings)
        self._speeds_rad_s = np.minimum(self._kinematics.speed_limits_rad_s, settings.robot.joint_speed_rad_s)

    def check(self, trajectory: Trajectory, start_rad: Array, planning_scene: PlanningScene) -> Trajectory:
        """The trajectory, if it is safe from these angles on. Otherwise UnsafeMotionError."""
        times_s, speeds_rad_s = trajectory.times_s, trajectory.velocities_rad_s
        if not all(np.isfinite(each).all() for each in (times_s, trajectory.positions_rad, speeds_rad_s, start_rad)):
            raise UnsafeMotionError("The path holds NaN or an infinity. Check the arm's driver.")
        if times_s[0] <= 0 or (np.diff(times_s) <= 0).any() or speeds_rad_s[[0, -1]].any():
            raise UnsafeMotionError("The path does not run from rest to rest in rising times. Plan it again.")
        self.check_start(trajectory, start_rad)
        samples_s = self._samples_s(trajectory)
        joints_rad = trajectory.at(samples_s)
        self._check_joints(joints_rad, trajectory.at(samples_s, derivative=1))
        if clash := self._collisions.first(self._kinematics.frames(joints_rad), planning_scene):
            raise UnsafeMotionError(f"The path would take {clash}. Choose another, or jog the arm clear.")
        return trajectory

    def check_start(self, trajectory: Trajectory, joints_rad: Array) -> None:
        if not np.abs(trajectory.positions_rad[0] - joints_rad).max() <= POSTURE_TOLERANCE_RAD:
            raise UnsafeMotionError("The arm is not where its path begins. Check what else moves it.")

    def _samples_s(self, trajectory: Trajectory) -> Array:
        """Its own times, and enough between them that no part of the arm skips more than STEP_M."""
        frames = self._kinematics.frames(trajectory.positions_rad)
        frames[:, -1] = frames[:, -1] @ self._kinematics.flange_from_tool
        steps = np.diff(frames[:, :, :3], axis=0)
        turns = np.linalg.norm(steps[..., :3], axis=-2).max(axis=-1)
        travel_m = np.linalg.norm(steps[..., 3], axis=-1) + _LEVER_M * turns
        counts = np.append(0, np.cumsum(np.floor(travel_m.max(axis=1) / STEP_M) + 1))
        return np.interp(np.arange(counts[-1] + 1), counts, trajectory.times_s)

    def _check_joints(self, joints_rad: Array, speeds_rad_s: Array) -> None:
        kinematics = self._kinematics
        limits_rad = kinematics.limits_rad.copy()
        limits_rad[-1] = kinematics.wrist_range_rad
        # A joint that was jogged past its range may come back.
        low = np.minimum(limits_rad[:, 0], joints_rad[0] - 1e-6)
        high = np.maximum(limits_rad[:, 1], joints_rad[0] + 1e-6)
        if (beyond := ((joints_rad < low) | (joints_rad > high)).any(axis=0)).any():
            raise UnsafeMotionError(
                f"The path takes {kinematics.joint_names[beyond.argmax()]} past its limit. "
                "Jog that joint back, or keep the workspace within its range."
            )
        if (fast := (np.abs(speeds_rad_s) > _SPEED_SLACK * self._speeds_rad_s).any(axis=0)).any():
            raise UnsafeMotionError(f"The path is too fast for {kinematics.joint_names[fast.argmax()]}. Slow it down.")
        if kinematics.flips(joints_rad):
            raise UnsafeMotionError("The path would flip the wrist. Jog the arm to its working posture.")
