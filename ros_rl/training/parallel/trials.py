"""Evaluation and training with trials that run on workers. In evaluation, only the workers import PyTorch."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from functools import partial
from typing import TYPE_CHECKING

from ros_rl.core.action_summary import ActionSummary
from ros_rl.core.errors import RosRlError
from ros_rl.core.protocols import ProgressCallback
from ros_rl.core.records import Intent, Result, Trial
from ros_rl.core.settings import Settings
from ros_rl.store.checkpoint import Checkpoint
from ros_rl.store.run_writer import RunWriter
from ros_rl.training.evaluation import Evaluation, TrialMeasurements, summarize_evaluation, with_collision
from ros_rl.training.loop import check_not_idle, evaluation_settings
from ros_rl.training.parallel.bundle import TrialResult, WorkerBundle
from ros_rl.training.parallel.pool import WorkerPool
from ros_rl.training.session import evaluation_run

if TYPE_CHECKING:
    from ros_rl.training.trainer import Trainer

_EVAL_JOBS_PER_WORKER = 32  # Submitted ahead in evaluation, so that one long trial leaves no worker idle.


def check_trials_independent(settings: Settings) -> None:
    """Raise RosRlError if each trial begins where the last one ended, so that trials cannot run in parallel."""
    if settings.reset.by != "service":
        raise RosRlError(
            f"With reset.by={settings.reset.by} each trial begins where the last one ended, so workers cannot share "
            "them. Leave out --workers and --ray, or that setting."
        )


def evaluate_on_workers(
    settings: Settings, after_trial: Callable[[Trial], None], on_progress: ProgressCallback, command: str | None = None
) -> Evaluation:
    """Evaluate on workers. The metrics equal those of one process: a trial depends only on the seed and its number.

    With a `command`, the evaluation is kept as a new run in `run.folder`.
    """
    settings = evaluation_settings(settings)
    check_trials_independent(settings)
    bundle = replace(WorkerBundle.of(settings), wants_entries=command is not None)
    trials: list[Trial] = []
    steps: list[ActionSummary] = []
    measured: list[TrialMeasurements] = []
    jobs = (_job(bundle, number, None) for number in range(settings.run.trials))
    ahead = settings.run.workers * (_EVAL_JOBS_PER_WORKER if command is None else 2)  # A trial's log is large.
    with WorkerPool(settings.run, on_progress) as pool, evaluation_run(settings, command) as run:
        for result in pool.in_order(jobs, ahead):
            if run:
                run.record_all(_renumbered(result.entries, run.position().next_sequence))
            trials.append(result.trial)
            steps += result.steps
            measured.append(result.measured)
            after_trial(with_collision(result.trial, result.measured))
        evaluation = summarize_evaluation(settings.flat(), trials, steps, measured)
        if run:
            run.note("evaluation", asdict(evaluation))
    return evaluation


def learn_from_workers(
    settings: Settings, pool: WorkerPool, run: RunWriter, trainer: "Trainer", after_trial: Callable[[Trial], None]
) -> None:
    """Train on trials from workers, which are logged whole and in numerical order, as if from one workcell.

    The next trial is submitted just before a finished one is learned from. So the workers act while the trainer learns,
    and the weights that each trial uses do not depend on which worker was faster, or was lost.
    """
    limits, cursor = settings.run, run.position()
    architecture = trainer.checkpoint().network  # The trainer has confirmed it, if it is a class of the user's.
    start = {"run.policy": "scratch"} if not trainer.trains_user_policy else {"run.policy": architecture}
    bundle = WorkerBundle.of(settings.updated(start | {"network.imagenet": ""}))
    numbers: Iterator[int] = itertools.count(cursor.next_trial)
    if limits.trials:
        numbers = itertools.islice(numbers, max(limits.trials - cursor.finished_trials, 0))
    sequence, idle_trials = cursor.next_sequence, 0
    actions_left = limits.actions - cursor.finished_actions
    for result in pool.in_order((_job(bundle, each, trainer.checkpoint()) for each in numbers), limits.workers):
        fits = not limits.actions or result.trial.actions <= actions_left
        # Each action has two entries, its intent and its result.
        entries = result.entries if fits else result.entries[: 2 * actions_left]
        run.note("calibration", result.calibration)
        run.record_all(_renumbered(entries, sequence))
        trainer.catch_up()
        if fits:
            after_trial(result.trial)
        idle_trials = check_not_idle(idle_trials, result.trial, settings)
        sequence += result.trial.actions
        actions_left -= result.trial.actions
        if limits.actions and actions_left <= 0:
            return


def _renumbered(entries: list[Intent | Result | Trial], first: int) -> list[Intent | Result | Trial]:
    return [each if isinstance(each, Trial) else replace(each, sequence=first + each.sequence) for each in entries]


def _job(bundle: WorkerBundle, number: int, weights: Checkpoint | None) -> tuple[str, Callable[[], TrialResult]]:
    return f"trial {number}", partial(_run_trial, bundle, number, weights)


def _run_trial(bundle: WorkerBundle, number: int, weights: Checkpoint | None) -> TrialResult:
    # Imported here because this function runs in the worker, and the parent should not wait for PyTorch to load.
    from ros_rl.training.parallel.worker import run_trial

    return run_trial(bundle, number, weights)
