"""A wrapper that appends predicted future frames to each image observation."""

from collections.abc import Callable
from typing import Any, Protocol

import gymnasium
import numpy as np
from gymnasium import spaces

from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.learning.agent import Env

_CHUNK_FRAMES = 32  # The trainer receives frames at least this often, so it also learns from endless episodes.


class FramePredictor(Protocol):
    """Predicts the images that follow an episode's latest, as foresight's `Predictor` does."""

    @property
    def channels(self) -> int:
        """Return the number of channels of one frame."""

    @property
    def needs_actions(self) -> bool:
        """Return whether the predictions are conditioned on the agent's actions."""

    def forecaster(self) -> Callable[[Array, int], Array]:
        """Return a function for one episode: from the next real frame and a count, to that many frames after it."""


class FrameTrainer(Protocol):
    """Goes on training the predictor on the frames that an environment shows."""

    def add_frames(self, frames: Array) -> None:
        """Store consecutive frames, of shape (time, channels, rows, columns)."""

    def count_step(self) -> None:
        """Count one step of the environment."""


class ImaginedFrames(gymnasium.Wrapper[Array, Any, Array, Any]):
    """Appends `count` predicted frames to the channels of each observation.

    Args:
        env: Its observations are uint8 (rows, columns, channels), with the latest frame in the last channels.
        predictor: An action-free frame predictor.
        count: The number of future frames.
        trainer: If given, it receives the real frames, and trains the predictor while the agent acts.
    """

    def __init__(
        self, env: Env, predictor: FramePredictor, count: int = 3, trainer: FrameTrainer | None = None
    ) -> None:
        super().__init__(env)
        *sides, channels = image_shape(env)
        self._predictor = predictor
        self._count = count
        self._trainer = trainer
        if channels % predictor.channels or predictor.needs_actions:
            raise RosRlError(
                f"The predictor must take no actions, and its {predictor.channels} channels must divide the "
                f"observation's {channels}. Train an action-free predictor on this environment's images."
            )
        self.observation_space = spaces.Box(0, 255, (*sides, channels + count * predictor.channels), np.uint8)
        self._frames: list[Array] = []

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Array, dict[str, Any]]:
        """Reset the environment and the predictor's history."""
        observation, info = self.env.reset(seed=seed, options=options)
        self._flush_frames()
        self._forecast = self._predictor.forecaster()
        return self._with_predictions(observation), info

    def step(self, action: Any) -> tuple[Array, Any, bool, bool, dict[str, Any]]:
        """Step the environment, and append the predicted frames to its observation."""
        observation, reward, terminated, truncated, info = self.env.step(action)
        if len(self._frames) >= _CHUNK_FRAMES:
            self._flush_frames()
        if self._trainer:
            self._trainer.count_step()
        return self._with_predictions(observation), reward, terminated, truncated, info

    def _with_predictions(self, observation: Array) -> Array:
        frame = np.moveaxis(observation[..., -self._predictor.channels :], 2, 0)
        self._frames.append(frame)
        predicted = np.concatenate(list(self._forecast(frame / np.float32(255), self._count)))
        return np.dstack([observation, np.moveaxis((255 * predicted.clip(0, 1)).round().astype(np.uint8), 0, 2)])

    def _flush_frames(self) -> None:
        if self._trainer and self._frames:
            self._trainer.add_frames(np.array(self._frames))
        self._frames = []


def image_shape(env: Env) -> tuple[int, ...]:
    """Return the observations' (rows, columns, channels). Raise RosRlError unless each is one uint8 image."""
    space = env.observation_space
    if not (isinstance(space, spaces.Box) and space.dtype == np.uint8 and len(space.shape) == 3):
        raise RosRlError(
            f"Imagined frames need an observation that is one uint8 image, but the space is {space}. "
            "Wrap the environment so that it returns one."
        )
    return space.shape
