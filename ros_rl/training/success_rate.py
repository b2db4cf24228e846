"""The recent success rates of a training run, and the test for whether it has collapsed."""

import zlib
from collections import deque
from collections.abc import Sequence

from ros_rl.core.actions import Primitive
from ros_rl.core.records import Transition

# Good Robot's test for a collapse: a rate falls below this fraction of its best value less the margin.
_COLLAPSE_MARGIN = 0.1
_TRIAL_COLLAPSE_FRACTION = 0.9
_ACTION_COLLAPSE_FRACTION = 0.6


class RollingSuccessRate:
    """Success rates over a window of the latest `actions` actions.

    Attributes:
        window: For each action: its trial's id, whether it completed the trial, and whether it succeeded. The last is
            None for a push or a discarded action.
    """

    def __init__(self, actions: int) -> None:
        self.window: deque[tuple[int, bool, bool | None]] = deque(maxlen=actions)

    def add(self, transition: Transition) -> None:
        """Add an action to the window, dropping the oldest if the window is full."""
        intent = transition.intent
        score = transition.result.score
        counts = intent.action.primitive != Primitive.PUSH and not transition.result.discarded
        succeeded = score.succeeded if counts else None
        trial = zlib.crc32(f"{transition.cell} {intent.trial}".encode())  # Each workcell numbers its own trials.
        self.window.append((trial, score.finished and not score.setback, succeeded))

    def rates(self) -> list[float]:
        """Return the success rate of trials and that of grasps and places; an empty list until the window is full."""
        if len(self.window) != self.window.maxlen:
            return []
        trials, completions, successes = zip(*self.window, strict=True)
        ended = len(set(trials)) - (0 if completions[-1] else 1)  # The last trial may still be running.
        attempts = [each for each in successes if each is not None]
        return [sum(completions) / max(ended, 1), sum(attempts) / max(len(attempts), 1)]

    def collapsed_from(self, best: Sequence[float]) -> bool:
        """Return whether either rate has fallen far below its value in `best`, an earlier result of `rates`."""
        fractions = _TRIAL_COLLAPSE_FRACTION, _ACTION_COLLAPSE_FRACTION
        return any(
            rate < fraction * (best_rate - _COLLAPSE_MARGIN)
            for rate, best_rate, fraction in zip(self.rates(), best, fractions, strict=False)
        )
