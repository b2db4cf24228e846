"""Finds and scores the grasps of one heightmap, with the network or by geometry alone."""

from typing import NamedTuple

import numpy as np

from ros_rl.affordance.grasps.feasibility import FreeSpace
from ros_rl.affordance.grasps.inputs import SCORE_FEATURE, GraspDescriber
from ros_rl.affordance.grasps.network import GraspNetwork
from ros_rl.affordance.grasps.sampler import perturb, sample_grasps
from ros_rl.core.arrays import Array
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.settings import Settings

_SHORTLIST = 96  # The network scores this many grasps, the best by geometry.
_REFINED = 4  # This many of the best are varied a little, this many times in all.
_VARIATIONS = 32


class ScoredGrasps(NamedTuple):
    """Grasps, as `poses.COLUMNS` describes them, and each one's estimated chance of success."""

    grasps: Array
    scores: Array


class GraspRanker:
    """Scores grasps on one heightmap. Without a network, the score is the antipodal one.

    Attributes:
        space: Where the gripper fits.
    """

    def __init__(self, heightmap: Heightmap, settings: Settings, network: GraspNetwork | None) -> None:
        self.space = FreeSpace(heightmap, settings)
        self._heightmap = heightmap
        self._network = network
        self._describer = GraspDescriber(heightmap, settings)

    def search(self, rng: np.random.Generator, mask: Array | None = None) -> ScoredGrasps:
        """Sample grasps on the true pixels of `mask`, refine the best, and return them all in no particular order."""
        first = self.score(sample_grasps(self._heightmap, self.space, rng, mask))
        if not len(first.grasps):
            return first
        second = self.score(perturb(first.grasps[np.argsort(-first.scores)[:_REFINED]], _VARIATIONS, self.space, rng))
        return ScoredGrasps(np.vstack([first.grasps, second.grasps]), np.append(first.scores, second.scores))

    def geometric_scores(self, grasps: Array) -> Array:
        """Return the grasps' hand-written scores, from 0 to 1."""
        return self._describer.features(grasps)[:, SCORE_FEATURE]

    def score(self, grasps: Array) -> ScoredGrasps:
        """Score the grasps. With a network, only the shortlisted ones are returned."""
        features = self._describer.features(grasps)
        if not (self._network and len(grasps)):
            return ScoredGrasps(grasps, features[:, SCORE_FEATURE])
        best = np.argsort(-features[:, SCORE_FEATURE])[:_SHORTLIST]
        chances = self._network.success_chances(self._describer.inputs(grasps[best], features[best]))
        return ScoredGrasps(grasps[best], chances)
