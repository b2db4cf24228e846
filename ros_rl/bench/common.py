"""What the benchmarks share: the form of a report, the seeds, and camera frames to time things on."""

from collections.abc import Iterator, Mapping
from typing import Any

from ros_rl.core.frames import Frame
from ros_rl.core.settings import Settings
from ros_rl.learning.seeds import split_seed
from ros_rl.sim.devices import simulated_cell
from ros_rl.sim.world import World
from ros_rl.tasks import make_task

TEST_SEED = 1000  # Of the reported figures. Nothing may be fitted, selected or stopped on it.
TEST_ENV_SEED = split_seed(
    TEST_SEED, training=False
)  # For code that takes a raw scene seed: those of evaluation are odd.
VALIDATION_SEED = 3000  # For choosing thresholds and stopping points.
TEST_TRIALS = 100
BASELINE_FRACTION = 0.3  # A baseline that enters no check gets this fraction of the trials.

Overrides = Mapping[str, object]  # Values of settings, by dotted name.
# What `ros-rl bench --json` prints: "checks" (figures with a target), "details" and, where a benchmark has them,
# "measurements" (figures without a target) and "ratio" (the speed-up over its baseline).
Report = dict[str, Any]


def measurement(name: str, value: float) -> dict[str, Any]:
    """Return an entry of a report's "measurements"."""
    return {"name": name, "value": round(float(value), 4)}


def at_least(name: str, value: float, target: float) -> dict[str, Any]:
    """Return an entry of a report's "checks" that is met if the value is the target or more."""
    return measurement(name, value) | {"target": target, "met": bool(value >= target)}


def at_most(name: str, value: float, target: float) -> dict[str, Any]:
    """Return an entry of a report's "checks" that is met if the value is the target or less."""
    return measurement(name, value) | {"target": target, "met": bool(value <= target)}


def fresh_frames(settings: Settings, scenes: int = 10, per_scene: int = 10) -> Iterator[Frame]:
    """Yield camera frames of the task's first scenes. Each has noise of its own, so no cache can have seen it."""
    cell = simulated_cell(World(settings))
    for seed in range(scenes):
        cell.reset(make_task(settings).request(seed, seed))
        for _ in range(per_scene):
            yield cell.camera.capture()
