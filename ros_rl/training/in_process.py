"""The `train` and `evaluate` entry points, which run everything in one process unless the settings ask for workers."""

import logging
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from pathlib import Path

from ros_rl.affordance.loading import AnyLearner, learner_of, load_policy, policy_of, starting_checkpoint
from ros_rl.affordance.policy import AffordancePolicy
from ros_rl.affordance.user_policy import Policy, UserPolicyAdapter, UserPolicyLearner
from ros_rl.core.errors import DisturbedError, MotionError, RosRlError
from ros_rl.core.protocols import ProgressCallback, Workcell
from ros_rl.core.records import RunCursor, Trial
from ros_rl.core.settings import Settings
from ros_rl.execution.local_workcell import LocalWorkcell
from ros_rl.store.checkpoint import Checkpoint
from ros_rl.store.run import DATABASE, POLICY, Run
from ros_rl.store.run_writer import RunWriter
from ros_rl.store.sources import import_source, iter_trials, open_sources, source_paths
from ros_rl.training.auto_reset import with_reset
from ros_rl.training.evaluation import Evaluation, TrialMeasurements, summarize_evaluation, with_collision
from ros_rl.training.loop import TrialLoop, evaluation_settings
from ros_rl.training.measurement import TrialMeter
from ros_rl.training.memory_recorder import InMemoryRecorder
from ros_rl.training.metrics import Summary, summarize
from ros_rl.training.parallel.pool import WorkerPool
from ros_rl.training.parallel.trials import check_trials_independent, evaluate_on_workers, learn_from_workers
from ros_rl.training.session import TrainingSession, evaluation_run
from ros_rl.training.supervisor import Supervisor
from ros_rl.training.trainer import Trainer
from ros_rl.training.trial_replay import DivergedError, TrialReplayer

_PROGRESS_EVERY_ACTIONS = 100

log = logging.getLogger(__name__)


def train(
    settings: Settings,
    cell: Workcell | None,
    command: str = "",
    sources: Sequence[Path] = (),
    after_trial: Callable[[Trial], None] = lambda trial: None,
    on_progress: ProgressCallback = lambda message: None,
    demonstrations: Sequence[Path] = (),
    policy: Policy | None = None,
) -> Summary:
    """Begin or resume the training run in `run.folder`, and return the summary of all its trials.

    Args:
        settings: `run.actions` and `run.trials` limit the run. If both are 0, it only learns from the logged data.
        cell: The workcell to act in; None if there is nothing to act for. Workers use simulators of their own instead.
        command: The command line, which is stored with the run and its weights.
        sources: Bags and runs to learn from before acting.
        after_trial: Called with each finished trial.
        on_progress: Called with progress messages.
        demonstrations: Bags and runs whose successful trials are learned from first, and favoured in replay.
        policy: An instance of a policy of your own, which acts and learns in place of what `run.policy` names.
    """
    settings, make_learner = _with_instance(settings.updated({"run.mode": "train"}), policy), learner_of
    if policy:

        def make_learner(settings: Settings, start: Checkpoint | None) -> AnyLearner:
            if start and start.network != settings.run.policy:
                raise RosRlError(f"The run '{settings.run.folder}' trains '{start.network}'. Use another folder.")
            return UserPolicyLearner(settings, settings.run.policy, policy, start)

    paths = [*sources, *source_paths(settings)]
    will_act = bool(settings.run.actions or settings.run.trials)
    if not will_act and not paths and not demonstrations:
        raise RosRlError("Training needs an action limit, but run.actions is 0. Ask for 1 or more, or give --from.")
    with ExitStack() as stack:
        # A bad source or policy is refused before a folder is made for the run.
        opened = stack.enter_context(open_sources([*demonstrations, *paths], settings, on_progress))
        if demonstrations:
            settings = settings.updated({"learner.demonstrations": _count_demonstrations(demonstrations, settings)})
        if not (Path(settings.run.folder).expanduser() / POLICY).exists():
            make_learner(settings, starting_checkpoint(settings))  # Built only to validate the starting policy.
        pool = None
        if will_act and settings.run.on_workers:
            check_trials_independent(settings)
            pool = stack.enter_context(WorkerPool(settings.run, on_progress))
        run = stack.enter_context(TrainingSession(settings, command))
        for source in opened:
            import_source(run, source, on_progress)
        backlog = run.transition_count

        def publish(checkpoint: Checkpoint) -> None:
            actor.load(checkpoint)
            run.save(checkpoint)
            number = checkpoint.number
            if number == backlog or (number < backlog and number % _PROGRESS_EVERY_ACTIONS == 0):
                on_progress(f"learned from {number} of {backlog} logged actions")

        latest = run.latest_checkpoint()
        best = run.best_checkpoint()
        snapshot = run.stored_snapshot()
        trainer = Trainer(
            settings, latest, best, run.transitions, publish, command, snapshot, run.store_snapshot, make_learner
        )
        stack.callback(trainer.close)
        actor = UserPolicyAdapter(settings, policy) if policy else policy_of(settings, trainer.checkpoint())
        will_act = will_act and not 0 < settings.run.actions <= run.position().finished_actions
        if will_act or trainer.learned < backlog:
            trainer.catch_up()
            if will_act and pool:
                learn_from_workers(settings, pool, run, trainer, after_trial)
            elif will_act and cell:
                _act_and_learn(settings, cell, actor, run, trainer, after_trial)
            trainer.save()
        return summarize(settings.flat(), run.trials(), run.steps(), len(run.interrupted()))


def _with_instance(settings: Settings, policy: object | None) -> Settings:
    """Return the settings with the class of a user's policy object as `run.policy`, for the record."""
    if policy is None:
        return settings
    if settings.run.on_workers or settings.run.mode == "adapt":
        raise RosRlError("A policy object serves neither workers nor the mode adapt. Name the policy in run.policy.")
    name = f"{type(policy).__module__}:{type(policy).__name__}"
    return settings.updated({"run.policy": name}) if isinstance(policy, Policy) else settings


def _count_demonstrations(paths: Sequence[Path], settings: Settings) -> int:
    folder = Path(settings.run.folder).expanduser()
    with open_sources(paths, settings, lambda message: None) as sources:
        count = sum(map(len, iter_trials(sources)))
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
            log.warning("The interrupted trial could not be reproduced from its log, so a new one begins.")
    for trial in TrialLoop(settings, with_reset(cell, settings, supervisor), policy, run, trainer, supervisor).trials():
        after_trial(trial)


@dataclass
class _TrainingSupervisor(Supervisor):
    """Seeds each action by its number, so that a resumed run draws the same, and logs the cameras' calibration."""

    cell: Workcell
    policy: AffordancePolicy
    run: RunWriter

    def before_action(self, cursor: RunCursor) -> bool:
        self.policy.reseed(cursor.next_sequence)
        if isinstance(self.cell, LocalWorkcell) and self.cell.calibration:
            self.run.note("calibration", self.cell.calibration)
        return False


def evaluate(
    settings: Settings,
    cell: Workcell,
    after_trial: Callable[[Trial], None] = lambda trial: None,
    policy: Policy | AffordancePolicy | None = None,
    command: str | None = None,
) -> Evaluation:
    """Run `run.trials` trials of a policy without exploring, and return their metrics.

    The policy learns only if `run.mode` is `adapt`, and then forgets after each trial.

    Args:
        settings: The task, the scenes' seed and the policy.
        cell: The workcell to act in. Workers use simulators of their own instead.
        after_trial: Called with each finished trial.
        policy: An instance to evaluate, in place of what `run.policy` names.
        command: With one, the evaluation is kept as a new run in `run.folder`. Otherwise nothing is written.
    """
    settings = evaluation_settings(_with_instance(settings, policy))
    if settings.run.on_workers:
        return evaluate_on_workers(settings, after_trial, log.warning, command)
    actor = UserPolicyAdapter(settings, policy) if isinstance(policy, Policy) else policy or load_policy(settings)
    with evaluation_run(settings, command) as run:
        evaluation = _evaluate_here(settings, cell, actor, after_trial, run)
        if run:
            run.note("evaluation", asdict(evaluation))
    return evaluation


def _evaluate_here(
    settings: Settings,
    cell: Workcell,
    policy: AffordancePolicy,
    after_trial: Callable[[Trial], None],
    run: RunWriter | None,
) -> Evaluation:
    if isinstance(cell, LocalWorkcell):  # It may have been made for training, in which it skips a check.
        cell.settings = cell.settings.updated({"run.mode": settings.run.mode})
    recorder = InMemoryRecorder(also=run.record) if run else InMemoryRecorder()
    adapting = settings.run.mode == "adapt"
    trainer = Trainer(settings, None, None, recorder.fetch, policy.load, "") if adapting else None

    meter = TrialMeter(cell, policy)
    measured = list[TrialMeasurements]()
    loop = TrialLoop(settings, with_reset(cell, settings, Supervisor()), meter, recorder, trainer, survives_stops=True)
    policy.reseed(0)
    for trial in loop.trials():
        policy.reseed(trial.number + 1)  # As a worker does, so that no trial depends on the draws of another.
        measured.append(meter.end_trial())
        after_trial(with_collision(trial, measured[-1]))
    return summarize_evaluation(settings.flat(), recorder.trials, recorder.steps, measured)
