"""A run of 100,000 actions: its size, how soon it opens, and the memory that training on it takes."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ros_rl.bench.common import at_most
from ros_rl.bench.processes import timed_command
from ros_rl.bench.synthetic_runs import SyntheticRunGenerator
from ros_rl.store.run import Run

_ACTIONS, _SIMULATED, _UNLEARNED_SHARE = 100_000, 120, 0.01


def measure_long_run(on_progress: Callable[[str], None], actions: int = _ACTIONS) -> dict[str, Any]:
    """Training resumes a hundredth before the end: it fills its replay, then learns while old trials return."""
    with tempfile.TemporaryDirectory(prefix="ros_rl-long-") as scratch:
        seed, folder = SyntheticRunGenerator(Path(scratch, "seed"), min(_SIMULATED, actions // 4)), Path(scratch, "run")
        count = seed.grow(folder, actions, _UNLEARNED_SHARE, on_progress)
        with Run(folder) as run:
            distinct = run.rows("SELECT count(*) FROM images")[0][0] / 2
        size = sum(path.stat().st_size for path in folder.rglob("*"))
        open_s, _ = timed_command("report", folder, "--json")
        train_s, train_mb = timed_command("train", "--out", folder, "--actions", count)
    checks = [
        at_most("seconds for `report --json`, from the process's start", open_s, 2.0),
        at_most("peak megabytes of `train`", train_mb, 2000),
        at_most("kilobytes on disk for each action", size / count / 1000, 60),
    ]
    return {"checks": checks, "details": {"actions": count, "heightmaps": distinct, "train_s": round(train_s)}}
