"""Push, grasp and place, over any Arm and Gripper."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ros_rl.cell.clearance import Footprint
from ros_rl.core.actions import Action, Outcome, Primitive
from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError, UnsafeMotionError
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.protocols import Arm, Gripper
from ros_rl.core.settings import Settings
from ros_rl.core.trajectory import Trajectory
from ros_rl.robots.gripper import HOLDING_GAP_M, OPEN_GAP_M, PALM_THICKNESS_M
from ros_rl.robots.paths import Waypoint, plan_path
from ros_rl.robots.ur import UrKinematics

_GRIP_PATCH_M = 0.016  # the part of an object's top that a grasp is measured from
_LEAST_WIDTH_M = 0.04  # a held object is taken for a square as wide as the jaws stand, or this
_MAX_OVERHANG_M = 0.08  # how far a held object is taken to reach below the fingertips, when that is not known
_PUSH_HEIGHT_M = 0.01


@dataclass(frozen=True)
class _Plan:
    """Every primitive is: set the fingers, go down, work the fingers, go home."""

    approach_gap_m: float
    approach: Trajectory
    contact_gap_m: float
    retreat: Trajectory
    tip_z_m: float


class Executor:
    """Plans a whole primitive before any of it moves, so that a refusal leaves the arm where it was."""

    def __init__(self, arm: Arm, gripper: Gripper, settings: Settings) -> None:
        check_reach(settings)
        self._arm, self._gripper = arm, gripper
        self._robot, self._shape, self._workspace = settings.robot, settings.primitives, settings.workspace
        self._kinematics = UrKinematics.of(settings.robot)
        self._last_grasp: tuple[Action, float] | None = None  # and the fingertips' height in it
        self._closed = False

    def park(self, report: Callable[[str], None] = lambda phase: None) -> None:
        """Rises above everything that the workspace can hold, goes home and lets go."""
        joints_rad = self._arm.joints_rad()
        x_m, y_m, _, _ = self._kinematics.tool_pose(joints_rad)
        at_home = math.dist((x_m, y_m), (self._robot.home_x_m, self._robot.home_y_m)) < 0.01
        travel_z_m = self._robot.home_z_m if at_home else self._workspace.z_max_m
        path = plan_path(joints_rad, self._way_home(self._kinematics.tool_pose(joints_rad), travel_z_m), self._robot)
        report("retreat")
        self._arm.follow(path)
        report("release")
        self._set_gap(OPEN_GAP_M)

    def execute(
        self,
        action: Action,
        heightmap: Heightmap,
        drop_off: bool = False,
        report: Callable[[str], None] = lambda phase: None,
    ) -> Outcome:
        """Runs one primitive and ends at home. `report` hears of each phase as it begins."""
        try:
            plan = self._plan(action, heightmap)
        except UnsafeMotionError as refusal:
            return Outcome(holding=self._holding(), refusal=str(refusal))

        report("approach")
        if action.primitive != Primitive.PLACE:
            self._set_gap(plan.approach_gap_m)
        self._arm.follow(plan.approach)
        if plan.contact_gap_m != plan.approach_gap_m:
            report("grip" if action.primitive == Primitive.GRASP else "release")
            self._set_gap(plan.contact_gap_m)
        if action.primitive == Primitive.GRASP:
            self._last_grasp = action, plan.tip_z_m
        report("retreat")
        self._arm.follow(plan.retreat)

        grasped = action.primitive == Primitive.GRASP and self._holding()
        if grasped and drop_off:
            report("release")
            self._set_gap(OPEN_GAP_M)
        return Outcome(grasped, self._holding())

    def _set_gap(self, gap_m: float) -> None:
        self._closed = gap_m == 0
        self._gripper.move(gap_m)

    def _holding(self) -> bool:
        return self._closed and HOLDING_GAP_M < self._gripper.gap_m() < OPEN_GAP_M - HOLDING_GAP_M / 2

    def _plan(self, action: Action, heightmap: Heightmap) -> _Plan:
        self._check(action, heightmap)
        shape, robot = self._shape, self._robot
        under = Footprint(heightmap, action)
        end_m = action.x_m, action.y_m
        if action.primitive == Primitive.PUSH:
            gaps_m, overhang_m = (0.0, 0.0), 0.0
            tip_z_m = max(under.lowest_tip_z_m(0) + shape.clearance_m, self._workspace.z_min_m + _PUSH_HEIGHT_M)
            end_m = action.push_end_m(shape.push_length_m, self._workspace)
        elif action.primitive == Primitive.GRASP:
            gaps_m = OPEN_GAP_M, 0.0
            wanted_z_m = under.highest_z_m(_GRIP_PATCH_M) - shape.grasp_depth_m
            tip_z_m = max(wanted_z_m, under.lowest_tip_z_m(OPEN_GAP_M) + shape.clearance_m)
            overhang_m = min(tip_z_m - self._workspace.z_min_m, _MAX_OVERHANG_M)
        else:
            gaps_m, overhang_m = (0.0, OPEN_GAP_M), self._overhang_m(heightmap)
            held_width_m = max(self._gripper.gap_m(), _LEAST_WIDTH_M) + shape.clearance_m
            resting_z_m = under.highest_z_m(held_width_m) + overhang_m
            tip_z_m = max(resting_z_m, under.lowest_tip_z_m(OPEN_GAP_M)) + shape.clearance_m
        tip_z_m = max(tip_z_m, self._workspace.z_min_m + shape.clearance_m)

        highest_z_m = float((heightmap.floor_z_m + heightmap.surface_m).max())
        travel_z_m = max(highest_z_m + overhang_m + shape.hover_m, tip_z_m)
        joints_rad = self._arm.joints_rad()
        x_m, y_m, z_m, yaw_rad = self._kinematics.tool_pose(joints_rad)
        approach = plan_path(
            joints_rad,
            [
                Waypoint(x_m, y_m, max(z_m, travel_z_m), yaw_rad, robot.approach_speed_m_s),
                Waypoint(action.x_m, action.y_m, travel_z_m, action.yaw_rad, robot.travel_speed_m_s),
                Waypoint(action.x_m, action.y_m, tip_z_m, action.yaw_rad, robot.approach_speed_m_s),
                Waypoint(*end_m, tip_z_m, action.yaw_rad, robot.approach_speed_m_s),
            ],
            robot,
        )
        way_home = self._way_home(np.array([*end_m, tip_z_m, action.yaw_rad]), travel_z_m)
        return _Plan(gaps_m[0], approach, gaps_m[1], plan_path(approach.positions_rad[-1], way_home, robot), tip_z_m)

    def _check(self, action: Action, heightmap: Heightmap) -> None:
        if not np.isfinite([action.x_m, action.y_m, action.z_m, action.yaw_rad]).all():
            raise UnsafeMotionError("The action holds NaN or an infinity. Send finite coordinates.")
        if heightmap.workspace != self._workspace:
            raise UnsafeMotionError("The heightmap is of another workspace. Give all nodes the same settings.")
        if not np.isfinite(heightmap.floor_z_m + heightmap.surface_m).all() or np.isnan(heightmap.height_m).all():
            raise UnsafeMotionError("The heightmap shows nothing, or an infinite height. Observe again.")
        if self._workspace.margin_m(action.x_m, action.y_m) < 0:
            raise UnsafeMotionError(f"({action.x_m:.3f}, {action.y_m:.3f}) m is outside the workspace. Act inside it.")
        if action.primitive != Primitive.PLACE and self._holding():
            raise UnsafeMotionError(f"Cannot {action.primitive.label} with an object in the gripper. Place it first.")

    def _overhang_m(self, heightmap: Heightmap) -> float:
        """How far the held object reaches below the fingertips: down to what it stood on, which is in view now."""
        if self._last_grasp is None:
            return _MAX_OVERHANG_M
        grasp, tip_z_m = self._last_grasp
        support_z_m = Footprint(heightmap, grasp).typical_z_m(_GRIP_PATCH_M)
        return min(max(tip_z_m - support_z_m, 0.0), _MAX_OVERHANG_M)

    def _way_home(self, pose: Array, travel_z_m: float) -> list[Waypoint]:
        robot = self._robot
        x_m, y_m, z_m, yaw_rad = pose
        home_m = robot.home_x_m, robot.home_y_m
        return [
            Waypoint(x_m, y_m, max(z_m, travel_z_m), yaw_rad, robot.approach_speed_m_s),
            Waypoint(*home_m, max(robot.home_z_m, travel_z_m), 0.0, robot.travel_speed_m_s),
            Waypoint(*home_m, robot.home_z_m, 0.0, robot.approach_speed_m_s),
        ]


def check_reach(settings: Settings) -> None:
    """Refuses a workspace that the arm cannot cover, or a home at which it would stand in the picture."""
    workspace, robot = settings.workspace, settings.robot
    if workspace.frame.rpartition("/")[2] == "base":
        raise RosRlError("UR's frame 'base' is 'base_link' turned by half a turn. Give the workspace in 'base_link'.")
    if workspace.margin_m(robot.home_x_m, robot.home_y_m) > -PALM_THICKNESS_M:
        raise RosRlError(
            f"The home position is within {PALM_THICKNESS_M} m of the workspace, where the camera would see the "
            "gripper as an object. Change robot.home_x_m or robot.home_y_m."
        )
    x0, x1, y0, y1, z0, z1 = workspace.bounds_m
    nearest_to_base = min(max(0, x0), x1), min(max(0, y0), y1), z0
    points = [*itertools.product((x0, x1), (y0, y1), (z0, z1)), nearest_to_base]
    points.append((robot.home_x_m, robot.home_y_m, robot.home_z_m))
    UrKinematics.of(robot).inverse(np.column_stack([points, np.zeros(len(points))]))
