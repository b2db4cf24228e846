"""How much faster two workers evaluate than one."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

from ros_rl.bench.common import at_least, at_most
from ros_rl.core.errors import RosRlError

_TRIALS, _TARGET = 100, 1.7


def measure_workers(on_progress: Callable[[str], None], trials: int = _TRIALS) -> dict[str, Any]:
    """Whole `ros-rl eval` commands on `stack`, from their start to their exit, as a user waits for them."""
    _evaluate(1, 2)  # so that neither pays for reading the libraries from the disk
    times_s, figures = [], []
    for workers in (1, 2):
        began = time.perf_counter()
        figures.append(_evaluate(trials, workers))
        times_s.append(time.perf_counter() - began)
        on_progress(f"{trials} trials with --workers {workers}: {times_s[-1]:.1f} s")
    ratio, differing = times_s[0] / times_s[1], sum(figures[0][name] != figures[1][name] for name in figures[0])
    return {
        "checks": [
            at_least("two workers: times as fast as one", ratio, _TARGET),
            at_most("figures that differ between them", differing, 0),
        ],
        "ratio": round(ratio, 2),
        "details": {
            "one_worker_s": round(times_s[0], 1),
            "two_workers_s": round(times_s[1], 1),
            "cores": len(os.sched_getaffinity(0)),
            "figures": figures[0],
        },
    }


def _evaluate(trials: int, workers: int) -> dict[str, Any]:
    words = f"-P -m ros_rl eval --task stack --device cpu --trials {trials} --workers {workers} --json".split()
    done = subprocess.run([sys.executable, *words], capture_output=True, text=True, check=False)
    if done.returncode:
        raise RosRlError(f"`ros-rl {' '.join(words[3:])}` ended with status {done.returncode}. Run it to see why.")
    return dict(json.loads(done.stdout))
