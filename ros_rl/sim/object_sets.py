"""The objects from which `clear` draws its heaps: the user's files, or the built-in generator."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ros_rl.core.colors import COLORS
from ros_rl.core.errors import RosRlError
from ros_rl.core.files import expand_home
from ros_rl.core.robot_settings import GripperSettings
from ros_rl.core.settings import GENERATED_OBJECTS, Settings
from ros_rl.sim.blocks import UPRIGHT, Block, Material, bounding_radius_m
from ros_rl.sim.generated_objects import generate_object
from ros_rl.sim.object_files import MODEL_SUFFIXES, OBJECT_SUFFIXES, UNITS_M, read_object

MAX_FILES = 2000


@dataclass(frozen=True)
class ObjectSet:
    """Objects to draw from, with replacement. Each entry is an object at the origin, or the name of a generator."""

    entries: tuple[Block | str, ...]
    gripper: GripperSettings

    def draw(self, count: int, rng: np.random.Generator) -> list[Block]:
        """Return that many objects, at the origin."""
        entries = [self.entries[index] for index in rng.integers(len(self.entries), size=count)]
        return [
            generate_object(rng, self.gripper, each.endswith("thin")) if isinstance(each, str) else each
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
    room_m = min(workspace.shape) * workspace.resolution_m
    for index, path in enumerate(paths):
        shape, mass_kg = read_object(path, UNITS_M[settings.sim.mesh_unit])
        if (length_m := 2 * bounding_radius_m(shape)) > room_m:
            raise RosRlError(
                f"'{path}' is {length_m:.3g} m across, and the workspace only {room_m:.3g} m. Leave it out, make the "
                "workspace larger, or give the file's unit with sim.mesh_unit."
            )
        entries.append(Block(shape, colors[index % len(colors)], np.zeros(3), UPRIGHT, mass_kg, material=Material()))
    return ObjectSet(tuple(entries), settings.gripper) if entries else None


def _object_paths(path: Path) -> list[Path]:
    """Return a file, or a folder's objects. The meshes beside or below a URDF or MJCF file are taken for its parts."""
    if not path.is_dir():
        return [path]
    if not (paths := _search(path)):
        raise RosRlError(f"The folder '{path}' holds no STL, OBJ, PLY, URDF or MJCF file. Name one that does.")
    return paths


def _search(folder: Path) -> list[Path]:
    children = sorted(child for child in folder.iterdir() if not child.name.startswith((".", "__MACOSX")))
    files = [child for child in children if child.suffix.lower() in OBJECT_SUFFIXES and child.name != "package.xml"]
    below = [path for child in children if child.is_dir() and not child.is_symlink() for path in _search(child)]
    models = [path for path in files + below if path.suffix.lower() in MODEL_SUFFIXES]
    return models or files + below
