"""Training and evaluation with all parts in one process."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from ros_rl.affordance.learner import QLearner
from ros_rl.affordance.loading import load_policy, starting_checkpoint
from ros_rl.affordance.policy import AffordancePolicy
from ros_rl.core.errors import RosRlError
from ros_rl.core.protocols import Cell
from ros_rl.core.records import Intent, Position, Result, Transition, Trial
from ros_rl.core.settings import Settings
from ros_rl.store.checkpoint import Checkpoint
from ros_rl.store.run import POLICY, Run, Step
from ros_rl.store.run_writer import RunWriter
from ros_rl.training.loop import TrialLoop
from ros_rl.training.metrics import Summary, summarize
from ros_rl.training.trainer import Trainer


def train(
    settings: Settings,
    cell: Cell,
    command: str = "",
    sources: Sequence[Path] = (),
    after_trial: Callable[[Trial], None] = lambda trial: None,
) -> Summary:
    """Begins or resumes the run in `run.folder`, having first learned from the runs in `sources`."""
    settings = settings.updated({"run.mode": "train"})
    if not settings.run.actions and not settings.run.trials:
        raise RosRlError("Training needs a number of actions to end at. Ask for 1 or more.")
    with ExitStack() as stack:
        # A bad source or policy is refused before a folder is made for the run.
        others = [stack.enter_context(Run(source)) for source in sources]
        if not (Path(settings.run.folder).expanduser() / POLICY).exists():
            QLearner(settings, starting_checkpoint(settings))
        run = stack.enter_context(RunWriter(settings, command))
        for other in others:
            run.take_over(other)

        def publish(checkpoint: Checkpoint) -> None:
            policy.load(checkpoint)
            run.save(checkpoint)

        trainer = Trainer(settings, run.latest_checkpoint(), run.best_checkpoint(), run.transitions, publish, command)
        policy = AffordancePolicy.from_checkpoint(settings, trainer.checkpoint())
        if not 0 < settings.run.actions <= run.position().finished_actions or trainer.learned < run.transition_count:
            trainer.catch_up()
        TrialLoop(settings, cell, policy, run, trainer, after_trial=after_trial).run()
        return summarize(settings.flat(), run.trials(), run.steps())


def evaluate(settings: Settings, cell: Cell, after_trial: Callable[[Trial], None] = lambda trial: None) -> Summary:
    """Runs `run.trials` trials of `run.policy`, without exploring or writing anything. Only the mode `adapt` learns."""
    adapting = settings.run.mode == "adapt"
    settings = settings.updated({"run.mode": "adapt" if adapting else "eval", "run.actions": 0})
    if not settings.run.trials:
        raise RosRlError("There is nothing to measure in 0 trials. Ask for 1 or more.")
    tally, policy = _Tally(), load_policy(settings)
    trainer = Trainer(settings, None, None, tally.fetch, policy.load, "") if adapting else None
    TrialLoop(settings, cell, policy, tally, trainer, after_trial=after_trial).run()
    return summarize(settings.flat(), tally.trials, tally.steps)


@dataclass
class _Tally:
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
            self.steps.append(Step(self._intent.trial, self._intent.action.primitive, entry.outcome.grasped))
            self._newest = Transition(self._intent, entry)
        else:
            self.trials.append(entry)
