"""Routes of the tool over and around obstacles and keep-out boxes."""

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

_SIDE_MARGIN_M = 0.015  # between the gripper or its object, and whatever it passes without going over it
_OVER_BOX_M = MARGIN_M + 0.005
_LINK_LIFT_M = 0.1  # a second try this much higher clears the wrist and the forearm
# Each via point: how far along the straight line it lies, as a fraction, and how far to its left, in metres.
_VIA_POINTS = (
    (0.5, 0.0),
    (0.8, 0.0),
    (0.2, 0.0),
    *((along, side * aside_m) for aside_m in (0.12, 0.24) for along in (0.5, 0.9, 0.1) for side in (1, -1)),
)


class RoutePlanner:
    """Tries a fixed list of routes, the shortest first, and returns the first that passes the guard."""

    def __init__(self, settings: Settings, guard: TrajectoryValidator) -> None:
        self._settings, self._robot, self._guard = settings, settings.robot, guard
        self._kinematics, shape = kinematics_of(settings.robot), GripperShape.of(settings.gripper)
        self._gripper_radius_m = float(np.hypot(shape.palm_thickness_m, shape.palm_width_m)) / 2

    def plan(
        self, start_rad: Array, goal_m: Sequence[float], yaws_rad: Sequence[float | None], planning_scene: PlanningScene
    ) -> Trajectory:
        """Up, and across to the goal's x and y. It ends above all obstacles there, and no lower than the goal's z.

        Args:
            yaws_rad: The acceptable yaws at the goal, the best first. None keeps the present one.
        """
        start_m, refusal, tried = self._kinematics.tool_pose(start_rad)[:3], None, set()
        outline_m = None  # of a held object that is not turned on the way, from the TCP, in the base's axes
        if planning_scene.held and len(planning_scene.held.outline_m):
            outline_m = planning_scene.held.outline_in_base_m(self._kinematics.forward(start_rad))[:, :2] - start_m[:2]
        routes = [
            self._routes(start_m, np.array(goal_m), planning_scene, None if yaw is not None else outline_m)
            for yaw in yaws_rad
        ]
        for stops_m, yaw_rad in zip(
            itertools.chain.from_iterable(zip(*routes, strict=True)), itertools.cycle(yaws_rad)
        ):
            if (key := (stops_m.round(3).tobytes(), yaw_rad)) in tried:
                continue
            tried.add(key)
            way = [Waypoint(x_m, y_m, z_m, yaw_rad, self._robot.travel_speed_m_s) for x_m, y_m, z_m in stops_m]
            way[0] = replace(way[0], yaw_rad=None, speed_m_s=self._robot.approach_speed_m_s)
            try:
                return self._guard.check(plan_path(start_rad, way, self._robot), start_rad, planning_scene)
            except UnsafeMotionError as error:
                refusal = refusal or error
        assert refusal is not None
        raise refusal

    def _routes(
        self, start_m: Array, goal_m: Array, planning_scene: PlanningScene, outline_m: Array | None
    ) -> Iterator[Array]:
        """Each is (stops, 3), and begins straight above the start."""
        boxes = (*self._settings.safety.keep_out_m, *planning_scene.unseen)
        straight = [start_m[:2], goal_m[:2]]
        heights = start_m[2], goal_m[2]
        if planning_scene.heightmap is not None:  # above everything on the table, which also suits the links
            over_z_m = highest_bounded_z_m(planning_scene.heightmap) + self._clearance_m(planning_scene)
            for over in ((), boxes):
                yield self._stops_m(straight, heights, planning_scene, outline_m, over, over_z_m)
        elif planning_scene.unseen:  # the guard lets the tool rise out of them, but only at its start
            yield self._stops_m(straight, heights, planning_scene, outline_m, planning_scene.unseen)
        ahead_m = goal_m[:2] - start_m[:2]
        left = np.array([-ahead_m[1], ahead_m[0]]) / max(float(np.linalg.norm(ahead_m)), 1e-9)
        for via in (None, *_VIA_POINTS):
            line = [start_m[:2], start_m[:2] + via[0] * ahead_m + via[1] * left, goal_m[:2]] if via else straight
            for over in ((), boxes):
                yield (stops_m := self._stops_m(line, heights, planning_scene, outline_m, over))
            if not via or not via[1]:
                yield stops_m + np.array([0, 0, _LINK_LIFT_M])

    def _stops_m(
        self,
        line_m: list[Array],
        end_heights_m: tuple[float, float],
        planning_scene: PlanningScene,
        outline_m: Array | None,
        boxes: Sequence[Box],
        least_z_m: float = -np.inf,
    ) -> Array:
        """Each stop is as high as the legs on both sides of it need, so a sloping leg is high enough throughout."""
        legs_z_m = [
            max(self._leg_z_m(a, b, planning_scene, outline_m, boxes), least_z_m) for a, b in itertools.pairwise(line_m)
        ]
        heights_z_m = [max(pair) for pair in itertools.pairwise([end_heights_m[0], *legs_z_m, end_heights_m[1]])]
        return np.column_stack([line_m, heights_z_m])

    def _leg_z_m(
        self, start_m: Array, end_m: Array, planning_scene: PlanningScene, outline_m: Array | None, boxes: Sequence[Box]
    ) -> float:
        held, top_z_m = planning_scene.held, self._settings.workspace.z_min_m
        radius_m = max(self._gripper_radius_m, held.radius_m if held else 0.0) + _SIDE_MARGIN_M
        points_m = np.linspace(start_m, end_m, 40)
        if (heightmap := planning_scene.heightmap) is not None:
            swept_m = radius_m if outline_m is None else self._gripper_radius_m + _SIDE_MARGIN_M
            top_z_m = max(top_z_m, _highest_along_z_m(heightmap, tuple(start_m), tuple(end_m), swept_m))
            if outline_m is not None:
                tops_z_m = collision_map_of(heightmap).highest_near_z_m(points_m[:, None] + outline_m, _SIDE_MARGIN_M)
                top_z_m = float(tops_z_m.max(initial=top_z_m, where=tops_z_m < UNBOUNDED_Z_M))
        z_m = top_z_m + self._clearance_m(planning_scene)
        for box in sorted(boxes, key=lambda box: box[4]):
            near = np.linalg.norm(points_m - points_m.clip(box[0:4:2], box[1:4:2]), axis=1).min() < radius_m
            if near and box[4] < z_m + self._robot.tool_length_m:  # a higher box is passed underneath
                z_m = max(z_m, box[5] + (held.overhang_m if held else 0.0) + _OVER_BOX_M)
        return z_m

    def _clearance_m(self, planning_scene: PlanningScene) -> float:
        """Without a heightmap, boxes stand for what is on the table."""
        hover_m = 0.0 if planning_scene.heightmap is None else self._settings.primitives.hover_m
        return (planning_scene.held.overhang_m if planning_scene.held else 0.0) + hover_m


@lru_cache(maxsize=4)
def _highest_along_z_m(
    heightmap: Heightmap, start_m: tuple[float, ...], end_m: tuple[float, ...], radius_m: float
) -> float:
    """Routes that differ only in their heights follow each other, and share their legs."""
    return collision_map_of(heightmap).highest_along_z_m(np.array(start_m), np.array(end_m), radius_m)
