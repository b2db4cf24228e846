"""The grasps that `find_grasps` returns: how well their scores are calibrated, and how long finding them takes."""

import itertools
import time

import numpy as np

from ros_rl.affordance.loading import load_grasp_policy
from ros_rl.bench.common import TEST_SEED, Report, at_most, measurement
from ros_rl.core.arrays import Array
from ros_rl.core.errors import DisturbedError, MotionError
from ros_rl.core.protocols import ProgressCallback
from ros_rl.core.settings import Settings
from ros_rl.core.tote import STANDARD_HEIGHT_M
from ros_rl.execution.observation import observe
from ros_rl.learning.seeds import scene_seed
from ros_rl.sim.devices import simulated_cell
from ros_rl.sim.scenes import SimScene
from ros_rl.sim.world import World
from ros_rl.tasks import make_task

_TOP = 20  # The executed grasp is drawn from this many, so that low scores are tested too.
_GRASPS_PER_HEAP = 10
_BINS = 10


def measure_grasps(on_progress: ProgressCallback, count: int = 1000, seed: int = TEST_SEED) -> Report:
    """Execute grasps with the full arm in totes of generated objects. One succeeds if it delivers an object."""
    given = {"task.name": "clear", "sim.objects": "generated", "tote.height_m": STANDARD_HEIGHT_M, "run.mode": "eval"}
    settings, rng = Settings().updated(given), np.random.default_rng(seed)
    cell, policy = simulated_cell(World(settings)), load_grasp_policy(settings)
    assert isinstance(cell.scene, SimScene)
    outcomes: list[tuple[float, bool]] = []
    times_s = []
    for heap in itertools.takewhile(lambda _: len(outcomes) < count, itertools.count()):
        cell.reset(make_task(settings).request(scene_seed("eval", seed, heap), heap))
        for _ in range(min(_GRASPS_PER_HEAP, count - len(outcomes))):
            cell.scene.settle()
            frames, started_s = {"camera": cell.camera.capture()}, time.perf_counter()
            heightmap = observe(frames, settings).heightmap
            policy.grasps(heightmap, 5)
            times_s.append(time.perf_counter() - started_s)
            if not (grasps := policy.grasps(heightmap, _TOP)):
                break
            grasp, delivered = grasps[rng.integers(len(grasps))], cell.scene.delivered
            try:
                cell.executor.execute(grasp.action(heightmap), heightmap, drop_off=True)
            except (DisturbedError, MotionError):
                outcomes.append((grasp.score, False))
                break
            outcomes.append((grasp.score, bool(cell.scene.delivered - delivered)))
        on_progress(f"{len(outcomes)} of {count} grasps")
    scores, successes = np.transpose(outcomes)
    error, bins = calibration_error(scores, successes)
    constant = measurement("Brier score of the mean success rate", successes.var())
    return {
        "checks": [
            at_most("expected calibration error", error, 0.05),
            at_most("frame to five grasps, ms", 1000 * float(np.median(times_s)), 100),
        ],
        "measurements": [measurement("Brier score", np.square(scores - successes).mean()), constant],
        "details": {"bins": bins},
    }


def calibration_error(scores: Array, successes: Array) -> tuple[float, list[dict[str, float]]]:
    """Return the expected calibration error over ten bins of equal width, and each bin's figures."""
    indices = np.minimum((scores * _BINS).astype(int), _BINS - 1)
    bins = [
        {"grasps": int(inside.sum()), "score": float(scores[inside].mean()), "success": float(successes[inside].mean())}
        for inside in (indices == index for index in np.unique(indices))
    ]
    return sum(each["grasps"] * abs(each["score"] - each["success"]) for each in bins) / len(scores), bins
