"""A linear layer applied at all rotations at once, by the convolution theorem, with a fifth of the multiplications."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from ros_rl.affordance.grid import ROTATIONS
from ros_rl.affordance.networks.rings import RingSampler

_FREQUENCIES = ROTATIONS // 2
_ANGLES = torch.arange(_FREQUENCIES)[:, None] * torch.arange(ROTATIONS) * (math.tau / ROTATIONS)
# The real Fourier basis: each frequency's cosine and sine. Frequency 0 has no sine, so the Nyquist frequency, which has
# none either, takes that row.
_BASIS = torch.stack([_ANGLES.cos(), _ANGLES.sin()], dim=1).flatten(0, 1)
_BASIS[1] = (-1.0) ** torch.arange(ROTATIONS)
_INVERSE = _BASIS.T / _BASIS.square().sum(dim=1)


class Orbits:
    """The ring features, grouped by how a rotation permutes them.

    Attributes:
        rotating: Feature indices (rotations, orbits). One rotation step moves each to the next row.
        invariant: The indices of the features that no rotation changes.
    """

    def __init__(self, rings: RingSampler) -> None:
        permutations = np.stack([rings.permutation(rotation) for rotation in range(ROTATIONS)])
        rotates = permutations[0] != permutations[1]
        self.rotating = torch.from_numpy(permutations[:, rotates & (permutations.argmin(axis=0) == 0)].copy())
        self.invariant = torch.from_numpy(np.flatnonzero(~rotates))


class CircularLayer:
    """A linear layer on ring features, in the Fourier domain. Build a new one after the layer's weights change."""

    def __init__(self, layer: nn.Linear, orbits: Orbits) -> None:
        device = layer.weight.device
        self._rotating = orbits.rotating.flatten().to(device)
        self._invariant = orbits.invariant.to(device)
        self._basis = _BASIS.to(device)
        self._inverse = _INVERSE.to(device)
        weights = layer.weight.T.contiguous()
        cos, sin = self._spectra(weights).view(_FREQUENCIES, 2, -1, layer.out_features).unbind(1)
        self._spectral_weights = torch.cat([torch.cat([cos, -sin], dim=2), torch.cat([sin, cos], dim=2)], dim=1).mT
        self._spectral_weights[0] = torch.block_diag(cos[0], sin[0]).T  # type: ignore[no-untyped-call]
        self._invariant_weights = weights.index_select(0, self._invariant).T
        self._bias = layer.bias[:, None]

    def __call__(self, features: Tensor) -> Tensor:
        """Apply the layer at every rotation: from (features, n) to (rotations, units, n)."""
        count, units = features.shape[1], len(self._bias)
        mixed = torch.bmm(self._spectral_weights, self._spectra(features).view(_FREQUENCIES, -1, count))
        invariant_part = torch.addmm(self._bias, self._invariant_weights, features.index_select(0, self._invariant))
        mixed[0, :units] += ROTATIONS * invariant_part
        return (self._inverse @ mixed.view(ROTATIONS, -1)).view(ROTATIONS, units, count)

    def _spectra(self, by_feature: Tensor) -> Tensor:
        return self._basis @ by_feature.index_select(0, self._rotating).view(ROTATIONS, -1)
