"""Kinematics of either Baxter arm, in the frame `base`. The flange is `left_hand` or `right_hand`."""

import math

import numpy as np
from scipy.spatial.transform import Rotation

from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.poses import pose_difference, pose_from_rpy
from ros_rl.core.robot_settings import RobotSettings
from ros_rl.robots.kinematics import Capsule, Kinematics, planar_elbow_up_ik

FINGER_TRAVEL_M = 0.020833  # of the electric gripper's finger joint, from closed to open

_HALF_PI = math.pi / 2
_MOUNT_M = (0.024645, 0.219645, 0.118588)  # the left arm's nominal mount; the right one is its mirror image
_MOUNT_YAW_RAD = 0.7854
_HAND_M = 0.11355  # from the last joint to the flange
# A mount is measured for each robot at the factory. One that is further than this from the nominal is a mistake.
_MAX_MOUNT_ERROR_M = 0.05
_MAX_MOUNT_ERROR_RAD = 0.1
# Each joint's name, limits in radians, and URDF origin as xyz and rpy.
_JOINTS = (
    ("s0", (-1.70168, 1.70168), (0.055695, 0, 0.011038), (0, 0, 0)),
    ("s1", (-2.147, 1.047), (0.069, 0, 0.27035), (-_HALF_PI, 0, 0)),
    ("e0", (-3.05418, 3.05418), (0.102, 0, 0), (_HALF_PI, 0, _HALF_PI)),
    ("e1", (-0.05, 2.618), (0.069, 0, 0.26242), (-_HALF_PI, -_HALF_PI, 0)),
    ("w0", (-3.059, 3.059), (0.10359, 0, 0), (_HALF_PI, 0, _HALF_PI)),
    ("w1", (-1.5708, 2.094), (0.01, 0, 0.2707), (-_HALF_PI, -_HALF_PI, 0)),
    ("w2", (-3.059, 3.059), (0.115975, 0, 0), (_HALF_PI, 0, _HALF_PI)),
)
# With both roll joints at 0 the arm lies in a plane. There each long link has a length, and a drop at its far end.
_SHOULDER_M = (0.069, 0.27035)  # outwards and upwards, from s0 to s1
_UPPER_ARM_M = (0.36442, 0.069)
_FOREARM_M = (0.37429, 0.01)
_WRIST_M = 0.115975 + _HAND_M  # from w1 to the flange


class BaxterKinematics(Kinematics):
    """Kinematics of a 7-DoF Baxter arm.

    The closed-form IK holds the roll joints e0 and w0 at 0, so a pose always has the same joint angles. The numerical
    IK, `solve`, uses all seven joints.
    """

    lag_s = 0.4
    speed_limits_rad_s = (1.5, 1.5, 1.5, 1.5, 4.0, 4.0, 4.0)
    torque_limits_nm = (50, 50, 50, 50, 15, 15, 15)
    capsules = (
        Capsule(0, 0.19, (-0.01, 0, -0.6), (-0.01, 0, 0.4)),
        Capsule(0, 0.13, (0.08, -0.04, 0.73), (0.08, 0.04, 0.73)),
        Capsule(1, 0.07, (0, 0, 0), (0, 0, 0.27), housing=True),
        Capsule(2, 0.07, (0, 0, 0), (0.102, 0, 0), housing=True),
        Capsule(3, 0.06, (0, 0, 0), (0, 0, 0.26242)),
        Capsule(4, 0.06, (0, 0, 0), (0.10359, 0, 0), housing=True),
        Capsule(5, 0.055, (0, 0, 0), (0, 0, 0.2707)),
        Capsule(6, 0.06, (0, 0, 0), (0.115975, 0, 0), housing=True),
        Capsule(7, 0.055, (0, 0, 0), (0, 0, 0.07)),
    )

    def __init__(self, robot: RobotSettings) -> None:
        base_from_mount = mount_pose(robot)
        self._mount_yaw_rad = math.atan2(base_from_mount[1, 0], base_from_mount[0, 0])
        names, limits_rad, offsets_m, rpys_rad = zip(*_JOINTS, strict=True)
        origins = [pose_from_rpy(*origin) for origin in zip(offsets_m, rpys_rad, strict=True)]
        origins[0] = base_from_mount @ origins[0]
        origins.append(pose_from_rpy((0, 0, _HAND_M)))
        level = math.hypot(*base_from_mount[:2, 2]) < 1e-9  # the closed form only seeds the solver on a tilted mount
        super().__init__(robot, [f"{robot.side}_{name}" for name in names], origins, np.array(limits_rad), exact=level)

    def wrist_flips(self, joints_rad: Array) -> bool:
        """Return whether the forearm roll w0 sweeps over 90° along a path of joint angles (n, joints)."""
        return bool(np.ptp(joints_rad[:, 4]) > _HALF_PI)

    def _closed_form(self, x_m: Array, y_m: Array, z_m: Array, yaw_rad: Array) -> Array:
        x_m, y_m, z_m = np.array([x_m, y_m, z_m]) - self.origins[0, :3, 3:]
        bearing = np.arctan2(y_m, x_m)
        radial_m, vertical_m = np.hypot(x_m, y_m) - _SHOULDER_M[0], z_m + _WRIST_M - _SHOULDER_M[1]
        lift, bend = planar_elbow_up_ik(radial_m, vertical_m, math.hypot(*_UPPER_ARM_M), math.hypot(*_FOREARM_M))
        upper_drop, fore_drop = (math.atan2(drop_m, length_m) for length_m, drop_m in (_UPPER_ARM_M, _FOREARM_M))
        s1, e1, zero = lift - upper_drop, bend + upper_drop - fore_drop, np.zeros_like(x_m)
        w2 = bearing - yaw_rad + math.pi
        return np.column_stack([bearing - self._mount_yaw_rad, s1, zero, e1, zero, _HALF_PI - s1 - e1, w2])


def mount_frame(robot: RobotSettings) -> str:
    """Return the name of the tf frame to which the arm's first joint is fixed."""
    return f"{robot.side}_arm_mount"


def mount_setting(base_from_mount: Array) -> str:
    """Return a 4 x 4 pose in the form of `robot.arm_mount`."""
    values = *base_from_mount[:3, 3], *Rotation.from_matrix(base_from_mount[:3, :3]).as_euler("xyz")
    return " ".join(f"{round(value, 6) + 0.0:.6f}" for value in values)  # adding 0.0 drops the sign of -0.0


def mount_pose(robot: RobotSettings) -> Array:
    """Return base_from_mount as `robot.arm_mount` gives it, or the nominal pose if that is empty."""
    sign = 1 if robot.side == "left" else -1
    nominal = pose_from_rpy(np.multiply(_MOUNT_M, (1, sign, 1)).tolist(), (0, 0, sign * _MOUNT_YAW_RAD))
    if not robot.arm_mount.strip():
        return nominal
    try:
        values = [float(word) for word in robot.arm_mount.strip(" []()").replace(",", " ").split()]
    except ValueError:
        values = []
    if len(values) != 6 or not np.isfinite(values).all():
        raise RosRlError(
            f"robot.arm_mount is '{robot.arm_mount}'. Write it as 'x y z roll pitch yaw' in metres and radians, "
            "or leave it empty."
        )
    pose = pose_from_rpy(values[:3], values[3:])
    error_m, error_rad = pose_difference(pose, nominal)
    if error_m > _MAX_MOUNT_ERROR_M or error_rad > _MAX_MOUNT_ERROR_RAD:
        raise RosRlError(
            f"The arm's mount '{robot.arm_mount}' is {error_m * 1000:.0f} mm and {math.degrees(error_rad):.1f}° from "
            f"the nominal '{mount_setting(nominal)}'. Check robot.arm_mount and robot.side, and that workspace.frame "
            "is Baxter's base."
        )
    return pose
