"""A network in which turning the table turns the values, by construction."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ros_rl.affordance.grid import ROTATION_STEP_RAD, ROTATIONS, Grid, Index
from ros_rl.affordance.networks.base import Encoding, ValueNetwork, initialise, random_errors
from ros_rl.affordance.networks.circular import CircularLayer, Orbits
from ros_rl.affordance.networks.rings import CONTEXT, Rings
from ros_rl.core.actions import Primitive
from ros_rl.core.arrays import Array
from ros_rl.core.settings import Settings

_LIFTED, _HIDDEN = 32, 48
_DROPOUT = 0.2
_LATTICES_M = (0.012, 0.008, 0.008)  # each primitive's values are computed this far apart, and interpolated
_CHUNK = 384  # points at a time, which keeps the work in the cache


class _Branch(nn.Module):
    """One primitive's layers."""

    def __init__(self, rings: Rings, symmetric: bool, pools: bool) -> None:
        super().__init__()
        self._symmetric = symmetric
        self._unturned = torch.from_numpy(np.stack([rings.turned(-turn) for turn in range(ROTATIONS)], axis=1))
        self.lift, self.hidden = nn.Linear(rings.features, _LIFTED), nn.Linear(_LIFTED, _HIDDEN)
        self.pooled = nn.Linear(_LIFTED, _HIDDEN, bias=False) if pools else None
        self.output = nn.Linear(_HIDDEN, 2)
        self.context = nn.Linear(CONTEXT, 1, bias=False)  # straight to the value, which grows with the progress
        self.reset()

    def reset(self) -> None:
        initialise(self.lift, std=0.5 / self.lift.in_features**0.5)
        for layer in filter(None, (self.hidden, self.pooled)):
            initialise(layer)
        initialise(self.output, std=0.01)
        initialise(self.context, std=0.01)

    def kernels(self, first_only: bool) -> Tensor:
        """The first layer (features, turns, units), at turns spread evenly round the circle.

        It is turned instead of the table, so each point is sampled once. One rotation's output may need fewer turns.
        """
        step = 1 if self.pooled or not first_only else ROTATIONS // (1 + self._symmetric)
        weights = self.lift.weight.T.contiguous()
        return functional.embedding(self._unturned[:, ::step].to(weights.device), weights)

    def forward(self, features: Tensor, kept: Tensor) -> Tensor:
        """(n, 2), at each point's own rotation. `kept` scales the units, for dropout."""
        outputs: Tensor = self.output(self.activations(features, self.kernels(True), True, kept)[1])
        outputs[..., 1] += self.context(features[:, -CONTEXT:])
        return outputs[:, 0]

    def at_all_rotations(self, features: Tensor, lift: CircularLayer) -> Tensor:
        """The same from (features, n) to (rotations, n, 2), but faster. A symmetric branch has half the rotations."""
        lifted = lift(features).relu_()
        turned = lifted[: ROTATIONS // 2] + lifted[ROTATIONS // 2 :] if self._symmetric else lifted
        hidden = torch.bmm(self.hidden.weight.expand(len(turned), -1, -1), turned)
        hidden += self.hidden.bias[:, None] + (self.pooled.weight @ lifted.amax(dim=0) if self.pooled else 0)
        outputs = torch.baddbmm(
            self.output.bias[:, None], self.output.weight.expand(len(turned), -1, -1), hidden.relu_()
        )
        outputs[:, 1:] += self.context.weight @ features[-CONTEXT:]
        return outputs.mT

    def activations(
        self, features: Tensor, kernels: Tensor, first_only: bool, kept: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Of the two layers: (n, rotations, units) each."""
        turns = kernels.shape[1]
        lifted = (
            torch.addmm(self.lift.bias.repeat(turns), features, kernels.flatten(1)).relu_().view(-1, turns, _LIFTED)
        )
        lifted = lifted if kept is None else lifted * kept[:, None]
        wanted = 1 if first_only else turns // (1 + self._symmetric)
        turned = lifted[:, :wanted]
        if self._symmetric:  # the two fingers are alike
            turned = turned + lifted[:, turns // 2 :][:, :wanted]
        hidden = self.hidden(turned)
        if self.pooled:  # what the spot is like, whichever way the hand is turned
            hidden += self.pooled(lifted.amax(dim=1, keepdim=True))
        return turned, hidden.relu_()


class EquivariantNetwork(ValueNetwork):
    """A convolution over the group of 16 rotations, whose kernel is the rings, then two layers that all of them share.

    It has one set of weights for all rotations, so what is learned at one angle holds at every other.
    """

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._rings = Rings(self.design)
        self._orbits = Orbits(self._rings)
        self._branches = [
            _Branch(self._rings, self.design.symmetric_grasps and each != Primitive.PUSH, pools=each == Primitive.PLACE)
            for each in Primitive
        ]
        for primitive, branch in zip(Primitive, self._branches, strict=True):
            self.add_module(primitive.label, branch)

    def encode(self, grid: Grid) -> Encoding:
        return self._rings.encode(grid)

    def reset_head(self, primitive: Primitive) -> None:
        self._branches[primitive].reset()

    def forward(self, states: Sequence[Encoding], actions: Sequence[Index], rng: np.random.Generator | None) -> Tensor:
        indices = np.array(actions)
        rotation, row, column = (indices[:, 1:] + random_errors(len(actions), rng)).T
        sign = rng.choice((-1, 1), len(actions)) if rng else np.ones(len(actions))
        poses = np.column_stack([row, column, rotation * ROTATION_STEP_RAD, sign])
        features = self._tensor(self._rings.sample(states, poses).T)
        dropout = _DROPOUT if rng else 0.0
        chances = rng.random((len(actions), _LIFTED)) if rng else np.ones((len(actions), _LIFTED))
        kept, outputs = self._tensor((chances >= dropout) / (1 - dropout)), features.new_zeros(len(actions), 2)
        for primitive in np.unique(indices[:, 0]):
            branch, rows = self._branches[primitive], torch.from_numpy(np.flatnonzero(indices[:, 0] == primitive))
            outputs[rows] = branch(features[rows], kept[rows]).float()
        return outputs

    @torch.inference_mode()
    def values(self, state: Encoding, wanted: Array) -> Array:
        rows, columns = self._rings.shape(state)
        values = np.zeros((len(Primitive), ROTATIONS, rows, columns), np.float32)
        for primitive in np.flatnonzero(wanted.any(axis=(1, 2))).tolist():
            stride = max(int(_LATTICES_M[primitive] / state.pixel_m + 0.25), 1)
            cells = np.zeros((rows + -rows % stride, columns + -columns % stride), np.uint8)
            cells[:rows, :columns] = wanted[primitive]
            near = cv2.dilate(cells, np.ones((stride // 2 * 2 + 1,) * 2, np.uint8))  # all that interpolation draws on
            needed = cv2.dilate(near, np.ones((stride, stride), np.uint8), anchor=(0, 0))[::stride, ::stride] > 0
            at_points = self._values_at(state, np.argwhere(needed) * stride + (stride - 1) / 2, primitive)
            lattice = np.zeros((len(at_points), needed.size), np.float32)
            lattice[:, np.flatnonzero(needed)] = at_points
            for rotation, layer in enumerate(lattice.reshape(-1, *needed.shape)):
                # A symmetric branch gives each value for two rotations.
                values[primitive, rotation :: len(lattice)] = cv2.resize(layer, cells.shape[::-1])[:rows, :columns]
        return values

    @torch.inference_mode()
    def embeddings(self, state: Encoding, primitive: int, poses: Array, all_rotations: bool) -> Array:
        """(n, rotations, units): all that the output layer could draw on, at poses of row, column and angle.

        The rotations count on from each pose's own. A symmetric branch has half of them.
        """
        branch, parts = self._branches[primitive], []
        kernels = branch.kernels(not all_rotations)
        for chunk in np.array_split(np.column_stack([poses, np.ones(len(poses))]), len(poses) // _CHUNK + 1):
            features = self._tensor(self._rings.sample([state], chunk).T)
            parts.append(torch.cat(branch.activations(features, kernels, not all_rotations), dim=2))
        return torch.cat(parts).cpu().numpy()

    def _values_at(self, state: Encoding, points: Array, primitive: int) -> Array:
        """(rotations, n)."""
        branch, values = self._branches[primitive], []
        lift = CircularLayer(branch.lift, self._orbits)
        poses = np.column_stack([points, np.zeros(len(points)), np.ones(len(points))])
        for start in range(0, len(poses), _CHUNK):
            features = self._tensor(self._rings.sample([state], poses[start : start + _CHUNK]))
            values.append(self.value(branch.at_all_rotations(features, lift), primitive))
        return torch.cat(values, dim=1).cpu().numpy()
