"""Straight tool paths, timed and checked against the joints' limits."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.errors import UnsafeMotionError
from ros_rl.core.settings import RobotSettings
from ros_rl.core.trajectory import Trajectory
from ros_rl.robots.ur import JOINT_LIMITS_RAD, JOINT_NAMES, UrKinematics

_SAMPLE_S = 0.05
_TURN_RADIUS_M = 0.15  # a turn of the tool is timed like an arc of this radius
_POSTURE_TOLERANCE_RAD = 0.05
_SETTLE_S = 0.1


@dataclass(frozen=True)
class Waypoint:
    """A tool pose at which the arm comes to rest, and the top speed on the way there."""

    x_m: float
    y_m: float
    z_m: float
    yaw_rad: float
    speed_m_s: float


def plan_path(start_rad: Array, waypoints: Sequence[Waypoint], robot: RobotSettings) -> Trajectory:
    """A trajectory along straight lines through the waypoints. Raises UnsafeMotionError if there is none."""
    kinematics = UrKinematics.of(robot)
    if not np.isfinite(start_rad).all():
        raise UnsafeMotionError("A joint angle is not a number. Check the arm's driver.")
    pose = kinematics.tool_pose(start_rad)
    joints_rad = kinematics.inverse(pose, start_rad)[0]
    if np.abs(joints_rad - start_rad).max() > _POSTURE_TOLERANCE_RAD:
        raise UnsafeMotionError(
            "The arm is not in its working posture, with the elbow up and the tool pointing down. "
            f"Jog its joints to about {np.degrees(joints_rad).round().astype(int).tolist()} degrees."
        )

    times, positions, velocities = [np.array([_SETTLE_S])], [joints_rad[None]], [np.zeros((1, 6))]
    for waypoint in waypoints:
        # The jaws are symmetric, so of the two yaws that give the same grip, the one nearer to 0 spares the cables.
        target = np.array([waypoint.x_m, waypoint.y_m, waypoint.z_m, math.remainder(waypoint.yaw_rad, math.pi)])
        length_m = max(float(np.linalg.norm(target[:3] - pose[:3])), abs(target[3] - pose[3]) * _TURN_RADIUS_M)
        if length_m < 1e-4:
            continue
        time_s, share, share_per_s = _trapezoid(length_m, waypoint.speed_m_s, robot.acceleration_m_s2)
        path, nudge = pose + share[:, None] * (target - pose), 1e-6 * (target - pose)
        joints = kinematics.inverse(path, positions[-1][-1])
        speeds = (joints - kinematics.inverse(path - nudge, joints[0])) / 1e-6 * share_per_s[:, None]
        # The controller's cubic can be faster between two points than at either.
        midway = 1.5 * np.diff(joints, axis=0) / time_s[1] - (speeds[1:] + speeds[:-1]) / 4
        slowdown = max(np.abs([speeds[1:], midway]).max() / robot.joint_speed_rad_s, 1.0)
        times.append(times[-1][-1] + time_s[1:] * slowdown)
        positions.append(joints[1:])
        velocities.append(speeds[1:] / slowdown)
        pose = target

    trajectory = Trajectory(np.concatenate(times), np.vstack(positions), np.vstack(velocities))
    beyond = (np.abs(trajectory.positions_rad) > JOINT_LIMITS_RAD).any(axis=0)
    if beyond.any():
        raise UnsafeMotionError(
            f"The path takes {JOINT_NAMES[int(np.argmax(beyond))]} past its limit. Jog that joint back by a turn."
        )
    return trajectory


def _trapezoid(length_m: float, speed_m_s: float, acceleration_m_s2: float) -> tuple[Array, Array, Array]:
    """Times from rest to rest, the share of the length covered at each, and its rate."""
    speed_m_s = min(speed_m_s, math.sqrt(length_m * acceleration_m_s2))
    ramp_s = speed_m_s / acceleration_m_s2
    duration_s = length_m / speed_m_s + ramp_s
    time_s = np.linspace(0, duration_s, max(math.ceil(duration_s / _SAMPLE_S), 4) + 1)
    speeding, braking = np.minimum(time_s, ramp_s), np.maximum(time_s - (duration_s - ramp_s), 0)
    covered_m = acceleration_m_s2 * (speeding**2 - braking**2) / 2 + speed_m_s * (time_s - speeding)
    rate = acceleration_m_s2 * (speeding - braking) / length_m
    rate[-1] = 0.0  # exactly: the controller rejects a goal that ends in motion
    return time_s, covered_m / length_m, rate
