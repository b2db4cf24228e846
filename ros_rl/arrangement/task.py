"""The task `arrange`, whose progress, setbacks and completion come from comparing heightmaps."""

import numpy as np

from ros_rl.arrangement.comparison import Comparison, compare
from ros_rl.arrangement.goals import parts_of, read_goal
from ros_rl.arrangement.segmentation import surface_of
from ros_rl.arrangement.templates import Template
from ros_rl.core.actions import Action, Outcome, Primitive, Reading
from ros_rl.core.errors import RosRlError
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.learning_settings import ARRANGE_TASK
from ros_rl.core.records import Score, Verdict
from ros_rl.core.settings import Settings
from ros_rl.tasks.base import Task
from ros_rl.tasks.change import scene_changed

_PROGRESS_NOISE = 0.02
_SETBACK_PROGRESS = 0.1
_ACTIONS_PER_OBJECT = 5
_MIN_ACTION_LIMIT = 30
_MAX_REPORTED = 3


class Arrange(Task):
    """Reproduces `goal`. Objects outside the goal's outlines do not matter.

    The progress is the fraction of the goal's volume that is built, so that a hidden support counts. It is 1 only when
    each visible part is in place.
    """

    scene = ARRANGE_TASK
    place_reach_m = 0.3
    _useful_places = 0

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        if settings.gripper.is_suction:
            raise RosRlError("The task 'arrange' needs a parallel-jaw gripper. Check gripper.model.")
        self.goal = read_goal(settings)

    def read(self, heightmap: Heightmap) -> Reading:
        """Return the progress, with the goal's parts that are in place as built, and the others as wanted."""
        found, nothing = self._comparison(heightmap), np.zeros(heightmap.workspace.shape, bool)
        built, wanted = (np.any([nothing, *(part.mask for part in parts)], axis=0) for parts in found[1:])
        return Reading(found.progress, built, wanted)

    def action_limit(self, objects: int) -> int:
        """Return five actions for each object, and at least 30."""
        return max(_ACTIONS_PER_OBJECT * max(objects, len(self._parts())), _MIN_ACTION_LIMIT)

    def primitives(self, holding: bool) -> tuple[Primitive, ...]:
        """Return the place or the grasp. This task does not push."""
        return (Primitive.PLACE if holding else Primitive.GRASP,)

    def begin(self, heightmap: Heightmap) -> None:
        """Start to count the objects that are moved to the goal."""
        self._useful_places = 0

    def verdict(self, heightmap: Heightmap) -> Verdict:
        """Return whether all is in place, and if so how many places led there."""
        completed = self._comparison(heightmap).progress >= 1
        return Verdict(completed, self._useful_places * completed)

    def remark(self, heightmap: Heightmap) -> str:
        """Name the goal's parts that are not in place."""
        missing = self._comparison(heightmap).missing[:_MAX_REPORTED]
        return f"Not in place: {'; '.join(f'the {part.describe()}' for part in missing)}." if missing else ""

    def _parts(self) -> list[Template]:
        return parts_of(surface_of(self.goal, self.settings.task.goal_color)) if self.goal else []

    def _comparison(self, heightmap: Heightmap) -> Comparison:
        if self.goal is None:  # As in learning from a log, which needs none.
            return Comparison(0.0, [], [])
        if heightmap.workspace.shape != self.goal.workspace.shape:
            raise RosRlError(
                "The heightmap and the goal are of different workspaces. Give all nodes the same settings."
            )
        return compare(*(surface_of(each, self.settings.task.goal_color) for each in (heightmap, self.goal)))

    def _assess(self, before: Heightmap, action: Action, outcome: Outcome, after: Heightmap) -> Score:
        old, new = self._comparison(before), self._comparison(after)
        gain, gained_parts = new.progress - old.progress, len(new.in_place) - len(old.in_place)
        changed = outcome.grasped or scene_changed(before, after)
        if outcome.grasped:  # Taking an object out of the goal's outlines may be needed, so only a second loss counts.
            return Score(0.0, new.progress, True, changed, setback=gained_parts < -1)
        setback = changed and (gain < -_SETBACK_PROGRESS or gained_parts < 0)
        placed = action.primitive == Primitive.PLACE and not outcome.holding and not setback
        advanced = placed and (gain > _PROGRESS_NOISE or gained_parts > 0)
        self._useful_places += advanced
        at_goal = any(part.mask[before.workspace.pixel_at(action.x_m, action.y_m)] for part in old.missing)
        return Score(
            0.0,
            new.progress,
            advanced or (placed and not at_goal),
            changed,
            setback,
            new.progress >= 1 and not outcome.holding,
        )
