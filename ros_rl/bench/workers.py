"""How much faster two worker processes evaluate than one, and whether they give the same metrics."""

import json
import os
import subprocess
import sys
import time
from typing import Any

from ros_rl.bench.common import TEST_TRIALS, Report, at_least, at_most
from ros_rl.core.errors import RosRlError
from ros_rl.core.protocols import ProgressCallback

_TARGET_SPEED_UP = 1.7


def measure_workers(on_progress: ProgressCallback, trials: int = TEST_TRIALS) -> Report:
    """Time whole `ros-rl eval` commands on `stack`, from their start to their exit, as a user waits for them."""
    _evaluate(1, 2)  # So that neither pays for reading the libraries from the disk.
    times_s, metrics = [], []
    for workers in (1, 2):
        began = time.perf_counter()
        metrics.append(_evaluate(trials, workers))
        times_s.append(time.perf_counter() - began)
        on_progress(f"{trials} trials with --workers {workers}: {times_s[-1]:.1f} s")
    ratio = times_s[0] / times_s[1]
    differing = sum(metrics[0][name] != metrics[1][name] for name in metrics[0])
    return {
        "checks": [
            at_least("two workers: times as fast as one", ratio, _TARGET_SPEED_UP),
            at_most("metrics that differ between them", differing, 0),
        ],
        "ratio": round(ratio, 2),
        "details": {
            "one_worker_s": round(times_s[0], 1),
            "two_workers_s": round(times_s[1], 1),
            "cores": len(os.sched_getaffinity(0)),
            "figures": metrics[0],
        },
    }


def _evaluate(trials: int, workers: int) -> dict[str, Any]:
    arguments = f"eval --task stack --device cpu --trials {trials} --workers {workers} --json"
    command = [sys.executable, "-P", "-m", "ros_rl", *arguments.split()]
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    if process.returncode:
        raise RosRlError(f"`ros-rl {arguments}` ended with status {process.returncode}. Run it to see why.")
    return dict(json.loads(process.stdout))
