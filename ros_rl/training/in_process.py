"""Training and evaluation with all parts in one process, unless the settings ask for workers."""

import logging
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from ros_rl.affordance.learner import QLearner
from ros_rl.affordance.loading import load_policy, starting_checkpoint
from ros_rl.affordance.policy import AffordancePolicy
from ros_rl.cell.local import LocalCell
from ros_rl.core.errors import DisturbedError, MotionError, RosRlError
from ros_rl.core.protocols import Cell, Tell
from ros_rl.core.records import Intent, Position, Result, Transition, Trial
from ros_rl.core.settings import Settings
from ros_rl.store.checkpoint import Checkpoint
from ros_rl.store.run import DATABASE, POLICY, Run, Step
from ros_rl.store.run_writer import RunWriter
from ros_rl.store.sources import opened_sources, source_paths, take_over, trials_of
from ros_rl.training.evaluation import Evaluation, TrialMeasurements, summarize_evaluation, with_collision
from ros_rl.training.loop import TrialLoop, evaluating
from ros_rl.training.meter import Meter
from ros_rl.training.metrics import Summary, summarize
from ros_rl.training.parallel.pool import Pool
from ros_rl.training.parallel.trials import check_separable, evaluate_on_workers, learn_from_workers
from ros_rl.training.rewind import DivergedError, Rewind
from ros_rl.training.trainer import Trainer

_TELL_EVERY = 100

log = logging.getLogger(__name__)


def train(
    settings: Settings,
    cell: Cell | None,
    command: str = "",
    sources: Sequence[Path] = (),
    after_trial: Callable[[Trial], None] = lambda trial: None,
    tell: Tell = lambda news: None,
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
        others = stack.enter_context(opened_sources([*demonstrations, *paths], settings, tell))
        if demonstrations:
            settings = settings.updated({"learner.demonstrations": _count_shown(demonstrations, settings)})
        if not (Path(settings.run.folder).expanduser() / POLICY).exists():
            QLearner(settings, starting_checkpoint(settings))
        pool = None
        if acts and settings.run.on_workers:
            check_separable(settings)
            pool = stack.enter_context(Pool(settings.run, tell))
        run = stack.enter_context(RunWriter(settings, command))
        for other in others:
            take_over(run, other, tell)
        backlog = run.transition_count

        def publish(checkpoint: Checkpoint) -> None:
            policy.load(checkpoint)
            run.save(checkpoint)
            if checkpoint.number <= backlog and (checkpoint.number % _TELL_EVERY == 0 or checkpoint.number == backlog):
                tell(f"learned from {checkpoint.number} of {backlog} logged actions")

        latest, best, snapshot = run.latest_checkpoint(), run.best_checkpoint(), run.snapshot_bytes()
        trainer = Trainer(settings, latest, best, run.transitions, publish, command, snapshot, run.save_snapshot)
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
    cell: Cell,
    policy: AffordancePolicy,
    run: RunWriter,
    trainer: Trainer,
    after_trial: Callable[[Trial], None],
) -> None:
    def between_actions(position: Position) -> bool:
        policy.reseed(position.next_sequence)
        if isinstance(cell, LocalCell) and cell.calibration:
            run.note("calibration", cell.calibration)
        return False

    if settings.reset.by == "service":
        rewind = Rewind(run, policy)
        try:
            TrialLoop(settings, cell, rewind, rewind, trainer, between_actions, after_trial).run()
            return
        except (DivergedError, DisturbedError, MotionError):
            if not rewind.replaying:
                raise
            log.warning("The interrupted trial did not go again as it was logged, so a new one begins.")
    TrialLoop(settings, cell, policy, run, trainer, between_actions, after_trial).run()


def evaluate(settings: Settings, cell: Cell, after_trial: Callable[[Trial], None] = lambda trial: None) -> Evaluation:
    """Runs `run.trials` trials of `run.policy`, without exploring or writing anything. Only the mode `adapt` learns."""
    if settings.run.on_workers:
        return evaluate_on_workers(settings, after_trial, log.warning)
    settings = evaluating(settings)
    if isinstance(cell, LocalCell):  # it may have been made for training, in which it skips a check
        cell.settings = cell.settings.updated({"run.mode": settings.run.mode})
    tally, policy, adapting = Tally(), load_policy(settings), settings.run.mode == "adapt"
    trainer = Trainer(settings, None, None, tally.fetch, policy.load, "") if adapting else None

    meter, measured = Meter(cell, policy), list[TrialMeasurements]()

    def between_trials(trial: Trial) -> None:
        policy.reseed(trial.number + 1)  # as a worker does, so that no trial depends on the draws of another
        measured.append(meter.end_trial())
        after_trial(with_collision(trial, measured[-1]))

    policy.reseed(0)
    TrialLoop(settings, cell, meter, tally, trainer, after_trial=between_trials, survives_stops=True).run()
    return summarize_evaluation(settings.flat(), tally.trials, tally.steps, measured)


@dataclass
class Tally:
    """A recorder that keeps only what the figures need, and the newest transition."""

    trials: list[Trial] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)

    def position(self) -> Position:
        return Position()

    def fetch(self, cursor: int) -> list[Transition]:
        return [self._newest] if cursor < len(self.steps) else []

    def record(self, entry: Intent | Result | Trial) -> None:
        if isinstance(entry, Intent):
            self._intent = entry
        elif isinstance(entry, Result):
            intent, outcome = self._intent, entry.outcome
            self.steps.append(
                Step(intent.trial, intent.action.primitive, outcome.grasped, entry.score.succeeded, outcome.refusal)
            )
            self._newest = Transition(self._intent, entry)
        else:
            self.trials.append(entry)
