"""The base class of all tasks, with the scoring that they share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ros_rl.core.actions import Action, Outcome, Primitive, Reading
from ros_rl.core.arrays import Array
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.records import SceneRequest, Score, Verdict
from ros_rl.core.settings import Settings
from ros_rl.tasks.change import pushed_out, scene_changed
from ros_rl.tasks.held import HeldObject
from ros_rl.tasks.rewards import with_reward


class ObjectPose(NamedTuple):
    """A simulated object's true pose in the workspace's frame: its bounding box's centre, and its 3 x 3 rotation."""

    position_m: Array
    rotation: Array


class Task(ABC):
    """A goal on the table. A subclass needs only `read`.

    By default a place succeeds if the progress rises, a grasp if it lifts an object, and any other primitive if it
    changes the scene. Any fall in the progress is a setback.

    Attributes:
        scene: The built-in task whose scene the simulator lays out.
        place_reach_m: How far from the nearest object a place may be.
        places: Whether a grasped object is placed again, instead of dropped off.
        settings: All settings.
        goal: For `arrange`, the heightmap to reproduce. The trial loop sets it if the simulator renders it.
    """

    scene: ClassVar[str] = "stack"
    place_reach_m: ClassVar[float] = 0.06
    places: ClassVar[bool] = True
    goal: Heightmap | None = None

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    @abstractmethod
    def read(self, heightmap: Heightmap) -> Reading:
        """Return the task's progress and masks for a heightmap.

        The result must depend on that heightmap alone: each node has its own task object, and asks in any order.
        """

    def read_holding(self, heightmap: Heightmap, held: HeldObject, reading: Reading) -> Reading:
        """Return what the network is shown while the gripper holds an object, in place of `reading`.

        Override this if where an object belongs depends on which it is. The rewards still follow from `read`.
        """
        return reading

    def lay_out(self, rng: np.random.Generator) -> list[dict[str, Any]]:
        """Return the objects of a simulated trial, each as an entry of a scene file; or none, to use `scene`."""
        return []

    def is_complete(self, objects: Sequence[ObjectPose]) -> bool | None:
        """Return whether the true poses, in the order of `lay_out`, complete the task; None for no check."""
        return None

    def request(self, seed: int, trial: int) -> SceneRequest:
        """Return the scene to lay out for a trial."""
        return SceneRequest(self.scene, self.settings.task.blocks, seed, trial)

    def action_limit(self, objects: int) -> int:
        """Return the number of actions after which a trial with this many objects ends."""
        return 10 * max(objects - 1, 3)

    def primitives(self, holding: bool) -> tuple[Primitive, ...]:
        """Return the primitives that a policy may choose with the gripper full or empty."""
        if holding and self.places:
            return (Primitive.PLACE,)
        return (Primitive.PUSH, Primitive.GRASP) if self.settings.task.pushes else (Primitive.GRASP,)

    def begin(self, heightmap: Heightmap) -> None:  # noqa: B027
        """Start a trial on its first heightmap. `score` is then called after each of the trial's actions."""

    def score(self, before: Heightmap, action: Action, outcome: Outcome, after: Heightmap) -> Score:
        """Return an action's success, reward and progress, from the heightmaps before and after it."""
        score = self._assess(before, action, outcome, after)
        if outcome.refusal:  # It fails even if it changed something before the force limit stopped it.
            score = replace(score, succeeded=False)
        return self._with_reward(score, action.primitive)

    def reward_for_success(self, primitive: Primitive, score: Score) -> float:
        """Return the reward of an action that an operator has marked as a success."""
        return self._with_reward(replace(score, succeeded=True, setback=False), primitive).reward

    def verdict(self, heightmap: Heightmap) -> Verdict:
        """Return the trial's outcome so far, as far as the camera can tell."""
        return Verdict(self.read(heightmap).progress >= 1)

    def remark(self, heightmap: Heightmap) -> str:
        """Return what an operator should know about the table at the end of a trial, or an empty string."""
        return ""

    def _with_reward(self, score: Score, primitive: Primitive) -> Score:
        return with_reward(score, primitive, score.progress if self.places else 1.0, self.settings.task)

    def _assess(self, before: Heightmap, action: Action, outcome: Outcome, after: Heightmap) -> Score:
        """Return the action's score without its reward. Tasks with other rules for success override this."""
        reading = self.read(before)
        progress_before, progress = reading.progress, self.read(after).progress
        changed = outcome.grasped or progress != progress_before or scene_changed(before, after)
        grasped = outcome.grasped and self._grasped_wanted(action, reading, before)
        success = {Primitive.GRASP: grasped, Primitive.PLACE: progress > progress_before}.get(action.primitive, changed)
        score = Score(0.0, progress, success, changed, setback=progress < progress_before, finished=progress >= 1)
        return replace(score, setback=True, finished=False) if self._pushed_out(before, action, after) else score

    def _grasped_wanted(self, grasp: Action, reading: Reading, heightmap: Heightmap) -> bool:
        """Return whether a grasp was on a wanted colour. Without a colour goal, any grasp is."""
        if not self.settings.task.colors or reading.wanted is None or not np.any(reading.wanted):
            return True
        return bool(reading.wanted[heightmap.workspace.pixel_at(grasp.x_m, grasp.y_m)])

    def _pushed_out(self, before: Heightmap, action: Action, after: Heightmap) -> bool:
        return pushed_out(before, action, after, self.settings.primitives.push_length_m)
