"""Kinematics of Universal Robots arms, in `base_link`."""

import math
from dataclasses import dataclass

import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.errors import UnsafeMotionError
from ros_rl.core.settings import RobotSettings

JOINT_NAMES = (
    "shoulder_pan_joint",
    "shoulder_lift_joint",
    "elbow_joint",
    "wrist_1_joint",
    "wrist_2_joint",
    "wrist_3_joint",
)
JOINT_LIMITS_RAD = np.array([2, 2, 1, 2, 2, 2]) * math.pi  # either way
TORQUE_LIMITS_NM = (150, 150, 150, 28, 28, 28)
TWISTS_RAD = (math.pi / 2, 0.0, 0.0, math.pi / 2, -math.pi / 2, 0.0)

# Denavit-Hartenberg a and d, from UR's `base` to `tool0`.
_LINKS_M = {
    "ur5": ((0, -0.425, -0.39225, 0, 0, 0), (0.089159, 0, 0, 0.10915, 0.09465, 0.0823)),
    "ur5e": ((0, -0.425, -0.3922, 0, 0, 0), (0.1625, 0, 0, 0.1333, 0.0997, 0.0996)),
}


@dataclass(frozen=True)
class UrKinematics:
    """A tool pose is (x, y, z, yaw): the point between the fingertips, pointing down, the jaws along the yaw."""

    a_m: tuple[float, ...]
    d_m: tuple[float, ...]
    tool_length_m: float

    @classmethod
    def of(cls, robot: RobotSettings) -> "UrKinematics":
        return cls(*_LINKS_M[robot.model], robot.tool_length_m)

    def forward(self, joints_rad: Array) -> Array:
        """base_link_from_tool, as a 4 x 4 matrix."""
        pose = np.diag([-1.0, -1.0, 1.0, 1.0])  # `base` is `base_link` turned by half a turn
        for angle, a, d, twist in zip(joints_rad, self.a_m, self.d_m, TWISTS_RAD, strict=True):
            c, s, ct, st = math.cos(angle), math.sin(angle), math.cos(twist), math.sin(twist)
            pose = pose @ [[c, -s * ct, s * st, a * c], [s, c * ct, -c * st, a * s], [0, st, ct, d], [0, 0, 0, 1]]
        pose[:3, 3] += self.tool_length_m * pose[:3, 2]
        return pose

    def tool_pose(self, joints_rad: Array) -> Array:
        pose = self.forward(joints_rad)
        return np.append(pose[:3, 3], math.atan2(pose[1, 0], pose[0, 0]))

    def inverse(self, path: Array, near_rad: Array | None = None) -> Array:
        """Elbow-up joint angles (n, 6) along a path of tool poses (n, 4), continuous and starting near `near_rad`."""
        x, y, z, yaw = np.atleast_2d(path).T
        upper, fore = -self.a_m[1], -self.a_m[2]
        d1, _, _, d4, d5, d6 = self.d_m
        with np.errstate(invalid="ignore", divide="ignore"):
            pan = np.arctan2(y, x) - np.arcsin(d4 / np.hypot(x, y))
            out, up = np.sqrt(x**2 + y**2 - d4**2) - d5, z + self.tool_length_m + d6 - d1
            elbow = np.arccos((out**2 + up**2 - upper**2 - fore**2) / (2 * upper * fore))
        lift = -np.arctan2(up, out) - np.arctan2(fore * np.sin(elbow), upper + fore * np.cos(elbow))
        quarter = np.full_like(x, math.pi / 2)
        joints = np.column_stack([pan, lift, elbow, -quarter - lift - elbow, -quarter, pan - yaw - quarter])

        unreachable = ~np.isfinite(joints).all(axis=1)
        if unreachable.any():
            at = int(np.argmax(unreachable))
            raise UnsafeMotionError(
                f"The point ({x[at]:.3f}, {y[at]:.3f}, {z[at]:.3f}) m is out of the arm's reach. "
                "Keep the workspace and the home position within reach."
            )
        joints = np.unwrap(joints, axis=0)
        # The controller does not wrap angles, so an equivalent angle a turn away would be a lunge.
        turns = np.round(((0 if near_rad is None else near_rad) - joints[0]) / math.tau)
        return np.asarray(joints + turns * math.tau)
