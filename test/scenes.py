"""Test fixtures with known answers: synthetic heightmaps, camera frames, transitions and small simulated scenes."""

from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from ros_rl.core.actions import Action, Observation, Outcome, Primitive
from ros_rl.core.frames import Frame, Intrinsics, View
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.poses import look_at_pose
from ros_rl.core.records import Intent, Result, Score, Transition
from ros_rl.core.settings import Settings
from ros_rl.core.workspace import Workspace
from ros_rl.sim.blocks import Block, box
from ros_rl.sim.devices import simulated_cell
from ros_rl.sim.scene_files import place_objects
from ros_rl.sim.world import World

WORKSPACE = Workspace()
LENS = Intrinsics(640, 480, 618.62, 618.62, 320.0, 240.0)
CAMERA = look_at_pose(np.array([0.9, 0.05, 0.7]), np.array([0.5, 0.0, 0.0]), np.array([0.0, 1.0, 0.0]))
BOX = (0.56, 0.08, 0.05)  # The x, y and top of the 6 cm box in `frame_of_box`.
CUBE = (0.05, 0.05, 0.05)
RED = (200, 30, 10)
GREY = (90, 100, 110)


def configured(**changes):
    """Return the default settings with changes, in whose names two underscores stand for the dot."""
    return Settings().updated({name.replace("__", "."): value for name, value in changes.items()})


def table(*towers, edge_m=0.05, workspace=WORKSPACE):
    """Return a heightmap of square towers, each given as (x, y, height)."""
    rows, columns = np.indices(workspace.shape) + 0.5
    x, y = workspace.x_min_m + columns * workspace.resolution_m, workspace.y_min_m + rows * workspace.resolution_m
    height = np.zeros(workspace.shape, np.float32)
    for x_m, y_m, top_m in towers:
        height[(abs(x - x_m) < edge_m / 2) & (abs(y - y_m) < edge_m / 2)] = top_m
    return Heightmap(workspace, height, np.where(height[..., None] > 0, RED, GREY).astype(np.uint8))


def cubes(edge_m, *towers, workspace=WORKSPACE):
    """Return a heightmap of towers of cubes, each given as (x, y, levels, yaw)."""
    rows, columns = np.indices(workspace.shape) + 0.5
    height = np.zeros(workspace.shape, np.float32)
    for x_m, y_m, levels, yaw in towers:
        x, y = workspace.x_min_m + columns * 0.002 - x_m, workspace.y_min_m + rows * 0.002 - y_m
        from_axis_m = np.maximum(abs(x * np.cos(yaw) + y * np.sin(yaw)), abs(y * np.cos(yaw) - x * np.sin(yaw)))
        height = np.maximum(height, np.float32(levels * edge_m) * (from_axis_m < edge_m / 2))
    return Heightmap(workspace, height, np.where(height[..., None] > 0, RED, GREY).astype(np.uint8))


def cell_with(*blocks, **changes):
    """Return a simulated world and its workcell. Each block is (size, x, y, yaw), standing on the table."""
    world = World(configured(**changes))
    z_m = world.settings.workspace.z_min_m
    world.load(
        [
            Block(box(*size), (1, 0, 0), np.array([x, y, z_m + size[2] / 2]), Rotation.from_euler("z", yaw))
            for size, x, y, yaw in blocks
        ]
    )
    return world, simulated_cell(world)


def cell_of_scene(*objects, **changes):
    """Return a simulated world and its workcell for `clear`. Each object is an entry of a scene file."""
    world = World(configured(**{"task__name": "clear", "run__mode": "eval"} | changes))
    world.load(place_objects(objects, world.settings.workspace, Path("scene.yaml")))
    world.advance(0.2)
    return world, simulated_cell(world)


def act(primitive, x_m=0.5, y_m=0.0, yaw_rad=0.0):
    return Action(Primitive[primitive.upper()], x_m, y_m, 0.0, yaw_rad)


def transition(before, action, after, reward=0.0, sequence=0, holding=False, trial=0, **flags):
    score = Score(reward, 0.25, **{"succeeded": reward > 0, "changed": reward > 0, **flags})
    intent = Intent(sequence, trial, Observation(before, action.primitive == Primitive.PLACE), action)
    return Transition(intent, Result(sequence, Outcome(holding, holding), Observation(after, holding), score))


def view_of_box(lens=LENS, pose=CAMERA, rays=None):
    """Return the exact depth and colour images of a red box on a grey table, by ray-slab intersection."""
    if rays is None:
        v, u = np.mgrid[: lens.height, : lens.width]
        rays = np.stack([(u - lens.cx) / lens.fx, (v - lens.cy) / lens.fy, np.ones(u.shape)], axis=-1)
    rays, eye = rays @ pose[:3, :3].T, pose[:3, 3]
    low, high = np.array([BOX[0] - 0.03, BOX[1] - 0.03, 0]), np.array([BOX[0] + 0.03, BOX[1] + 0.03, BOX[2]])
    with np.errstate(divide="ignore"):
        ends = np.sort([(low - eye) / rays, (high - eye) / rays], axis=0)
    hit = ends[0].max(axis=-1) < ends[1].min(axis=-1)
    depth = np.where(hit, ends[0].max(axis=-1), -eye[2] / rays[..., 2]).astype(np.float32)
    return depth, np.where(hit[..., None], RED, GREY).astype(np.uint8)


def frame_of_box(lens=LENS, pose=CAMERA, rays=None):
    depth, color = view_of_box(lens, pose, rays)
    return Frame(View(depth, lens, pose), View(color, lens, pose))


def assert_shows_box(heightmap, colored=True):
    workspace = heightmap.workspace
    rows, columns = np.nonzero(heightmap.surface_m > BOX[2] - 0.003)
    assert len(rows), "no box"
    centre = workspace.x_min_m + (columns.mean() + 0.5) * 0.002, workspace.y_min_m + (rows.mean() + 0.5) * 0.002
    np.testing.assert_allclose(centre, BOX[:2], atol=0.002)
    np.testing.assert_allclose(len(rows), 900, rtol=0.12)
    assert abs(heightmap.top_m - BOX[2]) < 0.001
    assert np.nanmedian(heightmap.height_m) < 0.001
    assert tuple(np.median(heightmap.color[rows, columns], axis=0)) == (RED if colored else (0, 0, 0))


def plain_projection(depth_m, matrix, pose, bounds_m, resolution_m=0.002):
    """Return reference heights, independently of the product: sort the cloud, and let higher points overwrite lower."""
    x0, x1, y0, y1, z0, z1 = bounds_m
    v, u = np.nonzero(depth_m > 0)
    cloud = np.linalg.inv(matrix) @ np.stack([u, v, np.ones(len(u))]) * depth_m[v, u]
    x, y, z = pose[:3, :3] @ cloud + pose[:3, 3:]
    order = [i for i in np.argsort(z) if x0 <= x[i] < x1 and y0 <= y[i] < y1 and z[i] < z1]
    height = np.full((round((y1 - y0) / resolution_m), round((x1 - x0) / resolution_m)), np.nan)
    for i in order:
        height[int((y[i] - y0) / resolution_m), int((x[i] - x0) / resolution_m)] = max(z[i] - z0, 0)
    return height
