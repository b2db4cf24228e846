"""Prefetching of an iterable's items on a background thread."""

import queue
import threading
from collections.abc import Iterable, Iterator
from typing import Generic, Self, TypeVar

from ros_rl.core.errors import RosRlError

T = TypeVar("T")
_POLL_S = 0.05  # how often a thread that waits on a full queue checks whether it was closed
_JOIN_TIMEOUT_S = 2.0


class Prefetcher(Generic[T]):
    """An iterable that yields `items` in order, while a thread reads at most `ahead` of them in advance."""

    def __init__(self, items: Iterable[T], ahead: int = 8) -> None:
        self._queue: queue.Queue[list[T]] = queue.Queue(ahead)  # an empty list is the end
        self._closed = threading.Event()
        self._errors: list[BaseException] = []
        self._thread = threading.Thread(target=self._load, args=[items], name="loader", daemon=True)
        self._thread.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> Iterator[T]:
        while item := self._queue.get():
            yield item[0]
        for error in self._errors:
            if isinstance(error, RosRlError):
                raise error
            raise RosRlError(f"A background loader has died ({error!r}). The log is intact; start again.") from error

    def close(self) -> None:
        """Stop the thread, waiting only for the item that is being read."""
        self._closed.set()
        self._thread.join(_JOIN_TIMEOUT_S)

    def _load(self, items: Iterable[T]) -> None:
        try:
            for item in items:
                if not self._put([item]):
                    return
        except BaseException as error:
            self._errors.append(error)
        self._put([])

    def _put(self, item: list[T]) -> bool:
        while not self._closed.is_set():
            try:
                self._queue.put(item, timeout=_POLL_S)
                return True
            except queue.Full:
                continue
        return False
