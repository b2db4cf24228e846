"""Suction grasps: where to try them, their geometric measures, and the hand-written score of the baseline."""

from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from ros_rl.affordance.grasps.poses import TIP_Z, HeightImage, X, Y, spaced_m
from ros_rl.core.arrays import Array
from ros_rl.core.heightmap import Heightmap
from ros_rl.perception.floor import floor_of
from ros_rl.robots.gripper import CUP_STROKE_M

_SEEDS = 240
_STEP_M = 0.008  # Between pixels that are two apart. A steeper slope divides two faces.
_MIN_FACE_M2 = 0.0002
_LATTICE = spaced_m(3.0, 0.25)  # In radii of the cup.
_RADII = np.hypot(_LATTICE, _LATTICE[:, None]).ravel()
_TERMS = np.column_stack([*(each.ravel() for each in np.meshgrid(_LATTICE, _LATTICE)), np.ones(len(_RADII))])
_ROUGHNESS_SCALE_M = 0.004
_NEIGHBOURHOOD_M = spaced_m(0.16, 0.01)


class SuctionGeometry(NamedTuple):
    """Measures of n suction grasps, each (n,). They are as many as `GraspGeometry` has, and of similar sizes.

    Attributes:
        reach_m: From the TCP down to the surface, which the bellows must span.
        height_m: Of the surface above the table.
        edge_m: To the nearest edge of the face.
        seen: The fraction of the cup's area that has depth readings.
        tilt_rad: Of the plane that fits the surface under the cup.
        warp: The range of the lip's heights about that plane, in units of 4 mm.
        margin_roughness: The RMS distance from that plane just outside the lip, likewise.
        roughness_m: The RMS distance from that plane under the cup.
        imbalance_m: From the cup to the face's centroid.
        size_m: The square root of the face's area.
        overlaid_m: How much higher the surroundings get.
    """

    reach_m: Array
    height_m: Array
    edge_m: Array
    seen: Array
    tilt_rad: Array
    warp: Array
    margin_roughness: Array
    roughness_m: Array
    imbalance_m: Array
    size_m: Array
    overlaid_m: Array


class _Faces(NamedTuple):
    labels: Array  # (rows, columns), with 0 for what is on no face.
    edges_m: Array  # (rows, columns), the distance to the nearest pixel that is on no face.
    centroids_m: Array
    sizes_m: Array


@lru_cache(maxsize=2)
def _faces_of(heightmap: Heightmap) -> _Faces:
    """Divide the objects into faces, where their height steps."""
    workspace, smooth_m = heightmap.workspace, cv2.medianBlur(heightmap.surface_m, 5)
    steps_m = cv2.morphologyEx(smooth_m, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    on_face = (floor_of(heightmap).raised & (steps_m < _STEP_M)).view(np.uint8)
    _, labels, statistics, centroids = cv2.connectedComponentsWithStats(on_face, connectivity=4)
    areas_m2 = statistics[:, cv2.CC_STAT_AREA] * workspace.resolution_m**2
    return _Faces(
        np.where(areas_m2[labels.astype(int)] < _MIN_FACE_M2, 0, labels),
        cv2.distanceTransform(on_face, cv2.DIST_L2, 3) * workspace.resolution_m,
        (np.nan_to_num(centroids) + 0.5) * workspace.resolution_m + (workspace.x_min_m, workspace.y_min_m),
        np.sqrt(areas_m2),
    )


def sample_suction_points(heightmap: Heightmap, radius_m: float, rng: np.random.Generator, mask: Array | None) -> Array:
    """Return poses on the objects' faces, more of them far from an edge. Only x and y are set."""
    faces = _faces_of(heightmap)
    inside = (faces.labels > 0) & (faces.edges_m > radius_m / 2)
    pixels = np.flatnonzero(inside if mask is None else inside & mask)
    weights = faces.edges_m.flat[pixels] / faces.sizes_m[faces.labels.flat[pixels]] ** 2
    chosen = pixels[np.argsort(rng.exponential(size=len(pixels)) / weights)[:_SEEDS]]
    poses = np.zeros((len(chosen), 5), np.float32)
    poses[:, [X, Y]] = heightmap.workspace.centres_m().reshape(-1, 2)[chosen]
    return poses


def measure_suction(grasps: Array, heightmap: Heightmap, layers: HeightImage, radius_m: float) -> SuctionGeometry:
    """Return the geometry under each cup. `layers` has the surface's z, and 1 where it is unseen."""
    workspace, faces = heightmap.workspace, _faces_of(heightmap)
    lattice = layers.sample(grasps, _LATTICE * radius_m, _LATTICE * radius_m, smooth=True)
    z_m, unseen = lattice.reshape(len(grasps), len(_RADII), 2).transpose(2, 0, 1)
    under = _RADII <= 1
    planes_m = z_m[:, under] @ np.linalg.pinv(_TERMS[under]).T
    off_plane_m = (z_m - planes_m @ _TERMS.T).clip(-0.01, 0.01)
    rows, columns = np.array([workspace.pixel_at(*each) for each in grasps[:, :2].tolist()], int).reshape(-1, 2).T
    labels = faces.labels[rows, columns]
    around_z_m = layers.sample(grasps, _NEIGHBOURHOOD_M, _NEIGHBOURHOOD_M)[..., 0].max(axis=(1, 2))
    return SuctionGeometry(
        (grasps[:, TIP_Z] - planes_m[:, 2]).clip(max=3 * CUP_STROKE_M),
        planes_m[:, 2] - workspace.z_min_m,
        faces.edges_m[rows, columns],
        1 - unseen[:, under].mean(axis=1),
        np.arctan2(np.hypot(planes_m[:, 0], planes_m[:, 1]), radius_m),
        np.ptp(off_plane_m[:, under & (_RADII > 0.8)], axis=1) / _ROUGHNESS_SCALE_M,
        np.sqrt(np.square(off_plane_m[:, ~under & (_RADII < 1.4)]).mean(axis=1)) / _ROUGHNESS_SCALE_M,
        np.sqrt(np.square(off_plane_m[:, under]).mean(axis=1)),
        np.linalg.norm(grasps[:, :2] - faces.centroids_m[labels], axis=1) * (labels > 0),
        faces.sizes_m[labels] * (labels > 0),
        around_z_m - planes_m[:, 2],
    )


def flatness_score(geometry: SuctionGeometry) -> Array:
    """Return a score from 0 to 1: high on a flat, level face, near its middle, and with nothing higher around it."""
    factors = (
        np.exp(-((geometry.roughness_m / 0.0025) ** 4) - (geometry.tilt_rad / 0.5) ** 4),
        1 - 0.5 * geometry.margin_roughness.clip(0, 1) ** 2,
        np.exp(-((geometry.imbalance_m / 0.08) ** 2)),
        1 - 0.4 * (geometry.overlaid_m / 0.08).clip(0, 1),
        0.5 + 0.5 * geometry.seen,
        geometry.reach_m < CUP_STROKE_M,
    )
    return np.asarray(np.prod(factors, axis=0), np.float32)
