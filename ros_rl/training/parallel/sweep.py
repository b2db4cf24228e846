"""Training and evaluating every combination of some seeds and settings, each in a run folder of its own."""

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
from ros_rl.core.settings_base import Value
from ros_rl.sim.devices import simulated_cell
from ros_rl.sim.scene_files import SceneFile
from ros_rl.sim.world import World
from ros_rl.store.run import DATABASE, Run
from ros_rl.tasks import make_task
from ros_rl.training.in_process import evaluate, train
from ros_rl.training.parallel.bundle import WorkerBundle
from ros_rl.training.parallel.pool import Pool

MAX_RUNS = 1000
_RECORD = "sweep.json"  # in each run's folder: its settings, and in the end its figures
_FORMAT_VERSION, _MAX_NAME_CHARACTERS, _MAX_FILE_BYTES = 1, 200, 4 * 10**9
_OWN = ("run.seed", "run.folder", "run.mode", "run.trials", "run.workers", "run.ray")
_FREE = (*_OWN[1:], "run.actions", "run.reserve_mb", "network.device")  # may change when a sweep is resumed

Figures = dict[str, Any]
Files = dict[str, bytes]  # by path within a run's folder


@dataclass(frozen=True)
class _Point:
    varied: dict[str, Value]
    settings: Settings  # of its training
    test: dict[str, Value]  # what its evaluation changes in them

    @property
    def folder(self) -> Path:
        return Path(self.settings.run.folder)

    @property
    def question(self) -> dict[str, Value]:
        """What stored figures must have been measured for."""
        return {"run.actions": self.settings.run.actions, **self.test}


def sweep(
    settings: Settings,
    seeds: Sequence[str],
    vary: Mapping[str, Sequence[str]],
    command: str,
    on_progress: ProgressCallback,
) -> list[dict[str, Any]]:
    """A row for each run, with its figures or its `error`. All are evaluated on the scenes of `run.seed`."""
    points = _points(settings, seeds, vary)
    figures = [_stored_figures(point) for point in points]
    due = {at: point for at, point in enumerate(points) if figures[at] is None}
    for point in due.values():  # a mistake in the last is told now, and not after hours
        make_task(point.settings)
        simulated_cell(World(point.settings))
        starting_checkpoint(point.settings)
    if due:
        with Pool(settings.run, on_progress) as pool:
            on_progress(f"{len(due)} of {len(points)} runs are still to do.")
            begun = {
                at: pool.begin(partial(_run_point, pool, point, command, on_progress)) for at, point in due.items()
            }
            figures = [begun[at].result() if at in begun else each for at, each in enumerate(figures)]
    return [
        {"folder": str(point.folder), "seed": point.settings.run.seed, "settings": point.varied, **(each or {})}
        for point, each in zip(points, figures, strict=True)
    ]


def _points(settings: Settings, seeds: Sequence[str], vary: Mapping[str, Sequence[str]]) -> list[_Point]:
    if own := [name for name in vary if name in _OWN]:
        raise RosRlError(f"A sweep cannot vary {own[0]}, which it sets itself. Seeds go in --seeds.")
    if (count := len(seeds) * math.prod(map(len, vary.values()))) > MAX_RUNS:
        raise RosRlError(f"That sweep has {count} runs, and the limit is {MAX_RUNS}. Vary less.")
    root, points = Path(settings.run.folder).expanduser(), dict[str, _Point]()
    test: dict[str, Value] = {"run.seed": settings.run.seed, "run.trials": settings.run.trials}
    for *values, seed in itertools.product(*vary.values(), seeds):
        own_settings = settings.updated({**dict(zip(vary, values, strict=True)), "run.seed": seed})
        if own_settings.agent.env or own_settings.source.paths:
            raise RosRlError("A sweep trains in the simulator alone. Leave out agent.env and source.paths.")
        if not (own_settings.run.actions and settings.run.trials):
            raise RosRlError("A sweep needs actions to train for and trials to measure. Ask for 1 or more of each.")
        varied = {name: own_settings.flat()[name] for name in vary}
        words = [*(f"{name}={value}" for name, value in varied.items()), f"seed={own_settings.run.seed}"]
        name = re.sub(r"[^\w.,=+-]", "_", ",".join(words), flags=re.ASCII)
        if name in points or len(name) > _MAX_NAME_CHARACTERS:
            raise RosRlError(
                f"Each run needs a folder of its own, named in at most {_MAX_NAME_CHARACTERS} characters, and "
                f"'{name}' is none. Give each seed and value once, and keep the values short."
            )
        changes = {"run.folder": str(root / name), "run.mode": "train", "run.trials": 0}
        points[name] = _Point(varied, own_settings.updated(changes), test)
    return list(points.values())


def _stored_figures(point: _Point) -> Figures | None:
    """Refuses a folder whose run is another, since training would go on in it and pass it off as this one."""
    path, remedy = point.folder / _RECORD, "Repeat the sweep as it was begun, or give another --out."
    if not (point.folder / DATABASE).exists():
        return None
    try:
        record = json.loads(read_text(path, "sweep's record"))
        if record["format"] != _FORMAT_VERSION:
            raise RosRlError(f"'{path}' has format version {record['format']}. Upgrade ros_rl to read it.")
        stored, measured, figures = dict(record["settings"]), record["measured"], record["figures"]
    except (KeyError, TypeError, ValueError):
        raise RosRlError(f"'{path}' is cut off or damaged. Delete its folder, and that run begins anew.") from None
    for name, value in point.settings.flat().items():
        if name not in _FREE and stored.get(name, value) != value:
            raise RosRlError(f"The run '{point.folder}' has {name} {stored[name]}, not {value}. {remedy}")
    with Run(point.folder) as run:
        if (actions := run.position().finished_actions) > point.settings.run.actions:
            raise RosRlError(f"The run '{point.folder}' has {actions} actions already, over --actions. {remedy}")
    return dict(figures) if measured == point.question else None


def _store(point: _Point, figures: Figures | None) -> None:
    record = {"format": _FORMAT_VERSION, "settings": point.settings.flat()}
    record |= {"measured": figures and point.question, "figures": figures}
    write_atomically(point.folder / _RECORD, json.dumps(record).encode())


def _run_point(pool: Pool, point: _Point, command: str, on_progress: ProgressCallback) -> Figures:
    """One run's failure is its row's, and the others go on."""
    name, folder = point.folder.name, point.folder
    try:
        on_progress(f"{name}: begun")
        _store(point, None)
        if point.settings.run.ray:
            work = partial(_away, WorkerBundle.of(point.settings), point.test, command, _files_of(folder))
            figures, files = pool.do(name, work)
            _put(files, folder)
        else:
            figures = pool.do(name, partial(_train_and_evaluate, point.settings, point.test, command, folder))
        _store(point, figures)
    except CancelledError:
        raise
    except RosRlError as error:
        on_progress(f"{name}: {error}")
        return {"error": str(error)}
    on_progress(f"{name}: completion {figures['completion']:.0%}, efficiency {figures['efficiency']:.0%}")
    return figures


def _train_and_evaluate(
    settings: Settings, test: Mapping[str, Value], command: str, folder: Path, scenes: list[SceneFile] | None = None
) -> Figures:
    settings = settings.updated({"run.folder": str(folder), "run.workers": 1})
    train(settings, simulated_cell(World(settings), scenes), command)
    settings = settings.updated({**test, "run.mode": "eval", "run.policy": str(folder)})
    return asdict(evaluate(settings, simulated_cell(World(settings), scenes)))


def _away(bundle: WorkerBundle, test: Mapping[str, Value], command: str, files: Files) -> tuple[Figures, Files]:
    """On a machine that may not see the sweep's folder, so the run travels there and back."""
    with tempfile.TemporaryDirectory(prefix="ros_rl-") as name, bundle.unpacked() as settings:
        _put(files, folder := Path(name))
        return _train_and_evaluate(settings, test, command, folder, bundle.scenes), _files_of(folder)


def _files_of(folder: Path) -> Files:
    """The log comes first: a run can be resumed with weights that lag behind it, and not the other way round."""
    paths = [*sorted(folder.glob(f"{DATABASE}*")), *folder.rglob("*.safetensors")]
    return {str(path.relative_to(folder)): read_bytes(path, "run's file", _MAX_FILE_BYTES) for path in paths}


def _put(files: Files, folder: Path) -> None:
    for stale in folder.glob(f"{DATABASE}-*"):  # the write-ahead log of the database that is about to be replaced
        stale.unlink()
    for name, data in files.items():
        write_atomically(folder / name, data)
