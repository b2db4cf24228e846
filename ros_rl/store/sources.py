"""Bags and other runs as something to learn from."""

import hashlib
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from ros_rl.conversions.topics import ENTRIES
from ros_rl.core.errors import RosRlError
from ros_rl.core.files import home_expanded
from ros_rl.core.protocols import ProgressCallback
from ros_rl.core.records import Correction, Entry, Intent, Transition
from ros_rl.core.settings import Settings
from ros_rl.core.settings_base import Value
from ros_rl.core.settings_file import parse_assignments
from ros_rl.store.bags.entries import read_entries, recorded_settings
from ros_rl.store.bags.reader import Bag, bag_files
from ros_rl.store.bags.recovery import ActionRecovery
from ros_rl.store.run import DATABASE, Run
from ros_rl.store.run_writer import RunWriter
from ros_rl.tasks import Task, make_task

SourceRecord = tuple[str, Transition | Correction]  # with the cell that it is filed under
_SILENCE = 200  # other cells' actions, after which a cell's trial is taken to be over
_SCORING = ("task.name", "task.blocks", "task.colors", "task.reward", "task.push_reward")


@dataclass(frozen=True)
class Source:
    path: Path
    fingerprint: str  # changes when it grows
    lessons: Callable[[], Iterator[SourceRecord]]
    run: str = ""  # the id of a run folder


def source_paths(settings: Settings) -> list[Path]:
    return [Path(line).expanduser() for line in settings.source.paths.splitlines() if line]


def open_bag(path: Path, settings: Settings, on_progress: ProgressCallback) -> Bag:
    return Bag(home_expanded(path), parse_assignments(settings.source.remap.split(), ":="), on_progress)


@contextmanager
def opened_sources(paths: Sequence[Path], settings: Settings, on_progress: ProgressCallback) -> Iterator[list[Source]]:
    """Whatever can be told from their topics and settings is refused here, before any is read."""
    with ExitStack() as stack:
        yield [_source(each, settings, on_progress, stack) for path in paths for each in expanded(home_expanded(path))]


def take_over(run: RunWriter, source: Source, on_progress: ProgressCallback) -> None:
    """Copies its transitions into the run. One that is there already, from this source or another, is not doubled."""
    if source.run == run.id:
        raise RosRlError(f"'{source.path}' is this run itself. Resume it without --from.")
    if any(note["fingerprint"] == source.fingerprint for note in run.notes("source")):
        return
    count, own = run.transition_count, f"from {run.id}"
    for cell, lesson in source.lessons():
        if cell == own:  # a bag of this very run
            continue
        if isinstance(lesson, Correction):
            run.correct(lesson.verdict, lesson.sequence, cell)
        else:
            run.take(lesson, cell)
    run.note("source", {"path": str(source.path), "fingerprint": source.fingerprint})
    on_progress(f"took {run.transition_count - count} new actions from '{source.path}'")


def trials_of(sources: Iterable[Source]) -> Iterator[list[Transition]]:
    """One at a time, each once. An action that an operator called anything but a success counts as discarded."""
    seen = set()
    for source in sources:
        for trial in _gathered(source.lessons()):
            if (trial.cell, trial.number) not in seen:
                seen.add((trial.cell, trial.number))
                yield list(trial.steps.values())


@dataclass
class _Gathering:
    cell: str
    number: int
    steps: dict[int, Transition] = field(default_factory=dict)  # by sequence
    heard_at: int = 0


def _gathered(lessons: Iterable[SourceRecord]) -> Iterator[_Gathering]:
    """Trials in the order in which they began. A hub's cells take turns, so several may be under way."""
    begun, latest = deque[_Gathering](), dict[str, _Gathering]()
    for at, (cell, lesson) in enumerate(lessons):
        trial = latest.get(cell)
        if isinstance(lesson, Transition):
            if not trial or trial.number != lesson.intent.trial:
                trial = latest[cell] = _Gathering(cell, lesson.intent.trial)
                begun.append(trial)
            trial.steps[lesson.intent.sequence], trial.heard_at = lesson, at
        elif trial and (was := trial.steps.get(lesson.sequence)):
            right = lesson.verdict == "success"
            result = replace(was.result, score=replace(was.result.score, succeeded=right), discarded=not right)
            trial.steps[lesson.sequence] = replace(was, result=result)
        while begun and (begun[0] is not latest[begun[0].cell] or at > begun[0].heard_at + _SILENCE):
            yield begun.popleft()
    yield from begun


def expanded(path: Path) -> list[Path]:
    """A folder that is neither a run nor a bag stands for those in it."""

    def is_source(each: Path) -> bool:
        return (each / DATABASE).is_file() or (each.is_dir() and bool(bag_files(each)))

    if path.is_file() or is_source(path):
        return [path]
    if not (inside := sorted(filter(is_source, path.glob("*")))):
        raise RosRlError(f"'{path}' is not a run or a bag, and holds none. Check the path.")
    return inside


def _source(path: Path, settings: Settings, on_progress: ProgressCallback, stack: ExitStack) -> Source:
    if (path / DATABASE).is_file():
        run = stack.enter_context(Run(path))
        if settings.source.reproject:
            raise RosRlError(f"The run '{path}' holds no frames to project anew. Name its bags, or drop --reproject.")
        lessons = _checked(path, run.settings, settings, lambda: (entry for _, entry in run.entries()))
        corrected = [tuple(row) for row in run.rows("SELECT count(*), max(corrected_s) FROM corrections")]
        return Source(path, _fingerprint(run.id, run.transition_count, corrected), lessons, run.id)
    bag = stack.enter_context(open_bag(path, settings, on_progress))
    fingerprint = _fingerprint(bag.id, bag.size)
    if bag.find(ENTRIES):
        if settings.camera.pose and not settings.source.reproject:
            on_progress(f"'{path}' keeps its heightmaps. Give --reproject if camera.pose is to correct them.")
        projection = settings if settings.source.reproject else None
        lessons = _checked(path, recorded_settings(bag), settings, lambda: read_entries(bag, projection))
        return Source(path, fingerprint, lessons)
    recovery = ActionRecovery(bag, settings)
    lessons_of = ((f"from {bag.id}", each) for each in recovery.transitions())
    return Source(path, fingerprint, lambda: _usable(path, lessons_of, settings))


def _checked(
    path: Path, recorded: dict[str, Value], settings: Settings, entries: Callable[[], Iterable[Entry]]
) -> Callable[[], Iterator[SourceRecord]]:
    wanted, anew = settings.flat(), settings.source.rescore or settings.source.reproject
    for name in _SCORING:
        if not anew and recorded.get(name, wanted[name]) != wanted[name]:
            raise RosRlError(
                f"'{path}' has {name} {recorded[name]}, not {wanted[name]}. Give --rescore for new rewards."
            )
    resolution_m = recorded.get("workspace.resolution_m", settings.workspace.resolution_m)
    if not settings.source.reproject and resolution_m != settings.workspace.resolution_m:
        raise _other_resolution(path, float(resolution_m), settings)
    other_task = recorded.get("task.name", settings.task.name) != settings.task.name

    def lessons() -> Iterator[SourceRecord]:
        pairs = paired(entries(), str(recorded.get("run.cell", settings.run.cell)), other_task)
        return _usable(path, _rescored(pairs, settings) if anew else pairs, settings)

    return lessons


def paired(entries: Iterable[Entry], own_cell: str, other_task: bool) -> Iterator[SourceRecord]:
    """An interrupted action has no result, and so gives nothing. An operator's verdict holds for its own task."""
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


def _rescored(lessons: Iterable[SourceRecord], settings: Settings) -> Iterator[SourceRecord]:
    tasks, trials = defaultdict[str, Task](lambda: make_task(settings)), dict[str, int]()  # a hub's cells take turns
    for cell, lesson in lessons:
        if isinstance(lesson, Transition):
            intent, result, task = lesson.intent, lesson.result, tasks[cell]
            if trials.get(cell) != intent.trial:
                trials[cell] = intent.trial
                task.begin(intent.before.heightmap)
            score = task.score(intent.before.heightmap, intent.action, result.outcome, result.after.heightmap)
            lesson = Transition(intent, replace(result, score=score))
        yield cell, lesson


def _usable(path: Path, lessons: Iterable[SourceRecord], settings: Settings) -> Iterator[SourceRecord]:
    """Without what has no picture or is not this task's to do, and without corrections of what was not given."""
    task, given = make_task(settings.updated({"task.pushes": True})), set()
    for cell, lesson in lessons:
        if isinstance(lesson, Transition):
            before, action = lesson.intent.before, lesson.intent.action
            if (resolution_m := before.heightmap.workspace.resolution_m) != settings.workspace.resolution_m:
                raise _other_resolution(path, resolution_m, settings)
            blind = any(np.isnan(each.heightmap.height_m).all() for each in (before, lesson.result.after))
            sound = np.isfinite([action.x_m, action.y_m, action.z_m, action.yaw_rad, lesson.result.score.reward]).all()
            if blind or not sound or action.primitive not in task.primitives(before.holding):
                continue
            given.add((cell, lesson.intent.sequence))
        elif (cell, lesson.sequence) not in given:
            continue
        yield cell, lesson
    if not given and not path.parent.name == "bags":  # a recorder that was restarted may have left an empty one
        raise RosRlError(
            f"'{path}' holds no finished action with its pictures that '{settings.task.name}' can learn from. "
            "For a bag, `ros-rl bag inspect` says what it is good for."
        )


def _other_resolution(path: Path, resolution_m: float, settings: Settings) -> RosRlError:
    return RosRlError(
        f"'{path}' has workspace.resolution_m {resolution_m:g}, not {settings.workspace.resolution_m:g}. "
        "Train at its resolution, or give a bag's frames --reproject."
    )


def _fingerprint(*facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:32]
