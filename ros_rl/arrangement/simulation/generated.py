"""Generates goals: random ones to train on, and the structures of the benchmark."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from ros_rl.arrangement.simulation.geometry import on_table, scattered, stable_rotation
from ros_rl.arrangement.simulation.kits import generate_kit, prism
from ros_rl.core.errors import RosRlError
from ros_rl.core.settings import Settings
from ros_rl.sim.blocks import UNPAINTED, UPRIGHT, Block, Material, Piece, Shape, box, centred_meshes
from ros_rl.sim.layouts import painted
from ros_rl.sim.object_sets import ObjectSet

_MARGIN_M = 0.03  # From a goal to the workspace's sides.
_GAP_M = 0.015  # Between the objects of a flat goal.
_CUBE_EDGE_RANGE_M = 0.04, 0.05
_FLAT_OBJECTS = 4


def generate_goal(kind: str, settings: Settings, objects: ObjectSet, rng: np.random.Generator) -> list[Block]:
    """Return the objects of a goal, at a random pose. `kind` is what follows `generated:` in `task.goal`."""
    workspace = settings.workspace
    if kind == "objects":
        return scattered(
            [[each] for each in resting_objects(_FLAT_OBJECTS, objects, settings, rng)],
            [],
            _GAP_M,
            _MARGIN_M,
            workspace,
            rng,
        )
    edge_m = settings.task.block_size_m or rng.uniform(*_CUBE_EDGE_RANGE_M)
    groups = [_STRUCTURES[kind](edge_m, rng)] if kind else [_pile(rng) for _ in range(rng.choice(3, p=(0.6, 0.3, 0.1)))]
    colors = iter(painted([each for group in groups for each in group], [], rng))
    lifted = np.array([0, 0, workspace.z_min_m])
    groups = [
        [
            replace(each, position_m=each.position_m + lifted, rgb=each.rgb if each.fixed else next(colors).rgb)
            for each in group
        ]
        for group in groups
    ]
    if not kind:
        prisms = int(rng.integers(6 - 2 * len(groups)))
        others = resting_objects(5 - 2 * len(groups) - prisms, objects, settings, rng)
        groups += [[each] for each in [*others, *(on_table(_random_prism(rng), workspace) for _ in range(prisms))]]
    return scattered(groups, [], _GAP_M, _MARGIN_M, workspace, rng)


def resting_objects(count: int, objects: ObjectSet, settings: Settings, rng: np.random.Generator) -> list[Block]:
    """Draw objects that do not roll, each at the origin on a random stable face."""
    found: list[Block] = []
    for _ in range(50 * count):
        (block,) = objects.draw(1, rng)
        if (rotation := stable_rotation(block.shape, rng)) is not None:
            found.append(on_table(replace(block, rotation=rotation), settings.workspace))
        if len(found) == count:
            break
    if len(found) < count:
        raise RosRlError("The objects of sim.objects roll, so they cannot be arranged. Add some with a flat face.")
    return found


def _block(shape: Shape, x_m: float, y_m: float, z_m: float, yaw_rad: float = 0.0) -> Block:
    return Block(shape, UNPAINTED, np.array([x_m, y_m, z_m]), Rotation.from_euler("z", yaw_rad) * UPRIGHT)


def _cubes(edge_m: float, places: list[tuple[float, int]], rng: np.random.Generator) -> list[Block]:
    """Return cubes at these x and levels, as unevenly as a hand puts them."""
    return [
        _block(
            box(edge_m, edge_m, edge_m),
            x_m,
            rng.uniform(-0.0015, 0.0015),
            (level + 0.5) * edge_m,
            rng.uniform(-0.03, 0.03),
        )
        for x_m, level in places
    ]


def _stack(edge_m: float, rng: np.random.Generator) -> list[Block]:
    return _cubes(edge_m, [(rng.uniform(-0.0015, 0.0015), level) for level in range(4)], rng)


def _row(edge_m: float, rng: np.random.Generator) -> list[Block]:
    xs_m = np.cumsum(edge_m + rng.uniform(0.002, 0.012, 4))
    return _cubes(edge_m, [(x_m, 0) for x_m in xs_m - xs_m.mean()], rng)


def _square(edge_m: float, rng: np.random.Generator) -> list[Block]:
    pitch_m = edge_m + rng.uniform(0.002, 0.012)
    return _cubes(edge_m, [(side * pitch_m / 2, level) for level in (0, 1) for side in (-1, 1)], rng)


def _pyramid(edge_m: float, rng: np.random.Generator) -> list[Block]:
    pitch_m = edge_m + rng.uniform(0.002, 0.008)
    return _cubes(
        edge_m, [((n - (2 - level) / 2) * pitch_m, level) for level in range(3) for n in range(3 - level)], rng
    )


def _house(_: float, rng: np.random.Generator) -> list[Block]:
    """Return a square and a round pillar, which their lintel hides, and a roof."""
    high_m, length_m, depth_m, thick_m = rng.uniform((0.04, 0.12, 0.045, 0.018), (0.06, 0.15, 0.055, 0.028))
    wall_m, radius_m, eaves_m, ridge_m = rng.uniform((0.028, 0.017, 0.035, 0.03), (0.04, 0.022, 0.045, 0.045))
    left_m, right_m = length_m / 2 - rng.uniform(0, 0.008, 2) - (wall_m / 2, radius_m)
    gable_m = [(x_m, y_m, z_m) for x_m, z_m in ((-eaves_m, 0), (eaves_m, 0), (0, ridge_m)) for y_m in (0, depth_m)]
    return [
        _block(box(wall_m, depth_m - 0.002, high_m), -left_m, 0, high_m / 2),
        _block((Piece("cylinder", np.array([radius_m, high_m / 2])),), right_m, 0, high_m / 2),
        _block(box(length_m, depth_m, thick_m), 0, 0, high_m + thick_m / 2),
        _block(centred_meshes([np.array(gable_m)]), 0, 0, high_m + thick_m + ridge_m / 2),
    ]


def _random_prism(rng: np.random.Generator) -> Block:
    """Return an extruded polygon with three to nine corners at random."""
    corners = int(rng.integers(3, 10))
    angles_rad = (np.arange(corners) + rng.uniform(-0.22, 0.22, corners)) * math.tau / corners
    radii_m = rng.uniform(0.024, 0.036) * rng.uniform(0.55 if corners > 5 else 0.85, 1.0, corners)
    outline_m = np.column_stack([np.cos(angles_rad), np.sin(angles_rad) * rng.uniform(0.75, 1.0)]) * radii_m[:, None]
    red, green, blue = rng.uniform(0.15, 0.95, 3)
    return Block(
        prism(outline_m, rng.uniform(0.015, 0.04)), (red, green, blue), np.zeros(3), UPRIGHT, material=Material()
    )


def _pile(rng: np.random.Generator) -> list[Block]:
    """Return an oblong box with a smaller box or a cylinder on it, at any yaw."""
    length_m, width_m, low_m, high_m = rng.uniform((0.065, 0.04, 0.015, 0.015), (0.11, 0.068, 0.04, 0.05))
    sides_m = rng.uniform(0.022, width_m - 0.008, 2)
    upper = (
        box(sides_m[0], sides_m[1], high_m)
        if rng.random() < 0.7
        else (Piece("cylinder", np.array([sides_m[0], high_m]) / 2),)
    )
    return [
        _block(box(length_m, width_m, low_m), 0, 0, low_m / 2),
        _block(upper, rng.uniform(-0.012, 0.012), 0, low_m + high_m / 2, rng.uniform(0, math.tau)),
    ]


_STRUCTURES: dict[str, Callable[[float, np.random.Generator], list[Block]]] = {
    "stack": _stack,
    "row": _row,
    "square": _square,
    "pyramid": _pyramid,
    "house": _house,
    "kit": lambda _, rng: generate_kit(rng),
}
