"""Proposes top-down grasps: across the edges of objects, at several depths, and opened as far as there is room."""

import math

import cv2
import numpy as np

from ros_rl.affordance.grasps.feasibility import FreeSpace
from ros_rl.affordance.grasps.poses import OPENING, TIP_Z, YAW, X, Y, shifted
from ros_rl.affordance.grasps.suction import sample_suction_points
from ros_rl.core.arrays import Array
from ros_rl.core.heightmap import Heightmap
from ros_rl.perception.floor import floor_of

_SEEDS = 220
_MAX_GRASPS = 280
_DEPTHS_M = np.array([0.05, 0.026, 0.011], np.float32)  # Below the object's top; the table or the palm may limit them.
_STEP_M = 0.002
_BEHIND_M = 0.03  # How far before a seed the first finger's place is sought.
_TOP_WITHIN_M = 0.016  # An object's top is taken from this far past its edge.
_ROOM_M = 0.009  # Between each open finger and the object, where there is that much.
_MIN_EDGE_SLOPE = 0.3
_SKIPPING_FRACTION = 0.3  # Of the seeds, which look past the first gap, and so span a cup or a ring.
_TURNED_FRACTION = 0.25  # Of the seeds, whose yaw is drawn about that of their edge.
_NEAR_WALL_M = 0.07  # Nearer to a side, half of the seeds are square to it, because the palm then needs least room.
_DISTINCT = np.array([0.005, 0.005, math.radians(12), 0.012, 0.008], np.float32)  # Nearer grasps count as one.
_PERTURBATION = np.array([0.003, 0.003, math.radians(7), 0.005, 0.004], np.float32)  # Standard deviations.


def sample_edges(heightmap: Heightmap, count: int, rng: np.random.Generator, mask: Array | None = None) -> Array:
    """Return up to `count` poses on the edges of objects, each with its yaw uphill. Only x, y and yaw are set.

    `mask`, of the heightmap's shape, limits them to its true pixels.
    """
    workspace, floor = heightmap.workspace, floor_of(heightmap)
    # The square root lets the edge of a thin part count nearly as much as that of a tall one.
    height = cv2.GaussianBlur(np.sqrt(heightmap.surface_m * floor.raised * np.float32(0.02)), (0, 0), 1.5)
    dx, dy = (cv2.Sobel(height, -1, *axis, scale=1 / (8 * workspace.resolution_m)) for axis in ((1, 0), (0, 1)))
    edges = floor.raised & (dx * dx + dy * dy > _MIN_EDGE_SLOPE**2)
    pixels = np.flatnonzero(edges if mask is None else edges & mask)
    rows, columns = np.divmod(rng.choice(pixels, min(count, len(pixels)), replace=False), workspace.shape[1])
    poses = np.zeros((len(rows), 5), np.float32)
    poses[:, X] = workspace.x_min_m + (columns + 0.5) * workspace.resolution_m
    poses[:, Y] = workspace.y_min_m + (rows + 0.5) * workspace.resolution_m
    poses[:, YAW] = np.arctan2(dy[rows, columns], dx[rows, columns])
    return poses


def sample_grasps(heightmap: Heightmap, space: FreeSpace, rng: np.random.Generator, mask: Array | None = None) -> Array:
    """Return distinct grasps that fit, as the array that `poses.COLUMNS` describes. `mask` is as in `sample_edges`."""
    if space.gripper.suction:
        return space.fit(sample_suction_points(heightmap, space.gripper.finger_width_m / 2, rng, mask))
    seeds, workspace = sample_edges(heightmap, _SEEDS, rng, mask), heightmap.workspace
    if not len(seeds):
        return seeds
    seeds[:, YAW] += rng.normal(0, 0.5, len(seeds)) * (rng.random(len(seeds)) < _TURNED_FRACTION)
    margins_m = np.minimum(seeds[:, :2] - workspace.bounds_m[0:4:2], workspace.bounds_m[1:4:2] - seeds[:, :2])
    square = (margins_m.min(axis=1) < _NEAR_WALL_M) & (rng.random(len(seeds)) < 0.5)
    seeds[square, YAW] = np.round(seeds[square, YAW] / (math.pi / 2)) * (math.pi / 2)
    grasps = _place_fingers(seeds, space, workspace.z_min_m, rng)
    grasps[:, YAW] %= math.pi
    keys = np.round(grasps / _DISTINCT).astype(np.int64) @ 1024 ** np.arange(5)
    distinct = rng.permutation(np.unique(keys, return_index=True)[1])
    return space.fit(grasps[distinct[:_MAX_GRASPS]])


def perturb(grasps: Array, count: int, space: FreeSpace, rng: np.random.Generator) -> Array:
    """Return up to `count` grasps that fit, each a little different from one of these."""
    noise = rng.standard_normal((count, 5), np.float32) * _PERTURBATION
    return space.fit(grasps[np.arange(count) % len(grasps)] + noise)


def _place_fingers(seeds: Array, space: FreeSpace, table_z_m: float, rng: np.random.Generator) -> Array:
    """For each seed and depth, put a finger in the nearest free place on either side, along the seed's yaw."""
    gripper = space.gripper
    along_m = np.arange(-_BEHIND_M, gripper.open_gap_m + gripper.finger_thickness_m + _ROOM_M, _STEP_M)
    seed_index, indices = round(_BEHIND_M / _STEP_M), np.arange(len(along_m))
    strips_z_m = space.under_fingers.sample(seeds, along_m, space.finger_lines_m)
    finger_steps = math.ceil(gripper.finger_thickness_m / _STEP_M)
    # Each entry is the highest point under a finger whose rear face is there.
    blocked_z_m = cv2.dilate(strips_z_m.max(axis=1), np.ones((1, finger_steps), np.uint8), anchor=(0, 0))
    top_z_m = strips_z_m[:, len(space.finger_lines_m) // 2, seed_index:][:, : round(_TOP_WITHIN_M / _STEP_M)].max(
        axis=1
    )
    tips_z_m = np.maximum(top_z_m[:, None] - _DEPTHS_M, table_z_m + space.clearance_m)
    # A little is tolerated under the fingers, since `fit` raises them over it.
    tolerances_m = np.minimum(0.003, (top_z_m[:, None] - tips_z_m) / 3)
    free = blocked_z_m[:, None] <= (tips_z_m + tolerances_m)[..., None]  # (seeds, depths, places)

    skipped = rng.integers(len(along_m) - seed_index, size=len(seeds)) * (rng.random(len(seeds)) < _SKIPPING_FRACTION)
    skipped = np.minimum(skipped, round((gripper.open_gap_m - 0.02) / _STEP_M))
    behind, ahead = (
        free & (indices <= seed_index - finger_steps + 1),
        free & (indices > seed_index + skipped[:, None, None]),
    )
    first = len(indices) - 1 - behind[..., ::-1].argmax(axis=2)
    second = ahead.argmax(axis=2)
    widths_m = (second - first - finger_steps + 1) * _STEP_M
    valid = behind.any(axis=2) & ahead.any(axis=2) & (widths_m <= gripper.open_gap_m)

    # Each finger backs off by half of the free space behind it, as far as the stroke allows.
    taken = ~free
    first_room = first - 1 - np.where(taken & (indices < first[..., None]), indices, -len(indices)).max(axis=2)
    second_room = np.where(taken & (indices > second[..., None]), indices, 2 * len(indices)).min(axis=2) - second - 1
    rooms_m = np.minimum(np.array([first_room, second_room]) * _STEP_M / 2, _ROOM_M)
    rooms_m *= np.minimum((gripper.open_gap_m - widths_m) / np.maximum(rooms_m.sum(axis=0), 1e-6), 1)
    grasps = np.repeat(seeds, len(_DEPTHS_M), axis=0)
    grasps[:, OPENING], grasps[:, TIP_Z] = (widths_m + rooms_m.sum(axis=0)).ravel(), tips_z_m.ravel()
    centres_m = along_m[second] - widths_m / 2 + (rooms_m[1] - rooms_m[0]) / 2
    return np.asarray(shifted(grasps, centres_m.ravel())[valid.ravel()])
