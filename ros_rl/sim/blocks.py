"""The eight block shapes, each as convex pieces about the centre of its bounding box."""

import itertools
import math
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from ros_rl.core.arrays import Array


@dataclass(frozen=True, eq=False)
class Piece:
    """A MuJoCo box, cylinder or sphere with its half sizes, or a mesh with its vertices."""

    kind: str
    dimensions_m: Array


Shape = tuple[Piece, ...]
UNPAINTED = (0.5, 0.5, 0.5)


@dataclass(frozen=True, eq=False)
class Block:
    shape: Shape
    rgb: tuple[float, float, float]
    position_m: Array
    turn: Rotation
    mass_kg: float = 0.0  # with 0, it has the density of wood
    obstacle: bool = False  # it need not be cleared
    fixed: bool = False  # it is a part of the table
    gives_depth: bool = True  # glass and black plastic give no depth readings

    @property
    def corners_m(self) -> Array:
        """Points whose convex hull holds the block."""
        return np.asarray(self.turn.apply(np.vstack([_corners_m(piece) for piece in self.shape])) + self.position_m)


def box(x_m: float, y_m: float, z_m: float) -> Shape:
    return (Piece("box", np.array([x_m, y_m, z_m]) / 2),)


def scaled(shape: Shape, factor: float) -> Shape:
    return tuple(Piece(piece.kind, piece.dimensions_m * factor) for piece in shape)


def vertices_m(piece: Piece) -> Array:
    """Points whose convex hull is the piece, to within a per cent of a cylinder's radius."""
    if piece.kind != "cylinder":
        return _corners_m(piece)
    (radius_m, half_height_m), angles = piece.dimensions_m, np.linspace(0, math.tau, 24, endpoint=False)
    return np.array(
        [(radius_m * math.cos(a), radius_m * math.sin(a), z * half_height_m) for a in angles for z in (-1, 1)]
    )


def _corners_m(piece: Piece) -> Array:
    if piece.kind == "mesh":
        return piece.dimensions_m
    half_m = piece.dimensions_m[{"box": [0, 1, 2], "cylinder": [0, 0, 1], "sphere": [0, 0, 0]}[piece.kind]]
    return np.array(list(itertools.product(*zip(-half_m, half_m, strict=True))))


def radius_m(shape: Shape) -> float:
    """Of the sphere about the shape's centre that holds it."""
    return max(float(np.linalg.norm(piece.dimensions_m, axis=-1).max()) for piece in shape)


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
UP, ON_SIDE, ON_END = (Rotation.from_euler("xy", angles, degrees=True) for angles in ((0, 0), (90, 0), (0, 90)))
# The poses in which a shape can be told from above. A standing arch looks like a cuboid, and that like a tower.
RESTING: dict[str, tuple[Rotation, ...]] = {
    "triangle": (UP, ON_SIDE),
    "arch": (ON_SIDE,),
    "half cube": (UP, ON_END),
    "plank": (UP,),
    "cube": (UP,),
    "cuboid": (ON_SIDE,),
    "half cylinder": (UP, ON_SIDE),
    "cylinder": (UP,),
}
