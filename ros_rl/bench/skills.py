"""Behaviour cloning: each cloned skill by itself, and cube into bowl under the high-level (master) policy."""

import math
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from ros_rl.bench.common import BASELINE_FRACTION, TEST_SEED, TEST_TRIALS, Overrides, Report, at_least, measurement
from ros_rl.core.files import write_atomically
from ros_rl.core.protocols import ProgressCallback
from ros_rl.core.settings import Settings
from ros_rl.learning.seeds import scene_seed
from ros_rl.sim.devices import simulated_cell
from ros_rl.sim.world import World
from ros_rl.skills import tasks
from ros_rl.skills.cloning.dataset import Dataset
from ros_rl.skills.cloning.policy import BehaviorCloningPolicy
from ros_rl.skills.cloning.recording import record_scripts
from ros_rl.skills.cloning.training import create_skill_network, fit
from ros_rl.skills.context import HOVER_M, SkillContext
from ros_rl.skills.evaluation import SimulatedTrials
from ros_rl.skills.loading import load_skill_set
from ros_rl.skills.scripts import LOWERED_M, SCRIPTS, TIME_SCALES, run_controller
from ros_rl.skills.trials import check_trial_success, set_scene
from ros_rl.training.agents import evaluate_agent, train_agent, tuned_defaults
from ros_rl.training.metrics import summarize_episodes

_APPROACH_TOLERANCE_M = 0.015  # Horizontally, from the TCP to the cube.
_DEMONSTRATIONS = 200
_FLAT_PPO_STEPS = 30_000
_SKILL_ORDERS = ("fixed", "looping", "random")  # The baselines of the high-level policy.
# A name, whether the cube is disturbed, and the target success rate.
_BOWL_SCENARIOS = (("cube into bowl", False, 0.95), ("with the cube moved or dropped", True, 0.85))
_COMMAND = "ros-rl bench --retrain"


def measure_skills(
    on_progress: ProgressCallback, retrain: bool = False, trials: int = TEST_TRIALS, scale: float = 1.0
) -> Report:
    """Evaluate the cloned skills beside their scripts, and the high-level policy beside hand-written skill orders.

    With `retrain`, they and the learned baselines are trained first. `scale` multiplies the length of all training.
    """
    baseline_trials = math.ceil(BASELINE_FRACTION * trials)
    details: dict[str, Any] = {}
    measurements = []
    with tempfile.TemporaryDirectory(prefix="ros_rl-") as scratch:
        ours, baselines = _retrain(Path(scratch), scale, on_progress) if retrain else ({}, {})
        details["each skill"] = _skill_success_rates(ours, trials)
        details["each skill, scripts"] = _skill_success_rates({"skills.cloned": "scripts"}, baseline_trials)
        checks = [at_least(name, rate, 0.9) for name, rate in details["each skill"].items()]
        for name, disturbed, target in _BOWL_SCENARIOS:
            scenario = {**ours, "sim.mishaps": disturbed}
            details[name] = evaluate_skill_task(tasks.BOWL, scenario, trials, on_progress)
            checks.append(at_least(name, details[name]["completion"], target))
            variants = {order: scenario | {"skills.master": order} for order in _SKILL_ORDERS}
            if baselines:
                variants["flat cloning"] = scenario | baselines["flat"]
            for variant, overrides in variants.items():
                details[f"{name}, {variant}"] = evaluate_skill_task(tasks.BOWL, overrides, baseline_trials, on_progress)
            best_rate = max(details[f"{name}, {order}"]["completion"] for order in _SKILL_ORDERS)
            measurements.append(measurement(f"{name}, by the best hand-written order", best_rate))
        if baselines:
            details["each skill, from positions"] = _skill_success_rates(baselines["positions"], baseline_trials)
            details["flat PPO"] = _evaluate_in_env(baselines["ppo"], baseline_trials)
    return {"checks": checks, "measurements": measurements, "details": details}


def evaluate_skill_task(name: str, overrides: Overrides, count: int, on_progress: ProgressCallback) -> dict[str, float]:
    """Run `count` test trials of a skill task. Return the success rate, and the mean steps and skill calls."""
    trials = SimulatedTrials(Settings().updated({"skills.name": name, "run.seed": TEST_SEED, **overrides}))
    summary = summarize_episodes(name, [trials.run(number) for number in range(count)])
    on_progress(f"{dict(overrides)} {summary}")
    calls = sum(mean for term, mean in summary.terms.items() if term.startswith("calls"))
    return {"completion": summary.completion or 0.0, "steps": summary.actions / count, "calls": round(calls, 2)}


def train_tuned_agent(
    env: str,
    algorithm: str,
    folder: Path,
    scale: float,
    on_progress: ProgressCallback,
    overrides: Overrides | None = None,
) -> str:
    """Train with the environment's tuned settings for `scale` times their steps, and return the run's folder."""
    settings = Settings().updated({**tuned_defaults(env, algorithm), "run.folder": str(folder), **(overrides or {})})
    train_agent(settings.updated({"run.actions": math.ceil(scale * settings.run.actions)}), _COMMAND, on_progress)
    return str(folder)


def _evaluate_in_env(overrides: Overrides, count: int) -> dict[str, float]:
    episodes = evaluate_agent(Settings().updated({**overrides, "run.seed": TEST_SEED, "run.trials": count}))
    return {"completion": float(np.mean([bool(episode.success) for episode in episodes]))}


def _skill_success_rates(overrides: Overrides, trials: int) -> dict[str, float]:
    """Run the four skills in order from a random start, and check each against the true poses.

    Where one fails, its script takes over, so that the next still starts from a proper state.
    """
    settings = Settings().updated(overrides)
    world, skill_set = World(settings), load_skill_set(settings)
    context = SkillContext(simulated_cell(world), settings)
    successes: dict[str, list[bool]] = {name: [] for name in SCRIPTS}

    def succeeded(name: str) -> bool:
        arm = context.arm
        *cube_xy_m, cube_z_m = world.block_positions_m[0]
        if name == "approach":
            over_cube = math.dist(arm.tool[:2], cube_xy_m) < _APPROACH_TOLERANCE_M
            return not arm.closed and over_cube and context.height_m > LOWERED_M
        if name == "deliver":
            return check_trial_success(context, tasks.BOWL, False)
        return arm.holding and (name == "grip" or cube_z_m - settings.workspace.z_min_m > tasks.RAISED_M)

    for trial in range(trials):
        seed = scene_seed("eval", TEST_SEED, trial)
        set_scene(context, tasks.BOWL, seed)
        context.enter(np.random.default_rng(seed).uniform(-0.15, 0.15, 2) + settings.workspace.centre_m, HOVER_M)
        for name, script in SCRIPTS.items():
            run_controller(context, skill_set.controller(name), TIME_SCALES[name])
            successes[name].append(success := bool(succeeded(name)))
            if not success and name != "deliver":
                run_controller(context, script, TIME_SCALES[name])
                if not succeeded(name):
                    break
    return {name: float(np.mean(outcomes or [False])) for name, outcomes in successes.items()}


def _retrain(
    folder: Path, scale: float, on_progress: ProgressCallback
) -> tuple[dict[str, object], dict[str, dict[str, object]]]:
    """Train everything. Return the settings that select our models, and those that select each learned baseline."""
    settings = Settings().updated({"sim.mishaps": True})
    demonstrations = record_scripts(settings, math.ceil(scale * _DEMONSTRATIONS), 2, on_progress)

    def clone(inputs: str, flat: bool) -> dict[str, object]:
        updates = math.ceil(scale * settings.cloning.updates)
        cloning = settings.updated({"cloning.sees": inputs, "cloning.updates": updates}).cloning
        dataset = Dataset(demonstrations, cloning, flat)
        network = create_skill_network(dataset, cloning, 0)
        fit(network, dataset, cloning, 0, on_progress)
        path = folder / f"{inputs}-{flat}.safetensors"
        write_atomically(path, BehaviorCloningPolicy(network).to_bytes(_COMMAND))
        return {"skills.cloned": str(path)}

    ours = clone("depth", False)
    master_folder = train_tuned_agent("ros_rl/BowlSkills-v0", "ppo", folder / "master", scale, on_progress, ours)
    ours["skills.master"] = master_folder
    flat_steps = {"run.actions": _FLAT_PPO_STEPS}
    flat_ppo = train_tuned_agent("ros_rl/Bowl-v0", "ppo", folder / "ppo", scale, on_progress, flat_steps)
    return ours, {
        "flat": clone("depth", True),
        "positions": clone("positions", False),
        "ppo": {"agent.env": "ros_rl/Bowl-v0", "run.policy": flat_ppo},
    }
