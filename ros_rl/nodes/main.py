"""The life of a node's process: start, spin in one place, and leave cleanly."""

import importlib
import signal
import sys
import time

from ros_rl.core.errors import RosRlError

_SIGNALS = signal.SIGINT, signal.SIGTERM
_WIND_DOWN_S = 3.0  # ros2 launch escalates after five


def main(name: str) -> int:
    # The handlers come before the slow imports. They are our own, because rclpy's would shut the context down
    # before the executor had cancelled the arm's goal.
    signals: list[int] = []
    for number in _SIGNALS:
        signal.signal(number, lambda received, _: signals.append(received))

    import rclpy
    from rclpy.executors import SingleThreadedExecutor
    from rclpy.signals import SignalHandlerOptions

    try:
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:
        print(f"{name}: ROS cannot read the arguments or a parameter file. Correct this: {error}", file=sys.stderr)
        return 2
    try:
        node = getattr(importlib.import_module(f"ros_rl.nodes.{name}"), f"{name.capitalize()}Node")()
        executor = SingleThreadedExecutor()
        executor.add_node(node)
        try:
            while not signals and not node.ended:
                node.spin_once(executor)
        finally:
            node.begin_stopping()
            deadline = time.monotonic() + _WIND_DOWN_S
            while node.busy and time.monotonic() < deadline:
                node.spin_once(executor)
            node.close()
            node.destroy_node()
    except ModuleNotFoundError as error:
        print(f"{name}: {error} in {sys.executable}. Activate the environment of docs/install.md.", file=sys.stderr)
        return 2
    except RosRlError as error:
        print(f"{name}: {error}", file=sys.stderr)
        return 2
    finally:
        rclpy.shutdown()
        for number in _SIGNALS:  # Python drops its handlers while it exits, and a second Ctrl-C may still come
            signal.signal(number, signal.SIG_IGN)
    return 0
