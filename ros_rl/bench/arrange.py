"""The time that the policy of `arrange` takes for a decision, on one thread."""

import time
from dataclasses import dataclass, field

import cv2
import numpy as np
import torch

from ros_rl.affordance.loading import load_policy
from ros_rl.bench.common import TEST_SEED, Report, at_most, measurement
from ros_rl.core.actions import Action, Observation
from ros_rl.core.learning_settings import ARRANGE_TASK, GENERATED_GOALS
from ros_rl.core.protocols import Policy, ProgressCallback
from ros_rl.core.settings import Settings
from ros_rl.sim.devices import simulated_cell
from ros_rl.sim.world import World
from ros_rl.training.loop import TrialLoop
from ros_rl.training.memory_recorder import InMemoryRecorder

_TARGET_MS = 150


@dataclass
class _TimedPolicy:
    """Times the choice of each grasp, which includes planning its place. The place itself takes far less."""

    policy: Policy
    times_ms: list[float] = field(default_factory=list)

    def choose(self, observation: Observation, explore: bool = False) -> Action | None:
        started_s = time.perf_counter()
        action = self.policy.choose(observation, explore)
        if not observation.holding:
            self.times_ms.append(1000 * (time.perf_counter() - started_s))
        return action


def measure_arrange(on_progress: ProgressCallback, trials: int = 4) -> Report:
    """Run trials of each generated goal of the benchmark, and time the policy from a heightmap to a grasp."""
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    times_ms: dict[str, list[float]] = {}
    for goal in GENERATED_GOALS[1:]:
        given = {"task.name": ARRANGE_TASK, "task.goal": goal, "run.mode": "eval", "run.seed": TEST_SEED}
        settings = Settings().updated(given | {"run.trials": trials})
        policy = _TimedPolicy(load_policy(settings))
        TrialLoop(settings, simulated_cell(World(settings)), policy, InMemoryRecorder(), survives_stops=True).run()
        times_ms[goal] = policy.times_ms
        on_progress(f"{goal}: {np.median(policy.times_ms):.0f} ms")
    pooled_ms = np.concatenate(list(times_ms.values()))
    return {
        "checks": [at_most("a decision, 95th percentile, ms", float(np.quantile(pooled_ms, 0.95)), _TARGET_MS)],
        "measurements": [
            measurement("median, ms", float(np.median(pooled_ms))),
            measurement("longest, ms", pooled_ms.max()),
        ],
        "details": {goal: round(float(np.median(each)), 1) for goal, each in times_ms.items()},
    }
