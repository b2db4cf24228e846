"""Showing an agent the frames that a predictor expects, after the real ones."""

from typing import Any

import gymnasium
import numpy as np
import torch
from gymnasium import spaces

from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.foresight_settings import DynamicsSettings
from ros_rl.foresight.dynamics.fitting import Tuner, chains_for
from ros_rl.foresight.dynamics.predictor import Forecaster, Predictor
from ros_rl.foresight.dynamics.primitives import FRAME
from ros_rl.rl.agent import Env

_CAPACITY, _STRETCH, _PACE = 10_000, 32, 0.3


class Experience:
    """The latest frames of any number of environments, on which their one predictor goes on learning.

    No gradient of the agent's reaches it.
    """

    def __init__(self, predictor: Predictor, dynamics: DynamicsSettings, every: int, seed: int = 0) -> None:
        self.chains = chains_for(predictor.network.layout, dynamics.horizon, _CAPACITY)
        self.tuner, self._batch_size, self._every = Tuner(predictor, dynamics), dynamics.batch_size, every
        self._steps, self._rng = 0, np.random.default_rng([seed, 9])

    def count_step(self) -> None:
        self._steps += 1
        if self._steps % self._every == 0 and len(self.chains):
            with torch.enable_grad():  # an agent collects its steps without
                self.tuner.update(self.chains.sample(self._batch_size, self._rng), _PACE)


class ImaginedFrames(gymnasium.Wrapper[Array, Any, Array, Any]):
    """Observations are bytes of (rows, columns, channels). The latest frame is in the last channels."""

    def __init__(self, env: Env, predictor: Predictor, count: int = 3, experience: Experience | None = None) -> None:
        super().__init__(env)
        *sides, channels = image_shape(env)
        layout, self._predictor, self._count, self._experience = predictor.network.layout, predictor, count, experience
        if channels % layout.channels or layout.drawn or layout.choices:
            raise RosRlError("The predictor has other channels than the images, or needs actions. Train one for them.")
        self.observation_space = spaces.Box(0, 255, (*sides, channels + count * layout.channels), np.uint8)
        self._frames: list[Array] = []

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Array, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._hand_over()
        self._forecast = Forecaster(self._predictor)
        return self._extended(observation), info

    def step(self, action: Any) -> tuple[Array, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        if len(self._frames) >= _STRETCH:  # an episode that never ends must teach too
            self._hand_over()
        if self._experience:
            self._experience.count_step()
        return self._extended(observation), reward, terminated, truncated, info

    def _extended(self, observation: Array) -> Array:
        self._frames.append(frame := np.moveaxis(observation[..., -self._predictor.network.layout.channels :], 2, 0))
        imagined = np.concatenate(list(self._forecast(frame / np.float32(255), self._count)))
        return np.dstack([observation, np.moveaxis((255 * imagined.clip(0, 1)).round().astype(np.uint8), 0, 2)])

    def _hand_over(self) -> None:
        if self._experience and self._frames:
            self._experience.chains.add({FRAME: np.array(self._frames)})
        self._frames = []


def image_shape(env: Env) -> tuple[int, ...]:
    space = env.observation_space
    if not (isinstance(space, spaces.Box) and space.dtype == np.uint8 and len(space.shape) == 3):
        raise RosRlError(f"Frames are imagined where an observation is one image, and not {space}. Wrap it so.")
    return space.shape
