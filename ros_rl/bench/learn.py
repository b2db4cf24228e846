"""Training time from random weights to a policy that stacks."""

import tempfile
from collections.abc import Sequence

import numpy as np

from ros_rl.bench.common import TEST_SEED, TEST_TRIALS, VALIDATION_SEED, Report, at_least, at_most, measurement
from ros_rl.bench.processes import timed_command
from ros_rl.core.protocols import ProgressCallback
from ros_rl.core.settings import Settings
from ros_rl.sim.devices import simulated_cell
from ros_rl.sim.world import World
from ros_rl.training.evaluation import Evaluation
from ros_rl.training.in_process import evaluate

_TRAINING_SEEDS = (0, 1, 2)
_ROUND_ACTIONS = 250
_MAX_ACTIONS = 2000
_TARGET_SUCCESS_RATE = 0.95
_TARGET_S = 300.0


def measure_learn(
    on_progress: ProgressCallback, seeds: Sequence[int] = _TRAINING_SEEDS, trials: int = TEST_TRIALS
) -> Report:
    """Train `stack` from each seed until it reaches the target on validation scenes, then test it once.

    The time is the wall time of `ros-rl train`, which is started anew for each round. Evaluation is not timed.
    """
    runs = {f"seed {seed}": _train_and_test(seed, trials, on_progress) for seed in seeds}
    success_rates = [run["completion"] for run in runs.values()]
    times_s = [run["seconds"] for run in runs.values()]
    checks = [
        at_least("mean success rate on the test scenes", float(np.mean(success_rates)), _TARGET_SUCCESS_RATE),
        at_most("seconds of training, slowest seed", max(times_s), _TARGET_S),
    ]
    measurements = [
        measurement("success rate on the test scenes, worst seed", min(success_rates)),
        measurement("seconds of training, median seed", float(np.median(times_s))),
    ]
    return {"checks": checks, "measurements": measurements, "details": runs}


def _train_and_test(seed: int, trials: int, on_progress: ProgressCallback) -> dict[str, float]:
    wall_s = 0.0
    with tempfile.TemporaryDirectory(prefix="ros_rl-learn-") as folder:
        for actions in range(_ROUND_ACTIONS, _MAX_ACTIONS + 1, _ROUND_ACTIONS):
            command = "train", "--task", "stack", "--seed", seed, "--actions", actions, "--out", folder
            wall_s += timed_command(*command)[0]
            validation = _evaluate(folder, VALIDATION_SEED, trials)
            on_progress(f"seed {seed}, after {actions} actions and {wall_s:.0f} s, validation: {validation}")
            if validation.completion >= _TARGET_SUCCESS_RATE:
                break
        test = _evaluate(folder, TEST_SEED, trials)
    on_progress(f"seed {seed}, test: {test}")
    return {
        "actions": actions,
        "seconds": round(wall_s, 1),
        "validation completion": validation.completion,
        "completion": test.completion,
        "efficiency": round(test.efficiency, 3),
    }


def _evaluate(folder: str, seed: int, trials: int) -> Evaluation:
    settings = Settings().updated({"run.policy": folder, "run.seed": seed, "run.trials": trials})
    return evaluate(settings, simulated_cell(World(settings)))
