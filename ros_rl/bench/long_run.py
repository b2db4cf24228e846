"""A run of 100,000 actions: its size on disk, how soon it opens, and the memory that training on it takes."""

import tempfile
from pathlib import Path

from ros_rl.bench.common import Report, at_most
from ros_rl.bench.processes import timed_command
from ros_rl.bench.synthetic_runs import SyntheticRunGenerator
from ros_rl.core.protocols import ProgressCallback
from ros_rl.store.run import Run

_ACTIONS = 100_000
_SIMULATED_ACTIONS = 120  # The rest are shifted copies.
_UNLEARNED_FRACTION = 0.01


def measure_long_run(on_progress: ProgressCallback, actions: int = _ACTIONS) -> Report:
    """Write a synthetic run, report on it, and resume its training a hundredth before the end.

    Training fills its replay buffer, and then learns while it samples old trials from the disk.
    """
    with tempfile.TemporaryDirectory(prefix="ros_rl-long-") as scratch:
        generator = SyntheticRunGenerator(Path(scratch, "simulated"), min(_SIMULATED_ACTIONS, actions // 4))
        folder = Path(scratch, "run")
        count = generator.write_run(folder, actions, _UNLEARNED_FRACTION, on_progress)
        with Run(folder) as run:
            heightmaps = run.rows("SELECT count(*) FROM images")[0][0] / 2  # Each has heights and colours.
        size_bytes = sum(path.stat().st_size for path in folder.rglob("*"))
        report_s, _ = timed_command("report", folder, "--json")
        train_s, train_mb = timed_command("train", "--out", folder, "--actions", count)
    checks = [
        at_most("seconds for `report --json`, from the process's start", report_s, 2.0),
        at_most("peak megabytes of `train`", train_mb, 2000),
        at_most("kilobytes on disk for each action", size_bytes / count / 1000, 60),
    ]
    return {"checks": checks, "details": {"actions": count, "heightmaps": heightmaps, "train_s": round(train_s)}}
