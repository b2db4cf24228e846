"""Flags that several commands share. Each function takes a command's `add_argument`."""

from collections.abc import Callable
from pathlib import Path

from ros_rl.core.gripper_presets import GRIPPERS
from ros_rl.core.learning_settings import ARRANGE_TASK, TASKS
from ros_rl.core.robot_settings import ROBOTS
from ros_rl.core.tote import STANDARD_HEIGHT_M

AddArgument = Callable[..., object]
TASK_HELP = f"the task: {', '.join(TASKS)}, {ARRANGE_TASK}, or your own as module:Class"


def bag_reading_options(add: AddArgument) -> None:
    """Add the flags that override a bag's topic names and camera pose."""
    add("--remap", nargs="+", action="extend", metavar="FROM:=TO", help="rename a bag's topics as it is read")
    add("--calibration", metavar="FILE", help="a pose file with the camera extrinsics, to use instead of the bag's")


def bag_options(add: AddArgument) -> None:
    """Add the argument BAG, with the flags for settings and for reading it."""
    add("bag", type=Path, metavar="BAG", help="a bag's folder, or one of its files")
    settings_options(add)
    bag_reading_options(add)


def config_options(add: AddArgument) -> None:
    """Add --config, which is also called --cell, and --set."""
    add("--config", "--cell", type=Path, metavar="FILE", help="a settings or workcell file, such as config/ur5.yaml")
    add(
        "--set",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="override one setting; may be repeated (`ros-rl settings` lists them)",
    )


def settings_options(add: AddArgument, task_required: bool = False) -> None:
    """Add --task, --device, --config and --set."""
    add("--task", required=task_required, help=TASK_HELP if task_required else f"{TASK_HELP} (default: stack)")
    add("--device", help="the PyTorch device: cpu, cuda or cuda:N (default: CUDA if it is available)")
    config_options(add)


def seed_option(add: AddArgument, description: str = "the random seed") -> None:
    """Add --seed."""
    add("--seed", metavar="S", help=f"{description} (default: 0)")


def robot_option(add: AddArgument) -> None:
    """Add --robot, --urdf and --gripper."""
    add("--robot", help=f"a built-in arm: {', '.join(ROBOTS)} (default: ur5)")
    urdf_options(add)


def urdf_options(add: AddArgument) -> None:
    """Add --urdf and --gripper."""
    add("--urdf", metavar="FILE", help="any arm of six or seven joints, as a URDF or xacro file or a package:// URI")
    gripper_option(add)


def gripper_option(add: AddArgument) -> None:
    """Add --gripper."""
    add("--gripper", metavar="MODEL", help=f"the gripper: {', '.join(GRIPPERS)} (default: robotiq)")


def view_option(add: AddArgument) -> None:
    """Add --view."""
    add("--view", action="store_const", const=True, help="serve a live 3D view to a browser on this machine")


def simulation_options(add: AddArgument) -> None:
    """Add the flags of a command that runs the simulator: those for settings, --seed, the arm and the gripper."""
    settings_options(add)
    seed_option(add, "the random seed of the scenes, the initial weights and exploration")
    robot_option(add)


def object_options(add: AddArgument) -> None:
    """Add --objects and --tote."""
    add(
        "--objects",
        nargs="+",
        action="extend",
        metavar="PATH",
        help="draw the heaps of `clear`, or generated goals, from these STL, OBJ, PLY, URDF or MJCF files, or "
        "folders of them; generated, generated:thin and generated:rounded name the built-in generator",
    )
    add(
        "--tote",
        action="store_true",
        help=f"put the objects in a tote whose floor is the workspace, with walls of {STANDARD_HEIGHT_M:g} m unless "
        "tote.height_m gives another height",
    )


def goal_option(add: AddArgument, simulated: bool = True) -> None:
    """Add --goal. With `simulated`, its help names the goals that only the simulator has."""
    others = "; or a scene file, or generated[:KIND] for a new goal in each trial" * simulated
    add("--goal", dest="goal_file", metavar="FILE", help=f"for `arrange`: a heightmap from `ros-rl goal`{others}")


def worker_options(add: AddArgument, jobs: str) -> None:
    """Add --workers and --ray. `jobs` says what runs in parallel, as in "trials to run"."""
    add("--workers", metavar="N", help=f"how many {jobs} in parallel (default: 1)")
    add("--ray", metavar="ADDRESS", help="run the workers on this Ray cluster: HOST:PORT, or auto")


def live_options(add: AddArgument, with_config: bool = True) -> None:
    """Add the flags that say which running ROS graph to connect to."""
    if with_config:
        config_options(add)
    add("--sim", action="store_true", help="connect to a running ROS graph that has a simulated arm (sim:=true)")
    add("--domain", default="", metavar="N", help="the graph's DDS domain (default: ROS_DOMAIN_ID, or 77 with --sim)")
    add("--namespace", default="", metavar="NS", help="the graph's namespace (default: none, or /sim with --sim)")


def simulated_or_live_options(add: AddArgument) -> None:
    """Add the flags of a command that uses either its own simulator or a running ROS graph."""
    seed_option(add, "in simulation: the random seed of the scenes")
    robot_option(add)
    add("--live", action="store_true", help="connect to a real arm's running ROS graph, instead of simulating one here")
    live_options(add)


def board_options(add: AddArgument, with_camera: bool = True) -> None:
    """Add --square for the calibration board and, if a camera is to see it, --camera and the flags of its graph."""
    add("--square", type=float, default=0.025, metavar="M", help="the board's square size in metres (default: 0.025)")
    if with_camera:
        add(
            "--camera",
            default="camera",
            metavar="SECTION",
            help="the camera, by its settings section: camera (default), camera2, camera3 or camera4",
        )
        live_options(add)


def sources_option(add: AddArgument, description: str, metavar: str = "PATH") -> None:
    """Add --from, which takes run folders and bags."""
    add("--from", dest="sources", type=Path, nargs="+", default=[], metavar=metavar, help=description)


def backed_up_output_option(add: AddArgument, contents: str, metavar: str = "FILE") -> None:
    """Add --out, for a command that backs up an existing file before it replaces it."""
    help_text = f"{contents} to write; an existing one is first copied to NAME.1, NAME.2 and so on"
    add("--out", type=Path, metavar=metavar, required=True, help=help_text)
