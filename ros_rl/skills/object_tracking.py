"""Tracking the planar pose of an unknown object through coarse heightmaps, while the gripper hides parts of it."""

import math

import cv2
import numpy as np

from ros_rl.arrangement.objects import mask_of_others
from ros_rl.arrangement.planar import transform_points
from ros_rl.arrangement.templates import Template
from ros_rl.core.arrays import Array
from ros_rl.core.heightmap import Heightmap
from ros_rl.perception.coarse_heightmap import COARSE_PIXEL_M

_YAWS_RAD = np.radians(np.arange(-180, 180, 7.5))
_FREE_M = 0.002  # Above the table's level. A lower pixel is bare table,
_RAISED_M = 0.006  # and a higher one is an object.
_OTHERS_MARGIN_M = 0.006
_MIN_PIXELS = 4.0  # A lower or smaller object cannot be told from the noise, and is taken to stay where it was.
_MOVE_EVIDENCE = 0.2  # The fraction of the object's pixels, beyond `_MIN_PIXELS`, that must speak for another pose.
_TURN_PENALTY_PER_RAD = 0.04  # As such a fraction. Of poses that match equally well, the least turned one is taken.
_MEMORY = 0.6  # The weight of a pixel's earlier evidence, when it is seen again.


class ObjectTracker:
    """Matches an object's footprint, at every position and yaw, with what the other objects do not explain.

    A pixel under the footprint counts for a pose if it is raised, and against it if it shows the bare table. A hidden
    pixel counts for nothing. The evidence of several frames is combined, until the object moves again.

    Attributes:
        pose: The (x, y, yaw) of the template's frame.
        moves: How many times the object has been seen to move.
        support: The net fraction of the footprint that has been seen at this pose. It is low while that is hidden.
    """

    def __init__(self, template: Template) -> None:
        self.pose = template.pose
        self.moves = 0
        self.support = 1.0
        surface = template.surface
        self._others = surface.grown(mask_of_others(template), _OTHERS_MARGIN_M).astype(np.float32)
        points_m = template.points_m[template.height_m[template.mask] > _RAISED_M]
        radius_px = math.ceil(np.linalg.norm(template.points_m, axis=1).max() / COARSE_PIXEL_M)
        edges_m = (np.arange(-radius_px, radius_px + 2) - 0.5) * COARSE_PIXEL_M
        pixel_fraction = (surface.workspace.resolution_m / COARSE_PIXEL_M) ** 2
        turned_m = transform_points(np.outer(_YAWS_RAD, (0, 0, 1)), points_m)
        self._footprints = [
            (pixel_fraction * np.histogram2d(each[:, 1], each[:, 0], [edges_m] * 2)[0]).astype(np.float32)
            for each in turned_m
        ]
        self._pixels = pixel_fraction * len(points_m)
        self._evidence: Array = np.zeros(0)

    def update(self, heightmap: Heightmap, ignored: Array) -> None:
        """Add a coarse heightmap. `ignored` masks the pixels that may show the fingers."""
        if self._pixels < _MIN_PIXELS:
            return
        height_m = heightmap.height_m - np.nanmedian(heightmap.height_m)
        others = cv2.resize(self._others, height_m.shape[::-1], interpolation=cv2.INTER_AREA) > 0.25
        seen = np.isfinite(height_m) & ~ignored
        evidence = np.where(seen, np.interp(height_m, (_FREE_M, _RAISED_M), (-1, 1)), 0).astype(np.float32)
        evidence[others] = np.minimum(evidence[others], 0)
        scores = self._scores(evidence)
        yaw_index = round((self.pose[2] - _YAWS_RAD[0]) / (_YAWS_RAD[1] - _YAWS_RAD[0])) % len(_YAWS_RAD)
        row, column = heightmap.workspace.pixel_at(*self.pose[:2])
        here = scores[yaw_index, max(row - 1, 0) : row + 2, max(column - 1, 0) : column + 2].max()
        if scores.max() - here > _MIN_PIXELS + _MOVE_EVIDENCE * self._pixels:
            self.moves += 1
            self._evidence = evidence
        elif self.moves:
            weights = np.where(self._evidence == 0, 1, 1 - _MEMORY) * (evidence != 0)
            self._evidence = (self._evidence + weights * (evidence - self._evidence)).astype(np.float32)
            scores = self._scores(self._evidence)
        if self.moves:
            self.support = float(scores.max()) / self._pixels
            self.pose = self._best_pose(scores, heightmap.workspace.centres_m())

    def _scores(self, evidence: Array) -> Array:
        """Return the evidence (yaws, rows, columns) for each pose."""
        return np.array([cv2.filter2D(evidence, -1, each, borderType=cv2.BORDER_CONSTANT) for each in self._footprints])

    def _best_pose(self, scores: Array, centres_m: Array) -> Array:
        """Return the best pose, refined below a pixel by a soft argmax over its neighbours."""
        turns_rad = np.abs((_YAWS_RAD - self.pose[2] + math.pi) % math.tau - math.pi)
        scores = scores - (_TURN_PENALTY_PER_RAD * self._pixels * turns_rad)[:, None, None]
        yaw_index, row, column = np.unravel_index(scores.argmax(), scores.shape)
        offsets = np.arange(-2, 3)
        window = np.s_[max(row - 2, 0) : row + 3, max(column - 2, 0) : column + 3]
        near = scores[(yaw_index + offsets) % len(_YAWS_RAD)][:, window[0], window[1]]
        weights = np.exp((near - near.max()) / (0.2 * math.sqrt(self._pixels)))
        weights /= weights.sum()
        yaw_rad = _YAWS_RAD[yaw_index] + weights.sum((1, 2)) @ offsets * (_YAWS_RAD[1] - _YAWS_RAD[0])
        return np.append(np.tensordot(weights.sum(0), centres_m[window]), yaw_rad)
