"""The skill `search`: finding an object on a table that is larger than the wrist camera's field of view."""

import math

import numpy as np
from gymnasium import spaces

from ros_rl.core.arrays import Array
from ros_rl.core.settings import Settings
from ros_rl.learning.agent import Actor
from ros_rl.skills import tasks
from ros_rl.skills.context import HOVER_M, SkillContext
from ros_rl.skills.mdp import SkillMdp, concat_features, feature_space

_DIRECTIONS = np.array([(1, 0), (0, 1), (-1, 0), (0, -1)])
_MAX_MOVES_PER_TILE = 2.5
_MOVE_COST = 0.1


class SearchMdp(SkillMdp):
    """Coverage of a table that is divided into tiles of one camera view each. An action moves to a neighbouring tile.

    The agent observes only which tile it is over, so it needs memory. It is rewarded for new tiles, whatever they hold.
    The episode ends when the camera detects an object, and a scripted motion then centres the tool over it.

    Attributes:
        moves: The number of actions in the current episode.
    """

    skill_task = tasks.SEARCH

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._low_m, high_m = (np.array(self.workspace.bounds_m[side:4:2]) for side in (0, 1))
        self._tile_counts = np.ceil((high_m - self._low_m) / settings.skills.view_m - 1e-6).astype(int)  # Along x, y.
        self._tile_size_m = (high_m - self._low_m) / self._tile_counts
        self.max_steps = math.ceil(_MAX_MOVES_PER_TILE * self._tile_counts.prod())
        self.observation_space = feature_space(int(self._tile_counts.sum()))
        self.action_space = spaces.Discrete(len(_DIRECTIONS))

    def begin(self, context: SkillContext, goal_m: Array) -> None:
        """Enter over the first tile, or in a trial over a random one, and scan it."""
        super().begin(context, goal_m)
        self._tile = context.rng.integers(self._tile_counts) if context.rng else np.zeros(2, int)
        self._visited: set[tuple[int, ...]] = set()
        self.moves = 0
        context.enter(self._tile_centre_m, HOVER_M, blind=True)
        self._scan()

    def observe(self) -> Array:
        """Return the current tile's x and y indices, each one-hot."""
        return concat_features(
            *(np.eye(count)[index] for count, index in zip(self._tile_counts, self._tile, strict=True))
        )

    def act(self, action: int) -> dict[str, float]:
        """Move one tile along +x, +y, -x or -y, scan it, and return the reward's terms."""
        target = self._tile + _DIRECTIONS[action]
        visited_before = len(self._visited)
        self._tile = target.clip(0, self._tile_counts - 1)
        self.moves += 1
        self._scan()
        hit_edge = (target != self._tile).any()
        return {"new cell": len(self._visited) - visited_before, "edge": -float(hit_edge), "move": -_MOVE_COST}

    def raster(self) -> Actor:
        """Return a baseline that sweeps the rows back and forth from its first tile, and then the tiles before that."""
        columns, rows = self._tile_counts
        order = [(x, y) for y in range(rows) for x in range(columns)[:: -1 if y % 2 else 1]]

        def act(_: Array) -> int:
            if not self.moves:
                first = order.index(tuple(self._tile))
                order[:] = order[first:] + order[:first]
            offset = next(tile for tile in order if tile not in self._visited) - self._tile
            return int((_DIRECTIONS @ offset).argmax())

        return act

    def random_walk(self, rng: np.random.Generator) -> Actor:
        """Return a baseline that moves at random, but never into the table's edge."""

        def act(_: Array) -> int:
            neighbours = self._tile + _DIRECTIONS
            on_table = (neighbours == neighbours.clip(0, self._tile_counts - 1)).all(1)
            return int(rng.choice(np.flatnonzero(on_table)))

        return act

    @property
    def _tile_centre_m(self) -> Array:
        return np.asarray(self._low_m + (self._tile + 0.5) * self._tile_size_m)

    def _scan(self) -> None:
        self._visited.add(tuple(self._tile))
        if (found_m := self.context.scan_at(self._tile_centre_m)) is not None:
            self.context.move_to(found_m, HOVER_M)
            self.context.paths_m["cube"] = [found_m.round(3).tolist()]
        self.achieved = found_m is not None
        self.failed = not self.achieved and len(self._visited) == self._tile_counts.prod()
