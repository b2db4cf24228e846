"""Ground-truth checks of whether cubes form a structure.

Each takes the cubes' true centres, of shape (cubes, 3) with z measured from the table, and their edge length.
"""

import itertools
import math

import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.tasks.building import ADJACENT_EDGES
from ros_rl.tasks.row import longest_row


def is_stack(centres_m: Array, edge_m: float) -> bool:
    """Return whether each cube rests on the one below, offset by less than half an edge."""
    centres_m = centres_m[np.argsort(centres_m[:, 2])]
    offsets_m = np.linalg.norm(np.diff(centres_m[:, :2], axis=0), axis=1)
    return _at_levels(centres_m, edge_m, np.arange(len(centres_m))) and bool((offsets_m < edge_m / 2).all())


def is_row(centres_m: Array, edge_m: float) -> bool:
    """Return whether all cubes rest on the table in one row, within the `row` task's tolerances."""
    count = len(centres_m)
    return is_flat(centres_m, edge_m) and len(longest_row(centres_m[:, :2], edge_m, count)) == count


def is_square(centres_m: Array, edge_m: float) -> bool:
    """Return whether four cubes form two stacks of two, whose bases have a gap of under half an edge."""
    return any(
        is_stack(centres_m[[a, on_a]], edge_m)
        and is_stack(centres_m[[b, on_b]], edge_m)
        and max(centres_m[[a, b], 2]) < edge_m
        and math.dist(centres_m[a], centres_m[b]) < ADJACENT_EDGES * edge_m
        for a, on_a, b, on_b in itertools.permutations(range(4))
    )


def is_flat(centres_m: Array, edge_m: float) -> bool:
    """Return whether every cube rests on the table."""
    return _at_levels(centres_m, edge_m, np.zeros(len(centres_m)))


def _at_levels(centres_m: Array, edge_m: float, levels: Array) -> bool:
    return bool(np.allclose(centres_m[:, 2] / edge_m - 0.5, levels, atol=0.1))
