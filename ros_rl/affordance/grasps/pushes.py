"""Pushes by geometric rules, for when no grasp is likely to succeed: into a cluster, and away from the sides."""

import math

import numpy as np

from ros_rl.affordance.grasps.feasibility import FreeSpace
from ros_rl.affordance.grasps.poses import OPENING, TIP_Z, YAW, shifted, spaced_m
from ros_rl.affordance.grasps.sampler import sample_edges
from ros_rl.core.arrays import Array
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.settings import Settings
from ros_rl.execution.primitives.push import Push

_SEEDS = 160
_RUN_UP_M = (0.008, 0.02)  # Between the fingers and the object, at the start.
_ABOVE_TABLE_M = 0.003
_STEP_M = 0.004
_AHEAD_M = np.arange(0, 0.25, _STEP_M)
_CONTACT_WITHIN_M = 0.045
_MIN_CONTACT_DEPTH_M = 0.003
_GOOD_CONTACT_DEPTH_M = 0.015
_MIN_END_MARGIN_M = 0.02  # Between what is pushed and the workspace's side, at the push's end.
_GOOD_END_MARGIN_M = 0.08
_GOOD_OBJECT_LENGTH_M = 0.09  # A push through less than this is not likely to separate two objects.
_NEAR_WALL_M = 0.05  # Closed fingers do not get behind an edge that is nearer to a wall, because of the palm.
_DRAG_CLEARANCE_M = 0.002  # A finger that lands on the slope beside an edge is stopped before its stroke.
_MIN_DRAG_DEPTH_M = 0.002
_GOOD_DRAG_DEPTH_M = 0.006


def score_pushes(
    heightmap: Heightmap, space: FreeSpace, settings: Settings, rng: np.random.Generator, mask: Array | None = None
) -> tuple[Array, Array]:
    """Return feasible pushes, in the columns of `poses.COLUMNS`, and a score above 0 and up to 1 for each.

    `mask` limits the edges at which they start.
    """
    pushes, scores = _closed_pushes(heightmap, space, settings, rng, mask)
    if not settings.tote.height_m:
        return pushes, scores
    drags, drag_scores = _drags_off_walls(heightmap, space, settings, rng, mask)
    return np.vstack([pushes, drags]), np.append(scores, drag_scores)


def _closed_pushes(
    heightmap: Heightmap, space: FreeSpace, settings: Settings, rng: np.random.Generator, mask: Array | None
) -> tuple[Array, Array]:
    workspace, gripper, stroke_m = heightmap.workspace, space.gripper, settings.primitives.push_length_m
    pushes = sample_edges(heightmap, _SEEDS, rng, mask)
    if not len(pushes):
        return pushes, np.zeros(0)
    pushes[:, YAW] += rng.normal(0, 0.6, len(pushes)) * (rng.random(len(pushes)) < 0.7)
    pushes[:, OPENING], pushes[:, TIP_Z] = gripper.closed_gap_m, workspace.z_min_m + _ABOVE_TABLE_M
    half_m = gripper.closed_gap_m / 2 + gripper.finger_thickness_m
    pushes = shifted(pushes, -half_m - rng.uniform(*_RUN_UP_M, len(pushes)))
    pushes[:, TIP_Z] = np.maximum(pushes[:, TIP_Z], space.lowest_tip_z_m(pushes, stroke_m, Push.min_palm_clearance_m))
    ends = shifted(pushes, np.full(len(pushes), stroke_m))
    inside = (space.off_walls(pushes) == pushes).all(axis=1) & (space.off_walls(ends) == ends).all(axis=1)

    ahead_z_m = space.surface.sample(pushes, _AHEAD_M + half_m, spaced_m(gripper.finger_width_m / 2, 0.006))
    depths_m = np.median(ahead_z_m, axis=1) - pushes[:, TIP_Z, None]
    contact_m = depths_m[:, _AHEAD_M < _CONTACT_WITHIN_M].max(axis=1)
    # An object is reached if the gaps before it add up to less than the stroke.
    filled = depths_m > _MIN_CONTACT_DEPTH_M
    pushed_m = (filled & (np.cumsum(~filled, axis=1) * _STEP_M < stroke_m)).sum(axis=1) * _STEP_M
    front_m = shifted(ends, half_m + pushed_m)[:, :2]
    margin_m = np.minimum(front_m - workspace.bounds_m[0:4:2], workspace.bounds_m[1:4:2] - front_m).min(axis=1)
    factors = (
        np.clip(contact_m / _GOOD_CONTACT_DEPTH_M, 0, 1),
        np.clip(margin_m / _GOOD_END_MARGIN_M, 0, 1),
        np.clip(pushed_m / _GOOD_OBJECT_LENGTH_M, 0, 1),
        rng.uniform(0.9, 1.0, len(pushes)),
    )
    valid = inside & (contact_m > _MIN_CONTACT_DEPTH_M) & (margin_m > _MIN_END_MARGIN_M)
    return pushes[valid], np.prod(factors, axis=0)[valid]


def _drags_off_walls(
    heightmap: Heightmap, space: FreeSpace, settings: Settings, rng: np.random.Generator, mask: Array | None
) -> tuple[Array, Array]:
    """Return pushes with open fingers, square to a wall. The rear finger gets nearer to it than closed ones can."""
    workspace, gripper = heightmap.workspace, space.gripper
    drags = sample_edges(heightmap, 2 * _SEEDS, rng, mask)
    to_walls_m = np.hstack([drags[:, :2] - workspace.bounds_m[0:4:2], workspace.bounds_m[1:4:2] - drags[:, :2]])
    seeds, walls = np.nonzero(to_walls_m < _NEAR_WALL_M)
    if not len(drags := drags[seeds]):
        return drags, np.zeros(0)
    drags[:, YAW], drags[:, OPENING] = walls * math.pi / 2, gripper.open_gap_m
    drags[:, TIP_Z] = workspace.z_min_m + _ABOVE_TABLE_M
    drags[::2, TIP_Z] = np.maximum(drags[::2, TIP_Z], space.over_walls_z_m)
    drags = space.off_walls(shifted(drags, gripper.open_gap_m / 2 - rng.uniform(*_RUN_UP_M, len(drags))))
    lowest_z_m = space.lowest_tip_z_m(drags, settings.primitives.push_length_m, Push.min_palm_clearance_m)
    drags[:, TIP_Z] = np.maximum(drags[:, TIP_Z], lowest_z_m + _DRAG_CLEARANCE_M)
    along_m = _AHEAD_M[_AHEAD_M < _CONTACT_WITHIN_M] - gripper.open_gap_m / 2
    contact_m = space.surface.sample(drags, along_m, space.finger_lines_m).max(axis=(1, 2)) - drags[:, TIP_Z]
    scores = np.clip(contact_m / _GOOD_DRAG_DEPTH_M, 0, 1) * rng.uniform(0.9, 1.0, len(drags))
    return drags[contact_m > _MIN_DRAG_DEPTH_M], scores[contact_m > _MIN_DRAG_DEPTH_M]
