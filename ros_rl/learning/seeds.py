"""Seeds that keep training and evaluation apart, so that a policy is never evaluated on a scene it was trained on."""

import numpy as np


def split_seed(seed: int, *, training: bool) -> int:
    """Map a seed into the training split (even numbers) or the evaluation split (odd numbers)."""
    return 2 * seed + (0 if training else 1)


def scene_seed(mode: str, seed: int, trial: int) -> int:
    """Return the scene seed of one trial of a run. Every mode but `train` uses the evaluation split."""
    return split_seed(int(np.random.default_rng([seed, trial]).integers(2**61)), training=mode == "train")


def training_seed(rng: np.random.Generator) -> int:
    """Draw a seed from the training split."""
    return split_seed(int(rng.integers(2**30)), training=True)
