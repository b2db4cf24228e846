"""Boltzmann sampling of a rotation and a pixel, and the schedule that anneals exploration and the learning rate."""

import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.learning_settings import LearnerSettings


def sample_action(
    scores: Array, mask: Array, temperature: float, rng: np.random.Generator
) -> tuple[int, int, int] | None:
    """Sample an action of one primitive from the Boltzmann distribution over its scores.

    Args:
        scores: (rotations, masked pixels), in row-major order.
        mask: Boolean (rows, columns).
        temperature: With 0, one of the best actions is taken.
        rng: Draws the sample, and breaks ties.

    Returns:
        (rotation, row, column), or None if no score is finite.
    """
    scores = np.where(np.isfinite(scores), scores, -np.inf)
    best = scores.max(initial=-np.inf)
    if best == -np.inf:
        return None
    if temperature:
        weights = np.exp((scores.astype(np.float64) - best) / temperature).ravel()
        sample = rng.choice(weights.size, p=weights / weights.sum())
    else:
        ties = np.flatnonzero(scores == best)
        sample = ties[int(rng.random() * len(ties))]
    rotation, masked_pixel = divmod(int(sample), scores.shape[1])
    row, column = divmod(int(np.flatnonzero(mask)[masked_pixel]), mask.shape[1])
    return rotation, row, column


def annealed(start: float, end: float, actions: int, learner: LearnerSettings) -> float:
    """Return a value that decays geometrically from `start` to `end` over the first `anneal_actions` actions."""
    return float(start * (end / start) ** min(actions / learner.anneal_actions, 1.0))
