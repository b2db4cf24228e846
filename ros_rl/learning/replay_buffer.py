"""DQN's replay buffer, and hindsight experience replay (HER)."""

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
    """A ring buffer whose rows each hold several arrays. The first row fixes their shapes and types."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._next = 0
        self.size = 0
        self._columns: list[Array] = []

    def add(self, row: Sequence[Any]) -> None:
        """Append a row, overwriting the oldest if the buffer is full."""
        if not self._columns:
            self._allocate([np.asarray(each) for each in row])
        for column, value in zip(self._columns, row, strict=True):
            column[self._next] = value
        self._next = (self._next + 1) % self._capacity
        self.size = min(self.size + 1, self._capacity)

    def sample(self, count: int, rng: np.random.Generator) -> list[Tensor]:
        """Draw `count` rows uniformly with replacement, and return one tensor for each column."""
        rows = rng.integers(self.size, size=count)
        return [torch.from_numpy(column.take(rows, axis=0)) for column in self._columns]

    def state(self) -> dict[str, Array]:
        """Return the columns for a snapshot, keyed by their index, with the oldest row first."""
        return {str(index): np.roll(each[: self.size], -self._next, axis=0) for index, each in enumerate(self._columns)}

    def restore(self, state: dict[str, Array]) -> None:
        """Append the rows that `state` returned."""
        for row in zip(*(state[str(index)] for index in range(len(state))), strict=True):
            self.add(row)

    def _allocate(self, row: list[Array]) -> None:
        if (row_bytes := sum(each.nbytes for each in row)) * self._capacity > _MAX_BYTES:
            raise RosRlError(
                f"The replay buffer would need {row_bytes * self._capacity / 1e9:.1f} GB, and the limit is "
                f"{_MAX_BYTES // 10**9} GB. Set dqn.capacity to {_MAX_BYTES // row_bytes} or less, or embed the "
                "images with agent.encoder."
            )
        self._columns = [np.zeros((self._capacity, *each.shape), each.dtype) for each in row]


class GoalTransition(NamedTuple):
    """One step of a goal-conditioned environment, with its raw observations and the index of its action."""

    before: Any
    choice: int
    reward: float
    after: Any
    terminated: bool
    info: dict[str, Any]


def has_goals(env: Env) -> bool:
    """Return whether the environment is goal-conditioned, by the convention of Gymnasium-Robotics."""
    space = env.observation_space
    has_goal_keys = isinstance(space, spaces.Dict) and {"achieved_goal", "desired_goal"} <= set(space.spaces)
    return has_goal_keys and hasattr(env.unwrapped, "compute_reward")


def her_relabel(
    episode: Sequence[GoalTransition], env: Env, count: int, rng: np.random.Generator
) -> Iterator[GoalTransition]:
    """Relabel each transition with up to `count` goals that the episode achieved later (Andrychowicz et al., 2017).

    If other parts of an observation depend on the goal, the environment must provide `with_goal(observation, goal)`.
    """
    unwrapped: Any = env.unwrapped
    with_goal = getattr(unwrapped, "with_goal", lambda observation, goal: observation | {"desired_goal": goal})
    compute_terminated = getattr(unwrapped, "compute_terminated", lambda achieved, goal, info: False)
    for index, step in enumerate(episode):
        for later in rng.integers(index, len(episode), count):
            goal = episode[later].after["achieved_goal"]
            achieved = step.after["achieved_goal"]
            if not compute_terminated(step.before["achieved_goal"], goal, {}):  # Otherwise it would already have ended.
                reward = unwrapped.compute_reward(achieved, goal, step.info)
                terminated = compute_terminated(achieved, goal, step.info)
                before = with_goal(step.before, goal)
                after = with_goal(step.after, goal)
                yield GoalTransition(before, step.choice, float(reward), after, bool(terminated), step.info)
