"""Trajectory generation without stops: straight lines with parabolic corners, timed as fast as the limits allow.

The timing is the forward and backward pass of time-optimal path parameterisation (Bobrow et al., 1985).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.interpolate import CubicHermiteSpline

from ros_rl.core.arrays import Array
from ros_rl.core.robot_settings import RobotSettings
from ros_rl.core.trajectory import Trajectory
from ros_rl.robots.arms import kinematics_of
from ros_rl.robots.paths import LEAD_IN_S, YAW_RADIUS_M

_SAMPLE_S = 0.03  # between a trajectory's points
_MIN_LEG_M = 0.0005
_LINE = (1 - np.cos(np.linspace(0, math.pi, 25)))[1:, None] / 2  # dense at the ends, where the speed changes
_CURVE = np.linspace(0, 1, 17)[1:, None]
_CENTRIPETAL_FRACTION = 0.9  # of the acceleration limit, which leaves some for changing speed in a corner
_JOINT_SPEED_FRACTION = 0.98
_SHARP_TURN_RAD = 0.8  # at one point of the path, where the tool all but stops
_SHARP_TURN_M_S = 0.005


@dataclass(frozen=True, eq=False)
class Leg:
    """A straight line to a tool pose.

    Attributes:
        end: (x, y, z, yaw). The yaw is not wrapped: the tool turns by its difference from the leg before.
        speed_m_s: The limit on the TCP's speed.
        blend_start_m: How much of its start may be cut off to round the corner.
        blend_end_m: The same for its end.
    """

    end: Array
    speed_m_s: float
    blend_start_m: float = 0.0
    blend_end_m: float = 0.0


def plan_blended_path(start_rad: Array, legs: Sequence[Leg], robot: RobotSettings) -> Trajectory:
    """Plan from rest to rest along the legs, within their speeds, the TCP's acceleration and the joints' speeds.

    Raises:
        UnsafeMotionError: A point is out of reach.
    """
    kinematics = kinematics_of(robot)
    poses, limits_m_s = _rounded_path(kinematics.tool_pose(start_rad), legs)
    steps = np.diff(poses, axis=0)
    lengths_m = _length_m(steps)
    path_m = np.append(0, np.cumsum(lengths_m))
    joints_rad = kinematics.inverse(poses, start_rad)
    tangents_rad_m = np.gradient(joints_rad, path_m, axis=0)

    turns = np.linalg.norm(np.diff(steps[:, :3] / lengths_m[:, None], axis=0), axis=1)
    curvatures = np.pad(2 * turns / (lengths_m[1:] + lengths_m[:-1]), 1)
    joint_limits_rad_s = _JOINT_SPEED_FRACTION * np.minimum(kinematics.speed_limits_rad_s, robot.joint_speed_rad_s)
    caps_m_s = np.min(
        [
            np.minimum(np.append(0, limits_m_s), np.append(limits_m_s, 0)),
            np.sqrt(_CENTRIPETAL_FRACTION * robot.acceleration_m_s2 / (curvatures + 1e-9)),
            (joint_limits_rad_s / (np.abs(tangents_rad_m) + 1e-9)).min(axis=1),
        ],
        axis=0,
    )
    caps_m_s[1:-1] = np.where(turns > _SHARP_TURN_RAD, _SHARP_TURN_M_S, caps_m_s[1:-1]).clip(max=caps_m_s[1:-1])
    speeds_m_s = _reachable_m_s(caps_m_s, lengths_m, curvatures, robot.acceleration_m_s2)
    speeds_m_s = _reachable_m_s(speeds_m_s[::-1], lengths_m[::-1], curvatures[::-1], robot.acceleration_m_s2)[::-1]
    reached_s = np.append(0, np.cumsum(2 * lengths_m / (speeds_m_s[1:] + speeds_m_s[:-1])))

    motion_rad = CubicHermiteSpline(reached_s, joints_rad, tangents_rad_m * speeds_m_s[:, None])
    times_s = np.linspace(0, reached_s[-1], math.ceil(reached_s[-1] / _SAMPLE_S) + 2)
    velocities_rad_s = motion_rad(times_s, 1)
    velocities_rad_s[[0, -1]] = 0  # exactly: the controller rejects a goal that ends in motion
    return Trajectory(LEAD_IN_S + times_s, motion_rad(times_s), velocities_rad_s)


def _rounded_path(start: Array, legs: Sequence[Leg]) -> tuple[Array, Array]:
    """Return closely spaced tool poses (n, 4), and the speed limit between each and the next (n - 1,)."""
    corners, kept = [start], list[Leg]()
    for leg in legs:
        if _length_m(leg.end - corners[-1]) > _MIN_LEG_M:
            corners.append(leg.end)
            kept.append(leg)
    poses, limits_m_s = [start[None]], list[float]()

    def add(points: Array, speed_m_s: float) -> None:
        if _length_m(points[-1] - poses[-1][-1]) > 1e-6:
            poses.append(points)
            limits_m_s.extend([speed_m_s] * len(points))

    for index, leg in enumerate(kept):
        curve_start = curve_end = corner = leg.end
        following = kept[min(index + 1, len(kept) - 1)]
        if following is not leg and leg.blend_end_m > 0 and following.blend_start_m > 0:
            curve_start = _towards(corner, corners[index], leg.blend_end_m, leg.blend_start_m > 0 and index > 0)
            shared = following.blend_end_m > 0 and following is not kept[-1]
            curve_end = _towards(corner, following.end, following.blend_start_m, shared)
        add(poses[-1][-1] + _LINE * (curve_start - poses[-1][-1]), leg.speed_m_s)
        curve = (1 - _CURVE) ** 2 * curve_start + 2 * _CURVE * (1 - _CURVE) * corner + _CURVE**2 * curve_end
        add(curve, min(leg.speed_m_s, following.speed_m_s))
    return np.vstack(poses), np.array(limits_m_s)


def _towards(corner: Array, other: Array, distance_m: float, shared: bool) -> Array:
    """Return the pose that far along a leg. If the leg's other end is rounded too, this one gets at most half."""
    return np.asarray(corner + (other - corner) * min(distance_m / _length_m(other - corner), 0.5 if shared else 1.0))


def _length_m(steps: Array) -> Array:
    return np.asarray(np.maximum(np.linalg.norm(steps[..., :3], axis=-1), np.abs(steps[..., 3]) * YAW_RADIUS_M))


def _reachable_m_s(caps_m_s: Array, lengths_m: Array, curvatures: Array, acceleration_m_s2: float) -> Array:
    """Return the highest speeds that the acceleration reaches from the first point, less what the corners take."""
    speeds_m_s = [0.0]
    for cap_m_s, length_m, curvature in zip(caps_m_s[1:], lengths_m, curvatures[:-1], strict=True):
        along_m_s2 = math.sqrt(max(acceleration_m_s2**2 - (speeds_m_s[-1] ** 2 * curvature) ** 2, 0))
        speeds_m_s.append(min(cap_m_s, math.sqrt(speeds_m_s[-1] ** 2 + 2 * along_m_s2 * length_m)))
    return np.array(speeds_m_s)
