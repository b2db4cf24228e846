"""Stack four equal cubes."""

import math

import numpy as np

from ros_rl.core.actions import Action, Outcome, Primitive
from ros_rl.core.heightmap import OCCUPIED_M, Heightmap
from ros_rl.core.records import Score, Verdict
from ros_rl.tasks.base import Task, scene_changed

CUBES = 4
IDEAL_ACTIONS = 2 * (CUBES - 1)


class Stack(Task):
    """Good Robot's progress reward: a success earns the stack's height, and a setback earns nothing."""

    places = True
    objects = CUBES
    action_limit = 30
    _edge_m = math.inf

    def begin(self, heightmap: Heightmap) -> None:
        """Measures the cubes while they are scattered, so that the thresholds fit any size."""
        heights_m = heightmap.surface_m[heightmap.surface_m > OCCUPIED_M]
        self._edge_m = float(np.median(heights_m)) if heights_m.size else math.inf

    def score(self, before: Heightmap, action: Action, outcome: Outcome, after: Heightmap) -> Score:
        was, now = self._levels(before), self._levels(after)
        changed = outcome.grasped or now != was or scene_changed(before, after)
        success = {Primitive.PUSH: changed, Primitive.GRASP: outcome.grasped, Primitive.PLACE: now > was}
        setback = now < was
        succeeded = success[action.primitive] and not setback
        progress = now / CUBES
        reward = self.weight(action.primitive) * succeeded * progress
        return Score(reward, progress, succeeded, changed, setback, finished=now == CUBES)

    def verdict(self, heightmap: Heightmap) -> Verdict:
        return Verdict(self._levels(heightmap) == CUBES)

    def _levels(self, heightmap: Heightmap) -> int:
        # Rounding up from 0.7, not 0.5, keeps a cube that leans on another from counting as a level.
        return min(max(int(heightmap.top_m / self._edge_m + 0.3), 1), CUBES)
