"""The seam between the pool and where its work is done, and what a worker does with a call."""

import traceback
from collections.abc import Callable
from typing import Any, Protocol

from ros_rl import __version__
from ros_rl.core.errors import RosRlError
from ros_rl.core.malloc import keep_freed_memory

# The workers are what runs side by side. Threads within each would only fight over the same cores.
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1")


class LostError(Exception):
    """A worker ended before it had answered. The message says how."""


class Host(Protocol):
    def call(self, work: Callable[[], Any]) -> Any:
        """Waits for `answer` on a free worker, or raises LostError. Each of the pool's threads may be in one call."""

    def close(self) -> None:
        """Ends the calls that are under way, with CancelledError."""


def answer(work: Callable[[], Any], version: str) -> Any:
    """What the work gives, or else an error for the caller to raise."""
    if version != __version__:
        return RosRlError(f"A worker has ros_rl {__version__}, not {version}. Install the same on every machine.")
    keep_freed_memory()
    try:
        return work()
    except RosRlError as error:
        return error
    except Exception:  # as text, since not every exception can be sent
        return RuntimeError(f"In a worker:\n{traceback.format_exc()}")
