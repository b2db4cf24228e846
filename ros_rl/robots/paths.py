"""Trajectory generation: straight lines in Cartesian or joint space, with trapezoidal speed profiles."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.errors import UnsafeMotionError
from ros_rl.core.robot_settings import RobotSettings
from ros_rl.core.trajectory import Trajectory
from ros_rl.robots.arms import kinematics_of
from ros_rl.robots.kinematics import Kinematics

POSTURE_TOLERANCE_RAD = 0.05  # how far a joint may be from the elbow-up, tool-down solution
_SAMPLE_S = 0.05  # between a trajectory's points
YAW_RADIUS_M = 0.15  # a change of the tool's yaw is timed like an arc of this radius
_JOINT_RADIUS_M = 1.0  # a joint-space move is timed like an arc of this radius
LEAD_IN_S = 0.1  # the time of a trajectory's first point, which the controller moves to from where the arm is
_WRIST_MARGIN_RAD = 0.4  # kept from the last joint's limits, since it counter-rotates the first during a push


@dataclass(frozen=True)
class Waypoint:
    """A TCP pose in the base frame at which the arm comes to rest, and the maximum speed on the way there."""

    x_m: float
    y_m: float
    z_m: float
    yaw_rad: float | None  # None keeps the previous yaw
    speed_m_s: float
    exact_yaw: bool = False  # otherwise half a turn may be added, which leaves the jaws as they are


def in_working_posture(joints_rad: Array, kinematics: Kinematics) -> bool:
    """Return whether the elbow is up and the tool points down, as `plan_path` requires."""
    try:
        expected_rad = kinematics.inverse(kinematics.tool_pose(joints_rad), joints_rad)[0]
    except UnsafeMotionError:
        return False
    return bool(np.abs(expected_rad - joints_rad).max() <= POSTURE_TOLERANCE_RAD)


def plan_path(start_rad: Array, waypoints: Sequence[Waypoint], robot: RobotSettings) -> Trajectory:
    """Plan a trajectory in which the TCP moves in straight lines through the waypoints, and rests at each.

    Raises:
        UnsafeMotionError: The arm does not start in its working posture, or a point is out of reach.
    """
    kinematics = kinematics_of(robot)
    pose = kinematics.tool_pose(start_rad)
    legs = [_start_point(kinematics.inverse(pose, start_rad)[0])]
    if np.abs(legs[0].positions_rad - start_rad).max() > POSTURE_TOLERANCE_RAD:
        raise UnsafeMotionError(
            "The arm is not in its working posture, with the elbow up and the tool pointing down. Park it first."
        )
    for waypoint in waypoints:
        joints_rad = legs[-1].positions_rad[-1]
        target = _target_pose(waypoint, pose, joints_rad, kinematics)
        length_m = max(float(np.linalg.norm(target[:3] - pose[:3])), abs(target[3] - pose[3]) * YAW_RADIUS_M)
        if length_m < 1e-4:
            continue
        time_s, fraction, fraction_per_s = _trapezoid(length_m, waypoint.speed_m_s, robot.acceleration_m_s2)
        path = pose + fraction[:, None] * (target - pose)
        nudge = 1e-5 * (target - pose)  # for joint velocities by finite differences
        joints = kinematics.inverse(path, joints_rad)
        speeds = (joints - kinematics.inverse(path - nudge, joints[0])) / 1e-5 * fraction_per_s[:, None]
        legs.append(Trajectory(time_s, joints, speeds))
        pose = target
    return _join_within_speed_limits(legs, robot)


def plan_joint_path(stops_rad: Sequence[Array], robot: RobotSettings) -> Trajectory:
    """Plan straight lines in joint space from the first configuration through the others, with a rest at each."""
    legs = [_start_point(stops_rad[0])]
    for start_rad, end_rad in itertools.pairwise(stops_rad):
        step_rad = end_rad - start_rad
        if (length_m := float(np.abs(step_rad).max()) * _JOINT_RADIUS_M) > 1e-4:
            time_s, fraction, fraction_per_s = _trapezoid(length_m, robot.travel_speed_m_s, robot.acceleration_m_s2)
            legs.append(
                Trajectory(time_s, start_rad + np.outer(fraction, step_rad), np.outer(fraction_per_s, step_rad))
            )
    return _join_within_speed_limits(legs, robot)


def tool_down_joints_rad(position_m: Sequence[float], kinematics: Kinematics, near_rad: Array | None = None) -> Array:
    """Return the joint angles that put the TCP at a point, pointing down.

    The jaws close along x, and the last joint is inside its range. `near_rad` is as in `Kinematics.inverse`.
    """
    joints_rad = kinematics.inverse(np.array([*position_m, 0.0]), near_rad)[0]
    low, high = kinematics.limits_rad.T
    joints_rad += math.tau * ((joints_rad < low).astype(int) - (joints_rad > high))
    joints_rad[-1] += math.pi * _half_turns(joints_rad[-1], kinematics)
    return np.asarray(joints_rad)


def _target_pose(waypoint: Waypoint, pose: Array, joints_rad: Array, kinematics: Kinematics) -> Array:
    """Return the waypoint as a tool pose. Of the yaws 180° apart, take the nearest to 0 that the cables allow."""
    target = np.array([waypoint.x_m, waypoint.y_m, waypoint.z_m, pose[3]])
    if waypoint.yaw_rad is not None and waypoint.exact_yaw:
        target[3] = math.remainder(waypoint.yaw_rad, math.tau)
        wrist_rad = kinematics.inverse(np.linspace(pose, target, 16), joints_rad)[-1, -1]
        target[3] += kinematics.wrist_sign * math.pi * _half_turns(wrist_rad, kinematics, step=2)
    elif waypoint.yaw_rad is not None:
        target[3] = math.remainder(waypoint.yaw_rad, math.pi)
        wrist_rad = kinematics.inverse(np.linspace(pose, target, 8), joints_rad)[-1, -1]
        target[3] += kinematics.wrist_sign * math.pi * _half_turns(wrist_rad, kinematics)
    return target


def _half_turns(wrist_rad: float, kinematics: Kinematics, step: int = 1) -> int:
    """Return the fewest half turns, `step` at a time, that put the last joint well or furthest inside its range."""
    low, high = kinematics.wrist_range_rad

    def margin_rad(count: int) -> float:
        return min(wrist_rad + count * math.pi - low, high - wrist_rad - count * math.pi, _WRIST_MARGIN_RAD)

    return max(sorted(range(-4, 5, step), key=abs), key=margin_rad)


def _start_point(joints_rad: Array) -> Trajectory:
    return Trajectory(np.array([LEAD_IN_S]), joints_rad[None], np.zeros((1, len(joints_rad))))


def _join_within_speed_limits(legs: list[Trajectory], robot: RobotSettings) -> Trajectory:
    """Concatenate the segments, each slowed until no joint exceeds its speed limit."""
    limits_rad_s = np.minimum(kinematics_of(robot).speed_limits_rad_s, robot.joint_speed_rad_s)
    times, positions, velocities = [legs[0].times_s], [legs[0].positions_rad], [legs[0].velocities_rad_s]
    for leg in legs[1:]:
        # The controller's cubic can be faster between two points than at either.
        speeds = leg.at(np.linspace(0, leg.duration_s, 4 * len(leg.times_s) - 3), derivative=1)
        leg = leg.slowed(1 / max(np.abs(speeds / limits_rad_s).max(), 1.0))
        times.append(times[-1][-1] + leg.times_s[1:])
        positions.append(leg.positions_rad[1:])
        velocities.append(leg.velocities_rad_s[1:])
    return Trajectory(np.concatenate(times), np.vstack(positions), np.vstack(velocities))


def _trapezoid(length_m: float, speed_m_s: float, acceleration_m_s2: float) -> tuple[Array, Array, Array]:
    """Return a rest-to-rest profile: the times, the fraction of the length covered at each, and its rate."""
    speed_m_s = min(speed_m_s, math.sqrt(length_m * acceleration_m_s2))
    ramp_s = speed_m_s / acceleration_m_s2
    duration_s = length_m / speed_m_s + ramp_s
    time_s = np.linspace(0, duration_s, max(math.ceil(duration_s / _SAMPLE_S), 4) + 1)
    accelerating_s, braking_s = np.minimum(time_s, ramp_s), np.maximum(time_s - (duration_s - ramp_s), 0)
    covered_m = acceleration_m_s2 * (accelerating_s**2 - braking_s**2) / 2 + speed_m_s * (time_s - accelerating_s)
    rate = acceleration_m_s2 * (accelerating_s - braking_s) / length_m
    rate[-1] = 0.0  # exactly: the controller rejects a goal that ends in motion
    return time_s, covered_m / length_m, rate
