"""What an evaluation in the simulator measures beside the success rates: safety, truthfulness and pace."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace

from ros_rl.core.records import SAFETY_STOP, Trial
from ros_rl.core.settings_base import Value
from ros_rl.store.run import ActionSummary
from ros_rl.training.metrics import Summary, summarize


@dataclass(frozen=True)
class TrialMeasurements:
    collision: str = ""  # the first one, in words
    peak_force_n: float = 0.0
    objects: int = 0  # that were to be cleared or built with
    duration_s: float = 0.0  # of the arm's motions, the waits for frames and the decisions


@dataclass(frozen=True)
class Evaluation(Summary):
    collisions: int = 0  # trials with at least one
    peak_force_n: float = 0.0
    safety_stops: int = 0
    refusals: dict[str, int] = field(default_factory=dict)  # actions that were refused or cut short, by reason
    false_completions: int = 0  # trials that only the camera called complete
    objects: int = 0
    objects_lifted: int = 0
    picks_per_hour: float = field(default=0.0, compare=False)  # it depends on this computer's speed

    def __str__(self) -> str:
        safety = (
            f"{self.collisions} trials with a collision, {self.safety_stops} safety stops, "
            f"{self.false_completions} false completions, peak force {self.peak_force_n:.0f} N"
        )
        refusals = [f"refused {count} x: {reason}" for reason, count in self.refusals.items()]
        return "\n".join([super().__str__(), safety, *refusals])


def with_collision(trial: Trial, measured: TrialMeasurements) -> Trial:
    """The trial, with any collision added to its remark."""
    if not measured.collision:
        return trial
    return replace(trial, remark=f"{trial.remark} Collision: {measured.collision}.".strip())


def summarize_evaluation(
    settings: Mapping[str, Value],
    trials: Sequence[Trial],
    steps: Sequence[ActionSummary],
    measured: Sequence[TrialMeasurements],
) -> Evaluation:
    lifted, duration_s = sum(each.verdict.lifted for each in trials), sum(each.duration_s for each in measured)
    return Evaluation(
        **asdict(summarize(settings, trials, steps)),
        collisions=sum(bool(each.collision) for each in measured),
        peak_force_n=round(max((each.peak_force_n for each in measured), default=0.0), 1),
        safety_stops=sum(each.ending == SAFETY_STOP for each in trials),
        refusals=dict(Counter(_reason(step.refusal) for step in steps if step.refusal).most_common()),
        false_completions=sum(each.seen.completed and not each.verdict.completed for each in trials),
        objects=sum(each.objects for each in measured),
        objects_lifted=lifted,
        picks_per_hour=round(3600 * lifted / duration_s, 1) if duration_s else 0.0,
    )


def _reason(refusal: str) -> str:
    """Its first sentence, without the figures that differ from one action to the next."""
    sentence = re.split(r"(?<=\.) (?=[A-Z])", refusal)[0]
    return re.sub(r"met \d+ N, over", "met a force over", re.sub(r"\([-\d., ]+\) m", "that was asked for", sentence))
