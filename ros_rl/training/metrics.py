"""The figures by which a policy is judged."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ros_rl.core.actions import Primitive
from ros_rl.core.records import Trial
from ros_rl.core.section import Value
from ros_rl.store.run import Step

_Z_95 = 1.959964


@dataclass(frozen=True)
class Summary:
    """Shares are fractions, and 0 where there is nothing to count."""

    task: str
    trials: int
    actions: int
    completion: float
    completion_interval: tuple[float, float]
    efficiency: float
    grasp_success: float
    pushes: int
    objects_lost: int
    disagreements: int  # trials in which the camera's verdict was not the true one
    interrupted: int = 0  # actions that were begun, and have no result

    def __str__(self) -> str:
        low, high = self.completion_interval
        lost = f", {self.objects_lost} objects lost" if self.task == "clear" else ""
        return (
            f"{self.task}: {self.trials} trials, {self.actions} actions, {self.pushes} of them pushes\n"
            f"completion {self.completion:.0%} (95% interval {low:.0%} to {high:.0%}), "
            f"efficiency {self.efficiency:.0%}, grasp success {self.grasp_success:.0%}{lost}"
        )


def summarize(
    settings: Mapping[str, Value], trials: Sequence[Trial], steps: Sequence[Step], interrupted: int = 0
) -> Summary:
    """Efficiency is over all actions of the finished trials, the failed ones included."""
    completed = [trial for trial in trials if trial.verdict.completed]
    ideal = 2 * (int(settings.get("task.blocks", 4)) - 1)  # a grasp and a place for every block but one
    useful = sum(trial.verdict.lifted or trial.verdict.completed * min(ideal, trial.actions) for trial in trials)
    grasps = [step.grasped for step in steps if step.primitive == Primitive.GRASP]
    return Summary(
        str(settings["task.name"]),
        len(trials),
        len(steps),
        _share(len(completed), len(trials)),
        wilson_interval(len(completed), len(trials)),
        _share(useful, sum(trial.actions for trial in trials)),
        _share(sum(grasps), len(grasps)),
        sum(step.primitive == Primitive.PUSH for step in steps),
        sum(trial.verdict.lost for trial in trials),
        sum(trial.verdict.completed != trial.seen.completed for trial in trials),
        interrupted,
    )


def wilson_interval(successes: int, count: int) -> tuple[float, float]:
    if not count:
        return 0.0, 1.0
    centre = successes + _Z_95**2 / 2
    half = _Z_95 * math.sqrt(successes * (count - successes) / count + _Z_95**2 / 4)
    return max((centre - half) / (count + _Z_95**2), 0.0), min((centre + half) / (count + _Z_95**2), 1.0)


def _share(part: int, whole: int) -> float:
    return part / whole if whole else 0.0
