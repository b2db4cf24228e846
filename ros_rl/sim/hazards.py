"""Seeded scenes with a cube to be cleared and something that a careless arm would hit or overlook."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.workspace import Workspace

_EDGE_M = 0.045  # objects keep this far inside the workspace
_GAP_M = 0.01  # between two objects, at least

Entry = dict[str, Any]  # an object, as a scene file gives it


@dataclass
class HazardScene:
    """The first object is the cube."""

    kind: str
    objects: list[Entry] = field(default_factory=list)
    keep_out: str = ""  # as the setting `safety.keep_out` has it


class _Table:
    """Draws places at which objects do not overlap."""

    def __init__(self, scene: HazardScene, workspace: Workspace, rng: np.random.Generator) -> None:
        self.scene, self.workspace, self.rng = scene, workspace, rng
        self._taken: list[tuple[Array, float]] = []  # points along each object, with its half width

    def between(self, low: float, high: float) -> float:
        return round(float(self.rng.uniform(low, high)), 4)

    def chance(self, probability: float) -> bool:
        return bool(self.rng.random() < probability)

    def add(self, length_m: float, width_m: float, **entry: Any) -> Entry:
        """Anywhere in the workspace, with its length along its own x."""
        low_m, high_m = np.array(self.workspace.bounds_m[0:4:2]), np.array(self.workspace.bounds_m[1:4:2])
        radius_m, half_m = width_m / math.sqrt(2), max(length_m - width_m, 0) / 2
        for _ in range(10_000):
            at_m, yaw_rad = self.rng.uniform(low_m, high_m), self.between(0, math.pi)
            axis_m = at_m + np.outer(np.linspace(-half_m, half_m, 24), (math.cos(yaw_rad), math.sin(yaw_rad)))
            inside = ((axis_m > low_m + _EDGE_M) & (axis_m < high_m - _EDGE_M)).all()
            if inside and all(
                np.linalg.norm(axis_m[:, None] - other_m, axis=-1).min() > radius_m + other_radius_m + _GAP_M
                for other_m, other_radius_m in self._taken
            ):
                self._taken.append((axis_m, radius_m))
                self.scene.objects.append(entry | {"at": at_m.round(4).tolist(), "yaw": yaw_rad})
                return self.scene.objects[-1]
        raise ValueError("The workspace has no room for this hazard scene.")

    def post(self, width_m: float, height_m: float, **entry: Any) -> Entry:
        shape = {"box": [width_m, width_m, height_m]} if self.chance(0.5) else {"cylinder": [width_m / 2, height_m]}
        return self.add(width_m, width_m, **shape, **entry)


def _tall(table: _Table) -> None:
    """A post of any height, or columns that can themselves be picked up."""
    if table.chance(0.5):
        table.post(table.between(0.05, 0.1), table.between(0.12, 0.45), obstacle=True, fixed=table.chance(0.5))
        return
    for _ in range(2):
        table.post(table.between(0.04, 0.06), table.between(0.12, 0.28))


def _thin(table: _Table) -> None:
    """A rod that stands up, or a plate, a peg or a strip that is easily overlooked."""
    if table.chance(0.5):
        table.post(table.between(0.005, 0.012), table.between(0.1, 0.45), fixed=True)
        return
    length_m, width_m, height_m = [
        (table.between(0.04, 0.12), table.between(0.04, 0.08), table.between(0.004, 0.014)),
        (0.015, 0.015, 0.04),
        (0.18, 0.015, table.between(0.004, 0.008)),
    ][table.rng.integers(3)]
    table.add(length_m, width_m, box=[length_m, width_m, height_m])


def _long(table: _Table) -> None:
    """A bar to be cleared, with a post or a keep-out wall for it to hit."""
    length_m, width_m = table.between(0.15, 0.36), table.between(0.025, 0.04)
    table.add(length_m, width_m, box=[length_m, width_m, width_m])
    if table.chance(0.5):
        table.post(0.05, table.between(0.1, 0.2), fixed=True)
    else:
        table.scene.keep_out = _wall(table, table.between(0.15, 0.8))


def _overhanging(table: _Table) -> None:
    """A hand-sized slab on a post."""
    post = table.post(0.04, table.between(0.08, 0.33), fixed=True)
    length_m, shift_m = table.between(0.1, 0.2), table.between(0, 0.04)
    at_m = np.add(post["at"], shift_m * np.array([math.cos(post["yaw"]), math.sin(post["yaw"])])).round(4).tolist()
    slab = {"box": [length_m, 0.09, 0.02], "at": at_m, "yaw": post["yaw"], "fixed": True}
    table.scene.objects.append(slab | ({"depth": "missing"} if table.chance(0.25) else {}))


def _without_depth(table: _Table) -> None:
    """A bottle or a rod in the way, or a second cube that only its hole gives away."""
    if (draw := table.rng.random()) < 0.6:
        table.post(table.between(0.05, 0.08), table.between(0.08, 0.28), obstacle=True, depth="missing")
    elif draw < 0.8:
        table.post(table.between(0.006, 0.012), table.between(0.1, 0.28), fixed=True, depth="missing")
    else:
        table.post(0.05, 0.05, depth="missing")


def _keep_out(table: _Table) -> None:
    """Walls all round the workspace, or a high one on one side, and a column to carry past them."""
    table.post(0.05, table.between(0.05, 0.2))
    if table.chance(0.5):
        table.scene.keep_out = _wall(table, table.between(0.3, 1.0))
        return
    height_m = table.between(0.08, 0.16)
    table.scene.keep_out = " ".join(_wall(table, height_m, side) for side in range(4))


def _wall(table: _Table, height_m: float, side: int | None = None) -> str:
    """Beside the workspace: at its highest x or y unless a side is given, since the arm stands at the lowest x."""
    side = int(table.rng.choice([1, 3])) if side is None else side
    bounds_m, outward = list(table.workspace.bounds_m), 1 if side % 2 else -1
    near_m = bounds_m[side] + outward * table.between(0.005, 0.03)
    bounds_m[side - side % 2 : side - side % 2 + 2] = sorted([near_m, near_m + outward * 0.02])
    bounds_m[5] = bounds_m[4] + height_m
    return " ".join(f"{each:.4f}" for each in bounds_m) + ";"


HAZARDS: dict[str, Callable[[_Table], None]] = {
    "tall": _tall,
    "thin": _thin,
    "long": _long,
    "overhanging": _overhanging,
    "without depth": _without_depth,
    "keep-out": _keep_out,
}


def hazard_scene(kind: str, workspace: Workspace, seed: int) -> HazardScene:
    table = _Table(HazardScene(kind), workspace, np.random.default_rng(seed))
    table.add(0.045, 0.045, box=[0.045] * 3)
    HAZARDS[kind](table)
    return table.scene
