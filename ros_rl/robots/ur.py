"""Universal Robots arms, in `base_link`."""

import math
from pathlib import Path

import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.files import parse_yaml, read_text
from ros_rl.core.poses import difference, pose_from_rpy
from ros_rl.core.robot_settings import RobotSettings
from ros_rl.robots.chain import Capsule, Kinematics, elbow_up

JOINT_NAMES = tuple(
    f"{name}_joint" for name in ("shoulder_pan", "shoulder_lift", "elbow", "wrist_1", "wrist_2", "wrist_3")
)
_LINKS = ("shoulder", "upper_arm", "forearm", "wrist_1", "wrist_2", "wrist_3")
_LIMITS_RAD = np.outer([2, 2, 1, 2, 2, 2], [-math.pi, math.pi])
_QUARTER = math.pi / 2
_MAX_CORRECTION_M, _MAX_CORRECTION_RAD = 0.01, 0.02

# The shoulder's height, the upper arm, the forearm, and the wrist's three offsets.
_LENGTHS_M = {
    "ur5": (0.089159, 0.425, 0.39225, 0.10915, 0.09465, 0.0823),
    "ur5e": (0.1625, 0.425, 0.3922, 0.1333, 0.0997, 0.0996),
}


class UrKinematics(Kinematics):
    speed_limits_rad_s = (math.pi,) * 6
    torque_limits_nm = (150, 150, 150, 28, 28, 28)

    def __init__(self, robot: RobotSettings) -> None:
        self._lengths_m = height, upper, fore, across, down, out = _LENGTHS_M[robot.model]
        origins = [
            pose_from_rpy((0, 0, height)),
            pose_from_rpy((0, 0, 0), (_QUARTER, 0, 0)),
            pose_from_rpy((-upper, 0, 0)),
            pose_from_rpy((-fore, 0, across)),
            pose_from_rpy((0, -down, 0), (_QUARTER, 0, 0)),
            pose_from_rpy((0, out, 0), (-_QUARTER, 0, 0)),
        ]
        if robot.kinematics:
            origins = _calibrated(Path(robot.kinematics).expanduser(), origins, robot.model)
        origins[0] = pose_from_rpy((0, 0, 0), (0, 0, math.pi)) @ origins[0]  # the chain starts in UR's `base`
        super().__init__(robot, JOINT_NAMES, [*origins, np.eye(4)], _LIMITS_RAD, exact=not robot.kinematics)
        shoulder, elbow = 0.135, 0.015  # how far the two long tubes stand off the arm's plane
        self.body = (
            Capsule(0, 0.075, (0, 0, -0.02), (0, 0, 0)),
            Capsule(1, 0.06, (0, 0, 0.07 - height), (0, 0, 0.02), housing=True),
            Capsule(2, 0.058, (0, 0, 0.04), (0, 0, shoulder), housing=True),
            Capsule(2, 0.043, (0, 0, shoulder), (-upper, 0, shoulder)),
            Capsule(3, 0.052, (0, 0, elbow), (0, 0, shoulder), housing=True),
            Capsule(3, 0.036, (0, 0, elbow), (-fore, 0, elbow)),
            Capsule(4, 0.039, (0, 0, -across), (0, 0, 0), housing=True),
            Capsule(5, 0.039, (0, 0, -down), (0, 0, 0), housing=True),
            Capsule(6, 0.039, (0, 0, -out), (0, 0, -0.02), housing=True),
        )

    def flips(self, joints_rad: Array) -> bool:
        bend = np.sin(joints_rad[:, 4])
        return bool(bend.min() < 0 < bend.max())

    def _closed_form(self, x_m: Array, y_m: Array, z_m: Array, yaw_rad: Array) -> Array:
        height, upper, fore, across, down, out = self._lengths_m
        pan = np.arctan2(y_m, x_m) - np.arcsin(across / np.hypot(x_m, y_m))
        lift, elbow = elbow_up(np.sqrt(x_m**2 + y_m**2 - across**2) - down, z_m + out - height, upper, fore)
        bend = np.full_like(x_m, -_QUARTER)
        return np.column_stack([pan, lift, elbow, -_QUARTER - lift - elbow, bend, pan - yaw_rad - _QUARTER])


def _calibrated(path: Path, nominal: list[Array], model: str) -> list[Array]:
    """The joints' origins in a file of ur_calibration."""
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
        apart_m, apart_rad = difference(origin, expected)
        if apart_m > _MAX_CORRECTION_M or apart_rad > _MAX_CORRECTION_RAD:
            raise RosRlError(
                f"{source} has its {link} {apart_m * 1000:.0f} mm and {math.degrees(apart_rad):.1f} degrees from a "
                f"{model}'s, so it is of another model. Correct robot.model, or extract the calibration again."
            )
    return origins
