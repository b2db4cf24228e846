"""Makes a Q-network of a user's fully convolutional PyTorch module."""

import math
from collections.abc import Sequence

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from ros_rl.affordance.grid import ROTATION_STEP_RAD, ROTATIONS, ActionIndex, Grid, pooled
from ros_rl.affordance.networks.base import HEIGHT_UNIT_M, Encoding, ValueNetwork, action_noise
from ros_rl.core.actions import Primitive
from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.settings import Settings

CHANNELS = 5  # The height, the task's marks, and red, green and blue.
_PROBE_PX = 129
_HEIGHT_STEP_M = 0.002
_MARK_STEPS = 100


class CustomNetwork(ValueNetwork):
    """Rotates the input for each action, so that the module needs to value only actions that point along its columns.

    The module maps images (n, 5, h, w) to (n, 6, h - m, w - m) with convolutions of stride 1 and no padding. It is
    trained on crops of m + 1 pixels, which give one output each.
    """

    def __init__(self, settings: Settings, module: nn.Module) -> None:
        super().__init__(settings)
        self.module = module
        shapes = [self._output_shape(side_px) for side_px in (_PROBE_PX, _PROBE_PX + 1)]
        side_px = shapes[0][-1]
        if (
            shapes != [(1, 2 * len(Primitive), side_px + more, side_px + more) for more in (0, 1)]
            or side_px == _PROBE_PX
        ):
            raise RosRlError(
                f"The network '{settings.network.name}' turns an image of {_PROBE_PX} pixels into {shapes[0]}. Give "
                f"it {2 * len(Primitive)} output channels, and convolutions of stride 1 with no padding."
            )
        self._field_px = _PROBE_PX - side_px + 1

    def encode(self, grid: Grid) -> Encoding:
        """Quantise the five channels to bytes."""
        marks = (grid.marks * self.config.marks + 1) * _MARK_STEPS
        layers = np.dstack([grid.height_m / _HEIGHT_STEP_M, marks, pooled(grid.heightmap.color)])
        return Encoding.of(grid, np.rint(layers.clip(0, 255)).astype(np.uint8), _HEIGHT_STEP_M, self.config)

    def forward(
        self, states: Sequence[Encoding], actions: Sequence[ActionIndex], rng: np.random.Generator | None
    ) -> Tensor:
        """Return the logit of success and the value (n, 2), from a rotated crop about each action."""
        poses = np.array(actions)[:, 1:] + action_noise(len(actions), rng)
        crops = [
            _rotated(state.layers, _crop_to_grid(rotation, row, column, self._field_px), self._field_px)
            for state, (rotation, row, column) in zip(states, poses.tolist(), strict=True)
        ]
        return self._outputs(np.stack(crops))[range(len(actions)), [each.primitive for each in actions], 0, 0]

    def values(self, state: Encoding, mask: Array) -> Array:
        """Return the Q-maps inside the bounding rectangle of the mask."""
        q_values = np.zeros((len(Primitive), ROTATIONS, *mask.shape[1:]), np.float32)
        left, top, width, height = cv2.boundingRect(np.asarray(mask.any(axis=0), np.uint8))
        side_px = math.ceil(math.hypot(width, height)) + 2
        centre = top + (height - 1) / 2, left + (width - 1) / 2
        for rotation in range(ROTATIONS * bool(width)):
            input_px = side_px + self._field_px - 1
            with torch.inference_mode():
                outputs = self._outputs(
                    _rotated(state.layers, _crop_to_grid(rotation, *centre, input_px), input_px)[None]
                )
            for primitive in np.flatnonzero(mask.any(axis=(1, 2))).tolist():
                layer = self.value(outputs[0, primitive].float(), primitive).cpu().numpy()
                matrix = _crop_to_grid(rotation, *centre, side_px)
                q_values[primitive, rotation] = cv2.warpAffine(layer, matrix, mask.shape[:0:-1])
        return q_values

    def reset_head(self, primitive: Primitive) -> None:
        """Do nothing, since the module's primitives have no known heads of their own."""

    def _outputs(self, images: Array) -> Tensor:
        """Return (n, primitives, rows, columns, 2) for bytes (n, rows, columns, 5)."""
        scales = np.array([_HEIGHT_STEP_M / HEIGHT_UNIT_M, 1 / _MARK_STEPS, *[1 / 255] * 3], np.float32)
        inputs = self._tensor(images * scales - np.eye(CHANNELS, dtype=np.float32)[1]).permute(0, 3, 1, 2)
        return torch.as_tensor(self.module(inputs).unflatten(1, (len(Primitive), 2)).permute(0, 1, 3, 4, 2))

    def _output_shape(self, side_px: int) -> tuple[int, ...]:
        try:
            with torch.no_grad():
                return tuple(self.module(torch.zeros(1, CHANNELS, side_px, side_px)).shape)
        except RuntimeError as error:
            raise RosRlError(f"The network '{self.config.name}' must take {CHANNELS} channels. {error}") from None


def _crop_to_grid(rotation: float, row: float, column: float, side_px: int) -> Array:
    """Return the 2 x 3 matrix from a square crop's pixels to the grid's. The crop's columns run along the action."""
    cos, sin = math.cos(rotation * ROTATION_STEP_RAD), math.sin(rotation * ROTATION_STEP_RAD)
    turn = np.array([[cos, -sin], [sin, cos]])
    return np.column_stack([turn, (column, row) - turn.sum(axis=1) * (side_px - 1) / 2])


def _rotated(layers: Array, crop_to_grid: Array, side_px: int) -> Array:
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    parts = (np.ascontiguousarray(each) for each in (layers[..., :2], layers[..., 2:]))
    size = side_px, side_px
    return np.dstack(
        [cv2.warpAffine(each, crop_to_grid, size, flags=flags, borderMode=cv2.BORDER_REPLICATE) for each in parts]
    )
