"""Planning push, grasp and place."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ros_rl.core.actions import Action, Primitive
from ros_rl.core.arrays import Array
from ros_rl.core.errors import UnsafeMotionError
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.obstacles import UNBOUNDED_Z_M
from ros_rl.core.settings import Settings
from ros_rl.core.trajectory import Trajectory
from ros_rl.execution.attached_object import GRIP_PATCH_M, OUTLINE_STEP_M, AttachedObject, measure_before_grasp
from ros_rl.execution.clearance import Footprint, collision_map_of
from ros_rl.execution.collisions import MARGIN_M, Box, PlanningScene
from ros_rl.execution.routes import RoutePlanner
from ros_rl.execution.validator import TrajectoryValidator
from ros_rl.robots.arms import kinematics_of
from ros_rl.robots.gripper import GripperShape
from ros_rl.robots.paths import Waypoint, plan_joint_path, plan_path

_PUSH_HEIGHT_M = 0.01
_TIPPING_M = 0.025  # by which the edge of a pushed object can rise towards the palm as it tips over
_BACK_OFF_M = 0.01
_CONTACT_MARGIN_M = 0.008  # the tool slows down this far from anything that it may touch, for calibration error
HIGHEST_RELEASE_M = 0.06  # over what is seen under an object; from higher up it would be dropped, not placed


@dataclass(frozen=True)
class Transfer:
    """The way to the home or the drop-off position."""

    travel: tuple[Trajectory, ...]
    descent: Trajectory | None  # under the force limit
    lift: Trajectory | None = None  # of a grasped object, before the travel, and under the force limit

    @property
    def trajectories(self) -> list[Trajectory]:
        return [each for each in (self.lift, *self.travel, self.descent) if each]


@dataclass(frozen=True)
class PrimitivePlan:
    """Every primitive is: set the fingers, travel, go down (and along), work the fingers, go home."""

    travel: Trajectory
    contact: tuple[Trajectory, ...]  # under the force limit
    retreat: Transfer  # home, or to the drop-off
    return_home: Transfer | None  # from the drop-off
    approaching: PlanningScene
    carried: AttachedObject | None  # what a grasp may pick up
    base_from_tool: Array  # at the end of the contact

    @property
    def trajectories(self) -> list[Trajectory]:
        transfers = filter(None, [self.retreat, self.return_home])
        return [self.travel, *self.contact, *(each for transfer in transfers for each in transfer.trajectories)]


class PrimitivePlanner:
    """Every trajectory that it returns has passed the guard."""

    def __init__(self, settings: Settings, guard: TrajectoryValidator) -> None:
        self._robot, self._sizes, self._guard = settings.robot, settings.primitives, guard
        self._settings, self._routes = settings, RoutePlanner(settings, guard)
        self._shape, self._kinematics = GripperShape.of(settings.gripper), kinematics_of(settings.robot)
        self._guarded = bool(settings.safety.force_limit_n and settings.robot.wrench_topic)
        self._contact_speed_m_s = min(settings.safety.contact_speed_m_s, settings.robot.approach_speed_m_s)

    def plan(
        self,
        action: Action,
        heightmap: Heightmap,
        start_rad: Array,
        held: AttachedObject | None,
        unseen: tuple[Box, ...],
        drop_off: bool,
    ) -> PrimitivePlan:
        """Raises UnsafeMotionError unless the whole primitive, with the way back, is safe."""
        robot, shape, at_m = self._robot, self._shape, (action.x_m, action.y_m)
        pushing = action.primitive == Primitive.PUSH
        end_m = action.push_end_m(self._sizes.push_length_m, heightmap.workspace) if pushing else at_m
        under = Footprint(heightmap, self._settings, *at_m, action.yaw_rad, math.dist(at_m, end_m))
        tip_z_m = self._tip_z_m(action.primitive, under, held, heightmap.workspace.z_min_m)
        empty = PlanningScene(shape.closed_gap_m if pushing else shape.open_gap_m, heightmap=heightmap, unseen=unseen)
        approaching = replace(empty, gap_m=min(held.width_m, shape.open_gap_m), held=held) if held else empty

        travel = self.travel(start_rad, np.array([*at_m, tip_z_m, action.yaw_rad]), approaching)
        above_rad = travel.positions_rad[-1]
        if held and len(held.outline_m):  # which way round it points is known only now
            tip_z_m = max(tip_z_m, self._under_outline_z_m(held, above_rad, heightmap) + held.overhang_m)
        contact = [self.descent(above_rad, tip_z_m, approaching)]
        if pushing:
            stroke = [Waypoint(*end_m, tip_z_m, None, self._contact_speed_m_s)]
            contact.append(self._checked(_end_rad(contact[0]), stroke, replace(approaching, contact=(at_m, end_m))))

        low_rad, carried = _end_rad(contact[-1]), None
        base_from_tool = self._kinematics.forward(low_rad)
        goal_m = robot.drop_off_m if drop_off and action.primitive == Primitive.GRASP else robot.home_m
        if action.primitive == Primitive.GRASP:
            carried, retreat = self._carry(low_rad, goal_m, empty)
        else:  # the heightmap does not show a placed or a pushed object where it will be
            top_z_m = tip_z_m + max(held.rise_m, shape.finger_length_m / 2) if held else under.palm_touches_z_m()
            top_z_m += 0.0 if held else shape.finger_length_m
            retreat = self._leave(low_rad, goal_m, empty, top_z_m + self._sizes.hover_m)
        return_home = None
        if goal_m != robot.home_m:
            return_home = self.transfer(_end_rad(retreat.trajectories[-1]), robot.home_m, empty)
        return PrimitivePlan(travel, tuple(contact), retreat, return_home, approaching, carried, base_from_tool)

    def back_off(self, plan: PrimitivePlan, action: Action, joints_rad: Array) -> Transfer:
        """From wherever the force limit stopped it: back the way it came, and home."""
        x_m, y_m, z_m, _ = self._kinematics.tool_pose(joints_rad)
        pushed_m = math.dist((x_m, y_m), (action.x_m, action.y_m))
        share = min(_BACK_OFF_M / pushed_m, 1.0) if pushed_m else 0.0
        back_m = x_m + share * (action.x_m - x_m), y_m + share * (action.y_m - y_m)
        planning_scene = replace(plan.approaching, contact=((x_m, y_m), back_m))
        back = self._checked(joints_rad, [Waypoint(*back_m, z_m, None, self._robot.approach_speed_m_s)], planning_scene)
        home = self._leave(_end_rad(back), self._robot.home_m, plan.approaching)
        return replace(home, travel=(back, *home.travel))

    def straighten(self, plan: PrimitivePlan, joints_rad: Array) -> Trajectory:
        """After a contact has bent a compliant arm: to the checked pose that puts the fingertips nearest."""
        passed_rad = np.vstack([each.positions_rad for each in plan.contact])
        tips_m = (self._kinematics.frames(passed_rad)[:, -1] @ self._kinematics.flange_from_tool)[:, :3, 3]
        nearest = np.linalg.norm(tips_m - self._kinematics.forward(joints_rad)[:3, 3], axis=1).argmin()
        return plan_joint_path([joints_rad, passed_rad[nearest]], self._robot)

    def withdraw(self, start_rad: Array, planning_scene: PlanningScene) -> Transfer:
        """Home, from wherever an action was interrupted. A held object that is still over the table is lifted first."""
        x_m, y_m, z_m, _ = self._kinematics.tool_pose(start_rad)
        workspace, lift = self._settings.workspace, None
        regions = filter(None, (workspace, self._settings.tray))
        if planning_scene.held and any(region.margin_m(x_m, y_m) > 0 and z_m < region.z_max_m for region in regions):
            slow_z_m = z_m + self._sizes.grasp_depth_m
            free_z_m = max(workspace.z_min_m + planning_scene.held.hanging().overhang_m + MARGIN_M, slow_z_m)
            up = [
                Waypoint(x_m, y_m, slow_z_m, None, self._contact_speed_m_s),
                Waypoint(x_m, y_m, free_z_m, None, self._robot.approach_speed_m_s),
            ]
            lift = self._checked(start_rad, up, self.as_lifted_so_far(start_rad, planning_scene))
            start_rad, planning_scene = _end_rad(lift), _hanging(planning_scene)
        else:
            planning_scene = self.as_lifted_so_far(start_rad, planning_scene)
        return replace(self.transfer(start_rad, self._robot.home_m, planning_scene), lift=lift)

    def as_lifted_so_far(self, joints_rad: Array, planning_scene: PlanningScene) -> PlanningScene:
        """However little is known of a held object, it is not in the table now."""
        if not (held := _hanging(planning_scene).held):
            return planning_scene
        tool = self._kinematics.forward(joints_rad)
        room_m = tool[2, 3] - self._settings.workspace.z_min_m - math.hypot(*tool[:2, 2]) * held.radius_m
        return replace(planning_scene, held=replace(held, overhang_m=min(held.overhang_m, max(room_m, 0.0))))

    def transfer(self, start_rad: Array, goal_m: Sequence[float], planning_scene: PlanningScene) -> Transfer:
        """To the home or the drop-off position, or as far above it as keeps a held object over the table."""
        x_m, y_m, z_m = goal_m
        if held := planning_scene.held:
            z_m = max(z_m, self._settings.workspace.z_min_m + held.overhang_m + MARGIN_M)
        travel = self._routes.plan(start_rad, (x_m, y_m, z_m), [0.0, None], planning_scene)
        if self._kinematics.tool_pose(_end_rad(travel))[2] < z_m + 1e-3:
            return Transfer((travel,), None)
        down = [Waypoint(x_m, y_m, z_m, None, self._robot.approach_speed_m_s)]
        return Transfer((travel,), self._checked(_end_rad(travel), down, planning_scene))

    def travel(self, start_rad: Array, tool: Array, planning_scene: PlanningScene) -> Trajectory:
        """To above a tool pose (x, y, z, yaw)."""
        return self._routes.plan(start_rad, tool[:3].tolist(), [tool[3]], _hanging(planning_scene))

    def descent(self, start_rad: Array, tip_z_m: float, planning_scene: PlanningScene) -> Trajectory:
        """Straight down, to be run under the force limit. It is slow from where a contact becomes possible."""
        x_m, y_m, z_m, yaw_rad = self._kinematics.tool_pose(start_rad)
        held, slow_z_m = planning_scene.held, z_m
        if (heightmap := planning_scene.heightmap) is not None:
            sides_m = np.array([planning_scene.gap_m + 2 * self._shape.finger_thickness_m, self._shape.finger_width_m])
            sides_m = np.maximum(sides_m, (held.width_m, held.length_m) if held else 0) + 2 * _CONTACT_MARGIN_M
            slow_z_m = Footprint(heightmap, self._settings, x_m, y_m, yaw_rad).ceiling_z_m(*sides_m)
            if held:
                slow_z_m = max(slow_z_m, self._under_outline_z_m(held, start_rad, heightmap))
                slow_z_m += held.hanging().overhang_m
            slow_z_m = min(max(slow_z_m + _CONTACT_MARGIN_M, tip_z_m), z_m)
        way = [
            Waypoint(x_m, y_m, slow_z_m, None, self._robot.approach_speed_m_s),
            Waypoint(x_m, y_m, tip_z_m, None, self._contact_speed_m_s),
        ]
        return self._checked(start_rad, way, replace(planning_scene, guarded=self._guarded))

    def _carry(self, low_rad: Array, goal_m: Sequence[float], empty: PlanningScene) -> tuple[AttachedObject, Transfer]:
        """The most cautious estimate of what a grasp picks up for which there is a way to the goal, and that way."""
        assert empty.heightmap is not None
        for carried in measure_before_grasp(empty.heightmap, self._kinematics.forward(low_rad), self._settings):
            try:
                return carried, self._leave(low_rad, goal_m, replace(empty, held=carried), picks_up=True)
            except UnsafeMotionError as error:
                refusal = error
        raise UnsafeMotionError(f"There is no safe way to carry the object. {refusal}")

    def _leave(
        self,
        low_rad: Array,
        goal_m: Sequence[float],
        planning_scene: PlanningScene,
        least_z_m: float = -math.inf,
        picks_up: bool = False,
    ) -> Transfer:
        """Straight up out of the objects, and then to the goal."""
        x_m, y_m, z_m, _ = self._kinematics.tool_pose(low_rad)
        among = (x_m, y_m), (x_m, y_m)
        clear_z_m = max(self._clear_z_m(low_rad, _hanging(planning_scene)), z_m, least_z_m)
        up = [Waypoint(x_m, y_m, clear_z_m, None, self._robot.approach_speed_m_s)]
        if picks_up:  # fingers that grip a fixture jam on it, until they have slid off its top
            slow_z_m = min(z_m + self._sizes.grasp_depth_m, clear_z_m)
            up.insert(0, Waypoint(x_m, y_m, slow_z_m, None, self._contact_speed_m_s))
        lift = self._checked(low_rad, up, replace(planning_scene, contact=among))
        onward = self.transfer(_end_rad(lift), goal_m, _hanging(planning_scene))
        if picks_up:
            return replace(onward, lift=lift)
        return replace(onward, travel=(lift.followed_by(onward.travel[0]),))

    def _clear_z_m(self, low_rad: Array, planning_scene: PlanningScene) -> float:
        """The fingertips' height at which the gripper and its object are above all that is straight below them."""
        assert planning_scene.heightmap is not None
        x_m, y_m, _, yaw_rad = self._kinematics.tool_pose(low_rad)
        sides_m = planning_scene.gap_m + 2 * self._shape.finger_thickness_m, self._shape.finger_width_m
        if held := planning_scene.held:
            sides_m = max(sides_m[0], held.width_m), max(sides_m[1], held.length_m)
        top_z_m = Footprint(planning_scene.heightmap, self._settings, x_m, y_m, yaw_rad).ceiling_z_m(*sides_m)
        if held:
            top_z_m = max(top_z_m, self._under_outline_z_m(held, low_rad, planning_scene.heightmap)) + held.overhang_m
        if top_z_m >= UNBOUNDED_Z_M:
            raise UnsafeMotionError("No camera shows how high things are beside it. Clear that, or move the camera.")
        return top_z_m + self._sizes.clearance_m

    def _tip_z_m(self, primitive: Primitive, under: Footprint, held: AttachedObject | None, floor_z_m: float) -> float:
        """Neither the fingers nor the palm come down on anything. They stop above it, and the action fails."""
        shape, sizes = self._shape, self._sizes
        palm_z_m = under.palm_touches_z_m() + sizes.clearance_m
        if primitive == Primitive.PUSH:
            wanted_z_m, gaps_m = floor_z_m + _PUSH_HEIGHT_M, (0.0, shape.closed_gap_m)
            palm_z_m = max(palm_z_m, under.palm_touches_z_m() + _TIPPING_M)
            # Pushed any higher above where it stands, an object would be toppled.
            useless_z_m = under.under_fingers_z_m(*gaps_m) + shape.finger_length_m
        elif primitive == Primitive.GRASP:
            top_z_m = under.highest_z_m(GRIP_PATCH_M, GRIP_PATCH_M)
            wanted_z_m, gaps_m = top_z_m - sizes.grasp_depth_m, (shape.open_gap_m,) * 2
            useless_z_m = max(under.highest_z_m(shape.open_gap_m, shape.finger_width_m), floor_z_m + GRIP_PATCH_M)
        else:
            held = held or AttachedObject(0.0, 0.0, 0.0)
            sides_m = held.width_m + sizes.clearance_m, held.length_m + sizes.clearance_m
            wanted_z_m = under.ceiling_z_m(*sides_m) + held.overhang_m + sizes.clearance_m
            gaps_m = min(held.width_m, shape.open_gap_m), shape.open_gap_m
            useless_z_m = under.highest_z_m(*sides_m) + held.overhang_m + HIGHEST_RELEASE_M
            if wanted_z_m > useless_z_m:
                raise UnsafeMotionError("The object would enter space that no camera sees. Place it elsewhere.")
        if palm_z_m > useless_z_m:
            raise UnsafeMotionError(
                "The palm would touch something tall, or enter space that no camera sees. Choose another place or yaw."
            )
        return max(wanted_z_m, palm_z_m, under.under_fingers_z_m(*gaps_m, self._guarded) + sizes.clearance_m)

    def _under_outline_z_m(self, held: AttachedObject, joints_rad: Array, heightmap: Heightmap) -> float:
        points_m = held.outline_in_base_m(self._kinematics.forward(joints_rad))[:, :2]
        tops_z_m = collision_map_of(heightmap).highest_near_z_m(points_m, OUTLINE_STEP_M)
        return float(tops_z_m.max(initial=heightmap.workspace.z_min_m)) + self._sizes.clearance_m

    def _checked(self, start_rad: Array, way: list[Waypoint], planning_scene: PlanningScene) -> Trajectory:
        return self._guard.check(plan_path(start_rad, way, self._robot), start_rad, planning_scene)


def _hanging(planning_scene: PlanningScene) -> PlanningScene:
    return replace(planning_scene, held=planning_scene.held and planning_scene.held.hanging())


def _end_rad(trajectory: Trajectory) -> Array:
    return np.asarray(trajectory.positions_rad[-1])
