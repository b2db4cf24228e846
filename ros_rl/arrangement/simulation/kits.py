"""Generates kitting tasks: extruded shapes, and a plate with a recess for each."""

import itertools
import math
from dataclasses import replace

import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.sim.blocks import UNPAINTED, UPRIGHT, Block, Material, Piece, Shape

CLEARANCE_M = 0.003  # Between a shape and its recess, on every side.
PLATE_M = 0.01
_SHAPE_HEIGHT_M = 0.025
_CELL_M = 0.1
# Counter-clockwise outlines of about unit size. The origin sees all of each, so that it can be cut into wedges.
_OUTLINES = {
    "L": [(-0.25, -0.25), (0.7, -0.25), (0.7, 0.2), (0.2, 0.2), (0.2, 0.75), (-0.25, 0.75)],
    "T": [(-0.2, -0.75), (0.2, -0.75), (0.2, -0.18), (0.5, -0.18), (0.5, 0.22), (-0.5, 0.22),
          (-0.5, -0.18), (-0.2, -0.18)],
    "cross": [(0.2, -0.5), (0.2, -0.2), (0.5, -0.2), (0.5, 0.2), (0.2, 0.2), (0.2, 0.5), (-0.2, 0.5),
              (-0.2, 0.2), (-0.5, 0.2), (-0.5, -0.2), (-0.2, -0.2), (-0.2, -0.5)],
    "arrow": [(-0.5, -0.2), (0.05, -0.2), (0.05, -0.42), (0.55, 0.0), (0.05, 0.42), (0.05, 0.2), (-0.5, 0.2)],
    "trapezoid": [(-0.5, -0.32), (0.5, -0.32), (0.2, 0.32), (-0.3, 0.32)],
    "parallelogram": [(-0.55, -0.3), (0.25, -0.3), (0.55, 0.3), (-0.25, 0.3)],
    "triangle": [(-0.5, -0.3), (0.55, -0.3), (-0.1, 0.55)],
    "pentagon": [(0.5 * math.cos(a), 0.5 * math.sin(a)) for a in np.arange(5) * math.tau / 5],
    "hexagon": [(0.5 * math.cos(a), 0.42 * math.sin(a)) for a in np.arange(6) * math.tau / 6],
    "star": [(r * math.cos(n * math.tau / 10), r * math.sin(n * math.tau / 10)) for n, r in enumerate([0.55, 0.3] * 5)],
    "chevron": [(-0.55, -0.4), (0.1, -0.4), (0.45, 0.0), (0.1, 0.4), (-0.55, 0.4), (-0.28, 0.0)],
}  # fmt: skip


def generate_kit(rng: np.random.Generator) -> list[Block]:
    """Return four different shapes in the recesses of a fixed plate, and then that plate, about the origin."""
    outlines, blocks, plate = list(_OUTLINES.values()), [], []
    cells_m = np.array(list(itertools.product((-0.5, 0.5), repeat=2))) * _CELL_M
    for cell_m, index in zip(cells_m, rng.permutation(len(outlines)), strict=False):
        yaw_rad = rng.uniform(0, math.tau)
        turn = np.array([[math.cos(yaw_rad), math.sin(yaw_rad)], [-math.sin(yaw_rad), math.cos(yaw_rad)]])
        outline_m = np.array(outlines[index]) * rng.uniform(0.048, 0.06, 2) @ turn
        middle_m, shape = (outline_m.min(axis=0) + outline_m.max(axis=0)) / 2, prism(outline_m, _SHAPE_HEIGHT_M)
        blocks.append(Block(shape, UNPAINTED, np.append(cell_m, _SHAPE_HEIGHT_M / 2), UPRIGHT, material=Material()))
        plate += [_extruded(each + cell_m, PLATE_M) for each in _around(_offset(outline_m, CLEARANCE_M), middle_m)]
    fixture = Block(tuple(plate), (0.55, 0.56, 0.6), np.array([0, 0, PLATE_M / 2]), UPRIGHT)
    return [*blocks, replace(fixture, obstacle=True, fixed=True)]


def prism(outline_m: Array, height_m: float) -> Shape:
    """Return the extrusion of a counter-clockwise outline (n, 2), all of which can be seen from the origin."""
    pieces = [outline_m] if _is_convex(outline_m) else [np.array([(0, 0), a, b]) for a, b in _sides(outline_m)]
    middle_m = (outline_m.min(axis=0) + outline_m.max(axis=0)) / 2
    return tuple(_extruded(each - middle_m, height_m) for each in pieces)


def _sides(outline_m: Array) -> list[tuple[Array, Array]]:
    return list(zip(outline_m, np.roll(outline_m, -1, axis=0), strict=True))


def _cross(a: Array, b: Array) -> Array:
    return np.asarray(a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0])


def _is_convex(outline_m: Array) -> bool:
    sides_m = np.roll(outline_m, -1, axis=0) - outline_m
    return bool((_cross(sides_m, np.roll(sides_m, -1, axis=0)) > 0).all())


def _offset(outline_m: Array, distance_m: float) -> Array:
    """Return an outline with each side moved outwards."""
    sides_m = np.roll(outline_m, -1, axis=0) - outline_m
    after = sides_m[:, ::-1] * (1, -1) / np.linalg.norm(sides_m, axis=1, keepdims=True)
    before = np.roll(after, 1, axis=0)
    return np.asarray(outline_m + distance_m * (before + after) / (1 + (before * after).sum(axis=1, keepdims=True)))


def _around(hole_m: Array, middle_m: Array) -> list[Array]:
    """Return convex polygons that fill a cell around a hole, in the frame of the cell's centre, `middle_m`."""
    corners_m = np.array(list(itertools.product((-0.5, 0.5), repeat=2))) * _CELL_M + middle_m

    def on_border_m(point_m: Array) -> Array:
        return np.asarray(point_m * ((np.sign(point_m) * _CELL_M / 2 + middle_m) / point_m).min())

    return [
        np.array(
            [a, b, on_border_m(a), on_border_m(b), *(c for c in corners_m if _cross(a, c) > 0 and _cross(c, b) > 0)]
        )
        - middle_m
        for a, b in _sides(hole_m)
    ]


def _extruded(polygon_m: Array, height_m: float) -> Piece:
    return Piece("mesh", np.array([(x, y, z) for x, y in polygon_m for z in (-height_m / 2, height_m / 2)]))
