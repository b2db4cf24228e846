"""Forward and inverse kinematics of a serial chain of revolute joints, each about its own z axis."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.spatial.transform import Rotation

from ros_rl.core.arrays import Array
from ros_rl.core.errors import UnsafeMotionError
from ros_rl.core.poses import inverse, pose_from_rpy
from ros_rl.core.robot_settings import RobotSettings

_IK_MAX_ITERATIONS = 60
_IK_MAX_STEP_RAD = 0.3  # per joint and iteration, so that the linearisation holds
_IK_DAMPING = 1e-6
_IK_TOLERANCE = 1e-9  # in metres and in radians


@dataclass(frozen=True)
class Capsule:
    """A collision capsule on one of the arm's links, with its ends in that link's frame."""

    link: int  # 0 is the base; link n is the child of the n-th joint
    radius_m: float
    start_m: tuple[float, float, float]
    end_m: tuple[float, float, float]
    housing: bool = False  # it is a joint's housing, which the simulator draws in another colour


@dataclass(frozen=True, eq=False)
class LinkHull:
    """A convex piece of a link, numbered as for a capsule: the hull of these points (n, 3) in the link's frame."""

    link: int
    points_m: Array


class Kinematics(ABC):
    """The kinematic model and collision geometry of an arm with its tool.

    The tool frame is the tool centre point (TCP): between the fingertips, with z pointing out of the flange and the
    jaws closing along x. A tool pose is (x, y, z, yaw) in the base frame, of a tool that points straight down.
    """

    lag_s: ClassVar[float] = 0.0  # the delay with which the joints follow their commands
    speed_limits_rad_s: tuple[float, ...]
    torque_limits_nm: tuple[float, ...]
    capsules: Sequence[Capsule]
    masses: Array | None = None  # (joints, 4): each link's centre of mass in its own frame, and its mass in kg
    link_from_flange = np.eye(4)  # a rotation, if the z of `robot.flange_frame` does not point out of the flange
    wrist_sign = -1  # 1 if the last joint increases the yaw of a tool that points down

    def __init__(
        self,
        robot: RobotSettings,
        names: Sequence[str],
        origins: Sequence[Array],
        limits_rad: Array,
        exact: bool = True,
    ) -> None:
        """Build the chain.

        Args:
            robot: Gives the joint prefix, the TCP offset and the wrist limits.
            names: The joints' names without the prefix, from the base outwards.
            origins: Each joint's 4 x 4 pose in its parent link, and then the flange's in the last link.
            limits_rad: (joints, 2), the lower and upper joint limits.
            exact: Whether the closed-form IK is exact for these origins. If not, it seeds the numerical IK.
        """
        self.joint_names = tuple(robot.joint_prefix + name for name in names)
        self.origins = np.array(origins)
        self.limits_rad = limits_rad
        self._exact = exact
        offset_m = robot.tool_x_m, robot.tool_y_m, robot.tool_length_m
        self.flange_from_tool = pose_from_rpy(offset_m, (0, 0, robot.tool_yaw_rad))
        self.wrist_range_rad = max(robot.wrist_min_rad, limits_rad[-1, 0]), min(robot.wrist_max_rad, limits_rad[-1, 1])

    @property
    def hulls(self) -> Sequence[LinkHull]:
        """The links' shapes for the simulator, if they are known more exactly than by `capsules`."""
        return ()

    @abstractmethod
    def wrist_flips(self, joints_rad: Array) -> bool:
        """Return whether the wrist flips along a path of joint angles (n, joints)."""

    @abstractmethod
    def _closed_form(self, x_m: Array, y_m: Array, z_m: Array, yaw_rad: Array) -> Array:
        """Return the nominal arm's elbow-up angles (n, joints) for a flange that points down; NaN out of reach."""

    def link_poses(self, joints_rad: Array) -> Array:
        """Return the poses (n, joints + 2, 4, 4) of the base, each link and the flange, for angles (n, joints)."""
        rotations = np.tile(np.eye(4), (*joints_rad.shape, 1, 1))
        rotations[..., 0, 0] = rotations[..., 1, 1] = np.cos(joints_rad)
        rotations[..., 1, 0] = np.sin(joints_rad)
        rotations[..., 0, 1] = -rotations[..., 1, 0]
        poses = [np.broadcast_to(np.eye(4), (len(joints_rad), 4, 4))]
        for parent_from_link in (*np.swapaxes(self.origins[:-1] @ rotations, 0, 1), self.origins[-1]):
            poses.append(poses[-1] @ parent_from_link)
        return np.stack(poses, axis=1)

    def forward(self, joints_rad: Array) -> Array:
        """Return the TCP's 4 x 4 pose in the base frame for one set of joint angles."""
        return np.asarray(self.link_poses(joints_rad[None])[0, -1] @ self.flange_from_tool)

    def tool_pose(self, joints_rad: Array) -> Array:
        """Return the TCP's (x, y, z, yaw) in the base frame for one set of joint angles."""
        pose = self.forward(joints_rad)
        return np.append(pose[:3, 3], math.atan2(pose[1, 0], pose[0, 0]))

    def inverse(self, path: Array, near_rad: Array | None = None) -> Array:
        """Solve the inverse kinematics along a path of tool poses, with the elbow up.

        Args:
            path: (n, 4) or (4,), tool poses as x, y, z and yaw.
            near_rad: Of the solutions that differ by whole revolutions, the one that starts nearest to these angles is
                taken. The default is the middle of each joint's range.

        Returns:
            (n, joints), continuous along the path.

        Raises:
            UnsafeMotionError: A pose is out of reach.
        """
        path = np.atleast_2d(path)
        flanges = pointing_down(path) @ inverse(self.flange_from_tool)
        with np.errstate(invalid="ignore", divide="ignore"):
            x_m, y_m, z_m = flanges[:, :3, 3].T
            joints = self._closed_form(x_m, y_m, z_m, np.arctan2(flanges[:, 1, 0], flanges[:, 0, 0]))
        if not self._exact and np.isfinite(joints).all():
            joints = self.solve(flanges, joints)
        if not np.isfinite(joints).all():
            x_m, y_m, z_m, _ = path[np.isfinite(joints).all(axis=1).argmin()]
            raise UnsafeMotionError(
                f"The point ({x_m:.3f}, {y_m:.3f}, {z_m:.3f}) m is out of the arm's reach. "
                "Keep the workspace and the home position within reach."
            )
        joints = np.unwrap(joints, axis=0)
        # The controller does not wrap angles, so it would sweep a whole revolution to an equivalent angle.
        revolutions = np.round(
            ((self.limits_rad.mean(axis=1) if near_rad is None else near_rad) - joints[0]) / math.tau
        )
        return np.asarray(joints + revolutions * math.tau)

    def solve(self, flanges: Array, seeds_rad: Array) -> Array:
        """Solve the inverse kinematics of arbitrary flange poses by damped least squares over all joints.

        Args:
            flanges: (n, 4, 4), in the base frame.
            seeds_rad: (n, joints), the initial guesses.

        Returns:
            (n, joints), with a row of NaN where it does not converge.
        """
        joints = np.array(seeds_rad, float)
        for _ in range(_IK_MAX_ITERATIONS):
            poses = self.link_poses(joints)
            rotation_error = Rotation.from_matrix(
                flanges[:, :3, :3] @ np.swapaxes(poses[:, -1, :3, :3], 1, 2)
            ).as_rotvec()
            error = np.hstack([flanges[:, :3, 3] - poses[:, -1, :3, 3], rotation_error])
            if (solved := np.abs(error).max(axis=1) < _IK_TOLERANCE).all():
                break
            axes, levers_m = poses[:, 1:-1, :3, 2], poses[:, -1:, :3, 3] - poses[:, 1:-1, :3, 3]
            jacobian_t = np.concatenate([np.cross(axes, levers_m), axes], axis=2)
            gram = np.swapaxes(jacobian_t, 1, 2) @ jacobian_t + _IK_DAMPING * np.eye(6)
            step = (jacobian_t @ np.linalg.solve(gram, error[..., None]))[..., 0]
            joints += step / np.maximum(np.abs(step).max(axis=1, keepdims=True) / _IK_MAX_STEP_RAD, 1)
        return np.where(solved[:, None], joints, np.nan)


def pointing_down(path: Array) -> Array:
    """Return the poses (n, 4, 4) whose z points down, for rows of x, y, z and yaw."""
    poses = np.tile(np.diag([1.0, -1.0, -1.0, 1.0]), (len(path), 1, 1))
    poses[:, 0, 0], poses[:, 1, 1] = np.cos(path[:, 3]), -np.cos(path[:, 3])
    poses[:, 0, 1] = poses[:, 1, 0] = np.sin(path[:, 3])
    poses[:, :3, 3] = path[:, :3]
    return poses


def planar_elbow_up_ik(radial_m: Array, vertical_m: Array, upper_arm_m: float, forearm_m: float) -> tuple[Array, Array]:
    """Solve a two-link arm in a vertical plane for a target relative to its shoulder.

    Returns:
        The upper arm's angle below the horizontal and the elbow's bend, in radians; NaN out of reach.
    """
    bend = np.arccos((radial_m**2 + vertical_m**2 - upper_arm_m**2 - forearm_m**2) / (2 * upper_arm_m * forearm_m))
    return -np.arctan2(vertical_m, radial_m) - np.arctan2(
        forearm_m * np.sin(bend), upper_arm_m + forearm_m * np.cos(bend)
    ), bend
