"""A generator of random household and workshop objects, for training and tuning without any scanned ones."""

import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from ros_rl.core.arrays import Array
from ros_rl.core.robot_settings import GripperSettings
from ros_rl.sim.blocks import UPRIGHT, Block, Material, Piece, Shape, box, centred_meshes, scaled, volume_m3

THIN_RANGE_M = (0.004, 0.012)
_JAW_ROOM_M = 0.01  # An object's width is at least this far inside both ends of the gripper's stroke.
_DENSITY_RANGE_KG_M3 = (150.0, 2500.0)
_MASS_RANGE_KG = (0.008, 0.5)
_SUCTION_RANGES = (250.0, 1300.0), (0.02, 1.0)  # Of the density and the mass of packaged goods.
_MAX_SUCTION_WIDTH_M = 0.11
_DARK_FRACTION = 0.1
_SHINY_FRACTION = 0.15
_CUBE_CORNERS = np.array(list(itertools.product((-0.5, 0.5), repeat=3)))


class _Sizes(NamedTuple):
    """Draws the dimensions of one object."""

    rng: np.random.Generator
    min_width_m: float
    max_width_m: float

    def between(self, low: float, high: float) -> float:
        return float(self.rng.uniform(low, high))

    def width_m(self, at_least_m: float = 0.0) -> float:
        """Return a size that fits between the jaws."""
        return self.between(min(max(self.min_width_m, at_least_m), self.max_width_m), self.max_width_m)


def generate_object(rng: np.random.Generator, gripper: GripperSettings, kind: str = "") -> Block:
    """Return a random object at the origin, which fits between the gripper's jaws in any stable pose.

    A gripper whose fingers do not close fully gets only the solid shapes. A suction gripper gets wider and heavier
    objects, and no thin rods. The `kind` "thin" gives flat parts that are 4 to 12 mm thick, and "rounded" gives
    elongated objects that easily roll over.
    """
    sizes = _Sizes(rng, gripper.closed_gap_m + _JAW_ROOM_M, gripper.open_gap_m - _JAW_ROOM_M)
    families = _SOLIDS if gripper.closed_gap_m else (*_SOLIDS, *_OTHERS)
    if gripper.is_suction:
        sizes = _Sizes(rng, gripper.cup_diameter_m + _JAW_ROOM_M, _MAX_SUCTION_WIDTH_M)
        families = _FOR_SUCTION
    families = _KINDS[kind] if kind else families
    shape = families[rng.integers(len(families))](sizes)
    density_range_kg_m3, mass_range_kg = (
        _SUCTION_RANGES if gripper.is_suction else (_DENSITY_RANGE_KG_M3, _MASS_RANGE_KG)
    )
    density_kg_m3 = math.exp(rng.uniform(*np.log(density_range_kg_m3)))
    mass_kg = float(np.clip(density_kg_m3 * sum(map(volume_m3, shape)), *mass_range_kg))
    red, green, blue = rng.uniform(0.02, 0.1, 3) if rng.random() < _DARK_FRACTION else rng.uniform(0.15, 0.95, 3)
    material = Material(sizes.between(0.7, 1.2), sizes.between(0.0005, 0.002), rng.random() < _SHINY_FRACTION)
    return Block(shape, (red, green, blue), np.zeros(3), UPRIGHT, mass_kg, material=material)


def _cuboid(sides_m: tuple[float, ...], at_m: tuple[float, ...] = (0, 0, 0), yaw_rad: float = 0.0) -> Array:
    return np.asarray(Rotation.from_euler("z", yaw_rad).apply(_CUBE_CORNERS * sides_m) + at_m)


def _revolved(*rings_m: tuple[float, float], flattening: float = 1.0) -> Array:
    """Return the vertices of a solid about the x axis, from the (x, radius) of each ring. Its z is flattened."""
    angles_rad = np.linspace(0, math.tau, 16, endpoint=False)
    return np.array([(x, r * math.cos(a), flattening * r * math.sin(a)) for x, r in rings_m for a in angles_rad])


def _wall(bottom_radius_m: float, top_radius_m: float, height_m: float, wall_m: float, count: int = 10) -> list[Array]:
    """Return the convex segments of a tube about the z axis."""
    levels_m = (bottom_radius_m, 0.0), (top_radius_m, height_m)
    section_m = [(radius_m - inset_m, z_m) for radius_m, z_m in levels_m for inset_m in (0, wall_m)]
    return [
        np.array([(r * math.cos(a), r * math.sin(a), z) for r, z in section_m for a in ends_rad])
        for ends_rad in itertools.pairwise(np.linspace(0, math.tau, count + 1))
    ]


def _box(size: _Sizes) -> Shape:
    width_m = size.width_m()
    return box(width_m * size.between(1, 2.2), width_m, size.between(size.min_width_m, max(width_m, size.min_width_m)))


def _carton(size: _Sizes) -> Shape:
    """A box that is large enough to lie on others, and to peel a suction cup off that is not over its middle."""
    width_m = size.between(0.06, 0.13)
    return box(min(width_m * size.between(1.1, 2.4), 0.22), width_m, size.between(0.025, 0.065))


def _large_bottle(size: _Sizes) -> Shape:
    return scaled(_bottle(size._replace(min_width_m=0.03, max_width_m=0.075)), size.between(1.2, 1.5))


def _can(size: _Sizes) -> Shape:
    half_length_m = size.between(max(size.min_width_m, 0.02), 0.12) / 2
    return (Piece("cylinder", np.array([size.width_m(0.025) / 2, half_length_m])),)


def _bottle(size: _Sizes) -> Shape:
    radius_m, body_m = size.width_m(0.025) / 2, size.between(0.05, 0.11)
    neck_m, shoulder_m = radius_m * size.between(0.3, 0.6), body_m + size.between(0.005, 0.025)
    flattening = size.between(min(max(0.55, size.min_width_m / (2 * radius_m)), 1.0), 1.0)
    body = _revolved((0, radius_m), (body_m, radius_m), (shoulder_m, neck_m), flattening=flattening)
    return centred_meshes([body, _revolved((shoulder_m, neck_m), (shoulder_m + size.between(0.01, 0.03), neck_m))])


def _ball(size: _Sizes) -> Shape:
    radius_m = size.width_m(0.02) / 2
    if size.rng.random() < 0.5:
        return (Piece("sphere", np.array([radius_m])),)
    stretch, taper = size.between(0.9, 1.5), size.between(0, 0.2)
    angles_rad = np.linspace(0.25, math.pi - 0.25, 8)
    rings_m = [
        (stretch * radius_m * math.cos(a), radius_m * math.sin(a) * (1 + taper * math.cos(a))) for a in angles_rad
    ]
    return centred_meshes([_revolved(*rings_m, flattening=size.between(0.9, 1.0))])


def _pen(size: _Sizes) -> Shape:
    radius_m, length_m = size.between(0.004, 0.012), size.between(0.08, 0.17)
    return centred_meshes([_revolved((0, radius_m), (length_m - 0.015, radius_m), (length_m, radius_m / 3))])


def _tool(size: _Sizes) -> Shape:
    """A round or flat handle, a shaft, and often a head, which may be bent upwards."""
    handle_m, shaft_m, radius_m = size.between(0.06, 0.11), size.between(0.03, 0.1), size.between(0.006, 0.018)
    end_m, flattening = handle_m + shaft_m, size.between(0.35, 1.0)
    pieces = [
        _revolved((0, radius_m), (handle_m, radius_m * size.between(0.6, 1.0)), flattening=flattening),
        _cuboid((shaft_m, size.between(0.005, 0.014), size.between(0.004, 0.008)), (handle_m + shaft_m / 2, 0, 0)),
    ]
    if size.rng.random() < 0.7:
        head = _cuboid((size.between(0.02, 0.05), size.between(0.02, 0.06), size.between(0.004, 0.02)))
        pieces.append(Rotation.from_euler("y", size.between(0, 0.5)).apply(head) + np.array([end_m, 0, 0]))
    return centred_meshes(pieces)


def _flat_part(size: _Sizes) -> Shape:
    """A plate, a disc, a washer or an angle bracket."""
    thickness_m, width_m, kind = size.between(*THIN_RANGE_M), size.width_m(0.015), size.rng.integers(4)
    if kind == 0:
        return box(size.between(width_m, max(0.12, width_m)), width_m, thickness_m)
    if kind == 1:
        return (Piece("cylinder", np.array([width_m, thickness_m]) / 2),)
    if kind == 2:
        return centred_meshes(_wall(width_m / 2, width_m / 2, thickness_m, width_m * size.between(0.15, 0.35), 8))
    arm_m, long_m, short_m = size.between(0.01, 0.025), size.between(0.05, 0.12), size.between(0.02, 0.05)
    long_arm = _cuboid((long_m, arm_m, thickness_m), (long_m / 2, -arm_m / 2, 0))
    return centred_meshes([long_arm, _cuboid((arm_m, short_m, thickness_m), (arm_m / 2, short_m / 2, 0))])


def _ring(size: _Sizes) -> Shape:
    radius_m = size.between(0.02, 0.055)
    return centred_meshes(_wall(radius_m, radius_m, size.between(0.01, 0.04), size.between(0.005, 0.014)))


def _cup(size: _Sizes) -> Shape:
    top_m, height_m, wall_m = size.width_m(0.04) / 2, size.between(0.035, 0.085), size.between(0.003, 0.005)
    bottom_m = top_m * size.between(0.7, 1.0)
    base = _revolved((0, bottom_m), (wall_m, bottom_m))[:, ::-1]
    return centred_meshes([base, *_wall(bottom_m, top_m, height_m, wall_m)])


def _clamp(size: _Sizes) -> Shape:
    """Two arms that cross, as those of a spring clamp or of pliers do."""
    sides_m = size.between(0.06, 0.14), size.between(0.008, 0.016), size.between(0.01, 0.028)
    angle_rad, shift_m = size.between(0.15, 0.5), sides_m[0] * size.between(0.1, 0.4)
    arms = [
        _cuboid(sides_m, (shift_m * math.cos(yaw_rad), shift_m * math.sin(yaw_rad), 0), yaw_rad)
        for yaw_rad in (angle_rad, -angle_rad)
    ]
    return centred_meshes(arms)


def _compound(size: _Sizes) -> Shape:
    """A chain of two to four boxes, rods and cones, each turned against the one before."""
    pieces, start_m, turn = [], np.zeros(3), UPRIGHT
    for _ in range(size.rng.integers(2, 5)):
        length_m, width_m = size.between(0.02, 0.06), size.between(0.012, 0.04)
        if size.rng.random() < 0.5:
            piece = _cuboid((length_m, width_m, size.between(0.01, 0.035)), (length_m / 2, 0, 0))
        else:
            piece = _revolved((0, width_m / 2), (length_m, width_m / 2 * size.between(0.4, 1.0)))
        pieces.append(turn.apply(piece) + start_m)
        start_m = start_m + turn.apply([length_m * size.between(0.5, 0.9), 0, 0])
        turn = turn * Rotation.from_rotvec(size.rng.normal(0, 0.5, 3))
    return centred_meshes(pieces)


def _curved_rod(size: _Sizes) -> Shape:
    """A rod of oval section that swells, tapers, twists and bends, as a moulded handle or a vegetable does."""
    length_m, radius_m = size.between(0.05, 0.19), size.between(0.008, 0.022)
    bend_rad, flattening = size.between(0, 0.9) ** 2, size.between(0.7, 1.0)
    rings_m = []
    for along in (-0.5, -0.42, -0.15, 0.15, 0.42, 0.5):
        ring_m = _revolved((0, radius_m * size.between(0.5, 1.0) * (0.6 if abs(along) == 0.5 else 1)))
        turn = Rotation.from_euler("xz", (size.between(0, math.pi), bend_rad * along))
        centre_m = length_m * np.array([along, bend_rad * along**2 / 2, 0]) + size.rng.normal(0, 0.06 * radius_m, 3)
        rings_m.append(turn.apply(ring_m * (1, 1, flattening)) + centre_m)
    return centred_meshes([np.vstack(pair) for pair in itertools.pairwise(rings_m)])


_Family = Callable[[_Sizes], Shape]
_SOLIDS: tuple[_Family, ...] = (_box, _can, _bottle, _ball)
_FOR_SUCTION: tuple[_Family, ...] = (*_SOLIDS, *[_carton] * 5, _large_bottle, _large_bottle, _can, _flat_part, _cup)
_OTHERS: tuple[_Family, ...] = (_box, _ball, _pen, _tool, _tool, _flat_part, _ring, _cup, _clamp, _compound, _compound)
_KINDS: dict[str, tuple[_Family, ...]] = {
    "thin": (_flat_part,),
    "rounded": (_curved_rod, _curved_rod, _curved_rod, _bottle, _tool),
}
