"""The placement network: where an object comes to rest, given its shape in the gripper and how it was grasped."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ros_rl.affordance.supervised import OutcomeNetwork
from ros_rl.arrangement.features import LINES, PlacementInputs
from ros_rl.core.arrays import Array
from ros_rl.core.learning_settings import PLACEMENT_NETWORK
from ros_rl.learning.weights import seeded
from ros_rl.store.checkpoint import Checkpoint

_HIDDEN = 64
_TOLERANCE_MM = 2.5  # A place's value is the chance that each error is smaller than this.
_VIEW_GAIN = 4.0  # A calibration error of some millimetres must be learned within a few hundred places.
# For the mirror images along the closing axis, across it, and both: the signs of the odd inputs, and of the errors.
_ODD_SIGNS = torch.tensor([[1.0, 1, 1], [-1, -1, 1], [1, 1, -1], [-1, -1, -1]])[:, None]
_ERROR_SIGNS = torch.tensor([[1.0, 1, 1], [-1, 1, -1], [1, -1, -1], [-1, -1, 1]])[:, None]


class Prediction(NamedTuple):
    """The placement network's output for n moves.

    Attributes:
        error_m: (n, 3), the expected error along the closing axis, across it, and in rotation, as an arc.
        value: (n,), the chance that the place is accurate once that error is allowed for.
    """

    error_m: Array
    value: Array


class PlacementNetwork(OutcomeNetwork):
    """Predicts a Cauchy distribution of the error between where a grasp and a place aim an object, and where it rests.

    The error is in the tool's frame, in millimetres: along the closing axis, across it, and the rotation as an arc.
    The part that depends on the object is equivariant to the gripper's two mirror symmetries. Untrained, the network
    expects no error, and has the spread that geometry suggests.
    """

    name = PLACEMENT_NETWORK

    def __init__(self) -> None:
        super().__init__()
        self.trunk = nn.Sequential(
            nn.Linear(2 * LINES + 3 + 7, _HIDDEN), nn.SiLU(), nn.Linear(_HIDDEN, _HIDDEN), nn.SiLU()
        )
        self.output = nn.Linear(_HIDDEN, 6)
        self.view = nn.Linear(4, 2, bias=False)
        for parameter in (*self.output.parameters(), self.view.weight):
            nn.init.zeros_(parameter)

    def forward(self, faces: Tensor, odd: Tensor, even: Tensor, view: Tensor) -> tuple[Tensor, Tensor]:
        """Return the error's median and the logarithm of its scale, each (n, 3), from a `PlacementInputs`."""
        mirrored = torch.stack([faces, faces.flip(1), faces.flip(2), faces.flip(1, 2)]).flatten(2)
        outputs = self.output(self.trunk(torch.cat([mirrored, odd * _ODD_SIGNS, even.expand(4, -1, -1)], dim=2)))
        median = (outputs[..., :3] * _ERROR_SIGNS).mean(dim=0) + nn.functional.pad(_VIEW_GAIN * self.view(view), (0, 1))
        return median, (outputs[..., 3:].mean(dim=0) + even[:, :1]).clamp(-1.5, 3.5)

    def predict(self, inputs: PlacementInputs) -> Prediction:
        """Return each move's expected error, and the chance that it is accurate once that is allowed for."""
        with torch.inference_mode():
            median_mm, log_scale = self(*map(torch.from_numpy, inputs))
        chances = 2 / math.pi * np.arctan(_TOLERANCE_MM / np.exp(log_scale.numpy()))
        return Prediction(median_mm.numpy() / 1000, chances.prod(axis=1))

    def loss(self, inputs: PlacementInputs, errors_m: Array) -> Tensor:
        """Return the mean negative log-likelihood of measured errors (n, 3), less a constant."""
        median_mm, log_scale = self(*map(torch.from_numpy, inputs))
        residuals = (1000 * torch.from_numpy(errors_m) - median_mm) * torch.exp(-log_scale)
        return torch.as_tensor((log_scale + torch.log1p(residuals.square())).mean())


def placement_network(seed: int, checkpoint: Checkpoint | None = None) -> PlacementNetwork:
    """Return a network with the checkpoint's weights, or else with random ones from the seed."""
    with seeded(seed):
        network = PlacementNetwork()
    if checkpoint:
        network.load_tensors(checkpoint.tensors)
    return network
