"""Builds the heightmap and the obstacle map that the executor plans on, from frames taken with the arm parked."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache

import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.frames import Frame
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.obstacles import NOTHING_Z_M, obstacle_region
from ros_rl.core.robot_settings import RobotSettings
from ros_rl.core.settings import Settings
from ros_rl.core.workspace import Workspace
from ros_rl.perception.free_space import KnownSpace, map_obstacles, pixel_centres_m
from ros_rl.perception.fusion import FusedHeightmap, fuse
from ros_rl.perception.tote import with_known_walls
from ros_rl.robots.arms import kinematics_of
from ros_rl.robots.paths import tool_down_joints_rad

_LINK_MARGIN_M = 0.04  # For housings and cables that the capsules leave out, and for calibration error.
_GRIPPER_RADIUS_M = 0.105  # Encloses the gripper at any yaw, with a small object in it.


def observe(
    frames: Mapping[str, Frame],
    settings: Settings,
    tray: bool = False,
    background: Heightmap | None = None,
    arm_parked: bool = True,
) -> FusedHeightmap:
    """Fuse the cameras' frames into a heightmap with an obstacle map, in which the parked robot is no obstacle.

    Args:
        frames: By camera name.
        settings: For the region, the robot and the keep-out boxes.
        tray: Whether to map the tray, instead of the workspace.
        background: The heightmap of the empty table, to be subtracted.
        arm_parked: False if nothing is known of the arm. Whatever is seen of it is then an obstacle.
    """
    fused, workspace = fuse(frames, settings, tray, background), settings.region(tray)
    region = obstacle_region(workspace)
    robot_z_m = _parked_robot_z_m(settings.robot, region) if arm_parked else _no_robot_z_m(region)
    known = KnownSpace(robot_z_m, settings.safety.keep_out_m, None if tray else background)
    obstacles = map_obstacles([frame.depth for frame in frames.values()], workspace, known)
    if not tray:
        obstacles = with_known_walls(obstacles, workspace, settings.tote)
    return replace(fused, heightmap=replace(fused.heightmap, obstacles=obstacles))


def _no_robot_z_m(region: Workspace) -> Array:
    return np.tile(np.array([-NOTHING_Z_M, NOTHING_Z_M], np.float32)[:, None, None], region.shape)


@lru_cache(maxsize=4)
def _parked_robot_z_m(robot: RobotSettings, region: Workspace) -> Array:
    """Return (2, rows, columns): the lowest and the highest z at which a camera may see the parked robot."""
    kinematics, centres_m = kinematics_of(robot), pixel_centres_m(region)
    frames = kinematics.link_poses(tool_down_joints_rad(robot.home_m, kinematics)[None])[0]
    spans_z_m = _no_robot_z_m(region).reshape(2, -1)

    def add(centre_m: Array, radius_m: float, low_z_m: float, high_z_m: float) -> None:
        under = np.linalg.norm(centres_m - centre_m[:2], axis=1) < radius_m
        spans_z_m[0, under] = np.minimum(spans_z_m[0, under], low_z_m)
        spans_z_m[1, under] = np.maximum(spans_z_m[1, under], high_z_m)

    for capsule in kinematics.capsules:
        radius_m, pose = capsule.radius_m + _LINK_MARGIN_M, frames[capsule.link]
        for point_m in np.linspace(capsule.start_m, capsule.end_m, 8) @ pose[:3, :3].T + pose[:3, 3]:
            add(point_m, radius_m, point_m[2] - radius_m, point_m[2] + radius_m)
            if capsule.housing and capsule.link <= 2:  # The circle that the shoulder sweeps, over its mount and cables.
                axis_m = frames[1, :3, 3]
                swept_m = math.dist(point_m[:2], axis_m[:2]) + radius_m + capsule.radius_m / 2
                add(axis_m, swept_m, region.z_min_m, point_m[2] + radius_m)
    add(np.array(robot.home_m), _GRIPPER_RADIUS_M, region.z_min_m, robot.home_z_m + 2 * robot.tool_length_m)
    return spans_z_m.reshape(2, *region.shape)
