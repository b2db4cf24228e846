"""Wrappers that disturb actions or change images, to test how robust an agent is. Each has its own generator."""

import copy
from collections.abc import Callable
from typing import Any

import cv2
import gymnasium
import numpy as np
from gymnasium import spaces, wrappers

from ros_rl.core.agent_settings import WrapperSettings
from ros_rl.core.arrays import Array
from ros_rl.learning.agent import Env

StepResult = tuple[Any, float, bool, bool, dict[str, Any]]
# These map CIELAB (L from 0 to 100, a and b within about 110 of 0) to about [-1, 1].
_LAB_SCALE = np.array([50, 110, 110], np.float32)
_LAB_SHIFT = np.array([1, 0, 0], np.float32)


class _SeededWrapper(gymnasium.Wrapper[Any, Any, Any, Any]):
    """A wrapper whose random generator is seeded by `reset`, from the seed and the name of its class."""

    _rng: np.random.Generator | None = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        if seed is not None or self._rng is None:
            self._rng = np.random.default_rng(None if seed is None else [seed, *type(self).__name__.encode()])
            self._action_sampler = copy.deepcopy(self.action_space)
            self._action_sampler.seed(int(self._rng.integers(2**31)))
        return self.env.reset(seed=seed, options=options)

    @property
    def rng(self) -> np.random.Generator:
        if self._rng is None:
            raise gymnasium.error.ResetNeeded("Call reset() before step().")
        return self._rng

    def _step_all(self, actions: list[Any]) -> StepResult:
        """Take the actions in turn until the episode ends, and return the last result with the summed reward."""
        total = 0.0
        for action in actions:
            observation, reward, terminated, truncated, info = self.env.step(action)
            total += float(reward)
            if terminated or truncated:
                break
        return observation, total, terminated, truncated, info


class RandomRepeat(_SeededWrapper):
    """Repeats each action, every time with probability `chance`, and sums the rewards.

    It repeats the current action, whereas Gymnasium's StickyAction replaces the current action by the previous one.
    """

    def __init__(self, env: Env, chance: float = 0.5) -> None:
        super().__init__(env)
        self._chance = chance

    def step(self, action: Any) -> StepResult:
        """Take the action one or more times."""
        return self._step_all([action] * int(self.rng.geometric(1 - self._chance)))


class RandomAction(_SeededWrapper):
    """Replaces the agent's action by a random one with probability `chance`."""

    def __init__(self, env: Env, chance: float = 0.1) -> None:
        super().__init__(env)
        self._chance = chance

    def step(self, action: Any) -> StepResult:
        """Take the action, or a random one."""
        return self._step_all([self._action_sampler.sample() if self.rng.random() < self._chance else action])


class PeriodicDisturbance(_SeededWrapper):
    """Inserts `count` random actions after each `every` actions of the agent, and sums the rewards."""

    def __init__(self, env: Env, every: int = 5, count: int = 2) -> None:
        super().__init__(env)
        self._every = every
        self._count = count
        self._steps = 0

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """Reset the environment and the count of actions."""
        self._steps = 0
        return super().reset(seed=seed, options=options)

    def step(self, action: Any) -> StepResult:
        """Take the action, followed by the random ones if they are due."""
        self._steps += 1
        count = 0 if self._steps % self._every else self._count
        return self._step_all([action, *(self._action_sampler.sample() for _ in range(count))])


class ColorJitter(_SeededWrapper):
    """Randomises the brightness, contrast, saturation and hue of RGB images, each by up to `strength`.

    The values are drawn once for each episode, and apply to its first frame too.
    """

    def __init__(self, env: Env, strength: float = 0.3) -> None:
        super().__init__(env)
        self._strength = strength

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """Reset the environment, and draw this episode's jitter."""
        observation, info = super().reset(seed=seed, options=options)
        self._jitter = self.rng.uniform(-self._strength, self._strength, 4).tolist()
        return _map_images(observation, self._apply_jitter), info

    def step(self, action: Any) -> StepResult:
        """Step the environment, and jitter its images."""
        observation, *rest = self._step_all([action])
        return _map_images(observation, self._apply_jitter), *rest  # type: ignore[return-value]

    def _apply_jitter(self, image: Array) -> Array:
        brightness, contrast, saturation, hue = self._jitter
        pixels = image.astype(np.float32) * ((1 + brightness) / 255)
        pixels = (pixels + contrast * (pixels - pixels.mean())).clip(0, 1)
        hsv = cv2.cvtColor(pixels, cv2.COLOR_RGB2HSV)
        hsv[..., 0], hsv[..., 1] = (hsv[..., 0] + 180 * hue) % 360, np.minimum(hsv[..., 1] * (1 + saturation), 1)
        return np.asarray((255 * cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB)).round(), np.uint8)


def to_lab(image: Array) -> Array:
    """Convert a uint8 RGB image to float32 CIELAB, with each channel scaled to about [-1, 1]."""
    return np.asarray(cv2.cvtColor(image / np.float32(255), cv2.COLOR_RGB2Lab) / _LAB_SCALE - _LAB_SHIFT)


def _to_grey(image: Array) -> Array:
    return cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)[..., None]


def add_disturbances(env: Env, settings: WrapperSettings) -> Env:
    """Wrap the environment in the action disturbances that the settings enable."""
    if settings.repeat_chance:
        env = RandomRepeat(env, settings.repeat_chance)
    if settings.random_chance:
        env = RandomAction(env, settings.random_chance)
    if settings.disturb_every:
        env = PeriodicDisturbance(env, settings.disturb_every)
    return env


def add_observation_wrappers(env: Env, settings: WrapperSettings) -> Env:
    """Resize, jitter and convert the RGB images of the observations, and stack frames, as the settings ask.

    Images inside a Dict observation are changed too. Stacked images are concatenated along their channels.
    """
    if side := settings.side_px:
        env = _transform_env(env, lambda image: cv2.resize(image, (side, side), interpolation=cv2.INTER_AREA))
    if settings.jitter:
        env = ColorJitter(env, settings.jitter)
    if settings.color != "rgb":
        env = _transform_env(env, to_lab if settings.color == "lab" else _to_grey)
    if settings.frames == 1:
        return env
    stacked = wrappers.FrameStackObservation[Any, Any, Any](env, settings.frames)
    return _transform_env(stacked, _merge_frames, lambda part: isinstance(part, np.ndarray))


def _merge_frames(stack: Array) -> Array:
    channels_last = stack.ndim == 4 and stack.shape[3] < stack.shape[1]
    if stack.ndim == 4:
        return np.concatenate(list(stack), 2 if channels_last else 0)
    return stack if stack.ndim == 3 else stack.ravel()


def _is_rgb(part: Any) -> bool:
    return isinstance(part, np.ndarray) and part.ndim == 3 and part.shape[2] == 3 and part.dtype == np.uint8


def _map_images(
    observation: Any, transform: Callable[[Array], Array], applies_to: Callable[[Any], bool] = _is_rgb
) -> Any:
    if isinstance(observation, dict):
        return {key: _map_images(part, transform, applies_to) for key, part in observation.items()}
    return transform(observation) if applies_to(observation) else observation


def _transform_env(env: Env, transform: Callable[[Array], Array], applies_to: Callable[[Any], bool] = _is_rgb) -> Env:
    def transform_space(space: spaces.Space[Any]) -> spaces.Space[Any]:
        if isinstance(space, spaces.Dict):
            return spaces.Dict({key: transform_space(part) for key, part in space.spaces.items()})
        if not (isinstance(space, spaces.Box) and applies_to(space.low)):
            return space
        low = transform(space.low)
        high = transform(space.high)
        if low.dtype == space.dtype:
            return spaces.Box(low, high, dtype=space.dtype.type)
        return spaces.Box(-1, 1, low.shape)  # Only the conversion to Lab changes the type.

    return wrappers.TransformObservation(
        env, lambda observation: _map_images(observation, transform, applies_to), transform_space(env.observation_space)
    )
