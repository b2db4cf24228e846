"""Good Robot's rewards (Hundt et al., 2020): for one action, and over a whole trial."""

from collections.abc import Sequence
from dataclasses import replace

from ros_rl.core.actions import PREHENSILE, Primitive
from ros_rl.core.learning_settings import TaskSettings
from ros_rl.core.records import Score
from ros_rl.core.settings import Settings


def uses_situation_removal(task: TaskSettings) -> bool:
    """Return whether situation removal applies: a setback earns nothing, and ends a trial in training."""
    return task.reward_kind != "base"


def with_reward(score: Score, primitive: Primitive, progress: float, task: TaskSettings) -> Score:
    """Return the score with its reward. Each kind builds on the one before: base, situation removal, progress."""
    succeeded = score.succeeded and not (score.setback and uses_situation_removal(task))
    weight = 1.0 if primitive in PREHENSILE else task.push_reward
    scale = 1.0 if task.reward_kind in ("base", "situation_removal") else progress
    return replace(score, succeeded=succeeded, reward=weight * succeeded * scale)


def trial_targets(rewards: Sequence[float], settings: Settings) -> list[float] | None:
    """Return the regression target of each action of a finished trial, or None if the reward's kind bootstraps."""
    kind, discount = settings.task.reward_kind, settings.learner.discount
    if kind == "discounted":
        return [rewards[-1] * discount**steps_left for steps_left in reversed(range(len(rewards)))]
    if kind != "trial":
        return None
    targets = [rewards[-1] * (2 if settings.task.last_step == "double" else 1 + discount)]
    for reward in reversed(rewards[:-1]):
        targets.append(reward + discount * targets[-1] if reward else 0.0)  # A failure stops the propagation.
    return targets[::-1]
