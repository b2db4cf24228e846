"""The life of a node's process."""

import importlib
import sys
from contextlib import ExitStack

from ros_rl.core.errors import RosRlError
from ros_rl.core.heap import keep_freed_memory
from ros_rl.nodes.dead_ports import dead_ports_shunned
from ros_rl.nodes.launching.keeper import keep, tell_keeper
from ros_rl.nodes.spinning import bound_teardown, noted_signals, spin


def main(name: str) -> int:
    with noted_signals() as signals:  # before the slow imports
        if name == "keeper":
            return keep(signals)
        keep_freed_memory()
        status = 1
        with ExitStack() as teardown:
            try:
                status = _live(name, signals, teardown)
            finally:
                tell_keeper(status)
                bound_teardown()
        return status


def _live(name: str, signals: list[int], teardown: ExitStack) -> int:
    import rclpy
    from rclpy.signals import SignalHandlerOptions

    try:
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:
        print(f"{name}: ROS cannot read the arguments or a parameter file. Correct this: {error}", file=sys.stderr)
        return 2
    teardown.callback(rclpy.shutdown)
    try:
        kind = getattr(importlib.import_module(f"ros_rl.nodes.{name}"), f"{name.capitalize()}Node")
        with dead_ports_shunned(rclpy.get_default_context().get_domain_id()):
            node = kind()
        teardown.callback(node.destroy_node)
        spin(node, signals)
    except ModuleNotFoundError as error:
        remedy = "Activate the environment of docs/install.md, and source the workspace of the arm's driver."
        print(f"{name}: {error} in {sys.executable}. {remedy}", file=sys.stderr)
        return 2
    except RosRlError as error:
        print(f"{name}: {error}", file=sys.stderr)
        return 2
    return 0
