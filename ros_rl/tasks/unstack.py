"""Take a stack apart without toppling it."""

from ros_rl.core.actions import Action, Outcome, Primitive, Reading
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.records import Score, Verdict
from ros_rl.tasks.building import Building
from ros_rl.tasks.change import scene_changed
from ros_rl.tasks.towers import Tower, faces


class Unstack(Building):
    """The progress is the cubes that stand on no other. Only a grasp may raise it, and only by one."""

    scene = "unstack"
    _toppled = False

    def read(self, heightmap: Heightmap) -> Reading:
        towers, blocks = self._towers(heightmap).all, self.settings.task.blocks
        wanted = faces([tower for tower in towers if tower.levels > 1], heightmap)
        return Reading(max(blocks - _raised(towers), 0) / blocks, wanted=wanted)

    def begin(self, heightmap: Heightmap) -> None:
        self._toppled = False

    def verdict(self, heightmap: Heightmap) -> Verdict:
        towers = self._towers(heightmap).all
        return Verdict(not self._toppled and not _raised(towers) and len(towers) >= self.settings.task.blocks)

    def _judge(self, before: Heightmap, action: Action, outcome: Outcome, after: Heightmap) -> Score:
        was, now = self._towers(before).all, self._towers(after).all
        lowered = _raised(was) - _raised(now)
        self._toppled |= lowered > outcome.grasped
        changed = outcome.grasped or scene_changed(before, after)
        added = sum(each.whole for each in now) > sum(each.whole for each in was)
        success = {
            Primitive.PUSH: changed,
            Primitive.GRASP: outcome.grasped and lowered == 1,
            Primitive.PLACE: added and self._stayed_put(action, before, after),
        }[action.primitive]
        setback = self._toppled or lowered < 0 or self._lost(before, action, after)
        finished = self._toppled or (not setback and self.verdict(after).completed)
        return Score(0.0, self.read(after).progress, success, changed, setback, finished)


def _raised(towers: tuple[Tower, ...]) -> int:
    return sum(tower.levels - 1 for tower in towers)
