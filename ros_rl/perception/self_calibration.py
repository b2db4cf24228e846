"""Notices an error in a fixed camera's extrinsics while the arm works, and corrects it within bounds.

The table's plane shows that something is wrong, but not whether that is the camera or the table. Only a look at the
gripper tells them apart, so nothing is corrected without one.
"""

import math
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.frames import Frame, View
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.poses import inverse, pose_difference, pose_from, pose_from_rpy
from ros_rl.core.settings import Settings
from ros_rl.perception.gripper_views import GripperView, fit_gripper, gripper_view, viewing_poses
from ros_rl.perception.projection import project
from ros_rl.perception.table_plane import TablePlane, fit_table_plane

_DEAD_BAND_M = 0.003  # A smaller error, at any corner of the workspace, is neither checked nor corrected.
_MIN_BARE_FRACTION = 0.35  # With less of the table in view, its plane is not trusted.
_MAX_OBJECTS_M = 0.16  # Above taller objects, the gripper would leave the camera's view.
_MAX_RESIDUAL_M = 0.0025
_SAME_HEIGHT_M = 0.004  # If the fingertips agree with the table to within this, the table gives the height.
_CLEARLY_BETTER = 0.7
_PLANE_STRIDE = 8
_OBJECT_M = 0.01  # A larger difference from the background counts no more than this.


@dataclass
class _Check:
    camera: str
    frame: Frame  # With the correction so far, and the arm parked.
    plane: TablePlane
    views: list[GripperView] = field(default_factory=list)

    @property
    def base_from_camera(self) -> Array:
        return self.frame.depth.base_from_camera


class CameraCorrector:
    """Holds each fixed camera's correction. A check is `begin_check`, an `add_view` for each pose, and `end_check`."""

    def __init__(self, settings: Settings, report: Callable[[str], None], on_wrist: Collection[str] = ()) -> None:
        """`report` gets a sentence for each correction and each failed check. Cameras on the wrist are not checked."""
        self._settings = settings
        self._report = report
        enabled = settings.camera.self_correct and not settings.safety.dry_run
        self._names = [each.key for each in settings.cameras if enabled and not (each.on_wrist or each.key in on_wrist)]
        self._corrections: dict[str, Array] = {}  # The corrected pose of each camera, in its calibrated one.
        self._planes = dict.fromkeys(self._names, TablePlane(settings.workspace.z_min_m))
        self._unchecked = dict.fromkeys(self._names, math.inf)  # Heightmaps since each camera's last check.
        self._check: _Check | None = None

    def corrected(self, frames: Mapping[str, Frame]) -> dict[str, Frame]:
        """Return the frames, by camera name, with their extrinsics corrected."""
        return {
            name: _moved(frame, self._corrections[name]) if name in self._corrections else frame
            for name, frame in frames.items()
        }

    def begin_check(self, frames: Mapping[str, Frame], heightmap: Heightmap) -> Array:
        """Return the tool poses (n, 4) at which to show the gripper; none if no camera is due for a check.

        Args:
            frames: Corrected, and taken with the arm parked.
            heightmap: Made from them.
        """
        settings, workspace = self._settings, self._settings.workspace
        top_m = max(heightmap.top_m, settings.tote.height_m)
        for name in self._names if top_m < _MAX_OBJECTS_M else ():
            with suppress(RosRlError):  # A further camera may see too little of the table.
                plane = fit_table_plane(frames[name], workspace, _PLANE_STRIDE)
                moved_m = np.abs(plane.corners_m(workspace) - self._planes[name].corners_m(workspace)).max()
                due = moved_m > _DEAD_BAND_M or 0 < settings.camera.check_every <= self._unchecked[name]
                if due and plane.inlier_fraction >= _MIN_BARE_FRACTION:
                    self._check = _Check(name, frames[name], plane)
                    return viewing_poses(
                        self._check.base_from_camera[:3, 3], max(workspace.z_min_m + top_m, plane.z_m), settings
                    )
        return np.zeros((0, 4))

    def add_view(self, frames: Mapping[str, Frame], tool: Array) -> None:
        """Take corrected frames in which the closed gripper's TCP is at `tool` (x, y, z, yaw)."""
        if check := self._check:
            depth = frames[check.camera].depth
            if np.allclose(depth.base_from_camera, check.base_from_camera, atol=1e-4):  # Else tf has it on the arm.
                check.views.append(gripper_view(depth, tool, self._settings))

    def end_check(self, background: Heightmap | None) -> Heightmap | None:
        """Apply what the last check found, if there was one. Call this before each heightmap is made.

        Returns:
            The background to use from now on. One that was captured with the same error already cancels its tilt and
            its height. Then only the part along the table is corrected, and the background moves with that.

        Raises:
            RosRlError: The camera is further off than the settings allow. It is not corrected.
        """
        check, self._check = self._check, None
        self._unchecked = {name: count + 1 for name, count in self._unchecked.items()}
        if not (check and check.views):
            return background
        name, workspace = check.camera, self._settings.workspace
        corners_m = check.plane.corners_m(workspace)
        if (step := self._estimate(check)) is None:
            self._check_bounds(name, self._levelling(check.plane), "sees the table")
            self._report(
                f"'{name}' does not show the gripper well enough to check its calibration, so that stays as it is. If "
                "grasps miss, run `ros-rl doctor`."
            )
        else:
            calibrated = check.base_from_camera @ inverse(self._corrections.get(name, np.eye(4)))
            size = self._check_bounds(name, step @ check.base_from_camera @ inverse(calibrated), "is")
            shared = background if background and _shares_error(background, check.frame, step) else None
            step = _along_table(step, corners_m.mean(axis=0)) if shared else step
            moved_m = corners_m @ step[:3, :3].T + step[:3, 3]
            if np.linalg.norm(moved_m - corners_m, axis=1).max() > _DEAD_BAND_M:
                self._corrections[name], corners_m = inverse(calibrated) @ step @ check.base_from_camera, moved_m
                background = _shifted(shared, step) if shared and name == "camera" else background
                self._report(f"Corrected the calibration of '{name}', which is off by {size}.")
        terms = np.column_stack([corners_m[:, :2] - workspace.centre_m, np.ones(4)])
        x_slope, y_slope, z_m = np.linalg.lstsq(terms, corners_m[:, 2], rcond=None)[0].tolist()
        self._planes[name], self._unchecked[name] = TablePlane(z_m, (x_slope, y_slope)), 0
        return background

    def _estimate(self, check: _Check) -> Array | None:
        """Return the transform from the seen to the true base frame, or None if the views do not agree on one."""
        workspace = self._settings.workspace
        fit = fit_gripper(check.views, self._levelling(check.plane), self._settings)
        table_is_tilted = fit_gripper(check.views, np.eye(4), self._settings)
        if table_is_tilted and (not fit or table_is_tilted.residual_m < _CLEARLY_BETTER * fit.residual_m):
            fit = table_is_tilted
        if not fit or fit.residual_m > _MAX_RESIDUAL_M:
            return None
        # A depth camera can miss thin fingertips, so the height changes no further than the table suggests too.
        by_gripper_m = (fit.true_from_seen @ (*workspace.centre_m, check.plane.z_m, 1))[2] - check.plane.z_m
        by_table_m = self._planes[check.camera].z_m - check.plane.z_m
        if abs(by_gripper_m) > self._settings.gripper.finger_length_m / 2 + abs(by_table_m):
            return None  # The palm hides the fingertips, as it does from straight above.
        agreed = abs(by_gripper_m - by_table_m) < _SAME_HEIGHT_M
        rise_m = by_table_m if agreed else np.median([0, by_gripper_m, by_table_m])
        return np.asarray(pose_from_rpy((0, 0, rise_m - by_gripper_m)) @ fit.true_from_seen)

    def _levelling(self, plane: TablePlane) -> Array:
        """Return the smallest transform that makes a plane level, at the workspace's floor."""
        workspace = self._settings.workspace
        rotation = Rotation.align_vectors([(0, 0, 1)], [(-plane.slopes[0], -plane.slopes[1], 1)])[0]
        to_floor = pose_from((*workspace.centre_m, workspace.z_min_m), rotation.as_quat())
        return np.asarray(to_floor @ inverse(pose_from_rpy((*workspace.centre_m, plane.z_m))))

    def _check_bounds(self, name: str, true_from_seen: Array, verb: str) -> str:
        """Return the size of an error as text, or raise RosRlError if it is too large to correct."""
        camera, workspace = self._settings.camera, self._settings.workspace
        centre = pose_from_rpy((*workspace.centre_m, workspace.z_min_m))
        error_m, error_rad = pose_difference(true_from_seen @ centre, centre)
        size = f"{error_m * 1000:.1f} mm at the workspace's centre, and {math.degrees(error_rad):.2f}°"
        if error_m > camera.max_correction_m or math.degrees(error_rad) > camera.max_correction_deg:
            raise RosRlError(
                f"'{name}' {verb} off by {size}, which is beyond camera.max_correction_m or camera.max_correction_deg. "
                "Check its mount and workspace.z_min_m, and run `ros-rl calibrate`."
            )
        return size


def _shares_error(background: Heightmap, frame: Frame, true_from_seen: Array) -> bool:
    """Return whether the background fits the frame as it is at least as well as it would fit the corrected one."""
    correction = inverse(frame.depth.base_from_camera) @ true_from_seen @ frame.depth.base_from_camera
    heights_m = (project(each, background.workspace, None, 0.0).height_m for each in (frame, _moved(frame, correction)))
    as_it_is_m, corrected_m = (np.nanmean(np.abs(each - background.height_m).clip(0, _OBJECT_M)) for each in heights_m)
    return bool(as_it_is_m <= corrected_m)


def _along_table(true_from_seen: Array, pivot_m: Array) -> Array:
    """Return the horizontal shift and the turn about z that a transform causes at a point on the table."""
    x_m, y_m, _, _ = true_from_seen @ (*pivot_m, 1)
    yaw_rad = math.atan2(true_from_seen[1, 0], true_from_seen[0, 0])
    return np.asarray(pose_from_rpy((x_m, y_m, 0), (0, 0, yaw_rad)) @ pose_from_rpy((*-pivot_m[:2], 0)))


def _shifted(background: Heightmap, true_from_seen: Array) -> Heightmap:
    workspace = background.workspace
    origin_m = np.array([workspace.x_min_m, workspace.y_min_m]) + workspace.resolution_m / 2
    shift_px = (true_from_seen[:2] @ (*origin_m, 0, 1) - origin_m) / workspace.resolution_m
    matrix, size_px = np.column_stack([true_from_seen[:2, :2], shift_px]), workspace.shape[::-1]
    height_m, color = (
        cv2.warpAffine(layer, matrix, size_px, flags=cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)
        for layer in (background.height_m, background.color)
    )
    return Heightmap(workspace, height_m, color)


def _moved(frame: Frame, correction: Array) -> Frame:
    true_from_seen = frame.depth.base_from_camera @ correction @ inverse(frame.depth.base_from_camera)

    def moved(view: View) -> View:
        return replace(view, base_from_camera=true_from_seen @ view.base_from_camera)

    return replace(frame, depth=moved(frame.depth), color=frame.color and moved(frame.color))
