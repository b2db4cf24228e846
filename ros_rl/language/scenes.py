"""Generates simulated scenes of assorted blocks, as heightmaps with ground-truth instance labels."""

import math
from collections.abc import Iterator
from dataclasses import replace

import cv2
import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from ros_rl.core.arrays import Array
from ros_rl.core.colors import COLORS, SHAPE_NAMES
from ros_rl.core.heightmap import Heightmap, LabelledHeightmap
from ros_rl.core.settings import Settings
from ros_rl.core.workspace import Workspace
from ros_rl.perception.projection import project
from ros_rl.sim.blocks import Block
from ros_rl.sim.camera import SimCamera
from ros_rl.sim.layouts import resting_block
from ros_rl.sim.raycast import Light
from ros_rl.sim.scenes import SimScene
from ros_rl.sim.world import World

_MAX_BLOCKS = 8
_EDGE_RANGE_M = (0.03, 0.06)
_MAX_STACK_LEVELS = 5
_ALL_CUBES_PROBABILITY = 0.35  # for each scene; the other probabilities are for each block
_STACKED_PROBABILITY = 0.2  # doubled in a scene of cubes
_TOUCHING_PROBABILITY = 0.25
_REPEATED_COLOR_PROBABILITY = 0.12
_GREY_PROBABILITY = 0.06  # Grey has no colour name.
_COLOR_JITTER = 0.04  # in each RGB channel, from 0 to 1
_MAX_STACK_OFFSET_M = 0.008
_RAY_ORIGIN_Z_M = 200.0  # so high that the labelling rays are practically parallel


def labelled_tables(settings: Settings, seed: int) -> Iterator[LabelledHeightmap]:
    """Yield scenes endlessly. Blocks stand apart, touch or are stacked, and the lighting is randomised for each."""
    world, rng = World(settings), np.random.default_rng([seed, 3])
    scene = SimScene(world)
    camera = SimCamera(world, scene)
    scene.rng = rng
    while True:
        blocks, names = _sample_layout(settings.workspace, rng)
        if not blocks:
            continue
        world.load(blocks)
        scene.light = Light.sample(1.0, rng)
        heightmap = project(camera.capture(), settings.workspace)
        yield LabelledHeightmap(heightmap, _instance_labels(world, heightmap), names)


def _sample_layout(workspace: Workspace, rng: np.random.Generator) -> tuple[list[Block], list[tuple[str, str] | None]]:
    """Return blocks and the (colour, shape) of each, which is None for a block that another covers."""
    edge_m = rng.uniform(*_EDGE_RANGE_M)
    all_cubes = rng.random() < _ALL_CUBES_PROBABILITY
    colors = rng.permutation(list(COLORS)).tolist()
    blocks: list[Block] = []
    names: list[tuple[str, str] | None] = []
    for color in colors[: rng.integers(2, _MAX_BLOCKS + 1)]:
        if rng.random() < _REPEATED_COLOR_PROBABILITY:
            color = str(rng.choice(colors[:2]))
        elif rng.random() < _GREY_PROBABILITY:
            color = ""
        shape = "cube" if all_cubes else str(rng.choice(SHAPE_NAMES))
        rgb = np.add(COLORS.get(color, rng.uniform(0.15, 0.9)), rng.uniform(-_COLOR_JITTER, _COLOR_JITTER, 3))
        yaw = Rotation.from_euler("z", rng.uniform(0, math.tau))
        block = resting_block(shape, tuple(rgb.clip(0, 1)), edge_m, np.array([0, 0, workspace.z_min_m]), yaw, rng)
        uncovered_cubes = [index for index, name in enumerate(names) if name and name[1] == "cube"]
        if uncovered_cubes and shape in ("cube", "cylinder") and rng.random() < _STACKED_PROBABILITY * (1 + all_cubes):
            support = int(rng.choice(uncovered_cubes))
            offset_m = np.append(rng.uniform(-_MAX_STACK_OFFSET_M, _MAX_STACK_OFFSET_M, 2), edge_m)
            if blocks[support].position_m[2] < workspace.z_min_m + (_MAX_STACK_LEVELS - 1) * edge_m:
                names[support] = None
                blocks.append(replace(block, position_m=blocks[support].position_m + offset_m))
                names.append((color, shape))
        elif placed := _place_on_table(block, blocks, workspace, rng):
            blocks.append(placed)
            names.append((color, shape))
    return blocks, names


def _place_on_table(block: Block, others: list[Block], workspace: Workspace, rng: np.random.Generator) -> Block | None:
    """Start at a random point or at another block, and slide until nothing overlaps. Return None if that fails."""
    start_m = rng.uniform((workspace.x_min_m, workspace.y_min_m), (workspace.x_max_m, workspace.y_max_m))
    if others and rng.random() < _TOUCHING_PROBABILITY:
        start_m = others[rng.integers(len(others))].position_m[:2]
    bearing_rad, footprints_mm = rng.uniform(0, math.tau), [_footprint_mm(other) for other in others]
    for distance_m in np.arange(0, 0.2, 0.003):
        centre_m = start_m + distance_m * np.array([math.cos(bearing_rad), math.sin(bearing_rad)])
        candidate = replace(block, position_m=np.append(centre_m, block.position_m[2]))
        footprint_mm = _footprint_mm(candidate)
        overlaps = (cv2.intersectConvexConvex(footprint_mm, other)[0] for other in footprints_mm)
        if workspace.margin_m(*centre_m) > 0.04 and not any(overlaps):
            return candidate
    return None


def _footprint_mm(block: Block) -> Array:
    return np.asarray(cv2.convexHull((1000 * block.corners_m[:, :2]).astype(np.float32)))


def _instance_labels(world: World, heightmap: Heightmap) -> Array:
    """Return the index of the topmost block at each heightmap pixel, or -1, by casting rays from above."""
    workspace, model = heightmap.workspace, world.model
    rows, columns = np.nonzero(cv2.dilate(heightmap.surface_m, np.ones((5, 5), np.uint8)) > 0.01)
    origin_m, count = np.array([*workspace.centre_m, _RAY_ORIGIN_Z_M]), len(rows)
    xy_m = (np.column_stack([columns, rows]) + 0.5) * workspace.resolution_m + (workspace.x_min_m, workspace.y_min_m)
    rays = np.column_stack([xy_m, np.zeros(count)]) - origin_m
    rays /= np.linalg.norm(rays, axis=1, keepdims=True)
    geoms, distances_m = np.empty(count, np.int32), np.empty(count)
    mujoco.mj_multiRay(model, world.data, origin_m, rays.ravel(), None, False, -1, geoms, distances_m, None, count, 1e3)
    labels = np.full(workspace.shape, -1, np.int8)
    first_block = model.nbody - len(world.blocks)
    labels[rows, columns] = np.where(geoms < 0, -1, np.maximum(model.geom_bodyid[geoms] - first_block, -1))
    return labels
