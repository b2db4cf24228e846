"""Checks that the arm can work in the workcell that the settings describe."""

import itertools
from collections.abc import Sequence

import numpy as np

from ros_rl.core.errors import RosRlError
from ros_rl.core.settings import Settings
from ros_rl.core.workspace import Workspace
from ros_rl.robots.arms import kinematics_of
from ros_rl.robots.gripper import GripperShape
from ros_rl.robots.kinematics import Kinematics


def check_reach(settings: Settings) -> None:
    """Raise RosRlError if the workspace is out of reach, or the home, tray, drop-off or gripper does not fit it."""
    robot, shape, tray = settings.robot, GripperShape.of(settings.gripper), settings.tray
    if robot.has_ur_driver and settings.workspace.frame.rpartition("/")[2] == f"{robot.joint_prefix}base":
        raise RosRlError("UR's frame 'base' is 'base_link' turned by half a turn. Give the workspace in 'base_link'.")
    if (robot.model == "baxter") != (settings.gripper.model == "baxter"):
        raise RosRlError(f"The gripper '{settings.gripper.model}' does not fit a {robot.model}. Change gripper.model.")
    gripper = settings.gripper
    on_tool_io = gripper.model == "rg2" or (
        gripper.is_suction and not (gripper.vacuum_service and gripper.vacuum_topic)
    )
    if on_tool_io and not robot.has_ur_driver:
        raise RosRlError(
            f"The gripper '{gripper.model}' is set up for a UR's tool IO. For a UR, set robot.driver to ur; otherwise "
            "change the gripper's settings."
        )
    if any(each.on_wrist for each in settings.cameras) and kinematics_of(robot).link_from_flange[2, 2] < 1:
        raise RosRlError(
            "A camera on the wrist needs a robot.flange_frame whose z points out of the flange. Add such a link to "
            "the URDF, and name it."
        )
    if robot.tool_length_m <= shape.finger_length_m:
        raise RosRlError(
            f"robot.tool_length_m is {robot.tool_length_m} m, no longer than the fingers ({shape.finger_length_m} m). "
            "Measure it from the flange."
        )
    if tray and _overlap(tray, settings.workspace):
        raise RosRlError("reset.tray overlaps the workspace. Put it beside it.")
    points_m = [robot.home_m, robot.drop_off_m]
    for name, region in (("workspace", settings.workspace), ("tray", tray)):
        if region:
            if region.margin_m(robot.home_x_m, robot.home_y_m) > -shape.palm_thickness_m:
                raise RosRlError(
                    f"The home position is within {shape.palm_thickness_m} m of the {name}, where the camera would "
                    "see the gripper as an object. Change robot.home_x_m or robot.home_y_m."
                )
            points_m += extreme_points_m(region, kinematics_of(robot))
    if settings.workspace.margin_m(*robot.drop_off_m[:2]) > 0:
        raise RosRlError("robot.drop_off is over the workspace, so nothing would ever be cleared. Move it outside.")
    for point_m in points_m:
        check_point(point_m, kinematics_of(robot))


def check_point(point_m: Sequence[float], kinematics: Kinematics) -> None:
    """Raise RosRlError unless the TCP reaches a point, pointing down and within the joint limits."""
    joints_rad = kinematics.inverse(np.array([*point_m, 0.0]))[0]
    low, high = kinematics.limits_rad.T
    if (beyond := ((joints_rad < low) | (joints_rad > high))[:-1]).any():
        raise RosRlError(
            "The point ({:.3f}, {:.3f}, {:.3f}) m is out of the arm's reach: ".format(*point_m)
            + f"it takes {kinematics.joint_names[beyond.argmax()]} past its limit. Move the workspace or the home."
        )


def extreme_points_m(region: Workspace, kinematics: Kinematics) -> list[tuple[float, float, float]]:
    """Return the region's corners, and points up the vertical line in it that is nearest to the arm's first joint."""
    (x0, x1, y0, y1, z0, z1), base_m = region.bounds_m, kinematics.origins[0, :2, 3].tolist()
    nearest_m = min(max(base_m[0], x0), x1), min(max(base_m[1], y0), y1)
    return [*itertools.product((x0, x1), (y0, y1), (z0, z1)), *((*nearest_m, z) for z in np.linspace(z0, z1, 7))]


def _overlap(a: Workspace, b: Workspace) -> bool:
    return a.x_min_m < b.x_max_m and b.x_min_m < a.x_max_m and a.y_min_m < b.y_max_m and b.y_min_m < a.y_max_m
