"""Any environment by its id, with Atari's and dm_control's made ready for pixels."""

import importlib
from dataclasses import replace
from typing import Any

import gymnasium
from gymnasium import wrappers

from ros_rl import envs
from ros_rl.core.errors import RosRlError
from ros_rl.core.learning_settings import TASKS
from ros_rl.core.settings import Settings
from ros_rl.envs.wrappers import disturbed, viewed
from ros_rl.learning.agent import Env

_ENDLESS = 10_000  # the steps at which an episode is cut off, where the environment has no limit
_SIDE_PX = 84
_EXTRAS = {"ALE": ("atari", ["ale_py"]), "dm_control": ("dm_control", ["dm_control", "shimmy"])}


class _FireFirst(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Some games wait for it."""

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        self.env.reset(seed=seed, options=options)
        observation, *_, info = self.env.step(1)
        return observation, info


def wrapped_env(settings: Settings, training: bool) -> Env:
    """Only in training does an Atari game end with a life, and have its rewards clipped."""
    suite, view = settings.agent.env.partition("/")[0], settings.wrappers
    side_px = view.side_px or _SIDE_PX
    if suite == "dm_control":
        bare = _made(
            settings, render_mode="rgb_array", render_kwargs={"width": side_px, "height": side_px, "camera_id": 0}
        )
        env: Env = wrappers.AddRenderObservation(wrappers.FlattenObservation(disturbed(bare, view)), render_only=False)
    elif suite == "ALE":
        game: Any = (env := disturbed(_made(settings), view)).unwrapped
        env = wrappers.AtariPreprocessing(env, 30, 1, side_px, terminal_on_life_loss=training, grayscale_obs=False)
        env = _FireFirst(env) if game.get_action_meanings()[1] == "FIRE" else env
        env = wrappers.ClipReward(env, -1, 1) if training else env
    else:
        return viewed(disturbed(_made(settings, **_own_options(settings, training)), view), view)
    return viewed(env, replace(view, side_px=0))


def _own_options(settings: Settings, training: bool) -> dict[str, Any]:
    if (name := settings.agent.env.rpartition(":")[2]) not in envs.IDS:
        return {}
    options: dict[str, Any] = {"settings": settings.flat() | {"run.mode": "train" if training else "eval"}}
    return options | ({"draft": training} if envs.IDS.index(name) >= len(TASKS) else {})


def _made(settings: Settings, /, **options: Any) -> Env:
    name = settings.agent.env
    extra, modules = _EXTRAS.get(name.partition("/")[0], ("", []))
    try:
        for module in modules:
            importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise RosRlError(f"'{name}' needs {error.name}. Install it, with `pip install ros_rl[{extra}]`.") from None
    try:
        env = gymnasium.make(name, disable_env_checker=True, **options)
    except (gymnasium.error.Error, ImportError, ValueError) as error:
        raise RosRlError(
            f"Cannot make the environment '{name}': {str(error).rstrip('.')}. Write another package's as MODULE:ID."
        ) from None
    return env if env.spec and env.spec.max_episode_steps else wrappers.TimeLimit(env, _ENDLESS)
