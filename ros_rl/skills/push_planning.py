"""Choosing the next push of an unknown object towards a pose: by looking ahead with a model, or by a script."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.sparse import csgraph, diags_array

from ros_rl.affordance.grasps.feasibility import FreeSpace
from ros_rl.affordance.grasps.poses import HeightImage
from ros_rl.arrangement.objects import mask_of_others
from ros_rl.arrangement.planar import compose, transform_points
from ros_rl.arrangement.templates import Template
from ros_rl.core.arrays import Array
from ros_rl.core.settings import Settings
from ros_rl.foresight.pushing import STEP_M, Pushes, PushModel

TIP_HEIGHT_M = 0.005  # Of the fingertips above the table. A low push does not tip its object over.
_RUN_UP_M = 0.009  # The fingers come down this far from the outline.
_CONTACTS = 48
_ANGLES_RAD = np.radians([-50, -25, 0, 25, 50])  # Between a push and the outline's normal.
_STEPS = np.array([4, 5, 6, 8, 10, 13, 17, 22, 28, 35, 43])  # The lengths of a push, in `STEP_M`.
_CLEARANCE_M = 0.006  # That the object and the fingers keep from the other objects and from the workspace's sides.
_ROOM_M = 0.035  # That the fingers need behind the object, to push it away from those again.
_GRID_M = 0.008
_YAW_RADIUS_M = 0.06  # An error in yaw counts as an arc of this radius.
_ERROR_PER_TURN = 0.2  # The model's error, as a fraction of the turn that it predicts,
_ERROR_PER_LENGTH = 0.08  # and of a push's length.
_SPREAD_WEIGHT = 2.0  # To which the ensemble's standard deviation is added, times this.
_FIRST_PUSHES = 160  # After which a second push is simulated.
_FIRST_WEIGHT = 0.35  # Of the cost that remains after the first push.


@dataclass(frozen=True, eq=False)
class Push:
    """One push in the object's frame, with its length in `STEP_M` and the predicted motion (3,) of the object."""

    line: Pushes
    steps: int
    motion: Array


class PushPlanner:
    """Plans the pushes of one object. Poses are those of its template's frame.

    Attributes:
        model: Predicts its motion.
    """

    def __init__(self, template: Template, goal: Array, settings: Settings) -> None:
        self._goal = goal
        self._settings = settings
        heights_m = template.height_m[template.mask]
        reached = heights_m > min(TIP_HEIGHT_M, np.median(heights_m) / 2)
        self.model = PushModel(
            template.points_m[reached] @ (1, 1j), heights_m[reached], settings.gripper.finger_width_m
        )
        contours = cv2.findContours(template.mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]
        columns, rows = np.vstack(contours)[:, 0].T
        outline_m = template.surface.workspace.centres_m()[rows, columns] - template.pose[:2]
        self._outline_m = outline_m[np.linspace(0, len(outline_m), _CONTACTS, endpoint=False).astype(int)]
        self._half_width_m = template.rectangle.width_m / 2
        self._pushes = self._candidates()

    def look_ahead(self, pose: Array, seen: Template) -> Push | None:
        """Return the first of the two pushes that are predicted to end nearest to the goal; None if none is possible.

        `seen` is the object in the latest heightmap.
        """
        scene = _Obstacles(seen, self._goal, self._half_width_m)
        ensemble = self.model.predict(self._pushes, _STEPS[-1])[:, :, _STEPS - 1]
        motions = ensemble.mean(axis=0).reshape(-1, 3)
        ends = compose(pose, motions)
        room_m = scene.clearance_m(transform_points(compose(pose, ensemble), self._outline_m)).min(axis=(0, 3))
        allowed_m = min(_CLEARANCE_M, float(scene.clearance_m(transform_points(pose, self._outline_m)).min()) - 0.002)
        possible = self._reachable(pose, seen, scene) & (np.minimum.accumulate(room_m, axis=1) > allowed_m)
        lengths_m = np.tile(_STEPS * STEP_M, len(room_m))
        errors_m = _ERROR_PER_TURN * _YAW_RADIUS_M * np.abs(motions[:, 2]) + _ERROR_PER_LENGTH * lengths_m
        errors_m += _SPREAD_WEIGHT * np.linalg.norm(ensemble.std(axis=0) * (1, 1, _YAW_RADIUS_M), axis=2).ravel()
        useful = np.linalg.norm(motions * (1, 1, _YAW_RADIUS_M), axis=1) > 0.002
        first_m = np.hypot(self._cost_m(ends, scene), errors_m) + 0.5 * np.maximum(_ROOM_M - room_m.ravel(), 0) * (
            np.linalg.norm(ends[:, :2] - self._goal[:2], axis=1) > 0.03
        )
        options = np.flatnonzero(possible.ravel() & useful)
        if not len(options):
            return None
        options = options[np.argsort(first_m[options])]
        # The best ones, and a sample of the others: a push away from the goal may prepare a good second one.
        spread = np.linspace(0, len(options) - 1, _FIRST_PUSHES // 2).astype(int)
        options = options[np.union1d(np.arange(len(options))[: _FIRST_PUSHES // 2], spread)]
        starts_m = self._pushes.start_m - self._pushes.direction * self._settings.gripper.finger_thickness_m
        has_room = scene.clearance_m(transform_points(ends[options], np.column_stack([starts_m.real, starts_m.imag])))
        second_m = np.hypot(self._cost_m(compose(ends[options, None], motions), scene), errors_m)
        second_m[np.repeat(has_room < self._settings.gripper.finger_width_m / 2, len(_STEPS), axis=1)] = np.inf
        second_m = np.minimum(second_m.min(axis=1), first_m[options])
        best = options[(second_m + _FIRST_WEIGHT * first_m[options]).argmin()]
        line, length = divmod(int(best), len(_STEPS))
        return Push(self._pushes[line : line + 1], int(_STEPS[length]), motions[best])

    def script(self, pose: Array, seen: Template) -> Push | None:
        """Return the baseline's push: through the centre towards the goal, or at one end to turn the object."""
        scene, pushes, model = _Obstacles(seen, self._goal, self._half_width_m), self._pushes, self.model
        reachable = self._reachable(pose, seen, scene)
        arms_m = ((pushes.start_m - model.centre_m).conj() * pushes.direction).imag
        squareness = (pushes.direction.conj() * model.inwards(pushes.start_m + _RUN_UP_M * pushes.direction)).real
        distance_m = math.dist(pose[:2], self._goal[:2])
        turn_rad = math.remainder(self._goal[2] - pose[2], math.tau)
        headings = pushes.direction * np.exp(1j * pose[2])
        ahead_m = pose[:2] + min(distance_m, 0.03) * np.column_stack([headings.real, headings.imag])
        progress = (scene.distance_m(pose[None, :2]) - scene.distance_m(ahead_m)) / min(distance_m + 1e-6, 0.03)
        if distance_m > max(0.015, 0.02 * abs(turn_rad)):
            values = progress + 0.5 * squareness - np.abs(arms_m - 0.2 * model.radius_m * turn_rad) / model.radius_m
            lengths_m = np.full(len(values), min(distance_m, 0.1))
        else:
            values = arms_m * np.sign(turn_rad) / model.radius_m + squareness + 0.3 * progress
            levers_m = np.maximum(np.abs(arms_m), 0.005)
            lengths_m = min(abs(turn_rad), 0.8) * (levers_m + model.radius_m**2 / levers_m)
        if not reachable[:, 0].any():
            return None
        line = int(np.where(reachable[:, 0], values, -np.inf).argmax())
        steps = min(round((lengths_m[line] + _RUN_UP_M) / STEP_M), int(_STEPS[reachable[line]].max()))
        return Push(
            pushes[line : line + 1], steps, model.predict(pushes[line : line + 1], steps)[:, 0, -1].mean(axis=0)
        )

    def tool_start(self, pose: Array, pushes: Pushes) -> Array:
        """Return the TCP's (x, y, yaw) in the workspace at the start of each push."""
        centres_m = pushes.start_m - pushes.direction * self._finger_depth_m / 2
        return compose(pose, np.column_stack([centres_m.real, centres_m.imag, np.angle(pushes.direction)]))

    @property
    def _finger_depth_m(self) -> float:
        gripper = self._settings.gripper
        return 2 * gripper.finger_thickness_m + gripper.closed_gap_m

    def _candidates(self) -> Pushes:
        """Return pushes at points all around the outline, each drawn back until the fingers are clear of the object."""
        contacts_m = np.repeat(self._outline_m @ (1, 1j), len(_ANGLES_RAD))
        directions = self.model.inwards(contacts_m) * np.exp(1j * np.tile(_ANGLES_RAD, _CONTACTS))
        corners_m = np.add.outer(
            [0, -self._finger_depth_m], 0.5j * self._settings.gripper.finger_width_m * np.arange(-1, 2)
        )
        back_m = np.arange(0, 0.04, 0.001)
        points_m = contacts_m[:, None, None] + directions[:, None, None] * (corners_m.ravel() - back_m[:, None])
        clear = self.model.distance_m(points_m).min(axis=2) > 0.75 * _RUN_UP_M
        return Pushes(contacts_m - directions * back_m[clear.argmax(axis=1)], directions)[clear.any(axis=1)]

    def _reachable(self, pose: Array, seen: Template, scene: "_Obstacles") -> Array:
        """Return (pushes, lengths): whether the gripper can come down, and go that far, clear of the others."""
        heightmap, starts = seen.surface.heightmap, self.tool_start(pose, self._pushes)
        tip_z_m = seen.surface.table_z_m(pose) + TIP_HEIGHT_M
        rows = np.column_stack([starts, np.full((len(starts), 2), (self._settings.gripper.closed_gap_m, tip_z_m))])
        space = FreeSpace(heightmap, self._settings)
        fits = space.lowest_tip_z_m(rows.astype(np.float32), stroke_m=0.05) < tip_z_m + 0.003
        path_m = transform_points(starts, np.outer(np.arange(_STEPS[-1] + 1) * STEP_M, (1, 0)))
        room_m = np.minimum.accumulate(scene.clearance_m(path_m), axis=1)[:, _STEPS]
        return np.asarray(fits[:, None] & (room_m > self._settings.gripper.finger_width_m / 2 + _CLEARANCE_M))

    def _cost_m(self, poses: Array, scene: "_Obstacles") -> Array:
        turns_rad = (poses[..., 2] - self._goal[2] + math.pi) % math.tau - math.pi
        return np.asarray(np.hypot(scene.distance_m(poses[..., :2]), _YAW_RADIUS_M * turns_rad))


class _Obstacles:
    """Distance fields of one heightmap: from the other objects and the workspace's sides, and around them to a goal."""

    def __init__(self, seen: Template, goal: Array, half_width_m: float) -> None:
        workspace = seen.surface.workspace
        free = np.pad(~mask_of_others(seen)[1:-1, 1:-1], 1)
        clearance_m = cv2.distanceTransform(free.view(np.uint8), cv2.DIST_L2, 5) * np.float32(workspace.resolution_m)
        corner_m = workspace.x_min_m, workspace.y_min_m
        self._clearance = HeightImage(clearance_m, *corner_m, workspace.resolution_m, 0.0)
        stride = max(workspace.to_pixels(_GRID_M), 1)
        coarse_m, pixel_m = clearance_m[stride // 2 :: stride, stride // 2 :: stride], stride * workspace.resolution_m
        source = np.ravel_multi_index(np.array(workspace.pixel_at(*goal[:2])) // stride, coarse_m.shape, "clip")
        # A path costs more where the object would be near an obstacle. Only the detour is kept, which is smooth.
        penalties = np.interp(coarse_m.ravel(), (half_width_m, half_width_m + 0.02), (6, 1))
        columns, size = coarse_m.shape[1], coarse_m.size
        offsets = [1, columns - 1, columns, columns + 1]
        lengths = diags_array([1, math.sqrt(2), 1, math.sqrt(2)], offsets=offsets, shape=(size, size))
        with_penalty, without = (
            csgraph.dijkstra(graph, directed=False, indices=source)
            for graph in (diags_array(penalties) @ lengths, diags_array(_interior(coarse_m.shape)) @ lengths)
        )
        detour_m = (pixel_m * np.maximum(with_penalty - without, 0)).reshape(coarse_m.shape).astype(np.float32)
        self._detour = HeightImage(detour_m, *corner_m, pixel_m, 0.3)
        self._goal_m = goal[:2]

    def clearance_m(self, points_m: Array) -> Array:
        """Return the distance from each point (..., 2) to the nearest obstacle."""
        return _sample(self._clearance, points_m)

    def distance_m(self, points_m: Array) -> Array:
        """Return the length of the path from each point (..., 2) to the goal."""
        return np.asarray(np.linalg.norm(points_m - self._goal_m, axis=-1) + _sample(self._detour, points_m))


def _interior(shape: tuple[int, ...]) -> Array:
    """Return path costs of 1, and higher ones along the sides, where the flattened grid wraps around."""
    return np.pad(np.ones((shape[0] - 2, shape[1] - 2)), 1, constant_values=6).ravel()


def _sample(image: HeightImage, points_m: Array) -> Array:
    rows, columns = image.values.shape
    pixels = np.floor((points_m - (image.x_min_m, image.y_min_m)) / image.resolution_m).astype(int)
    column, row = pixels[..., 0], pixels[..., 1]
    inside = (row >= 0) & (row < rows) & (column >= 0) & (column < columns)
    return np.where(inside, image.values[row.clip(0, rows - 1), column.clip(0, columns - 1)], image.outside)
