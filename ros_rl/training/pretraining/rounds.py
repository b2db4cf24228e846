"""The pretraining's rounds: label grasps that the latest network likes, then train on all labels so far."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch

from ros_rl.affordance.grasps.network import grasp_network
from ros_rl.core.files import write_atomically
from ros_rl.core.learning_settings import GRASP_NETWORK
from ros_rl.core.protocols import ProgressCallback
from ros_rl.core.settings import RunSettings, Settings
from ros_rl.store.checkpoint import Checkpoint
from ros_rl.training.parallel.pool import WorkerPool
from ros_rl.training.pretraining.fitting import fit, read_examples
from ros_rl.training.pretraining.labelling import label_heap, write_views

HEAPS_PER_FILE = 10
_VALIDATION_EVERY = 20  # One file in this many is held out.
_ROUNDS = ((1 / 3, 6), (1.0, 12))  # The fraction of all heaps that is labelled by each round's end, and its epochs.
_FILES_PER_REPORT = 10


def pretrain(
    folder: Path,
    heaps: int,
    workers: int,
    command: str,
    report: ProgressCallback,
    suction: bool = False,
    on_labelled: Callable[[int], object] = lambda heaps: None,
) -> Path:
    """Pretrain the grasp network, for jaws or for a suction cup, and return the path of its checkpoint.

    Each file of labels and each round's checkpoint is kept in `folder`, and a second call goes on from those.
    `on_labelled` is told how many heaps have been labelled.
    """
    files, weights = max(-(-heaps // HEAPS_PER_FILE), 2), None
    labels, network = ("suction-labels", "suction") if suction else ("labels", "grasp")
    for fraction, epochs in _ROUNDS:
        paths = [folder / f"{labels}-{number:05d}.npz" for number in range(max(round(fraction * files), 2))]
        if missing := [path for path in paths if not path.exists()]:
            jobs = [(path.name, partial(label_file, path, weights, suction)) for path in missing]
            with WorkerPool(RunSettings(workers=workers), report) as pool:
                for done, _ in enumerate(pool.in_order(jobs, 2 * workers), 1):
                    on_labelled(labelled := (len(paths) - len(missing) + done) * HEAPS_PER_FILE)
                    if done % _FILES_PER_REPORT == 0:
                        report(f"labelled {labelled} of {heaps} heaps")
        earlier, weights = weights, folder / f"{network}-{len(paths) * HEAPS_PER_FILE}-{epochs}.safetensors"
        if not weights.exists():
            write_atomically(weights, train_round(paths, earlier, epochs, command, report, suction).to_bytes())
    assert weights is not None
    return weights


def label_file(path: Path, weights: Path | None, suction: bool = False) -> None:
    """Label the heaps that the number in a file's name stands for, and write that file."""
    torch.set_num_threads(1)
    network = grasp_network(0, Checkpoint.read(weights)) if weights else None
    first = int(path.stem.rpartition("-")[2]) * HEAPS_PER_FILE
    write_views(
        path, [view for number in range(first, first + HEAPS_PER_FILE) for view in label_heap(number, network, suction)]
    )


def train_round(
    paths: list[Path], start: Path | None, epochs: int, command: str, report: ProgressCallback, suction: bool = False
) -> Checkpoint:
    """Train on the labels in these files, from an earlier round's weights or from random ones."""
    held_out = paths[::_VALIDATION_EVERY]
    training = read_examples([path for path in paths if path not in held_out])
    network = grasp_network(0, Checkpoint.read(start) if start else None)
    loss = fit(network, training, read_examples(held_out), epochs, report)
    settings = Settings().updated({"task.name": "clear", "network.name": GRASP_NETWORK})
    settings = settings.updated({"gripper.model": "suction"} if suction else {})
    origin = GRASP_NETWORK, "clear", settings.workspace.resolution_m
    return Checkpoint(network.tensors(), *origin, 0, len(training.labels), command, settings.flat(), loss=loss)
