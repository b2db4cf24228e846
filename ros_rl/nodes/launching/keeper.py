"""Ends a launch when one of its nodes ends on purpose.

Launch files can restart a process, or end with it, but cannot tell a kill from an exit. So every node is restarted, and
the launch ends with this process alone. A node that exits by itself tells it so; one that is killed cannot.
"""

import os
import select
import socket
from contextlib import suppress


def _address() -> str:
    return f"\0ros_rl launch {os.getppid()}"  # an abstract name, which all children of one launch share


def keep(signals: list[int]) -> int:
    """The status of the first node that tells of its exit."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as post:
        post.bind(_address())
        while not signals:
            if select.select([post], [], [], 0.1)[0] and (status := post.recv(1)):
                return status[0]
    return 0


def tell_keeper(status: int) -> None:
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as post, suppress(OSError):  # started by hand, it has none
        post.setblocking(False)
        post.sendto(bytes([status]), _address())
