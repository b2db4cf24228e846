"""Notices an error in a fixed camera's extrinsics while the arm works, and corrects it within bounds.

The table's plane shows that something is wrong, but not whether that is the camera or the table. Only a look at the
gripper tells them apart, so nothing is corrected without one.
"""

import math
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.spatial.transform import Rotation

from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.frames import Frame, View
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.poses import inverse, pose_difference, pose_from, pose_from_rpy
from ros_rl.core.settings import Settings
from ros_rl.perception.gripper_views import GripperView, fit_gripper, gripper_view, viewing_poses
from ros_rl.perception.table_plane import TablePlane, fit_table_plane

_DEAD_BAND_M = 0.003  # A smaller error, at any corner of the workspace, is neither checked nor corrected.
_MIN_BARE_FRACTION = 0.35  # With less of the table in view, its plane is not trusted.
_MAX_OBJECTS_M = 0.16  # Above taller objects, the gripper would leave the camera's view.
_MAX_RESIDUAL_M = 0.0025
_SAME_HEIGHT_M = 0.004  # If the fingertips agree with the table to within this, the table gives the height.
_CLEARLY_BETTER = 0.7
_PLANE_STRIDE = 8


@dataclass
class _Check:
    camera: str
    base_from_camera: Array  # With the correction so far.
    plane: TablePlane
    views: list[GripperView] = field(default_factory=list)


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
                    self._check = _Check(name, pose := frames[name].depth.base_from_camera, plane)
                    return viewing_poses(pose[:3, 3], max(workspace.z_min_m + top_m, plane.z_m), settings)
        return np.zeros((0, 4))

    def add_view(self, frames: Mapping[str, Frame], tool: Array) -> None:
        """Take corrected frames in which the closed gripper's TCP is at `tool` (x, y, z, yaw)."""
        if check := self._check:
            depth = frames[check.camera].depth
            if np.allclose(depth.base_from_camera, check.base_from_camera, atol=1e-4):  # Else tf has it on the arm.
                check.views.append(gripper_view(depth, tool, self._settings))

    def end_check(self) -> None:
        """Apply what the last check found, if there was one. Call this before each heightmap is made.

        Raises:
            RosRlError: The camera is further off than the settings allow. It is not corrected.
        """
        check, self._check = self._check, None
        self._unchecked = {name: count + 1 for name, count in self._unchecked.items()}
        if not (check and check.views):
            return
        name, workspace = check.camera, self._settings.workspace
        corners_m = check.plane.corners_m(workspace)
        if (step := self._estimate(check)) is None:
            self._check_bounds(name, self._levelling(check.plane), "sees the table")
            self._report(
                f"'{name}' does not show the gripper well enough to check its calibration, so that stays as it is. If "
                "grasps miss, run `ros-rl doctor`."
            )
        elif (
            np.linalg.norm((moved_m := corners_m @ step[:3, :3].T + step[:3, 3]) - corners_m, axis=1).max()
            > _DEAD_BAND_M
        ):
            pose = step @ check.base_from_camera
            calibrated = check.base_from_camera @ inverse(self._corrections.get(name, np.eye(4)))
            size = self._check_bounds(name, pose @ inverse(calibrated), "is")
            self._corrections[name], corners_m = inverse(calibrated) @ pose, moved_m
            self._report(f"Corrected the calibration of '{name}', which is off by {size}.")
        terms = np.column_stack([corners_m[:, :2] - workspace.centre_m, np.ones(4)])
        x_slope, y_slope, z_m = np.linalg.lstsq(terms, corners_m[:, 2], rcond=None)[0].tolist()
        self._planes[name], self._unchecked[name] = TablePlane(z_m, (x_slope, y_slope)), 0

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


def _moved(frame: Frame, correction: Array) -> Frame:
    true_from_seen = frame.depth.base_from_camera @ correction @ inverse(frame.depth.base_from_camera)

    def moved(view: View) -> View:
        return replace(view, base_from_camera=true_from_seen @ view.base_from_camera)

    return replace(frame, depth=moved(frame.depth), color=frame.color and moved(frame.color))
