"""Making any Gymnasium environment by its id, with pixel preprocessing for Atari and dm_control."""

import importlib
from dataclasses import replace
from typing import Any

import gymnasium
from gymnasium import wrappers

from ros_rl import envs
from ros_rl.core.errors import RosRlError
from ros_rl.core.learning_settings import TASKS
from ros_rl.core.settings import Settings
from ros_rl.envs.wrappers import add_disturbances, add_observation_wrappers
from ros_rl.learning.agent import Env

_DEFAULT_MAX_EPISODE_STEPS = 10_000  # For an environment without a time limit of its own.
_DEFAULT_SIDE_PX = 84
_ATARI_MAX_NOOPS = 30
# By namespace: the extra of ros_rl that installs the suite, and the modules that register its environments.
_EXTRAS = {"ALE": ("atari", ["ale_py"]), "dm_control": ("dm_control", ["dm_control", "shimmy"])}


class _FireOnReset(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Presses FIRE after each reset, since some Atari games wait for it."""

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        self.env.reset(seed=seed, options=options)
        observation, *_, info = self.env.step(1)
        return observation, info


def make_wrapped_env(settings: Settings, training: bool) -> Env:
    """Make the environment `agent.env`, with the disturbance and observation wrappers that the settings ask for.

    Only in training does a lost life end an Atari episode, and are Atari rewards clipped.
    """
    suite = settings.agent.env.partition("/")[0]
    wrapper_settings = settings.wrappers
    side_px = wrapper_settings.side_px or _DEFAULT_SIDE_PX
    if suite == "dm_control":
        rendered = _make(
            settings, render_mode="rgb_array", render_kwargs={"width": side_px, "height": side_px, "camera_id": 0}
        )
        env: Env = wrappers.FlattenObservation(add_disturbances(rendered, wrapper_settings))
        env = wrappers.AddRenderObservation(env, render_only=False)
    elif suite == "ALE":
        env = add_disturbances(_make(settings), wrapper_settings)
        game: Any = env.unwrapped
        env = wrappers.AtariPreprocessing(
            env,
            _ATARI_MAX_NOOPS,
            frame_skip=1,
            screen_size=side_px,
            terminal_on_life_loss=training,
            grayscale_obs=False,
        )
        env = _FireOnReset(env) if game.get_action_meanings()[1] == "FIRE" else env
        env = wrappers.ClipReward(env, -1, 1) if training else env
    else:
        env = add_disturbances(_make(settings, **_workcell_options(settings, training)), wrapper_settings)
        return add_observation_wrappers(env, wrapper_settings)
    return add_observation_wrappers(env, replace(wrapper_settings, side_px=0))  # The images have their size already.


def _workcell_options(settings: Settings, training: bool) -> dict[str, Any]:
    if (name := settings.agent.env.rpartition(":")[2]) not in envs.IDS:
        return {}
    options: dict[str, Any] = {"settings": settings.flat() | {"run.mode": "train" if training else "eval"}}
    if envs.IDS.index(name) >= len(TASKS):  # The skills' environments follow those of the tasks.
        options["draft"] = training
    return options


def _make(settings: Settings, /, **options: Any) -> Env:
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
            f"Cannot make the environment '{name}': {str(error).rstrip('.')}. "
            "If another package registers it, write MODULE:ID."
        ) from None
    return env if env.spec and env.spec.max_episode_steps else wrappers.TimeLimit(env, _DEFAULT_MAX_EPISODE_STEPS)
