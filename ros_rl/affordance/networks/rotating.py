"""The Q-networks of VPG and Good Robot: ImageNet trunks that run on the heightmap once for each rotation."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ros_rl.affordance.grid import POOLING, ROTATION_STEP_RAD, ROTATIONS, ActionIndex, Grid
from ros_rl.affordance.networks import trunks
from ros_rl.affordance.networks.base import Encoding, ValueNetwork, initialise
from ros_rl.core.actions import Primitive
from ros_rl.core.arrays import Array
from ros_rl.core.settings import Settings
from ros_rl.store.foreign_weights import load_prefixed_weights, read_tensors

_HEIGHT_STEP_M = 1e-4  # The quantisation of the uint16 height layers.
_UPSAMPLING = 2  # The heightmap is enlarged by this before it enters a trunk.
_TRUNK_STRIDE = 32
_HIDDEN_UNITS = 64
# For red, green, blue and three heights: these turn a stored layer into the input that VPG and Good Robot use.
_UNITS = (1 / 255,) * 3 + (_HEIGHT_STEP_M,) * 3
_MEANS = (0.485, 0.456, 0.406, 0.01, 0.01, 0.01)
_STDS = (0.229, 0.224, 0.225, 0.03, 0.03, 0.03)


class _Head(nn.Module):
    def __init__(self, width: int, goals: int) -> None:
        super().__init__()
        self.norm0 = trunks.norm(width)
        self.conv0 = nn.Conv2d(width + goals, _HIDDEN_UNITS, 1, bias=False)
        self.norm1 = trunks.norm(_HIDDEN_UNITS)
        self.conv1 = nn.Conv2d(_HIDDEN_UNITS, 1, 1, bias=False)
        initialise(self.conv0)
        initialise(self.conv1)

    def forward(self, features: Tensor, goals: Tensor) -> Tensor:
        # The goals join after the normalisation, which would wipe out one that is the same everywhere.
        joined = torch.cat([self.norm0(features).relu(), goals], dim=1)
        outputs: Tensor = self.conv1(self.norm1(self.conv0(joined)).relu())
        return outputs


class RotatingNetwork(ValueNetwork):
    """A DenseNet-121 or EfficientNet-B0 network, with a small head for each primitive.

    DenseNet has two trunks for each primitive, one for colour and one for depth. EfficientNet has one trunk for pushes
    and one for grasps and places, and each runs on both colour and depth.
    """

    max_batch_size = 1  # One image takes gigabytes, and is normalised by its own statistics.

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        dense = self.config.name == "densenet"
        # For each primitive, the names of its colour trunk and its depth trunk.
        if dense:
            self._trunk_names = [(f"{each.label}_color", f"{each.label}_depth") for each in Primitive]
        else:
            self._trunk_names = [
                ("push", "push") if each == Primitive.PUSH else ("image", "image") for each in Primitive
            ]
        names = dict.fromkeys(name for pair in self._trunk_names for name in pair)
        self.trunks = nn.ModuleDict(
            {name: trunks.densenet121() if dense else trunks.efficientnet_b0(self.config.dilated) for name in names}
        )
        self._width = 2 * (trunks.DENSENET_WIDTH if dense else trunks.EFFICIENTNET_WIDTH)
        self._goal_channels = 2 if self.config.marks else 0  # The task's marks and its progress.
        self.heads = nn.ModuleDict({each.label: _Head(self._width, self._goal_channels) for each in Primitive})

    def load_imagenet(self, path: Path) -> None:
        """Load torchvision's ImageNet weights from a file into every trunk."""
        tensors = read_tensors(path, "file of ImageNet weights")
        for trunk in self.trunks.values():
            load_prefixed_weights(
                trunk, tensors, "features.", f"'{path}'", f"Give torchvision's weights for {self.config.name}."
            )

    def reset_head(self, primitive: Primitive) -> None:
        """Reinitialise the primitive's head. The trunks keep their weights."""
        self.heads[primitive.label].load_state_dict(_Head(self._width, self._goal_channels).state_dict())

    def encode(self, grid: Grid) -> Encoding:
        """Stack colour, three heights and any task marks as uint16 (channels, rows, columns), at full resolution."""
        heightmap = grid.heightmap
        heightmaps = [heightmap, *grid.history] if self.config.depth_history else [heightmap] * 3
        layers = [
            *heightmap.color.transpose(2, 0, 1),
            *(np.rint(each.surface_m / _HEIGHT_STEP_M) for each in heightmaps),
        ]
        rows, columns = (POOLING * size for size in grid.height_m.shape)
        layers = [layer[:rows, :columns] for layer in layers]
        if self.config.marks:
            layers.append(np.kron(np.rint(grid.marks) % 3, np.ones((POOLING, POOLING))))  # -1 is stored as 2.
        stored = np.minimum(np.stack(layers), 2**16 - 1).astype(np.uint16)
        return Encoding.of(grid, stored, _HEIGHT_STEP_M, self.config)

    def forward(
        self, states: Sequence[Encoding], actions: Sequence[ActionIndex], rng: np.random.Generator | None
    ) -> Tensor:
        """Return the output (n, 1) for one action in each state. There is no augmentation, so `rng` is not used."""
        outputs = []
        for state, (primitive, rotation, row, column) in zip(states, actions, strict=True):
            # A place is not symmetric under half a turn, since the object may be held off centre.
            offsets = (0, ROTATIONS // 2) if primitive == Primitive.GRASP and self.config.symmetric_grasps else (0,)
            maps = torch.stack([self._output_map(state, primitive, rotation + offset) for offset in offsets])
            outputs.append(maps[:, row, column].mean(dim=0))
        return torch.stack(outputs)

    @torch.inference_mode()
    def values(self, state: Encoding, mask: Array) -> Array:
        """Return the whole Q-maps of each primitive whose mask is not empty."""
        values = np.zeros((len(Primitive), ROTATIONS, *mask.shape[1:]), np.float32)
        for primitive in np.flatnonzero(mask.any(axis=(1, 2))).tolist():
            outputs = torch.stack([self._output_map(state, primitive, rotation) for rotation in range(ROTATIONS)])
            if primitive == Primitive.GRASP and self.config.symmetric_grasps:
                outputs = (outputs + outputs.roll(ROTATIONS // 2, dims=0)) / 2
            values[primitive] = self.value(outputs, primitive).cpu().numpy()
        return values

    def _output_map(self, state: Encoding, primitive: int, rotation: int) -> Tensor:
        """Rotate the heightmap so the action runs along +x, run the network, and rotate back: (rows, columns, 1)."""
        _, rows, columns = state.layers.shape
        # A square canvas that holds the heightmap at any rotation.
        side = math.ceil(_UPSAMPLING * math.hypot(rows, columns) / _TRUNK_STRIDE) * _TRUNK_STRIDE // _UPSAMPLING
        top, left = (side - rows) // 2, (side - columns) // 2
        canvas = functional.pad(self._tensor(state.layers), (left, side - columns - left, top, side - rows - top))
        units, means, stds = (self._tensor(each)[:, None, None] for each in (_UNITS, _MEANS, _STDS))
        marks = (canvas[6:] + 1) % 3 - 1
        layers = torch.cat([(canvas[:6] * units - means) / stds, marks])
        angle_rad = rotation * ROTATION_STEP_RAD
        rotated = _rotate(functional.interpolate(layers[None], scale_factor=_UPSAMPLING), angle_rad)

        color, depth = (self.trunks[name] for name in self._trunk_names[primitive])
        features = torch.cat([color(rotated[:, :3]), depth(rotated[:, 3:6])], dim=1)
        goals = features[:, :0]
        if self.config.marks:
            coarse_marks = functional.adaptive_avg_pool2d(rotated[:, 6:], features.shape[2])
            goals = torch.cat([coarse_marks, torch.full_like(coarse_marks, state.progress)], dim=1)
        outputs = _rotate(self.heads[Primitive(primitive).label](features, goals), -angle_rad)
        fine = functional.interpolate(outputs, size=side, mode="bilinear")[0]
        return functional.avg_pool2d(fine[:, top : top + rows, left : left + columns], POOLING).permute(1, 2, 0)


def _rotate(images: Tensor, angle_rad: float) -> Tensor:
    """Rotate the images so that what lay at this angle from the centre lies along +x."""
    cos, sin = math.cos(angle_rad), math.sin(angle_rad)
    source = functional.affine_grid(images.new_tensor([[[cos, -sin, 0], [sin, cos, 0]]]), [*images.shape], False)
    return functional.grid_sample(images, source, mode="nearest", align_corners=False)
