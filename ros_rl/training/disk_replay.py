"""Reading transitions from a run's log, and reloading old episodes once the log outgrows the replay buffer."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from ros_rl.affordance.targets import TargetBuilder
from ros_rl.core.prefetch import Prefetcher
from ros_rl.core.records import Transition
from ros_rl.core.settings import Settings

# Returns some of the transitions from a cursor (an index into the log) onwards; none at the end of the log.
Fetch = Callable[[int], list[Transition]]
_RELOAD_EVERY_ACTIONS = 4
_PREFETCH_TRANSITIONS = 256  # Enough for a whole episode.


def read_transitions(fetch: Fetch, cursor: int, end: float) -> Iterator[Transition]:
    """Yield the transitions from `cursor` up to `end`, which is excluded, or to the end of the log."""
    while cursor < end and (transitions := fetch(cursor)):
        yield from transitions[: int(min(end - cursor, len(transitions)))]
        cursor += len(transitions)


def transitions_at(fetch: Fetch, cursors: Iterable[int]) -> Iterator[Transition]:
    """Yield the transitions at these cursors, skipping any that the log does not hold."""
    start, fetched = 0, list[Transition]()
    for cursor in cursors:
        if not 0 <= cursor - start < len(fetched):
            start, fetched = cursor, fetch(cursor)
        yield from fetched[cursor - start :][:1]


class DiskReplaySampler:
    """Reloads one old transition for each new one, so half of the replay buffer is recent and half is of any age.

    Each episode is prefetched while the actions before it are learned from. The choice of episode depends only on the
    seed and the cursor.

    Attributes:
        deficit: The new transitions since the buffer filled, minus the reloaded ones.
    """

    def __init__(self, settings: Settings, fetch: Fetch) -> None:
        self._fetch = fetch
        self._seed = settings.run.seed
        self._capacity = settings.learner.replay_capacity
        self._next: tuple[int, Prefetcher[tuple[int, Transition]]] | None = None
        self.deficit = 0

    def before_learning(self, memory: TargetBuilder) -> None:
        """Count one new transition, and reload an old episode into the replay buffer if one is due."""
        if memory.cursor > self._capacity:
            self.deficit += 1
        if self.deficit <= 0 or memory.cursor % _RELOAD_EVERY_ACTIONS:
            return
        start, prefetcher = self._next or self._prefetch_episode(memory, memory.cursor)
        self._next = None
        with prefetcher:
            episode = list(prefetcher)
        if episode:
            memory.reload_episode((start + offset, transition) for offset, transition in episode)
        self.deficit -= len(episode)
        due_cursor = memory.cursor + _RELOAD_EVERY_ACTIONS * max(-self.deficit // _RELOAD_EVERY_ACTIONS + 1, 1)
        self._next = self._prefetch_episode(memory, due_cursor)

    def close(self) -> None:
        """Stop the prefetching thread."""
        if self._next:
            self._next[1].close()

    def _prefetch_episode(
        self, memory: TargetBuilder, due_cursor: int
    ) -> tuple[int, Prefetcher[tuple[int, Transition]]]:
        evicted = due_cursor - self._capacity
        start = int(np.random.default_rng([self._seed, 2, due_cursor]).integers(evicted))
        # The range ends before the present, so the result does not depend on how far the log has grown meanwhile.
        transitions = read_transitions(self._fetch, start, evicted + self._capacity // 2 - _RELOAD_EVERY_ACTIONS)
        return start, Prefetcher(memory.first_episode(transitions, first=start == 0), _PREFETCH_TRANSITIONS)
