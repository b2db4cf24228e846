"""The interface between the worker pool and its backends, and the function that a worker runs for each call."""

import traceback
from collections.abc import Callable
from typing import Any, Protocol

from ros_rl import __version__
from ros_rl.core.errors import RosRlError
from ros_rl.core.malloc import keep_freed_memory

# The workers provide the parallelism. Threads within each would only compete for the same cores.
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1")


class WorkerLostError(Exception):
    """A worker ended before it returned a result, or was ended. The message says how."""


class Backend(Protocol):
    """Runs calls on workers: local processes, or tasks on a Ray cluster."""

    def call(self, work: Callable[[], Any], timeout_s: float) -> Any:
        """Run `run_in_worker` on a free worker and return its result, or raise WorkerLostError.

        A worker that has not finished within the timeout is ended, and so lost.
        Each of the pool's threads may be in one call at the same time.
        """

    def close(self) -> None:
        """Stop the workers. Calls that are in progress raise CancelledError."""


def run_in_worker(work: Callable[[], Any], version: str) -> Any:
    """Return the result of `work`, or an exception for the caller to raise. `version` is the caller's ros_rl."""
    if version != __version__:
        return RosRlError(f"A worker has ros_rl {__version__}, not {version}. Install the same on every machine.")
    keep_freed_memory()
    try:
        return work()
    except RosRlError as error:
        return error
    except Exception:  # Returned as text, since not every exception can be pickled.
        return RuntimeError(f"In a worker:\n{traceback.format_exc()}")
