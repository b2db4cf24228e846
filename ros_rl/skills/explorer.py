"""Searching a table that is larger than the wrist camera's view."""

import math
from collections.abc import Callable

import numpy as np
from gymnasium import spaces

from ros_rl.core.arrays import Array
from ros_rl.core.settings import Settings
from ros_rl.learning.agent import Actor
from ros_rl.skills import tasks
from ros_rl.skills.context import HOVER_M, SkillContext
from ros_rl.skills.mdp import SkillMdp, numbers, packed

_HEADINGS = np.array([(1, 0), (0, 1), (-1, 0), (0, -1)])
_MOVES_PER_CELL, _MOVE_COST = 2.5, 0.1


class Search(SkillMdp):
    """The table is a grid of views, and an action is a move to the next. It sees only where it is, so it must remember.

    It earns by new cells, whatever they hold. The camera ends the search, and a script closes in.
    """

    skill_task = tasks.SEARCH

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._low_m, high_m = (np.array(self.workspace.bounds_m[side:4:2]) for side in (0, 1))
        self._counts = np.ceil((high_m - self._low_m) / settings.skills.view_m - 1e-6).astype(int)
        self._side_m = (high_m - self._low_m) / self._counts
        self.limit = math.ceil(_MOVES_PER_CELL * self._counts.prod())
        self.observations, self.actions = numbers(int(self._counts.sum())), spaces.Discrete(len(_HEADINGS))

    def begin(self, context: SkillContext, goal_m: Array) -> None:
        super().begin(context, goal_m)
        self._cell = context.rng.integers(self._counts) if context.rng else np.zeros(2, int)
        self._seen, self.moves = set[tuple[int, ...]](), 0
        context.enter(self._spot_m, HOVER_M, blind=True)
        self._survey()

    def observe(self) -> Array:
        return packed(*(np.eye(count)[at] for count, at in zip(self._counts, self._cell, strict=True)))

    def act(self, action: int) -> dict[str, float]:
        wanted, seen = self._cell + _HEADINGS[action], len(self._seen)
        self._cell, self.moves = wanted.clip(0, self._counts - 1), self.moves + 1
        self._survey()
        return {"new cell": len(self._seen) - seen, "edge": -float((wanted != self._cell).any()), "move": -_MOVE_COST}

    def raster(self) -> Actor:
        """Row after row, to and fro, from where it stands; and then the rows that it began after."""
        columns, rows = self._counts
        order = [(x, y) for y in range(rows) for x in range(columns)[:: -1 if y % 2 else 1]]

        def act(_: Array) -> int:
            if not self.moves:
                first = order.index(tuple(self._cell))
                order[:] = order[first:] + order[:first]
            way = next(each for each in order if each not in self._seen) - self._cell
            return int((_HEADINGS @ way).argmax())

        return act

    def random_walk(self, rng: np.random.Generator) -> Callable[[Array], int]:
        """It never walks into the edge."""
        return lambda _: int(
            rng.choice(np.flatnonzero(((to := self._cell + _HEADINGS) == to.clip(0, self._counts - 1)).all(1)))
        )

    @property
    def _spot_m(self) -> Array:
        return np.asarray(self._low_m + (self._cell + 0.5) * self._side_m)

    def _survey(self) -> None:
        self._seen.add(tuple(self._cell))
        if (found_m := self.context.survey(self._spot_m)) is not None:
            self.context.go(found_m, HOVER_M)
            self.context.paths_m["cube"] = [found_m.round(3).tolist()]
        self.achieved = found_m is not None
        self.lost = not self.achieved and len(self._seen) == self._counts.prod()
