"""Flags that several commands share."""

from collections.abc import Callable
from pathlib import Path

from ros_rl.core.learning_settings import TASKS
from ros_rl.core.robot_settings import ROBOTS

Add = Callable[..., object]  # a command's `add_argument`
TASK = f"{', '.join(TASKS)}, or your own as module:Class"


def reading_options(add: Add) -> None:
    add("--remap", nargs="+", action="extend", metavar="FROM:=TO", help="renames a bag's topics")
    add("--calibration", metavar="FILE", help="the camera's pose, in place of what the bag says")


def bag_options(add: Add) -> None:
    add("bag", type=Path, metavar="BAG", help="a bag's folder, or one file of it")
    settings_options(add)
    reading_options(add)


def file_options(add: Add) -> None:
    add("--config", "--cell", type=Path, metavar="FILE", help="a settings or cell file, like config/ur5.yaml")
    add("--set", action="append", default=[], metavar="NAME=VALUE", help="one setting; may be repeated")


def settings_options(add: Add, task_required: bool = False) -> None:
    add("--task", required=task_required, help=TASK + ("" if task_required else " (default: stack)"))
    add("--device", help="cpu, cuda or cuda:N (default: CUDA where there is one)")
    file_options(add)


def simulation_options(add: Add) -> None:
    settings_options(add)
    add("--seed", metavar="S", help="seeds the scenes, the weights and exploration (default: 0)")
    add("--robot", help=f"{', '.join(ROBOTS)} (default: ur5)")


def worker_options(add: Add, what: str) -> None:
    add("--workers", metavar="N", help=f"{what} side by side (default: 1)")
    add("--ray", metavar="ADDRESS", help="run them on this Ray cluster: HOST:PORT, or auto")


def live_options(add: Add, cell_file: bool = True) -> None:
    if cell_file:
        file_options(add)
    add("--sim", action="store_true", help="the graph was launched with sim:=true")
    add("--domain", default="", metavar="N", help="its DDS domain (default: ROS_DOMAIN_ID, or 77 with --sim)")
    add("--namespace", default="", metavar="NS", help="its namespace (default: none, or /sim with --sim)")


def any_cell_options(add: Add) -> None:
    add("--seed", metavar="S", help="in simulation: seeds the scenes (default: 0)")
    add("--robot", help=f"{', '.join(ROBOTS)} (default: ur5)")
    add("--live", action="store_true", help="use a running graph, instead of a simulator in this process")
    live_options(add)


def board_options(add: Add, camera: bool = True) -> None:
    add("--square", type=float, default=0.025, metavar="M", help="the edge of the board's squares (default: 0.025)")
    if camera:
        add("--camera", default="camera", metavar="SECTION", help="camera (default), camera2, camera3 or camera4")
        live_options(add)


def sources_option(add: Add, about: str, metavar: str = "PATH") -> None:
    add("--from", dest="sources", type=Path, nargs="+", default=[], metavar=metavar, help=about)


def kept_out_option(add: Add, what: str) -> None:
    add("--out", type=Path, metavar="FILE", required=True, help=f"{what} to write; an earlier one is kept")
