"""The executor's clearance rules for many poses at once, so that a policy proposes nothing that would be refused."""

from dataclasses import replace
from functools import cached_property

import cv2
import numpy as np

from ros_rl.affordance.grasps.poses import OPENING, TIP_Z, YAW, HeightImage, X, Y, spaced_m
from ros_rl.core.arrays import Array
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.settings import Settings
from ros_rl.execution.clearance import (
    CONTACT_MARGIN_M,
    PALM_MARGIN_M,
    collision_map_of,
    fingertip_clearance_m,
)
from ros_rl.execution.collisions import MARGIN_M
from ros_rl.robots.gripper import CUP_STROKE_M, MIN_OPENING_M, GripperShape

# How far the fingertips must get below the top of a low and of a tall object. Fingers that close on the very top of
# a round one wedge it against the table, with many times their own force.
_OBJECT_HEIGHTS_M = 0.01, 0.05
_MIN_GRIP_DEPTHS_M = 0.002, 0.012
_PALM_STEP_M = 0.008
_WALL_MARGIN_M = PALM_MARGIN_M + 0.003


class FreeSpace:
    """Where the gripper fits in one heightmap. It errs by up to 2 mm, and always towards more room.

    Attributes:
        gripper: The gripper's dimensions.
        surface: The likely surface, as z in the workspace's frame.
        under_fingers: The same, grown by a pixel. Without a force limit, it includes all unknown space.
        finger_lines_m: Offsets across the closing axis at which `under_fingers` covers a finger's width.
        clearance_m: Between the fingertips and what is under them.
        over_walls_z_m: With the fingertips this high, the palm passes over a tote's walls.
    """

    def __init__(self, heightmap: Heightmap, settings: Settings, without: Array | None = None) -> None:
        """`without` masks the pixels of an object that will have been lifted."""
        collision_map, self._workspace = collision_map_of(heightmap), heightmap.workspace
        if without is not None:
            layers = collision_map.ceiling_z_m.copy(), collision_map.likely_z_m.copy()
            for layer in layers:
                layer[collision_map.workspace_pixels][without] = self._workspace.z_min_m
            collision_map = replace(collision_map, ceiling_z_m=layers[0], likely_z_m=layers[1])
        self._settings = settings
        self._resolution_m = collision_map.resolution_m
        self.gripper = GripperShape.of(settings.gripper)
        self.clearance_m = fingertip_clearance_m(settings)
        table_z_m = self._workspace.z_min_m
        rim_z_m = table_z_m + settings.tote.height_m + settings.primitives.clearance_m + 0.005
        self.over_walls_z_m = rim_z_m - self.gripper.finger_length_m

        def image(z_m: Array, grown_m: float) -> HeightImage:
            side_px = 2 * int(np.ceil(grown_m / self._resolution_m - 1e-6)) + 1
            z_m = cv2.dilate(np.maximum(z_m, np.float32(table_z_m)), np.ones((side_px, side_px), np.uint8))
            return HeightImage(z_m, collision_map.x_min_m, collision_map.y_min_m, self._resolution_m, table_z_m)

        # Without an obstacle map nothing bounds a shadow, and no grasp would fit. The executor makes its own check.
        ceiling_z_m = (collision_map.ceiling_z_m if heightmap.obstacles else collision_map.likely_z_m).copy()
        for x0, x1, y0, y1, z0, z1 in settings.safety.keep_out_m:
            if z0 < self._workspace.z_max_m + settings.robot.tool_length_m:
                box = collision_map.window((x0 - MARGIN_M, y0 - MARGIN_M), (x1 + MARGIN_M, y1 + MARGIN_M))
                ceiling_z_m[box] = np.maximum(ceiling_z_m[box], z1 + MARGIN_M + self.gripper.finger_length_m)
        self.surface = image(collision_map.likely_z_m, 0.0)
        self.under_fingers = image(collision_map.likely_z_m if settings.force_guarded else ceiling_z_m, 0.002)
        self._ceiling = image(ceiling_z_m, _PALM_STEP_M / 2)
        self._collision_map, self._image = collision_map, image
        self.finger_lines_m = spaced_m(self.gripper.finger_width_m - 0.002, 0.005)

    def fit(self, grasps: Array) -> Array:
        """Return the grasps that reach something, each moved off the walls and raised until it is clear."""
        gripper, moved = self.gripper, self.off_walls(grasps)
        if gripper.suction:
            moved[:, YAW], moved[:, OPENING] = 0.0, gripper.open_gap_m
            moved[:, TIP_Z] = self.lowest_tip_z_m(moved)
            return np.asarray(moved[moved[:, TIP_Z] - self.top_between_z_m(moved) < CUP_STROKE_M])
        offsets_m = moved[:, :2] - grasps[:, :2]
        along_m = offsets_m[:, 0] * np.cos(grasps[:, YAW]) + offsets_m[:, 1] * np.sin(grasps[:, YAW])
        openings_m = moved[:, OPENING] + 2 * np.abs(along_m) if gripper.positionable else gripper.open_gap_m
        moved[:, OPENING] = np.clip(openings_m, gripper.closed_gap_m + MIN_OPENING_M, gripper.open_gap_m)
        moved[:, TIP_Z] = np.maximum(moved[:, TIP_Z], self.lowest_tip_z_m(moved))
        top_z_m = self.top_between_z_m(moved)
        min_depths_m = np.interp(top_z_m - self._workspace.z_min_m, _OBJECT_HEIGHTS_M, _MIN_GRIP_DEPTHS_M)
        return np.asarray(moved[top_z_m - moved[:, TIP_Z] >= min_depths_m])

    def off_walls(self, poses: Array) -> Array:
        """Return the poses moved into the workspace, and far enough from a tote's walls for the palm."""
        gripper, workspace, moved = self.gripper, self._workspace, poses.copy()
        cos, sin = np.abs(np.cos(poses[:, YAW])), np.abs(np.sin(poses[:, YAW]))
        low = poses[:, TIP_Z] < np.float32(self.over_walls_z_m)
        span_m = np.where(low, gripper.palm_thickness_m, gripper.open_gap_m + 2 * gripper.finger_thickness_m)
        half_along_m = span_m / 2 + _WALL_MARGIN_M
        half_across_m = np.where(low, gripper.palm_width_m, gripper.finger_width_m) / 2 + _WALL_MARGIN_M
        for axis, first, last, reach_m in (
            (X, workspace.x_min_m, workspace.x_max_m, half_along_m * cos + half_across_m * sin),
            (Y, workspace.y_min_m, workspace.y_max_m, half_along_m * sin + half_across_m * cos),
        ):
            reach_m = np.where(self._settings.tote.height_m > 0, reach_m, 0.001)
            moved[:, axis] = poses[:, axis].clip(first + reach_m, last - reach_m)
        return moved

    def lowest_tip_z_m(self, poses: Array, stroke_m: float = 0.0, palm_clearance_m: float = 0.0) -> Array:
        """Return how low the fingertips can go at each pose, if the palm then moves `stroke_m` along the yaw.

        `palm_clearance_m` is kept above objects, but not above a tote's walls.
        """
        fingers_z_m = self._highest_under_fingers_z_m(poses) + self.clearance_m
        return np.asarray(np.maximum(fingers_z_m, self.lowest_for_palm_z_m(poses, stroke_m, palm_clearance_m)))

    def lowest_for_palm_z_m(self, poses: Array, stroke_m: float = 0.0, palm_clearance_m: float = 0.0) -> Array:
        """Return the same as `lowest_tip_z_m`, for fingers that may touch things."""
        gripper = self.gripper
        margins_m = 2 * PALM_MARGIN_M + self._resolution_m - _PALM_STEP_M + 0.002
        along_m = spaced_m(gripper.palm_thickness_m + stroke_m + margins_m, _PALM_STEP_M) + stroke_m / 2
        across_m = spaced_m(gripper.palm_width_m + margins_m, _PALM_STEP_M)
        palm_z_m = _highest(self._ceiling.sample(poses, along_m, across_m)) + self._settings.primitives.clearance_m
        if palm_clearance_m:
            objects_z_m = _highest(self._over_objects.sample(poses, along_m, across_m))
            palm_z_m = np.maximum(palm_z_m, objects_z_m + palm_clearance_m)
        return np.asarray(palm_z_m - gripper.finger_length_m)

    def top_between_z_m(self, grasps: Array) -> Array:
        """Return the z of the highest point between the open fingers."""
        along_m = (grasps[:, OPENING, None] - 0.004) * spaced_m(1.0, 0.05)
        return _highest(self.surface.sample(grasps, along_m, self.finger_lines_m))

    def slow_descent_m(self, grasps: Array) -> Array:
        """Return about how far each grasp descends at the contact speed."""
        margins_m = 2 * CONTACT_MARGIN_M - _PALM_STEP_M
        along_m = (grasps[:, OPENING, None] + 2 * self.gripper.finger_thickness_m + margins_m) * spaced_m(1.0, 1 / 14)
        across_m = spaced_m(self.gripper.finger_width_m + margins_m, _PALM_STEP_M)
        top_z_m = _highest(self._ceiling.sample(grasps, along_m, across_m))
        return np.asarray(np.maximum(top_z_m + CONTACT_MARGIN_M - grasps[:, TIP_Z], 0))

    @cached_property
    def _over_objects(self) -> HeightImage:
        if not self._settings.tote.height_m:
            return self._ceiling
        return self._image(self._collision_map.ceiling_between_walls_z_m, _PALM_STEP_M / 2)

    def _highest_under_fingers_z_m(self, poses: Array) -> Array:
        thickness_m = self.gripper.finger_thickness_m
        along_m = (poses[:, OPENING, None] + thickness_m) / 2 + spaced_m(thickness_m - 0.001, 0.004)
        across_m = spaced_m(self.gripper.finger_width_m - 0.001, 0.0045)
        return _highest(self.under_fingers.sample(poses, np.hstack([along_m, -along_m]), across_m))


def _highest(lattices: Array) -> Array:
    return np.asarray(lattices.max(axis=(1, 2)))
