"""Good Robot's DenseNet learns from scratch on a problem that is small enough for a CPU: grasping one bar.

The bar is longer than the jaws open, so a grasp must cross it. Each scene has it at another yaw and position.
"""

import math
import tempfile
from pathlib import Path

import numpy as np
import yaml

from ros_rl.affordance.loading import load_policy
from ros_rl.bench.common import TEST_SEED, Overrides, Report, at_least, measurement
from ros_rl.bench.processes import launched_graph
from ros_rl.core.actions import Observation
from ros_rl.core.protocols import ProgressCallback
from ros_rl.core.records import SceneRequest
from ros_rl.core.settings import Settings
from ros_rl.sim.devices import simulated_cell
from ros_rl.sim.world import World
from ros_rl.training.in_process import train

ACTIONS = 80
_TEST_SCENES = 30
_HALF_SIDE_M = 0.056  # Of the workspace. The network's input is then 160 pixels wide, instead of 640.
_BAR_M = [0.096, 0.025, 0.025]
_CENTRE_M = 0.5
SETTINGS: Overrides = {
    "workspace.x_min_m": _CENTRE_M - _HALF_SIDE_M,
    "workspace.x_max_m": _CENTRE_M + _HALF_SIDE_M,
    "workspace.y_min_m": -_HALF_SIDE_M,
    "workspace.y_max_m": _HALF_SIDE_M,
    "task.name": "clear",
    "task.pushes": False,
    "network.name": "densenet",
    "learner.masks": False,  # Inside the contact mask, most random grasps would succeed.
    "learner.batch_size": 1,
    "learner.updates_per_action": 3,
    "learner.refreshes_per_action": 0,
    "learner.learning_rate": 0.0001,
    "learner.weight_decay": 0.0,
    "learner.averaging": 0.1,
    "learner.discount": 0.0,
    "learner.anneal_actions": ACTIONS,
    "learner.snapshot_actions": ACTIONS,
    "run.timeout_s": 600.0,
}


def measure_densenet(on_progress: ProgressCallback) -> Report:
    """Train in one process and through the graph, and test both beside the untrained network and random grasps."""
    with tempfile.TemporaryDirectory(prefix="ros_rl-") as name:
        scratch = Path(name)
        policies = {
            "in one process": train_in_process(scratch, on_progress),
            "through the graph": train_on_graph(scratch),
        }
        rates = {label: grasp_success(policy, scratch) for label, policy in policies.items()}
        baselines = {policy: grasp_success(policy, scratch) for policy in ("scratch", "random")}
    return {
        "checks": [at_least(f"grasp success, trained {label}", rate, 0.8) for label, rate in rates.items()],
        "measurements": [measurement(f"grasp success, {policy}", rate) for policy, rate in baselines.items()],
        "details": rates | baselines,
    }


def train_in_process(scratch: Path, on_progress: ProgressCallback) -> str:
    """Train from scratch, and return the run's folder."""
    run = {"run.policy": "scratch", "run.actions": ACTIONS, "run.folder": str(scratch / "run")}
    settings = Settings().updated({**SETTINGS, **run, "sim.scenes": _scenes(scratch, 0, ACTIONS)})
    train(settings, simulated_cell(World(settings)), after_trial=lambda trial: on_progress(str(trial)))
    return str(scratch / "run")


def train_on_graph(scratch: Path) -> str:
    """Train from scratch with the trainer node, and return the run's folder."""
    parameters = yaml.safe_dump({**SETTINGS, "sim.scenes": _scenes(scratch, 0, ACTIONS)}, default_flow_style=True)
    arguments = "policy:=scratch", f"actions:={ACTIONS}", "real_time:=false"
    with launched_graph(scratch, *arguments, parameters=parameters.strip()[1:-1]) as graph:
        graph.launcher.wait()
    return str(graph.folder)


def grasp_success(policy: str, scratch: Path) -> float:
    """Return the fraction of first grasps that lift the bar, in scenes that training has not seen."""
    test = {"run.mode": "eval", "run.policy": policy, "sim.scenes": _scenes(scratch, TEST_SEED, _TEST_SCENES)}
    settings = Settings().updated({**SETTINGS, **test})
    cell, chooser = simulated_cell(World(settings)), load_policy(settings)
    lifted = 0
    for trial in range(_TEST_SCENES):
        cell.reset(SceneRequest("clear", 1, TEST_SEED + trial, trial))
        heightmap = cell.observe()
        action = chooser.choose(Observation(heightmap))
        lifted += bool(action and cell.execute(action, heightmap, True).grasped)
    return lifted / _TEST_SCENES


def _scenes(scratch: Path, seed: int, count: int) -> str:
    """Write scene files, and return their folder."""
    folder, rng = scratch / f"scenes-{seed}", np.random.default_rng(seed)
    folder.mkdir(exist_ok=True)
    for number, (x_m, y_m, yaw_rad) in enumerate(
        rng.uniform((-0.005, -0.005, 0), (0.005, 0.005, math.pi), (count, 3)).tolist()
    ):
        bar = {"box": _BAR_M, "at": [_CENTRE_M + x_m, y_m], "yaw": yaw_rad}
        (folder / f"{number:03}.yaml").write_text(yaml.safe_dump({"version": 1, "objects": [bar]}))
    return str(folder)
