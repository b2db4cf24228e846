"""Disturbances and changes of view, for testing how robust an agent is. Each draws from a generator of its own."""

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

Outcome = tuple[Any, float, bool, bool, dict[str, Any]]
_LAB_SCALE, _LAB_SHIFT = np.array([50, 110, 110], np.float32), np.array([1, 0, 0], np.float32)


class _Seeded(gymnasium.Wrapper[Any, Any, Any, Any]):
    _rng: np.random.Generator | None = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        if seed is not None or self._rng is None:
            self._rng = np.random.default_rng(None if seed is None else [seed, *type(self).__name__.encode()])
            self._actions = copy.deepcopy(self.action_space)
            self._actions.seed(int(self._rng.integers(2**31)))
        return self.env.reset(seed=seed, options=options)

    @property
    def rng(self) -> np.random.Generator:
        if self._rng is None:
            raise gymnasium.error.ResetNeeded("Call reset() before step().")
        return self._rng

    def _summed(self, actions: list[Any]) -> Outcome:
        """It stops where the episode does."""
        total = 0.0
        for action in actions:
            observation, reward, terminated, truncated, info = self.env.step(action)
            total += float(reward)
            if terminated or truncated:
                break
        return observation, total, terminated, truncated, info


class RandomRepeat(_Seeded):
    """Repeats the present action, where Gymnasium's StickyAction would replace it by the last."""

    def __init__(self, env: Env, chance: float = 0.5) -> None:
        super().__init__(env)
        self._chance = chance

    def step(self, action: Any) -> Outcome:
        return self._summed([action] * int(self.rng.geometric(1 - self._chance)))


class RandomAction(_Seeded):
    def __init__(self, env: Env, chance: float = 0.1) -> None:
        super().__init__(env)
        self._chance = chance

    def step(self, action: Any) -> Outcome:
        return self._summed([self._actions.sample() if self.rng.random() < self._chance else action])


class PeriodicDisturbance(_Seeded):
    """After every so many of the agent's actions come some random ones."""

    def __init__(self, env: Env, every: int = 5, count: int = 2) -> None:
        super().__init__(env)
        self._every, self._count, self._steps = every, count, 0

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        self._steps = 0
        return super().reset(seed=seed, options=options)

    def step(self, action: Any) -> Outcome:
        self._steps += 1
        count = 0 if self._steps % self._every else self._count
        return self._summed([action, *(self._actions.sample() for _ in range(count))])


class ColorJitter(_Seeded):
    """Brightness, contrast, saturation and hue are drawn once for each episode, its first frame included."""

    def __init__(self, env: Env, strength: float = 0.3) -> None:
        super().__init__(env)
        self._strength = strength

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observation, info = super().reset(seed=seed, options=options)
        self._draws = self.rng.uniform(-self._strength, self._strength, 4).tolist()
        return _on_images(observation, self._jittered), info

    def step(self, action: Any) -> Outcome:
        observation, *rest = self._summed([action])
        return _on_images(observation, self._jittered), *rest  # type: ignore[return-value]

    def _jittered(self, image: Array) -> Array:
        brightness, contrast, saturation, hue = self._draws
        pixels = image.astype(np.float32) * ((1 + brightness) / 255)
        pixels = (pixels + contrast * (pixels - pixels.mean())).clip(0, 1)
        hsv = cv2.cvtColor(pixels, cv2.COLOR_RGB2HSV)
        hsv[..., 0], hsv[..., 1] = (hsv[..., 0] + 180 * hue) % 360, np.minimum(hsv[..., 1] * (1 + saturation), 1)
        return np.asarray((255 * cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB)).round(), np.uint8)


def to_lab(image: Array) -> Array:
    """Each channel from about -1 to 1."""
    return np.asarray(cv2.cvtColor(image / np.float32(255), cv2.COLOR_RGB2Lab) / _LAB_SCALE - _LAB_SHIFT)


def disturbed(env: Env, settings: WrapperSettings) -> Env:
    env = RandomRepeat(env, settings.repeat_chance) if settings.repeat_chance else env
    env = RandomAction(env, settings.random_chance) if settings.random_chance else env
    return PeriodicDisturbance(env, settings.disturb_every) if settings.disturb_every else env


def viewed(env: Env, settings: WrapperSettings) -> Env:
    """Its RGB images are changed, in dictionaries too. A stack of images lies along their channels."""
    if side := settings.side_px:
        env = _mapped(env, lambda image: cv2.resize(image, (side, side), interpolation=cv2.INTER_AREA))
    env = ColorJitter(env, settings.jitter) if settings.jitter else env
    if settings.color != "rgb":
        env = _mapped(
            env, to_lab if settings.color == "lab" else lambda rgb: cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)[..., None]
        )
    if settings.frames == 1:
        return env
    stacked = wrappers.FrameStackObservation[Any, Any, Any](env, settings.frames)
    return _mapped(stacked, _merged, lambda part: isinstance(part, np.ndarray))


def _merged(stack: Array) -> Array:
    channels_last = stack.ndim == 4 and stack.shape[3] < stack.shape[1]
    if stack.ndim == 4:
        return np.concatenate(list(stack), 2 if channels_last else 0)
    return stack if stack.ndim == 3 else stack.ravel()


def _is_rgb(part: Any) -> bool:
    return isinstance(part, np.ndarray) and part.ndim == 3 and part.shape[2] == 3 and part.dtype == np.uint8


def _on_images(observation: Any, change: Callable[[Array], Array], suits: Callable[[Any], bool] = _is_rgb) -> Any:
    if isinstance(observation, dict):
        return {key: _on_images(part, change, suits) for key, part in observation.items()}
    return change(observation) if suits(observation) else observation


def _mapped(env: Env, change: Callable[[Array], Array], suits: Callable[[Any], bool] = _is_rgb) -> Env:
    def changed(space: spaces.Space[Any]) -> spaces.Space[Any]:
        if isinstance(space, spaces.Dict):
            return spaces.Dict({key: changed(part) for key, part in space.spaces.items()})
        if not (isinstance(space, spaces.Box) and suits(space.low)):
            return space
        low, high = change(space.low), change(space.high)
        return (
            spaces.Box(low, high, dtype=space.dtype.type) if low.dtype == space.dtype else spaces.Box(-1, 1, low.shape)
        )

    return wrappers.TransformObservation(
        env, lambda seen: _on_images(seen, change, suits), changed(env.observation_space)
    )
