"""A replay buffer of fixed-length sequences from episodes, with all their signals on one time axis."""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.prefetch import Prefetcher
from ros_rl.core.records import EpisodeData

_MAX_BYTES = 2 * 10**9


@dataclass(frozen=True, eq=False)
class SequenceBatch:
    """A batch of sequences.

    Attributes:
        signals: Arrays of shape (batch, time, ...). A time step outside its episode repeats the nearest one inside.
        inside: Boolean (batch, time): whether each time step lies inside its episode.
        now: The index of the present on the time axis.
    """

    signals: dict[str, Array]
    inside: Array
    now: int

    def read(self, name: str) -> tuple[Tensor, Tensor]:
        """Return a signal's values and a mask of the valid ones. uint8 is scaled to [0, 1], and NaN becomes 0."""
        values = torch.from_numpy(self.signals[name])
        inside = torch.from_numpy(self.inside).reshape(*self.inside.shape, *[1] * (values.ndim - 2))
        valid = values.isfinite() & inside
        return values / 255 if values.dtype == torch.uint8 else values.nan_to_num(0, 0, 0), valid


class SequenceReplayBuffer:
    """Holds the most recent whole episodes, and samples sequences that never cross from one to another.

    Args:
        before: Time steps of history before the present.
        after: Time steps after the present.
        capacity: The maximum number of rows. The newest episode is kept even if it is longer.
        full_history: Whether to leave out sequences whose history would begin before their episode.
    """

    def __init__(self, before: int, after: int, capacity: int = 10**8, full_history: bool = False) -> None:
        self._offsets = np.arange(-before, after + 1)
        self._capacity = capacity
        self._min_history = before if full_history else 0
        self.episodes = deque[EpisodeData]()
        self._rows = 0
        self._bytes = 0
        self._joined: tuple[EpisodeData, Array] | None = None

    def __len__(self) -> int:
        """Return the number of distinct sequences."""
        return sum(max(_row_count(episode) - 1 - self._min_history, 0) for episode in self.episodes)

    def add(self, episode: EpisodeData) -> None:
        """Append an episode, and drop the oldest ones that no longer fit."""
        if self.episodes and describe_signals(episode) != describe_signals(self.episodes[0]):
            raise RosRlError(
                f"One episode has the signals {describe_signals(self.episodes[0])}, "
                f"but another has {describe_signals(episode)}. Use episodes of one kind."
            )
        self.episodes.append(episode)
        self._update_totals(episode, 1)
        while self._rows > self._capacity and len(self.episodes) > 1:
            self._update_totals(self.episodes.popleft(), -1)
        if self._bytes > _MAX_BYTES:
            raise RosRlError(
                f"The replay buffer exceeds its {_MAX_BYTES // 10**9} GB at {self._rows:,} steps. Use fewer sources, "
                "shrink the images with wrappers.side_px, or lower lookahead.capacity."
            )

    def sample(self, count: int, rng: np.random.Generator) -> SequenceBatch:
        """Draw `count` sequences uniformly, with replacement."""
        return self.gather(rng.integers(len(self._join()[1]), size=count))

    def iter_batches(self, batch_size: int, max_sequences: int = 10**9) -> Iterator[SequenceBatch]:
        """Yield all sequences in order, in batches; or, if there are more, `max_sequences` evenly spaced ones."""
        indices = np.linspace(0, len(self) - 1, min(len(self), max_sequences)).round().astype(int)
        return (self.gather(indices[start : start + batch_size]) for start in range(0, len(indices), batch_size))

    def gather(self, indices: Array) -> SequenceBatch:
        """Return the sequences with these indices, which run from 0 to `len(self) - 1`."""
        columns, spans = self._join()
        first, now, last = spans[indices].T[..., None]
        rows = (now + self._offsets).clip(first, last)
        signals = {name: column.take(rows, axis=0) for name, column in columns.items()}
        return SequenceBatch(signals, rows == now + self._offsets, -int(self._offsets[0]))

    def _update_totals(self, episode: EpisodeData, sign: int) -> None:
        self._rows += sign * _row_count(episode)
        self._joined = None
        self._bytes += sign * sum(each.nbytes for each in episode.values())

    def _join(self) -> tuple[EpisodeData, Array]:
        """Return each signal as one array, and for each sequence its episode's first, present and last row."""
        if self._joined is None:
            edges = itertools.pairwise(np.cumsum([0, *map(_row_count, self.episodes)]).tolist())
            spans = [(first, now, end - 1) for first, end in edges for now in range(first + self._min_history, end - 1)]
            columns = {name: np.concatenate([episode[name] for episode in self.episodes]) for name in self.episodes[0]}
            self._joined = columns, np.array(spans)
        return self._joined


def describe_signals(episode: EpisodeData) -> str:
    """Return the names and shapes of an episode's signals, as text that is equal for compatible episodes."""
    return ", ".join(f"{name} {list(signal.shape[1:])}" for name, signal in sorted(episode.items()))


def is_held_out(episode: int, fraction: float) -> bool:
    """Return whether an episode belongs to the validation set, which holds `fraction` of them.

    It depends only on the episode's number, so the split is stable as a run grows. Episode 0 is always for training.
    """
    return int((episode + 1) * fraction) > int(episode * fraction)


def prefetch_batches(
    make_batch: Callable[[np.random.Generator], SequenceBatch], seed: int, updates: range, workers: int
) -> Iterator[SequenceBatch]:
    """Yield one batch for each update, prepared by `workers` background threads, or by this one if that is 0.

    A batch depends only on the seed and its update's number, so the number of threads does not change it.
    """

    def generate(numbers: Iterable[int]) -> Iterator[SequenceBatch]:
        return (make_batch(np.random.default_rng([seed, number, 7])) for number in numbers)

    if not workers:
        yield from generate(updates)
        return
    with ExitStack() as stack:
        prefetchers = [
            iter(stack.enter_context(Prefetcher(generate(updates[worker::workers])))) for worker in range(workers)
        ]
        for _, prefetcher in zip(updates, itertools.cycle(prefetchers)):
            yield next(prefetcher)


def _row_count(episode: EpisodeData) -> int:
    return len(next(iter(episode.values())))
