"""What the placement network is shown: the held object in the gripper's frame, and the move."""

from typing import NamedTuple

import cv2
import numpy as np

from ros_rl.affordance.grasps.poses import OPENING, TIP_Z, YAW, HeightImage, spaced_m
from ros_rl.arrangement.planar import compose, invert
from ros_rl.arrangement.templates import BLUR_PX, Template
from ros_rl.core.arrays import Array
from ros_rl.robots.gripper import GripperShape

LINES = 13  # Across the closing axis. The middle ones lie on the finger pads.
_PAD_LINES = slice(3, 10)
_ALONG_M = spaced_m(0.1, 0.002)
_MAX_RECESS_M = 0.008  # A face that is further behind the contact plays no part.
_CONTACT_HEIGHT_M = 0.008
_MIN_RADIUS_M = 0.015


class Faces(NamedTuple):
    """The faces that the jaws of n grasps meet.

    Attributes:
        recess_m: (n, 2, LINES): how far each face lies behind its contact with the pad, on each line.
        middle_m: From the TCP to the middle of the two contacts, along the closing axis.
        width_m: Between the contacts.
        slopes: (n, 2): each face's slope against its pad.
        coverage: The fraction of the pads that is near to the faces.
    """

    recess_m: Array
    middle_m: Array
    width_m: Array
    slopes: Array
    coverage: Array


class PlacementInputs(NamedTuple):
    """The placement network's inputs for n moves, as float32 arrays of a size near 1.

    Attributes:
        faces: (n, 2, LINES), as `Faces.recess_m`.
        odd: (n, 3): the values whose sign a mirror image changes: the faces' middle, and the object's centre along
            and across the closing axis.
        even: (n, 7): the others. The first is the geometric estimate of the error's logarithm.
        view: (n, 4): the cosine and sine of the tool's yaw at the grasp and at the place, on which the errors of the
            camera and of its calibration depend.
    """

    faces: Array
    odd: Array
    even: Array
    view: Array


def measure_faces(template: Template, grasps: Array, gripper: GripperShape) -> Faces:
    """Return the object's faces between the jaws of each grasp, a little above the fingertips."""
    workspace = template.surface.workspace
    corner_m, lines_m = (workspace.x_min_m, workspace.y_min_m), np.linspace(-1, 1, LINES) * gripper.finger_width_m
    image = HeightImage(cv2.GaussianBlur(template.height_m, (0, 0), BLUR_PX), *corner_m, workspace.resolution_m, 0.0)
    along_m = _ALONG_M * np.float32(max(gripper.open_gap_m / 0.084, 1))
    height_m = image.sample(grasps, along_m, lines_m, smooth=True)
    height_m *= np.abs(along_m) <= grasps[:, OPENING, None, None] / 2 + 0.004
    tips_m = np.maximum(grasps[:, TIP_Z] - base_z_m(template), 0)
    depths_m = np.maximum(height_m[:, _PAD_LINES].max(axis=(1, 2)) - tips_m, 0)
    above_m = height_m - (tips_m + np.minimum(depths_m / 2, _CONTACT_HEIGHT_M))[:, None, None].astype(np.float32)
    reaches_m = []
    for profile_m in (above_m, above_m[..., ::-1]):
        first = np.maximum((profile_m > 0).argmax(axis=2), 1)[..., None]
        outer_m, inner_m = (np.take_along_axis(profile_m, first + step, axis=2)[..., 0] for step in (-1, 0))
        back_m = inner_m / np.maximum(inner_m - outer_m, 1e-6) * (along_m[1] - along_m[0])
        reaches_m.append(np.where(inner_m > 0, back_m - along_m[first[..., 0]], -1.0))
    reach_m = np.stack(reaches_m, axis=1)
    on_pads_m = reach_m[..., _PAD_LINES]
    farthest_m = on_pads_m.max(axis=2, keepdims=True)
    near = (on_pads_m > farthest_m - _MAX_RECESS_M / 2) & (on_pads_m > -1)
    counts = np.maximum(near.sum(axis=2, keepdims=True), 1)
    across_m = (lines_m[_PAD_LINES] - (near * lines_m[_PAD_LINES]).sum(axis=2, keepdims=True) / counts) * near
    slopes = (across_m * on_pads_m).sum(axis=2) / np.maximum((across_m**2).sum(axis=2), 1e-9)
    contact_m = (
        np.sort(on_pads_m, axis=2)[..., -2:].mean(axis=2).clip(farthest_m[..., 0] - 0.001, None)
    )  # Less noisy than the farthest.
    return Faces(
        (contact_m[..., None] - reach_m).clip(-_MAX_RECESS_M, _MAX_RECESS_M),
        (contact_m[:, 1] - contact_m[:, 0]) / 2,
        contact_m.sum(axis=1),
        slopes,
        near.mean(axis=(1, 2)),
    )


def placement_inputs(
    template: Template, grasps: Array, place_yaws_rad: Array, gripper: GripperShape
) -> PlacementInputs:
    """Return the network's inputs for grasps of an object, each with the tool's yaw at the place."""
    faces, centre_m = measure_faces(template, grasps, gripper), compose(invert(grasps[:, :3]), template.pose)[:, :2]
    tips_m = grasps[:, TIP_Z] - base_z_m(template)
    # By geometry alone: slanted or narrow faces turn the object, and a grip far from its centre lets it swing.
    slant = np.abs(faces.slopes).max(axis=1) + np.abs(faces.slopes.sum(axis=1)) / 2 + 0.3 * (1 - faces.coverage)
    error_mm = 0.5 + 4 * slant + 200 * np.abs(faces.middle_m) + 40 * np.linalg.norm(centre_m, axis=1)
    even = (
        np.log(error_mm),
        faces.width_m / 0.05,
        (template.top_m - tips_m) / 0.02,
        np.minimum(tips_m / 0.03, 3),
        turning_radius_m(template) / 0.03,
        template.flatness,
        faces.coverage,
    )
    view = [part(yaw_rad) for yaw_rad in (grasps[:, YAW], place_yaws_rad) for part in (np.cos, np.sin)]
    inputs = (
        faces.recess_m / 0.004,
        np.column_stack([faces.middle_m / 0.003, centre_m / 0.02]).clip(-4, 4),
        np.column_stack(np.broadcast_arrays(*even)),
        np.column_stack(view),
    )
    return PlacementInputs(*(each.astype(np.float32) for each in inputs))


def turning_radius_m(template: Template) -> float:
    """Return the radius at which an object's rotation is measured as a length."""
    return max(template.radius_m, _MIN_RADIUS_M)


def base_z_m(template: Template) -> float:
    """Return the z of an object's base, in the workspace's frame."""
    return template.surface.table_z_m(template.pose) + template.base_m
