"""A policy of your own: grasp the highest object across its narrow side, and learn how deep to reach.

PYTHONPATH=examples ./run eval --task clear --policy highest_first:HighestFirst --trials 5
"""

import math

import cv2
import numpy as np

import ros_rl

DEPTHS_M = np.array([0.005, 0.015, 0.03])


class HighestFirst(ros_rl.Policy):
    """The depth is a three-armed bandit, which explores by Thompson sampling."""

    def __init__(self, settings: ros_rl.Settings | None = None) -> None:
        super().__init__(settings)
        self.counts = np.ones((len(DEPTHS_M), 2))  # Of each depth's successes and failures.

    def choose(self, observation: ros_rl.Observation, explore: bool = False) -> ros_rl.Action | None:
        """Return a grasp of the highest patch, or after failures of a lower one; None for an empty table."""
        heightmap = observation.heightmap
        count, labels = cv2.connectedComponents((heightmap.surface_m > 0.015).astype(np.uint8))
        patches = [labels == label for label in range(1, count) if np.count_nonzero(labels == label) > 25]
        if not patches:
            return None
        patches.sort(key=lambda patch: -heightmap.surface_m[patch].max())
        patch = patches[observation.failures % len(patches)]
        top = patch & (heightmap.surface_m > heightmap.surface_m[patch].max() - 0.012)
        (column, row), (width, height), angle_deg = cv2.minAreaRect(cv2.findNonZero(top.astype(np.uint8)))
        workspace = heightmap.workspace
        x_m = workspace.x_min_m + (column + 0.5) * workspace.resolution_m
        y_m = workspace.y_min_m + (row + 0.5) * workspace.resolution_m
        yaw_rad = math.radians(angle_deg + 90 * (width > height))
        chances = self.rng.beta(*self.counts.T) if explore else self.counts[:, 0] / self.counts.sum(axis=1)
        z_m, depth_m = heightmap.surface_z_m(x_m, y_m), DEPTHS_M[np.argmax(chances + DEPTHS_M)]
        return ros_rl.Action(ros_rl.Primitive.GRASP, x_m, y_m, z_m, yaw_rad, depth_m=depth_m)

    def learn(self, transition: ros_rl.Transition) -> None:
        """Count the grasp's outcome."""
        depth = np.abs(DEPTHS_M - transition.intent.action.depth_m).argmin()
        self.counts[depth, 0 if transition.result.score.succeeded else 1] += 1

    def state(self) -> dict[str, np.ndarray]:
        """Return the counts, for the run's checkpoint."""
        return {"counts": self.counts}

    def load_state(self, state: dict[str, np.ndarray]) -> None:
        """Take the counts from a checkpoint."""
        self.counts = state["counts"]
