"""The Q-learner on a GPU, in full and in mixed precision: whether it agrees with the CPU, and how long it takes."""

import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from ros_rl.affordance.grid import Grid
from ros_rl.affordance.learner import QLearner
from ros_rl.affordance.policy import q_function_of
from ros_rl.bench.common import Report, at_most
from ros_rl.bench.synthetic_runs import SyntheticRunGenerator
from ros_rl.core.arrays import Array
from ros_rl.core.protocols import ProgressCallback
from ros_rl.core.records import Transition
from ros_rl.core.settings import Settings
from ros_rl.store.run import Run
from ros_rl.tasks import make_task

_ACTIONS = 30
_BATCH_SIZES = (64, 1024)
_TOLERANCE = 0.02  # As a fraction of how far learning has moved the Q-values.
_MIXED_PRECISION_TOLERANCE = 0.1


def measure_device(on_progress: ProgressCallback) -> Report:
    """Learn from the same transitions with the same random draws on each device, and compare with the CPU.

    With no GPU, only mixed precision on the CPU is compared.
    """
    with tempfile.TemporaryDirectory(prefix="ros_rl-device-") as folder:
        SyntheticRunGenerator(Path(folder), _ACTIONS)
        with Run(Path(folder)) as run:
            transitions = run.transitions(0, _ACTIONS)
    has_gpu = torch.cuda.is_available()
    checks, times_ms = [], {}
    for batch_size in _BATCH_SIZES:
        reference, times_ms[f"cpu, batch {batch_size}"] = learn_on_device(transitions, "cpu", False, batch_size)
        for device, mixed_precision in [("cuda", False), ("cuda", True)] if has_gpu else [("cpu", True)]:
            variant = f"{device} in mixed precision" if mixed_precision else device
            name = f"{variant}, batch {batch_size}"
            change, times_ms[name] = learn_on_device(transitions, device, mixed_precision, batch_size)
            tolerance = _MIXED_PRECISION_TOLERANCE if mixed_precision else _TOLERANCE
            error = relative_error(change, reference)
            checks.append(at_most(f"{name}: how far its values are from the CPU's", error, tolerance))
            on_progress(f"{name}: {times_ms[name]} ms for an action")
    details = {"gpu": torch.cuda.get_device_name() if has_gpu else None, "action_ms": times_ms}
    return {"checks": checks, "details": details}


def learn_on_device(
    transitions: Sequence[Transition], device: str, mixed_precision: bool, batch_size: int
) -> tuple[Array, float]:
    """Learn from scratch. Return the change in the first heightmap's Q-values, and the median ms for an action."""
    settings = Settings().updated(
        {"network.device": device, "learner.mixed_precision": mixed_precision, "learner.batch_size": batch_size}
    )
    learner = QLearner(settings)
    grid = Grid.of(transitions[0].intent.before.heightmap, make_task(settings))
    before = q_function_of(learner.average)(grid, grid.masks)
    times_s = []
    for transition in transitions:
        began = time.perf_counter()
        learner.learn(transition)
        times_s.append(time.perf_counter() - began)
    after = q_function_of(learner.average)(grid, grid.masks)
    return after - before, round(float(np.median(times_s)) * 1000, 1)


def relative_error(values: Array, reference: Array) -> float:
    """Return the L2 distance between two arrays, over the reference's norm."""
    return float(np.linalg.norm(values - reference) / np.linalg.norm(reference))
