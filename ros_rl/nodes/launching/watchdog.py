"""Ends a node when its launcher has ended, even if the launcher was killed and could not tell it."""

import os
import select
import signal
import threading
import time
from collections.abc import Sequence
from contextlib import suppress

# The launchers' process ids. There are two when `ros-rl launch` has handed over to `ros2 launch`. A node cannot use its
# parent's id instead, because the parent may have died before the node has started up far enough to ask.
LAUNCHERS_VARIABLE = "ROS_RL_LAUNCHER_PIDS"
STOP_TIMEOUT_S = 10.0  # A node that has not stopped this long after being asked to is killed.


def watch_launchers() -> None:
    """Start a thread that stops this process once a launcher has ended. A node started by hand has no launcher."""
    if pids := [int(word) for word in os.environ.get(LAUNCHERS_VARIABLE, "").split()]:
        threading.Thread(target=_stop_after, args=[pids], name="launcher watchdog", daemon=True).start()


def _stop_after(pids: Sequence[int]) -> None:
    with suppress(ProcessLookupError):  # It has ended already.
        select.select([os.pidfd_open(pid) for pid in pids], [], [])
    os.kill(os.getpid(), signal.SIGTERM)  # This is an orderly stop, in which the executor cancels the arm's goal.
    time.sleep(STOP_TIMEOUT_S)
    os.kill(os.getpid(), signal.SIGKILL)
