"""Depth-image augmentations for sim-to-real transfer (Pashevich et al., 2019).

Each takes a stack of depth images, (frames, rows, columns) from 0 to 1, where 1 means no reading. There are no
segmentation masks: the table and the arm are recognised by their depth.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError, unknown_name_error
from ros_rl.perception.coarse_heightmap import COARSE_PIXEL_M

_Rng = np.random.Generator
_Transform = Callable[[Array, float, _Rng], Array]  # Takes a stack and a strength, and returns a new stack.

PROBABILITIES = (0.33, 0.67, 1.0)  # Those that the search tries.
_TABLE_DEPTH = 0.8
_MAX_ARM_DEPTH = 0.33
_AFFINE = "affine"  # Rotates by up to its strength in degrees, and shifts by up to `_SHIFT_PER_DEGREE` times that.
_SHIFT_PER_DEGREE = 0.008  # As a fraction of the image's size.


class Operation(NamedTuple):
    """A kind of augmentation: the strengths that it accepts, and the function that applies it."""

    strengths: tuple[float, ...]
    apply: _Transform


class Augmentation(NamedTuple):
    """One stage of a pipeline. Its string is its text in `cloning.augment`."""

    name: str
    strength: float
    probability: float

    def __str__(self) -> str:
        return f"{self.name} {self.strength:g} {self.probability:g};"


def _per_frame(stack: Array, function: Callable[[Array], Array]) -> Array:
    return np.array([function(frame) for frame in stack])


def _valid_pixels_only(transform: _Transform) -> _Transform:
    return lambda stack, strength, rng: np.where(stack < 1, transform(stack, strength, rng), 1)


def _identity(stack: Array, _: float, __: _Rng) -> Array:
    return stack


def _noise(stack: Array, amplitude: float, rng: _Rng) -> Array:
    return np.asarray(stack + rng.uniform(-amplitude, amplitude, stack.shape))


def _drop_pixels(stack: Array, fraction: float, rng: _Rng) -> Array:
    return np.where(rng.random(stack.shape) < fraction, 1, stack)


def _holes_at_edges(stack: Array, max_width_px: float, rng: _Rng) -> Array:
    kernel = np.ones((rng.integers(1, int(max_width_px)) + 1,) * 2, np.uint8)
    edges = _per_frame(stack, lambda frame: cv2.morphologyEx(frame, cv2.MORPH_GRADIENT, kernel)) > 0.25
    return np.where(edges & (rng.random(stack.shape) < 0.5), 1, stack)


def _erase(stack: Array, targets: float, rng: _Rng) -> Array:
    """Erase each target half of the time. `targets` is 1 for the table, 2 for the arm, and 3 for both."""
    table, arm = (bool(int(targets) & bit) and rng.random() < 0.5 for bit in (1, 2))
    return np.where(table & (stack > _TABLE_DEPTH - 0.05) | arm & (stack < _MAX_ARM_DEPTH), 1, stack)


def _scale(stack: Array, max_fraction: float, rng: _Rng) -> Array:
    return np.asarray(stack * (1 + rng.uniform(-max_fraction, max_fraction)))


def _rectangles(stack: Array, max_count: float, rng: _Rng) -> Array:
    stack = stack.copy()
    for _ in range(rng.integers(1, int(max_count) + 1)):
        row, column = rng.integers(stack.shape[1:])
        rows, columns = rng.integers(1, stack.shape[1] // 5 + 2, 2)
        stack[:, row : row + rows, column : column + columns] = rng.random()
    return stack


def _sharpen(stack: Array, max_factor: float, rng: _Rng) -> Array:
    blurred = _per_frame(stack, lambda frame: cv2.blur(frame, (3, 3)))
    return np.asarray(stack + rng.uniform(0, max_factor - 1) * (stack - blurred))


def _contrast(stack: Array, max_factor: float, rng: _Rng) -> Array:
    return np.asarray(stack.mean() + rng.uniform(1, max_factor) * (stack - stack.mean()))


def _posterize(stack: Array, min_bits: float, rng: _Rng) -> Array:
    levels = 2 ** rng.integers(int(min_bits), 9)
    return np.asarray(np.floor(stack * levels) / levels)


def _invert(stack: Array, _: float, __: _Rng) -> Array:
    return 1 - stack


def _autocontrast(stack: Array, _: float, __: _Rng) -> Array:
    return np.asarray((stack - stack.min()) / max(np.ptp(stack), 1e-6))


def _equalize(stack: Array, _: float, __: _Rng) -> Array:
    return _per_frame(stack, lambda frame: cv2.equalizeHist((255 * frame).astype(np.uint8))) / 255


OPERATIONS = {
    "identity": Operation((0,), _identity),
    "noise": Operation((0.04, 0.08), _valid_pixels_only(_noise)),
    "missing": Operation((0.01, 0.03), _drop_pixels),
    "holes": Operation((2, 3, 4), _holes_at_edges),
    "erase": Operation((1, 2, 3), _erase),
    "scale": Operation((0.03, 0.05), _valid_pixels_only(_scale)),
    "rectangles": Operation((1, 3, 5), _rectangles),
    _AFFINE: Operation((5, 9), _identity),  # `apply_pipeline` does this one itself, since it moves colour too.
    "sharpen": Operation((1.5, 2), _sharpen),
    "contrast": Operation((1.5, 3), _contrast),
    "posterize": Operation((5, 6), _valid_pixels_only(_posterize)),
    "invert": Operation((0,), _invert),
    "autocontrast": Operation((0,), _autocontrast),
    "equalize": Operation((0,), _equalize),
}


def parse_pipeline(text: str) -> list[Augmentation]:
    """Parse the text of `cloning.augment`, such as "missing 0.03 0.67; affine 5 1"."""
    pipeline = []
    for name, *values in filter(None, map(str.split, text.replace("\n", ";").split(";"))):
        if name not in OPERATIONS:
            raise unknown_name_error("augmentation", name, OPERATIONS)
        try:
            strength, probability = map(float, values)
        except ValueError:
            strength = probability = math.nan
        if strength not in OPERATIONS[name].strengths or not 0 <= probability <= 1:
            strengths = " or ".join(f"{each:g}" for each in OPERATIONS[name].strengths)
            raise RosRlError(
                f"cloning.augment has '{' '.join([name, *values])}'. Follow '{name}' by a strength of {strengths}, "
                "and a probability from 0 to 1."
            )
        pipeline.append(Augmentation(name, strength, probability))
    return pipeline


def apply_pipeline(
    depth: Array, color: Array, pipeline: Sequence[Augmentation], rng: _Rng
) -> tuple[Array, Array, Array]:
    """Augment one sample.

    Args:
        depth: (frames, rows, columns), or no frames.
        color: (3 x frames, rows, columns), or no frames. Only `affine` changes it.
        pipeline: The augmentations, in order.
        rng: Draws whether and how each is applied.

    Returns:
        The depth, the colour, and the (2, 3) affine map from a position in the original images to that in the new
        ones, in metres from their centre.
    """
    transform = np.eye(3)
    for name, strength, probability in pipeline:
        if rng.random() >= probability:
            continue
        if name == _AFFINE:
            size_px = np.array(depth.shape[:0:-1])
            rotation = cv2.getRotationMatrix2D((0, 0), rng.uniform(-strength, strength), 1)[:, :2]
            shift_px = rng.uniform(-1, 1, 2) * _SHIFT_PER_DEGREE * strength * size_px
            matrix = np.column_stack([rotation, shift_px + (np.eye(2) - rotation) @ (size_px - 1) / 2])
            depth, color = _warp(depth, matrix, 1.0), _warp(color, matrix, 0.0)
            transform = np.block([[rotation, COARSE_PIXEL_M * shift_px[:, None]], [0, 0, 1]]) @ transform
        elif len(depth):
            depth = OPERATIONS[name].apply(depth, strength, rng).clip(0, 1).astype(np.float32)
    return depth, color, transform[:2].astype(np.float32)


def _warp(stack: Array, matrix: Array, border_value: float) -> Array:
    options = {"flags": cv2.INTER_NEAREST, "borderValue": border_value}
    frames = [cv2.warpAffine(frame, matrix, stack.shape[:0:-1], **options) for frame in stack]  # type: ignore[call-overload]
    return np.array(frames, np.float32).reshape(stack.shape)
