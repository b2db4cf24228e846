"""Video prediction on an Atari game, and PPO with and without imagined (predicted) frames in its observation."""

import math
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from ros_rl.bench.common import TEST_ENV_SEED, TEST_SEED, TEST_TRIALS, Overrides, Report, measurement
from ros_rl.bench.dynamics import fit_predictor, prediction_pairs, squared_error
from ros_rl.bench.extrapolation import last_frame
from ros_rl.bench.skills import train_tuned_agent
from ros_rl.core.protocols import ProgressCallback
from ros_rl.core.records import EpisodeData
from ros_rl.core.settings import Settings
from ros_rl.foresight.dynamics.predictor import Forecaster, Predictor
from ros_rl.foresight.dynamics.primitives import FRAME
from ros_rl.foresight.files import BUNDLED
from ros_rl.learning.rollouts import run_episodes
from ros_rl.training.agents import evaluate_agent, make_env

_PONG = {"agent.env": "ALE/Pong-v5", "wrappers.side_px": 48, "wrappers.color": "grey", "agent.log_steps": True}
_PONG_TRAINING = {"dynamics.updates": 300, "dynamics.batch_size": 8, "dynamics.held_out": 0, "dynamics.augment": ""}
_TRAINING_FRAMES = 3000
_TEST_FRAMES = 500
_ARENA_ENV = "ros_rl/ArenaForage-v0"


def measure_imagined(on_progress: ProgressCallback, trials: int = TEST_TRIALS, scale: float = 1.0) -> Report:
    """Report the prediction errors on Pong and PPO's returns. `scale` multiplies the length of all training.

    Nothing passes or fails: repeating the last frame is too weak a baseline for that, and PPO trains from one seed.
    """
    errors = _pong_errors(scale, on_progress)
    on_progress(str(errors))
    returns = _ppo_returns(trials, scale, on_progress)
    measurements = [
        *(measurement(f"Pong, squared error 3 steps ahead x 1,000: {name}", 1000 * errors[name]) for name in errors),
        *(measurement(f"{_ARENA_ENV}, mean return: {name}", mean) for name, (mean, _) in returns.items()),
    ]
    return {"checks": [], "measurements": measurements, "details": {"Pong": errors, _ARENA_ENV: returns}}


def _pong_errors(scale: float, on_progress: ProgressCallback) -> dict[str, float]:
    training_clips = _random_rollouts(math.ceil(scale * _TRAINING_FRAMES), 0)
    test_frames = _random_rollouts(1, TEST_ENV_SEED)[0][FRAME]
    test_clips = [{FRAME: test_frames[: math.ceil(scale * _TEST_FRAMES) + 10]}]
    errors = {"last frame": squared_error(prediction_pairs(lambda: last_frame, test_clips))}
    for name, pretrained in (("pretrained", Predictor.load(BUNDLED / "prior.safetensors")), ("scratch", None)):
        model = fit_predictor(training_clips, pretrained, _PONG_TRAINING, scale, on_progress)
        errors[name] = squared_error(prediction_pairs(partial(Forecaster, model), test_clips))
    return errors


def _ppo_returns(trials: int, scale: float, on_progress: ProgressCallback) -> dict[str, list[float]]:
    """Return each agent's mean return and its standard error. Both see four frames: all real, or three imagined."""
    variants: dict[str, Overrides] = {"real": {"wrappers.frames": 4}, "imagined": {"wrappers.imagine": "bundled"}}
    with tempfile.TemporaryDirectory(prefix="ros_rl-") as scratch:
        policies = {
            name: train_tuned_agent(_ARENA_ENV, "ppo", Path(scratch, name), scale, on_progress, overrides)
            for name, overrides in variants.items()
        }
        settings = Settings().updated({"agent.env": _ARENA_ENV, "run.seed": TEST_SEED, "run.trials": trials})
        returns = {}
        for name, policy in (policies | {"random": "random"}).items():
            rewards = [episode.reward for episode in evaluate_agent(settings.updated({"run.policy": policy}))]
            returns[name] = np.round([np.mean(rewards), np.std(rewards) / math.sqrt(trials)], 2).tolist()
    return returns


def _random_rollouts(min_steps: int, seed: int) -> list[EpisodeData]:
    env = make_env(Settings().updated(_PONG), True)
    env.action_space.seed(seed)
    episodes = run_episodes(env, lambda: lambda _: env.action_space.sample(), 1, seed, min_steps=min_steps)
    return [{FRAME: episode.data["seen"]} for episode in episodes]
