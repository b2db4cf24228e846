"""Choosing the pose at which an object is put down, so that it stands in a relation to another."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from ros_rl.arrangement.planar import transform_points
from ros_rl.arrangement.planning import Placement
from ros_rl.arrangement.segmentation import Surface
from ros_rl.arrangement.templates import Template
from ros_rl.core.arrays import Array
from ros_rl.language.grounding import SIDE_OF_RELATION, SIDES, RefusalError, gap_m
from ros_rl.language.objects import SceneObject
from ros_rl.language.parser import ON_TABLE

_POINTS = 80  # Of an object's footprint, at which its clearance is checked.
_SPACING_M = 0.004  # Of the positions that are tried.
_TURNS_RAD = np.radians([0, 90, -90, 45, -45])  # From the object's sides being parallel to the reference's.
_GAP_M = 0.009  # Between an object and the one that it is put beside,
_MAX_GAP_M = 0.035  # and the most that still counts as beside it.
_CLEARANCE_M = 0.005
_ROOM_M = 0.04  # Further room around an object is of no use.
_MAX_SIDE_ANGLE_RAD = math.radians(25)
_ROW_GAP_M = 0.025  # A reference with a neighbour this near is the end of a row.
_ROW_LENGTHS_M = np.arange(0.06, 0.2, 0.02)


class PlaceFinder:
    """Finds places in one heightmap for one object.

    Args:
        surface: The table as it is now.
        template: The object, in this heightmap or in the one from before it was grasped.
        others: The other objects in this heightmap.
        fingers_m: (n, 2), points that the open fingers cover, in the template's frame. Before the grasp, none.
        facing_rad: The direction in which the speaker faces, from the workspace's +x axis.
    """

    def __init__(
        self, surface: Surface, template: Template, others: Sequence[SceneObject], fingers_m: Array, facing_rad: float
    ) -> None:
        self._surface = surface
        self._template = template
        self._fingers_m = fingers_m
        self._facing = np.exp(1j * facing_rad)
        own = surface.grown(template.mask, 0.004) & (template.surface is surface)
        self._others = others
        self._height_m = surface.height_m * ~own
        for each in (other.template for other in others if not other.is_hollow):  # A round object's far side is unseen.
            self._height_m[each.hidden & surface.grown(each.mask, 0.3 * each.top_m)] = 0.7 * each.top_m
        self._room_m = self._distance_m(np.pad(self._height_m[1:-1, 1:-1] > 0, 1, constant_values=True))
        outline_m = template.surface.points_m(template.mask & ~template.surface.grown(template.mask, -0.002))
        self._points_m = np.vstack(
            [each[:: len(each) // (_POINTS // 2) + 1] for each in (outline_m - template.pose[:2], template.points_m)]
        )

    def find(self, relation: str, reference: SceneObject | None) -> Placement:
        """Return the best place. Raise `RefusalError` if there is none."""
        if relation == ON_TABLE or not reference:
            return self._on_table()
        if relation == "in" or (relation in ("on", "to") and reference.is_hollow):
            return self._inside(reference)
        if relation == "on":
            return self._on_top(reference)
        return self._beside(relation, reference)

    def _on_top(self, reference: SceneObject) -> Placement:
        support = reference.template
        if not reference.has_flat_top:
            raise RefusalError("no room", "Nothing can stand on it, since its top is not flat.")
        if (self._height_m[reference.hull] > support.top_m + 0.01).mean() > 0.15:
            raise RefusalError("no room", "Something lies on it already. Name that, or move it first.")
        turn_rad = support.rectangle.pose[2] - self._template.rectangle.pose[2]
        is_long = (
            min(each.rectangle.length_m / (each.rectangle.width_m + 0.002) for each in (support, self._template)) > 1.3
        )
        turn_rad = math.remainder(turn_rad, math.pi if is_long else math.pi / 2)
        poses = np.array([(*reference.xy_m, turn_rad + turn) for turn in _TURNS_RAD])
        higher = (self._height_m > support.top_m + 0.006).astype(np.float32)
        blocked = self._surface.sample(higher, transform_points(poses, np.vstack([self._points_m, self._fingers_m])))
        return Placement(self._template, poses[blocked.sum(axis=1).argmin()], support.top_m)

    def _inside(self, reference: SceneObject) -> Placement:
        if not reference.is_hollow:
            raise RefusalError("no room", "Nothing can be put into it, since it is not hollow.")
        inner = self._surface.grown(reference.hull, -0.012)
        poses = self._poses(inner, np.radians(np.arange(-90, 90, 22.5)))
        points_m = transform_points(poses, self._points_m)
        poses = (
            poses[self._surface.sample(reference.hull.astype(np.float32), points_m).mean(axis=1) > 0.9]
            if len(poses)
            else poses
        )
        if not len(poses):
            raise RefusalError("no room", "It does not fit in there.")
        highest_m = cv2.dilate(self._height_m, np.ones((3, 3), np.uint8))
        under_m = self._surface.sample(highest_m, transform_points(poses, self._points_m)).max(axis=1)
        under_all_m = self._surface.sample(
            highest_m, transform_points(poses, np.vstack([self._points_m, self._fingers_m]))
        )
        # A place off the centre leaves room for the next object.
        off_centre_m = np.linalg.norm(poses[:, :2] - self._surface.points_m(reference.hull).mean(axis=0), axis=1)
        costs = 2 * under_m + under_all_m.max(axis=1) + under_all_m.mean(axis=1) + 0.002 * np.abs(poses[:, 2])
        best = (costs + 0.1 * np.abs(off_centre_m - reference.template.rectangle.width_m / 7)).argmin()
        return Placement(self._template, poses[best], float(under_m[best]))

    def _beside(self, relation: str, reference: SceneObject) -> Placement:
        surface, template = self._surface, self._template
        apart_m = self._distance_m(reference.hull)
        reach_m = np.linalg.norm(self._points_m, axis=1).max() + _MAX_GAP_M
        centre_m = surface.points_m(reference.hull).mean(axis=0)
        bearings = np.exp(1j * np.angle((surface.workspace.centres_m() - centre_m) @ (1, 1j)))
        side = SIDE_OF_RELATION.get(relation)
        off_side_rad = np.abs(np.angle(bearings / (SIDES[side] * self._facing))) if side else np.zeros(bearings.shape)
        parallel_rad = math.remainder(reference.template.rectangle.pose[2] - template.rectangle.pose[2], math.pi / 2)
        region = (apart_m > 0) & (apart_m < reach_m) & (off_side_rad < _MAX_SIDE_ANGLE_RAD)
        # A side that faces the reference keeps a row tight, even if the row is askew to the reference's sides.
        facing = self._poses(region, _TURNS_RAD[:3])
        askew_rad = np.angle((facing[:, :2] - centre_m) @ (1, 1j)) - template.rectangle.pose[2]
        facing[:, 2] += (askew_rad + math.pi / 4) % (math.pi / 2) - math.pi / 4
        poses = np.vstack(
            [self._with_room(each) for each in (self._poses(region, parallel_rad + _TURNS_RAD[:3]), facing)]
        )
        gaps_m = (
            surface.sample(apart_m, transform_points(poses, self._points_m)).min(axis=1) if len(poses) else np.zeros(0)
        )
        if not (gaps_m < _MAX_GAP_M).any():
            raise RefusalError("no room", "There is no room there. Clear some space, or name another place.")
        offsets_m = (poses[:, :2] - centre_m) @ (1, 1j)
        costs = np.abs(gaps_m - _GAP_M) + 0.3 * np.abs(offsets_m) + 0.002 * np.abs(poses[:, 2]) + (gaps_m >= _MAX_GAP_M)
        if side:
            costs += 0.06 * np.abs(np.angle(offsets_m / (SIDES[side] * self._facing)))
        else:
            costs += self._row_costs(offsets_m / np.abs(offsets_m), reference)
        return Placement(template, poses[costs.argmin()], 0.0)

    def _row_costs(self, directions: Array, reference: SceneObject) -> Array:
        """Favour the side that continues a row, or else the side with the most room for one."""
        others = (each for each in self._others if each is not reference)
        neighbour = min(others, key=lambda each: gap_m(each, reference), default=None)
        if neighbour and gap_m(neighbour, reference) < _ROW_GAP_M:
            return np.asarray(
                0.1 * np.minimum(np.abs(np.angle(directions / complex(*(reference.xy_m - neighbour.xy_m)))), 0.5)
            )
        beyond_m = complex(*reference.xy_m) + np.outer(directions, _ROW_LENGTHS_M)
        room_m = self._surface.sample(self._room_m, np.dstack([beyond_m.real, beyond_m.imag]))
        free = np.minimum.accumulate(room_m, axis=1) > self._template.rectangle.width_m / 2 + _CLEARANCE_M
        return np.asarray(0.03 * (1 - free.mean(axis=1)))

    def _on_table(self) -> Placement:
        poses = self._with_room(self._poses(self._room_m > _CLEARANCE_M, _TURNS_RAD[:2], 3 * _SPACING_M))
        if not len(poses):
            raise RefusalError("no room", "There is no room on the table. Clear some space.")
        room_m = self._surface.sample(self._room_m, transform_points(poses, self._points_m)).min(axis=1)
        moved_m = np.linalg.norm(poses[:, :2] - self._template.pose[:2], axis=1)
        # It may have lain on another object, which this heightmap does not show.
        unknown = (moved_m < self._template.rectangle.length_m + _ROOM_M) & (self._template.surface is self._surface)
        costs = 0.05 * moved_m - np.minimum(room_m, _ROOM_M) + 0.002 * np.abs(poses[:, 2]) + unknown
        return Placement(self._template, poses[costs.argmin()], 0.0)

    def _poses(self, region: Array, yaws_rad: Array, spacing_m: float = _SPACING_M) -> Array:
        """Return poses (n, 3) on a lattice over a mask, at each yaw."""
        stride = max(self._surface.workspace.to_pixels(spacing_m), 1)
        stride *= math.ceil(
            math.sqrt(max(region.sum(), 1) * len(yaws_rad) / stride**2 / 15_000)
        )  # Half OpenCV's limit.
        xy_m = self._surface.workspace.centres_m()[::stride, ::stride][region[::stride, ::stride]]
        return np.column_stack([np.repeat(xy_m, len(yaws_rad), axis=0), np.tile(yaws_rad, len(xy_m))])

    def _with_room(self, poses: Array) -> Array:
        if not len(poses):
            return poses
        room_m = self._surface.sample(
            self._room_m, transform_points(poses, np.vstack([self._points_m, self._fingers_m]))
        )
        return np.asarray(poses[room_m.min(axis=1) > _CLEARANCE_M])

    def _distance_m(self, mask: Array) -> Array:
        distances_px = cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, 5)
        return np.asarray(distances_px * np.float32(self._surface.workspace.resolution_m))
