"""The base class of the skills' Markov decision processes, and helpers for their observations."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces

from ros_rl.core.arrays import Array
from ros_rl.core.settings import Settings
from ros_rl.learning.agent import Actor
from ros_rl.learning.episode_recording import EpisodeBuffer
from ros_rl.skills.context import SkillContext

_FEATURE_BOUND = 10.0


class SkillMdp(ABC):
    """The observations, actions and rewards of one skill.

    Training steps through it as a Gymnasium environment (`envs.SkillEnv`), and a trained skill runs it with `solve`,
    so both see the same problem.

    Attributes:
        skill_task: The task whose scene and success check it uses.
        max_steps: The most actions in an episode.
        achieved: Whether the episode has reached its goal, as far as the robot can observe.
        failed: Whether the episode can no longer reach it.
    """

    skill_task: ClassVar[str]
    max_steps: int
    observation_space: spaces.Space[Any]
    action_space: spaces.Space[Any]

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.workspace = settings.workspace
        self.achieved = self.failed = False

    def begin(self, context: SkillContext, goal_m: Array) -> None:
        """Start an episode, and move the arm to its starting pose. The goal is empty unless the task has one."""
        self.context = context
        self.goal_m = goal_m
        self.achieved = self.failed = False

    @abstractmethod
    def observe(self) -> Any:
        """Return the current observation."""

    @abstractmethod
    def act(self, action: Any) -> dict[str, float]:
        """Execute an action, update `achieved` and `failed`, and return the reward's terms by name."""

    def solve(self, context: SkillContext, goal_m: Array, actor: Actor, max_steps: int = 0) -> bool:
        """Run one episode, store it in `context.episode_data`, and return whether the goal was achieved.

        A `max_steps` of 0 stands for the MDP's own limit.
        """
        self.begin(context, goal_m)
        observation = self.observe()
        episode = EpisodeBuffer(self.observation_space, observation)
        for _ in range(max_steps or self.max_steps):
            if self.achieved or self.failed:
                break
            action = actor(observation)
            reward = sum(self.act(action).values())
            observation = self.observe()
            episode.add(action, reward, observation, self.achieved or self.failed)
        context.episode_data = episode.episode_data()
        return self.achieved


def feature_space(size: int) -> spaces.Box:
    """Return the space of feature vectors of this length."""
    return spaces.Box(-_FEATURE_BOUND, _FEATURE_BOUND, (size,), np.float32)


def concat_features(*parts: Any) -> Array:
    """Join scalars and vectors into one float32 vector, clipped to the bounds of `feature_space`."""
    return np.hstack(parts).astype(np.float32).clip(-_FEATURE_BOUND, _FEATURE_BOUND)


def multiscale_offset(offset_m: Array) -> Array:
    """Encode offsets (..., n) as features (..., 2n) at two scales, so that millimetres matter beside decimetres."""
    return np.concatenate([offset_m / 0.2, offset_m / (np.linalg.norm(offset_m, axis=-1, keepdims=True) + 0.02)], -1)
