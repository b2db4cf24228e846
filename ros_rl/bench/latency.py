"""The time from a camera frame to a chosen action, in process, beside upstream's network."""

import os
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from ros_rl.affordance.grid import Grid
from ros_rl.affordance.loading import load_policy
from ros_rl.affordance.networks import untrained
from ros_rl.bench.checks import at_least, at_most
from ros_rl.bench.frames import fresh_frames
from ros_rl.core.actions import Observation
from ros_rl.core.arrays import Array
from ros_rl.core.learning_settings import TASKS
from ros_rl.core.settings import Settings
from ros_rl.perception.projection import project
from ros_rl.tasks import make_task

_TARGET_MS, _RATIO, _CORES = 30.0, 4000.0, 2


def measure_latency(on_progress: Callable[[str], None]) -> dict[str, Any]:
    """Projection, masks, network and choice, for fresh 640 x 480 frames and each bundled policy, on one thread."""
    medians_ms, details = {}, dict[str, Any]()
    for task in TASKS:
        projection_ms, total_ms = _times_ms(Settings().updated({"task.name": task, "run.mode": "eval"})).T
        medians_ms[task] = round(float(np.median(total_ms)), 1)
        on_progress(f"{task}: {medians_ms[task]} ms")
        details[task] = {
            "projection_median_ms": round(float(np.median(projection_ms)), 1),
            "percentile_95_ms": round(float(np.percentile(total_ms, 95)), 1),
        }
    on_progress("Now one decision of the DenseNet, which takes a minute or two.")
    baseline_s = details["baseline_s"] = round(_densenet_s(), 1)
    ratio = round(1000 * baseline_s / medians_ms["stack"])
    checks = [at_most(f"{task}: median ms from frame to action", ms, _TARGET_MS) for task, ms in medians_ms.items()]
    checks.append(at_least("stack: times faster than the DenseNet", ratio, _RATIO))
    return {"checks": checks, "ratio": ratio, "details": details}


def _times_ms(settings: Settings) -> Array:
    policy, times_s = load_policy(settings), []
    for frame in fresh_frames(settings):
        began = time.perf_counter()
        heightmap = project(frame, settings.workspace)
        projected = time.perf_counter()
        policy.choose(Observation(heightmap))
        times_s.append((projected - began, time.perf_counter() - began))
    return np.multiply(times_s, 1000)


def _densenet_s() -> float:
    """As Good Robot decides when it stacks: six trunks for each of 16 rotations. It is given both cores."""
    settings = Settings().updated({"network.name": "densenet", "network.device": "cpu"})
    network, frame, threads = untrained(settings), next(fresh_frames(settings)), torch.get_num_threads()
    torch.set_num_threads(min(_CORES, os.cpu_count() or 1))
    try:
        began = time.perf_counter()
        grid = Grid.of(project(frame, settings.workspace), make_task(settings))
        network.values(network.encode(grid), grid.masks)
        return time.perf_counter() - began
    finally:
        torch.set_num_threads(threads)
