"""How well training is going lately, and whether it has collapsed."""

import zlib
from collections import deque
from collections.abc import Sequence

from ros_rl.core.actions import Primitive
from ros_rl.core.records import Transition

_SLACK, _SHARES = 0.1, (0.9, 0.6)  # Good Robot's thresholds, for trials and for actions


class RollingSuccessRate:
    def __init__(self, actions: int) -> None:
        self.window: deque[tuple[int, bool, bool | None]] = deque(maxlen=actions)

    def add(self, transition: Transition) -> None:
        intent, score = transition.intent, transition.result.score
        succeeded = (
            None if intent.action.primitive == Primitive.PUSH or transition.result.discarded else score.succeeded
        )
        trial = zlib.crc32(f"{transition.cell} {intent.trial}".encode())  # each cell counts its own from 0
        self.window.append((trial, score.finished and not score.setback, succeeded))

    def shares(self) -> list[float]:
        """Of the window's trials that were completed, and of its grasps and places that succeeded. Empty until full."""
        if len(self.window) != self.window.maxlen:
            return []
        trials, completions, successes = zip(*self.window, strict=True)
        ended = len(set(trials)) - (not completions[-1])
        tried = [each for each in successes if each is not None]
        return [sum(completions) / max(ended, 1), sum(tried) / max(len(tried), 1)]

    def collapsed_from(self, best: Sequence[float]) -> bool:
        return any(
            now < share * (then - _SLACK) for now, then, share in zip(self.shares(), best, _SHARES, strict=False)
        )
