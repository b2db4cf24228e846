"""The task `unstack`: take a stack apart without toppling it."""

from ros_rl.core.actions import Action, Outcome, Primitive, Reading
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.records import Score, Verdict
from ros_rl.tasks.building import Building
from ros_rl.tasks.change import scene_changed
from ros_rl.tasks.towers import Tower, top_face_mask


class Unstack(Building):
    """Takes a tower down. Only a grasp may raise the progress, and only by one cube; anything else is a topple."""

    scene = "unstack"
    _toppled = False

    def read(self, heightmap: Heightmap) -> Reading:
        """Return the fraction of the cubes that stand on no other, and mark the top of each tower as wanted."""
        towers, blocks = self._towers(heightmap).all, self.settings.task.blocks
        wanted = top_face_mask([tower for tower in towers if tower.levels > 1], heightmap)
        return Reading(max(blocks - _stacked_cubes(towers), 0) / blocks, wanted=wanted)

    def begin(self, heightmap: Heightmap) -> None:
        """Forget any topple of the previous trial."""
        self._toppled = False

    def verdict(self, heightmap: Heightmap) -> Verdict:
        """Return whether all cubes stand on the table, with nothing toppled on the way."""
        towers = self._towers(heightmap).all
        return Verdict(not self._toppled and not _stacked_cubes(towers) and len(towers) >= self.settings.task.blocks)

    def _assess(self, before: Heightmap, action: Action, outcome: Outcome, after: Heightmap) -> Score:
        towers_before, towers_after = self._towers(before).all, self._towers(after).all
        lowered = _stacked_cubes(towers_before) - _stacked_cubes(towers_after)
        self._toppled |= lowered > outcome.grasped
        changed = outcome.grasped or scene_changed(before, after)
        added = sum(each.whole for each in towers_after) > sum(each.whole for each in towers_before)
        success = {
            Primitive.GRASP: outcome.grasped and lowered == 1,
            Primitive.PLACE: added and self._landed_on_target(action, before, after),
        }.get(action.primitive, changed)
        setback = self._toppled or lowered < 0 or self._pushed_out(before, action, after)
        finished = self._toppled or (not setback and self.verdict(after).completed)
        return Score(0.0, self.read(after).progress, success, changed, setback, finished)


def _stacked_cubes(towers: tuple[Tower, ...]) -> int:
    return sum(tower.levels - 1 for tower in towers)
