"""How exploration and the step size fall as experience grows."""

from ros_rl.core.learning_settings import LearnerSettings


def annealed(start: float, end: float, actions: int, learner: LearnerSettings) -> float:
    """Geometric from `start` to `end` over the first `anneal_actions`."""
    return float(start * (end / start) ** min(actions / learner.anneal_actions, 1.0))
