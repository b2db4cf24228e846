"""The experience that the learner replays, with the values that it caches."""

from dataclasses import dataclass

import numpy as np

from ros_rl.affordance.grid import Grid, Index
from ros_rl.core.actions import Observation
from ros_rl.core.arrays import Array

STEP_M = 1e-4
_FRESH_SHARE = 8  # one in this many of a batch goes to the newest experience


@dataclass(eq=False)
class State:
    """A grid at half the memory, and what the last full pass over it found."""

    steps: Array  # uint16
    top_m: float
    cell_m: float
    holding: bool
    value: float = 0.0  # of the best action that the masks allow
    forbidden: Index | None = None  # an action that the masks forbid, yet is valued higher

    @classmethod
    def of(cls, observation: Observation) -> "State":
        grid = Grid.of(observation.heightmap)
        steps = np.rint(np.minimum(grid.height_m / STEP_M, 2**16 - 1)).astype(np.uint16)
        return cls(steps, grid.top_m, grid.cell_m, observation.holding)

    @property
    def grid(self) -> Grid:
        return Grid(self.steps * np.float32(STEP_M), self.top_m, self.cell_m)


@dataclass(frozen=True, eq=False)
class Experience:
    before: State
    index: Index
    reward: float
    succeeded: bool
    after: State | None  # None where nothing more is to be earned through this action

    def target(self, discount: float) -> float:
        return self.reward + (discount * self.after.value if self.after else 0.0)


class Replay:
    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._experiences: list[Experience] = []
        self._added = 0
        self._refreshed = 0

    def __len__(self) -> int:
        return len(self._experiences)

    def add(self, experience: Experience) -> None:
        if len(self) < self._capacity:
            self._experiences.append(experience)
        else:
            self._experiences[self._added % self._capacity] = experience
        self._added += 1

    def sample(self, size: int, rng: np.random.Generator) -> list[Experience]:
        """A fresh failure takes an eighth of the batch and a fresh success one place. The rest is uniform."""
        newest = self._experiences[(self._added - 1) % self._capacity]
        fresh = 1 if newest.succeeded else max(size // _FRESH_SHARE, 1)
        return [newest] * fresh + [self._experiences[at] for at in rng.integers(len(self), size=size - fresh)]

    def due_for_refresh(self, count: int) -> list[State]:
        """The next states, taken in turn, whose cached values some target depends on."""
        due: list[State] = []
        for _ in range(len(self)):
            if len(due) == count:
                break
            self._refreshed = (self._refreshed + 1) % len(self)
            if after := self._experiences[self._refreshed].after:
                due.append(after)
        return due
