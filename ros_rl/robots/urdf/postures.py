"""Derives closed-form inverse kinematics for a tool that points down, from the geometry of an arm's joints.

Nearly every arm has a vertical first joint, a last joint along the flange's axis, and three joints between them whose
axes are horizontal and parallel while the others are held at a multiple of 90 degrees. The pan follows from the
target's bearing, those three form a planar arm, and the last one sets the yaw.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.robots.kinematics import Kinematics

_ALIGNED = 0.06  # The sine of the largest misalignment that the numerical IK is left to correct.
_QUARTER_TURNS_RAD = (0.0, -math.pi / 2, math.pi / 2, math.pi)


@dataclass(frozen=True, eq=False)
class PlanarPosture:
    """One branch of the inverse kinematics.

    A point of the arm's plane is a complex number: its real part is outwards, and its imaginary part is the height.

    Attributes:
        reference_rad: Joint angles at which the flange points down. The other attributes describe the arm there.
        pitch_joints: The indices of the shoulder, the elbow and the wrist joint.
        signs: For the pan, those three and the last joint: 1 if it turns counter-clockwise, and -1 otherwise.
        axis_m: The x and y of the first joint's axis.
        bearing_rad: Of the outward direction.
        aside_m: How far the flange is to the left of the plane through that axis.
        points_m: The three joints and the flange, in the plane.
        yaw_rad: The flange's.
    """

    reference_rad: Array
    pitch_joints: tuple[int, ...]
    signs: Array
    axis_m: Array
    bearing_rad: float
    aside_m: float
    points_m: Array
    yaw_rad: float

    def joints_rad(self, x_m: Array, y_m: Array, z_m: Array, yaw_rad: Array) -> Array:
        """Return the elbow-up joint angles (n, joints) for a flange that points down; NaN out of reach."""
        x_m, y_m = x_m - self.axis_m[0], y_m - self.axis_m[1]
        outward_m = np.sqrt(x_m**2 + y_m**2 - self.aside_m**2)
        pan_rad = np.arctan2(y_m, x_m) - np.arctan2(self.aside_m, outward_m) - self.bearing_rad
        upper_arm_m, forearm_m, hand_m = np.diff(self.points_m)
        wrist_m = outward_m + 1j * z_m - hand_m - self.points_m[0]
        first_m, second_m = abs(upper_arm_m), abs(forearm_m)
        bend_rad = -np.arccos((np.abs(wrist_m) ** 2 - first_m**2 - second_m**2) / (2 * first_m * second_m))
        shoulder_rad = np.angle(wrist_m) - np.angle(first_m + second_m * np.exp(1j * bend_rad)) - np.angle(upper_arm_m)
        elbow_rad = bend_rad - np.angle(forearm_m / upper_arm_m)
        turns_rad = pan_rad, shoulder_rad, elbow_rad, -shoulder_rad - elbow_rad, yaw_rad - self.yaw_rad - pan_rad
        joints_rad = np.tile(self.reference_rad, (len(x_m), 1))
        joints_rad[:, [0, *self.pitch_joints, -1]] += np.column_stack(turns_rad) * self.signs
        return joints_rad


def planar_postures(arm: Kinematics) -> Iterator[PlanarPosture]:
    """Yield each branch that the arm's geometry has, whatever its joint limits; none if it is not of that kind."""
    middle = range(1, len(arm.joint_names) - 1)
    for pitch_joints in itertools.combinations(middle, 3):
        held = [joint for joint in middle if joint not in pitch_joints]
        for held_rad in itertools.product(_QUARTER_TURNS_RAD, repeat=len(held)):
            joints_rad = np.zeros(len(arm.joint_names))
            joints_rad[held] = held_rad
            yield from _postures_at(arm, joints_rad, pitch_joints)


def _postures_at(arm: Kinematics, joints_rad: Array, pitch_joints: tuple[int, ...]) -> Iterator[PlanarPosture]:
    axes = arm.link_poses(joints_rad[None])[0, 1:, :3, 2]
    normal, flange = axes[pitch_joints[-1]], axes[-1]
    misalignments = [*axes[0, :2], normal[2], normal @ flange, *np.cross(axes[-2], flange)]
    if np.abs([*misalignments, *np.cross(axes[list(pitch_joints)], normal).flat]).max() > _ALIGNED:
        return
    joints_rad[pitch_joints[-1]] = math.atan2(-np.cross(normal, flange)[2], -flange[2])
    frames = arm.link_poses(joints_rad[None])[0, 1:]
    axes, positions_m = frames[:, :3, 2], frames[[*pitch_joints, -1], :3, 3] - np.append(frames[0, :2, 3], 0)
    for facing in (1, -1):
        bearing_rad = math.atan2(facing * normal[0], -facing * normal[1])
        cos, sin = math.cos(bearing_rad), math.sin(bearing_rad)
        points_m = positions_m @ (cos, sin, 1j)
        if np.abs(np.diff(points_m)[:2]).min() > 0.01:
            signs = np.sign([axes[0, 2], *(axes[list(pitch_joints)] @ (sin, -cos, 0)), axes[-2, 2]])
            aside_m, yaw_rad = positions_m[-1] @ (-sin, cos, 0), math.atan2(frames[-1, 1, 0], frames[-1, 0, 0])
            yield PlanarPosture(
                joints_rad, pitch_joints, signs, frames[0, :2, 3], bearing_rad, aside_m, points_m, yaw_rad
            )
