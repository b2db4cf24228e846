"""What a task provides, and the judging that all tasks share."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import ClassVar

import numpy as np

from ros_rl.core.actions import Action, Outcome, Primitive, Reading
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.records import SceneRequest, Score, Verdict
from ros_rl.core.settings import Settings
from ros_rl.tasks.change import pushed_out, scene_changed
from ros_rl.tasks.rewards import rewarded


class Task(ABC):
    """A task needs only `read`. A place succeeds when the progress rises, and any fall in it is a setback."""

    scene: ClassVar[str] = "stack"  # the built-in task whose scene it starts from
    place_reach_m: ClassVar[float] = 0.06  # how far from any object a place may be
    places: ClassVar[bool] = True  # whether a grasped object is placed again, instead of dropped off

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    @abstractmethod
    def read(self, heightmap: Heightmap) -> Reading:
        """From this heightmap alone: each node has a task object of its own, and asks in any order."""

    def request(self, seed: int, trial: int) -> SceneRequest:
        return SceneRequest(self.scene, self.settings.task.blocks, seed, trial)

    def action_limit(self, objects: int) -> int:
        return 10 * max(objects - 1, 3)

    def primitives(self, holding: bool) -> tuple[Primitive, ...]:
        """Those that are possible next."""
        if holding and self.places:
            return (Primitive.PLACE,)
        return (Primitive.PUSH, Primitive.GRASP) if self.settings.task.pushes else (Primitive.GRASP,)

    def begin(self, heightmap: Heightmap) -> None:  # noqa: B027
        """Called with a trial's first heightmap, before `score` is called after each of its actions."""

    def score(self, before: Heightmap, action: Action, outcome: Outcome, after: Heightmap) -> Score:
        score = self._judge(before, action, outcome, after)
        if outcome.refusal:  # whatever it happened to change before the force limit stopped it
            score = replace(score, succeeded=False)
        return self._rewarded(score, action.primitive)

    def reward_for_success(self, primitive: Primitive, score: Score) -> float:
        """What an action earns that an operator calls a success."""
        return self._rewarded(replace(score, succeeded=True, setback=False), primitive).reward

    def verdict(self, heightmap: Heightmap) -> Verdict:
        """How the trial stands, as far as the cell can tell."""
        return Verdict(self.read(heightmap).progress >= 1)

    def remark(self, heightmap: Heightmap) -> str:
        """What an operator should know about the table at the end of a trial, if anything."""
        return ""

    def _rewarded(self, score: Score, primitive: Primitive) -> Score:
        return rewarded(score, primitive, score.progress if self.places else 1.0, self.settings.task)

    def _judge(self, before: Heightmap, action: Action, outcome: Outcome, after: Heightmap) -> Score:
        """All of a score but its reward."""
        reading = self.read(before)
        was, now = reading.progress, self.read(after).progress
        changed = outcome.grasped or now != was or scene_changed(before, after)
        grasped = outcome.grasped and self._aimed_well(action, reading, before)
        success = {Primitive.PUSH: changed, Primitive.GRASP: grasped, Primitive.PLACE: now > was}[action.primitive]
        score = Score(0.0, now, success, changed, setback=now < was, finished=now >= 1)
        return replace(score, setback=True, finished=False) if self._lost(before, action, after) else score

    def _aimed_well(self, grasp: Action, reading: Reading, heightmap: Heightmap) -> bool:
        """Under a colour goal, only the wanted colour counts."""
        if not self.settings.task.colors or reading.wanted is None or not np.any(reading.wanted):
            return True
        return bool(reading.wanted[heightmap.workspace.pixel_at(grasp.x_m, grasp.y_m)])

    def _lost(self, before: Heightmap, action: Action, after: Heightmap) -> bool:
        return pushed_out(before, action, after, self.settings.primitives.push_length_m)
