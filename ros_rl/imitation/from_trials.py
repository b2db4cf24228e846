"""Selects demonstrations from runs and bags, and embeds them for an imitation policy."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

from ros_rl.affordance.loading import checkpoint_named
from ros_rl.core.actions import Primitive
from ros_rl.core.errors import RosRlError
from ros_rl.core.learning_settings import BUILDING_TASKS, FREEFORM_TASK
from ros_rl.core.protocols import ProgressCallback
from ros_rl.core.records import Transition
from ros_rl.core.settings import Settings
from ros_rl.imitation.examples import EmbeddedDemonstrations, is_imitable
from ros_rl.store.sources import Source, iter_trials, open_sources
from ros_rl.tasks import make_task

_DEFAULT_TRIAL_COUNT = 2


def embed_demonstrations(
    paths: Sequence[Path],
    trial_numbers: Sequence[int],
    policies: Sequence[str],
    settings: Settings,
    on_progress: ProgressCallback,
) -> EmbeddedDemonstrations:
    """Read trials, score them again for the task of the settings, and embed their actions.

    Args:
        paths: Run folders and bags.
        trial_numbers: The trials to imitate. If empty, the first two that finish the task.
        policies: The policies that make the embeddings. If empty, the bundled ones of the other building tasks.
        settings: The task, and how to read bags.
        on_progress: Receives messages for the user.

    Raises:
        RosRlError: If the task has no place action, a named trial is missing, or no trial finishes the task.
    """
    if not make_task(settings).places:
        raise RosRlError(f"The task '{settings.task.name}' places nothing, and cannot be imitated. Train it instead.")
    names = policies or [f"bundled:{task}" for task in BUILDING_TASKS if task != settings.task.name]
    checkpoints = [checkpoint_named(name, settings) for name in names]
    with open_sources(paths, settings.updated({"source.rescore": True}), on_progress) as sources:
        if trial_numbers:
            trials = [trial for trial in iter_trials(sources) if trial[0].intent.trial in trial_numbers]
        else:
            trials = list(itertools.islice(_finished_trials(sources, settings), _DEFAULT_TRIAL_COUNT))
    if missing := sorted(set(trial_numbers) - {trial[0].intent.trial for trial in trials}):
        raise RosRlError(f"There is no trial {missing[0]} with an action. `ros-rl report` lists a run's trials.")
    if not trials:
        raise RosRlError(
            f"No trial there finishes the task '{settings.task.name}'. Check --task, or name trials with --show."
        )
    on_progress(f"imitating trial {', '.join(str(trial[0].intent.trial) for trial in trials)}")
    return EmbeddedDemonstrations.of(trials, checkpoints, settings)


def _finished_trials(sources: Sequence[Source], settings: Settings) -> Iterator[list[Transition]]:
    for trial in iter_trials(sources):
        last = trial[-1]
        if settings.task.name == FREEFORM_TASK:  # That task has no success detector, so any final place will do.
            finished = last.intent.action.primitive == Primitive.PLACE and is_imitable(last)
        else:
            finished = last.result.score.finished and not last.result.score.setback
        if finished:
            yield trial
