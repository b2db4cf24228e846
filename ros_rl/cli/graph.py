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

# Each demo's number of trials, its description, and its settings file.
_DEMOS = {"stack": (10, "stacking four cubes", "sim.yaml"), "clear": (3, "emptying a tote", "tote.yaml")}


def launch(arguments: Namespace) -> int:
    """Start the ROS 2 nodes of one of the package's launch files."""
    return launcher.launch(arguments.file, parse_assignments(arguments.arguments, ":="))


def demo(arguments: Namespace) -> int:
    """Run a demo in which a simulated UR5 stacks cubes, or empties a tote, through ROS 2.

    It runs a few trials with the bundled policy, which goes on learning, and then writes a report.
    """
    from ros_rl.store.run import FILM, Run

    file = launcher.find_launch_file("sim.launch.xml")  # First, so that without ROS the error precedes "Starting".
    folder = arguments.out or Path("runs", time.strftime("demo-%Y%m%d-%H%M%S"))
    trials, job, config = _DEMOS[arguments.task]
    print_progress(f"Starting seven ROS 2 nodes for {trials} trials of {job}, logged in {folder}")
    options = {"run": folder, "film": folder / FILM, "trials": trials, "domain": free_domain()}
    options["config"] = file.parents[1] / "config" / config
    options |= dict.fromkeys(("view", "real_time"), "true" if arguments.view else "false")
    status = launcher.launch(str(file), {key: str(options[key]) for key in options})
    if status:
        return status
    with Run(folder) as run:  # ros2 launch exits with 0 even when a node has failed
        if len(run.trials()) < trials:
            raise RosRlError("The demo ended early. The nodes' messages above say why.")
    report_runs(arguments, [folder], folder / "report.html")
    return 0
