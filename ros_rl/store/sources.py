"""Importing transitions from rosbags and from other runs, as `train --from` and `imitate` do."""

import hashlib
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from ros_rl.conversions.topics import ENTRIES_TOPIC
from ros_rl.core.errors import RosRlError
from ros_rl.core.files import expand_home
from ros_rl.core.protocols import ProgressCallback
from ros_rl.core.records import Correction, Entry, Intent, Transition
from ros_rl.core.settings import Settings
from ros_rl.core.settings_base import SettingValue
from ros_rl.core.settings_file import parse_assignments
from ros_rl.store.bags.entries import read_entries, recorded_settings
from ros_rl.store.bags.reader import Bag, bag_files
from ros_rl.store.bags.recovery import ActionRecovery
from ros_rl.store.run import DATABASE, Run
from ros_rl.store.run_writer import RunWriter
from ros_rl.tasks import Task, make_task

# A transition or a correction, after the workcell name under which the importing run stores it.
SourceRecord = tuple[str, Transition | Correction]
_TRIAL_TIMEOUT_RECORDS = 200  # After this many records of other workcells only, a trial is taken to be over.
_REWARD_SETTINGS = ("task.name", "task.blocks", "task.colors", "task.reward", "task.push_reward")


@dataclass(frozen=True)
class Source:
    """An open run or bag that transitions can be read from.

    Attributes:
        path: The run folder or the bag.
        fingerprint: Identifies the content, and changes when the source grows.
        records: Returns an iterator over its transitions and corrections.
        run: The id of a run folder; empty for a bag.
    """

    path: Path
    fingerprint: str
    records: Callable[[], Iterator[SourceRecord]]
    run: str = ""


def source_paths(settings: Settings) -> list[Path]:
    """Return the paths in the setting `source.paths`, which has one to a line."""
    return [Path(line).expanduser() for line in settings.source.paths.splitlines() if line]


def open_bag(path: Path, settings: Settings, on_progress: ProgressCallback) -> Bag:
    """Open a bag with the topic remappings of `source.remap`. Warnings about damage go to `on_progress`."""
    return Bag(expand_home(path), parse_assignments(settings.source.remap.split(), ":="), on_progress)


@contextmanager
def open_sources(paths: Sequence[Path], settings: Settings, on_progress: ProgressCallback) -> Iterator[list[Source]]:
    """Open runs, bags and folders of either, and close them on exit.

    A source whose topics or settings show that it is unusable is refused here, before any transition is read.
    """
    with ExitStack() as stack:
        yield [
            _open_source(each, settings, on_progress, stack)
            for path in paths
            for each in expand_source_path(expand_home(path))
        ]


def import_source(run: RunWriter, source: Source, on_progress: ProgressCallback) -> None:
    """Copy a source's transitions and corrections into the run, skipping any that it already has from any source."""
    if source.run == run.id:
        raise RosRlError(f"'{source.path}' is this run itself. Resume it without --from.")
    if any(note["fingerprint"] == source.fingerprint for note in run.notes("source")):
        return
    count_before, own_cell = run.transition_count, f"from {run.id}"
    for cell, record in source.records():
        if cell == own_cell:  # The source is a bag of this very run.
            continue
        if isinstance(record, Correction):
            run.correct(record.verdict, record.sequence, cell)
        else:
            run.import_transition(record, cell)
    run.note("source", {"path": str(source.path), "fingerprint": source.fingerprint})
    on_progress(f"took {run.transition_count - count_before} new actions from '{source.path}'")


def iter_trials(sources: Iterable[Source]) -> Iterator[list[Transition]]:
    """Yield each trial of the sources once, as its list of transitions.

    An action that an operator corrected to anything but a success is marked as discarded.
    """
    seen = set()
    for source in sources:
        for trial in _group_into_trials(source.records()):
            if (trial.cell, trial.number) not in seen:
                seen.add((trial.cell, trial.number))
                yield list(trial.steps.values())


@dataclass
class _PendingTrial:
    cell: str
    number: int
    steps: dict[int, Transition] = field(default_factory=dict)  # By sequence number.
    last_record_index: int = 0


def _group_into_trials(records: Iterable[SourceRecord]) -> Iterator[_PendingTrial]:
    """Yield trials in the order in which they began. Several workcells' records may be interleaved."""
    pending = deque[_PendingTrial]()
    latest = dict[str, _PendingTrial]()  # By workcell.
    for index, (cell, record) in enumerate(records):
        trial = latest.get(cell)
        if isinstance(record, Transition):
            if not trial or trial.number != record.intent.trial:
                trial = latest[cell] = _PendingTrial(cell, record.intent.trial)
                pending.append(trial)
            trial.steps[record.intent.sequence] = record
            trial.last_record_index = index
        elif trial and (original := trial.steps.get(record.sequence)):
            succeeded = record.verdict == "success"
            score = replace(original.result.score, succeeded=succeeded)
            result = replace(original.result, score=score, discarded=not succeeded)
            trial.steps[record.sequence] = replace(original, result=result)
        while pending and (
            pending[0] is not latest[pending[0].cell] or index > pending[0].last_record_index + _TRIAL_TIMEOUT_RECORDS
        ):
            yield pending.popleft()
    yield from pending


def expand_source_path(path: Path) -> list[Path]:
    """Return the path itself if it is a file, a run or a bag; otherwise the runs and bags directly inside it."""

    def is_source(each: Path) -> bool:
        return (each / DATABASE).is_file() or (each.is_dir() and bool(bag_files(each)))

    if path.is_file() or is_source(path):
        return [path]
    if not (inside := sorted(filter(is_source, path.glob("*")))):
        raise RosRlError(f"'{path}' is not a run or a bag, and holds none. Check the path.")
    return inside


def _open_source(path: Path, settings: Settings, on_progress: ProgressCallback, stack: ExitStack) -> Source:
    if (path / DATABASE).is_file():
        run = stack.enter_context(Run(path))
        if settings.source.reproject:
            raise RosRlError(f"The run '{path}' holds no frames to reproject. Name its bags, or drop --reproject.")
        records = _checked_reader(path, run.settings, settings, lambda: (entry for _, entry in run.entries()))
        corrected = [tuple(row) for row in run.rows("SELECT count(*), max(corrected_s) FROM corrections")]
        return Source(path, _fingerprint(run.id, run.transition_count, corrected), records, run.id)
    bag = stack.enter_context(open_bag(path, settings, on_progress))
    fingerprint = _fingerprint(bag.id, bag.size)
    if bag.find(ENTRIES_TOPIC):
        if settings.camera.pose and not settings.source.reproject:
            on_progress(f"'{path}' keeps its heightmaps. Give --reproject if camera.pose is to correct them.")
        projection = settings if settings.source.reproject else None
        records = _checked_reader(path, recorded_settings(bag), settings, lambda: read_entries(bag, projection))
        return Source(path, fingerprint, records)
    recovery = ActionRecovery(bag, settings)
    recovered = ((f"from {bag.id}", each) for each in recovery.transitions())
    return Source(path, fingerprint, lambda: _learnable(path, recovered, settings))


def _checked_reader(
    path: Path, recorded: dict[str, SettingValue], settings: Settings, entries: Callable[[], Iterable[Entry]]
) -> Callable[[], Iterator[SourceRecord]]:
    """Check a source's recorded settings against ours, and return a function that reads its records."""
    wanted = settings.flat()
    rescore = settings.source.rescore or settings.source.reproject
    for name in _REWARD_SETTINGS:
        if not rescore and recorded.get(name, wanted[name]) != wanted[name]:
            raise RosRlError(
                f"'{path}' has {name} {recorded[name]}, not {wanted[name]}. Give --rescore for new rewards, or "
                f"--set {name}={recorded[name]} to keep its own."
            )
    resolution_m = recorded.get("workspace.resolution_m", settings.workspace.resolution_m)
    if not settings.source.reproject and resolution_m != settings.workspace.resolution_m:
        raise _resolution_error(path, float(resolution_m), settings)
    other_task = recorded.get("task.name", settings.task.name) != settings.task.name

    def records() -> Iterator[SourceRecord]:
        pairs = pair_entries(entries(), str(recorded.get("run.cell", settings.run.cell)), other_task)
        return _learnable(path, _rescored(pairs, settings) if rescore else pairs, settings)

    return records


def pair_entries(entries: Iterable[Entry], own_cell: str, other_task: bool) -> Iterator[SourceRecord]:
    """Join a log's intents and results into transitions, and yield them with the corrections.

    An interrupted action has no result, and so yields nothing.

    Args:
        entries: The log, in order.
        own_cell: The `run.cell` of the run that wrote it. Its records are named `from RUN_ID`, and those of other
            workcells `from RUN_ID CELL`.
        other_task: Whether the log is of another task. Corrections to success or failure then do not apply.
    """
    intents: dict[str, Intent] = {}
    for entry in entries:
        cell = entry.cell
        if not cell.startswith("from "):
            cell = f"from {entry.run}" if cell == own_cell else f"from {entry.run} {cell}"
        if entry.intent:
            intents[cell] = entry.intent
        elif entry.result and cell in intents and intents[cell].sequence == entry.result.sequence:
            yield cell, Transition(intents.pop(cell), entry.result)
        elif entry.correction and (entry.correction.verdict == "discard" or not other_task):
            yield cell, entry.correction


def _rescored(records: Iterable[SourceRecord], settings: Settings) -> Iterator[SourceRecord]:
    # By workcell, since their records may be interleaved.
    tasks = defaultdict[str, Task](lambda: make_task(settings))
    trials = dict[str, int]()
    for cell, record in records:
        if isinstance(record, Transition):
            intent, result, task = record.intent, record.result, tasks[cell]
            if trials.get(cell) != intent.trial:
                trials[cell] = intent.trial
                task.begin(intent.before.heightmap)
            score = task.score(intent.before.heightmap, intent.action, result.outcome, result.after.heightmap)
            record = Transition(intent, replace(result, score=score))
        yield cell, record


def _learnable(path: Path, records: Iterable[SourceRecord], settings: Settings) -> Iterator[SourceRecord]:
    """Drop transitions that lack a heightmap, are not finite or do not suit the task, and their corrections."""
    task, yielded = make_task(settings.updated({"task.pushes": True})), set()
    for cell, record in records:
        if isinstance(record, Transition):
            before, action = record.intent.before, record.intent.action
            if (resolution_m := before.heightmap.workspace.resolution_m) != settings.workspace.resolution_m:
                raise _resolution_error(path, resolution_m, settings)
            unobserved = any(np.isnan(each.heightmap.height_m).all() for each in (before, record.result.after))
            numbers = [action.x_m, action.y_m, action.z_m, action.yaw_rad, record.result.score.reward]
            if unobserved or not np.isfinite(numbers).all() or action.primitive not in task.primitives(before.holding):
                continue
            yielded.add((cell, record.intent.sequence))
        elif (cell, record.sequence) not in yielded:
            continue
        yield cell, record
    if not yielded and path.parent.name != "bags":  # A restarted recorder may have left an empty bag in its run.
        raise RosRlError(
            f"'{path}' holds no finished action with its pictures that '{settings.task.name}' can learn from. "
            "For a bag, `ros-rl bag inspect` says what it is good for."
        )


def _resolution_error(path: Path, resolution_m: float, settings: Settings) -> RosRlError:
    return RosRlError(
        f"'{path}' has workspace.resolution_m {resolution_m:g}, not {settings.workspace.resolution_m:g}. "
        "Train at its resolution, or give a bag's frames --reproject."
    )


def _fingerprint(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]
