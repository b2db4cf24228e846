"""Joint-space planning from any pose to any other, tilted or not: straight lines, with a detour if one is needed."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.errors import UnsafeMotionError
from ros_rl.core.robot_settings import RobotSettings
from ros_rl.core.trajectory import Trajectory
from ros_rl.execution.collisions import PlanningScene
from ros_rl.execution.validator import TrajectoryValidator
from ros_rl.robots.arms import kinematics_of
from ros_rl.robots.paths import plan_joint_path, tool_down_joints_rad

_DETOURS = 40  # How many random via poses are tried.
_DETOUR_STD_RAD = 0.6
_LIFTS_M = (0.1, 0.2, 0.35)
_LIFT_STEP_M = 0.025


def plan_free_motion(
    start_rad: Array, goal_rad: Array, scene: PlanningScene, robot: RobotSettings, validator: TrajectoryValidator
) -> Trajectory:
    """Return the first candidate path between two sets of joint angles that passes the validator.

    Raises:
        UnsafeMotionError: With the reason for refusing the direct path, if none is safe.
    """
    x_m, y_m, _, _ = kinematics_of(robot).tool_pose(start_rad)
    refusals = []
    for waypoints_rad in _candidate_paths(start_rad, goal_rad, robot):
        try:
            return validator.check(plan_joint_path(waypoints_rad, robot), start_rad, replace(scene, escape=(x_m, y_m)))
        except UnsafeMotionError as refusal:
            refusals.append(refusal)
    degrees = np.degrees(goal_rad).round().astype(int).tolist()
    raise UnsafeMotionError(f"{refusals[0]} No detour helps; the goal is at joint angles of {degrees} degrees.")


def joints_for_flange_rad(base_from_flange: Array, near_rad: Array, robot: RobotSettings) -> Array:
    """Solve the inverse kinematics of a flange pose (4, 4), or raise UnsafeMotionError if it is out of reach.

    Of the solutions, this is the one reached by tilting the tool out of the working posture near `near_rad`.
    """
    kinematics = kinematics_of(robot)
    tool = base_from_flange @ kinematics.flange_from_tool
    below_flange_m = base_from_flange[:3, 3] - (0, 0, robot.tool_length_m)
    seed_rad = tool_down_joints_rad(below_flange_m.tolist(), kinematics, near_rad)
    seed_rad[-1] -= kinematics.wrist_sign * (
        np.remainder(kinematics.tool_pose(seed_rad)[3] - np.arctan2(tool[1, 0], tool[0, 0]) + np.pi, 2 * np.pi) - np.pi
    )
    (joints_rad,) = kinematics.solve(base_from_flange[None], seed_rad[None])
    if not np.isfinite(joints_rad).all():
        raise UnsafeMotionError("That pose of the flange is out of the arm's reach. Choose one nearer to the base.")
    low, high = kinematics.wrist_range_rad
    joints_rad[-1] += 2 * np.pi * (int(joints_rad[-1] < low) - int(joints_rad[-1] > high))
    return np.asarray(joints_rad)


def _candidate_paths(start_rad: Array, goal_rad: Array, robot: RobotSettings) -> Iterator[list[Array]]:
    """Yield the direct path, then paths that first lift straight up, then paths through a random via pose."""
    kinematics, prefixes = kinematics_of(robot), [[start_rad]]
    yield [start_rad, goal_rad]
    flange = kinematics.link_poses(start_rad[None])[0, -1]
    for lift_m in _LIFTS_M:
        flanges = np.tile(flange, (round(lift_m / _LIFT_STEP_M), 1, 1))
        flanges[:, 2, 3] += _LIFT_STEP_M * np.arange(1, len(flanges) + 1)
        rising_rad = kinematics.solve(flanges, np.tile(start_rad, (len(flanges), 1)))
        if np.isfinite(rising_rad).all():
            prefixes.append([start_rad, *rising_rad])
            yield [*prefixes[-1], goal_rad]
    rng = np.random.default_rng(0)
    for number in range(_DETOURS):
        prefix = prefixes[number % len(prefixes)]
        via_rad = prefix[-1] + rng.random(len(goal_rad)) * (goal_rad - prefix[-1])
        via_rad[:4] += rng.normal(0, _DETOUR_STD_RAD, 4)
        yield [*prefix, via_rad, goal_rad]
