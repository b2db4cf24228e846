"""Recording the observations, actions and rewards of an episode."""

from typing import Any

import gymnasium
import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.records import EpisodeData
from ros_rl.learning.spaces import input_specs

# Signal names. Those of the observation come from `InputSpec.name`.
ACTION = "action"
REWARD = "reward"
TERMINATED = "terminated"


class EpisodeBuffer:
    """Accumulates one episode. Row t holds an observation, the action taken on it, its reward and its termination."""

    def __init__(self, observation_space: gymnasium.Space[Any], first_observation: Any) -> None:
        self._inputs = input_specs(observation_space)
        self._steps = list[tuple[Array, float, bool]]()
        self._observations = [[spec.read(first_observation)] for spec in self._inputs]

    def add(self, action: Any, reward: float, observation: Any, terminated: bool) -> None:
        """Append one step: the action, its reward, the next observation, and whether the episode terminated."""
        self._steps.append((np.array(action, np.float32).ravel(), reward, terminated))
        for spec, rows in zip(self._inputs, self._observations, strict=True):
            rows.append(spec.read(observation))

    def episode_data(self) -> EpisodeData:
        """Return the signals so far, or an empty dict if no action was taken.

        The last row holds the final observation, with NaN for its action, reward and termination.
        """
        if not self._steps:
            return {}
        signals = {spec.name: np.array(rows) for spec, rows in zip(self._inputs, self._observations, strict=True)}
        for name, column in zip((ACTION, REWARD, TERMINATED), zip(*self._steps, strict=True), strict=True):
            signals[name] = np.array([*column, np.full_like(column[0], np.nan, np.float32)], np.float32)
        return signals


class RecordEpisode(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Puts each episode's signals into the `info` of its last step, under `episode_data`."""

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """Reset the environment, and begin a new recording."""
        observation, info = self.env.reset(seed=seed, options=options)
        self._buffer = EpisodeBuffer(self.observation_space, observation)
        return observation, info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        """Step the environment, and record the step."""
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._buffer.add(action, float(reward), observation, terminated)
        if terminated or truncated:
            info = info | {"episode_data": self._buffer.episode_data()}
        return observation, reward, terminated, truncated, info
