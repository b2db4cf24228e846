"""An arm as a chain of joints that each turn about their own z axis."""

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

_STEPS, _LONGEST_STEP_RAD, _DAMPING, _SOLVED = 60, 0.3, 1e-6, 1e-9


@dataclass(frozen=True)
class Capsule:
    """A piece of the arm's body."""

    link: int  # 0 is the base; link n is what the n-th joint turns
    radius_m: float
    start_m: tuple[float, float, float]
    end_m: tuple[float, float, float]
    housing: bool = False  # of a joint, which the simulator paints otherwise


class Kinematics(ABC):
    """The tool's frame is between the fingertips, with z pointing out of the flange and the jaws closing along x.

    A tool pose is (x, y, z, yaw), of a tool that points straight down.
    """

    lag_s: ClassVar[float] = 0.0  # by which the joints trail their commands
    speed_limits_rad_s: ClassVar[tuple[float, ...]]
    torque_limits_nm: ClassVar[tuple[float, ...]]
    body: Sequence[Capsule]

    def __init__(
        self,
        robot: RobotSettings,
        names: Sequence[str],
        origins: Sequence[Array],
        limits_rad: Array,
        exact: bool = True,
    ) -> None:
        """`origins` has each joint's pose in the link before it, and then the flange's in the last link."""
        self.joint_names = tuple(robot.joint_prefix + name for name in names)
        self.origins, self.limits_rad, self._exact = np.array(origins), limits_rad, exact
        offset_m = robot.tool_x_m, robot.tool_y_m, robot.tool_length_m
        self.flange_from_tool = pose_from_rpy(offset_m, (0, 0, robot.tool_yaw_rad))
        self.wrist_range_rad = max(robot.wrist_min_rad, limits_rad[-1, 0]), min(robot.wrist_max_rad, limits_rad[-1, 1])

    @abstractmethod
    def flips(self, joints_rad: Array) -> bool:
        """Whether the wrist turns over along a path (n, joints)."""

    @abstractmethod
    def _closed_form(self, x_m: Array, y_m: Array, z_m: Array, yaw_rad: Array) -> Array:
        """The nominal arm's elbow-up angles (n, joints) for a flange that points down; NaN out of reach."""

    def frames(self, joints_rad: Array) -> Array:
        """For angles (n, joints), the poses (n, joints + 2, 4, 4) of the base, each link, and the flange."""
        turns = np.tile(np.eye(4), (*joints_rad.shape, 1, 1))
        turns[..., 0, 0] = turns[..., 1, 1] = np.cos(joints_rad)
        turns[..., 1, 0] = np.sin(joints_rad)
        turns[..., 0, 1] = -turns[..., 1, 0]
        poses = [np.broadcast_to(np.eye(4), (len(joints_rad), 4, 4))]
        for step in (*np.swapaxes(self.origins[:-1] @ turns, 0, 1), self.origins[-1]):
            poses.append(poses[-1] @ step)
        return np.stack(poses, axis=1)

    def forward(self, joints_rad: Array) -> Array:
        """base_from_tool, as a 4 x 4 matrix."""
        return np.asarray(self.frames(joints_rad[None])[0, -1] @ self.flange_from_tool)

    def tool_pose(self, joints_rad: Array) -> Array:
        pose = self.forward(joints_rad)
        return np.append(pose[:3, 3], math.atan2(pose[1, 0], pose[0, 0]))

    def inverse(self, path: Array, near_rad: Array | None = None) -> Array:
        """Elbow-up angles (n, joints) along a path of tool poses (n, 4), continuous and starting near `near_rad`."""
        path = np.atleast_2d(path)
        flanges = _pointing_down(path) @ inverse(self.flange_from_tool)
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
        # The controller does not wrap angles, so an equivalent angle a turn away would be a lunge.
        turns = np.round(((0 if near_rad is None else near_rad) - joints[0]) / math.tau)
        return np.asarray(joints + turns * math.tau)

    def solve(self, flanges: Array, seeds_rad: Array) -> Array:
        """Angles for any flange poses (n, 4, 4), by damped least squares over all joints; NaN where it finds none."""
        joints = np.array(seeds_rad, float)
        for _ in range(_STEPS):
            frames = self.frames(joints)
            turn = Rotation.from_matrix(flanges[:, :3, :3] @ np.swapaxes(frames[:, -1, :3, :3], 1, 2)).as_rotvec()
            error = np.hstack([flanges[:, :3, 3] - frames[:, -1, :3, 3], turn])
            if (solved := np.abs(error).max(axis=1) < _SOLVED).all():
                break
            axes, levers_m = frames[:, 1:-1, :3, 2], frames[:, -1:, :3, 3] - frames[:, 1:-1, :3, 3]
            columns = np.concatenate([np.cross(axes, levers_m), axes], axis=2)  # the Jacobian, transposed
            gram = np.swapaxes(columns, 1, 2) @ columns + _DAMPING * np.eye(6)
            step = (columns @ np.linalg.solve(gram, error[..., None]))[..., 0]
            joints += step / np.maximum(np.abs(step).max(axis=1, keepdims=True) / _LONGEST_STEP_RAD, 1)
        return np.where(solved[:, None], joints, np.nan)


def _pointing_down(path: Array) -> Array:
    poses = np.tile(np.diag([1.0, -1.0, -1.0, 1.0]), (len(path), 1, 1))
    poses[:, 0, 0], poses[:, 1, 1] = np.cos(path[:, 3]), -np.cos(path[:, 3])
    poses[:, 0, 1] = poses[:, 1, 0] = np.sin(path[:, 3])
    poses[:, :3, 3] = path[:, :3]
    return poses


def elbow_up(out_m: Array, up_m: Array, upper_m: float, fore_m: float) -> tuple[Array, Array]:
    """Two links in a vertical plane: the first one's angle below the horizontal, and the bend between them."""
    bend = np.arccos((out_m**2 + up_m**2 - upper_m**2 - fore_m**2) / (2 * upper_m * fore_m))
    return -np.arctan2(up_m, out_m) - np.arctan2(fore_m * np.sin(bend), upper_m + fore_m * np.cos(bend)), bend
