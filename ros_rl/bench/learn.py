"""The wall time from random weights to a policy that stacks."""

import tempfile
from collections.abc import Callable
from typing import Any

from ros_rl.bench.checks import at_least, at_most
from ros_rl.bench.processes import timed_command
from ros_rl.core.settings import Settings
from ros_rl.sim.devices import simulated_cell
from ros_rl.sim.world import World
from ros_rl.training.in_process import evaluate

_ROUND_ACTIONS, _MAX_ACTIONS, _COMPLETION, _TARGET_S = 250, 2000, 0.95, 300.0
_TEST = {"run.trials": 100, "run.seed": 1000}


def measure_learn(on_progress: Callable[[str], None]) -> dict[str, Any]:
    """`ros-rl train`, its start included, goes on in rounds until 100 trials of evaluation reach the aim."""
    wall_s = 0.0
    with tempfile.TemporaryDirectory(prefix="ros_rl-learn-") as folder:
        settings = Settings().updated({"run.policy": folder, **_TEST})
        for actions in range(_ROUND_ACTIONS, _MAX_ACTIONS + 1, _ROUND_ACTIONS):
            wall_s += timed_command("train", "--task", "stack", "--seed", 0, "--actions", actions, "--out", folder)[0]
            summary = evaluate(settings, simulated_cell(World(settings)))
            on_progress(f"after {actions} actions and {wall_s:.0f} s: {summary}")
            if summary.completion >= _COMPLETION:
                break
    checks = [
        at_least("completion", summary.completion, _COMPLETION),
        at_most("seconds of training", wall_s, _TARGET_S),
    ]
    return {"checks": checks, "details": {"actions": actions, "efficiency": summary.efficiency}}
