"""Scaling: how time and memory grow with ten times the replay buffer, the bag, or the camera's pixels."""

import math
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from ros_rl.affordance.learner import QLearner
from ros_rl.bench.common import Report, at_most, fresh_frames
from ros_rl.bench.synthetic_runs import SyntheticRunGenerator
from ros_rl.core.frames import View
from ros_rl.core.protocols import ProgressCallback
from ros_rl.core.settings import Settings
from ros_rl.perception.projection import project
from ros_rl.store.bags.entries import export_bag
from ros_rl.store.run import Run
from ros_rl.store.sources import open_sources
from ros_rl.training.disk_replay import read_transitions

_SIZE_FACTOR = 10
_SMALL_RUN_ACTIONS = 200
_TIMED_ACTIONS = 30
_TIMED_PROJECTIONS = 20
_TIMED_BAG_READS = 5
_MAX_BAG_MEMORY_FACTOR = 2.0  # A bag is streamed, so its memory should hardly grow at all.


class _Cost(NamedTuple):
    time_s: float
    peak_mb: float


def measure_growth(on_progress: ProgressCallback) -> Report:
    """Measure each operation at two sizes. Memory is the peak that Python and NumPy allocate, in a pass of its own."""
    costs: dict[str, list[_Cost]] = {"replay": [], "bag": [], "pixels": []}
    with tempfile.TemporaryDirectory(prefix="ros_rl-growth-") as scratch:
        generator = SyntheticRunGenerator(Path(scratch, "simulated"), _TIMED_ACTIONS)
        for factor in (1, _SIZE_FACTOR):
            folder, bag = Path(scratch, f"run-{factor}"), Path(scratch, f"bag-{factor}")
            count = generator.write_run(folder, factor * _SMALL_RUN_ACTIONS, 0.0, lambda message: None)
            with Run(folder) as run:
                export_bag(run, bag)
                costs["replay"].append(_learning_cost(run, count - _TIMED_ACTIONS))
            costs["bag"].append(_bag_reading_cost(bag))
            costs["pixels"].append(_projection_cost(factor))
            on_progress(f"measured {count} actions, and {factor} times the pixels")
    checks = []
    for name, (small, large) in costs.items():
        max_memory_factor = _MAX_BAG_MEMORY_FACTOR if name == "bag" else _SIZE_FACTOR
        checks.append(at_most(f"{name}: times the time", large.time_s / small.time_s, _SIZE_FACTOR))
        checks.append(at_most(f"{name}: times the memory", large.peak_mb / small.peak_mb, max_memory_factor))
    details = {
        name: [{"s": round(cost.time_s, 4), "mb": round(cost.peak_mb, 1)} for cost in pair]
        for name, pair in costs.items()
    }
    return {"checks": checks, "details": details}


def _learning_cost(run: Run, capacity: int) -> _Cost:
    """Return the time to learn from one action, and the memory of a full replay buffer of that capacity."""
    learner = QLearner(Settings().updated({"learner.replay_capacity": capacity}), run.latest_checkpoint())
    transitions = read_transitions(run.transitions, 0, math.inf)
    peak_mb = _peak_mb(lambda: [learner.memory.add(next(transitions)) for _ in range(capacity)])
    times_s = [_time_s(partial(learner.learn, transition)) for transition in transitions]
    return _Cost(float(np.median(times_s)), peak_mb)


def _bag_reading_cost(bag: Path) -> _Cost:
    def read() -> int:
        with open_sources([bag], Settings(), lambda message: None) as (source,):
            return sum(1 for _ in source.records())

    return _Cost(float(np.median([_time_s(read) for _ in range(_TIMED_BAG_READS)])), _peak_mb(read))


def _projection_cost(pixel_factor: int) -> _Cost:
    settings, zoom = Settings(), math.sqrt(pixel_factor)
    frame = next(fresh_frames(settings))

    def enlarged(view: View) -> View:
        intrinsics = view.intrinsics
        width, height = math.ceil(intrinsics.width * zoom), math.ceil(intrinsics.height * zoom)
        scaled = {name: getattr(intrinsics, name) * zoom for name in ("fx", "fy", "cx", "cy")}
        image = cv2.resize(view.image, (width, height), interpolation=cv2.INTER_NEAREST)
        return View(image, replace(intrinsics, width=width, height=height, **scaled), view.base_from_camera)

    frame = replace(frame, depth=enlarged(frame.depth), color=frame.color and enlarged(frame.color))
    work = partial(project, frame, settings.workspace)
    return _Cost(float(np.median([_time_s(work) for _ in range(_TIMED_PROJECTIONS)])), _peak_mb(work))


def _time_s(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def _peak_mb(work: Callable[[], object]) -> float:
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()
