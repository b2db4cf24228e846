"""The metrics of a policy: success rate, action efficiency, grasp success and return."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ros_rl.core.action_summary import ActionSummary
from ros_rl.core.actions import Primitive
from ros_rl.core.learning_settings import ARRANGE_TASK
from ros_rl.core.records import Episode, Trial
from ros_rl.core.settings_base import SettingValue
from ros_rl.store.run import Run

_Z_95 = 1.959964  # The standard normal quantile of a two-sided 95 % interval.


@dataclass(frozen=True)
class Summary:
    """The metrics of trials of a push, grasp and place task. Rates are fractions, and 0 if there is nothing to count.

    Attributes:
        task: The task's name.
        trials: Finished trials.
        actions: Finished actions, including those of unfinished trials.
        completion: The success rate: the fraction of trials that were completed.
        completion_interval: Its 95 % Wilson score interval.
        efficiency: Useful actions over all actions of the finished trials, failed trials included. One action is useful
            for each cleared object, and the minimum number for each completed structure.
        grasp_success: The fraction of grasps that held an object.
        pushes: The number of pushes.
        objects_lost: Objects that left the workspace without being cleared.
        disagreements: Trials in which the camera's verdict differed from the ground truth.
        interrupted: Actions that were begun and have no result.
    """

    task: str
    trials: int
    actions: int
    completion: float
    completion_interval: tuple[float, float]
    efficiency: float
    grasp_success: float
    pushes: int
    objects_lost: int
    disagreements: int
    interrupted: int = 0

    def __str__(self) -> str:
        low, high = self.completion_interval
        lost = f", {self.objects_lost} objects lost" if self.task == "clear" else ""
        return (
            f"{self.task}: {self.trials} trials, {self.actions} actions, {self.pushes} of them pushes\n"
            f"completion {self.completion:.0%} (95% interval {low:.0%} to {high:.0%}), "
            f"efficiency {self.efficiency:.0%}, grasp success {self.grasp_success:.0%}{lost}"
        )


def summarize(
    settings: Mapping[str, SettingValue], trials: Sequence[Trial], steps: Sequence[ActionSummary], interrupted: int = 0
) -> Summary:
    """Compute the metrics of these trials and their actions. `settings` is `Settings.flat()`."""
    return _summary(settings, trials, Counter((step.primitive, step.grasped) for step in steps), interrupted)


def _summary(
    settings: Mapping[str, SettingValue],
    trials: Sequence[Trial],
    counts: Counter[tuple[Primitive, bool]],
    interrupted: int,
) -> Summary:
    """Compute the metrics from counts of actions, keyed by primitive and by whether it grasped something."""
    completed = [trial for trial in trials if trial.verdict.completed]
    min_actions = 2 * (int(settings.get("task.blocks", 4)) - 1)  # A grasp and a place for every block but one.
    if settings["task.name"] == ARRANGE_TASK:  # The goal fixes where the first object lies too.
        useful = sum(min(2 * trial.verdict.lifted, trial.actions) for trial in completed)
    else:
        useful = sum(
            trial.verdict.lifted or trial.verdict.completed * min(min_actions, trial.actions) for trial in trials
        )
    missed = counts[Primitive.GRASP, False]
    grasped = counts[Primitive.GRASP, True]
    return Summary(
        task=str(settings["task.name"]),
        trials=len(trials),
        actions=counts.total(),
        completion=_fraction(len(completed), len(trials)),
        completion_interval=wilson_interval(len(completed), len(trials)),
        efficiency=_fraction(useful, sum(trial.actions for trial in trials)),
        grasp_success=_fraction(grasped, missed + grasped),
        pushes=counts[Primitive.PUSH, False] + counts[Primitive.PUSH, True],
        objects_lost=sum(trial.verdict.lost for trial in trials),
        disagreements=sum(trial.verdict.completed != trial.seen.completed for trial in trials),
        interrupted=interrupted,
    )


def count_failures(steps: Sequence[ActionSummary]) -> dict[str, int]:
    """Return the number of failed actions by cause, the commonest first."""
    return dict(Counter(step.failure_cause for step in steps if not step.succeeded).most_common())


def picks_per_hour(run: Run) -> float | None:
    """Return a stored run's rate of cleared objects, or None if it does not tell a real arm's pace.

    An evaluation has measured it. On the graph, the time from each action to the next of its trial counts, up to 60 s.
    """
    if evaluations := run.notes("evaluation"):
        return float(evaluations[-1]["picks_per_hour"]) or None
    settings = run.settings
    in_real_time = not settings.get("safety.simulated") or settings.get("sim.real_time")
    if settings["task.name"] != "clear" or not (run.command.startswith("the node") and in_real_time):
        return None
    query = """SELECT total(grasped), total(gap_s) FROM (
        SELECT grasped, lead(intents.time_s) OVER (PARTITION BY trial ORDER BY sequence) - intents.time_s AS gap_s
        FROM intents JOIN results USING (cell, sequence) WHERE cell = ?) WHERE gap_s BETWEEN 0 AND 60"""
    picks, duration_s = run.rows(query, (run.cell,))[0]
    return 3600 * picks / duration_s if picks and duration_s else None


def wilson_interval(successes: int, count: int) -> tuple[float, float]:
    """Return the 95 % Wilson score interval of a success rate; (0, 1) if `count` is 0."""
    if not count:
        return 0.0, 1.0
    centre = successes + _Z_95**2 / 2
    half_width = _Z_95 * math.sqrt(successes * (count - successes) / count + _Z_95**2 / 4)
    return max((centre - half_width) / (count + _Z_95**2), 0.0), min((centre + half_width) / (count + _Z_95**2), 1.0)


def _fraction(part: int, whole: int) -> float:
    return part / whole if whole else 0.0


@dataclass(frozen=True)
class EpisodeSummary:
    """The metrics of episodes of a Gymnasium environment or a closed-loop skill.

    Attributes:
        task: The environment's id or the skill's name.
        trials: The number of episodes.
        actions: Their steps in all.
        mean_return: The mean undiscounted return.
        completion: The success rate, or None if the episodes do not report success.
        completion_interval: Its 95 % Wilson score interval.
        terms: The mean per episode of each reward term.
    """

    task: str
    trials: int
    actions: int
    mean_return: float
    completion: float | None
    completion_interval: tuple[float, float]
    terms: dict[str, float]

    def __str__(self) -> str:
        text = f"{self.task}: {self.trials} episodes, {self.actions} steps, mean return {self.mean_return:.4g}"
        low, high = self.completion_interval
        if self.completion is None:
            return text
        return f"{text}, completion {self.completion:.0%} (95% interval {low:.0%} to {high:.0%})"


def summarize_episodes(task: str, episodes: Sequence[Episode]) -> EpisodeSummary:
    """Compute the metrics of these episodes, under the name `task`."""
    successes = [episode.success for episode in episodes if episode.success is not None]
    count = max(len(episodes), 1)
    names = dict.fromkeys(name for episode in episodes for name in episode.terms)
    return EpisodeSummary(
        task=task,
        trials=len(episodes),
        actions=sum(episode.steps for episode in episodes),
        mean_return=sum(episode.reward for episode in episodes) / count,
        completion=sum(successes) / len(successes) if successes else None,
        completion_interval=wilson_interval(sum(successes), len(successes)),
        terms={name: sum(episode.terms.get(name, 0.0) for episode in episodes) / count for name in names},
    )


def summarize_run(run: Run) -> Summary | EpisodeSummary:
    """Compute the metrics of a stored run, of episodes or of trials according to what it holds."""
    if subject := run.subject:
        return summarize_episodes(subject, run.episodes())
    counts = run.action_counts()
    begun = run.rows("SELECT count(*) FROM intents WHERE cell = ?", (run.cell,))[0][0]
    return _summary(run.settings, run.trials(), counts, begun - counts.total())
