"""A user's object, from a mesh or a URDF file, as convex pieces about the centre of its bounding box."""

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

_MESH_SUFFIXES = (".stl", ".obj", ".ply")
_MAX_BYTES = 200_000_000
_SIZES_M = (0.001, 1.5)
_MAX_PIECES = 16
_CONVEX_RATIO = 0.95  # a mesh that fills this much of its convex hull is replaced by the hull


def read_object(path: Path) -> tuple[Shape, float]:
    """The shape, and the mass in kilograms if the file gives one; otherwise 0."""
    hulls_m, mass_kg = _read_urdf(path) if path.suffix.lower() == ".urdf" else (_convex_pieces(_read_mesh(path)), 0.0)
    low_m, high_m = np.vstack(hulls_m).min(axis=0), np.vstack(hulls_m).max(axis=0)
    if not _SIZES_M[0] <= (high_m - low_m).min() <= (high_m - low_m).max() <= _SIZES_M[1]:
        size = " x ".join(f"{each:.4g}" for each in high_m - low_m)
        raise RosRlError(
            f"'{path}' measures {size}, but each side must be {_SIZES_M[0]} to {_SIZES_M[1]} m. Export it in metres."
        )
    return tuple(Piece("mesh", each - (low_m + high_m) / 2) for each in hulls_m), mass_kg


def _read_mesh(path: Path) -> Any:
    import trimesh

    if path.suffix.lower() not in _MESH_SUFFIXES:
        raise RosRlError(f"'{path}' is not an STL, OBJ, PLY or URDF file. Export the object as one of those.")
    file = io.BytesIO(read_bytes(path, "mesh file", _MAX_BYTES))
    try:
        mesh = trimesh.load_mesh(file, file_type=path.suffix.lower()[1:], skip_materials=True)
        solid = len(mesh.faces) >= 4 and np.linalg.matrix_rank(mesh.vertices - mesh.vertices[0]) == 3
    except Exception:  # each format's parser raises its own kinds
        solid = False
    if not solid:
        raise RosRlError(f"'{path}' holds no solid mesh, or is damaged. Export it again.")
    return mesh


def _convex_pieces(mesh: Any) -> list[Array]:
    """One convex hull would fill a mug or a bracket's notch."""
    import trimesh

    if mesh.is_watertight and abs(mesh.volume) >= _CONVEX_RATIO * mesh.convex_hull.volume:
        return [np.array(mesh.convex_hull.vertices)]
    parts = trimesh.decomposition.convex_decomposition(mesh, maxConvexHulls=_MAX_PIECES, resolution=100_000)
    return [np.array(part["vertices"]) for part in parts]


def _read_urdf(path: Path) -> tuple[list[Array], float]:
    try:
        links = ElementTree.fromstring(read_text(path, "URDF file")).findall("link")
        solid = [link for link in links if link.find("collision") is not None]
        if len(solid) != 1:
            raise RosRlError(f"'{path}' has {len(solid)} links with collision geometry. An object has exactly one.")
        mass = solid[0].find("inertial/mass")
        hulls_m = [hull for each in solid[0].findall("collision") for hull in _collision_hulls(each, path.parent)]
        mass_kg = 0.0 if mass is None else float(mass.attrib["value"])
    except (ElementTree.ParseError, IndexError, KeyError, TypeError, ValueError) as error:
        raise RosRlError(f"'{path}' is not a valid URDF object ({error!r}). Check its collision elements.") from None
    if not 0 <= mass_kg <= 1000:
        raise RosRlError(f"'{path}' gives a mass of {mass_kg:g}. Give it in kilograms.")
    return hulls_m, mass_kg


def _collision_hulls(collision: ElementTree.Element, folder: Path) -> list[Array]:
    import trimesh

    def numbers(element: ElementTree.Element | None, key: str, default: str) -> list[float]:
        return [float(word) for word in (default if element is None else element.get(key, default)).split()]

    geometry, origin = collision.findall("geometry/*")[0], collision.find("origin")
    mesh: Any
    if geometry.tag == "box":
        mesh = trimesh.creation.box(numbers(geometry, "size", ""))
    elif geometry.tag == "cylinder":
        mesh = trimesh.creation.cylinder(float(geometry.attrib["radius"]), float(geometry.attrib["length"]))
    elif geometry.tag == "sphere":
        mesh = trimesh.creation.icosphere(2, float(geometry.attrib["radius"]))
    else:
        mesh = _read_mesh(_mesh_path(geometry.attrib["filename"], folder))
        mesh.apply_scale(numbers(geometry, "scale", "1 1 1"))
    mesh.apply_transform(pose_from_rpy(numbers(origin, "xyz", "0 0 0"), numbers(origin, "rpy", "0 0 0")))
    return _convex_pieces(mesh)


def _mesh_path(name: str, folder: Path) -> Path:
    """`package://NAME/REST` is looked for as NAME/REST and as REST, in the file's folder and those above it."""
    if not name.startswith("package://"):
        return folder / name.removeprefix("file://")
    whole = name.removeprefix("package://")
    folders = [folder.resolve(), *folder.resolve().parents]
    found = (each / rest for each in folders for rest in (whole, whole.partition("/")[2]) if (each / rest).is_file())
    return next(found, folder / whole)
