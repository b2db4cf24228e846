"""Writes a starting cell file."""

import json
from collections.abc import Mapping

from ros_rl.core.settings import Settings
from ros_rl.core.settings_file import FORMAT_VERSION

_HEADER = """\
# A workcell, written by `ros-rl init`. docs/add-your-robot.md says what to check before a real arm runs with it, and
# docs/settings.md lists all settings. Lengths are in metres, in the frame that workspace.frame names.
"""
_COMMENTS = {
    "workspace.z_min_m": "the table top",
    "workspace.z_max_m": "anything higher is taken for a person's hand",
    "robot.trajectory_action": "the FollowJointTrajectory action of the arm's controller",
    "robot.force_from": "wrench, from robot.wrench_topic; or efforts, for an arm without a force-torque sensor",
    "robot.tool_yaw_rad": "from the flange's x to the jaws' closing axis",
    "camera.pose": "the extrinsics file from `ros-rl calibrate`; empty to use tf",
    "safety.keep_out": "x_min x_max y_min y_max z_min z_max, each box ending in a semicolon",
}
_ALWAYS = (*_COMMENTS, "robot.joint_topic", "robot.wrench_topic", "gripper.model", "camera.preset")
_OF_SUCTION = ["gripper.cup_diameter_m", "gripper.force_n", "gripper.vacuum_service", "gripper.vacuum_topic"]


def cell_file_text(given: Mapping[str, object]) -> str:
    """Return a settings file with these settings, and with those others that every real cell must check."""
    settings = Settings().updated(given)
    of_gripper = _OF_SUCTION if settings.gripper.is_suction else ["robot.gripper_action"] * settings.gripper.has_action
    lines, section = [f"version: {FORMAT_VERSION}"], ""
    for name, value in settings.flat().items():
        key, _, leaf = name.partition(".")
        if name in given or name in _ALWAYS or name in of_gripper:
            lines += [f"{key}:"] * (key != section)
            section, comment = key, f"  # {_COMMENTS[name]}" if name in _COMMENTS else ""
            lines.append(f"  {leaf}: {json.dumps(value, ensure_ascii=False)}{comment}")
        elif name == "robot.tool_length_m":
            lines.append("  # A real arm does not enable until you give this, measured from the flange to the TCP.")
            lines.append(f"  # {leaf}: {value}")
    return _HEADER + "\n".join(lines) + "\n"
