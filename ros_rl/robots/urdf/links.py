"""The collision geometry and the masses of a chain's bodies: convex pieces, and a capsule around each."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.spatial import ConvexHull

from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.robots.kinematics import Capsule, LinkHull
from ros_rl.robots.urdf.chain import Chain
from ros_rl.robots.urdf.meshes import geometry_mesh, numbers_of, origin_of

_MAX_EDGE_M = 0.03  # Longer triangles are divided, so that each lies within one piece.
_MAX_PIECES = 3  # Of one body.
_MAX_BODY_M = 2.5
_MAX_BARE_LENGTH_M = 0.03  # A body this short needs no geometry, since its neighbours' covers it.
_HULL_DIRECTIONS = 160
_CENTRING_STEPS = 40


def link_hulls(chain: Chain) -> list[LinkHull]:
    """Return convex pieces of each body's collision geometry, or of its visual geometry where it has none."""
    hulls = []
    for body, links in enumerate(chain.bodies):
        try:
            meshes = [
                geometry_mesh(element, chain.path.parent).apply_transform(pose)
                for link, pose in links
                for element in link.findall("collision") or link.findall("visual")
            ]
        except (LookupError, TypeError, ValueError) as error:
            raise RosRlError(f"'{chain.path}' has a malformed geometry ({error!r}). Check its links.") from None
        name = links[0][0].get("name")
        if not meshes and body and np.linalg.norm(chain.origins[body][:3, 3]) > _MAX_BARE_LENGTH_M:
            raise RosRlError(
                f"The link '{name}' of '{chain.path}' has no geometry, so its collisions cannot be checked. Give it a "
                "<collision> element."
            )
        if (size_m := max((float(mesh.extents.max()) for mesh in meshes), default=0.0)) > _MAX_BODY_M:
            raise RosRlError(
                f"The link '{name}' of '{chain.path}' measures {size_m:.0f} m. If its mesh is in millimetres, give "
                "that a scale of 0.001."
            )
        hulls += [LinkHull(body, points_m) for points_m in _pieces_m(meshes)]
    return hulls


def bounding_capsule(hull: LinkHull) -> Capsule:
    """Return a small capsule that contains the hull: the best along its principal axes and its frame's."""
    points_m = hull.points_m
    axes = [*np.linalg.eigh(np.cov(points_m.T))[1].T, *np.eye(3)]
    radius_m, start_m, end_m = min(
        (_capsule_along(points_m, axis) for axis in axes),
        key=lambda each: each[0] ** 2 * (4 / 3 * each[0] + math.dist(each[1], each[2])),
    )
    return Capsule(hull.link, radius_m, tuple(start_m.tolist()), tuple(end_m.tolist()), housing=hull.link <= 1)


def link_masses(chain: Chain) -> Array:
    """Return (joints, 4): each moving body's centre of mass in its own frame, and its mass in kg, which may be 0."""
    masses = np.zeros((len(chain.names), 4))
    for row, links in zip(masses, chain.bodies[1:], strict=True):
        for link, pose in links:
            for inertial in link.findall("inertial"):
                try:
                    row += (
                        max(numbers_of(inertial.find("mass"), "value", "0")[0], 0) * (pose @ origin_of(inertial))[:, 3]
                    )
                except (IndexError, ValueError):
                    raise RosRlError(
                        f"'{chain.path}' has a malformed <inertial>. Check '{link.get('name')}'."
                    ) from None
        row[:3] /= row[3] or 1
    return masses


def _pieces_m(meshes: list[Any]) -> Iterator[Array]:
    """Cut a body across its length, and yield each piece's outermost points. One hull would fill a bent link."""
    from trimesh.remesh import subdivide_to_size

    if not meshes:
        return
    divided = (subdivide_to_size(mesh.vertices, mesh.faces, _MAX_EDGE_M) for mesh in meshes)  # type: ignore[no-untyped-call]
    triangles_m = np.vstack([vertices_m[faces] for vertices_m, faces in divided])
    outline_m = _outermost_m(triangles_m.reshape(-1, 3))
    axes = np.linalg.eigh(np.cov(outline_m.T))[1]
    sides_m = np.ptp(outline_m @ axes, axis=0)
    count = min(math.ceil(sides_m[2] / sides_m[0] - 0.5), _MAX_PIECES)
    along_m = triangles_m.mean(axis=1) @ axes[:, 2]
    pieces = np.digitize(along_m, np.linspace(along_m.min(), along_m.max(), max(count, 1) + 1)[1:-1])
    for piece in np.unique(pieces):
        yield _outermost_m(triangles_m[pieces == piece].reshape(-1, 3))


def _outermost_m(points_m: Array) -> Array:
    """Return the extreme points in many directions. Their hull is within about 2 mm of that of all the points."""
    points_m = points_m[ConvexHull(points_m, qhull_options="QJ").vertices]
    directions = np.random.default_rng(0).normal(size=(3, _HULL_DIRECTIONS))
    directions = np.hstack([directions, directions / np.ptp(points_m, axis=0)[:, None], np.eye(3), -np.eye(3)])
    return np.asarray(points_m[np.unique((points_m @ directions).argmax(axis=0))])


def _capsule_along(points_m: Array, axis: Array) -> tuple[float, Array, Array]:
    """Return the radius and the ends of a capsule with this direction that contains the points."""
    along_m = points_m @ axis
    across_m = points_m - np.outer(along_m, axis)
    centre_m = across_m.mean(axis=0)
    for step in range(_CENTRING_STEPS):  # Badoiu and Clarkson's approximation of the smallest enclosing circle.
        centre_m = centre_m + (across_m[np.square(across_m - centre_m).sum(axis=1).argmax()] - centre_m) / (step + 4)
    off_axis_m2 = np.square(across_m - centre_m).sum(axis=1)
    caps_m = np.sqrt(off_axis_m2.max() - off_axis_m2)
    ends_m = (along_m + caps_m).min(), (along_m - caps_m).max()
    return math.sqrt(off_axis_m2.max()), centre_m + ends_m[0] * axis, centre_m + ends_m[1] * axis
