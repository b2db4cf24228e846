"""The figures by which a policy is judged."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ros_rl.core.actions import Primitive
from ros_rl.core.records import Episode, Trial
from ros_rl.core.settings_base import Value
from ros_rl.store.run import ActionSummary, Run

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
    settings: Mapping[str, Value], trials: Sequence[Trial], steps: Sequence[ActionSummary], interrupted: int = 0
) -> Summary:
    return _summary(settings, trials, Counter((step.primitive, step.grasped) for step in steps), interrupted)


def _summary(
    settings: Mapping[str, Value], trials: Sequence[Trial], tally: Counter[tuple[Primitive, bool]], interrupted: int
) -> Summary:
    """Efficiency is over all actions of the finished trials, the failed ones included."""
    completed = [trial for trial in trials if trial.verdict.completed]
    ideal = 2 * (int(settings.get("task.blocks", 4)) - 1)  # a grasp and a place for every block but one
    useful = sum(trial.verdict.lifted or trial.verdict.completed * min(ideal, trial.actions) for trial in trials)
    missed, grasped = tally[Primitive.GRASP, False], tally[Primitive.GRASP, True]
    return Summary(
        str(settings["task.name"]),
        len(trials),
        tally.total(),
        _share(len(completed), len(trials)),
        wilson_interval(len(completed), len(trials)),
        _share(useful, sum(trial.actions for trial in trials)),
        _share(grasped, missed + grasped),
        tally[Primitive.PUSH, False] + tally[Primitive.PUSH, True],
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


@dataclass(frozen=True)
class EpisodeSummary:
    """Of an environment or a skill. Completion is None where there is no such thing as success."""

    task: str
    trials: int
    actions: int
    mean_return: float
    completion: float | None
    completion_interval: tuple[float, float]
    terms: dict[str, float]  # each one's mean

    def __str__(self) -> str:
        text = f"{self.task}: {self.trials} episodes, {self.actions} steps, mean return {self.mean_return:.4g}"
        low, high = self.completion_interval
        if self.completion is None:
            return text
        return f"{text}, completion {self.completion:.0%} (95% interval {low:.0%} to {high:.0%})"


def summarize_episodes(task: str, episodes: Sequence[Episode]) -> EpisodeSummary:
    judged, count = [each.success for each in episodes if each.success is not None], max(len(episodes), 1)
    names = dict.fromkeys(name for each in episodes for name in each.terms)
    return EpisodeSummary(
        task,
        len(episodes),
        sum(each.steps for each in episodes),
        sum(each.reward for each in episodes) / count,
        sum(judged) / len(judged) if judged else None,
        wilson_interval(sum(judged), len(judged)),
        {name: sum(each.terms.get(name, 0.0) for each in episodes) / count for name in names},
    )


def summarize_run(run: Run) -> Summary | EpisodeSummary:
    if subject := run.subject:
        return summarize_episodes(subject, run.episodes())
    tally = run.tally()
    begun = run.rows("SELECT count(*) FROM intents WHERE cell = ?", (run.cell,))[0][0]
    return _summary(run.settings, run.trials(), tally, begun - tally.total())
