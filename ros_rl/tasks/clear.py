"""Lift every object out of a heap."""

import numpy as np

from ros_rl.core.actions import Action, Outcome, Primitive
from ros_rl.core.heightmap import OCCUPIED_M, Heightmap
from ros_rl.core.records import Score, Verdict
from ros_rl.tasks.base import Task, scene_changed

_EMPTY_AREA_M2 = 0.0003  # a quarter of the smallest block's smallest face
_LOST_VOLUME_M3 = 30e-6  # most of the smallest block
_EDGE_ZONE_M = 0.06


def mostly_lifted(lifted: int, lost: int) -> bool:
    """Whether at least nine in ten of the objects that are gone were lifted out."""
    return lifted > 0 and lifted >= 9 * lost


class Clear(Task):
    """A grasp earns 1. A push earns a little if it moves something, and nothing if it loses an object."""

    places = False
    _lifted = _lost = 0
    _first_volume_m3 = 0.0

    @property
    def objects(self) -> int:
        task = self.settings.task
        return task.train_objects if self.settings.run.mode == "train" else task.eval_objects

    @property
    def action_limit(self) -> int:
        return 3 * self.objects + 10

    def begin(self, heightmap: Heightmap) -> None:
        self._lifted = self._lost = 0
        self._first_volume_m3 = _volume_m3(heightmap)

    def score(self, before: Heightmap, action: Action, outcome: Outcome, after: Heightmap) -> Score:
        changed = outcome.grasped or scene_changed(before, after)
        lost = action.primitive == Primitive.PUSH and self._pushed_out(before, action, after)
        succeeded = outcome.grasped or (action.primitive == Primitive.PUSH and changed and not lost)
        self._lifted += outcome.grasped
        self._lost += lost
        progress = max(1 - _volume_m3(after) / self._first_volume_m3, 0.0) if self._first_volume_m3 else 0.0
        reward = self.weight(action.primitive) * succeeded
        return Score(reward, progress, succeeded, changed, setback=lost, finished=_is_empty(after))

    def verdict(self, heightmap: Heightmap) -> Verdict:
        return Verdict(_is_empty(heightmap) and mostly_lifted(self._lifted, self._lost), self._lifted, self._lost)

    def _pushed_out(self, before: Heightmap, action: Action, after: Heightmap) -> bool:
        # A heap that slumps also loses volume as seen from above, so the push must have ended near the edge.
        end_m = action.push_end_m(self.settings.primitives.push_length_m, before.workspace)
        near_edge = before.workspace.margin_m(*end_m) < _EDGE_ZONE_M
        return near_edge and _volume_m3(before) - _volume_m3(after) > _LOST_VOLUME_M3


def _volume_m3(heightmap: Heightmap) -> float:
    surface_m = heightmap.surface_m
    return float(surface_m[surface_m > OCCUPIED_M].sum()) * heightmap.workspace.resolution_m**2


def _is_empty(heightmap: Heightmap) -> bool:
    cells = np.count_nonzero(heightmap.surface_m > OCCUPIED_M)
    return bool(cells * heightmap.workspace.resolution_m**2 < _EMPTY_AREA_M2)
