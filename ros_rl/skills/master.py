"""Cube into bowl from its sparse reward: by choosing among skills, or by the tool's velocity alone."""

import itertools
import math
from typing import Protocol

import numpy as np
from gymnasium import spaces

from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.settings import Settings
from ros_rl.core.streaming import StreamStep
from ros_rl.learning.agent import Actor
from ros_rl.skills import tasks
from ros_rl.skills.context import HOVER_M, SPEED_M_S, SkillContext
from ros_rl.skills.mdp import SkillMdp, multiscale_offset, numbers, packed
from ros_rl.skills.scripts import SCRIPTS, Control, drive, time_scales

_REWARD = 10.0


class SkillSet(Protocol):
    """Skills for a master to choose among."""

    names: list[str]

    def control(self, name: str) -> Control:
        """A fresh one, so that a skill can be tried again at once."""

    def keypoints(self, context: SkillContext) -> Array:
        """What it attends to, for each skill in turn."""

    @property
    def keypoint_size(self) -> int: ...


class Scripted:
    def __init__(self) -> None:
        self.names = list(SCRIPTS)

    def control(self, name: str) -> Control:
        return SCRIPTS[name]

    def keypoints(self, context: SkillContext) -> Array:
        return np.zeros(self.keypoint_size)

    @property
    def keypoint_size(self) -> int:
        raise RosRlError(
            "Scripts have no keypoints. Set skills.cloned to a cloned file, or skills.master_sees to positions."
        )


def is_in_bowl(context: SkillContext) -> bool:
    holding = context.entered and context.arm.holding
    return not holding and math.dist(context.cube_m, context.bowl_m) <= tasks.IN_BOWL_M


def own_state(context: SkillContext) -> Array:
    arm = context.arm
    return packed(2 * context.height_m / HOVER_M - 1, arm.gap_m / 0.04 - 1, 2 * arm.closed - 1, 2 * arm.holding - 1)


def _offsets(context: SkillContext, *spots_m: Array) -> Array:
    ways_m = [spot_m - context.arm.tool[:2] for spot_m in spots_m]
    return packed(*map(multiscale_offset, ways_m), *(min(math.hypot(*way_m) / 0.02, 3.0) - 1 for way_m in ways_m))


class Master(SkillMdp):
    """An action is a skill, which runs to its end. Its latest choices are shown to it, each in a slot of its own."""

    skill_task = tasks.BOWL

    def __init__(self, settings: Settings, skill_set: SkillSet) -> None:
        super().__init__(settings)
        skills, self._repertoire, self._names = settings.skills, skill_set, skill_set.names
        self._time_scales, self.limit = time_scales(self._names, skills.time_scales), skills.calls
        seen = skill_set.keypoint_size if skills.master_sees == "keypoints" else 10
        self.observations = numbers(4 + seen + skills.memory * len(self._names))
        self.actions = spaces.Discrete(len(self._names))

    def begin(self, context: SkillContext, goal_m: Array) -> None:
        super().begin(context, goal_m)
        self._memory = np.zeros((self.settings.skills.memory, len(self._names)))
        self.achieved = is_in_bowl(context)

    def observe(self) -> Array:
        context, own = self.context, own_state(self.context)
        if self.settings.skills.master_sees == "keypoints":
            return packed(own, self._repertoire.keypoints(context), self._memory.ravel())
        return packed(own, _offsets(context, context.cube_m, context.bowl_m), self._memory.ravel())

    def act(self, action: int) -> dict[str, float]:
        self._memory = np.vstack([np.eye(len(self._names))[action], self._memory])[:-1]
        self.context.call(name := self._names[action])
        drive(self.context, self._repertoire.control(name), self._time_scales[name])
        self.achieved = is_in_bowl(self.context)
        return {"in the bowl": _REWARD * self.achieved}

    def in_order(self) -> Actor:
        choices = itertools.cycle(range(len(self._names)))
        return lambda _: next(choices)


class Pick(SkillMdp):
    """An action is the tool's velocity, and a fourth number that closes the fingers when it is above 0."""

    skill_task, limit = tasks.PICK, 100

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.observations, self.actions = numbers(9), spaces.Box(-1, 1, (4,), np.float32)

    def observe(self) -> Array:
        return packed(own_state(self.context), _offsets(self.context, self.context.cube_m))

    def act(self, action: Array) -> dict[str, float]:
        self.context.step(StreamStep(np.append(SPEED_M_S * np.clip(action[:3], -1, 1), 0), bool(action[3] > 0)))
        self.achieved = self._is_done()
        return {"done": _REWARD * self.achieved}

    def _is_done(self) -> bool:
        return self.context.arm.holding and self.context.height_m >= HOVER_M


class Bowl(Pick):
    skill_task, limit = tasks.BOWL, 200

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.observations = numbers(14)

    def observe(self) -> Array:
        return packed(own_state(self.context), _offsets(self.context, self.context.cube_m, self.context.bowl_m))

    def _is_done(self) -> bool:
        return is_in_bowl(self.context)
