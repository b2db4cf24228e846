"""The base class of the tasks that arrange equal cubes."""

import math
from dataclasses import replace

from ros_rl.core.actions import Action, Outcome, Primitive
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.records import Score
from ros_rl.tasks.base import Task
from ros_rl.tasks.towers import Towers, find_towers

ADJACENT_EDGES = 1.5  # The distance, in edge lengths, between the centres of two cubes whose gap is half an edge.
CAMERA_MARGIN_M = 0.002  # The camera's check is this much stricter than the ground truth, lest it end a trial too soon.
MIN_VISIBLE_FRACTION = 0.8  # With less of its top in view, a cube leans, or something lies on it or hides it.
_MAX_PLACE_ERROR_EDGES = 0.3


class Building(Task):
    """A task with equal cubes, in which a place succeeds only if the cube comes to rest where it was aimed."""

    def _towers(self, heightmap: Heightmap) -> Towers:
        return find_towers(heightmap, self.settings.task.block_size_m)

    def _assess(self, before: Heightmap, action: Action, outcome: Outcome, after: Heightmap) -> Score:
        score = super()._assess(before, action, outcome, after)
        return replace(score, succeeded=score.succeeded and self._landed_on_target(action, before, after))

    def _landed_on_target(self, action: Action, before: Heightmap, after: Heightmap) -> bool:
        """Reject a cube that tumbled to a good spot, since rewarding that would teach the arm to drop cubes."""
        if action.primitive != Primitive.PLACE:
            return True
        towers, target_m = self._towers(after), (action.x_m, action.y_m)
        rose = after.surface_z_m(*target_m) > before.surface_z_m(*target_m) + towers.edge_m / 2
        return rose and any(
            math.dist(each.centre_m, target_m) < _MAX_PLACE_ERROR_EDGES * towers.edge_m for each in towers.all
        )
