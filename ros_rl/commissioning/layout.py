"""Finds a workspace that an arm reaches, and a home position from which it does not hide that workspace."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.settings import Settings
from ros_rl.core.tote import STANDARD_HEIGHT_M
from ros_rl.execution.collisions import CollisionChecker, PlanningScene
from ros_rl.execution.reach import check_point, check_reach, extreme_points_m
from ros_rl.robots.arms import kinematics_of
from ros_rl.robots.gripper import GripperShape
from ros_rl.robots.kinematics import Kinematics
from ros_rl.robots.paths import tool_down_joints_rad

_BOUNDS = ("x_min_m", "x_max_m", "y_min_m", "y_max_m", "z_min_m", "z_max_m")
_HOME = ("home_x_m", "home_y_m", "home_z_m")
# Each workspace's depth and width, the largest first.
_ROOMY_M = ((0.448, 0.448), (0.4, 0.448), (0.4, 0.4), (0.352, 0.448), (0.352, 0.4), (0.304, 0.4), (0.256, 0.4))
_CRAMPED_M = ((0.224, 0.4), (0.256, 0.304), (0.224, 0.304), (0.192, 0.304), (0.16, 0.256))
_HEIGHTS_M = (0.3, 0.26)  # Of the workspace. Four cubes make a stack of 0.2 m.
_RISERS_M = (0.05, 0.1, 0.15)  # A small arm reaches more of a table that is below its base.
_NEAR_EDGES_M = sorted(np.arange(0.136, 0.6, 0.02), key=lambda distance_m: abs(distance_m - 0.276))  # From the base.
_HOME_ASIDE_M = (0.196, 0.15, 0.23)  # From the workspace's right edge.
_HOME_AHEAD_M = (0.15, 0.05, 0.25, -0.05, 0.35)  # Of the base.
_HOME_ABOVE_M = (0.2, 0.15)
_ABOVE_TABLE_M = 0.005
_OUT_OF_VIEW_M = 0.15  # A link this far above the workspace is not taken for an object.
_BESIDE_M = 0.01
_SHOULDER_BESIDE_M = 0.07  # It is low, so an object that overhangs the workspace or rolls out of it would hit it.
_SWEEP_POSES = 8


def fit_layout(given: Mapping[str, object]) -> dict[str, object]:
    """Return the workspace's bounds and the home position for an arm, as settings by dotted name.

    The workspace is the largest that fits in front of the base, up to 0.448 m square. What `given` has is left out.

    Raises:
        RosRlError: No layout fits the arm and the given settings.
    """
    settings, problems = Settings().updated(given), []
    _ = kinematics_of(settings.robot).capsules  # So that a bad file is reported as that.
    for bounds in _workspace_bounds(settings, given):
        try:
            placed = replace(settings, workspace=replace(settings.workspace, **bounds))  # type: ignore[arg-type]
            extremes_rad = _extreme_joints_rad(placed)
            centre = {f"robot.{name}": each for name, each in zip(_HOME, _centre_m(placed), strict=True)}
            _check_collisions(placed.updated(centre), extremes_rad)
        except RosRlError as error:
            problems.append(error)
            continue
        for home in _homes(placed, given):
            try:
                _check_out_of_view(candidate := placed.updated(home), kinematics_of(settings.robot))
                _check_home(candidate, extremes_rad)
                return {**{f"workspace.{name}": value for name, value in bounds.items()}, **home}
            except RosRlError as error:
                problems.append(error)
    advice = "Give fewer bounds or a shorter tool; a small arm needs a table below its base."
    all_given = all(f"workspace.{name}" in given for name in _BOUNDS[:4])
    raise RosRlError(f"No workspace and home position fit this arm. {problems[0] if all_given else advice}")


def _workspace_bounds(settings: Settings, given: Mapping[str, object]) -> list[dict[str, float]]:
    """Return the bounds that are not given, for each workspace to try, the best first."""
    (x_m, y_m), workspace = kinematics_of(settings.robot).origins[0, :2, 3], settings.workspace
    fixed = {name: getattr(workspace, name) for name in _BOUNDS if f"workspace.{name}" in given}

    def span_m(axis: str, low_m: float, length_m: float) -> tuple[float, float]:
        low_m = fixed.get(f"{axis}_min_m", fixed.get(f"{axis}_max_m", low_m + length_m) - length_m)
        return low_m, low_m + length_m

    candidates = {}
    tables = [*itertools.product(_ROOMY_M, [0.0]), *itertools.product(_ROOMY_M[-1:] + _CRAMPED_M, (0.0, *_RISERS_M))]
    for ((depth_m, width_m), riser_m), height_m, near_m in itertools.product(tables, _HEIGHTS_M, _NEAR_EDGES_M):
        z_m = fixed.get("z_min_m", workspace.z_min_m - riser_m)
        values = *span_m("x", x_m + near_m, depth_m), *span_m("y", y_m - width_m / 2, width_m), z_m, z_m + height_m
        bounds = {name: round(float(each), 3) for name, each in zip(_BOUNDS, values, strict=True) if name not in fixed}
        candidates[tuple(bounds.values())] = bounds
    return list(candidates.values())


def _homes(settings: Settings, given: Mapping[str, object]) -> Iterator[dict[str, float]]:
    workspace, x_m = settings.workspace, kinematics_of(settings.robot).origins[0, 0, 3]
    for above_m, aside_m, ahead_m in itertools.product(_HOME_ABOVE_M, _HOME_ASIDE_M, _HOME_AHEAD_M):
        home = zip(_HOME, (x_m + ahead_m, workspace.y_min_m - aside_m, workspace.z_min_m + above_m), strict=True)
        yield {f"robot.{name}": round(float(value), 3) for name, value in home if f"robot.{name}" not in given}


def _centre_m(settings: Settings) -> tuple[float, float, float]:
    return (*settings.workspace.centre_m, settings.workspace.z_min_m + _HOME_ABOVE_M[0])


def _extreme_joints_rad(settings: Settings) -> Array:
    kinematics = kinematics_of(settings.robot)
    points_m = np.array(extreme_points_m(settings.workspace, kinematics))
    for point_m in points_m[::-1].tolist():
        check_point(point_m, kinematics)
    points_m[:, 2] = np.maximum(points_m[:, 2], settings.workspace.z_min_m + _ABOVE_TABLE_M)
    return np.array([tool_down_joints_rad(point_m, kinematics) for point_m in points_m.tolist()])


def _check_collisions(settings: Settings, joints_rad: Array, tote_height_m: float = 0.0) -> None:
    """Check the arm against itself, the table and a tote of that height. A keep-out box may rightly block a corner."""
    bare = settings.updated({"safety.keep_out": "", "tote.height_m": tote_height_m})
    scene = PlanningScene(GripperShape.of(settings.gripper).open_gap_m)
    if collision := CollisionChecker(bare).first_collision(kinematics_of(settings.robot).link_poses(joints_rad), scene):
        raise RosRlError(f"The home position or the workspace's edge would take {collision}.")


def _check_out_of_view(settings: Settings, kinematics: Kinematics) -> None:
    workspace, home_rad = settings.workspace, tool_down_joints_rad(settings.robot.home_m, kinematics)
    frames = kinematics.link_poses(home_rad[None])[0]
    for capsule in kinematics.capsules:
        ends_m = np.linspace(capsule.start_m, capsule.end_m, 5) @ frames[capsule.link, :3, :3].T
        for x_m, y_m, z_m in ends_m + frames[capsule.link, :3, 3]:
            low = z_m - capsule.radius_m < workspace.z_max_m + _OUT_OF_VIEW_M
            beside_m = _SHOULDER_BESIDE_M if capsule.link <= 2 else _BESIDE_M
            if low and workspace.margin_m(x_m, y_m) > -capsule.radius_m - beside_m:
                raise RosRlError("At its home position, the arm is over the workspace. Move one of them.")


def _check_home(settings: Settings, extremes_rad: Array) -> None:
    check_reach(settings)
    kinematics, workspace = kinematics_of(settings.robot), settings.workspace
    home_rad = tool_down_joints_rad(settings.robot.home_m, kinematics)
    _check_collisions(settings, np.vstack([home_rad, extremes_rad]))
    # A large arm's shoulder swings out as it turns towards its home, and must clear a tote that may be added later.
    far_side_m = (workspace.centre_m[0], workspace.y_max_m, _centre_m(settings)[2])
    sweep_rad = np.linspace(home_rad, tool_down_joints_rad(far_side_m, kinematics), _SWEEP_POSES)
    _check_collisions(settings, sweep_rad, min(settings.tote.height_m or STANDARD_HEIGHT_M, _HOME_ABOVE_M[-1] - 0.02))
