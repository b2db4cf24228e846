"""Kinematics of any serial arm of six or seven joints, from its URDF."""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache

import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.robot_settings import DESCRIPTION_TOPIC, RobotSettings
from ros_rl.robots.kinematics import Capsule, Kinematics, LinkHull, pointing_down
from ros_rl.robots.urdf.chain import Chain, read_chain
from ros_rl.robots.urdf.documents import read_description
from ros_rl.robots.urdf.links import bounding_capsule, link_hulls, link_masses
from ros_rl.robots.urdf.postures import PlanarPosture, planar_postures

_EXACT = 3e-5  # In metres and radians. A URDF that rounds a right angle to 1.5708 is within this.
_SEEDS = 200  # Of the search for a posture, for an arm that has no closed form.


class UrdfKinematics(Kinematics):
    """Kinematics, limits, collision geometry and masses from `robot.urdf`.

    The working posture is the branch of the inverse kinematics that reaches most of a table in front of the arm. It is
    in closed form if `postures` applies, and otherwise solved numerically from one fixed seed.

    Attributes:
        chain: The joints and links that were read.
    """

    def __init__(self, robot: RobotSettings) -> None:
        self.chain = chain = _chain_of(robot.urdf, robot.xacro_args, robot.base_frame, robot.flange_frame)
        super().__init__(robot, chain.names, chain.origins, chain.limits[:, :2])
        self.speed_limits_rad_s, self.torque_limits_nm = (tuple(each) for each in chain.limits[:, 2:].T.tolist())
        self.masses = link_masses(chain)
        self.wrist_sign = -1 if self.origins[-1, 2, 2] > 0 else 1
        self.link_from_flange = chain.link_from_flange
        if self.wrist_range_rad[1] - self.wrist_range_rad[0] < math.pi:
            raise RosRlError(
                f"'{chain.names[-1]}' turns by under half a turn, so the jaws could not take every yaw. Check its "
                "limits, robot.wrist_min_rad and robot.wrist_max_rad."
            )
        targets = self._table_targets()
        self._posture: PlanarPosture | None = max(
            planar_postures(self), key=lambda each: self._rating(each.joints_rad, targets), default=None
        )
        if self._posture:
            self._roll_joint = max(set(range(1, len(chain.names) - 1)) - set(self._posture.pitch_joints))
            with np.errstate(invalid="ignore"):
                flanges = self.link_poses(self._posture.joints_rad(*targets.T))[:, -1]
            self._exact = bool(np.nanmax(np.abs(flanges - pointing_down(targets)), initial=0) < _EXACT)
        else:
            self._roll_joint, self._exact = len(chain.names) - 3, False
            self._seed_rad = self._best_seed_rad(targets)

    @property
    def hulls(self) -> Sequence[LinkHull]:
        """The links' convex pieces. The meshes are read when these are first needed."""
        return _hulls_of(self.chain)

    @cached_property
    def capsules(self) -> Sequence[Capsule]:  # type: ignore[override]
        """A capsule around each hull."""
        return [bounding_capsule(hull) for hull in self.hulls]

    def wrist_flips(self, joints_rad: Array) -> bool:
        """Return whether the wrist joint that the working posture holds still sweeps over 90° along a path."""
        return bool(np.ptp(joints_rad[:, self._roll_joint]) > math.pi / 2)

    def _closed_form(self, x_m: Array, y_m: Array, z_m: Array, yaw_rad: Array) -> Array:
        if self._posture:
            return self._posture.joints_rad(x_m, y_m, z_m, yaw_rad)
        return self._turned_rad(self._seed_rad, x_m, y_m, yaw_rad)

    def _turned_rad(self, seed_rad: Array, x_m: Array, y_m: Array, yaw_rad: Array) -> Array:
        """Return a seed for each target, with its first joint turned to that bearing and its last to that yaw."""
        flange, (axis_x_m, axis_y_m) = self.link_poses(seed_rad[None])[0, -1], self.origins[0, :2, 3]
        seed_bearing_rad = math.atan2(flange[1, 3] - axis_y_m, flange[0, 3] - axis_x_m)
        pan_rad = (np.arctan2(y_m - axis_y_m, x_m - axis_x_m) - seed_bearing_rad) * (abs(self.origins[0, 2, 2]) > 0.9)
        joints_rad = np.tile(seed_rad, (len(x_m), 1))
        joints_rad[:, 0] += np.sign(self.origins[0, 2, 2]) * pan_rad
        joints_rad[:, -1] += self.wrist_sign * (yaw_rad - math.atan2(flange[1, 0], flange[0, 0]) - pan_rad)
        return joints_rad

    def _table_targets(self) -> Array:
        """Return flange poses (n, 4) over a table at the base's height. The first is in the middle of them."""
        reach_m, (x_m, y_m, z_m) = np.linalg.norm(self.origins[2:-1, :3, 3], axis=1).sum(), self.origins[0, :3, 3]
        return np.array(
            [
                (x_m + out * reach_m, y_m + side * reach_m, z_m + up * reach_m, 0.0)
                for out, side, up in itertools.product(
                    (0.55, 0.3, 0.4, 0.7, 0.8, 0.9, 1.0), (0, -0.25), (0.1, -0.1, 0.3)
                )
            ]
        )

    def _rating(self, solver: Callable[..., Array], targets: Array) -> tuple[int, float]:
        """Return how many targets a branch reaches within the limits, and how near to their middles it stays."""
        with np.errstate(invalid="ignore"):
            joints_rad = solver(*targets.T)[:, :-1]
        low_rad, high_rad = self.limits_rad[:-1].T
        from_middle_rad = np.abs(np.remainder(joints_rad - (low_rad + high_rad) / 2 + math.pi, math.tau) - math.pi)
        reached = (from_middle_rad < (high_rad - low_rad) / 2 - 0.01).all(axis=1)
        return int(reached.sum()), -float(from_middle_rad[reached].sum())

    def _best_seed_rad(self, targets: Array) -> Array:
        """Solve for the middle target from random seeds, and return the elbow-up solution that reaches the most."""
        low_rad, high_rad = self.limits_rad.T
        guesses_rad = np.random.default_rng(0).uniform(low_rad, high_rad, (_SEEDS, len(self.joint_names)))
        solved_rad = self.solve(np.repeat(pointing_down(targets[:1]), _SEEDS, axis=0), guesses_rad)
        solved_rad = solved_rad[np.isfinite(solved_rad).all(axis=1)]
        if not len(solved_rad):
            raise RosRlError(
                f"The arm of '{self.chain.path}' cannot point its flange down in front of its base. Check that z is "
                "up in workspace.frame, and that z points out of robot.flange_frame."
            )
        heights_m = self.link_poses(solved_rad)[:, :, 2, 3].sum(axis=1).round(2)
        highest = np.unique(-heights_m, return_index=True)[1][:4]

        def rating(seed_rad: Array) -> int:
            def solver(x_m: Array, y_m: Array, _: Array, yaw_rad: Array) -> Array:
                return self.solve(pointing_down(targets), self._turned_rad(seed_rad, x_m, y_m, yaw_rad))

            return self._rating(solver, targets)[0]

        return np.asarray(max(solved_rad[highest], key=rating))


@lru_cache(maxsize=8)
def _chain_of(uri: str, xacro_arguments: str, base: str, flange: str) -> Chain:
    if uri == DESCRIPTION_TOPIC:
        raise RosRlError(
            f"robot.urdf is '{uri}', which only a real arm's ROS graph provides. Give the file instead; "
            "`ros-rl init --live` saves it."
        )
    return read_chain(*read_description(uri, xacro_arguments), base, flange)


_hulls_of = lru_cache(maxsize=8)(link_hulls)
