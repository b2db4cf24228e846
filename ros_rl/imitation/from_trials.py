"""From trials in runs and bags to a policy that imitates them."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

from ros_rl.affordance.loading import checkpoint_named
from ros_rl.core.actions import Primitive
from ros_rl.core.errors import RosRlError
from ros_rl.core.learning_settings import BUILDING, SHOWN
from ros_rl.core.protocols import ProgressCallback
from ros_rl.core.records import Transition
from ros_rl.core.settings import Settings
from ros_rl.imitation.examples import Examples, is_exemplary
from ros_rl.store.sources import Source, opened_sources, trials_of
from ros_rl.tasks import make_task

_USUAL_TRIALS = 2


def examples_from(
    paths: Sequence[Path],
    numbers: Sequence[int],
    policies: Sequence[str],
    settings: Settings,
    on_progress: ProgressCallback,
) -> Examples:
    """Of the trials with those numbers; or with none, of the first two that did the task."""
    if not make_task(settings).places:
        raise RosRlError(f"The task '{settings.task.name}' places nothing, and cannot be imitated. Train it instead.")
    names = policies or [f"bundled:{task}" for task in BUILDING if task != settings.task.name]
    checkpoints = [checkpoint_named(name, settings) for name in names]
    with opened_sources(paths, settings.updated({"source.rescore": True}), on_progress) as sources:
        if numbers:
            trials = [trial for trial in trials_of(sources) if trial[0].intent.trial in numbers]
        else:
            trials = list(itertools.islice(_finished(sources, settings), _USUAL_TRIALS))
    if missing := sorted(set(numbers) - {trial[0].intent.trial for trial in trials}):
        raise RosRlError(f"There is no trial {missing[0]} with an action. `ros-rl report` lists those that there are.")
    if not trials:
        raise RosRlError(
            f"No trial there finishes the task '{settings.task.name}'. Check --task, or name some with --show."
        )
    on_progress(f"imitating trial {', '.join(str(trial[0].intent.trial) for trial in trials)}")
    return Examples.of(trials, checkpoints, settings)


def _finished(sources: Sequence[Source], settings: Settings) -> Iterator[list[Transition]]:
    for trial in trials_of(sources):
        score, placed = trial[-1].result.score, trial[-1].intent.action.primitive == Primitive.PLACE
        if placed and is_exemplary(trial[-1]) if settings.task.name == SHOWN else score.finished and not score.setback:
            yield trial
