"""The metrics of a simulated evaluation beyond the success rate: collisions, false completions and throughput."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace

from ros_rl.core.action_summary import ActionSummary, refusal_reason
from ros_rl.core.actions import Primitive
from ros_rl.core.records import SAFETY_STOP, Trial
from ros_rl.core.settings_base import SettingValue
from ros_rl.training.metrics import Summary, count_failures, summarize


@dataclass(frozen=True)
class TrialMeasurements:
    """What the simulator measured during one trial.

    Attributes:
        collision: A description of the first collision; empty if there was none.
        peak_force_n: The largest contact force.
        objects: The number of objects that were to be cleared or built with.
        duration_s: The time of the arm's motions, the waits for camera frames and the policy's decisions.
        delivering_grasps: The number of grasps that brought an object to the drop-off position, by the true poses.
    """

    collision: str = ""
    peak_force_n: float = 0.0
    objects: int = 0
    duration_s: float = 0.0
    delivering_grasps: int = 0


@dataclass(frozen=True)
class Evaluation(Summary):
    """A `Summary` with the safety and throughput metrics of an evaluation.

    Attributes:
        collisions: Trials with at least one collision.
        peak_force_n: The largest contact force of any trial.
        safety_stops: Trials that a safety stop ended.
        refusals: The number of actions that were refused or cut short, by reason.
        false_completions: Trials that the camera reported as complete, but the ground truth did not.
        objects: Objects that were to be cleared or built with, over all trials.
        objects_lifted: Objects that were cleared.
        picks_per_hour: Cleared objects per hour. It depends on this computer's speed, so `==` ignores it.
        failures: The number of failed actions, by cause.
    """

    collisions: int = 0
    peak_force_n: float = 0.0
    safety_stops: int = 0
    refusals: dict[str, int] = field(default_factory=dict)
    false_completions: int = 0
    objects: int = 0
    objects_lifted: int = 0
    picks_per_hour: float = field(default=0.0, compare=False)
    failures: dict[str, int] = field(default_factory=dict)

    def __str__(self) -> str:
        safety = (
            f"{self.collisions} trials with a collision, {self.safety_stops} safety stops, "
            f"{self.false_completions} false completions, peak force {self.peak_force_n:.0f} N"
        )
        failures = [f"{count} x {cause}" for cause, count in self.failures.items()]
        picks = f"{self.objects_lifted} of {self.objects} objects lifted, {self.picks_per_hour:.0f} picks per hour"
        return "\n".join([super().__str__(), *[picks] * (self.task == "clear"), safety, *failures])


def with_collision(trial: Trial, measured: TrialMeasurements) -> Trial:
    """Return the trial with its collision, if it had one, appended to its remark."""
    if not measured.collision:
        return trial
    return replace(trial, remark=f"{trial.remark} Collision: {measured.collision}.".strip())


def summarize_evaluation(
    settings: Mapping[str, SettingValue],
    trials: Sequence[Trial],
    steps: Sequence[ActionSummary],
    measured: Sequence[TrialMeasurements],
) -> Evaluation:
    """Aggregate the trials, their actions and their measurements. `settings` is `Settings.flat()`."""
    lifted = sum(each.verdict.lifted for each in trials)
    duration_s = sum(each.duration_s for each in measured)
    summary, grasps = summarize(settings, trials, steps), sum(step.primitive == Primitive.GRASP for step in steps)
    if settings["task.name"] == "clear" and grasps and duration_s:  # The fingers may also close on a fixture.
        summary = replace(summary, grasp_success=sum(each.delivering_grasps for each in measured) / grasps)
    return Evaluation(
        **asdict(summary),
        collisions=sum(bool(each.collision) for each in measured),
        peak_force_n=round(max((each.peak_force_n for each in measured), default=0.0), 1),
        safety_stops=sum(each.ending == SAFETY_STOP for each in trials),
        refusals=dict(Counter(refusal_reason(step.refusal) for step in steps if step.refusal).most_common()),
        false_completions=sum(each.seen.completed and not each.verdict.completed for each in trials),
        objects=sum(each.objects for each in measured),
        objects_lifted=lifted,
        picks_per_hour=round(3600 * lifted / duration_s, 1) if duration_s else 0.0,
        failures=count_failures(steps),
    )
