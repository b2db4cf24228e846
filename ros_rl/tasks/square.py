"""The task `square`: build an upright square, which is two stacks of two side by side."""

import itertools
import math
from dataclasses import replace

from ros_rl.core.actions import Action, Outcome, Primitive, Reading
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.records import Score
from ros_rl.tasks.building import ADJACENT_EDGES, CAMERA_MARGIN_M, MIN_VISIBLE_FRACTION, Building
from ros_rl.tasks.towers import Tower, base_centre_m, top_face_mask

_COVERED_SLACK_EDGES = 0.1


class Square(Building):
    """Builds an upright square of four cubes."""

    scene = "square"

    def read(self, heightmap: Heightmap) -> Reading:
        """Return the fraction of the cubes in one tower or two adjacent ones, counting at most two levels of each."""
        towers = self._towers(heightmap)
        upright = [tower for tower in towers.all if tower.levels == 1 or tower.visible_fraction > MIN_VISIBLE_FRACTION]
        bases_m = {tower: base_centre_m(tower, towers, heightmap) for tower in upright}

        def adjacent(a: Tower, b: Tower) -> bool:
            if b.levels > 1:  # Its base was checked before it was covered, and is less visible now.
                slack_m = _COVERED_SLACK_EDGES * towers.edge_m
            else:  # A taller neighbour hides a cube's near side, which makes it look further away.
                hidden_fraction = 1 - b.visible_fraction if a.levels > 1 else 0.0
                slack_m = hidden_fraction / 2 * towers.edge_m - CAMERA_MARGIN_M
            reach_m = ADJACENT_EDGES * towers.edge_m + slack_m
            return a.whole and b.whole and math.dist(bases_m[a], bases_m[b]) < reach_m

        def cubes(group: tuple[Tower, ...]) -> int:
            return sum(min(tower.levels, 2) for tower in group)

        pairs = [pair for pair in itertools.combinations(upright, 2) if adjacent(*pair)]
        best = max([*pairs, *((tower,) for tower in upright)], key=cubes, default=())
        built = top_face_mask([tower for tower in best if tower.levels <= 2], heightmap) if cubes(best) > 1 else None
        return Reading(min(max(cubes(best), 1), 4) / 4, built, size_m=towers.edge_m)

    def _assess(self, before: Heightmap, action: Action, outcome: Outcome, after: Heightmap) -> Score:
        """Fail a place that seems to add two cubes: the tops lean together over bases that are too far apart."""
        score = super()._assess(before, action, outcome, after)
        jumped = action.primitive == Primitive.PLACE and score.progress > self.read(before).progress + 0.25
        return replace(score, succeeded=False) if jumped else score
