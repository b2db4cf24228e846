"""The commands that start the ROS graph: `launch` and `demo`."""

import time
from argparse import Namespace
from pathlib import Path

from ros_rl.cli.console import print_progress
from ros_rl.cli.runs import report_runs
from ros_rl.core.errors import RosRlError
from ros_rl.core.settings_file import parse_assignments
from ros_rl.nodes.launching import launcher
from ros_rl.nodes.launching.domains import free_domain

_DEMO_TRIALS = 10


def launch(arguments: Namespace) -> int:
    """Start the ROS 2 nodes of one of the package's launch files."""
    return launcher.launch(arguments.file, parse_assignments(arguments.arguments, ":="))


def demo(arguments: Namespace) -> int:
    """Run a demo in which a simulated UR5 stacks cubes through ROS 2.

    It runs ten trials with the bundled policy, which goes on learning, and then writes a report.
    """
    from ros_rl.store.run import FILM, Run

    file = launcher.find_launch_file("sim.launch.xml")  # First, so that without ROS the error precedes "Starting".
    folder = arguments.out or Path("runs", time.strftime("demo-%Y%m%d-%H%M%S"))
    print_progress(f"Starting seven ROS 2 nodes for {_DEMO_TRIALS} trials of stacking four cubes, logged in {folder}")
    options = {"run": folder, "film": folder / FILM, "trials": _DEMO_TRIALS, "domain": free_domain()}
    status = launcher.launch(str(file), {"real_time": "false"} | {key: str(options[key]) for key in options})
    if status:
        return status
    with Run(folder) as run:  # ros2 launch exits with 0 even when a node has failed
        if len(run.trials()) < _DEMO_TRIALS:
            raise RosRlError("The demo ended early. The nodes' messages above say why.")
    report_runs(arguments, [folder], folder / "report.html")
    return 0
