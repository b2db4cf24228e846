"""The recorder of evaluations, which needs no disk."""

from collections.abc import Callable
from dataclasses import dataclass, field

from ros_rl.core.action_summary import ActionSummary
from ros_rl.core.records import Intent, Result, RunCursor, Transition, Trial


@dataclass
class InMemoryRecorder:
    """Keeps only what the metrics need, and the newest transition for a trainer that adapts during the evaluation.

    Attributes:
        also: Is given each entry too.
    """

    trials: list[Trial] = field(default_factory=list)
    steps: list[ActionSummary] = field(default_factory=list)
    also: Callable[[Intent | Result | Trial], None] = lambda entry: None

    def position(self) -> RunCursor:
        """Return the start of a run, since an evaluation never resumes."""
        return RunCursor()

    def fetch(self, cursor: int) -> list[Transition]:
        """Return the newest transition if the cursor is behind. The reader must catch up after every action."""
        return [self._newest] if cursor < len(self.steps) else []

    def record(self, entry: Intent | Result | Trial) -> None:
        """Keep a finished trial, or summarise an action once its result arrives."""
        self.also(entry)
        if isinstance(entry, Intent):
            self._intent = entry
        elif isinstance(entry, Result):
            self.steps.append(ActionSummary.of(self._intent, entry))
            self._newest = Transition(self._intent, entry)
        else:
            self.trials.append(entry)
