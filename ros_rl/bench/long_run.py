"""A run of 100,000 actions: its size, how soon it opens, and the memory that training on it takes."""

import itertools
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ros_rl.bench.checks import at_most
from ros_rl.core.actions import Observation
from ros_rl.core.errors import RosRlError
from ros_rl.core.records import Intent, Result, Transition, Trial, Verdict
from ros_rl.core.settings import Settings
from ros_rl.sim.devices import simulated_cell
from ros_rl.sim.world import World
from ros_rl.store.run import Run
from ros_rl.store.run_writer import RunWriter
from ros_rl.training.in_process import train

_ACTIONS, _SIMULATED, _LEARNED_SHARE, _SHIFT = 100_000, 120, 0.01, 20


def measure_long_run(tell: Callable[[str], None], actions: int = _ACTIONS) -> dict[str, Any]:
    """Simulating so many would take hours, so a few trials are logged over and over, each time shifted anew.

    Training resumes a hundredth before the end: it fills its replay, then learns while old trials return from disk.
    """
    with tempfile.TemporaryDirectory(prefix="ros_rl-long-") as scratch:
        seed, folder = Path(scratch, "seed"), Path(scratch, "run")
        settings = Settings().updated({"run.folder": str(seed), "run.actions": min(_SIMULATED, actions // 4)})
        train(settings, simulated_cell(World(settings)))
        with Run(seed) as run:
            trials, weights = [run.trial_transitions(each.number) for each in run.trials()], run.latest_checkpoint()
        assert weights is not None
        with RunWriter(settings, "ros-rl bench long-run", folder) as writer:
            entries = _repeated(trials)
            while writer.transition_count < actions:
                writer.record_all(itertools.chain.from_iterable(itertools.islice(entries, max(actions // 600, 1))))
                tell(f"logged {writer.transition_count} actions")
            count = writer.transition_count
            writer.save(replace(weights, number=count - int(count * _LEARNED_SHARE)))
            distinct = writer.rows("SELECT count(*) FROM images")[0][0] / 2
        size = sum(path.stat().st_size for path in folder.rglob("*"))
        open_s, _ = _command("report", folder, "--json")
        train_s, train_mb = _command("train", "--out", folder, "--actions", count)
    checks = [
        at_most("seconds for `report --json`, from the process's start", open_s, 2.0),
        at_most("peak megabytes of `train`", train_mb, 2000),
        at_most("kilobytes on disk for each action", size / count / 1000, 60),
    ]
    return {"checks": checks, "details": {"actions": count, "heightmaps": distinct, "train_s": round(train_s)}}


def _repeated(trials: list[list[Transition]]) -> Iterator[list[Intent | Result | Trial]]:
    """A run stores equal images once. These are all different, as a camera's are."""
    shifts = np.random.default_rng(0).permutation(list(itertools.product(range(-_SHIFT, _SHIFT), repeat=2))).tolist()
    sequences = itertools.count()
    for number, (shift, trial) in enumerate(itertools.product(shifts, trials)):
        entries: list[Intent | Result | Trial] = []
        before = _shifted(trial[0].intent.before, shift)
        for transition, sequence in zip(trial, sequences, strict=False):
            action, after = transition.intent.action, _shifted(transition.result.after, shift)
            y_m, x_m = np.multiply(shift, before.heightmap.workspace.resolution_m).tolist()
            entries.append(
                Intent(sequence, number, before, replace(action, x_m=action.x_m + x_m, y_m=action.y_m + y_m))
            )
            entries.append(replace(transition.result, sequence=sequence, after=after))
            before = after
        yield [*entries, Trial(number, len(trial), "finished", Verdict(True))]


def _shifted(observation: Observation, cells: list[int]) -> Observation:
    heightmap = observation.heightmap
    height_m, color = (np.roll(layer, cells, (0, 1)) for layer in (heightmap.height_m, heightmap.color))
    return replace(observation, heightmap=replace(heightmap, height_m=height_m, color=color))


def _command(*words: object) -> tuple[float, float]:
    """Its seconds, and its peak resident megabytes."""
    began = time.monotonic()
    process = subprocess.Popen([sys.executable, "-m", "ros_rl", *map(str, words)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise RosRlError(f"`ros-rl {words[0]}` failed. Its message above says why.")
    return time.monotonic() - began, usage.ru_maxrss * 1024 / 1e6
