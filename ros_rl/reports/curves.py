"""Shares over a sliding window, with their intervals."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ros_rl.core.actions import Primitive
from ros_rl.core.records import Trial
from ros_rl.store.run import ActionSummary
from ros_rl.training.metrics import wilson_interval

_TRIALS, _ACTIONS = 20, 50  # in a window


@dataclass(frozen=True)
class Curve:
    name: str
    title: str
    actions: list[int]  # how many the run had at each point
    successes: list[bool]
    window: int

    def points(self, most: int) -> list[tuple[int, float, float, float]]:
        """Actions, the share, and its 95 % interval. The last is always among them."""
        totals, points = np.cumsum([0, *self.successes]), []
        for end in np.unique(
            np.linspace(1, len(self.actions), min(most, len(self.actions))).round().astype(int)
        ).tolist():
            count = min(end, self.window)
            good = int(totals[end] - totals[end - count])
            points.append((self.actions[end - 1], good / count, *wilson_interval(good, count)))
        return points


def learning_curves(trials: Sequence[Trial], steps: Sequence[ActionSummary]) -> list[Curve]:
    ends = {step.trial: at for at, step in enumerate(steps, 1)}
    ended = [trial for trial in trials if trial.number in ends]
    actions, completed = [ends[each.number] for each in ended], [each.verdict.completed for each in ended]
    curves = [Curve("completion", f"Completion, over {_TRIALS} trials", actions, completed, _TRIALS)]
    for primitive in (Primitive.GRASP, Primitive.PLACE, Primitive.PUSH):
        actions = [at for at, step in enumerate(steps, 1) if step.primitive == primitive]
        title = f"{primitive.label.capitalize()} success, over {_ACTIONS}"
        curves.append(
            Curve(f"success/{primitive.label}", title, actions, [steps[at - 1].worked for at in actions], _ACTIONS)
        )
    return curves
