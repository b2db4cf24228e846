"""Spinning a node in one place, and leaving cleanly."""

import faulthandler
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ros_rl.nodes.base import BaseNode

_SIGNALS = signal.SIGINT, signal.SIGTERM
TEARDOWN_SIGNAL, _TEARDOWN_CPU_S = signal.SIGPROF, 3.0
_WIND_DOWN_S = 3.0  # ros2 launch escalates after five
_ANSWER_CALLBACKS = 50  # rclpy needs a few rounds of all that is ready to send a finished job's answer


@contextmanager
def noted_signals() -> Iterator[list[int]]:
    """Our own handlers, because rclpy's would shut the context down before an arm's goal had been cancelled."""
    signals: list[int] = []
    for number in _SIGNALS:
        signal.signal(number, lambda received, _: signals.append(received))
    try:
        yield signals
    finally:
        for number in _SIGNALS:  # Python drops its handlers while it exits, and a second Ctrl-C may still come
            signal.signal(number, signal.SIG_IGN)


def spin(node: "BaseNode", signals: list[int]) -> None:
    """Until the node ends or a signal comes; then for a moment more, so that its worker can wind down and answer.

    The caller destroys it.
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
            callbacks_left = _ANSWER_CALLBACKS if node.busy else callbacks_left - 1
            node.spin_once(executor, timeout_s=0.002)
        node.close()
        executor.shutdown(timeout_sec=0)


def bound_teardown(cpu_s: float = _TEARDOWN_CPU_S) -> None:
    """For a process whose work is done and saved. If leaving DDS spins, it says where and dies of `TEARDOWN_SIGNAL`.

    The clock is its own CPU time, so a busy machine cuts nothing short.
    """
    faulthandler.register(TEARDOWN_SIGNAL, chain=True)
    signal.setitimer(signal.ITIMER_PROF, cpu_s)
