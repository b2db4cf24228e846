"""The look-ahead planner: pushing to a goal from a log, its errors and its speed, and CartPole."""

import math
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from ros_rl.bench.checks import at_least, at_most
from ros_rl.bench.goals import PUSH_ENV
from ros_rl.bench.skills import BASELINE_SHARE, SEED, TRIALS, Changes, ProgressCallback, skill_trials
from ros_rl.core.agent_settings import LOOKAHEAD
from ros_rl.core.settings import Settings
from ros_rl.foresight.files import BUNDLED
from ros_rl.foresight.lookahead.learner import reward_errors
from ros_rl.foresight.lookahead.model import LatentModel
from ros_rl.foresight.lookahead.planner import LookaheadPlanner
from ros_rl.foresight.lookahead.training import train_lookahead
from ros_rl.learning.sequence_buffer import SequenceReplayBuffer
from ros_rl.skills import tasks
from ros_rl.store.run import Run
from ros_rl.training.agents import evaluate_agent, tuned

_UNSEEN_STEPS, _TIMED, _CARTPOLE = 3000, 200, "CartPole-v1"


def measure_lookahead(
    on_progress: ProgressCallback, retrain: bool = False, trials: int = TRIALS, scale: float = 1.0
) -> dict[str, Any]:
    """`scale` shortens all logs and training. CartPole is trained in any case."""
    few, details = math.ceil(BASELINE_SHARE * trials), dict[str, Any]()
    with tempfile.TemporaryDirectory(prefix="ros_rl-") as scratch:
        folder, (model, blind) = (
            Path(scratch),
            (BUNDLED / f"{name}.safetensors" for name in ("planner", "planner-blind")),
        )
        if retrain:
            log = trained(PUSH_ENV, folder / "log", scale, on_progress, {"lookahead.updates": 0})
            model = trained(PUSH_ENV, folder / "model", scale, on_progress, {"run.actions": 0}, log)
            blind = trained(
                PUSH_ENV, folder / "blind", scale, on_progress, {"run.actions": 0, "lookahead.blind": True}, log
            )
        for name, horizon, count in (("planner", 5, trials), ("greedy Q", 0, trials), ("horizon 1", 1, few)):
            changes = {"lookahead.model": str(model), "lookahead.horizon": horizon}
            details[name] = skill_trials(tasks.PUSH_AHEAD, changes, count, on_progress)
        details["random"] = skill_trials(tasks.PUSH, {"skills.pusher": "random"}, few, on_progress)
        details |= on_unseen_steps(model, blind, folder / "unseen", scale, on_progress)
        details[_CARTPOLE] = cartpole(folder / "cartpole", few, scale, on_progress)
    planned, errors = details["planner"]["completion"], details["reward errors"]
    checks = [
        at_least("push to goal, planned", planned, 0.8),
        at_least("planned less greedy Q", planned - details["greedy Q"]["completion"], 0.0),
        at_most("reward error five steps ahead, over a blind model's", errors["ours"][-1] / errors["blind"][-1], 0.7),
        at_most("milliseconds for a planning step", details["planning ms"]["median"], 30),
    ]
    return {"checks": checks, "details": details}


def trained(env: str, folder: Path, scale: float, on_progress: ProgressCallback, changes: Changes, *logs: Path) -> Path:
    settings = Settings().updated({**tuned(env, LOOKAHEAD), "run.folder": str(folder), **changes})
    shorter = {name: math.ceil(scale * int(settings.flat()[name])) for name in ("run.actions", "lookahead.updates")}
    train_lookahead(settings.updated(shorter), logs, "ros-rl bench lookahead --retrain", on_progress)
    return folder


def on_unseen_steps(
    model: Path, blind: Path, folder: Path, scale: float, on_progress: ProgressCallback
) -> dict[str, Any]:
    """Logged as the training's were, from another seed."""
    trained(
        PUSH_ENV, folder, scale, on_progress, {"run.actions": _UNSEEN_STEPS, "lookahead.updates": 0, "run.seed": SEED}
    )
    models = {"ours": LatentModel.load(model), "blind": LatentModel.load(blind)}
    chains, past = (
        SequenceReplayBuffer(models["ours"].blueprint.past, 5),
        SequenceReplayBuffer(models["ours"].blueprint.past, 0),
    )
    with Run(folder) as run:
        for track in run.tracks():
            chains.add(track)
            past.add(track)
    planner, times_ms = LookaheadPlanner(models["ours"], Settings().lookahead), []
    for history in past.sweep(1, _TIMED):
        began = time.process_time()
        planner.plan(history)
        times_ms.append(1000 * (time.process_time() - began))
    return {
        "reward errors": {name: np.round(reward_errors(each, chains), 4).tolist() for name, each in models.items()},
        "planning ms": {"median": round(float(np.median(times_ms)), 1), "slowest": round(max(times_ms), 1)},
    }


def cartpole(folder: Path, trials: int, scale: float, on_progress: ProgressCallback) -> dict[str, float]:
    """Mean returns. Stable-Baselines3's DQN has its Zoo's settings and steps."""
    from ros_rl.bench.sb3_baseline import zoo_return

    changes = {"agent.env": _CARTPOLE, "run.policy": str(trained(_CARTPOLE, folder, scale, on_progress, {}))}
    returns = {"Stable-Baselines3's DQN": zoo_return(_CARTPOLE, "dqn", trials, scale)}
    for name, horizon in (("planner", 5), ("greedy Q", 0)):
        settings = Settings().updated(changes | {"run.seed": SEED, "run.trials": trials, "lookahead.horizon": horizon})
        returns[name] = float(np.mean([each.reward for each in evaluate_agent(settings)]))
    return returns
