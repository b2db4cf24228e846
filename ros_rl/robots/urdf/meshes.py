"""Triangle meshes from mesh files, and from a URDF's geometry elements."""

import io
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.files import read_bytes
from ros_rl.core.poses import pose_from_rpy
from ros_rl.robots.urdf.documents import resolve_uri

MAX_BYTES = 200_000_000
_SUFFIXES = (".stl", ".obj", ".ply", ".dae", ".glb")


def numbers_of(element: Element | None, key: str, default: str) -> list[float]:
    """Return an attribute's numbers, or raise ValueError. The element may be missing."""
    values = [float(word) for word in (default if element is None else element.get(key, default)).split()]
    if not np.isfinite(values).all():
        raise ValueError(f"{key} is not finite")
    return values


def origin_of(element: Element) -> Array:
    """Return the 4 x 4 pose that an element's <origin> gives."""
    origin = element.find("origin")
    return pose_from_rpy(numbers_of(origin, "xyz", "0 0 0"), numbers_of(origin, "rpy", "0 0 0"))


def read_mesh(path: Path) -> Any:
    """Return the `trimesh.Trimesh` in a file. A COLLADA file is converted to metres, and any other is left as it is."""
    import trimesh

    if (suffix := path.suffix.lower()) not in _SUFFIXES:
        raise RosRlError(f"'{path}' is none of {', '.join(_SUFFIXES)}. Export the mesh as one of those.")
    data = read_bytes(path, "mesh file", MAX_BYTES)
    if suffix == ".obj":  # Only its names can be other than ASCII, and they are not used.
        data = data.decode("ascii", "ignore").encode()
    try:
        scene = trimesh.load_scene(io.BytesIO(data), file_type=suffix[1:], skip_materials=True)
        for part in scene.geometry.values():
            part.visual = trimesh.visual.ColorVisuals()  # Joining textures is slow.
        mesh = (scene.convert_units("meters") if suffix == ".dae" else scene).to_mesh()
        is_solid = len(mesh.faces) >= 4 and np.linalg.matrix_rank(mesh.vertices - mesh.vertices[0]) == 3
    except Exception:  # Each format's parser raises its own exception types.
        is_solid = False
    if not is_solid:
        raise RosRlError(f"'{path}' holds no solid mesh, or is damaged. Export it again.")
    return mesh


def geometry_mesh(element: Element, folder: Path) -> Any:
    """Return the mesh of a <collision> or <visual> element of a URDF file in `folder`, in its link's frame.

    Raises:
        RosRlError: A mesh file is missing or damaged. A malformed element raises a LookupError or a ValueError.
    """
    import trimesh

    geometry = element.findall("geometry/*")[0]
    mesh: Any
    if geometry.tag == "box":
        mesh = trimesh.creation.box(numbers_of(geometry, "size", ""))
    elif geometry.tag == "cylinder":
        mesh = trimesh.creation.cylinder(float(geometry.attrib["radius"]), float(geometry.attrib["length"]))
    elif geometry.tag == "capsule":
        mesh = trimesh.creation.capsule(float(geometry.attrib["length"]), float(geometry.attrib["radius"]), [12, 12])
    elif geometry.tag == "sphere":
        mesh = trimesh.creation.icosphere(2, float(geometry.attrib["radius"]))
    else:
        if not (path := resolve_uri(name := geometry.attrib["filename"], folder)).is_file():
            raise RosRlError(
                f"A URDF file in '{folder}' names the mesh '{name}', which was not found. Put it there, or source "
                "its package."
            )
        mesh = read_mesh(path).apply_scale(numbers_of(geometry, "scale", "1 1 1"))
    return mesh.apply_transform(origin_of(element))
