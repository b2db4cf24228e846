"""Sequence replay: stretches of episodes, with all their signals on one time axis."""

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
    """A batch. Each array is (chains, times, ...), and a time that is not `inside` its episode repeats the nearest."""

    signals: dict[str, Array]
    inside: Array
    now: int  # its place among the times

    def read(self, name: str) -> tuple[Tensor, Tensor]:
        """Numbers, with bytes as shares of 255 and 0 for no reading; and where they are true readings."""
        values = torch.from_numpy(self.signals[name])
        inside = torch.from_numpy(self.inside).reshape(*self.inside.shape, *[1] * (values.ndim - 2))
        valid = values.isfinite() & inside
        return values / 255 if values.dtype == torch.uint8 else values.nan_to_num(0, 0, 0), valid


class SequenceReplayBuffer:
    """The latest whole episodes that fit. With `whole`, no chain's history begins before its episode."""

    def __init__(self, before: int, after: int, capacity: int = 10**8, whole: bool = False) -> None:
        self._times, self._capacity, self._first = np.arange(-before, after + 1), capacity, before * whole
        self.tracks, self._rows, self._bytes = deque[EpisodeData](), 0, 0
        self._joined: tuple[EpisodeData, Array] | None = None

    def __len__(self) -> int:
        """How many different chains there are."""
        return sum(max(_rows(track) - 1 - self._first, 0) for track in self.tracks)

    def add(self, track: EpisodeData) -> None:
        if self.tracks and layout_of(track) != layout_of(self.tracks[0]):
            raise RosRlError(
                f"One episode holds {layout_of(self.tracks[0])}, and another {layout_of(track)}. Use those of one kind."
            )
        self.tracks.append(track)
        self._count(track, 1)
        while self._rows > self._capacity and len(self.tracks) > 1:
            self._count(self.tracks.popleft(), -1)
        if self._bytes > _MAX_BYTES:
            raise RosRlError(
                f"Replay is over its {_MAX_BYTES // 10**9} GB at {self._rows:,} steps. Name fewer sources, shrink the "
                "images with wrappers.side_px, or lower lookahead.capacity."
            )

    def sample(self, count: int, rng: np.random.Generator) -> SequenceBatch:
        return self.chosen(rng.integers(len(self._join()[1]), size=count))

    def sweep(self, size: int, most: int = 10**9) -> Iterator[SequenceBatch]:
        """All in batches; or that many, evenly spread."""
        numbers = np.linspace(0, len(self) - 1, min(len(self), most)).round().astype(int)
        return (self.chosen(numbers[at : at + size]) for at in range(0, len(numbers), size))

    def chosen(self, numbers: Array) -> SequenceBatch:
        columns, spans = self._join()
        first, now, last = spans[numbers].T[..., None]
        rows = (now + self._times).clip(first, last)
        signals = {name: column.take(rows, axis=0) for name, column in columns.items()}
        return SequenceBatch(signals, rows == now + self._times, -int(self._times[0]))

    def _count(self, track: EpisodeData, sign: int) -> None:
        self._rows, self._joined = self._rows + sign * _rows(track), None
        self._bytes += sign * sum(each.nbytes for each in track.values())

    def _join(self) -> tuple[EpisodeData, Array]:
        """Each signal in one array; and for each chain three rows: its episode's first, now, and the last."""
        if self._joined is None:
            edges = itertools.pairwise(np.cumsum([0, *map(_rows, self.tracks)]).tolist())
            spans = [(first, now, end - 1) for first, end in edges for now in range(first + self._first, end - 1)]
            columns = {name: np.concatenate([track[name] for track in self.tracks]) for name in self.tracks[0]}
            self._joined = columns, np.array(spans)
        return self._joined


def layout_of(track: EpisodeData) -> str:
    return ", ".join(f"{name} {list(signal.shape[1:])}" for name, signal in sorted(track.items()))


def is_held_out(episode: int, share: float) -> bool:
    """By its number, so that an episode stays on its side as a run grows. The first is always learned from."""
    return int((episode + 1) * share) > int(episode * share)


def batches(
    make: Callable[[np.random.Generator], SequenceBatch], seed: int, updates: range, workers: int
) -> Iterator[SequenceBatch]:
    """One for each update. It depends only on the seed and the update's number, however many threads make them."""

    def made(numbers: Iterable[int]) -> Iterator[SequenceBatch]:
        return (make(np.random.default_rng([seed, number, 7])) for number in numbers)

    if not workers:
        yield from made(updates)
        return
    with ExitStack() as stack:
        loaders = [iter(stack.enter_context(Prefetcher(made(updates[at::workers])))) for at in range(workers)]
        for _, loader in zip(updates, itertools.cycle(loaders)):
            yield next(loader)


def _rows(track: EpisodeData) -> int:
    return len(next(iter(track.values())))
