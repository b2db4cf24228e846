"""The task `clear`, which is bin picking: lift every object out of a heap, or every one of some colours."""

import cv2
import numpy as np

from ros_rl.core.actions import PREHENSILE, Action, Outcome, Reading
from ros_rl.core.heightmap import MIN_OBJECT_HEIGHT_M, Heightmap
from ros_rl.core.records import SceneRequest, Score, Verdict
from ros_rl.perception.colors import pixels_of_color
from ros_rl.perception.remains import (
    RemainingObjects,
    describe_patches,
    find_remaining_objects,
    unseen_without_shadows,
)
from ros_rl.tasks.base import Task
from ros_rl.tasks.change import scene_changed, volume_m3

_MAX_REPORTED = 5  # Remaining objects.
_OBVIOUS_AREA_M2 = 0.0003  # With this much in plain view, the table need not be searched for remains.


def mostly_lifted(lifted: int, lost: int) -> bool:
    """Return whether at least nine in ten of the objects that are gone were lifted out."""
    return lifted > 0 and lifted >= 9 * lost


class Clear(Task):
    """Clears the table. A push succeeds if it moves something, and is a setback if it loses an object."""

    scene = "clear"
    places = False
    _lifted_count = 0
    _lost_count = 0
    _first_volume_m3 = 0.0

    def read(self, heightmap: Heightmap) -> Reading:
        """Return a progress of 0 or 1, since one heightmap tells only whether anything is left."""
        colors = [pixels_of_color(heightmap, name) for name in self.settings.task.color_names]
        wanted = np.any(colors, axis=0) if colors else None
        obvious_pixels = np.count_nonzero(heightmap.surface_m > MIN_OBJECT_HEIGHT_M if wanted is None else wanted)
        if obvious_pixels * heightmap.workspace.resolution_m**2 >= _OBVIOUS_AREA_M2:
            return Reading(0.0, wanted=wanted)
        remains = self._remains(heightmap)
        return Reading(float(not (remains.raised.any() or remains.unseen.any())), wanted=wanted)

    def remark(self, heightmap: Heightmap) -> str:
        """Return where something remains, or may remain unseen."""
        remains, sentences = self._remains(heightmap), []
        if remains.raised.any():
            sentences.append(f"Something remains at {describe_patches(remains.raised, heightmap, _MAX_REPORTED)}.")
        if (unexplained := unseen_without_shadows(remains)).any():
            where = describe_patches(unexplained, heightmap)
            sentences.append(f"The table gives no depth readings at {where}, so something may remain there.")
        return " ".join(sentences)

    def request(self, seed: int, trial: int) -> SceneRequest:
        """Return a heap or a pack: drawn at random in training, and as the settings say otherwise."""
        task = self.settings.task
        if self.settings.run.mode != "train":
            return SceneRequest(self.scene, task.eval_objects, seed, trial, "sealed" if task.eval_packs else "")
        sample = np.random.default_rng([seed, 1]).random()
        packing = "sealed" if sample < task.train_packs / 3 else "tight" if sample < task.train_packs else ""
        return SceneRequest(self.scene, task.train_objects, seed, trial, packing)

    def action_limit(self, objects: int) -> int:
        """Return three actions for each object, and ten more."""
        return 3 * objects + 10

    def begin(self, heightmap: Heightmap) -> None:
        """Reset the counts of lifted and lost objects, and measure the volume that is to be cleared."""
        self._lifted_count = self._lost_count = 0
        self._first_volume_m3 = volume_m3(heightmap)

    def verdict(self, heightmap: Heightmap) -> Verdict:
        """Return the counts. The trial is complete if the table is empty, and nine in ten objects were lifted out."""
        empty = self.read(heightmap).progress >= 1
        return Verdict(
            empty and mostly_lifted(self._lifted_count, self._lost_count), self._lifted_count, self._lost_count
        )

    def _remains(self, heightmap: Heightmap) -> RemainingObjects:
        """Find what is left to clear. Under a colour goal the other objects may stay, and so may their shadows."""
        remains = find_remaining_objects(heightmap)
        if not (names := self.settings.task.color_names):
            return remains
        colored = np.any([pixels_of_color(heightmap, name, remains.raised) for name in names], axis=0)
        solid = cv2.morphologyEx(colored.view(np.uint8), cv2.MORPH_OPEN, np.ones((4, 4), np.uint8)) > 0
        return RemainingObjects(solid, unseen_without_shadows(remains))

    def _assess(self, before: Heightmap, action: Action, outcome: Outcome, after: Heightmap) -> Score:
        changed = outcome.grasped or scene_changed(before, after)
        lifted = outcome.grasped and self._grasped_wanted(action, self.read(before), before)
        lost = self._pushed_out(before, action, after)
        self._lifted_count += lifted
        self._lost_count += lost
        progress = max(1 - volume_m3(after) / self._first_volume_m3, 0.0) if self._first_volume_m3 else 0.0
        succeeded = lifted or (action.primitive not in PREHENSILE and changed)
        return Score(0.0, progress, succeeded, changed, setback=lost, finished=self.read(after).progress >= 1)
