"""Each cloned skill by itself, and cube into bowl under a master."""

import math
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ros_rl.bench.checks import at_least
from ros_rl.core.files import write_atomically
from ros_rl.core.settings import Settings
from ros_rl.sim.devices import simulated_cell
from ros_rl.sim.world import World
from ros_rl.skills import tasks
from ros_rl.skills.cloning.dataset import Dataset
from ros_rl.skills.cloning.policy import BehaviorCloningPolicy
from ros_rl.skills.cloning.recording import record_scripts
from ros_rl.skills.cloning.training import fit, untrained
from ros_rl.skills.context import HOVER_M, SkillContext
from ros_rl.skills.evaluation import SimulatedTrials
from ros_rl.skills.loading import load_skill_set
from ros_rl.skills.scripts import LOWERED_M, SCRIPTS, TIME_SCALES, drive
from ros_rl.skills.trials import judge, set_scene
from ros_rl.training.agents import evaluate_agent, train_agent, tuned
from ros_rl.training.loop import scene_seed
from ros_rl.training.metrics import summarize_episodes

ProgressCallback = Callable[[str], None]
Changes = Mapping[str, object]
SEED, TRIALS, BASELINE_SHARE = 1000, 100, 0.3
_OVER_M, _EPISODES, _FLAT_STEPS = 0.015, 200, 30_000


def measure_skills(
    on_progress: ProgressCallback, retrain: bool = False, trials: int = TRIALS, scale: float = 1.0
) -> dict[str, Any]:
    """With `retrain` the learned baselines are trained too. `scale` shortens all training."""
    few, details = math.ceil(BASELINE_SHARE * trials), dict[str, Any]()
    with tempfile.TemporaryDirectory(prefix="ros_rl-") as scratch:
        ours, others = _retrained(Path(scratch), scale, on_progress) if retrain else ({}, {})
        details["each skill"] = each_skill(ours, trials)
        details["each skill, scripts"] = each_skill({"skills.cloned": "scripts"}, few)
        checks = [at_least(name, share, 0.9) for name, share in details["each skill"].items()]
        for mishaps, name, target in ((False, "cube into bowl", 0.95), (True, "with the cube moved or dropped", 0.85)):
            scene = {**ours, "sim.mishaps": mishaps}
            details[name] = skill_trials(tasks.BOWL, scene, trials, on_progress)
            checks.append(at_least(name, details[name]["completion"], target))
            for order in ("fixed", "looping", "random"):
                details[f"{name}, {order}"] = skill_trials(
                    tasks.BOWL, scene | {"skills.master": order}, few, on_progress
                )
            if others:
                details[f"{name}, flat cloning"] = skill_trials(tasks.BOWL, scene | others["flat"], few, on_progress)
        if others:
            details["each skill, from positions"] = each_skill(others["positions"], few)
            details["flat PPO"] = env_trials(others["ppo"], few)
    return {"checks": checks, "details": details}


def skill_trials(name: str, changes: Changes, count: int, on_progress: ProgressCallback) -> dict[str, float]:
    trials = SimulatedTrials(Settings().updated({"skills.name": name, "run.seed": SEED, **changes}))
    summary = summarize_episodes(name, [trials.run(number) for number in range(count)])
    on_progress(f"{dict(changes)} {summary}")
    calls = sum(mean for term, mean in summary.terms.items() if term.startswith("calls"))
    return {"completion": summary.completion or 0.0, "steps": summary.actions / count, "calls": round(calls, 2)}


def env_trials(changes: Changes, count: int) -> dict[str, float]:
    episodes = evaluate_agent(Settings().updated({**changes, "run.seed": SEED, "run.trials": count}))
    return {"completion": float(np.mean([bool(each.success) for each in episodes]))}


def trained(
    env: str, algorithm: str, folder: Path, scale: float, on_progress: ProgressCallback, changes: Changes | None = None
) -> str:
    settings = Settings().updated({**tuned(env, algorithm), "run.folder": str(folder), **(changes or {})})
    train_agent(
        settings.updated({"run.actions": math.ceil(scale * settings.run.actions)}),
        "ros-rl bench --retrain",
        on_progress,
    )
    return str(folder)


def each_skill(changes: Changes, trials: int) -> dict[str, float]:
    """The four in their order, from a random place, each judged from true poses. A script makes good what one fails."""
    settings = Settings().updated(changes)
    world, skill_set = World(settings), load_skill_set(settings)
    context, results = SkillContext(simulated_cell(world), settings), {name: list[bool]() for name in SCRIPTS}

    def is_done(name: str) -> bool:
        arm, (*cube_m, z_m) = context.arm, world.block_positions_m[0]
        if name == "approach":
            return not arm.closed and math.dist(arm.tool[:2], cube_m) < _OVER_M and context.height_m > LOWERED_M
        if name == "deliver":
            return judge(context, tasks.BOWL, False)
        return arm.holding and (name == "grip" or z_m - settings.workspace.z_min_m > tasks.RAISED_M)

    for trial in range(trials):
        set_scene(context, tasks.BOWL, seed := scene_seed("eval", SEED, trial))
        context.enter(np.random.default_rng(seed).uniform(-0.15, 0.15, 2) + settings.workspace.centre_m, HOVER_M)
        for name, script in SCRIPTS.items():
            drive(context, skill_set.control(name), TIME_SCALES[name])
            results[name].append(done := bool(is_done(name)))
            if not done and name != "deliver":
                drive(context, script, TIME_SCALES[name])
                if not is_done(name):
                    break
    return {name: float(np.mean(each or [False])) for name, each in results.items()}


def _retrained(
    folder: Path, scale: float, on_progress: ProgressCallback
) -> tuple[dict[str, object], dict[str, dict[str, object]]]:
    settings = Settings().updated({"sim.mishaps": True})
    shown = record_scripts(settings, math.ceil(scale * _EPISODES), 2, on_progress)

    def cloned(sees: str, flat: bool) -> dict[str, object]:
        own = settings.updated({"cloning.sees": sees, "cloning.updates": math.ceil(scale * settings.cloning.updates)})
        data, path = Dataset(shown, own.cloning, flat), folder / f"{sees}-{flat}.safetensors"
        fit(network := untrained(data, own.cloning, 0), data, own.cloning, 0, on_progress)
        write_atomically(path, BehaviorCloningPolicy(network).to_bytes("ros-rl bench --retrain"))
        return {"skills.cloned": str(path)}

    ours = cloned("depth", False)
    ours["skills.master"] = trained("ros_rl/BowlSkills-v0", "ppo", folder / "master", scale, on_progress, ours)
    flat_ppo = trained("ros_rl/Bowl-v0", "ppo", folder / "ppo", scale, on_progress, {"run.actions": _FLAT_STEPS})
    others = {"flat": cloned("depth", True), "positions": cloned("positions", False)}
    return ours, others | {"ppo": {"agent.env": "ros_rl/Bowl-v0", "run.policy": flat_ppo}}
