"""Predicting an Atari game, and PPO with and without imagined frames."""

import math
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ros_rl.bench import dynamics, skills
from ros_rl.bench.checks import at_most
from ros_rl.bench.extrapolation import last_frame
from ros_rl.bench.skills import SEED, TRIALS, ProgressCallback
from ros_rl.core.records import EpisodeData
from ros_rl.core.settings import Settings
from ros_rl.foresight.dynamics.predictor import Forecaster, Predictor
from ros_rl.foresight.dynamics.primitives import FRAME
from ros_rl.foresight.files import BUNDLED
from ros_rl.learning.rollouts import play
from ros_rl.training.agents import evaluate_agent, make_env

_GAME = {"agent.env": "ALE/Pong-v5", "wrappers.side_px": 48, "wrappers.color": "grey", "agent.log_steps": True}
_FRAMES, _UNSEEN_FRAMES, _UPDATES, _ARENA = 3000, 500, 300, "ros_rl/ArenaForage-v0"


def measure_imagined(on_progress: ProgressCallback, trials: int = TRIALS, scale: float = 1.0) -> dict[str, Any]:
    """PPO's returns have no target. `scale` shortens all training."""
    errors = atari_errors(scale, on_progress)
    on_progress(str(errors))
    checks = [at_most("Pong three steps ahead, over the last frame", errors["pretrained"] / errors["last frame"], 1.0)]
    return {"checks": checks, "details": {"Pong": errors, _ARENA: ppo_returns(trials, scale, on_progress)}}


def atari_errors(scale: float, on_progress: ProgressCallback) -> dict[str, float]:
    taught, unseen = _random_play(math.ceil(scale * _FRAMES), 0), _random_play(1, 2 * SEED + 1)
    unseen = [{FRAME: unseen[0][FRAME][: math.ceil(scale * _UNSEEN_FRAMES) + 10]}]
    changes = {"dynamics.updates": _UPDATES, "dynamics.batch_size": 8, "dynamics.held_out": 0, "dynamics.augment": ""}
    errors = {"last frame": dynamics.squared_error(dynamics.predictions(lambda: last_frame, unseen))}
    for name, start in (("pretrained", Predictor.load(BUNDLED / "prior.safetensors")), ("scratch", None)):
        model = dynamics.trained(taught, start, changes, scale, on_progress)
        errors[name] = dynamics.squared_error(dynamics.predictions(partial(Forecaster, model), unseen))
    return errors


def ppo_returns(trials: int, scale: float, on_progress: ProgressCallback) -> dict[str, list[float]]:
    """Each one's mean and its standard error. Both agents see four frames: real ones, or one and three imagined."""
    views: dict[str, dict[str, object]] = {"real": {"wrappers.frames": 4}, "imagined": {"wrappers.imagine": "bundled"}}
    with tempfile.TemporaryDirectory(prefix="ros_rl-") as scratch:
        policies = {
            name: skills.trained(_ARENA, "ppo", Path(scratch, name), scale, on_progress, view)
            for name, view in views.items()
        }
        returns = {}
        for name, policy in (policies | {"random": "random"}).items():
            settings = Settings().updated(
                {"agent.env": _ARENA, "run.policy": policy, "run.seed": SEED, "run.trials": trials}
            )
            rewards = [each.reward for each in evaluate_agent(settings)]
            returns[name] = np.round([np.mean(rewards), np.std(rewards) / math.sqrt(trials)], 2).tolist()
    return returns


def _random_play(steps: int, seed: int) -> list[EpisodeData]:
    env = make_env(Settings().updated(_GAME), True)
    env.action_space.seed(seed)
    episodes = play(env, lambda: lambda _: env.action_space.sample(), 1, seed, least_steps=steps)
    return [{FRAME: each.track["seen"]} for each in episodes]
