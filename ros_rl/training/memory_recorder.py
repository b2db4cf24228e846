"""A recorder that writes nothing to disk, for evaluations."""

from dataclasses import dataclass, field

from ros_rl.core.records import Intent, Result, RunCursor, Transition, Trial
from ros_rl.store.run import ActionSummary


@dataclass
class InMemoryRecorder:
    """A recorder that keeps only what the figures need, and the newest transition."""

    trials: list[Trial] = field(default_factory=list)
    steps: list[ActionSummary] = field(default_factory=list)

    def position(self) -> RunCursor:
        return RunCursor()

    def fetch(self, cursor: int) -> list[Transition]:
        return [self._newest] if cursor < len(self.steps) else []

    def record(self, entry: Intent | Result | Trial) -> None:
        if isinstance(entry, Intent):
            self._intent = entry
        elif isinstance(entry, Result):
            intent, outcome = self._intent, entry.outcome
            self.steps.append(
                ActionSummary(
                    intent.trial, intent.action.primitive, outcome.grasped, entry.score.succeeded, outcome.refusal
                )
            )
            self._newest = Transition(self._intent, entry)
        else:
            self.trials.append(entry)
