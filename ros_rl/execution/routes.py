"""Plans Cartesian routes of the tool over and around obstacles and keep-out boxes."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.errors import UnsafeMotionError
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.obstacles import UNBOUNDED_Z_M
from ros_rl.core.settings import Settings
from ros_rl.core.trajectory import Trajectory
from ros_rl.execution.clearance import collision_map_of, highest_bounded_z_m
from ros_rl.execution.collisions import MARGIN_M, Box, PlanningScene
from ros_rl.execution.validator import TrajectoryValidator
from ros_rl.robots.arms import kinematics_of
from ros_rl.robots.gripper import GripperShape
from ros_rl.robots.paths import Waypoint, plan_path

_SIDE_MARGIN_M = 0.015  # Between the gripper or its object, and whatever it passes without going over it.
_OVER_BOX_M = MARGIN_M + 0.005
_LINK_LIFT_M = 0.1  # A second try this much higher clears the wrist and the forearm.
# Each via point: how far along the straight line it lies, as a fraction, and how far to its left, in metres.
_VIA_POINTS = (
    (0.5, 0.0),
    (0.8, 0.0),
    (0.2, 0.0),
    *((along, side * aside_m) for aside_m in (0.12, 0.24) for along in (0.5, 0.9, 0.1) for side in (1, -1)),
)


class RoutePlanner:
    """Tries a fixed list of routes, the shortest first, and returns the first that passes the validator."""

    def __init__(self, settings: Settings, validator: TrajectoryValidator) -> None:
        self._settings = settings
        self._robot = settings.robot
        self._validator = validator
        self._kinematics = kinematics_of(settings.robot)
        shape = GripperShape.of(settings.gripper)
        self._gripper_radius_m = float(np.hypot(shape.palm_thickness_m, shape.palm_width_m)) / 2

    def plan(
        self,
        start_rad: Array,
        goal_m: Sequence[float],
        yaws_rad: Sequence[float | None],
        scene: PlanningScene,
        exact_yaw: bool = False,
    ) -> Trajectory:
        """Plan up, and across to the goal's x and y. The route ends above all obstacles there.

        Args:
            start_rad: The joint angles to start from.
            goal_m: (x, y, z). The route ends no lower than this z.
            yaws_rad: The acceptable yaws at the goal, the best first. None keeps the present one.
            scene: What to avoid.
            exact_yaw: Whether a yaw that is half a turn off will not do.

        Raises:
            UnsafeMotionError: That of the first route, if none is safe.
        """
        start_m, refusal, tried = self._kinematics.tool_pose(start_rad)[:3], None, set()
        outline_m = None  # Of a held object that keeps its yaw: offsets from the TCP, in the base's axes.
        if scene.held and len(scene.held.outline_m):
            outline_m = scene.held.outline_in_base_m(self._kinematics.forward(start_rad))[:, :2] - start_m[:2]
        routes = [
            self._candidate_routes(start_m, np.array(goal_m), scene, None if yaw is not None else outline_m)
            for yaw in yaws_rad
        ]
        for route_m, yaw_rad in zip(
            itertools.chain.from_iterable(zip(*routes, strict=True)), itertools.cycle(yaws_rad)
        ):
            if (key := (route_m.round(3).tobytes(), yaw_rad)) in tried:
                continue
            tried.add(key)
            waypoints = [
                Waypoint(x_m, y_m, z_m, yaw_rad, self._robot.travel_speed_m_s, exact_yaw) for x_m, y_m, z_m in route_m
            ]
            waypoints[0] = replace(waypoints[0], yaw_rad=None, speed_m_s=self._robot.approach_speed_m_s)
            try:
                return self._validator.check(plan_path(start_rad, waypoints, self._robot), start_rad, scene)
            except UnsafeMotionError as error:
                refusal = refusal or error
        assert refusal is not None
        raise refusal

    def _candidate_routes(
        self, start_m: Array, goal_m: Array, scene: PlanningScene, outline_m: Array | None
    ) -> Iterator[Array]:
        """Yield routes as waypoints (n, 3). Each begins straight above the start."""
        walls = self._settings.tote.walls_m(self._settings.workspace)
        boxes = (*self._settings.safety.keep_out_m, *scene.unseen, *walls)
        straight = [start_m[:2], goal_m[:2]]
        end_heights_m = start_m[2], goal_m[2]
        if scene.heightmap is not None:  # First try above everything on the table, which also clears the links.
            over_z_m = highest_bounded_z_m(scene.heightmap) + self._clearance_m(scene)
            for over in ((), boxes):
                yield self._route_m(straight, end_heights_m, scene, outline_m, over, over_z_m)
        elif scene.unseen:  # The validator lets the tool rise out of these boxes, but only at its start.
            yield self._route_m(straight, end_heights_m, scene, outline_m, scene.unseen)
        ahead_m = goal_m[:2] - start_m[:2]
        left = np.array([-ahead_m[1], ahead_m[0]]) / max(float(np.linalg.norm(ahead_m)), 1e-9)
        for via in (None, *_VIA_POINTS):
            line = [start_m[:2], start_m[:2] + via[0] * ahead_m + via[1] * left, goal_m[:2]] if via else straight
            for over in ((), boxes):
                yield (route_m := self._route_m(line, end_heights_m, scene, outline_m, over))
            if not via or not via[1]:
                yield route_m + np.array([0, 0, _LINK_LIFT_M])

    def _route_m(
        self,
        line_m: list[Array],
        end_heights_m: tuple[float, float],
        scene: PlanningScene,
        outline_m: Array | None,
        boxes: Sequence[Box],
        min_z_m: float = -np.inf,
    ) -> Array:
        """Raise each point of the line as high as both its legs need, so a sloping leg is high enough throughout."""
        legs_z_m = [max(self._leg_z_m(a, b, scene, outline_m, boxes), min_z_m) for a, b in itertools.pairwise(line_m)]
        heights_z_m = [max(pair) for pair in itertools.pairwise([end_heights_m[0], *legs_z_m, end_heights_m[1]])]
        return np.column_stack([line_m, heights_z_m])

    def _leg_z_m(
        self, start_m: Array, end_m: Array, scene: PlanningScene, outline_m: Array | None, boxes: Sequence[Box]
    ) -> float:
        held, top_z_m = scene.held, self._settings.workspace.z_min_m
        radius_m = max(self._gripper_radius_m, held.radius_m if held else 0.0) + _SIDE_MARGIN_M
        points_m = np.linspace(start_m, end_m, 40)
        if (heightmap := scene.heightmap) is not None:
            swept_m = radius_m if outline_m is None else self._gripper_radius_m + _SIDE_MARGIN_M
            top_z_m = max(top_z_m, _highest_along_z_m(heightmap, tuple(start_m), tuple(end_m), swept_m))
            if outline_m is not None:
                tops_z_m = collision_map_of(heightmap).highest_near_z_m(points_m[:, None] + outline_m, _SIDE_MARGIN_M)
                top_z_m = float(tops_z_m.max(initial=top_z_m, where=tops_z_m < UNBOUNDED_Z_M))
        z_m = top_z_m + self._clearance_m(scene)
        for box in sorted(boxes, key=lambda box: box[4]):
            near = np.linalg.norm(points_m - points_m.clip(box[0:4:2], box[1:4:2]), axis=1).min() < radius_m
            if near and box[4] < z_m + self._robot.tool_length_m:  # A higher box is passed underneath.
                z_m = max(z_m, box[5] + (held.overhang_m if held else 0.0) + _OVER_BOX_M)
        return z_m

    def _clearance_m(self, scene: PlanningScene) -> float:
        """Return how far the fingertips stay above obstacles. Boxes that stand in for a heightmap need no hover."""
        hover_m = 0.0 if scene.heightmap is None else self._settings.primitives.hover_m
        return (scene.held.overhang_m if scene.held else 0.0) + hover_m


@lru_cache(maxsize=4)
def _highest_along_z_m(
    heightmap: Heightmap, start_m: tuple[float, ...], end_m: tuple[float, ...], radius_m: float
) -> float:
    """Cache the lookup, since consecutive routes often share their legs and differ only in height."""
    return collision_map_of(heightmap).highest_along_z_m(np.array(start_m), np.array(end_m), radius_m)
