"""Plans the trajectories of a motion primitive, from the approach to the return home."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ros_rl.core.actions import Action
from ros_rl.core.arrays import Array
from ros_rl.core.errors import UnsafeMotionError
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.obstacles import UNBOUNDED_Z_M
from ros_rl.core.settings import Settings
from ros_rl.core.trajectory import Trajectory
from ros_rl.execution.attached_object import OUTLINE_STEP_M, AttachedObject, measure_before_grasp
from ros_rl.execution.blends import BlendedApproach, BlendedCarry, BlendPlanner
from ros_rl.execution.clearance import CONTACT_MARGIN_M, Footprint, collision_map_of, fingertip_clearance_m
from ros_rl.execution.collisions import MARGIN_M, Box, PlanningScene
from ros_rl.execution.primitives import PRIMITIVES
from ros_rl.execution.primitives.place import precise_descent_target
from ros_rl.execution.routes import RoutePlanner
from ros_rl.execution.validator import TrajectoryValidator
from ros_rl.robots.arms import kinematics_of
from ros_rl.robots.gripper import GripperShape
from ros_rl.robots.paths import Waypoint, plan_joint_path, plan_path

_BACK_OFF_M = 0.01
_LONG_OBJECT_M = 0.09  # From the TCP. The obstacle map counts what is nearer as a part of the parked robot.


@dataclass(frozen=True)
class Transfer:
    """The motion to the home or the drop-off position.

    Attributes:
        travel: Through free space.
        descent: After the travel, under the force limit.
        lift: Of a grasped object, before the travel, under the force limit.
    """

    travel: tuple[Trajectory, ...]
    descent: Trajectory | None
    lift: Trajectory | None = None

    @property
    def trajectories(self) -> list[Trajectory]:
        """All its trajectories, in the order in which they run."""
        return [each for each in (self.lift, *self.travel, self.descent) if each]


@dataclass(frozen=True)
class PrimitivePlan:
    """The validated trajectories of one primitive.

    Attributes:
        travel: To above the action's position.
        contact: The descent and any stroke, under the force limit.
        retreat: Home, or to the drop-off position.
        return_home: From the drop-off position.
        approaching: The planning scene of the travel and the contact.
        carried: What a grasp may pick up.
        base_from_tool: (4, 4), the TCP's pose at the end of the contact.
        approach: If there is one, it replaces the travel and the descent.
        carry: If there is one, it replaces the retreat for an object that comes up freely.
    """

    travel: Trajectory
    contact: tuple[Trajectory, ...]
    retreat: Transfer
    return_home: Transfer | None
    approaching: PlanningScene
    carried: AttachedObject | None
    base_from_tool: Array
    approach: BlendedApproach | None = None
    carry: BlendedCarry | None = None

    @property
    def trajectories(self) -> list[Trajectory]:
        """All its trajectories, in the order in which they run."""
        transfers = filter(None, [self.retreat, self.return_home])
        return [self.travel, *self.contact, *(each for transfer in transfers for each in transfer.trajectories)]


class PrimitivePlanner:
    """Plans primitives and transfers. Each new path passes the validator, or UnsafeMotionError is raised."""

    def __init__(self, settings: Settings, validator: TrajectoryValidator) -> None:
        self._settings = settings
        self._robot = settings.robot
        self._dimensions = settings.primitives
        self._validator = validator
        self._routes = RoutePlanner(settings, validator)
        self._blends = BlendPlanner(settings, validator)
        self._shape = GripperShape.of(settings.gripper)
        self._kinematics = kinematics_of(settings.robot)
        self._guarded = settings.force_guarded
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
        """Plan a whole primitive, with the way back.

        Args:
            action: Its depth is limited by what the heightmap shows.
            heightmap: The one on which the action was chosen.
            start_rad: The joint angles to start from.
            held: The object in the gripper.
            unseen: Boxes around the regions that the heightmap does not show.
            drop_off: Whether a grasp carries its object to the drop-off position, instead of home. The motion
                is then blended, if the settings allow it.

        Raises:
            UnsafeMotionError: If any part of it is unsafe.
        """
        robot, shape, at_m = self._robot, self._shape, (action.x_m, action.y_m)
        primitive = PRIMITIVES[action.primitive]
        stroke_end_m = primitive.stroke_end_m(action, heightmap.workspace, self._settings)
        under = Footprint(heightmap, self._settings, *at_m, action.yaw_rad, math.dist(at_m, stroke_end_m or at_m))
        gap_m = primitive.approach_gap_m(action, shape)
        tip_z_m = self._tip_z_m(action, gap_m, under, held)
        empty = PlanningScene(gap_m, heightmap=heightmap, unseen=unseen)
        approaching = replace(empty, gap_m=min(held.width_m, gap_m), held=held) if held else empty

        travel = self.travel(
            start_rad, np.array([*at_m, tip_z_m, action.yaw_rad]), approaching, action.is_precise_place
        )
        above_rad = travel.positions_rad[-1]
        if action.is_precise_place and self._guarded:  # The object may go down between others, or into a recess.
            approaching = replace(approaching, contact=(at_m, at_m))
        elif held and len(held.outline_m):  # The object's orientation is known only once the travel is planned.
            tip_z_m = max(tip_z_m, self._under_outline_z_m(held, above_rad, heightmap) + held.overhang_m)
        contact = [self.descent(above_rad, tip_z_m, approaching)]
        if stroke_end_m:
            stroke = [Waypoint(*stroke_end_m, tip_z_m, None, self._contact_speed_m_s)]
            stroking = replace(approaching, contact=(at_m, stroke_end_m))
            contact.append(self._plan_validated(_end_rad(contact[0]), stroke, stroking))

        low_rad, carried = _end_rad(contact[-1]), None
        base_from_tool = self._kinematics.forward(low_rad)
        goal_m = robot.drop_off_m if drop_off and primitive.grasps else robot.home_m
        if primitive.grasps:
            carried, retreat = self._plan_carry(low_rad, goal_m, empty, drop_off)
        else:  # The heightmap does not show a placed or a pushed object where it will be.
            if held:
                top_z_m = tip_z_m + max(held.rise_m, shape.finger_length_m / 2)
            else:
                top_z_m = under.palm_touches_z_m() + shape.finger_length_m
            retreat = self._plan_retreat(low_rad, goal_m, empty, top_z_m + self._dimensions.hover_m)
        return_home = None
        if goal_m != robot.home_m:
            return_home = self.transfer(_end_rad(retreat.trajectories[-1]), robot.home_m, empty)
        plan = PrimitivePlan(travel, tuple(contact), retreat, return_home, approaching, carried, base_from_tool)
        if not (drop_off and self._blends.enabled) or held:
            return plan
        carrying = replace(empty, held=carried and carried.hanging())
        carry = self._blends.carry(low_rad, retreat.trajectories[1:], carrying) if carried else None
        return replace(plan, approach=self._blends.approach(travel, contact[0], approaching), carry=carry)

    def return_empty(self, plan: PrimitivePlan) -> Transfer:
        """Plan straight home from a grasp that has closed on nothing."""
        return self._plan_retreat(_end_rad(plan.contact[-1]), self._robot.home_m, plan.approaching)

    def back_off(self, plan: PrimitivePlan, action: Action, joints_rad: Array) -> Transfer:
        """Plan from where the force limit stopped the arm: a little way back along its stroke, then up and home."""
        x_m, y_m, z_m, _ = self._kinematics.tool_pose(joints_rad)
        pushed_m = math.dist((x_m, y_m), (action.x_m, action.y_m))
        fraction = min(_BACK_OFF_M / pushed_m, 1.0) if pushed_m else 0.0
        back_m = x_m + fraction * (action.x_m - x_m), y_m + fraction * (action.y_m - y_m)
        scene = replace(plan.approaching, contact=((x_m, y_m), back_m))
        back = self._plan_validated(joints_rad, [Waypoint(*back_m, z_m, None, self._robot.approach_speed_m_s)], scene)
        home = self._plan_retreat(_end_rad(back), self._robot.home_m, plan.approaching)
        return replace(home, travel=(back, *home.travel))

    def straighten(self, plan: PrimitivePlan, joints_rad: Array) -> Trajectory:
        """Plan from where a contact has bent a compliant arm to the validated pose with the nearest fingertips."""
        passed_rad = np.vstack([each.positions_rad for each in plan.contact])
        tips_m = (self._kinematics.link_poses(passed_rad)[:, -1] @ self._kinematics.flange_from_tool)[:, :3, 3]
        nearest = np.linalg.norm(tips_m - self._kinematics.forward(joints_rad)[:3, 3], axis=1).argmin()
        return plan_joint_path([joints_rad, passed_rad[nearest]], self._robot)

    def withdraw(self, start_rad: Array, scene: PlanningScene) -> Transfer:
        """Plan home from an interrupted action. A held object that is still over the table is lifted first."""
        x_m, y_m, z_m, _ = self._kinematics.tool_pose(start_rad)
        workspace, lift = self._settings.workspace, None
        regions = filter(None, (workspace, self._settings.tray))
        if scene.held and any(region.margin_m(x_m, y_m) > 0 and z_m < region.z_max_m for region in regions):
            slow_z_m = z_m + self._dimensions.grasp_depth_m
            free_z_m = max(workspace.z_min_m + scene.held.hanging().overhang_m + MARGIN_M, slow_z_m)
            if scene.heightmap is not None:
                free_z_m = max(free_z_m, self._clear_z_m(start_rad, _with_object_hanging(scene)))
            up = [
                Waypoint(x_m, y_m, slow_z_m, None, self._contact_speed_m_s),
                Waypoint(x_m, y_m, free_z_m, None, self._robot.approach_speed_m_s),
            ]
            # A cautious model of the object may already overlap what stands beside it, so the lift may touch that.
            lifting = replace(self.limit_overhang(start_rad, scene), contact=((x_m, y_m), (x_m, y_m)))
            lift = self._plan_validated(start_rad, up, lifting)
            start_rad, scene = _end_rad(lift), _with_object_hanging(scene)
        else:
            scene = self.limit_overhang(start_rad, scene)
        return replace(self.transfer(start_rad, self._robot.home_m, scene), lift=lift)

    def limit_overhang(self, joints_rad: Array, scene: PlanningScene) -> PlanningScene:
        """Return the scene with the held object's overhang cut off at the table, which it cannot be inside now."""
        if not (held := _with_object_hanging(scene).held):
            return scene
        tool = self._kinematics.forward(joints_rad)
        room_m = tool[2, 3] - self._settings.workspace.z_min_m - math.hypot(*tool[:2, 2]) * held.radius_m
        return replace(scene, held=replace(held, overhang_m=min(held.overhang_m, max(room_m, 0.0))))

    def transfer(
        self, start_rad: Array, goal_m: Sequence[float], scene: PlanningScene, drop_off: bool = False
    ) -> Transfer:
        """Plan to a position (x, y, z), or to as far above it as keeps a held object over the table and a tote.

        Unless it is to be dropped off, a long object is turned broadside to the workspace. Otherwise the cameras
        would take its end for an obstacle.
        """
        x_m, y_m, z_m = goal_m
        yaws_rad: list[float | None] = [0.0, None]
        if held := scene.held:
            workspace, tote = self._settings.workspace, self._settings.tote
            outside_m = np.subtract(
                (x_m, y_m), np.clip((x_m, y_m), workspace.bounds_m[0:4:2], workspace.bounds_m[1:4:2])
            )
            reaches_tote = np.linalg.norm(outside_m) < held.radius_m + 2 * tote.wall_m + MARGIN_M
            z_m = max(z_m, workspace.z_min_m + tote.height_m * reaches_tote + held.overhang_m + MARGIN_M)
            if not drop_off and held.radius_m > _LONG_OBJECT_M and len(held.outline_m):
                bearing_rad = math.atan2(workspace.centre_m[1] - y_m, workspace.centre_m[0] - x_m)
                yaws_rad.insert(0, bearing_rad + held.narrowest_direction_rad)  # The tool's y is mirrored.
        travel = self._routes.plan(start_rad, (x_m, y_m, z_m), yaws_rad, scene)
        if self._kinematics.tool_pose(_end_rad(travel))[2] < z_m + 1e-3:
            return Transfer((travel,), None)
        down = [Waypoint(x_m, y_m, z_m, None, self._robot.approach_speed_m_s)]
        return Transfer((travel,), self._plan_validated(_end_rad(travel), down, scene))

    def travel(self, start_rad: Array, tool: Array, scene: PlanningScene, exact_yaw: bool = False) -> Trajectory:
        """Plan to above a tool pose (x, y, z, yaw), or unless `exact_yaw` to one that is half a turn from it."""
        return self._routes.plan(start_rad, tool[:3].tolist(), [tool[3]], _with_object_hanging(scene), exact_yaw)

    def descent(self, start_rad: Array, tip_z_m: float, scene: PlanningScene) -> Trajectory:
        """Plan straight down, to be run under the force limit. It is slow from where a contact becomes possible."""
        x_m, y_m, z_m, yaw_rad = self._kinematics.tool_pose(start_rad)
        held, slow_z_m = scene.held, z_m
        if (heightmap := scene.heightmap) is not None:
            under = Footprint(heightmap, self._settings, x_m, y_m, yaw_rad)
            # What is between the fingers counts too, since the heightmap may show it too narrow or in the wrong place.
            sides_m = np.array([scene.gap_m + 2 * self._shape.finger_thickness_m, self._shape.finger_width_m])
            sides_m = np.maximum(sides_m, (held.width_m, held.length_m) if held else 0) + 2 * CONTACT_MARGIN_M
            slow_z_m = under.ceiling_z_m(*sides_m)
            if held:
                slow_z_m = max(slow_z_m, self._under_outline_z_m(held, start_rad, heightmap))
                slow_z_m += held.hanging().overhang_m
            slow_z_m = max(slow_z_m, under.palm_touches_z_m())
            slow_z_m = min(max(slow_z_m + CONTACT_MARGIN_M, tip_z_m), z_m)
        waypoints = [
            Waypoint(x_m, y_m, slow_z_m, None, self._robot.approach_speed_m_s),
            Waypoint(x_m, y_m, tip_z_m, None, self._contact_speed_m_s),
        ]
        return self._plan_validated(start_rad, waypoints, replace(scene, guarded=self._guarded))

    def _plan_carry(
        self, low_rad: Array, goal_m: Sequence[float], empty: PlanningScene, drop_off: bool
    ) -> tuple[AttachedObject, Transfer]:
        """Return the most cautious estimate of the grasped object that can be carried to the goal, and that motion."""
        assert empty.heightmap is not None
        base_from_tool = self._kinematics.forward(low_rad)
        for carried in measure_before_grasp(empty.heightmap, base_from_tool, self._settings, empty.gap_m):
            try:
                return carried, self._plan_retreat(
                    low_rad, goal_m, replace(empty, held=carried), picks_up=True, drop_off=drop_off
                )
            except UnsafeMotionError as error:
                refusal = error
        raise UnsafeMotionError(f"There is no safe way to carry the object. {refusal}")

    def _plan_retreat(
        self,
        low_rad: Array,
        goal_m: Sequence[float],
        scene: PlanningScene,
        min_z_m: float = -math.inf,
        picks_up: bool = False,
        drop_off: bool = False,
    ) -> Transfer:
        """Plan straight up out of the objects, and then to the goal."""
        x_m, y_m, z_m, _ = self._kinematics.tool_pose(low_rad)
        contact_line = (x_m, y_m), (x_m, y_m)
        clear_z_m = max(self._clear_z_m(low_rad, _with_object_hanging(scene)), z_m, min_z_m)
        up = [Waypoint(x_m, y_m, clear_z_m, None, self._robot.approach_speed_m_s)]
        if picks_up:  # Fingers that grip a fixture jam on it until they have slid off its top.
            slow_z_m = min(z_m + self._dimensions.grasp_depth_m, clear_z_m)
            up.insert(0, Waypoint(x_m, y_m, slow_z_m, None, self._contact_speed_m_s))
        lift = self._plan_validated(low_rad, up, replace(scene, contact=contact_line))
        onward = self.transfer(_end_rad(lift), goal_m, _with_object_hanging(scene), drop_off)
        if picks_up:
            return replace(onward, lift=lift)
        return replace(onward, travel=(lift.followed_by(onward.travel[0]),))

    def _clear_z_m(self, low_rad: Array, scene: PlanningScene) -> float:
        """Return the fingertips' height at which the gripper and its object are above all that is below them."""
        assert scene.heightmap is not None
        x_m, y_m, _, yaw_rad = self._kinematics.tool_pose(low_rad)
        sides_m = scene.gap_m + 2 * self._shape.finger_thickness_m, self._shape.finger_width_m
        if held := scene.held:
            sides_m = max(sides_m[0], held.width_m), max(sides_m[1], held.length_m)
        top_z_m = Footprint(scene.heightmap, self._settings, x_m, y_m, yaw_rad).ceiling_z_m(*sides_m)
        if held:
            top_z_m = max(top_z_m, self._under_outline_z_m(held, low_rad, scene.heightmap)) + held.overhang_m
        if top_z_m >= UNBOUNDED_Z_M:
            raise UnsafeMotionError("No camera shows how high things are beside it. Clear that, or move the camera.")
        return top_z_m + self._dimensions.clearance_m

    def _tip_z_m(self, action: Action, gap_m: float, under: Footprint, held: AttachedObject | None) -> float:
        """Return where the descent ends. It stops above whatever the fingers or the palm would come down on."""
        primitive = PRIMITIVES[action.primitive]
        clearance_m = self._dimensions.clearance_m
        if action.is_precise_place and held and self._guarded:
            target = precise_descent_target(action, gap_m, under, held)
        else:
            target = primitive.descent_target(under, held, self._settings)
        palm_z_m = max(
            under.palm_touches_z_m() + clearance_m,
            under.palm_touches_z_m(walls=False) + primitive.min_palm_clearance_m,
        )
        if palm_z_m > target.max_useful_z_m:
            raise UnsafeMotionError(
                "The palm would touch something tall, or enter space that no camera sees. Choose another place or yaw."
            )
        if primitive.grasps or (action.opening_m and not primitive.releases):
            target = replace(target, min_gap_m=gap_m, max_gap_m=gap_m)
        if action.is_precise_place:
            target = replace(target, max_gap_m=gap_m)
        if action.depth_m and not primitive.releases:
            target = replace(target, z_m=action.z_m - action.depth_m)
        if action.is_precise_place or (action.depth_m and not primitive.releases):
            clearance_m = fingertip_clearance_m(self._settings)
        fingers_z_m = under.under_fingers_z_m(target.min_gap_m, target.max_gap_m, self._guarded) + clearance_m
        return max(target.z_m, palm_z_m, fingers_z_m)

    def _under_outline_z_m(self, held: AttachedObject, joints_rad: Array, heightmap: Heightmap) -> float:
        points_m = held.outline_in_base_m(self._kinematics.forward(joints_rad))[:, :2]
        tops_z_m = collision_map_of(heightmap).highest_near_z_m(points_m, OUTLINE_STEP_M)
        return float(tops_z_m.max(initial=heightmap.workspace.z_min_m)) + self._dimensions.clearance_m

    def _plan_validated(self, start_rad: Array, waypoints: list[Waypoint], scene: PlanningScene) -> Trajectory:
        return self._validator.check(plan_path(start_rad, waypoints, self._robot), start_rad, scene)


def _with_object_hanging(scene: PlanningScene) -> PlanningScene:
    return replace(scene, held=scene.held and scene.held.hanging())


def _end_rad(trajectory: Trajectory) -> Array:
    return np.asarray(trajectory.positions_rad[-1])
