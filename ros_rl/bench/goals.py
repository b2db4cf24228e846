"""Goal-conditioned pushing and reaching, the skill planner, and the search policy."""

import math
import tempfile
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
from ros_rl.bench.skills import evaluate_skill_task, train_tuned_agent
from ros_rl.core.protocols import ProgressCallback
from ros_rl.core.settings import Settings
from ros_rl.learning.seeds import scene_seed
from ros_rl.sim.devices import simulated_cell
from ros_rl.sim.world import World
from ros_rl.skills import tasks
from ros_rl.skills.context import SkillContext
from ros_rl.skills.explorer import SearchMdp
from ros_rl.skills.loading import load_actor
from ros_rl.skills.skill_graph import BUNDLED
from ros_rl.skills.trials import check_trial_success, set_scene

PUSH_ENV = "ros_rl/PushToGoal-v0"
_TARGET_SUCCESS_RATES = {"dqn": 0.9, "ppo": 0.8}
_SKILL_FAILURE_RATE = 0.2


def measure_goals(
    on_progress: ProgressCallback, retrain: bool = False, trials: int = TEST_TRIALS, scale: float = 1.0
) -> Report:
    """Evaluate the DQN and PPO pushers beside a scripted one, and the PPO reacher.

    With `retrain`, they and Stable-Baselines3's are trained first, for `scale` times their tuned number of steps.
    """
    baseline_trials = math.ceil(BASELINE_FRACTION * trials)
    details: dict[str, Any] = {}
    pushers = {"dqn": "bundled", "ppo": str(BUNDLED / "pusher-ppo.safetensors")}
    reacher = "bundled"
    with tempfile.TemporaryDirectory(prefix="ros_rl-") as scratch:
        if retrain:
            from ros_rl.bench.sb3_baseline import sb3_success_rate

            for name in pushers:
                details[f"Stable-Baselines3's {name}"] = sb3_success_rate(PUSH_ENV, name, baseline_trials, scale)
            for name in pushers:
                pushers[name] = train_tuned_agent(PUSH_ENV, name, Path(scratch, name), scale, on_progress)
            reacher = train_tuned_agent("ros_rl/Reach-v0", "ppo", Path(scratch, "reach"), scale, on_progress)
        for name, pusher in (pushers | {"script": "script", "random": "random"}).items():
            count = trials if name in pushers else baseline_trials
            details[name] = evaluate_skill_task(tasks.PUSH, {"skills.pusher": pusher}, count, on_progress)
        details["reach"] = evaluate_skill_task(tasks.REACH, {"skills.reacher": reacher}, baseline_trials, on_progress)
    checks = [
        at_least(f"push to goal, {name}", details[name]["completion"], target)
        for name, target in _TARGET_SUCCESS_RATES.items()
    ]
    measurements = [measurement("push to goal, script", details["script"]["completion"])]
    return {"checks": checks, "measurements": measurements, "details": details}


def measure_planner(
    on_progress: ProgressCallback, retrain: bool = False, trials: int = TEST_TRIALS, scale: float = 1.0
) -> Report:
    """Evaluate the skill planner while skills fail at random, and the search policy against a raster scan.

    With `retrain`, the search policy is trained first, for `scale` times its tuned number of steps.
    """
    baseline_trials = math.ceil(BASELINE_FRACTION * trials)
    failing = {"sim.skill_failures": _SKILL_FAILURE_RATE}
    open_loop = failing | {"skills.replan": False}
    details = {
        "fetch": evaluate_skill_task(tasks.FETCH, failing, trials, on_progress),
        "fetch, without replanning": evaluate_skill_task(tasks.FETCH, open_loop, baseline_trials, on_progress),
    }
    with tempfile.TemporaryDirectory(prefix="ros_rl-") as scratch:
        explorer = "bundled"
        if retrain:
            explorer = train_tuned_agent("ros_rl/Search-v0", "ppo", Path(scratch), scale, on_progress)
        for name, count in (("explorer", trials), ("raster", trials), ("random", baseline_trials)):
            details[name] = _evaluate_search({"skills.explorer": explorer if name == "explorer" else name}, count)
            on_progress(f"{name}: {details[name]}")
    moves_ratio = details["explorer"]["moves"] / max(details["raster"]["moves"], 1e-9)
    checks = [
        at_least("six skills, of which a fifth fail", details["fetch"]["completion"], 0.9),
        at_most("the explorer's moves over a raster scan's", moves_ratio, 1.0),
    ]
    return {"checks": checks, "details": details}


def _evaluate_search(overrides: Overrides, trials: int) -> dict[str, float]:
    """Return the success rate and the mean number of moves. A failed search counts as the most that it may make."""
    settings = Settings().updated({"sim.wrist_down": True, **overrides})
    rng = np.random.default_rng(TEST_SEED)
    context, search = SkillContext(simulated_cell(World(settings)), settings), SearchMdp(settings)
    make_actor = load_actor(search, "explorer", {"raster": search.raster, "random": lambda: search.random_walk(rng)})
    successes = total_moves = 0
    for trial in range(trials):
        goal_m = set_scene(context, tasks.SEARCH, scene_seed("eval", TEST_SEED, trial))
        success = check_trial_success(context, tasks.SEARCH, search.solve(context, goal_m, make_actor()))
        successes += success
        total_moves += search.moves if success else search.max_steps
    return {"completion": successes / trials, "moves": total_moves / trials}
