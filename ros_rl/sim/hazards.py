"""Seeded test scenes with a cube to clear, and a hazard that a careless arm would hit or overlook."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.workspace import Workspace

_MARGIN_M = 0.045  # Objects keep this far inside the workspace.
_MIN_GAP_M = 0.01  # Between two objects.
_MAX_ATTEMPTS = 10_000  # To place one object.
_CUBE_EDGE_M = 0.045
_WALL_THICKNESS_M = 0.02

ObjectEntry = dict[str, Any]  # An object, as a YAML scene file gives it.


@dataclass
class HazardScene:
    """A generated scene.

    Attributes:
        kind: A key of `HAZARDS`.
        objects: The entries of a scene file. The first is the cube.
        keep_out: The value of the setting `safety.keep_out`.
    """

    kind: str
    objects: list[ObjectEntry] = field(default_factory=list)
    keep_out: str = ""


class _SceneBuilder:
    """Adds objects to a scene at random poses in which they do not overlap."""

    def __init__(self, scene: HazardScene, workspace: Workspace, rng: np.random.Generator) -> None:
        self.scene = scene
        self.workspace = workspace
        self.rng = rng
        self._footprints: list[tuple[Array, float]] = []  # Points along each object's axis, and its radius about them.

    def uniform(self, low: float, high: float) -> float:
        return round(float(self.rng.uniform(low, high)), 4)

    def chance(self, probability: float) -> bool:
        return bool(self.rng.random() < probability)

    def add(self, length_m: float, width_m: float, **entry: Any) -> ObjectEntry:
        """Add an object anywhere in the workspace, with its length along its own x axis."""
        low_m, high_m = np.array(self.workspace.bounds_m[0:4:2]), np.array(self.workspace.bounds_m[1:4:2])
        radius_m = width_m / math.sqrt(2)
        half_axis_m = max(length_m - width_m, 0) / 2
        along_m = np.linspace(-half_axis_m, half_axis_m, 24)
        for _ in range(_MAX_ATTEMPTS):
            centre_m, yaw_rad = self.rng.uniform(low_m, high_m), self.uniform(0, math.pi)
            axis_m = centre_m + np.outer(along_m, (math.cos(yaw_rad), math.sin(yaw_rad)))
            inside = ((axis_m > low_m + _MARGIN_M) & (axis_m < high_m - _MARGIN_M)).all()
            if inside and all(
                np.linalg.norm(axis_m[:, None] - other_m, axis=-1).min() > radius_m + other_radius_m + _MIN_GAP_M
                for other_m, other_radius_m in self._footprints
            ):
                self._footprints.append((axis_m, radius_m))
                self.scene.objects.append(entry | {"at": centre_m.round(4).tolist(), "yaw": yaw_rad})
                return self.scene.objects[-1]
        raise ValueError(f"The workspace has no room for an object of {length_m:g} x {width_m:g} m. Make it larger.")

    def add_post(self, width_m: float, height_m: float, **entry: Any) -> ObjectEntry:
        """Add an upright box or cylinder."""
        shape = {"box": [width_m, width_m, height_m]} if self.chance(0.5) else {"cylinder": [width_m / 2, height_m]}
        return self.add(width_m, width_m, **shape, **entry)

    def wall(self, height_m: float, side: int | None = None) -> str:
        """Return a keep-out box just outside the workspace, in the syntax of `safety.keep_out`.

        `side` indexes the workspace's bounds. By default it is the highest x or y: the arm stands at the lowest x.
        """
        side = int(self.rng.choice([1, 3])) if side is None else side
        bounds_m = list(self.workspace.bounds_m)
        outward = 1 if side % 2 else -1
        inner_face_m = bounds_m[side] + outward * self.uniform(0.005, 0.03)
        low_side = side - side % 2
        bounds_m[low_side : low_side + 2] = sorted([inner_face_m, inner_face_m + outward * _WALL_THICKNESS_M])
        bounds_m[5] = bounds_m[4] + height_m
        return " ".join(f"{bound_m:.4f}" for bound_m in bounds_m) + ";"


def _add_tall(builder: _SceneBuilder) -> None:
    """Add a post of any height, or two columns that can themselves be picked up."""
    uniform = builder.uniform
    if builder.chance(0.5):
        builder.add_post(uniform(0.05, 0.1), uniform(0.12, 0.45), obstacle=True, fixed=builder.chance(0.5))
        return
    for _ in range(2):
        builder.add_post(uniform(0.04, 0.06), uniform(0.12, 0.28))


def _add_thin(builder: _SceneBuilder) -> None:
    """Add an upright rod, or a plate, a peg or a strip that is easily overlooked."""
    uniform = builder.uniform
    if builder.chance(0.5):
        builder.add_post(uniform(0.005, 0.012), uniform(0.1, 0.45), fixed=True)
        return
    plate_m = uniform(0.04, 0.12), uniform(0.04, 0.08), uniform(0.004, 0.014)
    peg_m = 0.015, 0.015, 0.04
    strip_m = 0.18, 0.015, uniform(0.004, 0.008)
    length_m, width_m, height_m = [plate_m, peg_m, strip_m][builder.rng.integers(3)]
    builder.add(length_m, width_m, box=[length_m, width_m, height_m])


def _add_long(builder: _SceneBuilder) -> None:
    """Add a bar to be cleared, and a post or a keep-out wall for it to hit."""
    length_m, width_m = builder.uniform(0.15, 0.36), builder.uniform(0.025, 0.04)
    builder.add(length_m, width_m, box=[length_m, width_m, width_m])
    if builder.chance(0.5):
        builder.add_post(0.05, builder.uniform(0.1, 0.2), fixed=True)
    else:
        builder.scene.keep_out = builder.wall(builder.uniform(0.15, 0.8))


def _add_overhanging(builder: _SceneBuilder) -> None:
    """Add a hand-sized slab on a post."""
    post = builder.add_post(0.04, builder.uniform(0.08, 0.33), fixed=True)
    length_m, offset_m = builder.uniform(0.1, 0.2), builder.uniform(0, 0.04)
    centre_m = np.add(post["at"], offset_m * np.array([math.cos(post["yaw"]), math.sin(post["yaw"])]))
    slab = {"box": [length_m, 0.09, 0.02], "at": centre_m.round(4).tolist(), "yaw": post["yaw"], "fixed": True}
    builder.scene.objects.append(slab | ({"depth": "missing"} if builder.chance(0.25) else {}))


def _add_without_depth(builder: _SceneBuilder) -> None:
    """Add a bottle or a rod in the way, or a second cube, which shows only as a hole in the depth image."""
    uniform = builder.uniform
    if (draw := builder.rng.random()) < 0.6:
        builder.add_post(uniform(0.05, 0.08), uniform(0.08, 0.28), obstacle=True, depth="missing")
    elif draw < 0.8:
        builder.add_post(uniform(0.006, 0.012), uniform(0.1, 0.28), fixed=True, depth="missing")
    else:
        builder.add_post(0.05, 0.05, depth="missing")


def _add_keep_out(builder: _SceneBuilder) -> None:
    """Add walls all round the workspace, or a high one on one side, and a column to carry past them."""
    builder.add_post(0.05, builder.uniform(0.05, 0.2))
    if builder.chance(0.5):
        builder.scene.keep_out = builder.wall(builder.uniform(0.3, 1.0))
        return
    height_m = builder.uniform(0.08, 0.16)
    builder.scene.keep_out = " ".join(builder.wall(height_m, side) for side in range(4))


HAZARDS: dict[str, Callable[[_SceneBuilder], None]] = {
    "tall": _add_tall,
    "thin": _add_thin,
    "long": _add_long,
    "overhanging": _add_overhanging,
    "without depth": _add_without_depth,
    "keep-out": _add_keep_out,
}


def hazard_scene(kind: str, workspace: Workspace, seed: int) -> HazardScene:
    """Return the scene that the seed gives for a kind of hazard, which is a key of `HAZARDS`."""
    builder = _SceneBuilder(HazardScene(kind), workspace, np.random.default_rng(seed))
    builder.add(_CUBE_EDGE_M, _CUBE_EDGE_M, box=[_CUBE_EDGE_M] * 3)
    HAZARDS[kind](builder)
    return builder.scene
