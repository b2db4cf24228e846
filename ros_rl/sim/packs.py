"""Packs: blocks that stand so close together that they must be pushed apart before one can be grasped.

Each generator returns an arrangement that stands on z = 0. `layouts.randomly_placed` puts it into the workspace.
"""

import itertools
import math
from dataclasses import replace

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from ros_rl.core.arrays import Array
from ros_rl.sim.blocks import ON_END, ON_SIDE, SHAPES, UNPAINTED, UPRIGHT, Block

OrientedShapes = tuple[tuple[str, Rotation], ...]

_UNIT_M = 0.025  # Every block's sides are whole units, or a little less.
_PITCH_M = _UNIT_M + 0.0002  # Of the lattice on which blocks are packed.
_LATTICE_UNITS = 12
# These are flat-topped, two units high, and fill their footprints, so they leave no gap for a finger.
_SOLID_SHAPES = (("cube", UPRIGHT), ("cuboid", ON_SIDE), ("half cube", UPRIGHT), ("plank", ON_SIDE), ("arch", UPRIGHT))
_ALL_SHAPES = (
    *_SOLID_SHAPES,
    ("cuboid", UPRIGHT),
    ("half cube", ON_END),
    ("plank", UPRIGHT),
    ("arch", ON_SIDE),
    ("triangle", UPRIGHT),
    ("triangle", ON_SIDE),
    ("half cylinder", UPRIGHT),
    ("half cylinder", ON_SIDE),
    ("cylinder", UPRIGHT),
)
_CROSS_WIDTHS_UNITS = ((2, 2), (2, 3))  # Of the two bars of a sealed pack's cross.
_CROSS_OVERHANG_UNITS = 3  # How far each bar sticks out on either side of the other.
_TRIANGLE_GAP_M = 0.005  # A triangle's sides are a little shorter than the overhang. A finger needs 8 mm.
_RECTANGLES_UNITS = ((4, 4), (4, 5), (4, 6))
_RECTANGLE_PROBABILITY = 0.2
_NESTED_PROBABILITY = 0.6
_PIXEL_M = 0.0015  # Of the raster on which a nested pack is fitted together.
_RASTER_PX = 240
_FOOTPRINT_PX = 85  # Holds any one block.


def sealed_pack(rng: np.random.Generator) -> list[Block]:
    """Return a solid octagon of even height, at least 200 mm across: a cross of blocks, with a triangle in each corner.

    A rectangle would not do. The fingers can straddle a square corner, and pinch it or squeeze the pack apart.
    """
    widths = np.array(_CROSS_WIDTHS_UNITS[rng.integers(len(_CROSS_WIDTHS_UNITS))])
    cross = np.zeros(widths + 2 * _CROSS_OVERHANG_UNITS, bool)
    middle = slice(_CROSS_OVERHANG_UNITS, -_CROSS_OVERHANG_UNITS)
    cross[middle] = cross[:, middle] = True
    blocks = _tile(cross, rng)
    for side in itertools.product((-1, 1), repeat=2):
        outwards = np.array(side) / math.sqrt(2)
        apex_inwards = Rotation.from_euler("z", math.atan2(side[1], side[0]) - math.pi / 2) * ON_SIDE
        triangle = Block(SHAPES["triangle"], UNPAINTED, np.zeros(3), apex_inwards)
        corner_m = (cross.shape + side * widths) / 2 * _PITCH_M
        apex_m = outwards * (triangle.corners_m[:, :2] @ outwards).min()
        centre_m = corner_m + np.multiply(side, _TRIANGLE_GAP_M) - apex_m
        blocks.append(replace(triangle, position_m=np.append(centre_m, _UNIT_M)))
    return blocks


def tight_pack(max_blocks: int, rng: np.random.Generator) -> list[Block]:
    """Return a solid rectangle, or up to `max_blocks` blocks of any shape and height, side by side or nested."""
    draw = rng.random()
    if draw < _RECTANGLE_PROBABILITY:
        return _tile(np.ones(_RECTANGLES_UNITS[rng.integers(len(_RECTANGLES_UNITS))], bool), rng)
    if draw < _RECTANGLE_PROBABILITY + _NESTED_PROBABILITY:
        return _nested_pack(max_blocks, rng)
    return _lattice_pack(max_blocks, rng)


def _tile(region: Array, rng: np.random.Generator) -> list[Block]:
    """Fill a boolean region of the lattice with solid blocks, in order, and begin again at a dead end."""
    while True:
        free, blocks = region.copy(), []
        for _ in range(100):
            block, (length, width) = _sample_block(_SOLID_SHAPES, rng)
            x, y = np.argwhere(free)[0]
            if free[x : x + length, y : y + width].sum() == length * width:
                free[x : x + length, y : y + width] = False
                blocks.append(_moved_on_lattice(block, x + length / 2, y + width / 2))
            if not free.any():
                return blocks


def _lattice_pack(max_blocks: int, rng: np.random.Generator) -> list[Block]:
    """Put each block on the free part of the lattice that is about nearest to the centre."""
    free = np.ones((_LATTICE_UNITS, _LATTICE_UNITS), bool)
    shapes = _sample_shapes(rng.integers(1, 5), rng)
    blocks = []
    for _ in range(rng.integers(min(3, max_blocks), min(max_blocks, 8) + 1)):
        block, (length, width) = _sample_block(shapes, rng)
        corners = np.argwhere(np.lib.stride_tricks.sliding_window_view(free, (length, width)).all(axis=(2, 3)))
        if len(corners):
            from_centre = np.hypot(*(corners + np.array([length - _LATTICE_UNITS, width - _LATTICE_UNITS]) / 2).T)
            x, y = corners[np.argmin(from_centre + rng.random(len(corners)))]
            free[x : x + length, y : y + width] = False
            blocks.append(_moved_on_lattice(block, x + length / 2, y + width / 2))
    return blocks


def _nested_pack(max_blocks: int, rng: np.random.Generator) -> list[Block]:
    """Put each block where most of its outline touches the others. From above, such a pack can pass for one block."""
    shapes = _sample_shapes(rng.integers(1, 4), rng)
    occupied = np.zeros((_RASTER_PX, _RASTER_PX), np.float32)
    blocks: list[Block] = []
    for _ in range(rng.integers(min(3, max_blocks), min(max_blocks, 7) + 1)):
        sampled, _ = _sample_block(shapes, rng)
        options = []
        for yaw_deg in range(0, 360, 45) if blocks else [0]:
            block = replace(sampled, rotation=Rotation.from_euler("z", yaw_deg, degrees=True) * sampled.rotation)
            footprint = _footprint(block)
            overlap = cv2.matchTemplate(occupied, footprint, cv2.TM_CCORR)
            touching = cv2.matchTemplate(occupied, cv2.dilate(footprint, np.ones((5, 5))), cv2.TM_CCORR)
            from_centre_px = np.hypot(*(np.indices(overlap.shape) - len(overlap) // 2))
            scores = np.where(overlap > 0.5, -np.inf, touching - 0.5 * from_centre_px)
            best_pixel = np.unravel_index(scores.argmax(), scores.shape)
            options.append((scores.max() + 5 * rng.random(), best_pixel, block, footprint))
        _, (row, column), block, footprint = max(options, key=lambda option: option[0])
        occupied[row : row + _FOOTPRINT_PX, column : column + _FOOTPRINT_PX] += footprint
        blocks.append(replace(block, position_m=block.position_m + np.array([column, row, 0]) * _PIXEL_M))
    return blocks


def _footprint(block: Block) -> Array:
    """Return a square image about the block's centre that is 1 in the pixels that it covers."""
    footprint = np.zeros((_FOOTPRINT_PX, _FOOTPRINT_PX), np.float32)
    centre_px = _FOOTPRINT_PX // 2
    for piece in block.shape:
        if piece.kind == "cylinder":
            cv2.circle(footprint, (centre_px, centre_px), math.ceil(piece.dimensions_m[0] / _PIXEL_M), (1,), -1)
        else:
            points_px = replace(block, shape=(piece,)).corners_m[:, :2] / _PIXEL_M + centre_px
            cv2.fillConvexPoly(footprint, cv2.convexHull(np.rint(points_px).astype(np.int32)), (1,))
    return footprint


def _sample_shapes(count: int | np.integer, rng: np.random.Generator) -> OrientedShapes:
    """Return the few shapes that one pack is made of, since like blocks fit together best."""
    return tuple(_ALL_SHAPES[index] for index in rng.integers(len(_ALL_SHAPES), size=count))


def _sample_block(shapes: OrientedShapes, rng: np.random.Generator) -> tuple[Block, list[int]]:
    """Return a block that stands at the origin, at a multiple of 90° of yaw, and its length and width in units."""
    name, orientation = shapes[rng.integers(len(shapes))]
    rotation = Rotation.from_euler("z", 90 * rng.integers(4), degrees=True) * orientation
    block = Block(SHAPES[name], UNPAINTED, np.zeros(3), rotation)
    size_m = np.ptp(block.corners_m, axis=0)
    return replace(block, position_m=size_m * (0, 0, 0.5)), np.ceil(size_m[:2] / _PITCH_M).astype(int).tolist()


def _moved_on_lattice(block: Block, x_units: float, y_units: float) -> Block:
    return replace(block, position_m=block.position_m + np.array([x_units, y_units, 0]) * _PITCH_M)
