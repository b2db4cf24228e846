"""Checks an arrangement by the objects' true poses, up to each object's symmetry."""

import math
from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from ros_rl.arrangement.simulation.geometry import centroid_m, footprint_m, points_m
from ros_rl.core.arrays import Array
from ros_rl.core.heightmap import Heightmap
from ros_rl.sim.blocks import Block, vertices_m, volume_m3

TOLERANCE_M = 0.01
TOLERANCE_RAD = math.radians(15)
UNSPECIFIED_RGB = 0.0, 0.0, 0.0  # An object of a goal that has this colour stands for any.
_LEVEL_TOLERANCE_M = 0.003  # So a part that lies on the rim of its recess is not in place.
_SYMMETRY_M = 0.002  # A rotation is a symmetry if no vertex then sticks out of the shape by more than this.
_APPROXIMATION_ERROR = (
    0.13  # For an object from a file, as a fraction of its width: its few convex pieces are that lumpy.
)
_HIDDEN_FRACTION = 0.9


def count_in_place(goal: Sequence[Block], blocks: Sequence[Block], colored: Sequence[bool]) -> int:
    """Return how many of the goal's objects have a block of their own in their place.

    A visible object needs one of the same shape within the tolerances, and of the same colour if `colored` says so.
    No picture shows the pose of one that is hidden from above, so any block of its height will do whose centre is
    within half of its width.
    """
    cases = [(wanted, _is_hidden(wanted, goal), use_color) for wanted, use_color in zip(goal, colored, strict=True)]
    fits = np.array(
        [[_fits(wanted, hidden, each, use_color) for each in blocks] for wanted, hidden, use_color in cases]
    )
    return int(fits[linear_sum_assignment(fits, maximize=True)].sum())


def shows(picture: Heightmap, block: Block) -> bool:
    """Return whether a heightmap has readings of a tenth of a block's footprint, at the block's own height."""
    workspace, under = picture.workspace, np.zeros(picture.workspace.shape, np.uint8)
    pixels = (footprint_m(block) - (workspace.x_min_m, workspace.y_min_m)) / workspace.resolution_m - 0.5
    cv2.fillConvexPoly(under, np.rint(pixels).astype(np.int32), 1)
    z_m, own_z_m = (picture.height_m + picture.floor_z_m)[under > 0], points_m(block)[:, 2]
    return bool(np.mean((z_m > own_z_m.mean()) & (z_m < own_z_m.max() + 0.005)) > 1 - _HIDDEN_FRACTION)


def _is_hidden(block: Block, goal: Sequence[Block]) -> bool:
    top_z_m, outline_mm = points_m(block)[:, 2].max(), footprint_m(block) * 1000
    own, covered = np.zeros((2, *np.ceil(np.ptp(outline_mm, axis=0)[::-1] + 1).astype(int)), np.uint8)
    for image, blocks in (
        (own, [block]),
        (
            covered,
            [each for each in goal if points_m(each)[:, 2].min() > top_z_m - _LEVEL_TOLERANCE_M and each is not block],
        ),
    ):
        for each in blocks:
            cv2.fillConvexPoly(image, np.rint(footprint_m(each) * 1000 - outline_mm.min(axis=0)).astype(np.int32), 1)
    covered = cv2.morphologyEx(covered, cv2.MORPH_CLOSE, np.ones((11, 11), np.uint8))  # No camera sees into a slit.
    return bool(covered[own > 0].mean() > _HIDDEN_FRACTION)


def _fits(wanted: Block, hidden: bool, block: Block, use_color: bool) -> bool:
    if math.dist(wanted.position_m, block.position_m) > np.ptp(points_m(wanted), axis=0).max():
        return False
    wanted_m, actual_m = (each.position_m + each.rotation.apply(centroid_m(each.shape)) for each in (wanted, block))
    if hidden:
        half_width_m = min(cv2.minAreaRect(footprint_m(wanted))[1]) / 2
        top_error_m = points_m(wanted)[:, 2].max() - points_m(block)[:, 2].max()
        return bool(abs(top_error_m) < _LEVEL_TOLERANCE_M and math.dist(wanted_m, actual_m) < half_width_m)
    if use_color and wanted.rgb not in (UNSPECIFIED_RGB, block.rgb):
        return False
    if math.dist(wanted_m, actual_m) > TOLERANCE_M or abs(wanted_m[2] - actual_m[2]) > _LEVEL_TOLERANCE_M:
        return False
    if wanted.shape is block.shape and (wanted.rotation.inv() * block.rotation).magnitude() <= TOLERANCE_RAD:
        return True
    volumes_m3 = [sum(map(volume_m3, each.shape)) for each in (wanted, block)]
    centred = replace(wanted, position_m=wanted.position_m - wanted_m)
    return math.isclose(*volumes_m3, rel_tol=0.1) and _is_symmetric_copy(centred, points_m(block) - actual_m)


def _is_symmetric_copy(wanted: Block, actual_m: Array) -> bool:
    """Return whether a turn within the tolerance takes these vertices onto a block. Both have their centroid at 0."""
    planes = [
        ConvexHull(wanted.rotation.apply(vertices_m(each)) + wanted.position_m).equations for each in wanted.shape
    ]
    turns_rad = np.radians(np.arange(-24, 25))
    outside_m = []
    for turn_rad in turns_rad:
        turned_m = Rotation.from_euler("z", turn_rad).apply(actual_m)
        outside_m.append(np.min([(turned_m @ each[:, :3].T + each[:, 3]).max(axis=1) for each in planes], axis=0).max())
    tolerance_m = max(
        _SYMMETRY_M, wanted.from_file * _APPROXIMATION_ERROR * min(cv2.minAreaRect(footprint_m(wanted))[1])
    )
    is_round = max(outside_m) < tolerance_m
    return bool(is_round or (min(outside_m) < tolerance_m and abs(turns_rad[np.argmin(outside_m)]) <= TOLERANCE_RAD))
