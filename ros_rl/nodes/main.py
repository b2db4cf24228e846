"""The entry point of every node's process."""

import importlib
import os
import sys
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path

from ros_rl.core.errors import RosRlError
from ros_rl.core.malloc import keep_freed_memory
from ros_rl.core.settings_file import read_parameter_file, read_ros_parameters, without_ros_parameters
from ros_rl.nodes.launching.distro import distro_error
from ros_rl.nodes.launching.keeper import await_first_exit, await_keeper, report_exit_status
from ros_rl.nodes.launching.query import SETTINGS_FILE_VARIABLE, file_settings
from ros_rl.nodes.launching.watchdog import watch_launchers
from ros_rl.nodes.network.transport import configured_transport
from ros_rl.nodes.spinning import captured_signals, create_node, limit_teardown_time, spin


def main(name: str) -> int:
    """Run the named node, or the keeper, and return the process's exit status."""
    with captured_signals() as signals, ExitStack() as teardown:  # Signals are caught before the slow imports.
        watch_launchers()
        status = 1
        try:
            status = _run_keeper(signals) if name == "keeper" else _run_node(name, signals, teardown)
        except ModuleNotFoundError as error:
            remedy = "Activate the environment of docs/install.md, and source the workspace of the arm's driver."
            print(f"{name}: {error} in {sys.executable}. {remedy}", file=sys.stderr)
            status = 2
        except RosRlError as error:
            print(f"{name}: {error}", file=sys.stderr)
            status = 2
        finally:
            report_exit_status(status)
            limit_teardown_time()
        return status


def _run_keeper(signals: list[int]) -> int:
    _check_distro()
    from ros_rl.nodes.launching.claims import claimed
    from ros_rl.nodes.launching.preflight import check_launch

    namespace = next((word.removeprefix("__ns:=") for word in sys.argv if word.startswith("__ns:=")), "/")
    assigned = dict(value.partition(":=")[::2] for option, value in pairwise(sys.argv) if option == "-p")
    parameters = file_settings(os.environ) | _read_parameter_files() | without_ros_parameters(assigned)
    check_launch(os.environ, parameters)
    with claimed(os.environ, namespace, parameters):
        return await_first_exit(signals)


def _run_node(name: str, signals: list[int], teardown: ExitStack) -> int:
    await_keeper(signals)
    if signals:
        return 0
    _check_distro()
    _read_parameter_files()  # ROS's own reader silently keeps only the last of two equal keys.
    keep_freed_memory()
    with configured_transport():
        import rclpy
        from rclpy.signals import SignalHandlerOptions

        try:
            rclpy.init(args=_ros_arguments(), signal_handler_options=SignalHandlerOptions.NO)
        except RuntimeError as error:
            raise RosRlError(f"ROS cannot read the arguments or a parameter file. Correct this: {error}") from None
        # By convention, the node `name` is the class NameNode in nodes/name.py.
        module, class_name = f"ros_rl.nodes.{name}", f"{name.capitalize()}Node"
        node = create_node(lambda: getattr(importlib.import_module(module), class_name)(), teardown)
    spin(node, signals)
    return 0


def _ros_arguments() -> list[str]:
    """Return the command line, with ROS's built-in parameters from the settings file before its own."""
    path = os.environ.get(SETTINGS_FILE_VARIABLE)
    built_in = read_ros_parameters(Path(path)) if path else {}
    options = [word for name, value in built_in.items() for word in ("-p", f"{name}:={value}")]
    return [sys.argv[0], "--ros-args", *options, "--", *sys.argv[1:]]


def _check_distro() -> None:
    if error := distro_error():
        raise RosRlError(error)


def _read_parameter_files() -> dict[str, object]:
    paths = [Path(value) for option, value in pairwise(sys.argv) if option == "--params-file"]
    return {name: value for path in paths for name, value in read_parameter_file(path).items()}
