"""The task `row`: line up equal cubes."""

import math
from collections.abc import Iterator

import numpy as np

from ros_rl.core.actions import Reading
from ros_rl.core.arrays import Array
from ros_rl.core.heightmap import Heightmap
from ros_rl.tasks.building import ADJACENT_EDGES, CAMERA_MARGIN_M, MIN_VISIBLE_FRACTION, Building
from ros_rl.tasks.towers import top_face_mask

_MAX_OFF_LINE_M = 0.02


class Row(Building):
    """Builds a straight row of cubes, at any position and angle."""

    scene = "row"

    def read(self, heightmap: Heightmap) -> Reading:
        """Return the fraction of the cubes that are in the longest row, and mark them as built."""
        task = self.settings.task
        towers = self._towers(heightmap)
        whole = [
            tower
            for tower in towers.all
            if tower.whole and tower.levels == 1 and tower.visible_fraction > MIN_VISIBLE_FRACTION
        ]
        centres_m = np.array([tower.centre_m for tower in whole])
        row = [whole[at] for at in longest_row(centres_m, towers.edge_m, task.blocks, CAMERA_MARGIN_M)]
        built = top_face_mask(row, heightmap) if len(row) > 1 else None
        return Reading(max(len(row), 1) / task.blocks, built, size_m=towers.edge_m)


def longest_row(centres_m: Array, edge_m: float, max_length: int, margin_m: float = 0.0) -> list[int]:
    """Return the indices, in order, of the longest row: centres within 20 mm of a line, and gaps under half an edge.

    Args:
        centres_m: (cubes, 2), their x and y.
        edge_m: The cubes' edge length.
        max_length: No longer row is searched for.
        margin_m: Tightens both limits.
    """

    reach_m = ADJACENT_EDGES * edge_m - margin_m
    neighbours = [[at for at, other in enumerate(centres_m) if math.dist(each, other) < reach_m] for each in centres_m]

    def sequences(length: int) -> Iterator[list[int]]:
        if length == 1:
            return ([at] for at in range(len(centres_m)))
        return (
            [*sequence, at]
            for sequence in sequences(length - 1)
            for at in neighbours[sequence[-1]]
            if at not in sequence
        )

    def straight(sequence: list[int]) -> bool:
        if len(sequence) < 3:
            return True
        offsets_m = centres_m[sequence] - centres_m[sequence].mean(axis=0)
        along_m, across_m = np.linalg.svd(offsets_m)[2] @ offsets_m.T
        steps_m = np.diff(along_m) * np.sign(along_m[-1] - along_m[0])
        return bool(np.abs(across_m).max() < _MAX_OFF_LINE_M - margin_m and steps_m.min() > edge_m / 2)

    return next(
        (sequence for length in range(max_length, 0, -1) for sequence in sequences(length) if straight(sequence)), []
    )
