"""Embeds candidate actions with the hidden layers of policies that were trained on other tasks."""

from collections.abc import Sequence

import numpy as np

from ros_rl.affordance.grid import Grid
from ros_rl.affordance.networks import restore_network, with_task_of
from ros_rl.affordance.networks.equivariant import EquivariantNetwork
from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.settings import Settings
from ros_rl.store.checkpoint import Checkpoint
from ros_rl.tasks import Task, make_task

STRIDE_PX = 2  # between two embedded points, on the action grid


def downsample_mask(mask: Array) -> Array:
    """Max-pool a boolean mask (rows, columns) over squares of STRIDE_PX, padding it if needed."""
    padded = np.pad(mask, [(0, -size % STRIDE_PX) for size in mask.shape])
    return np.asarray(padded.reshape(-1, STRIDE_PX, padded.shape[1] // STRIDE_PX, STRIDE_PX).any(axis=(1, 3)))


def sample_points_px(coarse_mask: Array) -> Array:
    """Return the centre of each true square of a downsampled mask, as (points, 2) action-grid rows and columns."""
    return np.argwhere(coarse_mask) * STRIDE_PX + (STRIDE_PX - 1) / 2


class ActionEmbedder:
    """Runs several building tasks' networks as feature extractors. Each reads the heightmap by its own task."""

    def __init__(self, checkpoints: Sequence[Checkpoint], settings: Settings) -> None:
        self._policies: list[tuple[Task, EquivariantNetwork]] = []
        for checkpoint in checkpoints:
            task_settings = with_task_of(checkpoint, settings)
            network, task = restore_network(checkpoint, task_settings), make_task(task_settings)
            if not (isinstance(network, EquivariantNetwork) and network.config.symmetric_grasps and task.places):
                raise RosRlError(
                    f"The '{checkpoint.network}' policy for '{checkpoint.task}' has no embedding for each rotation of "
                    "a grasp and a place. Use policies of building tasks, with the default network."
                )
            self._policies.append((task, network))

    def embed(self, heightmap: Heightmap, primitive: int, points_px: Array, yaw_rad: float | None = None) -> Array:
        """Embed a primitive at each point.

        Args:
            heightmap: The scene.
            primitive: Grasp or place.
            points_px: (points, 2), as row and column on the action grid.
            yaw_rad: The one rotation to embed, or None for every distinct rotation.

        Returns:
            (policies, points, rotations, features).
        """
        poses = np.column_stack([points_px, np.full(len(points_px), yaw_rad or 0.0)])
        return np.stack(
            [
                network.embeddings(network.encode(Grid.of(heightmap, task)), primitive, poses, yaw_rad is None)
                for task, network in self._policies
            ]
        )
