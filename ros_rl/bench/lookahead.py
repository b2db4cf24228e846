"""The look-ahead planner: pushing to a goal from logged steps, its model's errors, its speed, and CartPole."""

import math
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from ros_rl.bench.common import (
    BASELINE_FRACTION,
    TEST_SEED,
    TEST_TRIALS,
    Overrides,
    Report,
    at_least,
    at_most,
    measurement,
)
from ros_rl.bench.goals import PUSH_ENV
from ros_rl.bench.skills import evaluate_skill_task
from ros_rl.core.agent_settings import LOOKAHEAD
from ros_rl.core.protocols import ProgressCallback
from ros_rl.core.settings import Settings
from ros_rl.foresight.files import BUNDLED
from ros_rl.foresight.lookahead.learner import reward_errors
from ros_rl.foresight.lookahead.model import LatentModel
from ros_rl.foresight.lookahead.planner import LookaheadPlanner
from ros_rl.foresight.lookahead.training import train_lookahead
from ros_rl.learning.sequence_buffer import SequenceReplayBuffer
from ros_rl.skills import tasks
from ros_rl.store.run import Run
from ros_rl.training.agents import evaluate_agent, tuned_defaults

_HORIZON_STEPS = 5
_TEST_STEPS = 3000
_TIMED_PLANS = 200
_CARTPOLE = "CartPole-v1"
_CARTPOLE_SEEDS = (0, 1, 2)


def measure_lookahead(
    on_progress: ProgressCallback, retrain: bool = False, trials: int = TEST_TRIALS, scale: float = 1.0
) -> Report:
    """Evaluate the planner beside its own greedy Q-function and the scripted pusher.

    With `retrain`, the pushing models are trained first. CartPole is always trained. `scale` multiplies the length of
    all logs and all training.
    """
    baseline_trials = math.ceil(BASELINE_FRACTION * trials)
    details: dict[str, Any] = {}
    model = BUNDLED / "planner.safetensors"
    blind_model = BUNDLED / "planner-blind.safetensors"  # An ablation that is not told the actions.
    with tempfile.TemporaryDirectory(prefix="ros_rl-") as scratch:
        folder = Path(scratch)
        if retrain:
            log = _train(PUSH_ENV, folder / "log", scale, on_progress, {"lookahead.updates": 0})
            offline = {"run.actions": 0}
            model = _train(PUSH_ENV, folder / "model", scale, on_progress, offline, log)
            blind = offline | {"lookahead.blind": True}
            blind_model = _train(PUSH_ENV, folder / "blind", scale, on_progress, blind, log)
        variants = ("planner", _HORIZON_STEPS, trials), ("greedy Q", 0, trials), ("horizon 1", 1, baseline_trials)
        for name, horizon, count in variants:
            overrides = {"lookahead.model": str(model), "lookahead.horizon": horizon}
            details[name] = evaluate_skill_task(tasks.PUSH_AHEAD, overrides, count, on_progress)
        for name in ("script", "random"):
            details[name] = evaluate_skill_task(tasks.PUSH, {"skills.pusher": name}, baseline_trials, on_progress)
        details |= _errors_and_speed(model, blind_model, folder / "test", scale, on_progress)
        details[_CARTPOLE] = cartpole_returns(folder / "cartpole", baseline_trials, scale, on_progress)
    success_rate, errors = details["planner"]["completion"], details["reward errors"]
    checks = [
        at_least("push to goal, planned", success_rate, 0.8),
        at_least("planned less greedy Q", success_rate - details["greedy Q"]["completion"], 0.0),
        at_least("CartPole, the planner's worst seed", min(details[_CARTPOLE]["planner"]), 475),
        at_most("milliseconds for a planning step", details["planning ms"]["median"], 30),
    ]
    error_ratio = errors["ours"][-1] / errors["blind"][-1]
    measurements = [
        measurement("push to goal, script", details["script"]["completion"]),
        measurement("reward error five steps ahead, over that of a model without actions", error_ratio),
    ]
    return {"checks": checks, "measurements": measurements, "details": details}


def _train(
    env: str, folder: Path, scale: float, on_progress: ProgressCallback, overrides: Overrides, *logs: Path
) -> Path:
    settings = Settings().updated({**tuned_defaults(env, LOOKAHEAD), "run.folder": str(folder), **overrides})
    lengths = {name: math.ceil(scale * int(settings.flat()[name])) for name in ("run.actions", "lookahead.updates")}
    train_lookahead(settings.updated(lengths), logs, "ros-rl bench lookahead --retrain", on_progress)
    return folder


def _errors_and_speed(
    model: Path, blind_model: Path, folder: Path, scale: float, on_progress: ProgressCallback
) -> dict[str, Any]:
    """Measure reward errors and planning time on steps that are logged as the training data was, from the test seed."""
    log_only = {"run.actions": _TEST_STEPS, "lookahead.updates": 0, "run.seed": TEST_SEED}
    _train(PUSH_ENV, folder, scale, on_progress, log_only)
    models = {"ours": LatentModel.load(model), "blind": LatentModel.load(blind_model)}
    context_steps = models["ours"].config.past
    sequences = SequenceReplayBuffer(context_steps, _HORIZON_STEPS)
    histories = SequenceReplayBuffer(context_steps, 0)
    with Run(folder) as run:
        for episode in run.episode_data():
            sequences.add(episode)
            histories.add(episode)
    planner = LookaheadPlanner(models["ours"], Settings().lookahead)
    times_ms = []
    for history in histories.iter_batches(1, _TIMED_PLANS):
        began = time.process_time()
        planner.plan(history)
        times_ms.append(1000 * (time.process_time() - began))
    return {
        "reward errors": {name: np.round(reward_errors(each, sequences), 4).tolist() for name, each in models.items()},
        "planning ms": {"median": round(float(np.median(times_ms)), 1), "slowest": round(max(times_ms), 1)},
    }


def cartpole_returns(folder: Path, trials: int, scale: float, on_progress: ProgressCallback) -> dict[str, list[float]]:
    """Train on CartPole from each seed, and return the mean returns of the planner and of its own greedy Q-function."""
    returns: dict[str, list[float]] = {"planner": [], "greedy Q": []}
    for seed in _CARTPOLE_SEEDS:
        run = _train(_CARTPOLE, folder / str(seed), scale, on_progress, {"run.seed": seed})
        overrides = {"agent.env": _CARTPOLE, "run.policy": str(run), "run.seed": TEST_SEED, "run.trials": trials}
        for name, horizon in (("planner", _HORIZON_STEPS), ("greedy Q", 0)):
            episodes = evaluate_agent(Settings().updated(overrides | {"lookahead.horizon": horizon}))
            returns[name].append(float(np.mean([episode.reward for episode in episodes])))
    return returns
