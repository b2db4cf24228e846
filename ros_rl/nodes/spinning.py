"""The spin loop of every node, with its signal handling and clean shutdown."""

import faulthandler
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ros_rl.nodes.base import BaseNode

_SIGNALS = signal.SIGINT, signal.SIGTERM
TEARDOWN_SIGNAL = signal.SIGPROF  # What the CPU-time timer of `limit_teardown_time` sends.
_TEARDOWN_CPU_S = 3.0
_WIND_DOWN_S = 3.0  # `ros2 launch` escalates to SIGTERM after five seconds.
_RESPONSE_CALLBACKS = 50  # rclpy needs a few rounds of all ready callbacks to send a finished job's response.


@contextmanager
def captured_signals() -> Iterator[list[int]]:
    """Yield a list to which SIGINT and SIGTERM are appended as they arrive. Afterwards, both are ignored.

    rclpy's own handlers would shut the context down before the arm's goal had been cancelled.
    """
    signals: list[int] = []
    for number in _SIGNALS:
        signal.signal(number, lambda received, _: signals.append(received))
    try:
        yield signals
    finally:
        for number in _SIGNALS:  # Python drops its handlers while it exits, and a second Ctrl-C may still come
            signal.signal(number, signal.SIG_IGN)


def spin(node: "BaseNode", signals: list[int]) -> None:
    """Spin until the node ends or a signal arrives, then briefly more, so that its worker can finish and respond.

    The node is closed afterwards, and the caller destroys it.
    """
    from rclpy.executors import SingleThreadedExecutor

    executor = SingleThreadedExecutor()
    executor.add_node(node)
    try:
        while not signals and not node.ended:
            node.spin_once(executor)
    finally:
        node.begin_stopping()
        deadline = time.monotonic() + _WIND_DOWN_S
        callbacks_left = 0
        while (node.busy or callbacks_left) and time.monotonic() < deadline:
            callbacks_left = _RESPONSE_CALLBACKS if node.busy else callbacks_left - 1
            node.spin_once(executor, timeout_s=0.002)
        node.close()
        executor.shutdown(timeout_sec=0)


def limit_teardown_time(cpu_s: float = _TEARDOWN_CPU_S) -> None:
    """Limit the CPU time that the process may still use, once its work is done and saved.

    If leaving DDS loops for ever, the process prints a traceback and dies of `TEARDOWN_SIGNAL`. The clock is the
    process's own CPU time, so a busy machine cuts nothing short.
    """
    faulthandler.register(TEARDOWN_SIGNAL, chain=True)
    signal.setitimer(signal.ITIMER_PROF, cpu_s)
