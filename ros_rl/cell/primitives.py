"""Planning push, grasp and place."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ros_rl.cell.clearance import Footprint, ceiling_z_m
from ros_rl.cell.collisions import Box, Held, Situation
from ros_rl.cell.guard import Guard
from ros_rl.core.actions import Action, Primitive
from ros_rl.core.arrays import Array
from ros_rl.core.errors import UnsafeMotionError
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.settings import Settings
from ros_rl.core.trajectory import Trajectory
from ros_rl.robots.arms import kinematics_of
from ros_rl.robots.gripper import GripperShape
from ros_rl.robots.paths import Waypoint, plan_path

GRIP_PATCH_M = 0.016  # the part of an object's top that a grasp is measured from
MAX_OVERHANG_M = 0.08  # how far a held object is taken to reach below the fingertips, when that is not known
_PUSH_HEIGHT_M, _BACK_OFF_M = 0.01, 0.01


@dataclass(frozen=True)
class Plan:
    """Every primitive is: set the fingers, travel, go down (and along), work the fingers, go home."""

    travel: Trajectory
    contact: tuple[Trajectory, ...]  # under the force limit
    retreat: Trajectory  # home, or to the drop-off
    return_home: Trajectory | None  # from the drop-off
    approaching: Situation
    leaving: Situation
    tip_z_m: float
    travel_z_m: float

    @property
    def trajectories(self) -> list[Trajectory]:
        return [self.travel, *self.contact, self.retreat, *filter(None, [self.return_home])]


class PrimitivePlanner:
    """Every trajectory that it gives has passed the guard."""

    def __init__(self, settings: Settings, guard: Guard) -> None:
        self._robot, self._sizes, self._guard = settings.robot, settings.primitives, guard
        self._settings = settings
        self._shape, self._kinematics = GripperShape.of(settings.gripper), kinematics_of(settings.robot)

    def plan(
        self,
        action: Action,
        heightmap: Heightmap,
        start_rad: Array,
        held: Held | None,
        unseen: tuple[Box, ...],
        drop_off: bool,
    ) -> Plan:
        """As low as the heightmap allows; or if that fails, high enough for the table that is not in view too."""
        top_z_m = float(ceiling_z_m(heightmap).max())
        try:
            return self._plan(action, heightmap, start_rad, held, unseen, drop_off, top_z_m)
        except UnsafeMotionError:
            if (higher_z_m := max((box[5] for box in unseen), default=top_z_m)) <= top_z_m:
                raise
            return self._plan(action, heightmap, start_rad, held, unseen, drop_off, higher_z_m)

    def back_off(self, plan: Plan, action: Action, joints_rad: Array) -> Trajectory:
        """From wherever the force limit stopped it: back the way it came, and home."""
        x_m, y_m, z_m, _ = self._kinematics.tool_pose(joints_rad)
        pushed_m = math.dist((x_m, y_m), (action.x_m, action.y_m))
        share = min(_BACK_OFF_M / pushed_m, 1.0) if pushed_m else 0.0
        back_m = x_m + share * (action.x_m - x_m), y_m + share * (action.y_m - y_m)
        way = [Waypoint(*back_m, z_m, None, self._robot.approach_speed_m_s)]
        way += self.way_to(self._robot.home_m, (*back_m, z_m), plan.travel_z_m)
        return self._checked(joints_rad, way, replace(plan.approaching, contact=((x_m, y_m), back_m)))

    def way_to(self, goal_m: tuple[float, ...], start_m: tuple[float, ...], travel_z_m: float) -> list[Waypoint]:
        """Up, across and down."""
        robot = self._robot
        return [
            Waypoint(start_m[0], start_m[1], max(start_m[2], travel_z_m), None, robot.approach_speed_m_s),
            Waypoint(goal_m[0], goal_m[1], max(goal_m[2], travel_z_m), 0.0, robot.travel_speed_m_s),
            Waypoint(goal_m[0], goal_m[1], goal_m[2], None, robot.approach_speed_m_s),
        ]

    def _plan(
        self,
        action: Action,
        heightmap: Heightmap,
        start_rad: Array,
        held: Held | None,
        unseen: tuple[Box, ...],
        drop_off: bool,
        top_z_m: float,
    ) -> Plan:
        robot, shape, at_m = self._robot, self._shape, (action.x_m, action.y_m)
        pushing = action.primitive == Primitive.PUSH
        end_m = action.push_end_m(self._sizes.push_length_m, heightmap.workspace) if pushing else at_m
        under = Footprint(heightmap, self._settings, *at_m, action.yaw_rad, math.dist(at_m, end_m))
        floor_z_m = heightmap.workspace.z_min_m
        tip_z_m = self._tip_z_m(action.primitive, under, held, floor_z_m)
        approaching = Situation(shape.open_gap_m, heightmap=heightmap, unseen=unseen)
        leaving = replace(approaching, contact=(end_m, end_m))
        if pushing:
            approaching, leaving = (replace(each, gap_m=shape.closed_gap_m) for each in (approaching, leaving))
        elif action.primitive == Primitive.GRASP:
            leaving = replace(
                leaving, held=Held(shape.open_gap_m, under.length_m(tip_z_m), min(tip_z_m - floor_z_m, MAX_OVERHANG_M))
            )
        elif held:
            approaching = replace(approaching, gap_m=min(held.width_m, shape.open_gap_m), held=held)
        overhang_m = max(each.held.overhang_m if each.held else 0.0 for each in (approaching, leaving))
        travel_z_m = max(top_z_m + overhang_m + self._sizes.hover_m, tip_z_m)

        x_m, y_m, z_m, _ = self._kinematics.tool_pose(start_rad)
        way = [
            Waypoint(x_m, y_m, max(z_m, travel_z_m), None, robot.approach_speed_m_s),
            Waypoint(*at_m, travel_z_m, action.yaw_rad, robot.travel_speed_m_s),
        ]
        travel = self._checked(start_rad, way, approaching)
        contact = [self._after(travel, [Waypoint(*at_m, tip_z_m, None, robot.approach_speed_m_s)], approaching)]
        if pushing:
            stroke = [Waypoint(*end_m, tip_z_m, None, robot.approach_speed_m_s)]
            contact.append(self._after(contact[0], stroke, replace(approaching, contact=(at_m, end_m))))
        goal_m = robot.drop_off_m if drop_off and action.primitive == Primitive.GRASP else robot.home_m
        retreat = self._after(contact[-1], self.way_to(goal_m, (*end_m, tip_z_m), travel_z_m), leaving)
        return_home = None
        if goal_m != robot.home_m:
            return_home = self._after(retreat, self.way_to(robot.home_m, goal_m, travel_z_m), approaching)
        return Plan(travel, tuple(contact), retreat, return_home, approaching, leaving, tip_z_m, travel_z_m)

    def _tip_z_m(self, primitive: Primitive, under: Footprint, held: Held | None, floor_z_m: float) -> float:
        """Neither the fingers nor the palm come down on anything. They stop above it, and the action fails."""
        shape, sizes = self._shape, self._sizes
        if primitive == Primitive.PUSH:
            wanted_z_m, gaps_m = floor_z_m + _PUSH_HEIGHT_M, (0.0, shape.closed_gap_m)
        elif primitive == Primitive.GRASP:
            wanted_z_m = under.highest_z_m(GRIP_PATCH_M, GRIP_PATCH_M) - sizes.grasp_depth_m
            gaps_m = (shape.open_gap_m,) * 2
        else:
            held = held or Held(0.0, 0.0, 0.0)
            sides_m = held.width_m + sizes.clearance_m, held.length_m + sizes.clearance_m
            wanted_z_m = under.highest_z_m(*sides_m) + held.overhang_m + sizes.clearance_m
            gaps_m = min(held.width_m, shape.open_gap_m), shape.open_gap_m
        touches_z_m = max(under.under_fingers_z_m(*gaps_m), under.palm_touches_z_m(), floor_z_m)
        return max(wanted_z_m, touches_z_m + sizes.clearance_m)

    def _after(self, before: Trajectory, way: list[Waypoint], situation: Situation) -> Trajectory:
        return self._checked(np.asarray(before.positions_rad[-1]), way, situation)

    def _checked(self, start_rad: Array, way: list[Waypoint], situation: Situation) -> Trajectory:
        return self._guard.check(plan_path(start_rad, way, self._robot), start_rad, situation)
