"""Running an environment in a subprocess."""

import multiprocessing
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

import gymnasium
from gymnasium.vector import AsyncVectorEnv, AutoresetMode
from gymnasium.vector.utils import concatenate, create_empty_array, iterate

from ros_rl.core.errors import DeadlineError, RosRlError
from ros_rl.learning.agent import Env


class _BoxInfo(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Wraps each `info` in an opaque object, so that the vector environment passes it on unchanged."""

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return observation, reward, terminated, truncated, {"boxed": SimpleNamespace(info=info)}


class SubprocessEnv(gymnasium.Env[Any, Any]):
    """An environment that runs in a subprocess. Call `begin_step` on several, then `step`, to run them in parallel."""

    def __init__(self, make_env: Callable[[], Env], timeout_s: float) -> None:
        self._timeout_s = timeout_s
        self._envs = AsyncVectorEnv([lambda: _BoxInfo(make_env())], autoreset_mode=AutoresetMode.DISABLED)
        self.observation_space = self._envs.single_observation_space
        self.action_space = self._envs.single_action_space
        self._step_pending = False

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """Reset the environment. Its reset `info` is not passed on."""
        with _report_dead_process():
            self._envs.reset_async(seed, options)
            return self._unbatch(self._envs.reset_wait(self._timeout_s)[0]), {}

    def begin_step(self, action: Any) -> None:
        """Send the action to the subprocess, and return without waiting."""
        actions = concatenate(self.action_space, [action], create_empty_array(self.action_space, 1))  # type: ignore[arg-type]
        with _report_dead_process():
            self._envs.step_async(actions)
        self._step_pending = True

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Wait for the step's result. The action is ignored if `begin_step` has already sent one."""
        if not self._step_pending:
            self.begin_step(action)
        self._step_pending = False
        with _report_dead_process():
            observations, rewards, terminated, truncated, infos = self._envs.step_wait(self._timeout_s)
        info = infos["boxed"][0].info
        return self._unbatch(observations), float(rewards[0]), bool(terminated[0]), bool(truncated[0]), info

    def close(self) -> None:
        """Terminate the subprocess."""
        self._envs.close(terminate=True)

    def _unbatch(self, observations: Any) -> Any:
        return next(iterate(self._envs.observation_space, observations))


@contextmanager
def _report_dead_process() -> Iterator[None]:
    try:
        yield
    except (EOFError, ConnectionError):
        raise RosRlError("An environment's process has died. Saved progress is kept; repeat the command.") from None
    except multiprocessing.TimeoutError:
        raise DeadlineError(
            "An environment's process did not answer within run.worker_timeout_s. Saved progress is kept; repeat the "
            "command, with a longer timeout if the environment is only slow."
        ) from None
