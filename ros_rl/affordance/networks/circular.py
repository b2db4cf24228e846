"""A layer applied at all rotations at once, by the convolution theorem: a fifth of the multiplications."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from ros_rl.affordance.grid import ROTATIONS
from ros_rl.affordance.networks.rings import Rings

_PAIRS = ROTATIONS // 2
_ANGLES = torch.arange(_PAIRS)[:, None] * torch.arange(ROTATIONS) * (math.tau / ROTATIONS)
# Each frequency's cosine and sine. Frequency 0 has no sine, so the highest, which has none either, takes that row.
_BASIS = torch.stack([_ANGLES.cos(), _ANGLES.sin()], dim=1).flatten(0, 1)
_BASIS[1] = (-1.0) ** torch.arange(ROTATIONS)
_INVERSE = _BASIS.T / _BASIS.square().sum(dim=1)


class Orbits:
    """Which features a rotation moves into each other, and which it leaves alone."""

    def __init__(self, rings: Rings) -> None:
        turned = np.stack([rings.turned(turn) for turn in range(ROTATIONS)])
        moves = turned[0] != turned[1]
        self.circling = torch.from_numpy(turned[:, moves & (turned.argmin(axis=0) == 0)].copy())  # (rotations, orbits)
        self.still = torch.from_numpy(np.flatnonzero(~moves))


class CircularLayer:
    """Holds a layer's weights as they are now."""

    def __init__(self, layer: nn.Linear, orbits: Orbits) -> None:
        device = layer.weight.device
        self._circling, self._still = orbits.circling.flatten().to(device), orbits.still.to(device)
        self._basis, self._inverse = _BASIS.to(device), _INVERSE.to(device)
        weights = layer.weight.T.contiguous()
        cos, sin = self._spectra(weights).view(_PAIRS, 2, -1, layer.out_features).unbind(1)
        self._mixers = torch.cat([torch.cat([cos, -sin], dim=2), torch.cat([sin, cos], dim=2)], dim=1).mT
        self._mixers[0] = torch.block_diag(cos[0], sin[0]).T  # type: ignore[no-untyped-call]
        self._still_weights, self._bias = weights.index_select(0, self._still).T, layer.bias[:, None]

    def __call__(self, features: Tensor) -> Tensor:
        """From (features, n) to (rotations, units, n)."""
        count, units = features.shape[1], len(self._bias)
        mixed = torch.bmm(self._mixers, self._spectra(features).view(_PAIRS, -1, count))
        at_any_rotation = torch.addmm(self._bias, self._still_weights, features.index_select(0, self._still))
        mixed[0, :units] += ROTATIONS * at_any_rotation
        return (self._inverse @ mixed.view(ROTATIONS, -1)).view(ROTATIONS, units, count)

    def _spectra(self, by_feature: Tensor) -> Tensor:
        return self._basis @ by_feature.index_select(0, self._circling).view(ROTATIONS, -1)
