"""The cost of a network: its parameters, and the operations of one pass over the workspace."""

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from ros_rl.affordance.grid import ROTATIONS, ActionIndex, Grid
from ros_rl.affordance.networks.base import ValueNetwork
from ros_rl.affordance.networks.rotating import RotatingNetwork
from ros_rl.core.actions import Primitive
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.settings import Settings
from ros_rl.tasks import make_task


def parameter_count(network: ValueNetwork) -> int:
    """Return the number of trainable values in the network."""
    return sum(parameter.numel() for parameter in network.parameters())


def operation_count(network: ValueNetwork, settings: Settings) -> int:
    """Return the FLOPs of the convolutions and matrix products that value every primitive, rotation and pixel."""
    shape = settings.workspace.shape
    empty = Heightmap(settings.workspace, np.zeros(shape, np.float32), np.zeros((*shape, 3), np.uint8))
    grid = Grid.of(empty, make_task(settings))
    with FlopCounterMode(display=False) as counter, torch.no_grad():
        if isinstance(network, RotatingNetwork):  # Its 48 passes cost the same, and each takes seconds.
            network([network.encode(grid)], [ActionIndex(Primitive.PUSH, 0, 0, 0)], None)
            return int(counter.get_total_flops()) * len(Primitive) * ROTATIONS
        network.values(network.encode(grid), np.ones_like(grid.masks))
        return int(counter.get_total_flops())
