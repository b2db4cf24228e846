"""What an agent sees, does and earns at a station. An environment trains on it, and a skill plays it."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces

from ros_rl.core.arrays import Array
from ros_rl.core.settings import Settings
from ros_rl.learning.agent import Actor
from ros_rl.learning.episode_recording import EpisodeBuffer
from ros_rl.skills.context import SkillContext

_BOUND = 10.0


class SkillMdp(ABC):
    skill_task: ClassVar[str]  # whose scene and judge it has
    limit: int  # decisions
    observations: spaces.Space[Any]
    actions: spaces.Space[Any]

    def __init__(self, settings: Settings) -> None:
        self.settings, self.workspace = settings, settings.workspace
        self.achieved = self.lost = False

    def begin(self, context: SkillContext, goal_m: Array) -> None:
        """Takes the arm to where it starts. The goal is empty unless the errand has one."""
        self.context, self.goal_m, self.achieved, self.lost = context, goal_m, False, False

    @abstractmethod
    def observe(self) -> Any: ...

    @abstractmethod
    def act(self, action: Any) -> dict[str, float]:
        """Gives the reward's terms, and notes whether it is achieved or lost."""

    def solve(self, context: SkillContext, goal_m: Array, actor: Actor, most: int = 0) -> bool:
        """Leaves its steps with the station."""
        self.begin(context, goal_m)
        trail = EpisodeBuffer(self.observations, observation := self.observe())
        for _ in range(most or self.limit):
            if self.achieved or self.lost:
                break
            reward = sum(self.act(action := actor(observation)).values())
            trail.add(action, reward, observation := self.observe(), self.achieved or self.lost)
        context.track = trail.track()
        return self.achieved


def numbers(size: int) -> spaces.Box:
    return spaces.Box(-_BOUND, _BOUND, (size,), np.float32)


def packed(*parts: Any) -> Array:
    return np.hstack(parts).astype(np.float32).clip(-_BOUND, _BOUND)


def multiscale_offset(offset_m: Array) -> Array:
    """An offset at two scales, so that millimetres count beside decimetres."""
    return np.concatenate([offset_m / 0.2, offset_m / (np.linalg.norm(offset_m, axis=-1, keepdims=True) + 0.02)], -1)
