"""Tables of assorted blocks as the camera sees them, labelled with what is truly where."""

import math
from collections.abc import Iterator
from dataclasses import replace

import cv2
import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from ros_rl.core.arrays import Array
from ros_rl.core.colors import COLORS, SHAPE_NAMES
from ros_rl.core.heightmap import Heightmap, LabelledTable
from ros_rl.core.settings import Settings
from ros_rl.core.workspace import Workspace
from ros_rl.perception.projection import project
from ros_rl.sim.blocks import Block
from ros_rl.sim.camera import SimCamera
from ros_rl.sim.layouts import resting
from ros_rl.sim.raycast import Light
from ros_rl.sim.scenes import SimScene
from ros_rl.sim.world import World

_MAX_BLOCKS, _EDGES_M, _MAX_LEVELS = 8, (0.04, 0.05), 5
_ALL_CUBES, _STACKED, _TOUCHING, _TWIN, _GREY = 0.35, 0.2, 0.25, 0.12, 0.06  # chances
_PAINT_SPREAD, _SLOP_M, _ZENITH_M = 0.04, 0.008, 200.0


def labelled_tables(settings: Settings, seed: int) -> Iterator[LabelledTable]:
    """Without end. Blocks stand apart, side by side and on each other, under a light of each table's own."""
    world, rng = World(settings), np.random.default_rng([seed, 3])
    scene = SimScene(world)
    camera, scene.rng = SimCamera(world, scene), rng
    while True:
        blocks, names = _laid_out(settings.workspace, rng)
        if not blocks:
            continue
        world.load(blocks)
        scene.light = Light.drawn(1.0, rng)
        heightmap = project(camera.capture(), settings.workspace)
        yield LabelledTable(heightmap, _owners(world, heightmap), names)


def _laid_out(workspace: Workspace, rng: np.random.Generator) -> tuple[list[Block], list[tuple[str, str] | None]]:
    edge_m, cubes = rng.uniform(*_EDGES_M), rng.random() < _ALL_CUBES
    blocks, names, colors = list[Block](), list[tuple[str, str] | None](), rng.permutation(list(COLORS)).tolist()
    for color in colors[: rng.integers(2, _MAX_BLOCKS + 1)]:
        color = str(rng.choice(colors[:2])) if rng.random() < _TWIN else "" if rng.random() < _GREY else color
        shape = "cube" if cubes else str(rng.choice(SHAPE_NAMES))
        paint = np.add(COLORS.get(color, rng.uniform(0.15, 0.9)), rng.uniform(-_PAINT_SPREAD, _PAINT_SPREAD, 3))
        yaw = Rotation.from_euler("z", rng.uniform(0, math.tau))
        block = resting(shape, tuple(paint.clip(0, 1)), edge_m, np.array([0, 0, workspace.z_min_m]), yaw, rng)
        bare = [at for at, name in enumerate(names) if name and name[1] == "cube"]
        if bare and shape in ("cube", "cylinder") and rng.random() < _STACKED * (1 + cubes):
            under = int(rng.choice(bare))
            offset_m = np.append(rng.uniform(-_SLOP_M, _SLOP_M, 2), edge_m)
            if blocks[under].position_m[2] < workspace.z_min_m + (_MAX_LEVELS - 1) * edge_m:
                names[under] = None
                blocks.append(replace(block, position_m=blocks[under].position_m + offset_m))
                names.append((color, shape))
        elif placed := _on_the_table(block, blocks, workspace, rng):
            blocks.append(placed)
            names.append((color, shape))
    return blocks, names


def _on_the_table(block: Block, others: list[Block], workspace: Workspace, rng: np.random.Generator) -> Block | None:
    """Anywhere, or moved out from another block until the two just part."""
    spot_m = rng.uniform((workspace.x_min_m, workspace.y_min_m), (workspace.x_max_m, workspace.y_max_m))
    if others and rng.random() < _TOUCHING:
        spot_m = others[rng.integers(len(others))].position_m[:2]
    bearing, outlines = rng.uniform(0, math.tau), [_outline_mm(other) for other in others]
    for distance_m in np.arange(0, 0.2, 0.003):
        centre_m = spot_m + distance_m * np.array([math.cos(bearing), math.sin(bearing)])
        moved = replace(block, position_m=np.append(centre_m, block.position_m[2]))
        outline = _outline_mm(moved)
        if workspace.margin_m(*centre_m) > 0.04 and not any(cv2.intersectConvexConvex(outline, o)[0] for o in outlines):
            return moved
    return None


def _outline_mm(block: Block) -> Array:
    return np.asarray(cv2.convexHull((1000 * block.corners_m[:, :2]).astype(np.float32)))


def _owners(world: World, heightmap: Heightmap) -> Array:
    """By rays from so far above that they are parallel."""
    workspace, model = heightmap.workspace, world.model
    rows, columns = np.nonzero(cv2.dilate(heightmap.surface_m, np.ones((5, 5), np.uint8)) > 0.01)
    eye_m, count = np.array([*workspace.centre_m, _ZENITH_M]), len(rows)
    cells_m = (np.column_stack([columns, rows]) + 0.5) * workspace.resolution_m + (workspace.x_min_m, workspace.y_min_m)
    rays = np.column_stack([cells_m, np.zeros(count)]) - eye_m
    rays /= np.linalg.norm(rays, axis=1, keepdims=True)
    geoms, distances_m = np.empty(count, np.int32), np.empty(count)
    mujoco.mj_multiRay(model, world.data, eye_m, rays.ravel(), None, False, -1, geoms, distances_m, None, count, 1e3)
    owners = np.full(workspace.shape, -1, np.int8)
    first_block = model.nbody - len(world.blocks)
    owners[rows, columns] = np.where(geoms < 0, -1, np.maximum(model.geom_bodyid[geoms] - first_block, -1))
    return owners
