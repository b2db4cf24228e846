"""Workers that are tasks on a Ray cluster."""

import os
import socket
import threading
from collections.abc import Callable
from typing import Any

from ros_rl import __version__
from ros_rl.core.errors import CancelledError, RosRlError
from ros_rl.core.protocols import ProgressCallback
from ros_rl.training.parallel.calls import ONE_THREAD, LostError, answer

_NO_REPORTS = {"RAY_USAGE_STATS_ENABLED": "0"}
_CONNECT_S, _LOOK_S = 5.0, 0.2
_REMEDY = "Check the address, and that `ray start --head --disable-usage-stats` has been run there."


class Cluster:
    """Joins a cluster that is running, and never starts one."""

    def __init__(self, address: str, workers: int, on_progress: ProgressCallback) -> None:
        os.environ.update(_NO_REPORTS)
        try:
            import ray
        except ImportError:
            raise RosRlError("--ray needs Ray, which is not installed. Run `pip install 'ros_rl[ray]'`.") from None
        self._ray, self._closed, self._calls = ray, False, 0
        self._turn = threading.Condition()
        if ray.is_initialized():
            raise RosRlError("This process has joined a Ray cluster already. Call ray.shutdown() first.")
        try:
            if address != "auto":  # Ray itself would go on trying for minutes
                host, _, port = address.rpartition(":")
                socket.create_connection((host.strip("[]"), int(port)), _CONNECT_S).close()
            environment = {"env_vars": ONE_THREAD | _NO_REPORTS}
            ray.init(address, runtime_env=environment, log_to_driver=False, logging_level="error")
        except (OSError, RuntimeError, ValueError) as error:
            reason = " ".join(str(error).split()).rstrip(".")
            raise RosRlError(f"Cannot join a Ray cluster at '{address}': {reason}. {_REMEDY}") from None
        if (cpus := int(ray.cluster_resources().get("CPU", 0))) < workers:
            on_progress(f"The cluster has {cpus} CPUs for {workers} workers. The others wait until it has more.")
        self._answer = ray.remote(num_cpus=1, max_retries=0)(answer)  # the pool tries again, and says so

    def call(self, work: Callable[[], Any]) -> Any:
        with self._turn:
            if self._closed:
                raise CancelledError
            self._calls += 1
        try:
            return self._wait_for(self._answer.remote(work, __version__))
        finally:
            with self._turn:
                self._calls -= 1
                self._turn.notify()

    def close(self) -> None:
        with self._turn:  # Ray must not be shut down under a thread that is waiting on it
            self._closed = True
            self._turn.wait_for(lambda: not self._calls)
        self._ray.shutdown()  # which ends this command's tasks

    def _wait_for(self, reply: Any) -> Any:
        ray, errors = self._ray, self._ray.exceptions
        while not ray.wait([reply], timeout=_LOOK_S)[0]:
            if self._closed:
                raise CancelledError
        try:
            return ray.get(reply)
        except (errors.RayTaskError, errors.RaySystemError, errors.RuntimeEnvSetupError) as error:
            reason = str(error).strip().splitlines()[-1]  # `answer` raises nothing, so it never began
            raise RosRlError(
                f"A Ray worker cannot begin ({reason}). Install ros_rl {__version__} on every machine of the cluster."
            ) from None
        except errors.RayError as error:
            raise LostError(type(error).__name__) from None
