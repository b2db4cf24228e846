"""Handing work to workers, and handing it out again when one is lost."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import Self, TypeVar, cast

from ros_rl.core.errors import RosRlError
from ros_rl.core.protocols import ProgressCallback
from ros_rl.core.settings import RunSettings
from ros_rl.training.parallel.calls import Host, LostError
from ros_rl.training.parallel.cluster import Cluster
from ros_rl.training.parallel.processes import Processes

T = TypeVar("T")
_ATTEMPTS = 3


class Pool:
    """Work is a function of a module, with its arguments bound. It must bear being done twice."""

    def __init__(self, run: RunSettings, on_progress: ProgressCallback) -> None:
        self._host: Host = Cluster(run.ray, run.workers, on_progress) if run.ray else Processes()
        self._threads, self._on_progress = ThreadPoolExecutor(run.workers), on_progress

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        self._host.close()
        self._threads.shutdown()

    def begin(self, skill_task: Callable[[], T]) -> Future[T]:
        """Calls it in this process, as soon as a worker is free for it to `do` work with."""
        return self._threads.submit(skill_task)

    def do(self, name: str, work: Callable[[], T]) -> T:
        """For an errand to call."""
        losses: list[str] = []
        while len(losses) < _ATTEMPTS:
            if losses:
                self._on_progress(f"A worker was lost ({losses[-1]}) during {name}, which another now takes over.")
            try:
                reply = self._host.call(work)
            except LostError as loss:
                losses.append(str(loss))
                continue
            if isinstance(reply, Exception):
                raise reply
            return cast(T, reply)
        raise RosRlError(
            f"{_ATTEMPTS} workers in a row were lost during {name} ({', '.join(losses)}), so it has no result. "
            "If memory ran out, ask for fewer --workers."
        )

    def in_order(self, jobs: Iterable[tuple[str, Callable[[], T]]], ahead: int) -> Iterator[T]:
        """The results of named work. Just before one is given, the job `ahead` places after it is drawn and begun."""
        begun = (self._threads.submit(self.do, name, work) for name, work in jobs)
        waiting = deque(islice(begun, ahead))
        while waiting:
            result = waiting.popleft().result()
            waiting.extend(islice(begun, 1))
            yield result
