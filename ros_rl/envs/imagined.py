"""Showing an agent the frames that a predictor expects, after the real ones."""

from collections.abc import Callable
from typing import Any, Protocol

import gymnasium
import numpy as np
from gymnasium import spaces

from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.learning.agent import Env

_STRETCH = 32  # Frames that are handed to the trainer at once.


class FramePredictor(Protocol):
    """Predicts the images that follow an episode's latest, as foresight's `Predictor` does."""

    @property
    def channels(self) -> int:
        """Of one frame."""

    @property
    def needs_actions(self) -> bool:
        """Whether it must be told what the agent does."""

    def forecaster(self) -> Callable[[Array, int], Array]:
        """Return a function for one episode: from the next real frame and a count, to that many frames after it."""


class FrameTrainer(Protocol):
    """Goes on training the predictor on the frames that an environment shows."""

    def add_frames(self, frames: Array) -> None:
        """Store consecutive frames, of shape (time, channels, rows, columns)."""

    def count_step(self) -> None:
        """Count one step of the environment."""


class ImaginedFrames(gymnasium.Wrapper[Array, Any, Array, Any]):
    """Observations are bytes of (rows, columns, channels). The latest frame is in the last channels."""

    def __init__(
        self, env: Env, predictor: FramePredictor, count: int = 3, experience: FrameTrainer | None = None
    ) -> None:
        super().__init__(env)
        *sides, channels = image_shape(env)
        self._predictor, self._count, self._experience = predictor, count, experience
        if channels % predictor.channels or predictor.needs_actions:
            raise RosRlError("The predictor has other channels than the images, or needs actions. Train one for them.")
        self.observation_space = spaces.Box(0, 255, (*sides, channels + count * predictor.channels), np.uint8)
        self._frames: list[Array] = []

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Array, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._hand_over()
        self._forecast = self._predictor.forecaster()
        return self._extended(observation), info

    def step(self, action: Any) -> tuple[Array, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        if len(self._frames) >= _STRETCH:  # an episode that never ends must teach too
            self._hand_over()
        if self._experience:
            self._experience.count_step()
        return self._extended(observation), reward, terminated, truncated, info

    def _extended(self, observation: Array) -> Array:
        self._frames.append(frame := np.moveaxis(observation[..., -self._predictor.channels :], 2, 0))
        imagined = np.concatenate(list(self._forecast(frame / np.float32(255), self._count)))
        return np.dstack([observation, np.moveaxis((255 * imagined.clip(0, 1)).round().astype(np.uint8), 0, 2)])

    def _hand_over(self) -> None:
        if self._experience and self._frames:
            self._experience.add_frames(np.array(self._frames))
        self._frames = []


def image_shape(env: Env) -> tuple[int, ...]:
    space = env.observation_space
    if not (isinstance(space, spaces.Box) and space.dtype == np.uint8 and len(space.shape) == 3):
        raise RosRlError(f"Frames are imagined where an observation is one image, and not {space}. Wrap it so.")
    return space.shape
