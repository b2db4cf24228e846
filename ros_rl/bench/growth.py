"""Ten times the replay, the bag or the pixels: what becomes of the time and the memory?"""

import math
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from ros_rl.affordance.learner import QLearner
from ros_rl.bench.common import at_most, fresh_frames
from ros_rl.bench.synthetic_runs import SyntheticRunGenerator
from ros_rl.core.frames import View
from ros_rl.core.settings import Settings
from ros_rl.perception.projection import project
from ros_rl.store.bags.entries import export_bag
from ros_rl.store.run import Run
from ros_rl.store.sources import opened_sources
from ros_rl.training.disk_replay import stream

_TIMES, _ACTIONS, _LEARNED, _REPEATS, _READINGS = 10, 200, 30, 20, 5
_STREAMING = 2.0  # a bag is read in pieces, so its memory should hardly grow at all

Cost = tuple[float, float]  # seconds and megabytes


def measure_growth(on_progress: Callable[[str], None]) -> dict[str, Any]:
    """Memory is the peak of what Python and NumPy allocate, taken in a pass of its own."""
    costs: dict[str, list[Cost]] = {"replay": [], "bag": [], "pixels": []}
    with tempfile.TemporaryDirectory(prefix="ros_rl-growth-") as scratch:
        seed = SyntheticRunGenerator(Path(scratch, "seed"), _LEARNED)
        for times in (1, _TIMES):
            folder, bag = Path(scratch, f"run-{times}"), Path(scratch, f"bag-{times}")
            count = seed.grow(folder, times * _ACTIONS, 0.0, lambda news: None)
            with Run(folder) as run:
                export_bag(run, bag)
                costs["replay"].append(_learning(run, count - _LEARNED))
            costs["bag"].append(_reading(bag))
            costs["pixels"].append(_projecting(times))
            on_progress(f"measured {count} actions, and {times} times the pixels")
    checks = []
    for name, ((small_s, small_mb), (large_s, large_mb)) in costs.items():
        checks.append(at_most(f"{name}: times the time", large_s / small_s, _TIMES))
        checks.append(
            at_most(f"{name}: times the memory", large_mb / small_mb, _STREAMING if name == "bag" else _TIMES)
        )
    details = {name: [{"s": round(s, 4), "mb": round(mb, 1)} for s, mb in each] for name, each in costs.items()}
    return {"checks": checks, "details": details}


def _learning(run: Run, held: int) -> Cost:
    """One action, with a replay that is full at that size."""
    learner = QLearner(Settings().updated({"learner.replay_capacity": held}), run.latest_checkpoint())
    log = stream(run.transitions, 0, math.inf)
    megabytes = _peak_mb(lambda: [learner.memory.add(next(log)) for _ in range(held)])
    return float(np.median([_seconds(lambda each=each: learner.learn(each)) for each in log])), megabytes  # type: ignore[misc]


def _reading(bag: Path) -> Cost:
    def read() -> int:
        with opened_sources([bag], Settings(), lambda news: None) as (source,):
            return sum(1 for _ in source.lessons())

    return float(np.median([_seconds(read) for _ in range(_READINGS)])), _peak_mb(read)


def _projecting(times: int) -> Cost:
    settings, zoom = Settings(), math.sqrt(times)
    frame = next(fresh_frames(settings))

    def enlarged(view: View) -> View:
        lens = view.intrinsics
        width, height = math.ceil(lens.width * zoom), math.ceil(lens.height * zoom)
        optics = {name: getattr(lens, name) * zoom for name in ("fx", "fy", "cx", "cy")}
        image = cv2.resize(view.image, (width, height), interpolation=cv2.INTER_NEAREST)
        return View(image, replace(lens, width=width, height=height, **optics), view.base_from_camera)

    frame = replace(frame, depth=enlarged(frame.depth), color=frame.color and enlarged(frame.color))
    seconds = np.median([_seconds(lambda: project(frame, settings.workspace)) for _ in range(_REPEATS)])
    return float(seconds), _peak_mb(lambda: project(frame, settings.workspace))


def _seconds(work: Callable[[], object]) -> float:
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
