"""The network that estimates a grasp's chance of success, after Dex-Net's GQ-CNN (Mahler et al., 2017)."""

import numpy as np
import torch
from torch import Tensor, nn

from ros_rl.affordance.grasps.inputs import (
    FEATURE_SCALES,
    OPENING_FEATURE,
    PATCH_ACROSS_M,
    PATCH_ALONG_M,
    SCORE_FEATURE,
    THICKNESS_FEATURE,
    WIDTH_FEATURE,
    GraspInputs,
)
from ros_rl.affordance.supervised import OutcomeNetwork
from ros_rl.core.arrays import Array
from ros_rl.core.learning_settings import GRASP_NETWORK
from ros_rl.learning.weights import seeded
from ros_rl.store.checkpoint import Checkpoint

_FINE_HEIGHT_M = 0.008  # One channel resolves heights on this scale, for thin parts, and another on the next.
_COARSE_HEIGHT_M = 0.05
_HIDDEN = 96


class GraspNetwork(OutcomeNetwork):
    """A small CNN whose output is added to the logit of the antipodal score. Untrained, it ranks as that score does."""

    name = GRASP_NETWORK
    along_m: Tensor
    across_m: Tensor
    scales: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.trunk = nn.Sequential(
            nn.Conv2d(4, 16, 4, 2, 1),
            nn.ReLU(),
            nn.Conv2d(16, 32, 3, 2, 1),
            nn.ReLU(),
            nn.Conv2d(32, 32, 3, 1, 1),
            nn.ReLU(),
            nn.Conv2d(32, 48, 3, 2, 1),
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(48 * len(PATCH_ALONG_M) * len(PATCH_ACROSS_M) // 64, _HIDDEN),
        )
        for layer in self.trunk:
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight)
        self.geometry = nn.Linear(len(FEATURE_SCALES), _HIDDEN)
        self.head = nn.Sequential(nn.ReLU(), nn.Linear(_HIDDEN, _HIDDEN), nn.ReLU())
        self.output = nn.Linear(_HIDDEN, 1)
        nn.init.zeros_(self.output.weight)
        nn.init.zeros_(self.output.bias)
        self.prior_weight = nn.Parameter(torch.ones(()))
        for name, values in (("along_m", PATCH_ALONG_M), ("across_m", PATCH_ACROSS_M), ("scales", FEATURE_SCALES)):
            self.register_buffer(name, torch.from_numpy(values.astype(np.float32)), persistent=False)

    def forward(self, patches: Tensor, features: Tensor) -> Tensor:
        """Return the logit of success (n,), from the tensors of a `GraspInputs`."""
        height_m, unseen = patches.unbind(dim=3)
        opening_m, thickness_m, width_m = features[:, [OPENING_FEATURE, THICKNESS_FEATURE, WIDTH_FEATURE]].T[..., None]
        along = (thickness_m / 2 - (self.along_m.abs() - (opening_m + thickness_m) / 2).abs()) / 0.0035 + 0.5
        across = (width_m / 2 - self.across_m.abs()) / 0.003 + 0.5
        fingers = across.clamp(0, 1)[:, :, None] * along.clamp(0, 1)[:, None]
        fine, coarse = (height_m / _FINE_HEIGHT_M).clamp(-1, 1), (height_m / _COARSE_HEIGHT_M).clamp(-2, 2)
        image = torch.stack([fine, coarse, unseen, fingers], dim=3).permute(0, 3, 1, 2)
        hidden = self.head(self.trunk(image) + self.geometry(features / self.scales))
        prior = torch.logit(0.05 + 0.9 * features[:, SCORE_FEATURE])
        return torch.as_tensor(self.output(hidden)[:, 0] + self.prior_weight * prior)

    def success_chances(self, inputs: GraspInputs) -> Array:
        """Return each grasp's estimated chance of success."""
        with torch.inference_mode():
            return torch.sigmoid(self(*map(torch.from_numpy, inputs))).numpy()


def grasp_network(seed: int, checkpoint: Checkpoint | None = None) -> GraspNetwork:
    """Return a network with the checkpoint's weights, or else with random ones from the seed."""
    with seeded(seed):
        network = GraspNetwork()
    if checkpoint:
        network.load_tensors(checkpoint.tensors)
    return network


def mirrored(patches: Tensor, rng: np.random.Generator) -> Tensor:
    """Return the patches mirrored at random along and across the jaws, which changes no grasp's outcome."""
    quarters = zip(patches.tensor_split(4), rng.permutation(4), strict=True)
    return torch.cat([part.flip(((), (1,), (2,), (1, 2))[choice]) for part, choice in quarters])
