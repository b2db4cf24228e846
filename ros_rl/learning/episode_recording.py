"""Keeping the steps of an episode."""

from typing import Any

import gymnasium
import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.records import EpisodeData
from ros_rl.learning.spaces import inputs_of

ACTION, REWARD, TERMINATED = "action", "reward", "terminated"


class EpisodeBuffer:
    """An episode so far. A row holds what was seen, the action taken then, and what that paid and whether it ended."""

    def __init__(self, observations: gymnasium.Space[Any], first: Any) -> None:
        self._inputs, self._steps = inputs_of(observations), list[tuple[Array, float, bool]]()
        self._seen = [[each.read(first)] for each in self._inputs]

    def add(self, action: Any, reward: float, after: Any, terminated: bool) -> None:
        self._steps.append((np.array(action, np.float32).ravel(), reward, terminated))
        for each, rows in zip(self._inputs, self._seen, strict=True):
            rows.append(each.read(after))

    def track(self) -> EpisodeData:
        """Its last row has no action. It is empty if none was taken."""
        if not self._steps:
            return {}
        track = {each.name: np.array(rows) for each, rows in zip(self._inputs, self._seen, strict=True)}
        for name, column in zip((ACTION, REWARD, TERMINATED), zip(*self._steps, strict=True), strict=True):
            track[name] = np.array([*column, np.full_like(column[0], np.nan, np.float32)], np.float32)
        return track


class RecordEpisode(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Puts each episode's track into its last `info`."""

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._trail = EpisodeBuffer(self.observation_space, observation)
        return observation, info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        after, reward, terminated, truncated, info = self.env.step(action)
        self._trail.add(action, float(reward), after, terminated)
        if terminated or truncated:
            info = info | {"track": self._trail.track()}
        return after, reward, terminated, truncated, info
