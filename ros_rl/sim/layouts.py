"""Where the blocks of a new scene go."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from ros_rl.core.arrays import Array
from ros_rl.core.colors import COLORS
from ros_rl.core.errors import RosRlError
from ros_rl.core.workspace import Workspace
from ros_rl.sim.blocks import RESTING, SHAPES, UNPAINTED, Block, box, radius_m, scaled

_ATTEMPTS = 1000
_STACK_SLOP_M = 0.003
_OFFSET_M = 0.05  # of an arrangement from the workspace's centre, at most, along each axis


def scattered_cubes(count: int, edge_m: float, workspace: Workspace, rng: np.random.Generator) -> list[Block]:
    spots: list[Array] = []
    for _ in range(_ATTEMPTS):
        spot = _anywhere_m(workspace, rng)
        apart = all(math.dist(spot, other) > edge_m * math.sqrt(2) for other in spots)
        if workspace.margin_m(*spot) >= edge_m and apart:
            spots.append(spot)
        if len(spots) == count:
            return [_cube(spot, 0, edge_m, workspace, rng) for spot in spots]
    raise RosRlError(f"{count} cubes do not fit the workspace. Make it larger.")


def named_blocks(
    names: Sequence[tuple[str, str]], edge_m: float, workspace: Workspace, rng: np.random.Generator
) -> list[Block]:
    """Each of a colour and a shape, scaled as a cube of that edge is, and standing apart."""
    long = any(radius_m(SHAPES[shape]) > radius_m(SHAPES["cube"]) for _, shape in names)
    spots = scattered_cubes(len(names), edge_m * (1.6 if long else 1), workspace, rng)
    return [
        resting(shape, COLORS[color], edge_m, np.append(spot.position_m[:2], workspace.z_min_m), spot.turn, rng)
        for (color, shape), spot in zip(names, spots, strict=True)
    ]


def resting(
    shape: str, rgb: tuple[float, float, float], edge_m: float, foot_m: Array, yaw: Rotation, rng: np.random.Generator
) -> Block:
    """With its underside at that point."""
    pose = RESTING[shape][rng.integers(len(RESTING[shape]))]
    block = Block(scaled(SHAPES[shape], edge_m / 0.05), rgb, np.zeros(3), yaw * pose)
    return replace(block, position_m=foot_m - (0, 0, block.corners_m[:, 2].min()))


def stacked_cubes(count: int, edge_m: float, workspace: Workspace, rng: np.random.Generator) -> list[Block]:
    """Each at a turn of its own, and a little off the middle."""
    spot_m = scattered_cubes(1, edge_m, workspace, rng)[0].position_m[:2]
    slop_m = rng.uniform(-_STACK_SLOP_M, _STACK_SLOP_M, (count, 2))
    return [_cube(spot_m + slop_m[level], level, edge_m, workspace, rng) for level in range(count)]


def falling_heap(count: int, scale: float, workspace: Workspace, rng: np.random.Generator) -> list[Block]:
    shapes, blocks = list(SHAPES.values()), list[Block]()
    for _ in range(count):
        turn = Rotation.from_quat(rng.normal(size=4))
        spot_m = drop_spot_m([block.position_m for block in blocks], scale, workspace, rng)
        blocks.append(Block(scaled(shapes[rng.integers(len(shapes))], scale), UNPAINTED, spot_m, turn))
    return blocks


def drop_spot_m(taken_m: Sequence[Array], scale: float, workspace: Workspace, rng: np.random.Generator) -> Array:
    """A point over the middle half of the workspace, as low as it can be without touching another block."""
    reach_m = scale * max(radius_m(shape) for shape in SHAPES.values())
    spot_m = np.append((workspace.centre_m + _anywhere_m(workspace, rng)) / 2, workspace.z_min_m + reach_m)
    while any(math.dist(spot_m, other) < 2 * reach_m for other in taken_m):
        spot_m[2] += 0.02
    return spot_m


def set_down(blocks: Sequence[Block], scale: float, workspace: Workspace, rng: np.random.Generator) -> list[Block]:
    """An arrangement that stands on z = 0, moved whole to near the workspace's centre and turned at random."""
    positions_m = np.array([block.position_m for block in blocks]) * scale
    positions_m[:, :2] -= (positions_m.min(axis=0) + positions_m.max(axis=0))[:2] / 2
    for _ in range(_ATTEMPTS):
        turn = _random_yaw(rng)
        centre_m = np.append(workspace.centre_m + rng.uniform(-_OFFSET_M, _OFFSET_M, 2), workspace.z_min_m)
        moved_m = turn.apply(positions_m) + centre_m
        if all(workspace.margin_m(x_m, y_m) > 0 for x_m, y_m, _ in moved_m):
            return [
                Block(scaled(block.shape, scale), block.rgb, position_m, turn * block.turn)
                for block, position_m in zip(blocks, moved_m, strict=True)
            ]
    raise RosRlError("The scene's blocks do not fit the workspace. Make it larger.")


def painted(blocks: Sequence[Block], first: Sequence[str], rng: np.random.Generator) -> list[Block]:
    """The named colours go to the first blocks, the others follow in any order, and then all repeat."""
    names = [*dict.fromkeys(first), *rng.permutation([name for name in COLORS if name not in first])]
    return [replace(block, rgb=COLORS[names[index % len(names)]]) for index, block in enumerate(blocks)]


def _anywhere_m(workspace: Workspace, rng: np.random.Generator) -> Array:
    return rng.uniform((workspace.x_min_m, workspace.y_min_m), (workspace.x_max_m, workspace.y_max_m))


def _random_yaw(rng: np.random.Generator) -> Rotation:
    return Rotation.from_euler("z", rng.uniform(0, math.tau))


def _cube(spot_m: Array, level: int, edge_m: float, workspace: Workspace, rng: np.random.Generator) -> Block:
    position_m = np.append(spot_m, workspace.z_min_m + (level + 0.5) * edge_m)
    return Block(box(edge_m, edge_m, edge_m), UNPAINTED, position_m, _random_yaw(rng))
