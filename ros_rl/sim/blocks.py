"""The objects in a scene, and the eight toy-block shapes, each as convex pieces about its bounding box's centre."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from ros_rl.core.arrays import Array

CUBE_EDGE_M = 0.05  # Of the cube in `SHAPES`. The other shapes are sized to match it.
_BOWL_INNER_RADIUS_M = 0.07
_BOWL_WALL_M = 0.008
_BOWL_HEIGHT_M = 0.035
_BOWL_BOTTOM_M = 0.004
_BOWL_SIDES = 10
UNPAINTED = (0.5, 0.5, 0.5)  # The colour of a block until its layout is given colours.
UPRIGHT = Rotation.from_euler("xy", (0, 0), degrees=True)
ON_SIDE = Rotation.from_euler("xy", (90, 0), degrees=True)
ON_END = Rotation.from_euler("xy", (0, 90), degrees=True)


@dataclass(frozen=True, eq=False)
class Piece:
    """One convex part of an object's collision geometry, in the object's frame.

    Attributes:
        kind: The MuJoCo geom type: "box", "cylinder", "sphere" or "mesh".
        dimensions_m: A box's three half sizes, a cylinder's radius and half height, a sphere's radius, or a mesh's
            (n, 3) vertices.
    """

    kind: str
    dimensions_m: Array


Shape = tuple[Piece, ...]


@dataclass(frozen=True)
class Material:
    """The surface of an everyday object. Its contacts are stiff enough to grip a light, thin part.

    Attributes:
        friction_factor: Multiplies the trial's coefficient of sliding friction.
        rolling_friction_m: The rolling resistance: its torque over the normal force.
        shiny: Whether the realistic depth sensor loses it at an angle.
    """

    friction_factor: float = 1.0
    rolling_friction_m: float = 0.001
    shiny: bool = False


@dataclass(frozen=True, eq=False)
class Block:
    """A rigid object of any shape, at the pose in which it is loaded. `World` has its current position.

    Attributes:
        shape: Its convex pieces.
        rgb: Its colour, from 0 to 1.
        position_m: Its centre, in the base frame.
        rotation: Its orientation in the base frame.
        mass_kg: Its mass; 0 to give it the density of wood.
        obstacle: Whether it need not be cleared.
        fixed: Whether it is rigidly attached to the table.
        gives_depth: False for materials such as glass and black plastic, which give no depth readings.
        material: None for a toy block.
        from_file: Whether its shape is a convex approximation of a mesh file.
    """

    shape: Shape
    rgb: tuple[float, float, float]
    position_m: Array
    rotation: Rotation
    mass_kg: float = 0.0
    obstacle: bool = False
    fixed: bool = False
    gives_depth: bool = True
    material: Material | None = None
    from_file: bool = False

    @property
    def corners_m(self) -> Array:
        """The (n, 3) points in the base frame whose convex hull contains the block."""
        return np.asarray(self.rotation.apply(np.vstack([_corners_m(piece) for piece in self.shape])) + self.position_m)


def box(x_m: float, y_m: float, z_m: float) -> Shape:
    """Return a box with these full side lengths."""
    return (Piece("box", np.array([x_m, y_m, z_m]) / 2),)


def centred_meshes(hulls_m: Sequence[Array]) -> Shape:
    """Return the shape that consists of these convex hulls, each (n, 3), moved to its bounding box's centre."""
    points_m = np.vstack(hulls_m)
    return tuple(Piece("mesh", hull_m - (points_m.min(axis=0) + points_m.max(axis=0)) / 2) for hull_m in hulls_m)


def bowl_shape() -> Shape:
    """Return a bowl made of convex pieces, with its origin at the centre of its underside."""

    def piece(angles: Array, radii_m: tuple[float, ...], top_m: float) -> Piece:
        return Piece(
            "mesh",
            np.array([(r * math.cos(a), r * math.sin(a), z) for a in angles for r in radii_m for z in (0, top_m)]),
        )

    angles = np.linspace(0, math.tau, _BOWL_SIDES + 1)
    wall_radii_m = (_BOWL_INNER_RADIUS_M, _BOWL_INNER_RADIUS_M + _BOWL_WALL_M)
    walls = (piece(np.array(pair), wall_radii_m, _BOWL_HEIGHT_M) for pair in itertools.pairwise(angles))
    return (piece(angles[1:], (_BOWL_INNER_RADIUS_M,), _BOWL_BOTTOM_M), *walls)


def volume_m3(piece: Piece) -> float:
    """Return a piece's volume."""
    return float(ConvexHull(vertices_m(piece)).volume * (math.pi / 6 if piece.kind == "sphere" else 1))


def scaled(shape: Shape, factor: float) -> Shape:
    """Return the shape scaled about its centre."""
    return tuple(Piece(piece.kind, piece.dimensions_m * factor) for piece in shape)


def vertices_m(piece: Piece) -> Array:
    """Return (n, 3) points whose convex hull is the piece.

    A cylinder is approximated to within 1 % of its radius, and a sphere by its bounding box.
    """
    if piece.kind != "cylinder":
        return _corners_m(piece)
    radius_m, half_height_m = piece.dimensions_m
    angles_rad = np.linspace(0, math.tau, 24, endpoint=False)
    return np.array(
        [
            (radius_m * math.cos(angle_rad), radius_m * math.sin(angle_rad), side * half_height_m)
            for angle_rad in angles_rad
            for side in (-1, 1)
        ]
    )


def bounding_radius_m(shape: Shape) -> float:
    """Return the radius of a sphere about the shape's centre that contains it."""
    return max(float(np.linalg.norm(piece.dimensions_m, axis=-1).max()) for piece in shape)


def _corners_m(piece: Piece) -> Array:
    """Return a mesh's vertices, or the corners of any other piece's bounding box."""
    if piece.kind == "mesh":
        return piece.dimensions_m
    half_sizes_m = piece.dimensions_m[{"box": [0, 1, 2], "cylinder": [0, 0, 1], "sphere": [0, 0, 0]}[piece.kind]]
    return np.array(list(itertools.product(*zip(-half_sizes_m, half_sizes_m, strict=True))))


def _prism(outline_xz_m: list[tuple[float, float]]) -> Piece:
    return Piece("mesh", np.array([(x, y, z) for x, z in outline_xz_m for y in (-0.025, 0.025)]))


def _half_circle(centre_z_m: float, segments: int) -> list[tuple[float, float]]:
    angles_rad = np.linspace(0, math.pi, segments + 1)
    return [(0.025 * math.cos(angle_rad), centre_z_m + 0.025 * math.sin(angle_rad)) for angle_rad in angles_rad]


def _arch() -> Shape:
    """Return two legs, and slices of the span between them: a single convex hull would fill the opening."""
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
# The stable orientations in which each shape can be recognised from above. An upright arch looks like a cuboid, and
# an upright cuboid like a stack of cubes.
RECOGNISABLE_ORIENTATIONS: dict[str, tuple[Rotation, ...]] = {
    "triangle": (UPRIGHT, ON_SIDE),
    "arch": (ON_SIDE,),
    "half cube": (UPRIGHT, ON_END),
    "plank": (UPRIGHT,),
    "cube": (UPRIGHT,),
    "cuboid": (ON_SIDE,),
    "half cylinder": (UPRIGHT, ON_SIDE),
    "cylinder": (UPRIGHT,),
}
