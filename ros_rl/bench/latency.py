"""The time from a camera frame to a chosen action, in process."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from ros_rl.affordance.loading import load_policy
from ros_rl.bench.checks import at_most
from ros_rl.core.actions import Observation
from ros_rl.core.arrays import Array
from ros_rl.core.learning_settings import TASKS
from ros_rl.core.settings import Settings
from ros_rl.perception.projection import project
from ros_rl.sim.devices import simulated_cell
from ros_rl.sim.world import World
from ros_rl.tasks import make_task

_TARGET_MS = 60.0
_SCENES, _FRAMES_PER_SCENE = 10, 10


def measure_latency(tell: Callable[[str], None]) -> dict[str, Any]:
    """Projection, masks, network and choice, for fresh 640 x 480 frames and each bundled policy."""
    checks, details = [], {}
    for task in TASKS:
        projection_ms, total_ms = _times_ms(Settings().updated({"task.name": task, "run.mode": "eval"})).T
        median_ms = round(float(np.median(total_ms)), 1)
        checks.append(at_most(f"{task}: median ms from frame to action", median_ms, _TARGET_MS))
        tell(f"measured {task}")
        details[task] = {
            "projection_median_ms": round(float(np.median(projection_ms)), 1),
            "percentile_95_ms": round(float(np.percentile(total_ms, 95)), 1),
        }
    return {"checks": checks, "details": details}


def _times_ms(settings: Settings) -> Array:
    cell, policy, times_s = simulated_cell(World(settings)), load_policy(settings), []
    for seed in range(_SCENES):
        cell.reset(make_task(settings).request(seed, seed))
        for _ in range(_FRAMES_PER_SCENE):
            frame = cell.camera.capture()
            began = time.perf_counter()
            heightmap = project(frame, settings.workspace)
            projected = time.perf_counter()
            policy.choose(Observation(heightmap))
            times_s.append((projected - began, time.perf_counter() - began))
    return np.multiply(times_s, 1000)
