"""Blocks packed so tightly that they must be pushed apart before they can be lifted."""

import itertools
import math
from dataclasses import replace

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from ros_rl.core.arrays import Array
from ros_rl.sim.blocks import ON_END, ON_SIDE, SHAPES, UNPAINTED, UP, Block

_UNIT_M = 0.025  # every block's sides are whole units, or a little less
_PITCH_M = _UNIT_M + 0.0002
# Flat-topped, two units high and filling their footprints: among these there is no gap for a finger.
_SOLID = (("cube", UP), ("cuboid", ON_SIDE), ("half cube", UP), ("plank", ON_SIDE), ("arch", UP))
_ANY = (
    *_SOLID,
    ("cuboid", UP),
    ("half cube", ON_END),
    ("plank", UP),
    ("arch", ON_SIDE),
    ("triangle", UP),
    ("triangle", ON_SIDE),
    ("half cylinder", UP),
    ("half cylinder", ON_SIDE),
    ("cylinder", UP),
)
_ARM_WIDTHS, _ARM_LENGTH = ((2, 2), (2, 3)), 3  # of the cross in a sealed pack, in units
_CHINK_M = 0.005  # beside each triangle, whose sides are a little shorter than the arms; a finger needs 8 mm
_RECTANGLES, _RECTANGLE_SHARE = ((4, 4), (4, 5), (4, 6)), 0.2
_LATTICE = 12
_NESTED_SHARE, _CELL_M, _RASTER, _FOOTPRINT = 0.6, 0.0015, 240, 85

Poses = tuple[tuple[str, Rotation], ...]


def sealed_pack(rng: np.random.Generator) -> list[Block]:
    """A full octagon of even height, 200 mm across or more: a cross of blocks, with a triangle in each of its angles.

    A rectangle would not do. The jaws can straddle a square corner, and pinch it or squeeze the pack apart.
    """
    widths = np.array(_ARM_WIDTHS[rng.integers(len(_ARM_WIDTHS))])
    cross = np.zeros(widths + 2 * _ARM_LENGTH, bool)
    cross[_ARM_LENGTH:-_ARM_LENGTH] = cross[:, _ARM_LENGTH:-_ARM_LENGTH] = True
    blocks = _tiling(cross, rng)
    for side in itertools.product((-1, 1), repeat=2):
        outwards = np.array(side) / math.sqrt(2)
        turn = Rotation.from_euler("z", math.atan2(side[1], side[0]) - math.pi / 2) * ON_SIDE  # its apex points in
        triangle = Block(SHAPES["triangle"], UNPAINTED, np.zeros(3), turn)
        angle_m = (cross.shape + side * widths) / 2 * _PITCH_M
        centre_m = angle_m + np.multiply(side, _CHINK_M) - outwards * (triangle.corners_m[:, :2] @ outwards).min()
        blocks.append(replace(triangle, position_m=np.append(centre_m, _UNIT_M)))
    return blocks


def _tiling(region: Array, rng: np.random.Generator) -> list[Block]:
    """Fills it cell by cell with whatever fits, and begins again at a dead end."""
    while True:
        free, blocks = region.copy(), []
        for _ in range(100):
            block, (length, width) = _drawn(_SOLID, rng)
            x, y = np.argwhere(free)[0]
            if free[x : x + length, y : y + width].sum() == length * width:
                free[x : x + length, y : y + width] = False
                blocks.append(_at(block, x + length / 2, y + width / 2))
            if not free.any():
                return blocks


def tight_pack(most: int, rng: np.random.Generator) -> list[Block]:
    """A full rectangle; or up to `most` blocks of any shape and height, side by side or fitted into each other."""
    kind = rng.random()
    if kind < _RECTANGLE_SHARE:
        return _tiling(np.ones(_RECTANGLES[rng.integers(len(_RECTANGLES))], bool), rng)
    if kind < _RECTANGLE_SHARE + _NESTED_SHARE:
        return nested_pack(most, rng)
    free = np.ones((_LATTICE, _LATTICE), bool)
    poses = tuple(_ANY[at] for at in rng.integers(len(_ANY), size=rng.integers(1, 5)))  # like blocks fit best
    blocks = []
    for _ in range(rng.integers(min(3, most), min(most, 8) + 1)):
        block, (length, width) = _drawn(poses, rng)
        corners = np.argwhere(np.lib.stride_tricks.sliding_window_view(free, (length, width)).all(axis=(2, 3)))
        if len(corners):
            off_middle = np.hypot(*(corners + np.array([length - _LATTICE, width - _LATTICE]) / 2).T)
            x, y = corners[np.argmin(off_middle + rng.random(len(corners)))]
            free[x : x + length, y : y + width] = False
            blocks.append(_at(block, x + length / 2, y + width / 2))
    return blocks


def nested_pack(most: int, rng: np.random.Generator) -> list[Block]:
    """Each block goes where most of its outline touches the others. From above, such a pack can pass for one block."""
    poses = [_ANY[at] for at in rng.integers(len(_ANY), size=rng.integers(1, 4))]
    taken, blocks = np.zeros((_RASTER, _RASTER), np.float32), list[Block]()
    for _ in range(rng.integers(min(3, most), min(most, 7) + 1)):
        upright, options = _drawn(tuple(poses), rng)[0], []
        for eighths in range(8 if blocks else 1):
            block = replace(upright, turn=Rotation.from_euler("z", 45 * eighths, degrees=True) * upright.turn)
            cells = _footprint(block)
            overlap, touching = (
                cv2.matchTemplate(taken, each, cv2.TM_CCORR) for each in (cells, cv2.dilate(cells, np.ones((5, 5))))
            )
            off_middle = np.hypot(*(np.indices(overlap.shape) - len(overlap) // 2))
            scores = np.where(overlap > 0.5, -np.inf, touching - 0.5 * off_middle)
            options.append(
                (scores.max() + 5 * rng.random(), np.unravel_index(scores.argmax(), scores.shape), block, cells)
            )
        _, (row, column), block, cells = max(options, key=lambda option: option[0])
        taken[row : row + len(cells), column : column + len(cells)] += cells
        blocks.append(replace(block, position_m=block.position_m + np.array([column, row, 0]) * _CELL_M))
    return blocks


def _footprint(block: Block) -> Array:
    """The cells that it covers, about its own middle."""
    cells = np.zeros((_FOOTPRINT, _FOOTPRINT), np.float32)
    for piece in block.shape:
        points = replace(block, shape=(piece,)).corners_m[:, :2] / _CELL_M + _FOOTPRINT // 2
        if piece.kind == "cylinder":
            cv2.circle(cells, (_FOOTPRINT // 2,) * 2, math.ceil(piece.dimensions_m[0] / _CELL_M), (1,), -1)
        else:
            cv2.fillConvexPoly(cells, cv2.convexHull(np.rint(points).astype(np.int32)), (1,))
    return cells


def _drawn(poses: Poses, rng: np.random.Generator) -> tuple[Block, list[int]]:
    """A block standing at the origin, and its footprint in units."""
    name, pose = poses[rng.integers(len(poses))]
    turn = Rotation.from_euler("z", 90 * rng.integers(4), degrees=True) * pose
    block = Block(SHAPES[name], UNPAINTED, np.zeros(3), turn)
    size_m = np.ptp(block.corners_m, axis=0)
    return replace(block, position_m=size_m * (0, 0, 0.5)), np.ceil(size_m[:2] / _PITCH_M).astype(int).tolist()


def _at(block: Block, x_units: float, y_units: float) -> Block:
    return replace(block, position_m=block.position_m + np.array([x_units, y_units, 0]) * _PITCH_M)
