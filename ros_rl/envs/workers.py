"""An environment in a process of its own."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

import gymnasium
from gymnasium.vector import AsyncVectorEnv, AutoresetMode
from gymnasium.vector.utils import concatenate, create_empty_array, iterate

from ros_rl.core.errors import RosRlError
from ros_rl.learning.agent import Env


class _Boxed(gymnasium.Wrapper[Any, Any, Any, Any]):
    """So that the vector environment hands an `info` on as it is."""

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return observation, reward, terminated, truncated, {"boxed": SimpleNamespace(info=info)}


class Worker(gymnasium.Env[Any, Any]):
    """`begin_step` lets it work while others are told their actions; `step` then only waits."""

    def __init__(self, make_env: Callable[[], Env]) -> None:
        self._envs = AsyncVectorEnv([lambda: _Boxed(make_env())], autoreset_mode=AutoresetMode.DISABLED)
        self.observation_space, self.action_space = self._envs.single_observation_space, self._envs.single_action_space
        self._begun = False

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        with _alive():
            return self._only(self._envs.reset(seed=seed, options=options)[0]), {}

    def begin_step(self, action: Any) -> None:
        with _alive():
            self._envs.step_async(concatenate(self.action_space, [action], create_empty_array(self.action_space, 1)))  # type: ignore[arg-type]
        self._begun = True

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if not self._begun:
            self.begin_step(action)
        self._begun = False
        with _alive():
            observations, rewards, terminated, truncated, infos = self._envs.step_wait()
        return (
            self._only(observations),
            float(rewards[0]),
            bool(terminated[0]),
            bool(truncated[0]),
            infos["boxed"][0].info,
        )

    def close(self) -> None:
        self._envs.close(terminate=True)

    def _only(self, observations: Any) -> Any:
        return next(iterate(self._envs.observation_space, observations))


@contextmanager
def _alive() -> Iterator[None]:
    try:
        yield
    except (EOFError, ConnectionError):
        raise RosRlError("An environment's process has died. What was saved is kept; start again.") from None
