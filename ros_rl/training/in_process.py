"""Training and evaluation with all parts in one process, unless the settings ask for workers."""

import logging
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from ros_rl.affordance.learner import QLearner
from ros_rl.affordance.loading import load_policy, starting_checkpoint
from ros_rl.affordance.policy import AffordancePolicy
from ros_rl.core.errors import DisturbedError, MotionError, RosRlError
from ros_rl.core.protocols import ProgressCallback, Workcell
from ros_rl.core.records import RunCursor, Trial
from ros_rl.core.settings import Settings
from ros_rl.execution.local_workcell import LocalWorkcell
from ros_rl.store.checkpoint import Checkpoint
from ros_rl.store.run import DATABASE, POLICY, Run
from ros_rl.store.run_writer import RunWriter
from ros_rl.store.sources import opened_sources, source_paths, take_over, trials_of
from ros_rl.training.auto_reset import with_reset
from ros_rl.training.evaluation import Evaluation, TrialMeasurements, summarize_evaluation, with_collision
from ros_rl.training.loop import TrialLoop, evaluating
from ros_rl.training.measurement import TrialMeter
from ros_rl.training.memory_recorder import InMemoryRecorder
from ros_rl.training.metrics import Summary, summarize
from ros_rl.training.parallel.pool import Pool
from ros_rl.training.parallel.trials import check_separable, evaluate_on_workers, learn_from_workers
from ros_rl.training.session import TrainingSession
from ros_rl.training.supervisor import Supervisor
from ros_rl.training.trainer import Trainer
from ros_rl.training.trial_replay import DivergedError, TrialReplayer

_TELL_EVERY = 100

log = logging.getLogger(__name__)


def train(
    settings: Settings,
    cell: Workcell | None,
    command: str = "",
    sources: Sequence[Path] = (),
    after_trial: Callable[[Trial], None] = lambda trial: None,
    on_progress: ProgressCallback = lambda news: None,
    demonstrations: Sequence[Path] = (),
) -> Summary:
    """Begins or resumes the run in `run.folder`, having first learned from the bags and runs in `sources`.

    With no limit of actions or trials it only does that, and needs no cell. The successes in `demonstrations` come
    first, and are favoured. Workers act in simulators of their own, and not in `cell`.
    """
    settings = settings.updated({"run.mode": "train"})
    paths = [*sources, *source_paths(settings)]
    acts = bool(settings.run.actions or settings.run.trials)
    if not acts and not paths and not demonstrations:
        raise RosRlError("Training needs a number of actions to end at. Ask for 1 or more, or give --from.")
    with ExitStack() as stack:
        # A bad source or policy is refused before a folder is made for the run.
        others = stack.enter_context(opened_sources([*demonstrations, *paths], settings, on_progress))
        if demonstrations:
            settings = settings.updated({"learner.demonstrations": _count_shown(demonstrations, settings)})
        if not (Path(settings.run.folder).expanduser() / POLICY).exists():
            QLearner(settings, starting_checkpoint(settings))
        pool = None
        if acts and settings.run.on_workers:
            check_separable(settings)
            pool = stack.enter_context(Pool(settings.run, on_progress))
        run = stack.enter_context(TrainingSession(settings, command))
        for other in others:
            take_over(run, other, on_progress)
        backlog = run.transition_count

        def publish(checkpoint: Checkpoint) -> None:
            policy.load(checkpoint)
            run.save(checkpoint)
            if checkpoint.number <= backlog and (checkpoint.number % _TELL_EVERY == 0 or checkpoint.number == backlog):
                on_progress(f"learned from {checkpoint.number} of {backlog} logged actions")

        latest, best, snapshot = run.latest_checkpoint(), run.best_checkpoint(), run.stored_snapshot()
        trainer = Trainer(settings, latest, best, run.transitions, publish, command, snapshot, run.store_snapshot)
        stack.callback(trainer.close)
        policy = AffordancePolicy.from_checkpoint(settings, trainer.checkpoint())
        acts = acts and not 0 < settings.run.actions <= run.position().finished_actions
        if acts or trainer.learned < backlog:
            trainer.catch_up()
            if acts and pool:
                learn_from_workers(settings, pool, run, trainer, after_trial)
            elif acts and cell:
                _act_and_learn(settings, cell, policy, run, trainer, after_trial)
            trainer.save()
        return summarize(settings.flat(), run.trials(), run.steps(), len(run.interrupted()))


def _count_shown(paths: Sequence[Path], settings: Settings) -> int:
    folder = Path(settings.run.folder).expanduser()
    with opened_sources(paths, settings, lambda news: None) as sources:
        count = sum(map(len, trials_of(sources)))
    if (folder / DATABASE).exists():
        with Run(folder) as run:
            if run.transition_count and run.settings.get("learner.demonstrations") != count:
                raise RosRlError(f"The run '{folder}' was not begun with these --demos. Use --from, or a new folder.")
    return count


def _act_and_learn(
    settings: Settings,
    cell: Workcell,
    policy: AffordancePolicy,
    run: RunWriter,
    trainer: Trainer,
    after_trial: Callable[[Trial], None],
) -> None:
    supervisor = _TrainingSupervisor(cell, policy, run)
    if settings.reset.by == "service":
        replayer = TrialReplayer(run, policy)
        try:
            for trial in TrialLoop(settings, cell, replayer, replayer, trainer, supervisor).trials():
                after_trial(trial)
            return
        except (DivergedError, DisturbedError, MotionError):
            if not replayer.replaying:
                raise
            log.warning("The interrupted trial did not go again as it was logged, so a new one begins.")
    for trial in TrialLoop(settings, with_reset(cell, settings, supervisor), policy, run, trainer, supervisor).trials():
        after_trial(trial)


@dataclass
class _TrainingSupervisor(Supervisor):
    """Seeds each action by its number, so that a resumed run draws the same, and notes the cameras' calibration."""

    cell: Workcell
    policy: AffordancePolicy
    run: RunWriter

    def before_action(self, cursor: RunCursor) -> bool:
        self.policy.reseed(cursor.next_sequence)
        if isinstance(self.cell, LocalWorkcell) and self.cell.calibration:
            self.run.note("calibration", self.cell.calibration)
        return False


def evaluate(
    settings: Settings, cell: Workcell, after_trial: Callable[[Trial], None] = lambda trial: None
) -> Evaluation:
    """Runs `run.trials` trials of `run.policy`, without exploring or writing anything. Only the mode `adapt` learns."""
    if settings.run.on_workers:
        return evaluate_on_workers(settings, after_trial, log.warning)
    settings = evaluating(settings)
    if isinstance(cell, LocalWorkcell):  # it may have been made for training, in which it skips a check
        cell.settings = cell.settings.updated({"run.mode": settings.run.mode})
    tally, policy, adapting = InMemoryRecorder(), load_policy(settings), settings.run.mode == "adapt"
    trainer = Trainer(settings, None, None, tally.fetch, policy.load, "") if adapting else None

    meter, measured = TrialMeter(cell, policy), list[TrialMeasurements]()
    loop = TrialLoop(settings, with_reset(cell, settings, Supervisor()), meter, tally, trainer, survives_stops=True)
    policy.reseed(0)
    for trial in loop.trials():
        policy.reseed(trial.number + 1)  # As a worker does, so that no trial depends on the draws of another.
        measured.append(meter.end_trial())
        after_trial(with_collision(trial, measured[-1]))
    return summarize_evaluation(settings.flat(), tally.trials, tally.steps, measured)
