"""Observation and action spaces of Gymnasium, described as plain data that a model file can store."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError

_MIN_IMAGE_SIDE_PX = 5  # A smaller array is treated as a vector.
_MAX_CHOICES = 200_000  # DQN has one output for each.
_CONTINUOUS_LEVELS = 3  # A continuous factor is discretised to its minimum, middle and maximum.


@dataclass(frozen=True)
class InputSpec:
    """One leaf of an observation space.

    Attributes:
        path: The keys and indices that lead to it through Dict and Tuple spaces.
        kind: `vector`, `image`, or `choices` for a Discrete or MultiDiscrete space.
        shape: The shape that the environment gives it; for `choices`, the number of values of each factor.
        first: For `choices`, the lowest value of each factor.
    """

    path: list[str | int]
    kind: str
    shape: list[int]
    first: list[int]

    @property
    def name(self) -> str:
        """Return the name of this input's signal in a recorded episode."""
        return "/".join(map(str, ["seen", *self.path]))

    @property
    def size(self) -> int:
        """Return the number of values that `read` returns."""
        return sum(self.shape) if self.kind == "choices" else math.prod(self.shape)

    def read(self, observation: Any) -> Array:
        """Extract this input from an observation.

        Returns:
            A float32 vector, one-hot for `choices`; or an image (channels, rows, columns), which stays uint8 if it
            was, and is otherwise float32.
        """
        for key in self.path:
            observation = observation[key]
        if self.kind == "choices":
            one_hot = np.zeros(self.size, np.float32)
            one_hot[np.cumsum([0, *self.shape[:-1]]) + np.ravel(observation) - self.first] = 1
            return one_hot
        if self.kind == "vector":
            return np.array(observation, np.float32).reshape(-1)
        image = np.asarray(observation)
        if image.ndim == 2:
            image = image[None]
        elif _channels_last(self.shape):
            image = np.moveaxis(image, -1, 0)
        return np.array(image, np.uint8 if image.dtype == np.uint8 else np.float32, order="C")

    @property
    def image_shape(self) -> tuple[int, ...]:
        """Return an image's shape as (channels, rows, columns)."""
        shape = [1, *self.shape] if len(self.shape) == 2 else self.shape
        return (shape[2], *shape[:2]) if _channels_last(self.shape) else tuple(shape)


def input_specs(space: spaces.Space[Any]) -> list[InputSpec]:
    """Return the leaves of an observation space, leaving out Text. Raise RosRlError if the space is unsupported."""
    if not (inputs := list(_leaves(space, []))):
        raise RosRlError(f"The observation space {space} has no numeric part. Wrap the environment to give it one.")
    return inputs


def _leaves(space: spaces.Space[Any], path: list[str | int]) -> Iterator[InputSpec]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces):
            yield from _leaves(part, [*path, key])
    elif isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        yield InputSpec(path, "choices", *_counts(space))
    elif isinstance(space, spaces.Box | spaces.MultiBinary):
        shape = [int(side) for side in space.shape]
        is_image = len(shape) in (2, 3) and sorted(shape)[-2] >= _MIN_IMAGE_SIDE_PX
        yield InputSpec(path, "image" if is_image else "vector", shape, [])
    elif isinstance(space, spaces.Graph | spaces.Sequence | spaces.OneOf):
        raise RosRlError(f"The observation space {space} has no fixed size. Wrap the environment to give it one.")


def _channels_last(shape: list[int]) -> bool:
    return len(shape) == 3 and shape[2] < shape[0]


def _counts(space: spaces.Discrete[Any] | spaces.MultiDiscrete) -> tuple[list[int], list[int]]:
    counts = space.n if isinstance(space, spaces.Discrete) else space.nvec
    return np.ravel(counts).tolist(), np.ravel(space.start).tolist()


@dataclass(frozen=True)
class ActionSpec:
    """An action space as a flat list of factors, which are all discrete or all continuous.

    Attributes:
        shape: The shape of an action; empty for a Discrete space.
        counts: The number of values of each discrete factor; empty if the factors are continuous.
        low: The lowest value of each factor.
        high: The highest value of each continuous factor; empty if the factors are discrete.
    """

    shape: list[int]
    counts: list[int]
    low: list[float]
    high: list[float]

    @classmethod
    def of(cls, space: spaces.Space[Any]) -> "ActionSpec":
        """Describe a Discrete, MultiDiscrete, MultiBinary or bounded Box space. Raise RosRlError for any other."""
        if isinstance(space, spaces.MultiBinary):
            space = spaces.MultiDiscrete(np.full(space.shape, 2))
        if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
            counts, first = _counts(space)
            return cls(list(space.shape or ()), counts, [*first], [])
        if isinstance(space, spaces.Box) and space.is_bounded():
            return cls(list(space.shape), [], space.low.ravel().tolist(), space.high.ravel().tolist())
        raise RosRlError(
            f"The action space {space} is neither discrete nor a bounded Box. Wrap the environment to make it one."
        )

    @property
    def levels(self) -> list[int]:
        """Return the number of values of each factor, once continuous ones are discretised to three."""
        return self.counts or [_CONTINUOUS_LEVELS] * len(self.low)

    @property
    def choices(self) -> int:
        """Return the number of joint discrete actions. Raise RosRlError if there are too many to enumerate."""
        if (choices := math.prod(self.levels)) > _MAX_CHOICES:
            raise RosRlError(f"DQN would choose among {choices:,} actions, and the limit is {_MAX_CHOICES:,}. Use PPO.")
        return choices

    def from_choice(self, choice: int) -> Any:
        """Convert the index of a joint discrete action to an action of the environment."""
        if not self.shape and self.counts:
            return choice + int(self.low[0])
        factors = np.array(np.unravel_index(choice, self.levels))
        return self.from_factors(factors if self.counts else factors - 1.0)

    def nearest_choices(self, actions: Array) -> Array:
        """Return the index of the nearest joint discrete action, for actions of shape (..., factors)."""
        factors = actions - np.array(self.low)
        if not self.counts:
            factors *= (_CONTINUOUS_LEVELS - 1) / np.maximum(np.subtract(self.high, self.low), 1e-9)
        return np.asarray(
            np.ravel_multi_index(tuple(np.moveaxis(factors.round().astype(int), -1, 0)), self.levels, "clip")
        )

    def from_factors(self, factors: Array) -> Any:
        """Convert factors to an action. A discrete factor is an index; a continuous one is -1 and 1 at its bounds."""
        if not self.counts:
            fraction = (np.clip(factors, -1, 1) + 1) / 2
            return (self.low + fraction * np.subtract(self.high, self.low)).astype(np.float32).reshape(self.shape)
        if not self.shape:
            return int(factors[0] + self.low[0])
        return (factors + self.low).astype(np.int64).reshape(self.shape)
