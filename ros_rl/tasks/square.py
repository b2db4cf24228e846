"""Build an upright square: two stacks of two, side by side."""

import itertools
import math
from dataclasses import replace

from ros_rl.core.actions import Action, Outcome, Primitive, Reading
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.records import Score
from ros_rl.tasks.building import ADJACENT_EDGES, BARE_SHARE, DOUBT_M, Building
from ros_rl.tasks.towers import Tower, base_centre_m, faces

_COVERED_SLACK = 0.1  # of an edge


class Square(Building):
    """The progress is the cubes in one tower or two adjacent ones, counting two levels of each at most."""

    scene = "square"

    def read(self, heightmap: Heightmap) -> Reading:
        towers = self._towers(heightmap)
        upright = [tower for tower in towers.all if tower.levels == 1 or tower.seen_share > BARE_SHARE]
        bases_m = {tower: base_centre_m(tower, towers, heightmap) for tower in upright}

        def adjacent(a: Tower, b: Tower) -> bool:
            if b.levels > 1:  # its base was judged before it was covered, and is less well seen now
                slack_m = _COVERED_SLACK * towers.edge_m
            else:  # a taller neighbour hides a cube's near side, which makes it look further away
                slack_m = (a.levels > 1) * (1 - b.seen_share) / 2 * towers.edge_m - DOUBT_M
            reach_m = ADJACENT_EDGES * towers.edge_m + slack_m
            return a.whole and b.whole and math.dist(bases_m[a], bases_m[b]) < reach_m

        def cubes(group: tuple[Tower, ...]) -> int:
            return sum(min(tower.levels, 2) for tower in group)

        pairs = [pair for pair in itertools.combinations(upright, 2) if adjacent(*pair)]
        best = max([*pairs, *((tower,) for tower in upright)], key=cubes, default=())
        built = faces([tower for tower in best if tower.levels <= 2], heightmap) if cubes(best) > 1 else None
        return Reading(min(max(cubes(best), 1), 4) / 4, built, size_m=towers.edge_m)

    def _judge(self, before: Heightmap, action: Action, outcome: Outcome, after: Heightmap) -> Score:
        """One cube cannot add two. Such a leap means that tops lean together over bases that are too far apart."""
        score = super()._judge(before, action, outcome, after)
        leapt = action.primitive == Primitive.PLACE and score.progress > self.read(before).progress + 0.25
        return replace(score, succeeded=False) if leapt else score
