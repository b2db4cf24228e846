"""Estimates the error of a camera's extrinsics from depth images of the closed gripper at known poses.

It needs no model of the gripper, only that it is symmetric. The middle of its extent along the closing axis is then the
TCP, and its lowest point is the fingertips.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.frames import View
from ros_rl.core.poses import pose_from_rpy
from ros_rl.core.settings import Settings
from ros_rl.perception.projection import points_over_workspace

MIN_VIEWS = 6
_PLACES = ((-0.15, -0.2), (0.15, -0.2), (0.15, 0.2), (-0.15, 0.2))  # Towards and across the camera, in workspace sides.
_ABOVE_OBJECTS_M = 0.07
_FLOOR_MARGIN_M = 0.055  # Points further than this below the fingertips are the table's.
_SEARCH_MARGINS_M = (0.08, 0.03, 0.02, 0.02)  # Around the gripper, in the fit's successive rounds.
_ABOVE_FLANGE_M = 0.005
_MIN_POINTS = 300
_OUTLIERS = 12  # This many of the outermost points are ignored.
_NO_READING_M = 100.0


@dataclass(frozen=True, eq=False)
class GripperView:
    """The points (n, 3) that a camera saw above the objects, while the TCP was at `tool` (x, y, z, yaw)."""

    points_m: Array
    tool: Array


@dataclass(frozen=True, eq=False)
class GripperFit:
    """A 4 x 4 transform that moves the seen gripper onto the true one, and the RMS distance that remains."""

    true_from_seen: Array
    residual_m: float


def viewing_poses(camera_m: Array, top_z_m: float, settings: Settings) -> Array:
    """Return tool poses (n, 4) above `top_z_m`. At each place the jaws are turned 45° either way from the camera."""
    workspace, poses = settings.workspace, []
    side_m = min(workspace.x_max_m - workspace.x_min_m, workspace.y_max_m - workspace.y_min_m)
    centre_m, eye_m = complex(*workspace.centre_m), complex(*camera_m[:2])
    for index, place in enumerate(_PLACES):
        at_m = centre_m + complex(*place) * side_m * np.exp(1j * np.angle(eye_m - centre_m))
        for turn in (1, -1) if index % 2 else (-1, 1):
            poses.append(
                (at_m.real, at_m.imag, top_z_m + _ABOVE_OBJECTS_M, np.angle(eye_m - at_m) + turn * math.pi / 4)
            )
    return np.array(poses)


def gripper_view(depth: View, tool: Array, settings: Settings) -> GripperView:
    """Return what a depth image shows above the objects. A median filter removes noise and flying pixels."""
    depth_m = cv2.medianBlur(np.nan_to_num(depth.image, nan=_NO_READING_M), 5)
    points_m = points_over_workspace(replace(depth, image=depth_m), settings.workspace, stride=1)
    return GripperView(points_m[points_m[:, 2] > tool[2] - _FLOOR_MARGIN_M], tool)


def fit_gripper(views: Sequence[GripperView], guess: Array, settings: Settings) -> GripperFit | None:
    """Improve a 4 x 4 guess by a translation and a turn about z. Return None if too few views show the gripper."""
    centre_m = np.array(settings.workspace.centre_m)
    for margin_m in _SEARCH_MARGINS_M:
        measured = [(view, offsets) for view in views if (offsets := _offsets_m(view, guess, margin_m, settings))]
        if len(measured) < MIN_VIEWS:
            return None
        tools, (along_m, up_m) = np.array([view.tool for view, _ in measured]), np.array([m for _, m in measured]).T
        cos, sin, (x_m, y_m) = np.cos(tools[:, 3]), np.sin(tools[:, 3]), (tools[:, :2] - centre_m).T
        terms = np.column_stack([cos, sin, x_m * sin - y_m * cos])
        step = np.linalg.lstsq(terms, -along_m, rcond=None)[0]
        turn = pose_from_rpy((*(centre_m + step[:2]), -up_m.mean()), (0, 0, step[2]))
        guess = turn @ pose_from_rpy((*-centre_m, 0)) @ guess
    return GripperFit(guess, math.sqrt(np.mean((terms @ step + along_m) ** 2) + up_m.var()))


def _offsets_m(view: GripperView, guess: Array, margin_m: float, settings: Settings) -> tuple[float, float] | None:
    """Return how far the gripper appears from the TCP, along its closing axis and upwards."""
    base_from_tool = pose_from_rpy(view.tool[:3].tolist(), (0, 0, view.tool[3]))
    points_m = (view.points_m @ guess[:3, :3].T + guess[:3, 3] - view.tool[:3]) @ base_from_tool[:3, :3]
    half_sides_m = np.array([settings.gripper.palm_thickness_m, settings.gripper.palm_width_m]) / 2 + margin_m
    near = (np.abs(points_m[:, :2]) < half_sides_m).all(axis=1)
    points_m = points_m[near & (points_m[:, 2] < settings.robot.tool_length_m + _ABOVE_FLANGE_M)]
    if len(points_m) < _MIN_POINTS:
        return None
    lowest_m, highest_m = np.sort(points_m, axis=0)[[_OUTLIERS, -1 - _OUTLIERS]]
    return float(lowest_m[0] + highest_m[0]) / 2, float(lowest_m[2])
