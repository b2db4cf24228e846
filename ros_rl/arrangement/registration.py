"""Template matching: finds the pose at which an object best explains a heightmap, to a fraction of a pixel."""

import itertools
import math

import cv2
import numpy as np

from ros_rl.arrangement.segmentation import CHROMA_TOLERANCE, Surface, chroma_difference
from ros_rl.arrangement.templates import BLUR_PX, Edges, Template
from ros_rl.core.arrays import Array

# A point costs 0 where it matches. Where something may cover it or lie beside it, the cost is this at most.
_UNCONFIRMED_COST = np.float32(1.0)
_CONTRADICTED_COST = np.float32(2.5)  # Where the heightmap is seen to be lower than the object.
_OTHER_COLOR_COST = np.float32(1.6)
_UNSEEN_EDGE_COST = np.float32(0.3)  # Just outside the object, where the table cannot be seen.
_TURN_COST_PER_RAD2 = 0.25  # Keeps a round object from being turned by noise.
_COARSE_POINTS = 128
_LATTICE = np.array(list(itertools.product(range(-2, 3), repeat=3)), np.float32)
_NEIGHBOURHOOD = np.array(list(itertools.product(range(-1, 2), repeat=3)), np.float32)
_STEPS_M = 0.003, 0.0015, 0.0008, 0.0004
_MIN_RADIUS_M = 0.015
_YAWS = 36
_SCANNED_YAWS = 48
_VOTE_CELL_M = 0.004
_MAX_VOTERS = 56, 260  # Of the template, and of the heightmap.
_VOTE_HEIGHT_M = 0.008


class Matcher:
    """Compares a template with a surface, in which its base is at the height `base_m`.

    `height_m` replaces the surface's heights, for example to leave out what is known to be something else.
    """

    def __init__(self, template: Template, surface: Surface, base_m: float, height_m: Array | None = None) -> None:
        self.template = template
        self.base_m = base_m
        self._surface = surface
        above_m = (surface.height_m if height_m is None else height_m) - np.float32(base_m)
        # Clipped, so that the blur does not spread a tall neighbour over the object.
        smooth_m = cv2.GaussianBlur(above_m.clip(0, np.float32(1.4 * template.top_m + 0.012)), (0, 0), BLUR_PX)
        self._layers = cv2.merge([smooth_m, surface.unseen.astype(np.float32)])

    def costs(self, poses: Array, count: int | None = None) -> Array:
        """Return the mean cost of the template's first `count` samples at each pose (n, 3). A good match has 0.2."""
        points_m, height_m, scale_m, inside, chroma, ceiling_m, at_shadow = (
            each[:count] for each in self.template.samples
        )
        workspace, poses = self._surface.workspace, poses.astype(np.float32)
        x_px, y_px = points_m.T / np.float32(workspace.resolution_m)
        origins_px = (poses[:, :2] - np.array(workspace.bounds_m[0:4:2], np.float32)) / workspace.resolution_m - 0.5
        cos, sin = np.cos(poses[:, 2:]), np.sin(poses[:, 2:])
        at = origins_px[:, :1] + cos * x_px - sin * y_px, origins_px[:, 1:] + sin * x_px + cos * y_px
        seen_m, unseen = cv2.split(cv2.remap(self._layers, *at, cv2.INTER_LINEAR))
        error = (seen_m - height_m) / scale_m
        # In a shadow, only the loss of a match counts.
        limit = _UNCONFIRMED_COST + (_CONTRADICTED_COST - _UNCONFIRMED_COST) * (1 - unseen) * ((error < 0) & inside)
        costs = np.minimum(error * error, limit)
        covered = seen_m > ceiling_m
        costs *= ~(at_shadow & (error > 0)) | covered
        if chroma.any():
            difference = chroma_difference(cv2.remap(self._surface.chroma, *at, cv2.INTER_NEAREST), chroma)
            other = difference > CHROMA_TOLERANCE  # Another object: beside this one that is a match, and on it not.
            costs = np.where(
                other, np.where(covered, _UNCONFIRMED_COST, np.maximum(costs, _OTHER_COLOR_COST)) * inside, costs
            )
        costs = np.where((covered | (unseen > 0.5)) & ~inside, _UNSEEN_EDGE_COST, costs)
        return np.asarray(costs.mean(axis=1))

    def evidence(self, cost: float) -> float:
        """Return by how much a cost is lower than that of a template which is wholly hidden."""
        return float(np.where(self.template.samples.inside, _UNCONFIRMED_COST, _UNSEEN_EDGE_COST).mean()) - cost

    def search(self, pose: Array, step_m: float = _STEPS_M[0], anchor_rad: float | None = None) -> tuple[Array, float]:
        """Return the best pose on a lattice that reaches two steps from `pose`, with its approximate cost."""
        return self._best(
            pose + _LATTICE * self._scales(step_m), _COARSE_POINTS, pose[2] if anchor_rad is None else anchor_rad
        )

    def polish(self, pose: Array, anchor_rad: float | None = None) -> tuple[Array, float]:
        """Return the best pose within about 4 mm of `pose`, to within a fifth of a pixel, with its cost."""
        anchor_rad, cost = pose[2] if anchor_rad is None else anchor_rad, math.inf
        for step_m in (_STEPS_M[1], *_STEPS_M[1:]):
            pose, cost = self._best(pose + _NEIGHBOURHOOD * self._scales(step_m), None, anchor_rad)
        return pose, cost

    def scan_yaw(self, pose: Array) -> Array:
        """Return the best of all yaws at about this position. A small object has too few edges to vote on its own."""
        turns = np.zeros((_SCANNED_YAWS, 1, 3))
        turns[:, 0, 2] = np.linspace(-math.pi, math.pi, _SCANNED_YAWS, endpoint=False)
        poses = (np.append(pose[:2], 0.0) + turns + _NEIGHBOURHOOD[1::3] * _STEPS_M[2]).reshape(-1, 3)
        return np.asarray(poses[self.costs(poses).argmin()])

    def refine(self, pose: Array, reach_m: float = 0.006) -> tuple[Array, float]:
        """Return the best pose from which no point of the object is much further than `reach_m`, with its cost."""
        anchor_rad = pose[2]
        if reach_m > 2 * _STEPS_M[0]:
            pose = self.search(pose, reach_m / 2)[0]
        return self.polish(self.search(pose, anchor_rad=anchor_rad)[0], anchor_rad)

    def _scales(self, step_m: float) -> Array:
        return np.array([step_m, step_m, step_m / max(1.3 * self.template.radius_m, _MIN_RADIUS_M)])

    def _best(self, poses: Array, count: int | None, anchor_rad: float) -> tuple[Array, float]:
        costs = self.costs(poses, count)
        best = (costs + _TURN_COST_PER_RAD2 * (poses[:, 2] - anchor_rad) ** 2).argmin()
        return poses[best], float(costs[best])


def propose_poses(template: Template, edges: Edges, base_m: float, count: int) -> Array:
    """Return up to `count` rough poses (n, 3) of a template among edges, by a generalised Hough transform.

    Each pair of edge points with the same height and about the same direction votes for a pose (Ballard, 1981).
    """
    same_color = template.has_color(edges.chroma)
    edges = Edges(*(column[same_color] for column in edges))
    own, others = (
        Edges(*(column[:: math.ceil(len(column) / limit) or 1] for column in each))
        for each, limit in zip((template.edges, edges), _MAX_VOTERS, strict=True)
    )
    mine, theirs = np.nonzero(np.abs(own.height_m[:, None] + base_m - others.height_m) < _VOTE_HEIGHT_M)
    if not len(mine):
        return np.zeros((0, 3))
    step_rad = math.tau / _YAWS
    turns = np.rint((others.downhill_rad[theirs] - own.downhill_rad[mine]) / step_rad).astype(int)
    turns = (turns + np.array([[-1], [0], [1]])) % _YAWS
    turned_m = (own.points_m @ (1, 1j)) * np.exp(1j * step_rad * np.arange(_YAWS))[:, None]
    centres_m = (others.points_m @ (1, 1j))[theirs] - turned_m[turns, mine]
    corner_m = complex(centres_m.real.min(), centres_m.imag.min())
    columns, rows = (np.rint(part((centres_m - corner_m) / _VOTE_CELL_M)).astype(int) for part in (np.real, np.imag))
    shape = _YAWS, int(rows.max()) + 3, int(columns.max()) + 1  # The spare rows keep the yaws apart.
    counts = np.bincount(np.ravel_multi_index((turns, rows, columns), shape).ravel(), minlength=math.prod(shape))
    votes = cv2.GaussianBlur(counts.astype(np.float32).reshape(-1, shape[2]), (3, 3), 1.0).reshape(shape)
    poses = []
    for _ in range(count):
        turn, row, column = np.unravel_index(votes.argmax(), shape)
        if not votes[turn, row, column]:
            break
        centre_m = corner_m + complex(column, row) * _VOTE_CELL_M
        poses.append((centre_m.real, centre_m.imag, math.remainder(turn * step_rad, math.tau)))
        votes[(turn + np.arange(-2, 3)) % _YAWS, max(row - 2, 0) : row + 3, max(column - 2, 0) : column + 3] = 0
    return np.array(poses)
