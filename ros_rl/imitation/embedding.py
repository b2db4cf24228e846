"""What other tasks' policies make of each cell and rotation, short of a value."""

from collections.abc import Sequence

import numpy as np

from ros_rl.affordance.grid import Grid
from ros_rl.affordance.networks import restored, with_task_of
from ros_rl.affordance.networks.equivariant import EquivariantNetwork
from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.settings import Settings
from ros_rl.store.checkpoint import Checkpoint
from ros_rl.tasks import Task, make_task

STRIDE = 2  # grid cells between two points that are embedded


def lattice(mask: Array) -> Array:
    """Which blocks of STRIDE x STRIDE cells the mask touches."""
    padded = np.pad(mask, [(0, -size % STRIDE) for size in mask.shape])
    return np.asarray(padded.reshape(-1, STRIDE, padded.shape[1] // STRIDE, STRIDE).any(axis=(1, 3)))


def points_of(blocks: Array) -> Array:
    """The rows and columns, on the grid, of their middles."""
    return np.argwhere(blocks) * STRIDE + (STRIDE - 1) / 2


class Embedders:
    def __init__(self, checkpoints: Sequence[Checkpoint], settings: Settings) -> None:
        self._policies: list[tuple[Task, EquivariantNetwork]] = []
        for checkpoint in checkpoints:
            own = with_task_of(checkpoint, settings)
            network, task = restored(checkpoint, own), make_task(own)
            if not (isinstance(network, EquivariantNetwork) and network.design.symmetric_grasps and task.places):
                raise RosRlError(
                    f"The '{checkpoint.network}' policy for '{checkpoint.task}' has no embedding for each rotation of "
                    "a grasp and a place. Use policies of building tasks, with the default network."
                )
            self._policies.append((task, network))

    def embed(self, heightmap: Heightmap, primitive: int, points: Array, yaw_rad: float | None = None) -> Array:
        """(policies, points, rotations, units): at that yaw, or at each distinct rotation."""
        poses = np.column_stack([points, np.full(len(points), yaw_rad or 0.0)])
        return np.stack(
            [
                network.embeddings(network.encode(Grid.of(heightmap, task)), primitive, poses, yaw_rad is None)
                for task, network in self._policies
            ]
        )
