"""The geometry of simulated objects that rest on the table: stable poses, footprints and random free places."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import cv2
import numpy as np
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.workspace import Workspace
from ros_rl.sim.blocks import Block, Shape, vertices_m, volume_m3

# An object rolls if it can be tilted by 45 degrees, some way, without raising its centre by this fraction.
_MIN_RISE = 0.08
_TILTS = Rotation.from_rotvec(
    [
        tilt * np.array([math.cos(a), math.sin(a), 0])
        for a in np.arange(24) * math.tau / 24
        for tilt in np.radians(range(5, 50, 5))
    ]
)
_CONTACT_M = 0.0004
_ATTEMPTS = 2000
_AROUND = np.array([(math.cos(a), math.sin(a)) for a in np.arange(8) * math.pi / 4])


def centroid_m(shape: Shape) -> Array:
    """Return the centre of a shape's volume, in its own frame."""
    centres_m, volumes_m3 = [], []
    for piece in shape:
        points_m = vertices_m(piece)
        corners_m = points_m[ConvexHull(points_m).simplices] - (inner_m := points_m.mean(axis=0))
        centres_m.append(inner_m + np.average(corners_m.sum(axis=1) / 4, 0, np.abs(np.linalg.det(corners_m))))
        volumes_m3.append(volume_m3(piece))
    return np.asarray(np.average(centres_m, 0, volumes_m3))


def points_m(block: Block) -> Array:
    """Return the vertices (n, 3) of a block's pieces, in the base frame."""
    return np.asarray(block.rotation.apply(np.vstack([vertices_m(each) for each in block.shape])) + block.position_m)


def footprint_m(block: Block) -> Array:
    """Return the convex outline (n, 2) of a block, as seen from above."""
    return np.asarray(cv2.convexHull(points_m(block)[:, :2].astype(np.float32))[:, 0])


def stable_rotation(shape: Shape, rng: np.random.Generator) -> Rotation | None:
    """Return a random orientation in which a shape rests firmly, the larger faces more often; None if it rolls."""
    if any(piece.kind == "sphere" for piece in shape):
        return None
    vertices = np.vstack([vertices_m(piece) for piece in shape]) - centroid_m(shape)
    hull = ConvexHull(vertices)
    a, b, c = np.moveaxis(vertices[hull.simplices], 1, 0)
    areas_m2 = np.linalg.norm(np.cross(b - a, c - a), axis=1)
    for facet in np.argsort(-np.log(areas_m2 + 1e-12) - rng.gumbel(size=len(areas_m2)))[:200]:
        rotation = Rotation.align_vectors([(0, 0, -1)], [hull.equations[facet, :3]])[0]
        outline_mm = 1000 * rotation.apply(vertices)[:, :2].astype(np.float32)
        # Its length is turned onto an axis, about which it is tilted below.
        rotation = Rotation.from_euler("z", -cv2.minAreaRect(outline_mm)[2], degrees=True) * rotation
        turned_m = rotation.apply(vertices)
        height_m = -turned_m[:, 2].min()
        polygon_m = cv2.convexHull(turned_m[turned_m[:, 2] < _CONTACT_M - height_m, :2].astype(np.float32))
        tilted_m = -(_TILTS.as_matrix()[:, 2] @ turned_m[hull.vertices].T).min(axis=1).reshape(24, -1)
        if (
            cv2.pointPolygonTest(polygon_m * 1000, (0, 0), False) > 0
            and tilted_m.max(axis=1).min() > (1 + _MIN_RISE) * height_m
        ):
            return rotation
    return None


def moved(blocks: Sequence[Block], x_m: float, y_m: float, yaw_rad: float) -> list[Block]:
    """Return blocks turned about the vertical through the origin, and then shifted."""
    yaw = Rotation.from_euler("z", yaw_rad)
    return [
        replace(each, position_m=yaw.apply(each.position_m) + np.array([x_m, y_m, 0]), rotation=yaw * each.rotation)
        for each in blocks
    ]


def on_table(block: Block, workspace: Workspace) -> Block:
    """Return a block at the origin, in the same orientation, with its lowest point on the table."""
    rise_m = block.position_m[2] - points_m(block)[:, 2].min()
    return replace(block, position_m=np.array([0, 0, workspace.z_min_m + rise_m]))


def resting(block: Block, workspace: Workspace, rng: np.random.Generator) -> Block:
    """Return a block at the origin, on a stable face. One that rolls lies with its centre as low as it can be."""
    if not (rotation := stable_rotation(block.shape, rng)):
        vertices = np.vstack([vertices_m(piece) for piece in block.shape]) - centroid_m(block.shape)
        facets = ConvexHull(vertices).equations
        rotation = Rotation.align_vectors([(0, 0, -1)], [facets[facets[:, 3].argmax(), :3]])[0]
    return on_table(replace(block, rotation=rotation), workspace)


def is_clear(outline_m: Array, others_m: Iterable[Array], gap_m: float) -> bool:
    """Return whether the convex hull of points (n, 2) is at least `gap_m` from each of other convex outlines."""
    wider_m = cv2.convexHull((outline_m[:, None] + gap_m * _AROUND).reshape(-1, 2).astype(np.float32))
    return not any(cv2.intersectConvexConvex(wider_m * 1000, each * 1000)[0] > 0 for each in others_m)


def scattered(
    groups: Sequence[Sequence[Block]],
    standing: Sequence[Block],
    gap_m: float,
    margin_m: float,
    workspace: Workspace,
    rng: np.random.Generator,
) -> list[Block]:
    """Return groups of blocks, each given about the origin, moved as a whole to a random free pose.

    Args:
        groups: The blocks.
        standing: What is on the table already.
        gap_m: The least distance between two groups' convex outlines.
        margin_m: The least distance from the workspace's sides.
        workspace: Where to put them.
        rng: Draws the poses.
    """
    low_m, high_m = np.reshape(workspace.bounds_m[:4], (2, 2)).T
    outlines_m = [np.vstack([footprint_m(each) for each in group]) for group in groups]
    for _ in range(20):
        taken_m, poses = [footprint_m(each) for each in standing], {}
        for index in np.argsort([-np.ptp(each, axis=0).prod() for each in outlines_m]).tolist():
            for x_m, y_m, yaw_rad in rng.uniform((*low_m, 0), (*high_m, math.tau), (_ATTEMPTS // 10, 3)):
                cos, sin = math.cos(yaw_rad), math.sin(yaw_rad)
                outline_m = outlines_m[index] @ np.array([[cos, sin], [-sin, cos]]) + (x_m, y_m)
                if (outline_m < low_m + margin_m).any() or (outline_m > high_m - margin_m).any():
                    continue
                if is_clear(outline_m, taken_m, gap_m):
                    taken_m.append(cv2.convexHull(outline_m.astype(np.float32))[:, 0])
                    poses[index] = x_m, y_m, yaw_rad
                    break
        if len(poses) == len(groups):
            return [each for index, group in enumerate(groups) for each in moved(group, *poses[index])]
    raise RosRlError(f"{len(groups)} objects do not fit the workspace side by side. Use fewer, or make it larger.")
