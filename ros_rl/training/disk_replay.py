"""Bringing old trials back from the log, once it has outgrown the replay."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from ros_rl.affordance.targets import TargetBuilder
from ros_rl.core.prefetch import Prefetcher
from ros_rl.core.records import Transition
from ros_rl.core.settings import Settings

Fetch = Callable[[int], list[Transition]]  # some of the transitions that follow a cursor; none at the log's end
_EVERY = 4  # actions
_AHEAD = 256  # a whole episode


def stream(fetch: Fetch, cursor: int, end: float) -> Iterator[Transition]:
    while cursor < end and (transitions := fetch(cursor)):
        yield from transitions[: int(min(end - cursor, len(transitions)))]
        cursor += len(transitions)


def picked(fetch: Fetch, cursors: Iterable[int]) -> Iterator[Transition]:
    """The transitions at those cursors, for as long as the log holds them."""
    start, fetched = 0, list[Transition]()
    for cursor in cursors:
        if not 0 <= cursor - start < len(fetched):
            start, fetched = cursor, fetch(cursor)
        yield from fetched[cursor - start :][:1]


class DiskReplaySampler:
    """As many old actions come back as new ones arrive, so half of the replay is recent and half from any time.

    Each episode is read while the actions before it are learned. Which one it is depends on the seed and the cursor.
    """

    def __init__(self, settings: Settings, fetch: Fetch) -> None:
        self._fetch, self._seed, self._capacity = fetch, settings.run.seed, settings.learner.replay_capacity
        self._next: tuple[int, Prefetcher[tuple[int, Transition]]] | None = None
        self.owed = 0  # how many more are new than were brought back

    def before_learning(self, memory: TargetBuilder) -> None:
        self.owed += memory.cursor > self._capacity
        if self.owed <= 0 or memory.cursor % _EVERY:
            return
        start, loader = self._next or self._begin(memory, memory.cursor)
        self._next = None
        with loader:
            episode = list(loader)
        if episode:
            memory.recall((start + at, transition) for at, transition in episode)
        self.owed -= len(episode)
        due = memory.cursor + _EVERY * max(-self.owed // _EVERY + 1, 1)
        self._next = self._begin(memory, due)

    def close(self) -> None:
        if self._next:
            self._next[1].close()

    def _begin(self, memory: TargetBuilder, due: int) -> tuple[int, Prefetcher[tuple[int, Transition]]]:
        older = due - self._capacity
        start = int(np.random.default_rng([self._seed, 2, due]).integers(older))
        # It ends short of the present, so that what it finds does not depend on how far the log has come.
        log = stream(self._fetch, start, older + self._capacity // 2 - _EVERY)
        return start, Prefetcher(memory.whole_episode(log, first=start == 0), _AHEAD)
