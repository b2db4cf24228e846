"""Inference latency from a camera frame to a chosen action, in one process, beside Good Robot's DenseNet."""

import os
import time
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch

from ros_rl.affordance.loading import load_policy
from ros_rl.bench.common import Report, at_most, fresh_frames, measurement
from ros_rl.core.actions import Observation
from ros_rl.core.arrays import Array
from ros_rl.core.frames import Frame
from ros_rl.core.learning_settings import TASKS
from ros_rl.core.protocols import ProgressCallback
from ros_rl.core.settings import Settings
from ros_rl.core.tote import STANDARD_HEIGHT_M
from ros_rl.perception.projection import project
from ros_rl.perception.tote import without_walls

_TARGET_MS = 30.0
_DENSENET_THREADS = 2
_DENSENET_FRAMES = 3  # Each takes most of a minute. The median of three leaves out the cold first call.


def measure_latency(on_progress: ProgressCallback) -> Report:
    """Time projection, masks, network and action selection on fresh 640 x 480 frames, on the CPU.

    Each bundled policy runs on one thread. The DenseNet decides on `stack` frames through the same call, and so for
    the same primitives, on two threads. It was designed for a GPU and values every pixel, whereas our network values
    a coarser lattice inside the contact masks, so the ratio says what a CPU-only robot gains and nothing more.
    """
    medians_ms: dict[str, float] = {}
    details: dict[str, Any] = {}
    cases = {task: _on_cpu(task) for task in TASKS}
    cases["tote"] = _on_cpu("clear").updated({"sim.objects": "generated", "tote.height_m": STANDARD_HEIGHT_M})
    for task, settings in cases.items():
        projection_ms, total_ms = _latencies_ms(settings, fresh_frames(settings)).T
        medians_ms[task] = round(float(np.median(total_ms)), 1)
        on_progress(f"{task}: {medians_ms[task]} ms")
        details[task] = {
            "projection_median_ms": round(float(np.median(projection_ms)), 1),
            "percentile_95_ms": round(float(np.percentile(total_ms, 95)), 1),
        }
    on_progress(f"Now {_DENSENET_FRAMES} decisions of the DenseNet, which take a few minutes.")
    baseline_s = details["baseline_s"] = round(_densenet_latency_s(), 1)
    ratio = round(1000 * baseline_s / medians_ms["stack"])
    checks = [at_most(f"{task}: median ms from frame to action", ms, _TARGET_MS) for task, ms in medians_ms.items()]
    measurements = [
        measurement("stack: the DenseNet's median seconds from frame to action", baseline_s),
        measurement("stack: times faster than the DenseNet, on a CPU", ratio),
    ]
    return {"checks": checks, "measurements": measurements, "ratio": ratio, "details": details}


def _on_cpu(task: str) -> Settings:
    return Settings().updated({"task.name": task, "run.mode": "eval", "network.device": "cpu"})


def _latencies_ms(settings: Settings, frames: Iterable[Frame]) -> Array:
    """Return (frames, 2): the time until each frame is projected, and until its action is chosen."""
    policy = load_policy(settings)
    times_s = []
    for frame in frames:
        began = time.perf_counter()
        heightmap = without_walls(project(frame, settings.workspace), settings.tote)
        projected = time.perf_counter()
        policy.choose(Observation(heightmap))
        times_s.append((projected - began, time.perf_counter() - began))
    return np.multiply(times_s, 1000)


def _densenet_latency_s() -> float:
    """Return the DenseNet's median latency. Its weights are random, which does not change the work."""
    settings = _on_cpu("stack").updated({"network.name": "densenet", "run.policy": "scratch"})
    threads = torch.get_num_threads()
    torch.set_num_threads(min(_DENSENET_THREADS, os.cpu_count() or 1))
    try:
        _, total_ms = _latencies_ms(settings, fresh_frames(settings, _DENSENET_FRAMES, per_scene=1)).T
    finally:
        torch.set_num_threads(threads)
    return float(np.median(total_ms)) / 1000
