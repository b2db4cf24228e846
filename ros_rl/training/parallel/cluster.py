"""The backend whose workers are tasks on a Ray cluster."""

import faulthandler
import os
import socket
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

from ros_rl import __version__
from ros_rl.core.errors import CancelledError, RosRlError
from ros_rl.core.protocols import ProgressCallback
from ros_rl.training.parallel.calls import ONE_THREAD, WorkerLostError, run_in_worker

_NO_USAGE_STATS = {"RAY_USAGE_STATS_ENABLED": "0"}
_CONNECT_TIMEOUT_S = 5.0
_STDERR_FD = 2
_POLL_PERIOD_S = 0.2  # How often a waiting call checks whether the backend was closed.
_REMEDY = "Check the address, and that `ray start --head --disable-usage-stats` has been run there."


def _with_deadline(work: Callable[[], Any], timeout_s: float) -> Any:
    """Run the work, and end this process if it takes too long. So the time in Ray's queue does not count."""
    faulthandler.dump_traceback_later(timeout_s, file=_STDERR_FD, exit=True)
    try:
        return work()
    finally:
        faulthandler.cancel_dump_traceback_later()


class RayBackend:
    """Joins a running Ray cluster at `address` (HOST:PORT or `auto`). It never starts one."""

    def __init__(self, address: str, workers: int, on_progress: ProgressCallback) -> None:
        os.environ.update(_NO_USAGE_STATS)
        try:
            import ray
        except ImportError:
            raise RosRlError("--ray needs Ray, which is not installed. Run `pip install 'ros_rl[ray]'`.") from None
        self._ray = ray
        self._closed = False
        self._active_calls = 0
        self._condition = threading.Condition()
        if ray.is_initialized():
            raise RosRlError("This process has joined a Ray cluster already. Call ray.shutdown() first.")
        try:
            if address != "auto":  # Ray itself would retry for minutes.
                host, _, port = address.rpartition(":")
                socket.create_connection((host.strip("[]"), int(port)), _CONNECT_TIMEOUT_S).close()
            environment = {"env_vars": ONE_THREAD | _NO_USAGE_STATS}
            ray.init(address, runtime_env=environment, log_to_driver=False, logging_level="error")
        except (OSError, RuntimeError, ValueError) as error:
            reason = " ".join(str(error).split()).rstrip(".")
            raise RosRlError(f"Cannot join a Ray cluster at '{address}': {reason}. {_REMEDY}") from None
        if (cpus := int(ray.cluster_resources().get("CPU", 0))) < workers:
            on_progress(f"The cluster has {cpus} CPUs for {workers} workers. The others wait until it has more.")
        self._remote_function = ray.remote(num_cpus=1, max_retries=0)(run_in_worker)  # The pool retries, and says so.

    def call(self, work: Callable[[], Any], timeout_s: float) -> Any:
        """Run the work as a Ray task and return its result, or raise WorkerLostError."""
        with self._condition:
            if self._closed:
                raise CancelledError
            self._active_calls += 1
        try:
            return self._wait_for(self._remote_function.remote(partial(_with_deadline, work, timeout_s), __version__))
        finally:
            with self._condition:
                self._active_calls -= 1
                self._condition.notify()

    def close(self) -> None:
        """Cancel the calls in progress, and leave the cluster."""
        with self._condition:  # Ray must not be shut down while a thread is waiting on it.
            self._closed = True
            self._condition.wait_for(lambda: not self._active_calls)
        self._ray.shutdown()  # This also ends this command's tasks.

    def _wait_for(self, result_ref: Any) -> Any:
        ray, errors = self._ray, self._ray.exceptions
        while not ray.wait([result_ref], timeout=_POLL_PERIOD_S)[0]:
            if self._closed:
                raise CancelledError
        try:
            return ray.get(result_ref)
        except (errors.RayTaskError, errors.RaySystemError, errors.RuntimeEnvSetupError) as error:
            reason = str(error).strip().splitlines()[-1]  # `run_in_worker` raises nothing, so it never started.
            raise RosRlError(
                f"A Ray worker cannot begin ({reason}). Install ros_rl {__version__} on every machine of the cluster."
            ) from None
        except errors.RayError as error:
            raise WorkerLostError(type(error).__name__) from None
