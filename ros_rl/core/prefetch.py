"""Reading ahead on a thread."""

import queue
import threading
from collections.abc import Iterable, Iterator
from typing import Generic, Self, TypeVar

from ros_rl.core.errors import RosRlError

T = TypeVar("T")
_LOOK_S, _JOIN_S = 0.05, 2.0


class Prefetcher(Generic[T]):
    """Gives the items in their order, having read at most `ahead` of them early."""

    def __init__(self, items: Iterable[T], ahead: int = 8) -> None:
        self._queue: queue.Queue[list[T]] = queue.Queue(ahead)  # an empty list is the end
        self._closed, self._error = threading.Event(), list[BaseException]()
        self._thread = threading.Thread(target=self._load, args=[items], name="loader", daemon=True)
        self._thread.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> Iterator[T]:
        while item := self._queue.get():
            yield item[0]
        for error in self._error:
            if isinstance(error, RosRlError):
                raise error
            raise RosRlError(f"A background loader has died ({error!r}). All is still logged; start again.") from error

    def close(self) -> None:
        """Waits only for the item that is being read."""
        self._closed.set()
        self._thread.join(_JOIN_S)

    def _load(self, items: Iterable[T]) -> None:
        try:
            for item in items:
                if not self._hand_over([item]):
                    return
        except BaseException as error:
            self._error.append(error)
        self._hand_over([])

    def _hand_over(self, item: list[T]) -> bool:
        while not self._closed.is_set():
            try:
                self._queue.put(item, timeout=_LOOK_S)
                return True
            except queue.Full:
                continue
        return False
