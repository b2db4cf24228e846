"""Depth augmentations, for transfer to another sensor (Pashevich et al., 2019).

A stack is (frames, rows, columns) from 0 to 1, where 1 is unseen. The table and the arm are told by height.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError, unknown_name
from ros_rl.perception.coarse_heightmap import CELL_M

Rng = np.random.Generator
_TABLE, _ARM = 0.8, 0.33  # the depth of the one, and under which it is the other


def _each(stack: Array, work: Callable[[Array], Array]) -> Array:
    return np.array([work(frame) for frame in stack])


def _holes(stack: Array, cells: float, rng: Rng) -> Array:
    kernel = np.ones((rng.integers(1, int(cells)) + 1,) * 2, np.uint8)
    edges = _each(stack, lambda frame: cv2.morphologyEx(frame, cv2.MORPH_GRADIENT, kernel)) > 0.25
    return np.where(edges & (rng.random(stack.shape) < 0.5), 1, stack)


def _erase(stack: Array, which: float, rng: Rng) -> Array:
    """1 is the table, 2 is the arm, and 3 is both."""
    table, arm = (bool(int(which) & bit) and rng.random() < 0.5 for bit in (1, 2))
    return np.where(table & (stack > _TABLE - 0.05) | arm & (stack < _ARM), 1, stack)


def _rectangles(stack: Array, most: float, rng: Rng) -> Array:
    stack = stack.copy()
    for _ in range(rng.integers(1, int(most) + 1)):
        (row, column), (rows, columns) = rng.integers(stack.shape[1:]), rng.integers(1, stack.shape[1] // 5 + 2, 2)
        stack[:, row : row + rows, column : column + columns] = rng.random()
    return stack


def _sharpen(stack: Array, most: float, rng: Rng) -> Array:
    return np.asarray(stack + rng.uniform(0, most - 1) * (stack - _each(stack, lambda frame: cv2.blur(frame, (3, 3)))))


def _equalize(stack: Array, _: float, __: Rng) -> Array:
    return _each(stack, lambda frame: cv2.equalizeHist((255 * frame).astype(np.uint8))) / 255


def _where_seen(work: Callable[[Array, float, Rng], Array]) -> Callable[[Array, float, Rng], Array]:
    return lambda stack, strength, rng: np.where(stack < 1, work(stack, strength, rng), 1)


_AFFINE = "affine"  # turns by up to its strength in degrees, and shifts by 0.8 % of the image for each
OPERATIONS: dict[str, tuple[tuple[float, ...], Callable[[Array, float, Rng], Array]]] = {
    "identity": ((0,), lambda stack, _, __: stack),
    "noise": ((0.04, 0.08), _where_seen(lambda stack, most, rng: stack + rng.uniform(-most, most, stack.shape))),
    "missing": ((0.01, 0.03), lambda stack, share, rng: np.where(rng.random(stack.shape) < share, 1, stack)),
    "holes": ((2, 3, 4), _holes),
    "erase": ((1, 2, 3), _erase),
    "scale": ((0.03, 0.05), _where_seen(lambda stack, most, rng: stack * (1 + rng.uniform(-most, most)))),
    "rectangles": ((1, 3, 5), _rectangles),
    _AFFINE: ((5, 9), lambda stack, _, __: stack),
    "sharpen": ((1.5, 2), _sharpen),
    "contrast": ((1.5, 3), lambda stack, most, rng: stack.mean() + rng.uniform(1, most) * (stack - stack.mean())),
    "posterize": (
        (5, 6),
        _where_seen(lambda stack, bits, rng: np.floor(stack * (n := 2 ** rng.integers(int(bits), 9))) / n),
    ),
    "invert": ((0,), lambda stack, _, __: 1 - stack),
    "autocontrast": ((0,), lambda stack, _, __: (stack - stack.min()) / max(np.ptp(stack), 1e-6)),
    "equalize": ((0,), _equalize),
}
CHANCES = (0.33, 0.67, 1.0)


class Augmentation(NamedTuple):
    name: str
    strength: float
    chance: float

    def __str__(self) -> str:
        return f"{self.name} {self.strength:g} {self.chance:g};"


def parse_pipeline(text: str) -> list[Augmentation]:
    pipeline = []
    for name, *numbers in filter(None, map(str.split, text.replace("\n", ";").split(";"))):
        if name not in OPERATIONS:
            raise unknown_name("augmentation", name, OPERATIONS)
        try:
            strength, chance = map(float, numbers)
        except ValueError:
            strength = chance = math.nan
        if strength not in OPERATIONS[name][0] or not 0 <= chance <= 1:
            strengths = " or ".join(f"{each:g}" for each in OPERATIONS[name][0])
            raise RosRlError(f"In cloning.augment, follow '{name}' by a strength of {strengths}, and a chance up to 1.")
        pipeline.append(Augmentation(name, strength, chance))
    return pipeline


def augmented(depth: Array, color: Array, pipeline: Sequence[Augmentation], rng: Rng) -> tuple[Array, Array, Array]:
    """Both stacks, and the (2, 3) map from a place in the old images to that in the new, from their middle."""
    moved = np.eye(3)
    for name, strength, chance in pipeline:
        if rng.random() >= chance:
            continue
        if name == _AFFINE:
            size = np.array(depth.shape[:0:-1])
            turn = cv2.getRotationMatrix2D((0, 0), rng.uniform(-strength, strength), 1)[:, :2]
            shift = rng.uniform(-1, 1, 2) * 0.008 * strength * size
            matrix = np.column_stack([turn, shift + (np.eye(2) - turn) @ (size - 1) / 2])
            depth, color = _warped(depth, matrix, 1.0), _warped(color, matrix, 0.0)
            moved = np.block([[turn, CELL_M * shift[:, None]], [0, 0, 1]]) @ moved
        elif len(depth):
            depth = OPERATIONS[name][1](depth, strength, rng).clip(0, 1).astype(np.float32)
    return depth, color, moved[:2].astype(np.float32)


def _warped(stack: Array, matrix: Array, outside: float) -> Array:
    options = {"flags": cv2.INTER_NEAREST, "borderValue": outside}
    frames = [cv2.warpAffine(frame, matrix, stack.shape[:0:-1], **options) for frame in stack]  # type: ignore[call-overload]
    return np.array(frames, np.float32).reshape(stack.shape)
