"""Steps to learn from again, and the same steps as if another goal had been wanted."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.learning.agent import Env

_MAX_BYTES = 4 * 10**9


class FlatReplayBuffer:
    """A ring of rows, each of several arrays."""

    def __init__(self, capacity: int) -> None:
        self._capacity, self._next, self.size = capacity, 0, 0
        self._columns: list[Array] = []

    def add(self, row: Sequence[Any]) -> None:
        if not self._columns:
            self._allocate([np.asarray(each) for each in row])
        for column, value in zip(self._columns, row, strict=True):
            column[self._next] = value
        self._next, self.size = (self._next + 1) % self._capacity, min(self.size + 1, self._capacity)

    def sample(self, count: int, rng: np.random.Generator) -> list[Tensor]:
        rows = rng.integers(self.size, size=count)
        return [torch.from_numpy(column.take(rows, axis=0)) for column in self._columns]

    def state(self) -> dict[str, Array]:
        """Oldest first."""
        return {str(at): np.roll(each[: self.size], -self._next, axis=0) for at, each in enumerate(self._columns)}

    def restore(self, state: dict[str, Array]) -> None:
        for row in zip(*(state[str(at)] for at in range(len(state))), strict=True):
            self.add(row)

    def _allocate(self, row: list[Array]) -> None:
        if (row_bytes := sum(each.nbytes for each in row)) * self._capacity > _MAX_BYTES:
            raise RosRlError(
                f"Replay would need {row_bytes * self._capacity / 1e9:.1f} GB, over its {_MAX_BYTES // 10**9} GB. "
                f"Set dqn.capacity to {_MAX_BYTES // row_bytes} or less, or embed the images with agent.encoder."
            )
        self._columns = [np.zeros((self._capacity, *each.shape), each.dtype) for each in row]


class GoalTransition(NamedTuple):
    before: Any
    choice: int
    reward: float
    after: Any
    terminated: bool
    info: dict[str, Any]


def has_goals(env: Env) -> bool:
    """By Gymnasium-Robotics' convention."""
    space = env.observation_space
    named = isinstance(space, spaces.Dict) and {"achieved_goal", "desired_goal"} <= set(space.spaces)
    return named and hasattr(env.unwrapped, "compute_reward")


def in_hindsight(
    episode: Sequence[GoalTransition], env: Env, count: int, rng: np.random.Generator
) -> Iterator[GoalTransition]:
    """Each move with goals that the episode went on to achieve (Andrychowicz et al., 2017).

    Where other parts of an observation depend on the goal, the environment has `with_goal(observation, goal)`.
    """
    bare: Any = env.unwrapped
    with_goal = getattr(bare, "with_goal", lambda observation, goal: observation | {"desired_goal": goal})
    ends = getattr(bare, "compute_terminated", lambda achieved, goal, info: False)
    for at, move in enumerate(episode):
        for later in rng.integers(at, len(episode), count):
            goal, achieved = episode[later].after["achieved_goal"], move.after["achieved_goal"]
            if not ends(move.before["achieved_goal"], goal, {}):  # or the episode would have been over
                reward, terminated = bare.compute_reward(achieved, goal, move.info), ends(achieved, goal, move.info)
                before, after = with_goal(move.before, goal), with_goal(move.after, goal)
                yield GoalTransition(before, move.choice, float(reward), after, bool(terminated), move.info)
