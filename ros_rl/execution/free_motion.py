"""Planning from any pose, and to a tilted one: straight lines of the joints, with a detour where one is needed."""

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
from ros_rl.robots.paths import plan_joint_path, upright_joints_rad

_DETOURS, _DETOUR_RAD = 40, 0.6
_LIFTS_M, _LIFT_STEP_M = (0.1, 0.2, 0.35), 0.025


def plan_free_motion(
    start_rad: Array, goal_rad: Array, planning_scene: PlanningScene, robot: RobotSettings, guard: TrajectoryValidator
) -> Trajectory:
    """The first way that passes the guard. If none does, the error is that of the direct one."""
    x_m, y_m, _, _ = kinematics_of(robot).tool_pose(start_rad)
    refusals = []
    for stops_rad in _ways(start_rad, goal_rad, robot):
        try:
            return guard.check(plan_joint_path(stops_rad, robot), start_rad, replace(planning_scene, escape=(x_m, y_m)))
        except UnsafeMotionError as refusal:
            refusals.append(refusal)
    degrees = np.degrees(goal_rad).round().astype(int).tolist()
    raise UnsafeMotionError(f"{refusals[0]} No detour helps; the goal is at joint angles of {degrees} degrees.")


def joints_for_flange_rad(base_from_flange: Array, near_rad: Array, robot: RobotSettings) -> Array:
    """Of the solutions, the one that is reached by tilting the tool out of the working posture."""
    kinematics = kinematics_of(robot)
    tool = base_from_flange @ kinematics.flange_from_tool
    below_flange_m = base_from_flange[:3, 3] - (0, 0, robot.tool_length_m)
    seed_rad = upright_joints_rad(below_flange_m.tolist(), kinematics, near_rad)
    seed_rad[-1] += (
        np.remainder(kinematics.tool_pose(seed_rad)[3] - np.arctan2(tool[1, 0], tool[0, 0]) + np.pi, 2 * np.pi) - np.pi
    )
    (joints_rad,) = kinematics.solve(base_from_flange[None], seed_rad[None])
    if not np.isfinite(joints_rad).all():
        raise UnsafeMotionError("That pose of the flange is out of the arm's reach. Choose one nearer to the base.")
    low, high = kinematics.wrist_range_rad
    joints_rad[-1] += 2 * np.pi * (int(joints_rad[-1] < low) - int(joints_rad[-1] > high))
    return np.asarray(joints_rad)


def _ways(start_rad: Array, goal_rad: Array, robot: RobotSettings) -> Iterator[list[Array]]:
    """Direct; then after a lift straight up; then by way of a pose drawn at random."""
    kinematics, starts = kinematics_of(robot), [[start_rad]]
    yield [start_rad, goal_rad]
    flange = kinematics.frames(start_rad[None])[0, -1]
    for lift_m in _LIFTS_M:
        flanges = np.tile(flange, (round(lift_m / _LIFT_STEP_M), 1, 1))
        flanges[:, 2, 3] += _LIFT_STEP_M * np.arange(1, len(flanges) + 1)
        rising_rad = kinematics.solve(flanges, np.tile(start_rad, (len(flanges), 1)))
        if np.isfinite(rising_rad).all():
            starts.append([start_rad, *rising_rad])
            yield [*starts[-1], goal_rad]
    rng = np.random.default_rng(0)
    for number in range(_DETOURS):
        begun = starts[number % len(starts)]
        between_rad = begun[-1] + rng.random(len(goal_rad)) * (goal_rad - begun[-1])
        between_rad[:4] += rng.normal(0, _DETOUR_RAD, 4)
        yield [*begun, between_rad, goal_rad]
