"""Reads the goal of `arrange`, and finds the parts by which progress towards it is measured."""

from functools import lru_cache

import cv2
import numpy as np

from ros_rl.arrangement.segmentation import HEIGHT_TOLERANCE_M, Surface, components, disc, surface_of
from ros_rl.arrangement.templates import Template
from ros_rl.core.errors import RosRlError
from ros_rl.core.files import expand_home
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.settings import Settings
from ros_rl.store.heightmap_file import read_heightmap

MAX_OBJECTS = 24  # Of the separate objects or structures in a goal.
_MIN_FACE_M2 = 0.00015  # A smaller face cannot be located.
_MIN_FLAT_FRACTION = 0.6  # A structure with less of its area in flat faces is one irregular object.


def read_goal(settings: Settings) -> Heightmap | None:
    """Return the heightmap in the file `task.goal`; None if that is not set, or if the simulator renders the goal.

    Raises:
        RosRlError: The file cannot be read, is of another workspace, or shows no object or too many.
    """
    if not settings.task.goal or settings.task.goal_is_simulated:
        return None
    if (path := expand_home(settings.task.goal)).is_dir():
        raise RosRlError(f"The goal '{path}' is a folder. Take its last frame with `ros-rl goal --from` first.")
    goal = read_heightmap(path)
    check_goal(goal, settings, f"The goal '{path}'")
    return goal


def check_goal(goal: Heightmap, settings: Settings, name: str) -> None:
    """Raise RosRlError unless a heightmap can be a goal in this workspace. Messages begin with `name`."""
    own, other = settings.workspace, goal.workspace
    if own.shape != other.shape or not np.allclose(own.bounds_m[:5], other.bounds_m[:5], atol=1e-4):
        raise RosRlError(
            f"{name} is of the workspace {other.bounds_m} at {other.resolution_m:g} m, but this one is "
            f"{own.bounds_m} at {own.resolution_m:g} m. Capture it again with `ros-rl goal`, or use its settings."
        )
    surface = surface_of(goal, settings.task.goal_color)
    if not (count := len(components(surface, surface.raised))):
        raise RosRlError(f"{name} shows an empty table. Arrange the objects, and then capture it.")
    if count > MAX_OBJECTS:
        raise RosRlError(f"{name} shows {count} separate objects, and the limit is {MAX_OBJECTS}. Use fewer.")


@lru_cache(maxsize=4)
def parts_of(surface: Surface) -> list[Template]:
    """Return a surface's structures. One that has several flat faces is divided into those."""
    parts = []
    for whole in components(surface, surface.raised):
        faces = [face for face in surface.faces if (face & whole).any()]
        smooth = cv2.morphologyEx(surface.height_m, cv2.MORPH_GRADIENT, disc(1)) < HEIGHT_TOLERANCE_M
        wide = [face for face in faces if surface.without_thin_parts(face & smooth, 0.01).any()]
        covered = sum(map(np.count_nonzero, wide)) / np.count_nonzero(whole)
        if len(wide) < 2 or covered < _MIN_FLAT_FRACTION:
            parts.append(Template(surface, whole))
            continue
        count = len(parts)
        others = components(surface, surface.without_thin_parts(whole & ~np.any(wide, axis=0), 0.012))
        for face in wide + others:  # Only its upper part is compared, in which its lower neighbours do not show.
            low_m, beside = (
                np.quantile(surface.height_m[face], 0.2),
                surface.grown(face, 0.008) & ~surface.grown(face, 0.004),
            )
            lower_m = surface.height_m[beside & (surface.height_m < low_m - HEIGHT_TOLERANCE_M)]
            base_m = float(np.quantile(lower_m, 0.8)) if len(lower_m) else 0.0
            above = face & (surface.height_m > base_m + HEIGHT_TOLERANCE_M / 2)
            if surface.area_m2(surface.without_thin_parts(above, 0.008)) > _MIN_FACE_M2:
                parts.append(Template(surface, above, base_m))
        parts += [Template(surface, whole)] * (len(parts) == count)
    return parts
