"""Kinematics of Universal Robots arms, in the frame `base_link`."""

import math
from pathlib import Path

import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.files import parse_yaml, read_text
from ros_rl.core.poses import pose_difference, pose_from_rpy
from ros_rl.core.robot_settings import RobotSettings
from ros_rl.robots.kinematics import Capsule, Kinematics, planar_elbow_up_ik

JOINT_NAMES = tuple(
    f"{name}_joint" for name in ("shoulder_pan", "shoulder_lift", "elbow", "wrist_1", "wrist_2", "wrist_3")
)
_LINKS = ("shoulder", "upper_arm", "forearm", "wrist_1", "wrist_2", "wrist_3")
_LIMITS_RAD = np.outer([2, 2, 1, 2, 2, 2], [-math.pi, math.pi])
_HALF_PI = math.pi / 2
# A calibration that is further than this from the nominal kinematics belongs to another model.
_MAX_CORRECTION_M = 0.01
_MAX_CORRECTION_RAD = 0.02

# Denavit-Hartenberg lengths: shoulder height d1, upper arm -a2, forearm -a3, and the wrist offsets d4, d5 and d6.
_LENGTHS_M = {
    "ur5": (0.089159, 0.425, 0.39225, 0.10915, 0.09465, 0.0823),
    "ur5e": (0.1625, 0.425, 0.3922, 0.1333, 0.0997, 0.0996),
}


class UrKinematics(Kinematics):
    """Kinematics of a UR5 or UR5e: nominal, or with the factory calibration that `robot.kinematics` names."""

    speed_limits_rad_s = (math.pi,) * 6
    torque_limits_nm = (150, 150, 150, 28, 28, 28)

    def __init__(self, robot: RobotSettings) -> None:
        self._lengths_m = d1, upper_arm, forearm, d4, d5, d6 = _LENGTHS_M[robot.model]
        origins = [
            pose_from_rpy((0, 0, d1)),
            pose_from_rpy((0, 0, 0), (_HALF_PI, 0, 0)),
            pose_from_rpy((-upper_arm, 0, 0)),
            pose_from_rpy((-forearm, 0, d4)),
            pose_from_rpy((0, -d5, 0), (_HALF_PI, 0, 0)),
            pose_from_rpy((0, d6, 0), (-_HALF_PI, 0, 0)),
        ]
        if robot.kinematics:
            origins = _read_calibrated_origins(Path(robot.kinematics).expanduser(), origins, robot.model)
        origins[0] = pose_from_rpy((0, 0, 0), (0, 0, math.pi)) @ origins[0]  # the chain starts in UR's `base`
        super().__init__(robot, JOINT_NAMES, [*origins, np.eye(4)], _LIMITS_RAD, exact=not robot.kinematics)
        shoulder, elbow = 0.135, 0.015  # how far the two long tubes stand off the arm's plane
        self.capsules = (
            Capsule(0, 0.075, (0, 0, -0.02), (0, 0, 0)),
            Capsule(1, 0.06, (0, 0, 0.07 - d1), (0, 0, 0.02), housing=True),
            Capsule(2, 0.058, (0, 0, 0.04), (0, 0, shoulder), housing=True),
            Capsule(2, 0.043, (0, 0, shoulder), (-upper_arm, 0, shoulder)),
            Capsule(3, 0.052, (0, 0, elbow), (0, 0, shoulder), housing=True),
            Capsule(3, 0.036, (0, 0, elbow), (-forearm, 0, elbow)),
            Capsule(4, 0.039, (0, 0, -d4), (0, 0, 0), housing=True),
            Capsule(5, 0.039, (0, 0, -d5), (0, 0, 0), housing=True),
            Capsule(6, 0.039, (0, 0, -d6), (0, 0, -0.02), housing=True),
        )

    def wrist_flips(self, joints_rad: Array) -> bool:
        """Return whether wrist 2 crosses its singularity along a path of joint angles (n, joints)."""
        bend = np.sin(joints_rad[:, 4])
        return bool(bend.min() < 0 < bend.max())

    def _closed_form(self, x_m: Array, y_m: Array, z_m: Array, yaw_rad: Array) -> Array:
        d1, upper_arm, forearm, d4, d5, d6 = self._lengths_m
        pan = np.arctan2(y_m, x_m) - np.arcsin(d4 / np.hypot(x_m, y_m))
        lift, elbow = planar_elbow_up_ik(np.sqrt(x_m**2 + y_m**2 - d4**2) - d5, z_m + d6 - d1, upper_arm, forearm)
        bend = np.full_like(x_m, -_HALF_PI)
        return np.column_stack([pan, lift, elbow, -_HALF_PI - lift - elbow, bend, pan - yaw_rad - _HALF_PI])


def _read_calibrated_origins(path: Path, nominal: list[Array], model: str) -> list[Array]:
    """Return the joints' origins from a ur_calibration file."""
    source = f"The kinematics file '{path}'"
    content = parse_yaml(read_text(path, "kinematics file"), source)
    try:
        keys = "x", "y", "z", "roll", "pitch", "yaw"
        rows = np.array([[float(content["kinematics"][link][key]) for key in keys] for link in _LINKS])
    except (KeyError, TypeError, ValueError):
        rows = np.array(np.nan)
    if not np.isfinite(rows).all():
        raise RosRlError(
            f"{source} needs x, y, z, roll, pitch and yaw under kinematics, for each of {', '.join(_LINKS)}. "
            "Use the file that ur_calibration writes."
        )
    origins = [pose_from_rpy(row[:3], row[3:]) for row in rows]
    for link, origin, expected in zip(_LINKS, origins, nominal, strict=True):
        error_m, error_rad = pose_difference(origin, expected)
        if error_m > _MAX_CORRECTION_M or error_rad > _MAX_CORRECTION_RAD:
            raise RosRlError(
                f"{source} has its {link} {error_m * 1000:.0f} mm and {math.degrees(error_rad):.1f} degrees from a "
                f"{model}'s, so it is of another model. Correct robot.model, or extract the calibration again."
            )
    return origins
