"""Reading scene files: our YAML format, whose objects are placed exactly as written, and VPG's text files."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import linprog
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from ros_rl.core.arrays import Array
from ros_rl.core.colors import COLORS
from ros_rl.core.errors import RosRlError, unknown_name_error
from ros_rl.core.files import expand_home, parse_yaml, read_text
from ros_rl.core.heightmap import MIN_OBJECT_HEIGHT_M
from ros_rl.core.workspace import Workspace
from ros_rl.sim.blocks import Block, Material, Piece, Shape, box, vertices_m
from ros_rl.sim.model import TABLE_MARGIN_M
from ros_rl.sim.object_files import MAX_SIZE_M, MIN_SIZE_M, read_object
from ros_rl.sim.vpg_scenes import MAX_OBJECTS, read_vpg_scene

Rgb = tuple[float, float, float]
_PALETTE = tuple(COLORS.values())
_FORMAT_VERSION = "1"
_YAML_SUFFIXES = (".yaml", ".yml")
_SHAPE_KEYS = ("box", "cylinder", "mesh")
_KEYS = (*_SHAPE_KEYS, "at", "yaw", "obstacle", "fixed", "depth", "color")
_MAX_OVERLAP_M = 0.0005  # Objects that overlap by less than this, seen from above, stand side by side.
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


@dataclass(frozen=True)
class SceneFile:
    """The contents of a scene file.

    Attributes:
        blocks: Its objects.
        exact: Whether they are placed as written. VPG's scenes get a random offset and yaw instead.
    """

    blocks: list[Block]
    exact: bool


def read_scenes(paths: str, workspace: Workspace) -> list[SceneFile]:
    """Read the scene files that the setting `sim.scenes` names. The suffix decides between the two formats."""
    return [
        SceneFile(read_yaml_scene(path, workspace), exact=True)
        if path.suffix.lower() in _YAML_SUFFIXES
        else SceneFile(read_vpg_scene(path), exact=False)
        for path in _scene_paths(paths)
    ]


def _scene_paths(paths: str) -> list[Path]:
    """Return the files named, one path to a line. A folder stands for its .yaml, .yml and .txt files."""
    files = []
    for path in (Path(line).expanduser() for line in paths.splitlines() if line.strip()):
        found = [path]
        if path.is_dir():
            found = sorted(each for each in path.glob("[!.]*") if each.suffix.lower() in (*_YAML_SUFFIXES, ".txt"))
        if not found:
            raise RosRlError(f"The folder '{path}' holds no scene file. Their names end in .yaml, .yml or .txt.")
        files += found
    return files


def read_yaml_scene(path: Path, workspace: Workspace, palette: Sequence[Rgb] = _PALETTE) -> list[Block]:
    """Return the objects of a YAML scene file, in the base frame. Raise `RosRlError` for any mistake in it.

    Objects that name no colour get those of `palette` in turn.
    """
    source = f"The scene file '{path}'"
    content = parse_yaml(read_text(path, "scene file"), source)
    if not isinstance(content, dict) or not isinstance(content.get("objects"), list):
        raise RosRlError(f"{source} has no list under 'objects'. Write one entry there for each object.")
    for key in content.keys() - {"version", "objects"}:
        raise RosRlError(f"{source}: {unknown_name_error('key', key, ('version', 'objects'))}")
    if str(content.get("version", _FORMAT_VERSION)).removesuffix(".0") != _FORMAT_VERSION:
        raise RosRlError(f"{source} is not of format version {_FORMAT_VERSION}. Upgrade ros_rl to read it.")
    if not 1 <= len(content["objects"]) <= MAX_OBJECTS:
        raise RosRlError(f"{source} has {len(content['objects'])} objects. Give it 1 to {MAX_OBJECTS}.")
    return place_objects(content["objects"], workspace, path, palette)


def place_objects(
    entries: Sequence[Any], workspace: Workspace, path: Path, palette: Sequence[Rgb] = _PALETTE
) -> list[Block]:
    """Return the objects of a scene file's entries, each resting on the table or on the earlier ones below it.

    `path` is the file's: errors name it, and mesh paths are relative to its folder.
    """
    blocks: list[Block] = []
    for number, (entry, rgb) in enumerate(zip(entries, itertools.cycle(palette)), 1):
        try:
            block = _parse_block(entry, rgb, workspace, path.parent)
        except RosRlError as error:
            raise RosRlError(f"Object {number} of the scene file '{path}': {error}") from None
        rise_m = max(
            [workspace.z_min_m - block.corners_m[:, 2].min(), *(_rise_to_clear_m(block, below) for below in blocks)]
        )
        blocks.append(replace(block, position_m=block.position_m + np.array([0, 0, rise_m])))
    return blocks


def _parse_block(entry: Any, rgb: Rgb, workspace: Workspace, folder: Path) -> Block:
    if not isinstance(entry, dict):
        raise RosRlError("It is not a mapping. Write it like {box: [0.05, 0.05, 0.05], at: [0.5, 0.1]}.")
    for key in entry.keys() - set(_KEYS):
        raise unknown_name_error("key", key, _KEYS)
    if sum(key in entry for key in _SHAPE_KEYS) != 1:
        raise RosRlError("It needs exactly one of box, cylinder and mesh.")
    if entry.get("depth", "missing") != "missing":
        raise RosRlError(f"depth is '{entry['depth']}'. Write 'depth: missing', or leave it out.")
    if "color" in entry:
        if (name := str(entry["color"]).lower()) not in COLORS:
            raise unknown_name_error("color", entry["color"], COLORS)
        rgb = COLORS[name]
    x_m, y_m = _parse_numbers(entry.get("at"), 2, "at", "[x, y] in metres")
    (yaw_rad,) = _parse_numbers([entry.get("yaw", 0)], 1, "yaw", "a number of radians")
    if abs(yaw_rad) > math.tau + 0.01:
        raise RosRlError(f"yaw is {yaw_rad:g}, which is over a whole turn. Give it in radians, not degrees.")
    fixed = _parse_flag(entry, "fixed")
    obstacle = fixed or _parse_flag(entry, "obstacle")
    if fixed:
        allowed_outside_m = MAX_SIZE_M
    elif obstacle:
        allowed_outside_m = TABLE_MARGIN_M
    else:
        allowed_outside_m = 0.0
    if workspace.margin_m(x_m, y_m) < -allowed_outside_m:
        raise RosRlError(
            f"({x_m:g}, {y_m:g}) is outside the workspace, which has x from {workspace.x_min_m:g} to "
            f"{workspace.x_max_m:g} m and y from {workspace.y_min_m:g} to {workspace.y_max_m:g} m. Move it inside, or "
            "make it 'fixed: true'."
        )
    shape, mass_kg = _parse_shape(entry, folder)
    rotation, position_m = Rotation.from_euler("z", yaw_rad), np.array([x_m, y_m, 0.0])
    block = Block(
        shape,
        rgb,
        position_m,
        rotation,
        mass_kg,
        obstacle,
        fixed,
        gives_depth="depth" not in entry,
        from_file="mesh" in entry,
    )
    # With a toy block's soft contacts, the fingers would pass through a thin part.
    is_thin = np.ptp(block.corners_m, axis=0).min() < MIN_OBJECT_HEIGHT_M
    return replace(block, material=Material()) if not fixed and (is_thin or "mesh" in entry) else block


def _parse_shape(entry: dict[str, Any], folder: Path) -> tuple[Shape, float]:
    """Return the entry's shape, and its mass or 0 where that follows from its volume."""
    if "mesh" in entry:
        if not isinstance(entry["mesh"], str):
            raise RosRlError(f"mesh is {entry['mesh']!r:.60}, which is not a path. Name an STL, OBJ, PLY or URDF file.")
        return read_object(folder / expand_home(entry["mesh"]))
    key, count, form = ("box", 3, "[x, y, z]") if "box" in entry else ("cylinder", 2, "[radius, height]")
    sizes_m = _parse_numbers(entry[key], count, key, f"{form} in metres")
    if not all(MIN_SIZE_M <= size_m <= MAX_SIZE_M for size_m in sizes_m):
        raise RosRlError(f"{key} is {sizes_m}. Give each size in metres, from {MIN_SIZE_M} to {MAX_SIZE_M}.")
    shape = box(*sizes_m) if key == "box" else (Piece("cylinder", np.array(sizes_m) * (1, 0.5)),)
    return shape, 0.0


def _parse_numbers(given: Any, count: int, key: str, form: str) -> list[float]:
    try:
        numbers = [float(each) for each in given] if isinstance(given, list) else []
    except (TypeError, ValueError):
        numbers = []
    if len(numbers) != count or not all(map(math.isfinite, numbers)):
        raise RosRlError(f"{key} must be {form}, with a point as the decimal mark.")
    return numbers


def _parse_flag(entry: dict[str, Any], key: str) -> bool:
    if (value := _BOOLEANS.get(str(entry.get(key, False)).lower())) is None:
        raise RosRlError(f"{key} is '{entry[key]}', but must be true or false.")
    return value


def _rise_to_clear_m(block: Block, below: Block) -> float:
    """Return how far the block must rise to lie just on top of another, or -inf if it is not over that one."""
    rise_m = -math.inf
    for upper_m, lower_m in itertools.product(_piece_vertices_m(block), _piece_vertices_m(below)):
        if ((upper_m.min(axis=0) < lower_m.max(axis=0)) & (lower_m.min(axis=0) < upper_m.max(axis=0)))[:2].all():
            # A linear program over (x, y, upper z, lower z), with both points inside their convex pieces: maximise
            # how far the lower piece's z exceeds the upper piece's.
            upper, lower = ConvexHull(upper_m).equations, ConvexHull(lower_m).equations
            rows = np.vstack([np.insert(upper[:, :3], 3, 0, axis=1), np.insert(lower[:, :3], 2, 0, axis=1)])
            inset_m = np.append(_MAX_OVERLAP_M * np.linalg.norm(upper[:, :2], axis=1), np.zeros(len(lower)))
            limits_m = -np.append(upper[:, 3], lower[:, 3]) - inset_m
            solution = linprog([0, 0, 1, -1], rows, limits_m, bounds=(None, None))
            if solution.success:
                rise_m = max(rise_m, -solution.fun)
    return rise_m


def _piece_vertices_m(block: Block) -> list[Array]:
    return [block.rotation.apply(vertices_m(piece)) + block.position_m for piece in block.shape]
