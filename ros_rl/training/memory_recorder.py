"""A recorder that writes nothing to disk, for evaluations."""

from dataclasses import dataclass, field

from ros_rl.core.records import Intent, Result, RunCursor, Transition, Trial
from ros_rl.store.run import ActionSummary


@dataclass
class InMemoryRecorder:
    """Keeps only what the metrics need, and the newest transition for a trainer that adapts during the evaluation."""

    trials: list[Trial] = field(default_factory=list)
    steps: list[ActionSummary] = field(default_factory=list)

    def position(self) -> RunCursor:
        """Return the start of a run, since an evaluation never resumes."""
        return RunCursor()

    def fetch(self, cursor: int) -> list[Transition]:
        """Return the newest transition if the cursor is behind. The reader must catch up after every action."""
        return [self._newest] if cursor < len(self.steps) else []

    def record(self, entry: Intent | Result | Trial) -> None:
        """Keep a finished trial, or summarise an action once its result arrives."""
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
