"""The command `ros-rl init`."""

import shlex
from argparse import Namespace
from collections.abc import Callable
from typing import Any

from ros_rl.cli.console import print_result
from ros_rl.cli.settings import graph_address, is_live, user_settings
from ros_rl.core.errors import RosRlError
from ros_rl.core.files import write_atomically
from ros_rl.core.settings import Settings
from ros_rl.nodes.tools import run_tool

_DESCRIPTION_TIMEOUT_S = 10.0
_USUAL_ACTION = "joint_trajectory_controller/follow_joint_trajectory"


def init(arguments: Namespace) -> None:
    """Write a starting cell file for an arm, from its URDF or from its running driver.

    It gets a workspace that the arm reaches, and a home position from which the arm does not hide it. With --live, the
    driver's topics and actions are looked up too, and its robot_description is saved beside the cell file.
    """
    from ros_rl.commissioning.cell_file import cell_file_text
    from ros_rl.commissioning.layout import fit_layout
    from ros_rl.robots.urdf.arm import UrdfKinematics
    from ros_rl.robots.urdf.documents import absolute_uri

    out, given = arguments.out, user_settings(arguments)
    copy = out.with_suffix(".urdf")
    if not (given.get("robot.urdf") or is_live(arguments)):
        raise RosRlError("Which arm? Give its file as --urdf, or start its driver and give --live.")
    if existing := [path for path in (out, *[copy] * (not given.get("robot.urdf"))) if path.exists()]:
        raise RosRlError(f"'{existing[0]}' exists, and init replaces no file. Give another --out.")
    found = _survey(arguments, needs_description=not given.get("robot.urdf")) if is_live(arguments) else {}
    if description := found.pop("description", None):
        write_atomically(copy, str(description).encode())
    try:
        given = {"robot.trajectory_action": _USUAL_ACTION, "robot.urdf": str(copy), **found, **given}
        given["robot.urdf"] = absolute_uri(str(given["robot.urdf"]))
        chain = UrdfKinematics(Settings().updated(given).robot).chain
        given |= {"workspace.frame": chain.base_frame, "robot.flange_frame": chain.flange_frame}
        given |= (layout := fit_layout(given))
    except RosRlError:
        if description:
            copy.unlink()
        raise
    write_atomically(out, cell_file_text(given).encode())
    settings = Settings().updated(given)
    text = (
        f"Wrote {out}: {len(chain.names)} joints from '{chain.base_frame}' to '{chain.flange_frame}', with the gripper "
        f"'{settings.gripper.model}'.\n"
        "The workspace is x {:g} to {:g}, y {:g} to {:g} and z {:g} to {:g} m.\n".format(*settings.workspace.bounds_m)
    )
    if settings.workspace.z_min_m < 0 and "workspace.z_min_m" in layout:
        text += "The arm is too short for a table at its base's height, so this assumes that it stands on a riser.\n"
    text += f"Try it with `ros-rl eval --cell {shlex.quote(str(out))} --trials 1`."
    print_result(arguments, {"cell": str(out), "settings": {name: settings.flat()[name] for name in given}}, text)


def _survey(arguments: Namespace, needs_description: bool) -> dict[str, object]:
    def prepare(node: Any) -> Callable[[], dict[str, object]]:
        from ros_rl.nodes.description import receive_description
        from ros_rl.nodes.tools.survey import survey_drivers

        description = {"description": receive_description(node, _DESCRIPTION_TIMEOUT_S)} if needs_description else {}
        return lambda: survey_drivers(node) | description

    return run_tool("init", Settings(), graph_address(arguments), prepare)
