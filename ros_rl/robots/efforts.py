"""Estimates the force on the tool from the joint torques, for an arm that has no force-torque sensor."""

import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.robots.kinematics import Kinematics

_GRAVITY_M_S2 = np.array([0.0, 0.0, -9.81])
_MIN_ARM_MASS_KG = 1.0


class ForceEstimator:
    """A static model: what the links' weight does not explain is a force at the TCP.

    The tool's weight remains as a constant offset, which a tare removes. Friction and acceleration remain as errors.
    """

    def __init__(self, kinematics: Kinematics) -> None:
        if kinematics.masses is None or kinematics.masses[:, 3].sum() < _MIN_ARM_MASS_KG:
            raise RosRlError(
                "robot.force_from=efforts needs the links' masses, and robot.urdf gives none. Use a URDF with "
                "<inertial> elements, or a wrench topic."
            )
        self._kinematics = kinematics
        self._centres_m = np.column_stack([kinematics.masses[:, :3], np.ones(len(kinematics.masses))])[..., None]
        self._weights_n = kinematics.masses[:, 3:] * _GRAVITY_M_S2

    def force_n(self, joints_rad: Array, torques_nm: Array) -> Array:
        """Return the force (3,) that the environment exerts on the TCP, in the base frame."""
        frames = self._kinematics.link_poses(joints_rad[None])[0]
        axes, origins_m = frames[1:-1, :3, 2], frames[1:-1, :3, 3]
        moments_nm = np.cross((frames[1:-1] @ self._centres_m)[:, :3, 0], self._weights_n)
        beyond_nm, beyond_n = (np.cumsum(each[::-1], axis=0)[::-1] for each in (moments_nm, self._weights_n))
        gravity_nm = (axes * (beyond_nm - np.cross(origins_m, beyond_n))).sum(axis=1)
        jacobian_t = np.cross(axes, (frames[-1] @ self._kinematics.flange_from_tool)[:3, 3] - origins_m)
        return np.asarray(np.linalg.lstsq(jacobian_t, -torques_nm - gravity_nm, rcond=None)[0])
