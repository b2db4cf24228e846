"""Joins the rest-to-rest trajectories of a pick into one approach and one carry, for a shorter cycle time."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.errors import UnsafeMotionError
from ros_rl.core.settings import Settings
from ros_rl.core.trajectory import Trajectory
from ros_rl.execution.clearance import collision_map_of
from ros_rl.execution.collisions import PlanningScene
from ros_rl.execution.validator import TrajectoryValidator
from ros_rl.robots.arms import kinematics_of
from ros_rl.robots.blending import Leg, plan_blended_path
from ros_rl.robots.gripper import GripperShape
from ros_rl.robots.paths import Waypoint, plan_path

_PROBE_M = 0.003
_OVER_OBJECTS_M = 0.02  # The arm turns a corner, and moves at its travel speed, only this far above all that is near.
_LEVERED_UP_M = 0.04  # A lift can raise the end of a neighbouring object by about this much.
_SMALL_BLEND_M = 0.02  # At a route's other corners.


@dataclass(frozen=True)
class BlendedApproach:
    """The travel and the descent as one trajectory, to be run under the force limit.

    Attributes:
        trajectory: It has passed the validator.
        gate_z_m: Below this height, over the target, the fingers must have their gap.
        gate_s: When the TCP gets there.
    """

    trajectory: Trajectory
    gate_z_m: float
    gate_s: float


@dataclass(frozen=True)
class BlendedCarry:
    """The motion of a grasped object to the drop-off position, to be run under the force limit.

    Attributes:
        probe: A slow lift of a few millimetres, which shows whether the object is free.
        trajectory: The rest of the lift, the travel and any descent.
    """

    probe: Trajectory
    trajectory: Trajectory


class BlendPlanner:
    """Rounds the corners of validated routes, and validates the result. Where that fails it returns None."""

    def __init__(self, settings: Settings, validator: TrajectoryValidator) -> None:
        self._robot = settings.robot
        self._validator = validator
        self._kinematics = kinematics_of(settings.robot)
        self._contact_speed_m_s = min(settings.safety.contact_speed_m_s, settings.robot.approach_speed_m_s)
        shape = GripperShape.of(settings.gripper)
        self._gripper_radius_m = float(np.hypot(shape.palm_thickness_m, shape.palm_width_m)) / 2
        # An arm that lags would cut the rounded corners further, and only a force limit makes up for the missing stops.
        self.enabled = bool(settings.robot.blend_m and settings.force_guarded and not self._kinematics.lag_s)

    def approach(self, travel: Trajectory, descent: Trajectory, scene: PlanningScene) -> BlendedApproach | None:
        """Join a travel to the descent that follows it, whose last leg is at the contact speed."""
        route = self._corners([travel])
        above, *lower = (np.append(route[-1][:2], [pose[2], route[-1][3]]) for pose in self._corners([descent]))
        if len(route) < 2 or not lower:
            return None
        slow = lower[0] if len(lower) > 1 else above
        gate = _at_z(above, np.clip(self._free_z_m(above, route[-2], scene), slow[2], above[2]))
        legs = [
            *self._route_legs(route, at_start=False),
            Leg(gate, self._robot.travel_speed_m_s, blend_start_m=self._robot.blend_m),
            Leg(slow, self._robot.approach_speed_m_s),
            Leg(lower[-1], self._contact_speed_m_s),
        ]
        if not (trajectory := self._validated(travel.positions_rad[0], legs, replace(scene, guarded=True))):
            return None
        heights_z_m = self._tool_poses(trajectory.positions_rad)[:, 2]
        last_above = np.flatnonzero(heights_z_m >= gate[2] - 1e-4)[-1]
        return BlendedApproach(trajectory, float(gate[2]), float(trajectory.times_s[last_above]))

    def carry(self, low_rad: Array, onward: Sequence[Trajectory], scene: PlanningScene) -> BlendedCarry | None:
        """Join a lift from these joint angles to the trajectories that follow it. `scene` has the object hanging."""
        x_m, y_m, z_m, _ = self._kinematics.tool_pose(low_rad)
        route = self._corners(onward)
        while len(route) > 1 and np.linalg.norm(route[1][:2] - route[0][:2]) < 1e-4:
            route.pop(0)  # The route's own rise is a part of the lift.
        if len(route) < 2 or route[0][2] < z_m + 2 * _PROBE_M:
            return None
        probe = plan_path(low_rad, [Waypoint(x_m, y_m, z_m + _PROBE_M, None, self._contact_speed_m_s)], self._robot)
        gate = _at_z(route[0], np.clip(self._free_z_m(route[0], route[1], scene), z_m + _PROBE_M, route[0][2]))
        legs = [
            Leg(gate, self._robot.approach_speed_m_s),
            Leg(route[0], self._robot.travel_speed_m_s, blend_end_m=self._robot.blend_m),
            *self._route_legs(route, at_start=True),
        ]
        # The probe is the start of the lift, which has been validated.
        trajectory = self._validated(probe.positions_rad[-1], legs, replace(scene, lifting_at=(x_m, y_m)))
        return BlendedCarry(probe, trajectory) if trajectory else None

    def _route_legs(self, route: list[Array], at_start: bool) -> list[Leg]:
        """Return a route's legs. The corner over the objects, at its start or its end, gets the full blend."""
        robot, small_m, legs = self._robot, min(_SMALL_BLEND_M, self._robot.blend_m), []
        for start, end in itertools.pairwise(route):
            vertical = np.linalg.norm(end[:2] - start[:2]) < 1e-4
            legs.append(Leg(end, robot.approach_speed_m_s if vertical else robot.travel_speed_m_s, small_m, small_m))
        if at_start:
            return [replace(legs[0], blend_start_m=robot.blend_m), *legs[1:]]
        return [*legs[:-1], replace(legs[-1], blend_end_m=robot.blend_m)]

    def _free_z_m(self, corner: Array, beyond: Array, scene: PlanningScene) -> float:
        """Return the fingertips' height above which the corner, and the way from it to `beyond`, may be rounded."""
        assert scene.heightmap is not None
        way_m = beyond[:2] - corner[:2]
        end_m = corner[:2] + way_m * min(self._robot.blend_m / max(float(np.linalg.norm(way_m)), 1e-9), 1.0)
        radius_m = max(self._gripper_radius_m, scene.held.radius_m if scene.held else 0.0)
        top_z_m = collision_map_of(scene.heightmap).highest_along_z_m(corner[:2], end_m, radius_m)
        return top_z_m + (scene.held.overhang_m + _LEVERED_UP_M if scene.held else 0.0) + _OVER_OBJECTS_M

    def _corners(self, trajectories: Sequence[Trajectory]) -> list[Array]:
        """Return the tool poses at which consecutive trajectories are at rest, each once."""
        poses = self._tool_poses(np.vstack([each.positions_rad for each in trajectories]))
        rests = poses[~np.vstack([each.velocities_rad_s for each in trajectories]).any(axis=1)]
        return [rests[0], *rests[1:][np.abs(np.diff(rests, axis=0)).max(axis=1) > 1e-5]]

    def _tool_poses(self, joints_rad: Array) -> Array:
        """Return (n, 4): x, y, z and a yaw that does not jump."""
        tools = self._kinematics.link_poses(joints_rad)[:, -1] @ self._kinematics.flange_from_tool
        yaws_rad = np.unwrap(np.arctan2(tools[:, 1, 0], tools[:, 0, 0]))
        return np.column_stack([tools[:, :3, 3], yaws_rad - yaws_rad[0] + self._kinematics.tool_pose(joints_rad[0])[3]])

    def _validated(self, start_rad: Array, legs: list[Leg], scene: PlanningScene) -> Trajectory | None:
        try:
            return self._validator.check(plan_blended_path(start_rad, legs, self._robot), start_rad, scene)
        except UnsafeMotionError:
            return None


def _at_z(pose: Array, z_m: float) -> Array:
    return np.array([pose[0], pose[1], z_m, pose[3]])
