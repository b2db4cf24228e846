"""Loading a user's object from a mesh or a URDF file, by convex decomposition."""

import io
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.files import read_bytes, read_text
from ros_rl.core.poses import pose_from_rpy
from ros_rl.sim.blocks import Piece, Shape

MIN_SIZE_M = 0.001  # Of any side of an object.
MAX_SIZE_M = 1.5
_MESH_SUFFIXES = (".stl", ".obj", ".ply")
_MAX_BYTES = 200_000_000
_MAX_PIECES = 16
_CONVEX_RATIO = 0.95  # A mesh that fills this fraction of its convex hull is replaced by the hull.


def read_object(path: Path) -> tuple[Shape, float]:
    """Read an STL, OBJ, PLY or single-link URDF file, in metres.

    Returns:
        The convex pieces, about the centre of their bounding box; and the mass in kilograms, or 0 if none is given.

    Raises:
        RosRlError: The file is unreadable or malformed, or the object's size is implausible.
    """
    if path.suffix.lower() == ".urdf":
        hulls_m, mass_kg = _read_urdf(path)
    else:
        hulls_m, mass_kg = _convex_pieces(_read_mesh(path)), 0.0
    low_m, high_m = np.vstack(hulls_m).min(axis=0), np.vstack(hulls_m).max(axis=0)
    sides_m = high_m - low_m
    if not MIN_SIZE_M <= sides_m.min() <= sides_m.max() <= MAX_SIZE_M:
        size = " x ".join(f"{side_m:.4g}" for side_m in sides_m)
        raise RosRlError(
            f"'{path}' measures {size}, but each side must be {MIN_SIZE_M} to {MAX_SIZE_M} m. Export it in metres."
        )
    return tuple(Piece("mesh", hull_m - (low_m + high_m) / 2) for hull_m in hulls_m), mass_kg


def _read_mesh(path: Path) -> Any:
    import trimesh

    if path.suffix.lower() not in _MESH_SUFFIXES:
        raise RosRlError(f"'{path}' is not an STL, OBJ, PLY or URDF file. Export the object as one of those.")
    file = io.BytesIO(read_bytes(path, "mesh file", _MAX_BYTES))
    try:
        mesh = trimesh.load_mesh(file, file_type=path.suffix.lower()[1:], skip_materials=True)
        is_solid = len(mesh.faces) >= 4 and np.linalg.matrix_rank(mesh.vertices - mesh.vertices[0]) == 3
    except Exception:  # Each format's parser raises its own exception types.
        is_solid = False
    if not is_solid:
        raise RosRlError(f"'{path}' holds no solid mesh, or is damaged. Export it again.")
    return mesh


def _convex_pieces(mesh: Any) -> list[Array]:
    """Return the vertices of each convex part. A single convex hull would fill a mug, or a bracket's notch."""
    import trimesh

    if mesh.is_watertight and abs(mesh.volume) >= _CONVEX_RATIO * mesh.convex_hull.volume:
        return [np.array(mesh.convex_hull.vertices)]
    parts = trimesh.decomposition.convex_decomposition(mesh, maxConvexHulls=_MAX_PIECES, resolution=100_000)
    return [np.array(part["vertices"]) for part in parts]


def _read_urdf(path: Path) -> tuple[list[Array], float]:
    try:
        links = ElementTree.fromstring(read_text(path, "URDF file")).findall("link")
        collidable = [link for link in links if link.find("collision") is not None]
        if len(collidable) != 1:
            raise RosRlError(
                f"'{path}' has {len(collidable)} links with collision geometry. An object has exactly one."
            )
        link = collidable[0]
        mass = link.find("inertial/mass")
        hulls_m = [hull for each in link.findall("collision") for hull in _collision_hulls(each, path.parent)]
        mass_kg = 0.0 if mass is None else float(mass.attrib["value"])
    except (ElementTree.ParseError, IndexError, KeyError, TypeError, ValueError) as error:
        raise RosRlError(f"'{path}' is not a valid URDF object ({error!r}). Check its collision elements.") from None
    if not 0 <= mass_kg <= 1000:
        raise RosRlError(f"'{path}' gives a mass of {mass_kg:g}. Give it in kilograms.")
    return hulls_m, mass_kg


def _collision_hulls(collision: ElementTree.Element, folder: Path) -> list[Array]:
    import trimesh

    def floats(element: ElementTree.Element | None, key: str, default: str) -> list[float]:
        return [float(word) for word in (default if element is None else element.get(key, default)).split()]

    geometry, origin = collision.findall("geometry/*")[0], collision.find("origin")
    mesh: Any
    if geometry.tag == "box":
        mesh = trimesh.creation.box(floats(geometry, "size", ""))
    elif geometry.tag == "cylinder":
        mesh = trimesh.creation.cylinder(float(geometry.attrib["radius"]), float(geometry.attrib["length"]))
    elif geometry.tag == "sphere":
        mesh = trimesh.creation.icosphere(2, float(geometry.attrib["radius"]))
    else:
        mesh = _read_mesh(_mesh_path(geometry.attrib["filename"], folder))
        mesh.apply_scale(floats(geometry, "scale", "1 1 1"))
    mesh.apply_transform(pose_from_rpy(floats(origin, "xyz", "0 0 0"), floats(origin, "rpy", "0 0 0")))
    return _convex_pieces(mesh)


def _mesh_path(name: str, folder: Path) -> Path:
    """Resolve a mesh URI. `package://NAME/REST` is sought as NAME/REST and as REST, in `folder` and those above it."""
    if not name.startswith("package://"):
        return folder / name.removeprefix("file://")
    with_package = name.removeprefix("package://")
    without_package = with_package.partition("/")[2]
    folders = [folder.resolve(), *folder.resolve().parents]
    candidates = (parent / relative for parent in folders for relative in (with_package, without_package))
    return next((path for path in candidates if path.is_file()), folder / with_package)
