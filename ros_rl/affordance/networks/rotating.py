"""The networks of VPG and Good Robot: ImageNet trunks that see the table once for each rotation."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ros_rl.affordance.grid import POOLING, ROTATION_STEP_RAD, ROTATIONS, Grid, Index
from ros_rl.affordance.networks import trunks
from ros_rl.affordance.networks.base import Encoding, ValueNetwork, initialise
from ros_rl.core.actions import Primitive
from ros_rl.core.arrays import Array
from ros_rl.core.settings import Settings
from ros_rl.store.foreign_weights import load_part, read_tensors

_STEP_M, _ZOOM, _STRIDE, _HIDDEN = 1e-4, 2, 32, 64
# For red, green, blue and three heights: what turns a stored layer into the input that upstream gives it.
_UNITS = (1 / 255,) * 3 + (_STEP_M,) * 3
_MEANS, _DEVIATIONS = (0.485, 0.456, 0.406, 0.01, 0.01, 0.01), (0.229, 0.224, 0.225, 0.03, 0.03, 0.03)


class _Head(nn.Module):
    def __init__(self, width: int, goals: int) -> None:
        super().__init__()
        self.norm0, self.conv0 = trunks.norm(width), nn.Conv2d(width + goals, _HIDDEN, 1, bias=False)
        self.norm1, self.conv1 = trunks.norm(_HIDDEN), nn.Conv2d(_HIDDEN, 1, 1, bias=False)
        initialise(self.conv0)
        initialise(self.conv1)

    def forward(self, features: Tensor, goals: Tensor) -> Tensor:
        # The goals join after the normalisation, which would wipe out one that is the same everywhere.
        joined = torch.cat([self.norm0(features).relu(), goals], dim=1)
        outputs: Tensor = self.conv1(self.norm1(self.conv0(joined)).relu())
        return outputs


class RotatingNetwork(ValueNetwork):
    """DenseNet has a trunk for each primitive's colour and another for its depth.

    EfficientNet has one for pushes and one for grasps and places, and each sees both colour and depth.
    """

    largest_batch = 1  # one image takes gigabytes, and is normalised by itself

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        dense = self.design.name == "densenet"
        self._trunks_of = [
            (f"{each.label}_color", f"{each.label}_depth") if dense else ("image" if each else "push",) * 2
            for each in Primitive
        ]
        names = dict.fromkeys(name for pair in self._trunks_of for name in pair)
        self.trunks = nn.ModuleDict(
            {name: trunks.densenet121() if dense else trunks.efficientnet_b0(self.design.dilated) for name in names}
        )
        self._width = 2 * (trunks.DENSENET_WIDTH if dense else trunks.EFFICIENTNET_WIDTH)
        self.heads = nn.ModuleDict({each.label: _Head(self._width, 2 * self.design.marks) for each in Primitive})

    def load_imagenet(self, path: Path) -> None:
        tensors = read_tensors(path, "file of ImageNet weights")
        for trunk in self.trunks.values():
            load_part(trunk, tensors, "features.", f"'{path}'", f"Give torchvision's weights for {self.design.name}.")

    def reset_head(self, primitive: Primitive) -> None:
        self.heads[primitive.label].load_state_dict(_Head(self._width, 2 * self.design.marks).state_dict())

    def encode(self, grid: Grid) -> Encoding:
        heightmap = grid.heightmap
        heightmaps = [heightmap, *grid.history] if self.design.depth_history else [heightmap] * 3
        layers = [*heightmap.color.transpose(2, 0, 1), *(np.rint(each.surface_m / _STEP_M) for each in heightmaps)]
        rows, columns = (POOLING * size for size in grid.height_m.shape)
        layers = [layer[:rows, :columns] for layer in layers]
        if self.design.marks:
            layers.append(np.kron(np.rint(grid.marks) % 3, np.ones((POOLING, POOLING))))  # 0, 1 or, for -1, 2
        stored = np.minimum(np.stack(layers), 2**16 - 1).astype(np.uint16)
        return Encoding.of(grid, stored, _STEP_M, self.design)

    def forward(self, states: Sequence[Encoding], actions: Sequence[Index], rng: np.random.Generator | None) -> Tensor:
        outputs = []
        for state, (primitive, rotation, row, column) in zip(states, actions, strict=True):
            # A place has no twin: it may be holding the object off centre.
            twins = (0, ROTATIONS // 2) if primitive == Primitive.GRASP and self.design.symmetric_grasps else (0,)
            maps = torch.stack([self._outputs(state, primitive, rotation + twin) for twin in twins])
            outputs.append(maps[:, row, column].mean(dim=0))
        return torch.stack(outputs)

    @torch.inference_mode()
    def values(self, state: Encoding, wanted: Array) -> Array:
        values = np.zeros((len(Primitive), ROTATIONS, *wanted.shape[1:]), np.float32)
        for primitive in np.flatnonzero(wanted.any(axis=(1, 2))).tolist():
            outputs = torch.stack([self._outputs(state, primitive, rotation) for rotation in range(ROTATIONS)])
            if primitive == Primitive.GRASP and self.design.symmetric_grasps:
                outputs = (outputs + outputs.roll(ROTATIONS // 2, dims=0)) / 2
            values[primitive] = self.value(outputs, primitive).cpu().numpy()
        return values

    def _outputs(self, state: Encoding, primitive: int, rotation: int) -> Tensor:
        """(rows, columns, 1): turn the table until the action runs along +x, look, and turn the answer back."""
        _, rows, columns = state.layers.shape
        side = math.ceil(_ZOOM * math.hypot(rows, columns) / _STRIDE) * _STRIDE // _ZOOM  # holds it at any turn
        top, left = (side - rows) // 2, (side - columns) // 2
        canvas = functional.pad(self._tensor(state.layers), (left, side - columns - left, top, side - rows - top))
        units, means, deviations = (self._tensor(each)[:, None, None] for each in (_UNITS, _MEANS, _DEVIATIONS))
        marks = (canvas[6:] + 1) % 3 - 1
        layers = torch.cat([(canvas[:6] * units - means) / deviations, marks])
        angle_rad = rotation * ROTATION_STEP_RAD
        turned = _turned(functional.interpolate(layers[None], scale_factor=_ZOOM), angle_rad)

        color, depth = (self.trunks[name] for name in self._trunks_of[primitive])
        features = torch.cat([color(turned[:, :3]), depth(turned[:, 3:6])], dim=1)
        goals = features[:, :0]
        if self.design.marks:
            coarse_marks = functional.adaptive_avg_pool2d(turned[:, 6:], features.shape[2])
            goals = torch.cat([coarse_marks, torch.full_like(coarse_marks, state.progress)], dim=1)
        outputs = _turned(self.heads[Primitive(primitive).label](features, goals), -angle_rad)
        fine = functional.interpolate(outputs, size=side, mode="bilinear")[0]
        return functional.avg_pool2d(fine[:, top : top + rows, left : left + columns], POOLING).permute(1, 2, 0)


def _turned(images: Tensor, angle_rad: float) -> Tensor:
    """What lay in that direction from the centre now lies along +x."""
    cos, sin = math.cos(angle_rad), math.sin(angle_rad)
    source = functional.affine_grid(images.new_tensor([[[cos, -sin, 0], [sin, cos, 0]]]), [*images.shape], False)
    return functional.grid_sample(images, source, mode="nearest", align_corners=False)
