"""What the tasks with cubes share."""

import math
from dataclasses import replace

from ros_rl.core.actions import Action, Outcome, Primitive
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.records import Score
from ros_rl.tasks.base import Task
from ros_rl.tasks.towers import Towers, find_towers

ADJACENT_EDGES = 1.5  # between the centres of two cubes whose gap is half an edge
DOUBT_M = 0.002  # the camera asks for this much more than the truth does, so that it does not stop a trial too soon
BARE_SHARE = 0.8  # of a top face: with less in view, the cube leans, or something lies on it or hides it
_STRAY_EDGES = 0.3


class Building(Task):
    def _towers(self, heightmap: Heightmap) -> Towers:
        return find_towers(heightmap, self.settings.task.block_size_m)

    def _judge(self, before: Heightmap, action: Action, outcome: Outcome, after: Heightmap) -> Score:
        score = super()._judge(before, action, outcome, after)
        return replace(score, succeeded=score.succeeded and self._stayed_put(action, before, after))

    def _stayed_put(self, action: Action, before: Heightmap, after: Heightmap) -> bool:
        """A cube that tumbles to a good spot was not placed there. Rewarding that would teach the arm to drop them."""
        if action.primitive != Primitive.PLACE:
            return True
        towers, target_m = self._towers(after), (action.x_m, action.y_m)
        rose = after.surface_z_m(*target_m) > before.surface_z_m(*target_m) + towers.edge_m / 2
        return rose and any(math.dist(each.centre_m, target_m) < _STRAY_EDGES * towers.edge_m for each in towers.all)
