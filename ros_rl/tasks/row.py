"""Line equal cubes up."""

import math
from collections.abc import Iterator

import numpy as np

from ros_rl.core.actions import Reading
from ros_rl.core.arrays import Array
from ros_rl.core.heightmap import Heightmap
from ros_rl.tasks.building import ADJACENT_EDGES, BARE_SHARE, DOUBT_M, Building
from ros_rl.tasks.towers import faces

_STRAIGHT_M = 0.02


class Row(Building):
    scene = "row"

    def read(self, heightmap: Heightmap) -> Reading:
        task = self.settings.task
        towers = self._towers(heightmap)
        whole = [tower for tower in towers.all if tower.whole and tower.levels == 1 and tower.seen_share > BARE_SHARE]
        centres_m = np.array([tower.centre_m for tower in whole])
        row = [whole[at] for at in longest_row(centres_m, towers.edge_m, task.blocks, DOUBT_M)]
        built = faces(row, heightmap) if len(row) > 1 else None
        return Reading(max(len(row), 1) / task.blocks, built, size_m=towers.edge_m)


def longest_row(centres_m: Array, edge_m: float, most: int, doubt_m: float = 0.0) -> list[int]:
    """The most cubes, in order, whose centres are within 20 mm of a line and whose gaps are under half an edge."""

    reach_m = ADJACENT_EDGES * edge_m - doubt_m
    neighbours = [[at for at, other in enumerate(centres_m) if math.dist(each, other) < reach_m] for each in centres_m]

    def chains(length: int) -> Iterator[list[int]]:
        if length == 1:
            return ([at] for at in range(len(centres_m)))
        return ([*chain, at] for chain in chains(length - 1) for at in neighbours[chain[-1]] if at not in chain)

    def straight(chain: list[int]) -> bool:
        if len(chain) < 3:
            return True
        offsets_m = centres_m[chain] - centres_m[chain].mean(axis=0)
        along_m, across_m = np.linalg.svd(offsets_m)[2] @ offsets_m.T
        steps_m = np.diff(along_m) * np.sign(along_m[-1] - along_m[0])
        return bool(np.abs(across_m).max() < _STRAIGHT_M - doubt_m and steps_m.min() > edge_m / 2)

    return next((chain for length in range(most, 0, -1) for chain in chains(length) if straight(chain)), [])
