"""The keeper process, which decides whether a launch may begin and ends it when a node ends on purpose.

Launch files can restart a process, or end with it, but cannot tell a kill from an exit. So every node is restarted, and
the launch ends with this process alone. A node that exits by itself tells it so; one that is killed cannot.

No node joins the graph until the keeper listens, and the keeper listens only once it holds the launch's claims. A
launch that is refused therefore never disturbs the one that is running.
"""

import os
import select
import socket
import time
from contextlib import suppress

from ros_rl.core.errors import DeadlineError

CLAIMS_VARIABLE = "ROS_RL_CLAIMS"  # The nodes that a launch needs for itself. Every launch with a keeper sets it.
_START_TIMEOUT_S = 60.0
_POLL_S = 0.1


def _address() -> str:
    return f"\0ros_rl launch {os.getppid()}"  # an abstract name, which all children of one launch share


def await_first_exit(signals: list[int]) -> int:
    """Wait for the first node to report its exit, and return its status, or 0 after a signal."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as inbox:
        inbox.bind(_address())
        while not signals:
            if select.select([inbox], [], [], _POLL_S)[0] and (status := inbox.recv(1)):
                return status[0]
    return 0


def await_keeper(signals: list[int]) -> None:
    """Wait until the launch's keeper listens or a signal arrives. A node that was started by hand does not wait."""
    deadline = time.monotonic() + _START_TIMEOUT_S
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as probe:
        while CLAIMS_VARIABLE in os.environ and not signals and probe.connect_ex(_address()):
            if time.monotonic() > deadline:
                raise DeadlineError(f"Waited {_START_TIMEOUT_S:g} s for the launch's keeper. See its messages above.")
            time.sleep(_POLL_S)


def report_exit_status(status: int) -> None:
    """Report this node's exit status, if it has a keeper."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as outbox, suppress(OSError):
        outbox.setblocking(False)
        outbox.sendto(bytes([status]), _address())
