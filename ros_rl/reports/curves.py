"""Learning curves: success rates over a sliding window, with their confidence intervals."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ros_rl.core.action_summary import ActionSummary
from ros_rl.core.actions import Primitive
from ros_rl.core.records import Trial
from ros_rl.training.metrics import wilson_interval

_WINDOW_TRIALS = 20
_WINDOW_ACTIONS = 50


@dataclass(frozen=True)
class SuccessCurve:
    """A series of successes and failures, to be plotted as a rate over a sliding window.

    Attributes:
        name: The TensorBoard tag.
        title: The chart's caption.
        actions: How many actions the run had taken at each outcome.
        successes: The outcomes.
        window: How many outcomes a rate covers.
    """

    name: str
    title: str
    actions: list[int]
    successes: list[bool]
    window: int

    def points(self, max_points: int) -> list[tuple[int, float, float, float]]:
        """Return evenly spaced (actions, rate, low, high) with 95 % Wilson intervals, ending at the latest outcome."""
        totals = np.cumsum([0, *self.successes])
        points = []
        for end in window_ends(len(self.actions), max_points):
            count = min(end, self.window)
            succeeded = int(totals[end] - totals[end - count])
            points.append((self.actions[end - 1], succeeded / count, *wilson_interval(succeeded, count)))
        return points


def window_ends(length: int, max_points: int) -> list[int]:
    """Return up to `max_points` evenly spaced positions from 1 to `length`, at which to evaluate a sliding window."""
    return list(np.unique(np.linspace(1, length, min(max_points, length)).round().astype(int)).tolist())


def learning_curves(trials: Sequence[Trial], steps: Sequence[ActionSummary]) -> list[SuccessCurve]:
    """Return the curves of trial completion and of grasp, place and push success, in that order."""
    ends = {step.trial: count for count, step in enumerate(steps, 1)}
    ended = [trial for trial in trials if trial.number in ends]
    actions = [ends[trial.number] for trial in ended]
    completed = [trial.verdict.completed for trial in ended]
    title = f"Completion, over {_WINDOW_TRIALS} trials"
    curves = [SuccessCurve("completion", title, actions, completed, _WINDOW_TRIALS)]
    for primitive in (Primitive.GRASP, Primitive.PLACE, Primitive.PUSH):
        actions = [count for count, step in enumerate(steps, 1) if step.primitive == primitive]
        title = f"{primitive.label.capitalize()} success, over {_WINDOW_ACTIONS}"
        successes = [steps[count - 1].worked for count in actions]
        curves.append(SuccessCurve(f"success/{primitive.label}", title, actions, successes, _WINDOW_ACTIONS))
    return curves
