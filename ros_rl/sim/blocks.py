"""The eight block shapes, each as convex pieces about the centre of its bounding box."""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from ros_rl.core.arrays import Array


@dataclass(frozen=True, eq=False)
class Piece:
    """A MuJoCo box or cylinder with its half sizes, or a mesh with its vertices."""

    kind: str
    numbers_m: Array


Shape = tuple[Piece, ...]


@dataclass(frozen=True, eq=False)
class Block:
    shape: Shape
    rgb: tuple[float, float, float]
    position_m: Array
    quaternion_wxyz: Array


def box(x_m: float, y_m: float, z_m: float) -> Shape:
    return (Piece("box", np.array([x_m, y_m, z_m]) / 2),)


def radius_m(shape: Shape) -> float:
    """Of the sphere about the shape's centre that holds it."""
    return max(float(np.linalg.norm(piece.numbers_m, axis=-1).max()) for piece in shape)


def _prism(outline_xz_m: list[tuple[float, float]]) -> Piece:
    return Piece("mesh", np.array([(x, y, z) for x, z in outline_xz_m for y in (-0.025, 0.025)]))


def _half_circle(centre_z_m: float, segments: int) -> list[tuple[float, float]]:
    angles = np.linspace(0, math.pi, segments + 1)
    return [(0.025 * math.cos(angle), centre_z_m + 0.025 * math.sin(angle)) for angle in angles]


def _arch() -> Shape:
    """Two legs, and slices of the span between them: one convex hull would fill the notch."""
    legs = [_prism([(side * x, z) for x in (0.025, 0.05) for z in (-0.025, 0.025)]) for side in (-1, 1)]
    span = [_prism([a, b, (b[0], 0.025), (a[0], 0.025)]) for a, b in itertools.pairwise(_half_circle(-0.025, 6))]
    return (*legs, *span)


SHAPES: dict[str, Shape] = {
    "triangle": (_prism([(-0.04665, -0.0243), (0.04665, -0.0243), (0.0, 0.0243)]),),
    "arch": _arch(),
    "half cube": box(0.025, 0.05, 0.05),
    "plank": box(0.1, 0.05, 0.025),
    "cube": box(0.05, 0.05, 0.05),
    "cuboid": box(0.05, 0.05, 0.1),
    "half cylinder": (_prism(_half_circle(-0.0125, 10)),),
    "cylinder": (Piece("cylinder", np.array([0.0224, 0.025])),),
}
COLORS = (
    (0.86, 0.22, 0.2),
    (0.2, 0.45, 0.85),
    (0.25, 0.68, 0.32),
    (0.96, 0.78, 0.18),
    (0.95, 0.52, 0.15),
    (0.58, 0.36, 0.74),
    (0.2, 0.74, 0.76),
    (0.94, 0.52, 0.7),
)
