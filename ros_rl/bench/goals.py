"""Pushing to a goal, the planner, and the explorer."""

import math
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from ros_rl.bench.checks import at_least, at_most
from ros_rl.bench.skills import BASELINE_SHARE, SEED, TRIALS, Changes, ProgressCallback, skill_trials, trained
from ros_rl.core.settings import Settings
from ros_rl.sim.devices import simulated_cell
from ros_rl.sim.world import World
from ros_rl.skills import tasks
from ros_rl.skills.context import SkillContext
from ros_rl.skills.explorer import Search
from ros_rl.skills.loading import load_actor
from ros_rl.skills.planner import BUNDLED
from ros_rl.skills.trials import judge, set_scene
from ros_rl.training.loop import scene_seed

PUSH_ENV = "ros_rl/PushToGoal-v0"
_FAILURES = 0.2


def measure_goals(
    on_progress: ProgressCallback, retrain: bool = False, trials: int = TRIALS, scale: float = 1.0
) -> dict[str, Any]:
    """With `retrain`, Stable-Baselines3 is trained too."""
    few, details = math.ceil(BASELINE_SHARE * trials), dict[str, Any]()
    with tempfile.TemporaryDirectory(prefix="ros_rl-") as scratch:
        pushers, reacher = {"dqn": "bundled", "ppo": str(BUNDLED / "pusher-ppo.safetensors")}, "bundled"
        if retrain:
            from ros_rl.bench.sb3_baseline import rival_completion

            details |= {f"Stable-Baselines3's {name}": rival_completion(PUSH_ENV, name, few, scale) for name in pushers}
            pushers = {name: trained(PUSH_ENV, name, Path(scratch, name), scale, on_progress) for name in pushers}
            reacher = trained("ros_rl/Reach-v0", "ppo", Path(scratch, "reach"), scale, on_progress)
        for name, pusher in (pushers | {"script": "script", "random": "random"}).items():
            details[name] = skill_trials(
                tasks.PUSH, {"skills.pusher": pusher}, trials if name in pushers else few, on_progress
            )
        details["reach"] = skill_trials(tasks.REACH, {"skills.reacher": reacher}, few, on_progress)
    targets = {"dqn": 0.9, "ppo": 0.8}
    checks = [at_least(f"push to goal, {name}", details[name]["completion"], share) for name, share in targets.items()]
    return {"checks": checks, "details": details}


def measure_planner(
    on_progress: ProgressCallback, retrain: bool = False, trials: int = TRIALS, scale: float = 1.0
) -> dict[str, Any]:
    few, failing = math.ceil(BASELINE_SHARE * trials), {"sim.skill_failures": _FAILURES}
    details = {
        "fetch": skill_trials(tasks.FETCH, failing, trials, on_progress),
        "fetch, without replanning": skill_trials(tasks.FETCH, failing | {"skills.replan": False}, few, on_progress),
    }
    with tempfile.TemporaryDirectory(prefix="ros_rl-") as scratch:
        explorer = trained("ros_rl/Search-v0", "ppo", Path(scratch), scale, on_progress) if retrain else "bundled"
        for name, count in (("explorer", trials), ("raster", trials), ("random", few)):
            details[name] = searches({"skills.explorer": explorer if name == "explorer" else name}, count)
            on_progress(f"{name}: {details[name]}")
    checks = [
        at_least("six skills, of which a fifth fail", details["fetch"]["completion"], 0.9),
        at_most(
            "the explorer's moves over a raster's",
            details["explorer"]["moves"] / max(details["raster"]["moves"], 1e-9),
            1.5,
        ),
    ]
    return {"checks": checks, "details": details}


def searches(changes: Changes, trials: int) -> dict[str, float]:
    """A search that fails counts as all the moves that it may make."""
    settings, rng = Settings().updated({"sim.wrist_down": True, **changes}), np.random.default_rng(SEED)
    context, search, found, moves = SkillContext(simulated_cell(World(settings)), settings), Search(settings), 0, 0
    new_actor = load_actor(search, "explorer", {"raster": search.raster, "random": lambda: search.random_walk(rng)})
    for trial in range(trials):
        goal_m = set_scene(context, tasks.SEARCH, scene_seed("eval", SEED, trial))
        success = judge(context, tasks.SEARCH, search.solve(context, goal_m, new_actor()))
        found, moves = found + success, moves + (search.moves if success else search.limit)
    return {"completion": found / trials, "moves": moves / trials}
