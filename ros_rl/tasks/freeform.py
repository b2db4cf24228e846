"""The task `shown`, for goals that a user demonstrates or states in words, and that have no success detector."""

from dataclasses import replace

from ros_rl.core.actions import Action, Outcome, Primitive, Reading
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.records import SceneRequest, Score
from ros_rl.tasks.base import Task
from ros_rl.tasks.change import scene_changed


class FreeformTask(Task):
    """A task with no progress and no reward. A grasp succeeds if it holds, and a place if it lets go."""

    place_reach_m = 0.15

    def request(self, seed: int, trial: int) -> SceneRequest:
        """Return the user's scene files or objects if there are any, and otherwise cubes."""
        sim, request = self.settings.sim, super().request(seed, trial)
        return replace(request, task="clear") if sim.scenes or sim.objects else request

    def read(self, heightmap: Heightmap) -> Reading:
        """Return a progress of 0, with no masks."""
        return Reading(0.0)

    def _assess(self, before: Heightmap, action: Action, outcome: Outcome, after: Heightmap) -> Score:
        changed = outcome.grasped or scene_changed(before, after)
        success = {Primitive.GRASP: outcome.grasped, Primitive.PLACE: not outcome.holding}
        return Score(0.0, 0.0, success.get(action.primitive, changed), changed)
