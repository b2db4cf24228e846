"""The learner on a GPU, in full and in mixed precision, beside the CPU: do they agree, and how long do they take?"""

import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ros_rl.affordance.grid import Grid
from ros_rl.affordance.learner import QLearner
from ros_rl.affordance.policy import q_function_of
from ros_rl.bench.common import at_most
from ros_rl.bench.synthetic_runs import SyntheticRunGenerator
from ros_rl.core.arrays import Array
from ros_rl.core.records import Transition
from ros_rl.core.settings import Settings
from ros_rl.store.run import Run
from ros_rl.tasks import make_task

_ACTIONS, _BATCHES = 30, (64, 1024)
_MAX_APART = {False: 0.02, True: 0.1}  # by mixed precision: as a share of how far learning has moved the values


def measure_device(on_progress: Callable[[str], None]) -> dict[str, Any]:
    """Each learns from the same actions, with the same draws. With no GPU, only mixed precision is compared."""
    with tempfile.TemporaryDirectory(prefix="ros_rl-device-") as folder:
        SyntheticRunGenerator(Path(folder), _ACTIONS)
        with Run(Path(folder)) as run:
            log = run.transitions(0, _ACTIONS)
    gpu = torch.cuda.is_available()
    checks, times_ms = [], {}
    for batch in _BATCHES:
        moved, times_ms[f"cpu, batch {batch}"] = learned(log, "cpu", False, batch)
        for device, mixed in [("cuda", False), ("cuda", True)] if gpu else [("cpu", True)]:
            name = f"{device}{' in mixed precision' * mixed}, batch {batch}"
            theirs, times_ms[name] = learned(log, device, mixed, batch)
            checks.append(
                at_most(f"{name}: how far its values are from the CPU's", apart(theirs, moved), _MAX_APART[mixed])
            )
            on_progress(f"{name}: {times_ms[name]} ms for an action")
    return {"checks": checks, "details": {"gpu": torch.cuda.get_device_name() if gpu else None, "action_ms": times_ms}}


def learned(log: Sequence[Transition], device: str, mixed: bool, batch: int) -> tuple[Array, float]:
    """From scratch: how its values of the first table have changed, and the median milliseconds for an action."""
    settings = Settings().updated(
        {"network.device": device, "learner.mixed_precision": mixed, "learner.batch_size": batch}
    )
    learner, times_s = QLearner(settings), []
    grid = Grid.of(log[0].intent.before.heightmap, make_task(settings))
    before = q_function_of(learner.average)(grid, grid.masks)
    for transition in log:
        began = time.perf_counter()
        learner.learn(transition)
        times_s.append(time.perf_counter() - began)
    return q_function_of(learner.average)(grid, grid.masks) - before, round(float(np.median(times_s)) * 1000, 1)


def apart(values: Array, reference: Array) -> float:
    return float(np.linalg.norm(values - reference) / np.linalg.norm(reference))
