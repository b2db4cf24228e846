"""Random initial poses and colours for the blocks of a new scene."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from ros_rl.core.arrays import Array
from ros_rl.core.colors import COLORS
from ros_rl.core.errors import RosRlError
from ros_rl.core.workspace import Workspace
from ros_rl.sim.blocks import (
    CUBE_EDGE_M,
    RECOGNISABLE_ORIENTATIONS,
    SHAPES,
    UNPAINTED,
    Block,
    bounding_radius_m,
    box,
    scaled,
)

_MAX_ATTEMPTS = 1000
_MAX_STACK_OFFSET_M = 0.003  # Of a cube from its stack's axis, along x and along y.
_MAX_CENTRE_OFFSET_M = 0.05  # Of an arrangement from the workspace's centre, likewise.
_LONG_BLOCK_SPACING = 1.6  # Blocks that are longer than a cube stand this many times as far apart.


def scattered_cubes(count: int, edge_m: float, workspace: Workspace, rng: np.random.Generator) -> list[Block]:
    """Return cubes on the table at random poses, clear of each other and of the workspace's sides."""
    positions_m: list[Array] = []
    for _ in range(_MAX_ATTEMPTS):
        xy_m = _random_xy_m(workspace, rng)
        clear = all(math.dist(xy_m, other_m) > edge_m * math.sqrt(2) for other_m in positions_m)
        if workspace.margin_m(*xy_m) >= edge_m and clear:
            positions_m.append(xy_m)
        if len(positions_m) == count:
            return [_cube(xy_m, 0, edge_m, workspace, rng) for xy_m in positions_m]
    raise RosRlError(f"{count} cubes do not fit the workspace. Make it larger.")


def named_blocks(
    names: Sequence[tuple[str, str]], edge_m: float, workspace: Workspace, rng: np.random.Generator
) -> list[Block]:
    """Return a block for each colour and shape name, scattered apart, and scaled to match a cube of that edge."""
    any_long = any(bounding_radius_m(SHAPES[shape]) > bounding_radius_m(SHAPES["cube"]) for _, shape in names)
    slots = scattered_cubes(len(names), edge_m * (_LONG_BLOCK_SPACING if any_long else 1), workspace, rng)
    blocks = []
    for (color, shape), slot in zip(names, slots, strict=True):
        bottom_m = np.append(slot.position_m[:2], workspace.z_min_m)
        blocks.append(resting_block(shape, COLORS[color], edge_m, bottom_m, slot.rotation, rng))
    return blocks


def resting_block(
    shape: str, rgb: tuple[float, float, float], edge_m: float, bottom_m: Array, yaw: Rotation, rng: np.random.Generator
) -> Block:
    """Return a block that rests on the point `bottom_m`, in a random orientation that can be recognised from above."""
    orientations = RECOGNISABLE_ORIENTATIONS[shape]
    orientation = orientations[rng.integers(len(orientations))]
    block = Block(scaled(SHAPES[shape], edge_m / CUBE_EDGE_M), rgb, np.zeros(3), yaw * orientation)
    return replace(block, position_m=bottom_m - (0, 0, block.corners_m[:, 2].min()))


def stacked_cubes(count: int, edge_m: float, workspace: Workspace, rng: np.random.Generator) -> list[Block]:
    """Return one stack from the bottom up, each cube at a random yaw and slightly off centre."""
    xy_m = scattered_cubes(1, edge_m, workspace, rng)[0].position_m[:2]
    offsets_m = rng.uniform(-_MAX_STACK_OFFSET_M, _MAX_STACK_OFFSET_M, (count, 2))
    return [_cube(xy_m + offsets_m[level], level, edge_m, workspace, rng) for level in range(count)]


def falling_heap(count: int, scale: float, workspace: Workspace, rng: np.random.Generator) -> list[Block]:
    """Return blocks of random shape and orientation in the air, which form a heap when they fall."""
    shapes = list(SHAPES.values())
    blocks: list[Block] = []
    for _ in range(count):
        rotation = Rotation.from_quat(rng.normal(size=4))
        position_m = drop_position_m([block.position_m for block in blocks], scale, workspace, rng)
        blocks.append(Block(scaled(shapes[rng.integers(len(shapes))], scale), UNPAINTED, position_m, rotation))
    return blocks


def falling_objects(objects: Sequence[Block], workspace: Workspace, rng: np.random.Generator) -> list[Block]:
    """Return the objects in random orientations in the air, over the middle half of the workspace."""
    placed: list[Block] = []
    for each in objects:
        radii_m = [bounding_radius_m(other.shape) for other in (each, *placed)]
        position_m = np.append((workspace.centre_m + _random_xy_m(workspace, rng)) / 2, workspace.z_min_m + radii_m[0])
        while any(
            math.dist(position_m, other.position_m) < radii_m[0] + radius_m
            for other, radius_m in zip(placed, radii_m[1:], strict=True)
        ):
            position_m[2] += 0.02
        placed.append(replace(each, position_m=position_m, rotation=Rotation.from_quat(rng.normal(size=4))))
    return placed


def drop_position_m(occupied_m: Sequence[Array], scale: float, workspace: Workspace, rng: np.random.Generator) -> Array:
    """Return a random point over the middle half of the workspace, as low as it can be and touch no other block."""
    radius_m = scale * max(bounding_radius_m(shape) for shape in SHAPES.values())
    position_m = np.append((workspace.centre_m + _random_xy_m(workspace, rng)) / 2, workspace.z_min_m + radius_m)
    while any(math.dist(position_m, other_m) < 2 * radius_m for other_m in occupied_m):
        position_m[2] += 0.02
    return position_m


def randomly_placed(
    blocks: Sequence[Block], scale: float, workspace: Workspace, rng: np.random.Generator
) -> list[Block]:
    """Return an arrangement that stands on z = 0, scaled and moved as a whole to a random pose near the centre."""
    positions_m = np.array([block.position_m for block in blocks]) * scale
    positions_m[:, :2] -= (positions_m.min(axis=0) + positions_m.max(axis=0))[:2] / 2
    for _ in range(_MAX_ATTEMPTS):
        yaw = _random_yaw(rng)
        offset_m = rng.uniform(-_MAX_CENTRE_OFFSET_M, _MAX_CENTRE_OFFSET_M, 2)
        moved_m = yaw.apply(positions_m) + np.append(workspace.centre_m + offset_m, workspace.z_min_m)
        if all(workspace.margin_m(x_m, y_m) > 0 for x_m, y_m, _ in moved_m):
            return [
                Block(scaled(block.shape, scale), block.rgb, position_m, yaw * block.rotation)
                for block, position_m in zip(blocks, moved_m, strict=True)
            ]
    raise RosRlError(f"The scene's {len(blocks)} blocks do not fit the workspace. Make it larger.")


def painted(blocks: Sequence[Block], first_colors: Sequence[str], rng: np.random.Generator) -> list[Block]:
    """Return the blocks coloured: first with the named colours, then the others in random order, then all again."""
    names = [*dict.fromkeys(first_colors), *rng.permutation([name for name in COLORS if name not in first_colors])]
    return [replace(block, rgb=COLORS[names[index % len(names)]]) for index, block in enumerate(blocks)]


def _random_xy_m(workspace: Workspace, rng: np.random.Generator) -> Array:
    return rng.uniform((workspace.x_min_m, workspace.y_min_m), (workspace.x_max_m, workspace.y_max_m))


def _random_yaw(rng: np.random.Generator) -> Rotation:
    return Rotation.from_euler("z", rng.uniform(0, math.tau))


def _cube(xy_m: Array, level: int, edge_m: float, workspace: Workspace, rng: np.random.Generator) -> Block:
    position_m = np.append(xy_m, workspace.z_min_m + (level + 0.5) * edge_m)
    return Block(box(edge_m, edge_m, edge_m), UNPAINTED, position_m, _random_yaw(rng))
