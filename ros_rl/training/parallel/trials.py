"""Evaluating and training with trials that workers play. Only they need PyTorch."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from ros_rl.core.errors import RosRlError
from ros_rl.core.protocols import ProgressCallback
from ros_rl.core.records import Intent, Result, Trial
from ros_rl.core.settings import Settings
from ros_rl.store.checkpoint import Checkpoint
from ros_rl.store.run import ActionSummary
from ros_rl.store.run_writer import RunWriter
from ros_rl.training.evaluation import Evaluation, TrialMeasurements, summarize_evaluation, with_collision
from ros_rl.training.loop import evaluating
from ros_rl.training.parallel.bundle import WorkerBundle
from ros_rl.training.parallel.pool import Pool

if TYPE_CHECKING:
    from ros_rl.training.parallel.worker import SimulationWorker
    from ros_rl.training.trainer import Trainer

_AHEAD_PER_WORKER = 32  # in evaluation, so that one long trial leaves no worker idle

_kept: dict[
    str, "SimulationWorker"
] = {}  # in a worker, by parcel: the first frame of a new one costs a tenth of a trial


@dataclass(frozen=True)
class TrialResult:
    trial: Trial
    steps: list[ActionSummary]
    entries: list[Intent | Result | Trial]  # in training
    calibration: dict[str, Any]
    measured: TrialMeasurements


def check_separable(settings: Settings) -> None:
    if settings.reset.by != "service":
        raise RosRlError(
            f"With reset.by={settings.reset.by} each trial begins where the last one ended, so workers cannot share "
            "them. Leave out --workers and --ray, or that setting."
        )


def evaluate_on_workers(
    settings: Settings, after_trial: Callable[[Trial], None], on_progress: ProgressCallback
) -> Evaluation:
    """The figures are those of one process, since a trial depends on the seed and its number alone."""
    check_separable(settings := evaluating(settings))
    bundle, trials, steps, measured = (
        WorkerBundle.of(settings),
        list[Trial](),
        list[ActionSummary](),
        list[TrialMeasurements](),
    )
    jobs = (_job(bundle, number, None) for number in range(settings.run.trials))
    with Pool(settings.run, on_progress) as pool:
        for played in pool.in_order(jobs, _AHEAD_PER_WORKER * settings.run.workers):
            trials.append(played.trial)
            steps += played.steps
            measured.append(played.measured)
            after_trial(with_collision(played.trial, played.measured))
    return summarize_evaluation(settings.flat(), trials, steps, measured)


def learn_from_workers(
    settings: Settings, pool: Pool, run: RunWriter, trainer: "Trainer", after_trial: Callable[[Trial], None]
) -> None:
    """Trials are logged whole and in the order of their numbers, as if one cell had played them.

    The next is handed out just before one is learned from. So the workers play while the trainer learns, and which
    weights play which trial does not depend on who was quicker, or was lost.
    """
    limits, at = settings.run, run.position()
    bundle = WorkerBundle.of(settings.updated({"run.policy": "scratch", "network.imagenet": ""}))
    numbers: Iterator[int] = itertools.count(at.next_trial)
    if limits.trials:
        numbers = itertools.islice(numbers, max(limits.trials - at.finished_trials, 0))
    sequence, room = at.next_sequence, limits.actions - at.finished_actions
    for played in pool.in_order((_job(bundle, each, trainer.checkpoint()) for each in numbers), limits.workers):
        whole = not limits.actions or played.trial.actions <= room
        entries = played.entries if whole else played.entries[: 2 * room]  # an intent and a result for each action
        run.note("calibration", played.calibration)
        run.record_all(
            each if isinstance(each, Trial) else replace(each, sequence=sequence + each.sequence) for each in entries
        )
        trainer.catch_up()
        if whole:
            after_trial(played.trial)
        sequence, room = sequence + played.trial.actions, room - played.trial.actions
        if limits.actions and room <= 0:
            return


def _job(bundle: WorkerBundle, number: int, weights: Checkpoint | None) -> tuple[str, Callable[[], TrialResult]]:
    return f"trial {number}", partial(_play, bundle, number, weights)


def _play(bundle: WorkerBundle, number: int, weights: Checkpoint | None) -> TrialResult:
    from ros_rl.training.parallel.worker import SimulationWorker

    simulator = _kept.pop(bundle.id, None)  # and not put back after an error, which may leave the arm anywhere
    _kept.clear()
    if not simulator:
        with bundle.unpacked() as settings:
            simulator = SimulationWorker(settings, bundle.scenes)
    played = simulator.play(number, weights)
    _kept[bundle.id] = simulator
    return played
