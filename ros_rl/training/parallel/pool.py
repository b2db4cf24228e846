"""A pool that distributes work to workers, and retries it when a worker is lost."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import Self, TypeVar, cast

from ros_rl.core.errors import RosRlError
from ros_rl.core.protocols import ProgressCallback
from ros_rl.core.settings import RunSettings
from ros_rl.training.parallel.calls import Backend, WorkerLostError
from ros_rl.training.parallel.cluster import RayBackend
from ros_rl.training.parallel.processes import ProcessBackend

T = TypeVar("T")
_MAX_ATTEMPTS = 3


class WorkerPool:
    """A context manager for `run.workers` workers, which are local or on the Ray cluster `run.ray`.

    Work must be picklable, such as a `functools.partial` of a module-level function, and safe to run twice.
    """

    def __init__(self, run: RunSettings, on_progress: ProgressCallback) -> None:
        self._backend: Backend = RayBackend(run.ray, run.workers, on_progress) if run.ray else ProcessBackend()
        self._threads = ThreadPoolExecutor(run.workers)
        self._on_progress = on_progress
        self._timeout_s = run.worker_timeout_s

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        self._backend.close()
        self._threads.shutdown()

    def submit(self, job: Callable[[], T]) -> Future[T]:
        """Run `job` on a thread of this process as soon as a worker is free, so that it can pass work to `call`."""
        return self._threads.submit(job)

    def call(self, name: str, work: Callable[[], T], trials: float = 1) -> T:
        """Run the work on a worker and return its result, retrying if the worker is lost or hangs.

        `name` is for messages. The work may take as long as this many `trials` may.
        """
        losses: list[str] = []
        while len(losses) < _MAX_ATTEMPTS:
            if losses:
                self._on_progress(f"A worker was lost ({losses[-1]}) during {name}, which another now takes over.")
            try:
                result = self._backend.call(work, min(trials * self._timeout_s, threading.TIMEOUT_MAX))
            except WorkerLostError as loss:
                losses.append(str(loss))
                continue
            if isinstance(result, Exception):
                raise result
            return cast(T, result)
        raise RosRlError(
            f"{_MAX_ATTEMPTS} workers in a row were lost during {name} ({', '.join(losses)}), so it has no result. "
            "If memory ran out, ask for fewer --workers. If the work is only slow, raise run.worker_timeout_s."
        )

    def in_order(self, jobs: Iterable[tuple[str, Callable[[], T]]], ahead: int) -> Iterator[T]:
        """Run (name, work) jobs, at most `ahead` at a time, and yield their results in order.

        Just before a result is yielded, the job `ahead` places after it is taken from `jobs` and submitted.
        """
        futures = (self._threads.submit(self.call, name, work) for name, work in jobs)
        pending = deque(islice(futures, ahead))
        while pending:
            result = pending.popleft().result()
            pending.extend(islice(futures, 1))
            yield result
