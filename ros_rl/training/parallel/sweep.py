"""Hyperparameter sweeps: training and evaluating each combination of seeds and settings in its own run folder."""

import itertools
import json
import math
import re
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

from ros_rl.affordance.loading import starting_checkpoint
from ros_rl.core.errors import CancelledError, RosRlError
from ros_rl.core.files import read_bytes, read_text, write_atomically
from ros_rl.core.protocols import ProgressCallback
from ros_rl.core.settings import Settings
from ros_rl.core.settings_base import SettingValue
from ros_rl.sim.devices import simulated_cell
from ros_rl.sim.scene_files import SceneFile
from ros_rl.sim.world import World
from ros_rl.store.run import DATABASE, Run
from ros_rl.tasks import make_task
from ros_rl.training.in_process import evaluate, train
from ros_rl.training.parallel.bundle import WorkerBundle
from ros_rl.training.parallel.pool import WorkerPool

MAX_RUNS = 1000
_ACTIONS_PER_TRIAL = 30
_TYPICAL_SPEED_UP = 10  # A whole run may take a tenth of what its trials would be allowed one by one.
_RECORD_FILE = "sweep.json"  # In each run's folder: its settings and, once it is evaluated, its metrics.
_FORMAT_VERSION = 1
_MAX_NAME_CHARACTERS = 200
_MAX_FILE_BYTES = 4 * 10**9
_SET_BY_SWEEP = ("run.seed", "run.folder", "run.mode", "run.trials", "run.workers", "run.ray")
_MAY_CHANGE_ON_RESUME = (*_SET_BY_SWEEP[1:], "run.actions", "run.reserve_mb", "network.device")

Metrics = dict[str, Any]
Files = dict[str, bytes]  # Keyed by the path within a run's folder.


@dataclass(frozen=True)
class _SweepJob:
    """One run of a sweep: the varied values, its training settings, and what its evaluation changes in them."""

    varied: dict[str, SettingValue]
    settings: Settings
    eval_changes: dict[str, SettingValue]

    @property
    def folder(self) -> Path:
        return Path(self.settings.run.folder)

    @property
    def conditions(self) -> dict[str, SettingValue]:
        """Return the conditions under which stored metrics must have been measured to be reused."""
        return {"run.actions": self.settings.run.actions, **self.eval_changes}


def sweep(
    settings: Settings,
    seeds: Sequence[str],
    vary: Mapping[str, Sequence[str]],
    command: str,
    on_progress: ProgressCallback,
) -> list[dict[str, Any]]:
    """Train and evaluate every combination, skipping those that are already done.

    Args:
        settings: The base settings. Runs go into subfolders of `run.folder`, and all are evaluated on the scenes of
            `run.seed`.
        seeds: The training seeds, as typed.
        vary: By setting name, the values to try, as typed.
        command: The command line, which is stored with each run.
        on_progress: Called with progress messages.

    Returns:
        One row for each run: its `folder`, `seed` and varied `settings`, and either its metrics or its `error`.
    """
    jobs = _plan_jobs(settings, seeds, vary)
    metrics = [_stored_metrics(job) for job in jobs]
    pending = {index: job for index, job in enumerate(jobs) if metrics[index] is None}
    for job in pending.values():  # Validate every run now, so that a mistake in the last does not cost hours.
        make_task(job.settings)
        simulated_cell(World(job.settings))
        starting_checkpoint(job.settings)
    if pending:
        with WorkerPool(settings.run, on_progress) as pool:
            on_progress(f"{len(pending)} of {len(jobs)} runs are still to do.")
            futures = {
                index: pool.submit(partial(_run_job, pool, job, command, on_progress)) for index, job in pending.items()
            }
            metrics = [futures[index].result() if index in futures else each for index, each in enumerate(metrics)]
    return [
        {
            "folder": str(job.folder),
            "seed": job.settings.run.seed,
            "settings": job.varied,
            **(each or {}),
        }
        for job, each in zip(jobs, metrics, strict=True)
    ]


def _plan_jobs(settings: Settings, seeds: Sequence[str], vary: Mapping[str, Sequence[str]]) -> list[_SweepJob]:
    if reserved := [name for name in vary if name in _SET_BY_SWEEP]:
        raise RosRlError(f"A sweep cannot vary {reserved[0]}, which it sets itself. Seeds go in --seeds.")
    if (count := len(seeds) * math.prod(map(len, vary.values()))) > MAX_RUNS:
        raise RosRlError(f"That sweep has {count} runs, and the limit is {MAX_RUNS}. Vary less.")
    root = Path(settings.run.folder).expanduser()
    jobs = dict[str, _SweepJob]()
    eval_changes: dict[str, SettingValue] = {"run.seed": settings.run.seed, "run.trials": settings.run.trials}
    for *values, seed in itertools.product(*vary.values(), seeds):
        run_settings = settings.updated({**dict(zip(vary, values, strict=True)), "run.seed": seed})
        if run_settings.agent.env or run_settings.source.paths:
            raise RosRlError("A sweep trains in the simulator alone. Leave out agent.env and source.paths.")
        if not (run_settings.run.actions and settings.run.trials):
            raise RosRlError("A sweep needs actions to train for and trials to measure. Ask for 1 or more of each.")
        varied = {name: run_settings.flat()[name] for name in vary}
        parts = [*(f"{name}={value}" for name, value in varied.items()), f"seed={run_settings.run.seed}"]
        name = re.sub(r"[^\w.,=+-]", "_", ",".join(parts), flags=re.ASCII)
        if name in jobs or len(name) > _MAX_NAME_CHARACTERS:
            raise RosRlError(
                f"Each run needs a folder of its own, named in at most {_MAX_NAME_CHARACTERS} characters, and "
                f"'{name}' is taken or too long. Give each seed and value once, and keep the values short."
            )
        changes = {"run.folder": str(root / name), "run.mode": "train", "run.trials": 0}
        jobs[name] = _SweepJob(varied, run_settings.updated(changes), eval_changes)
    return list(jobs.values())


def _stored_metrics(job: _SweepJob) -> Metrics | None:
    """Return the run's reusable metrics, or None. Refuse a folder with a different run, which training would resume."""
    path = job.folder / _RECORD_FILE
    remedy = "Repeat the sweep as it was begun, or give another --out."
    if not (job.folder / DATABASE).exists():
        return None
    try:
        record = json.loads(read_text(path, "sweep's record"))
        if record["format"] != _FORMAT_VERSION:
            raise RosRlError(f"'{path}' has format version {record['format']}. Upgrade ros_rl to read it.")
        stored = dict(record["settings"])
        measured = record["measured"]
        metrics = record["figures"]
    except (KeyError, TypeError, ValueError):
        raise RosRlError(f"'{path}' is cut off or damaged. Delete its folder, and that run begins anew.") from None
    for name, value in job.settings.flat().items():
        if name not in _MAY_CHANGE_ON_RESUME and stored.get(name, value) != value:
            raise RosRlError(f"The run '{job.folder}' has {name} {stored[name]}, not {value}. {remedy}")
    with Run(job.folder) as run:
        if (actions := run.position().finished_actions) > job.settings.run.actions:
            raise RosRlError(f"The run '{job.folder}' has {actions} actions already, over --actions. {remedy}")
    return dict(metrics) if measured == job.conditions else None


def _write_record(job: _SweepJob, metrics: Metrics | None) -> None:
    record = {
        "format": _FORMAT_VERSION,
        "settings": job.settings.flat(),
        "measured": metrics and job.conditions,
        "figures": metrics,
    }
    write_atomically(job.folder / _RECORD_FILE, json.dumps(record).encode())


def _run_job(pool: WorkerPool, job: _SweepJob, command: str, on_progress: ProgressCallback) -> Metrics:
    """Train and evaluate one run. A failure is returned as its `error`, so that the other runs continue."""
    name = job.folder.name
    folder = job.folder
    trials = (
        1
        + (job.settings.run.actions / _ACTIONS_PER_TRIAL + job.settings.updated(job.eval_changes).run.trials)
        / _TYPICAL_SPEED_UP
    )
    try:
        on_progress(f"{name}: begun")
        _write_record(job, None)
        if job.settings.run.ray:
            work = partial(
                _train_and_evaluate_remotely,
                WorkerBundle.of(job.settings),
                job.eval_changes,
                command,
                _read_run_files(folder),
            )
            metrics, files = pool.call(name, work, trials)
            _write_run_files(files, folder)
        else:
            metrics = pool.call(
                name, partial(_train_and_evaluate, job.settings, job.eval_changes, command, folder), trials
            )
        _write_record(job, metrics)
    except CancelledError:
        raise
    except RosRlError as error:
        on_progress(f"{name}: {error}")
        return {"error": str(error)}
    on_progress(f"{name}: completion {metrics['completion']:.0%}, efficiency {metrics['efficiency']:.0%}")
    return metrics


def _train_and_evaluate(
    settings: Settings,
    eval_changes: Mapping[str, SettingValue],
    command: str,
    folder: Path,
    scenes: list[SceneFile] | None = None,
) -> Metrics:
    settings = settings.updated({"run.folder": str(folder), "run.workers": 1})
    train(settings, simulated_cell(World(settings), scenes), command)
    settings = settings.updated({**eval_changes, "run.mode": "eval", "run.policy": str(folder)})
    return asdict(evaluate(settings, simulated_cell(World(settings), scenes)))


def _train_and_evaluate_remotely(
    bundle: WorkerBundle, eval_changes: Mapping[str, SettingValue], command: str, files: Files
) -> tuple[Metrics, Files]:
    """Train and evaluate on a machine that may not see the sweep's folder: the run's files are sent there and back."""
    with tempfile.TemporaryDirectory(prefix="ros_rl-") as name, bundle.unpacked() as settings:
        folder = Path(name)
        _write_run_files(files, folder)
        return _train_and_evaluate(settings, eval_changes, command, folder, bundle.scenes), _read_run_files(folder)


def _read_run_files(folder: Path) -> Files:
    """Read a run's files, the log first: a run can resume with weights that lag its log, but not the reverse."""
    paths = [*sorted(folder.glob(f"{DATABASE}*")), *folder.rglob("*.safetensors")]
    return {str(path.relative_to(folder)): read_bytes(path, "run's file", _MAX_FILE_BYTES) for path in paths}


def _write_run_files(files: Files, folder: Path) -> None:
    for stale in folder.glob(f"{DATABASE}-*"):  # The write-ahead log of the database that is about to be replaced.
        stale.unlink()
    for name, data in files.items():
        write_atomically(folder / name, data)
