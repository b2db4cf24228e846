"""Loading a user's object from a mesh, a URDF or an MJCF file, by convex decomposition."""

import hashlib
import io
from contextlib import suppress
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import mujoco
import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.files import cache_folder, read_bytes, read_text, write_atomically
from ros_rl.robots.urdf.meshes import MAX_BYTES, geometry_mesh, read_mesh
from ros_rl.sim.blocks import Shape, centred_meshes

MIN_SIZE_M = 0.001  # Of any side of an object.
MAX_SIZE_M = 1.5
MESH_SUFFIXES = (".stl", ".obj", ".ply")
MODEL_SUFFIXES = (".urdf", ".xml", ".mjcf")
UNITS_M = {"m": 1.0, "cm": 0.01, "mm": 0.001, "inch": 0.0254}
_MIN_PLAUSIBLE_MM = 10.0  # Of an object's longest side.
_MIN_PIECE_THICKNESS_M = 0.0005
_MAX_PIECES = 16
_VOXELS = 100_000  # Of the convex decomposition.
_CONVEX_RATIO = 0.95  # A mesh that fills this fraction of its convex hull is replaced by the hull.


def read_object(path: Path, unit_m: float = 1.0) -> tuple[Shape, float]:
    """Read an STL, OBJ or PLY file whose unit of length is `unit_m`, or a URDF or MJCF file of one rigid body.

    Returns:
        The convex pieces, about the centre of their bounding box; and the mass in kilograms, or 0 if none is given.

    Raises:
        RosRlError: The file is unreadable or malformed, or the object's size is implausible.
    """
    if not path.exists():
        raise RosRlError(f"There is no file or folder '{path.absolute()}'. Check its name.")
    if path.suffix.lower() == ".xacro":
        raise RosRlError(f"'{path}' is a xacro file. Convert it to a URDF file with `xacro`, and name that.")
    if path.suffix.lower() == ".urdf":
        hulls_m, mass_kg = _read_urdf(path)
    elif path.suffix.lower() in MODEL_SUFFIXES:
        hulls_m, mass_kg = _read_mjcf(path)
    elif path.suffix.lower() not in MESH_SUFFIXES:
        raise RosRlError(f"'{path}' is not an STL, OBJ, PLY, URDF or MJCF file. Export the object as one of those.")
    else:
        mesh = read_mesh(path).apply_scale(unit_m)
        _check_size(path, mesh.extents, unit_m)  # Before the decomposition, which takes seconds.
        hulls_m, mass_kg = _convex_pieces(mesh), 0.0
    _check_size(path, np.ptp(np.vstack(hulls_m), axis=0), unit_m)
    return centred_meshes([_thickened(hull_m) for hull_m in hulls_m]), mass_kg


def _thickened(hull_m: Array) -> Array:
    """Return a piece that has a volume. A mesh with holes decomposes into flat pieces, which MuJoCo refuses."""
    centred_m = hull_m - hull_m.mean(axis=0)
    for axis in np.linalg.eigh(centred_m.T @ centred_m)[1].T:
        if np.ptp(hull_m @ axis) < _MIN_PIECE_THICKNESS_M:
            hull_m = np.vstack([hull_m + side * _MIN_PIECE_THICKNESS_M / 2 * axis for side in (-1, 1)])
    return hull_m


def _check_size(path: Path, sides_m: Array, unit_m: float) -> None:
    if MIN_SIZE_M <= sides_m.min() <= sides_m.max() <= MAX_SIZE_M:
        return
    remedy = "Export it in metres."
    if path.suffix.lower() in MODEL_SUFFIXES:
        remedy = "If its mesh is in millimetres, give that a scale of 0.001."
    elif unit_m != 1:
        remedy = "Check sim.mesh_unit, which applies to all mesh files."
    elif MAX_SIZE_M < sides_m.max() < _MIN_PLAUSIBLE_MM:
        remedy = (
            "It looks like inches or centimetres. Export it in metres, or with --objects give --set "
            "sim.mesh_unit=inch or cm."
        )
    elif MAX_SIZE_M < sides_m.max() <= 1000 * MAX_SIZE_M:
        remedy = "It looks like millimetres. Export it in metres, or with --objects give --set sim.mesh_unit=mm."
    size = " x ".join(f"{side_m:.4g}" for side_m in sides_m)
    raise RosRlError(f"'{path}' measures {size}, but each side must be {MIN_SIZE_M} to {MAX_SIZE_M} m. {remedy}")


def _convex_pieces(mesh: Any) -> list[Array]:
    """Return the vertices of each convex part. A single convex hull would fill a mug, or a bracket's notch."""
    import trimesh

    if mesh.is_watertight and abs(mesh.volume) >= _CONVEX_RATIO * mesh.convex_hull.volume:
        return [np.array(mesh.convex_hull.vertices)]
    digest = hashlib.sha256(f"{_MAX_PIECES} {_VOXELS}".encode() + mesh.vertices.tobytes() + mesh.faces.tobytes())
    cache = cache_folder() / f"{digest.hexdigest()}.npz"
    with suppress(Exception), np.load(cache) as stored:  # A missing or damaged entry is computed again.
        return list(stored.values())
    parts = trimesh.decomposition.convex_decomposition(mesh, maxConvexHulls=_MAX_PIECES, resolution=_VOXELS)
    hulls_m = [np.array(part["vertices"]) for part in parts]
    np.savez(file := io.BytesIO(), *hulls_m)
    with suppress(RosRlError):  # A read-only home costs only time.
        write_atomically(cache, file.getvalue())
    return hulls_m


def _read_mjcf(path: Path) -> tuple[list[Array], float]:
    """Return the hulls of the collidable geoms as MuJoCo compiles them, and the mass of their bodies."""
    import trimesh

    read_bytes(path, "MJCF file", MAX_BYTES)
    try:
        model = mujoco.MjModel.from_xml_path(str(path))
    except ValueError as error:
        reason = " ".join(str(error).split())
        raise RosRlError(f"'{path}' is not a valid MJCF object ({reason}). Check that MuJoCo opens it.") from None
    geoms = np.flatnonzero((model.geom_bodyid > 0) & ((model.geom_contype | model.geom_conaffinity) > 0))
    roots = set(model.body_rootid[model.geom_bodyid[geoms]].tolist())
    if len(roots) != 1 or (model.jnt_type != mujoco.mjtJoint.mjJNT_FREE).any():
        raise RosRlError(f"'{path}' is not one rigid body with collision geoms. Give each object a file of its own.")
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    hulls_m = []
    for geom in geoms:
        kind, size_m = mujoco.mjtGeom(model.geom_type[geom]).name.removeprefix("mjGEOM_"), model.geom_size[geom]
        if kind == "MESH":
            mesh = model.geom_dataid[geom]
            points_m = trimesh.convex.convex_hull(
                model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]
            ).vertices
        elif kind == "BOX":
            points_m = trimesh.creation.box(2 * size_m).vertices
        elif kind in ("SPHERE", "ELLIPSOID"):
            points_m = trimesh.creation.icosphere(2).vertices * (size_m[0] if kind == "SPHERE" else size_m)
        elif kind == "CYLINDER":
            points_m = trimesh.creation.cylinder(size_m[0], 2 * size_m[1]).vertices
        elif kind == "CAPSULE":
            points_m = trimesh.creation.capsule(2 * size_m[1], size_m[0], count=[8, 8]).vertices
        else:
            raise RosRlError(f"'{path}' has a geom of the type {kind.lower()}. Use meshes and primitive solids.")
        hulls_m.append(points_m @ data.geom_xmat[geom].reshape(3, 3).T + data.geom_xpos[geom])
    return hulls_m, float(model.body_subtreemass[roots.pop()])


def _read_urdf(path: Path) -> tuple[list[Array], float]:
    try:
        links = ElementTree.fromstring(read_text(path, "URDF file")).findall("link")
        collidable = [link for link in links if link.find("collision") is not None]
        if len(collidable) != 1:
            raise RosRlError(
                f"'{path}' has {len(collidable)} links with collision geometry. An object has exactly one, so put "
                "all its <collision> elements into one link."
            )
        link = collidable[0]
        mass = link.find("inertial/mass")
        meshes = [geometry_mesh(each, path.parent) for each in link.findall("collision")]
        hulls_m = [hull for mesh in meshes for hull in _convex_pieces(mesh)]
        mass_kg = 0.0 if mass is None else float(mass.attrib["value"])
    except (ElementTree.ParseError, IndexError, KeyError, TypeError, ValueError) as error:
        raise RosRlError(f"'{path}' is not a valid URDF object ({error!r}). Check its collision elements.") from None
    if not 0 <= mass_kg <= 1000:
        raise RosRlError(f"'{path}' gives a mass of {mass_kg:g}. Give it in kilograms.")
    return hulls_m, mass_kg
