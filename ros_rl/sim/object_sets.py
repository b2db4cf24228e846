"""The objects from which `clear` draws its heaps: the user's files, or the built-in generator."""

import logging
import os
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ros_rl.core.colors import COLORS
from ros_rl.core.errors import RosRlError
from ros_rl.core.files import expand_home, read_bytes
from ros_rl.core.robot_settings import GripperSettings
from ros_rl.core.settings import GENERATED_OBJECTS, Settings
from ros_rl.robots.jaw_fit import warn_of_misfits, width_range_m
from ros_rl.robots.urdf.meshes import MAX_BYTES
from ros_rl.sim.blocks import UPRIGHT, Block, Material, bounding_radius_m, vertices_m
from ros_rl.sim.generated_objects import generate_object
from ros_rl.sim.object_files import MESH_SUFFIXES, MODEL_SUFFIXES, UNITS_M, read_object

MAX_FILES = 2000
_OTHER_MESH_SUFFIXES = (".step", ".stp", ".iges", ".igs", ".dae", ".glb", ".gltf", ".3mf", ".fbx")
_MAX_LISTED = 5

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ObjectSet:
    """Objects to draw from, with replacement. Each entry is an object at the origin, or the name of a generator."""

    entries: tuple[Block | str, ...]
    gripper: GripperSettings

    def draw(self, count: int, rng: np.random.Generator) -> list[Block]:
        """Return that many objects, at the origin."""
        entries = [self.entries[index] for index in rng.integers(len(self.entries), size=count)]
        return [
            generate_object(rng, self.gripper, each.partition(":")[2]) if isinstance(each, str) else each
            for each in entries
        ]


def read_object_set(settings: Settings) -> ObjectSet | None:
    """Return the objects that `sim.objects` names, or None if it is empty.

    Raises:
        RosRlError: A file is missing or unreadable, or an object is too large for the workspace.
    """
    names = [line.strip() for line in settings.sim.objects.splitlines() if line.strip()]
    paths = [path for name in names if name not in GENERATED_OBJECTS for path in _object_paths(expand_home(name))]
    if len(paths) > MAX_FILES:
        raise RosRlError(f"sim.objects names {len(paths)} files, and the limit is {MAX_FILES}. Name fewer.")
    entries: list[Block | str] = [name for name in names if name in GENERATED_OBJECTS]
    colors, workspace = list(COLORS.values()), settings.workspace
    room_m = max(workspace.shape) * workspace.resolution_m
    widths_m = {}
    for index, path in enumerate(paths):
        shape, mass_kg = read_object(path, UNITS_M[settings.sim.mesh_unit])
        if (length_m := 2 * bounding_radius_m(shape)) > room_m:
            raise RosRlError(
                f"'{path}' is {length_m:.3g} m across, and the workspace only {room_m:.3g} m. Leave it out, make the "
                "workspace larger, or give the file's unit with sim.mesh_unit."
            )
        entries.append(
            Block(
                shape, colors[index % len(colors)], np.zeros(3), UPRIGHT, mass_kg, material=Material(), from_file=True
            )
        )
        widths_m[f"'{path.name}'"] = width_range_m(np.vstack([vertices_m(piece) for piece in shape]))
    warn_of_misfits(settings.gripper, widths_m)
    return ObjectSet(tuple(entries), settings.gripper) if entries else None


def _object_paths(path: Path) -> list[Path]:
    """Return a file, or a folder's objects: its URDF and MJCF files, and the meshes that are not parts of those."""
    if not path.is_dir():
        return [path]
    files = _files_below(path, set())
    texts = {
        file: read_bytes(file, "object file", MAX_BYTES) for file in files if file.suffix.lower() in MODEL_SUFFIXES
    }
    models = [file for file, text in texts.items() if file.suffix.lower() != ".xml" or b"<mujoco" in text]
    meshes = [file for file in files if file.suffix.lower() in (*MESH_SUFFIXES, *_OTHER_MESH_SUFFIXES)]
    named = {name for model in models for name in re.findall(rb"""([^/\\"'>]+)["']""", texts[model])}
    loose = [file for file in meshes if os.fsencode(file.name) not in named]
    paths = models + [file for file in loose if file.suffix.lower() in MESH_SUFFIXES]
    if not paths:
        raise RosRlError(f"The folder '{path}' holds no STL, OBJ, PLY, URDF or MJCF file. Name one that does.")
    if skipped := [file.name for file in loose if file.suffix.lower() not in MESH_SUFFIXES]:
        listed = ", ".join(skipped[:_MAX_LISTED])
        log.warning("'%s' holds %d files in other formats, which are left out: %s", path, len(skipped), listed)
    return paths


def _files_below(folder: Path, visited: set[Path]) -> list[Path]:
    if folder.resolve() in visited:  # A link may lead back to a folder above it.
        return []
    visited.add(folder.resolve())
    children = sorted(child for child in folder.iterdir() if not child.name.startswith((".", "__MACOSX")))
    below = [file for child in children if child.is_dir() for file in _files_below(child, visited)]
    return [child for child in children if child.is_file()] + below
