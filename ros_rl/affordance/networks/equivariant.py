"""The default Q-network, which is rotation-equivariant: rotating the scene rotates its Q-maps, by construction."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ros_rl.affordance.grid import ROTATION_STEP_RAD, ROTATIONS, ActionIndex, Grid
from ros_rl.affordance.networks.base import Encoding, ValueNetwork, action_noise, initialise
from ros_rl.affordance.networks.circular import CircularLayer, Orbits
from ros_rl.affordance.networks.rings import CONTEXT_FEATURES, RingSampler
from ros_rl.core.actions import Primitive
from ros_rl.core.arrays import Array
from ros_rl.core.settings import Settings

_LIFTED_UNITS = 32
_HIDDEN_UNITS = 48
_DROPOUT = 0.2
_LATTICE_SPACINGS_M = (0.012, 0.008, 0.008)  # By primitive. Values are computed this far apart, and interpolated.
_CHUNK_POINTS = 384  # Points that are evaluated at once, which keeps the work in the CPU's cache.


class _Branch(nn.Module):
    """The layers of one primitive."""

    def __init__(self, rings: RingSampler, symmetric: bool, pools: bool) -> None:
        super().__init__()
        self._symmetric = symmetric
        self._symmetry_order = 2 if symmetric else 1
        self._inverse_permutations = torch.from_numpy(
            np.stack([rings.permutation(-rotation) for rotation in range(ROTATIONS)], axis=1)
        )
        self.lift = nn.Linear(rings.features, _LIFTED_UNITS)
        self.hidden = nn.Linear(_LIFTED_UNITS, _HIDDEN_UNITS)
        self.pooled = nn.Linear(_LIFTED_UNITS, _HIDDEN_UNITS, bias=False) if pools else None
        self.output = nn.Linear(_HIDDEN_UNITS, 2)
        self.context = nn.Linear(CONTEXT_FEATURES, 1, bias=False)  # A skip to the value, which grows with the progress.
        self.reset()

    def reset(self) -> None:
        initialise(self.lift, std=0.5 / self.lift.in_features**0.5)
        for layer in filter(None, (self.hidden, self.pooled)):
            initialise(layer)
        initialise(self.output, std=0.01)
        initialise(self.context, std=0.01)

    def kernels(self, first_only: bool) -> Tensor:
        """Return the first layer's weights (features, rotations, units), at evenly spaced rotations.

        The weights are rotated instead of the heightmap, so each point is sampled once. With `first_only`, only the
        rotations are included that the output at the first rotation needs.
        """
        step = 1 if self.pooled or not first_only else ROTATIONS // self._symmetry_order
        weights = self.lift.weight.T.contiguous()
        return functional.embedding(self._inverse_permutations[:, ::step].to(weights.device), weights)

    def forward(self, features: Tensor, dropout_scale: Tensor) -> Tensor:
        """Return the outputs (n, 2) at each point's own rotation. `dropout_scale` multiplies the lifted units."""
        outputs: Tensor = self.output(self.activations(features, self.kernels(True), True, dropout_scale)[1])
        outputs[..., 1] += self.context(features[:, -CONTEXT_FEATURES:])
        return outputs[:, 0]

    def at_all_rotations(self, features: Tensor, lift: CircularLayer) -> Tensor:
        """Map (features, n) to outputs (rotations, n, 2), faster than `forward`. If symmetric, half the rotations."""
        lifted = lift(features).relu_()
        oriented = lifted[: ROTATIONS // 2] + lifted[ROTATIONS // 2 :] if self._symmetric else lifted
        hidden = torch.bmm(self.hidden.weight.expand(len(oriented), -1, -1), oriented)
        hidden += self.hidden.bias[:, None] + (self.pooled.weight @ lifted.amax(dim=0) if self.pooled else 0)
        outputs = torch.baddbmm(
            self.output.bias[:, None], self.output.weight.expand(len(oriented), -1, -1), hidden.relu_()
        )
        outputs[:, 1:] += self.context.weight @ features[-CONTEXT_FEATURES:]
        return outputs.mT

    def activations(
        self, features: Tensor, kernels: Tensor, first_only: bool, dropout_scale: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Return the activations of the lifting layer and of the hidden layer, each (n, rotations, units)."""
        rotations = kernels.shape[1]
        lifted = torch.addmm(self.lift.bias.repeat(rotations), features, kernels.flatten(1))
        lifted = lifted.relu_().view(-1, rotations, _LIFTED_UNITS)
        lifted = lifted if dropout_scale is None else lifted * dropout_scale[:, None]
        output_rotations = 1 if first_only else rotations // self._symmetry_order
        oriented = lifted[:, :output_rotations]
        if self._symmetric:  # The two fingers are alike, so half a turn changes nothing.
            oriented = oriented + lifted[:, rotations // 2 :][:, :output_rotations]
        hidden = self.hidden(oriented)
        if self.pooled:  # Features of the spot that hold for any rotation of the gripper.
            hidden += self.pooled(lifted.amax(dim=1, keepdim=True))
        return oriented, hidden.relu_()


class EquivariantNetwork(ValueNetwork):
    """A lifting convolution over the group of 16 rotations, with the rings as its kernel, and then a shared MLP.

    All rotations use one set of weights, so what is learned at one angle holds at every other.
    """

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._rings = RingSampler(self.config)
        self._orbits = Orbits(self._rings)
        self._branches = [
            _Branch(
                self._rings,
                self.config.symmetric_grasps and primitive != Primitive.PUSH,
                pools=primitive == Primitive.PLACE,
            )
            for primitive in Primitive
        ]
        for primitive, branch in zip(Primitive, self._branches, strict=True):
            self.add_module(primitive.label, branch)

    def encode(self, grid: Grid) -> Encoding:
        """Convert an action grid to the layers that the rings sample."""
        return self._rings.encode(grid)

    def reset_head(self, primitive: Primitive) -> None:
        """Reinitialise the primitive's whole branch, since branches share no weights."""
        self._branches[primitive].reset()

    def forward(
        self, states: Sequence[Encoding], actions: Sequence[ActionIndex], rng: np.random.Generator | None
    ) -> Tensor:
        """Return the outputs (n, 2) for one action in each state. `rng` adds action noise, mirroring and dropout."""
        indices = np.array(actions)
        rotation, row, column = (indices[:, 1:] + action_noise(len(actions), rng)).T
        sign = rng.choice((-1, 1), len(actions)) if rng else np.ones(len(actions))
        poses = np.column_stack([row, column, rotation * ROTATION_STEP_RAD, sign])
        features = self._tensor(self._rings.sample(states, poses).T)
        dropout = _DROPOUT if rng else 0.0
        uniform = rng.random((len(actions), _LIFTED_UNITS)) if rng else np.ones((len(actions), _LIFTED_UNITS))
        dropout_scale = self._tensor((uniform >= dropout) / (1 - dropout))
        outputs = features.new_zeros(len(actions), 2)
        for primitive in np.unique(indices[:, 0]):
            branch = self._branches[primitive]
            rows = torch.from_numpy(np.flatnonzero(indices[:, 0] == primitive))
            outputs[rows] = branch(features[rows], dropout_scale[rows]).float()
        return outputs

    @torch.inference_mode()
    def values(self, state: Encoding, mask: Array) -> Array:
        """Return the Q-maps, evaluated on a coarse lattice near the mask and interpolated between its points."""
        rows, columns = self._rings.shape(state)
        values = np.zeros((len(Primitive), ROTATIONS, rows, columns), np.float32)
        for primitive in np.flatnonzero(mask.any(axis=(1, 2))).tolist():
            stride = max(int(_LATTICE_SPACINGS_M[primitive] / state.pixel_m + 0.25), 1)
            padded_mask = np.zeros((rows + -rows % stride, columns + -columns % stride), np.uint8)
            padded_mask[:rows, :columns] = mask[primitive]
            # Interpolation also reads the lattice points just outside the mask.
            near = cv2.dilate(padded_mask, np.ones((stride // 2 * 2 + 1,) * 2, np.uint8))
            needed = cv2.dilate(near, np.ones((stride, stride), np.uint8), anchor=(0, 0))[::stride, ::stride] > 0
            at_points = self._values_at(state, np.argwhere(needed) * stride + (stride - 1) / 2, primitive)
            lattice = np.zeros((len(at_points), needed.size), np.float32)
            lattice[:, np.flatnonzero(needed)] = at_points
            for rotation, layer in enumerate(lattice.reshape(-1, *needed.shape)):
                interpolated = cv2.resize(layer, padded_mask.shape[::-1])[:rows, :columns]
                # A symmetric branch gives each value for two rotations.
                values[primitive, rotation :: len(lattice)] = interpolated
        return values

    @torch.inference_mode()
    def embeddings(self, state: Encoding, primitive: int, poses: Array, all_rotations: bool) -> Array:
        """Return the activations of both layers, (n, rotations, units), for comparing poses with each other.

        Args:
            state: The encoded scene.
            primitive: Whose branch is used.
            poses: (n, 3): row, column and angle in radians.
            all_rotations: Whether to include the rotations after each pose's own. A symmetric branch has half of them.
        """
        branch, parts = self._branches[primitive], []
        kernels = branch.kernels(not all_rotations)
        for chunk in np.array_split(np.column_stack([poses, np.ones(len(poses))]), len(poses) // _CHUNK_POINTS + 1):
            features = self._tensor(self._rings.sample([state], chunk).T)
            parts.append(torch.cat(branch.activations(features, kernels, not all_rotations), dim=2))
        return torch.cat(parts).cpu().numpy()

    def _values_at(self, state: Encoding, points: Array, primitive: int) -> Array:
        """Return the Q-values (rotations, n) at points (n, 2) of row and column."""
        branch, values = self._branches[primitive], []
        lift = CircularLayer(branch.lift, self._orbits)
        poses = np.column_stack([points, np.zeros(len(points)), np.ones(len(points))])
        for start in range(0, len(poses), _CHUNK_POINTS):
            features = self._tensor(self._rings.sample([state], poses[start : start + _CHUNK_POINTS]))
            values.append(self.value(branch.at_all_rotations(features, lift), primitive))
        return torch.cat(values, dim=1).cpu().numpy()
