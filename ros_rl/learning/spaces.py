"""A Gymnasium environment's observations and actions, described as plain data that a checkpoint can hold."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError

_MIN_SIDE, _MAX_CHOICES, _LEVELS = 5, 200_000, 3


@dataclass(frozen=True)
class Input:
    """One part of an observation."""

    path: list[str | int]  # to it, through dicts and tuples
    kind: str  # vector, image, or choices
    shape: list[int]  # as the environment gives it; for choices, the count of each
    first: list[int]  # for choices: the lowest of each

    @property
    def name(self) -> str:
        """Of its signal in a track."""
        return "/".join(map(str, ["seen", *self.path]))

    @property
    def size(self) -> int:
        return sum(self.shape) if self.kind == "choices" else math.prod(self.shape)

    def read(self, observation: Any) -> Array:
        """A float32 vector; or an image with its channels first, still bytes if it came so."""
        for key in self.path:
            observation = observation[key]
        if self.kind == "choices":
            one_hot = np.zeros(self.size, np.float32)
            one_hot[np.cumsum([0, *self.shape[:-1]]) + np.ravel(observation) - self.first] = 1
            return one_hot
        if self.kind == "vector":
            return np.array(observation, np.float32).reshape(-1)
        image = np.asarray(observation)
        image = image[None] if image.ndim == 2 else np.moveaxis(image, -1, 0) if _channels_last(self.shape) else image
        return np.array(image, np.uint8 if image.dtype == np.uint8 else np.float32, order="C")

    @property
    def image_shape(self) -> tuple[int, ...]:
        shape = [1, *self.shape] if len(self.shape) == 2 else self.shape
        return (shape[2], *shape[:2]) if _channels_last(self.shape) else tuple(shape)


def inputs_of(space: spaces.Space[Any]) -> list[Input]:
    """Text is left out."""
    if not (inputs := list(_leaves(space, []))):
        raise RosRlError(f"The observations, {space}, hold no numbers. Wrap the environment so that they do.")
    return inputs


def _leaves(space: spaces.Space[Any], path: list[str | int]) -> Iterator[Input]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces):
            yield from _leaves(part, [*path, key])
    elif isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        yield Input(path, "choices", *_counts(space))
    elif isinstance(space, spaces.Box | spaces.MultiBinary):
        shape = [int(side) for side in space.shape]
        is_image = len(shape) in (2, 3) and sorted(shape)[-2] >= _MIN_SIDE
        yield Input(path, "image" if is_image else "vector", shape, [])
    elif isinstance(space, spaces.Graph | spaces.Sequence | spaces.OneOf):
        raise RosRlError(f"The observation {space} has no fixed size. Wrap the environment so that it has.")


def _channels_last(shape: list[int]) -> bool:
    return len(shape) == 3 and shape[2] < shape[0]


def _counts(space: spaces.Discrete[Any] | spaces.MultiDiscrete) -> tuple[list[int], list[int]]:
    counts = space.n if isinstance(space, spaces.Discrete) else space.nvec
    return np.ravel(counts).tolist(), np.ravel(space.start).tolist()


@dataclass(frozen=True)
class Actions:
    """Factors that are each one of some choices, or numbers between two bounds."""

    shape: list[int]
    counts: list[int]  # empty if they are numbers
    low: list[float]
    high: list[float]

    @classmethod
    def of(cls, space: spaces.Space[Any]) -> "Actions":
        if isinstance(space, spaces.MultiBinary):
            space = spaces.MultiDiscrete(np.full(space.shape, 2))
        if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
            counts, first = _counts(space)
            return cls(list(space.shape or ()), counts, [*first], [])
        if isinstance(space, spaces.Box) and space.is_bounded():
            return cls(list(space.shape), [], space.low.ravel().tolist(), space.high.ravel().tolist())
        raise RosRlError(f"The actions, {space}, are neither choices nor a bounded Box. Wrap the environment.")

    @property
    def levels(self) -> list[int]:
        """Of each factor, where there must be choices: a number is then its lowest, its middle or its highest."""
        return self.counts or [_LEVELS] * len(self.low)

    @property
    def choices(self) -> int:
        """Of all factors together."""
        if (choices := math.prod(self.levels)) > _MAX_CHOICES:
            raise RosRlError(f"DQN would choose among {choices:,} actions, and the limit is {_MAX_CHOICES:,}. Use PPO.")
        return choices

    def from_choice(self, choice: int) -> Any:
        if not self.shape and self.counts:
            return choice + int(self.low[0])
        factors = np.array(np.unravel_index(choice, self.levels))
        return self.from_factors(factors if self.counts else factors - 1.0)

    def nearest_choices(self, actions: Array) -> Array:
        """Each action's numbers lie along the last axis."""
        factors = actions - np.array(self.low)
        if not self.counts:
            factors *= (_LEVELS - 1) / np.maximum(np.subtract(self.high, self.low), 1e-9)
        return np.asarray(
            np.ravel_multi_index(tuple(np.moveaxis(factors.round().astype(int), -1, 0)), self.levels, "clip")
        )

    def from_factors(self, factors: Array) -> Any:
        """Each is a choice's index, or a number that is -1 and 1 at its bounds."""
        if not self.counts:
            share = (np.clip(factors, -1, 1) + 1) / 2
            return (self.low + share * np.subtract(self.high, self.low)).astype(np.float32).reshape(self.shape)
        if not self.shape:
            return int(factors[0] + self.low[0])
        return (factors + self.low).astype(np.int64).reshape(self.shape)
