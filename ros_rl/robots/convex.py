"""The distance between convex hulls, by Gilbert's algorithm (1966)."""

import numpy as np

from ros_rl.core.arrays import Array

_ITERATIONS = 40


def are_apart(first_m: Array, second_m: Array, margin_m: float) -> bool:
    """Return whether, in each of n cases, a plane separates two sets of points (n, points, 3) by `margin_m`.

    True is proof. False may also mean that the search did not find the plane.
    """
    nearest_m = first_m.mean(axis=1) - second_m.mean(axis=1)  # A point of their Minkowski difference.
    for _ in range(_ITERATIONS):
        cases, direction = np.arange(len(nearest_m)), nearest_m[..., None]
        support_m = first_m[cases, (first_m @ direction).argmin(axis=1)[:, 0]]
        support_m -= second_m[cases, (second_m @ direction).argmax(axis=1)[:, 0]]
        undecided = (support_m * nearest_m).sum(axis=1) <= margin_m * np.linalg.norm(nearest_m, axis=1)
        if not undecided.any():
            return True
        first_m, second_m, nearest_m = first_m[undecided], second_m[undecided], nearest_m[undecided]
        step_m = support_m[undecided] - nearest_m
        fractions = -(nearest_m * step_m).sum(axis=1) / np.maximum(np.square(step_m).sum(axis=1), 1e-18)
        nearest_m = nearest_m + fractions.clip(0, 1)[:, None] * step_m
    return False
