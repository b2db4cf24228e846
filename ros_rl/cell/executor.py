"""Push, grasp, place and streamed steps, over any Arm and Gripper."""

import math
from collections.abc import Callable, Collection
from dataclasses import replace

import numpy as np

from ros_rl.cell.clearance import Footprint, ceiling_z_m
from ros_rl.cell.collisions import Box, Held, Situation
from ros_rl.cell.disturbance import check_sight
from ros_rl.cell.free_motion import joints_for_flange_rad, plan_free_motion
from ros_rl.cell.guard import Guard
from ros_rl.cell.primitives import GRIP_PATCH_M, MAX_OVERHANG_M, Plan, PrimitivePlanner
from ros_rl.cell.reach import check_reach
from ros_rl.cell.streaming import Stream
from ros_rl.core.actions import Action, Outcome, Primitive
from ros_rl.core.arrays import Array
from ros_rl.core.errors import ContactError, MotionError, RosRlError, UnsafeMotionError
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.protocols import Arm, Gripper
from ros_rl.core.settings import Settings
from ros_rl.core.streaming import ArmState, Step
from ros_rl.core.trajectory import Trajectory
from ros_rl.core.workspace import Workspace
from ros_rl.robots.arms import kinematics_of
from ros_rl.robots.gripper import GripperShape
from ros_rl.robots.paths import Waypoint, in_working_posture, plan_path, upright_joints_rad

_LEAST_WIDTH_M = 0.04  # a held object is as wide as the jaws stand, or this
_LONG_SHARE = 1.6
_OBJECT_M = 0.1  # the longest that an object is taken to be, where it was not seen
_TRAY_LOAD_M = 0.15  # on a tray that has not been seen
_AT_HOME_M, _SKIM_M = 0.01, 0.005

Report = Callable[[str], None]


class Executor:
    """Plans and checks a whole motion before any of it moves, so that a refusal leaves the arm where it was."""

    def __init__(self, arm: Arm, gripper: Gripper, settings: Settings) -> None:
        check_reach(settings)
        self._arm, self._gripper, self._settings = arm, gripper, settings
        self._robot, self._kinematics = settings.robot, kinematics_of(settings.robot)
        self._shape, self._guard = GripperShape.of(settings.gripper), Guard(settings)
        self._planner = PrimitivePlanner(settings, self._guard)
        self._last_grasp: tuple[Action, Workspace, Plan] | None = None
        self._opened = False
        self._stream: Stream | None = None
        self._gripped_m = MAX_OVERHANG_M  # in a stream: how high over the table the fingers closed
        self.pace = 1.0  # the share of the planned speed
        self.forget_table()

    @property
    def holding(self) -> bool:
        return not self._opened and self._shape.holds(self._gripper.gap_m())

    def forget_table(self) -> None:
        """Until it is seen again, the workspace counts as full to its top."""
        workspace, tray, self._stream = self._settings.workspace, self._settings.tray, None
        self._tops_z_m = {workspace: workspace.z_max_m} | ({tray: tray.z_min_m + _TRAY_LOAD_M} if tray else {})

    def park(self, report: Report = lambda phase: None, keep_grip: bool = False) -> None:
        """From any pose: rises above all that may stand on the table, goes home and lets go."""
        joints_rad, home_m = self._joints_rad(), self._robot.home_m
        x_m, y_m, z_m, _ = self._kinematics.tool_pose(joints_rad)
        if held := self._held(None):  # however little is known of it, it is not in the table now
            lean = math.hypot(*self._kinematics.forward(joints_rad)[:2, 2])
            room_m = z_m - self._settings.workspace.z_min_m - lean * math.hypot(held.width_m, held.length_m) / 2
            held = replace(held, overhang_m=min(held.overhang_m, max(room_m, 0.0)))
        situation = Situation(self._shape.open_gap_m, held, unseen=self._unseen())
        path = None
        if in_working_posture(joints_rad, self._kinematics):
            clear_z_m = max(self._tops_z_m.values()) + (held.overhang_m if held else 0.0) + _SKIM_M
            at_home = math.dist((x_m, y_m), home_m[:2]) < _AT_HOME_M
            way = self._planner.way_to(home_m, (x_m, y_m, z_m), home_m[2] if at_home else clear_z_m)
            try:
                straight = plan_path(joints_rad, way, self._robot)
                path = self._guard.check(straight, joints_rad, replace(situation, escape=(x_m, y_m)))
            except UnsafeMotionError:
                path = None
        if path is None:
            home_rad = upright_joints_rad(home_m, self._kinematics, joints_rad)
            path = plan_free_motion(joints_rad, home_rad, situation, self._robot, self._guard)
        if not self._settings.safety.dry_run:
            report("retreat")
            self._follow(path)
            if not keep_grip:
                report("release")
                self._set_gap(self._shape.open_gap_m)

    def move(
        self, base_from_flange: Array, load_radius_m: float, table_load_m: float, report: Report = lambda phase: None
    ) -> None:
        """To any pose, past whatever stands no higher than `table_load_m`, with the gripper left as it is."""
        if not (load_radius_m >= 0 and table_load_m >= 0 and math.isfinite(load_radius_m + table_load_m)):
            raise UnsafeMotionError("A load's size is negative or not a number. Give it in metres.")
        joints_rad = self._joints_rad()
        unseen = tuple((*region.bounds_m[:5], region.z_min_m + table_load_m) for region in self._tops_z_m)
        situation = Situation(self._shape.open_gap_m, load_radius_m=load_radius_m, unseen=unseen)
        goal_rad = joints_for_flange_rad(base_from_flange, joints_rad, self._robot)
        path = plan_free_motion(joints_rad, goal_rad, situation, self._robot, self._guard)
        self._end_dry_run("move the flange to ({:.3f}, {:.3f}, {:.3f}) m".format(*base_from_flange[:3, 3]), [path])
        report("approach")
        self._follow(path)

    def grip(self, closed: bool) -> None:
        """Works the fingers where the arm stands."""
        self._end_dry_run("close its gripper" if closed else "open its gripper", [])
        self._last_grasp = None
        self._set_gap(self._shape.closed_gap_m if closed else self._shape.open_gap_m)

    def execute(
        self, action: Action, heightmap: Heightmap, drop_off: bool = False, report: Report = lambda phase: None
    ) -> Outcome:
        """Runs one primitive and ends at home. `report` hears of each phase as it begins."""
        try:
            plan = self._plan(action, heightmap, drop_off)
        except UnsafeMotionError as refusal:
            return Outcome(holding=self.holding, refusal=str(refusal))
        where = f"({action.x_m:.3f}, {action.y_m:.3f}, {plan.tip_z_m:.3f}) m, yaw {math.degrees(action.yaw_rad):.0f}°"
        self._end_dry_run(f"{action.primitive.label} at {where}", plan.trajectories)
        placing, region = action.primitive == Primitive.PLACE, heightmap.workspace
        self._tops_z_m[region] = min(float(ceiling_z_m(heightmap).max()) + placing * _OBJECT_M, region.z_max_m)

        report("approach")
        if not placing:
            self._set_gap(plan.approaching.gap_m)
        self._follow(plan.travel)
        self._arm.tare()
        try:
            for trajectory in plan.contact:
                self._follow(trajectory, self._settings.safety.force_limit_n)
        except ContactError as contact:
            report("retreat")
            try:
                self._follow(self._planner.back_off(plan, action, self._joints_rad()))
            except UnsafeMotionError:  # it was bent out of its working posture
                self.park(keep_grip=True)
            return Outcome(holding=self.holding, refusal=str(contact))
        if action.primitive == Primitive.GRASP:
            report("grip")
            self._set_gap(self._shape.closed_gap_m)
            self._last_grasp = action, region, plan
        elif placing:
            report("release")
            self._set_gap(self._shape.open_gap_m)
        report("retreat")
        self._follow(plan.retreat)

        grasped = action.primitive == Primitive.GRASP and self.holding
        if grasped and drop_off:
            report("release")
            self._set_gap(self._shape.open_gap_m)
        if plan.return_home:
            self._follow(plan.return_home)
        return Outcome(grasped, self.holding)

    def enter(
        self, tool: Array, heightmap: Heightmap | None, report: Report = lambda phase: None, checked: bool = True
    ) -> ArmState:
        """Travels to a tool pose, and opens a stream there. Only a simulator in training leaves its steps unchecked."""
        settings, workspace, start_rad = self._settings, self._settings.workspace, self._joints_rad()
        self._check_target(tool, heightmap, [workspace])
        top_z_m = workspace.z_min_m + settings.safety.blind_height_m
        top_z_m = top_z_m if heightmap is None else float(ceiling_z_m(heightmap).max())
        if not workspace.z_min_m < tool[2] <= workspace.z_max_m:
            raise UnsafeMotionError(f"A z of {tool[2]:.3f} m is outside the workspace. Enter inside it.")
        unseen = self._unseen(workspace) + ((*workspace.bounds_m[:5], top_z_m),) * (heightmap is None)
        situation = Situation(self._shape.open_gap_m, held := self._held(heightmap), heightmap=heightmap, unseen=unseen)
        x_m, y_m, z_m, _ = self._kinematics.tool_pose(start_rad)
        over_z_m = max(top_z_m + (held.overhang_m if held else 0.0) + settings.primitives.hover_m, tool[2])
        way = [
            Waypoint(x_m, y_m, max(z_m, over_z_m), None, self._robot.approach_speed_m_s),
            Waypoint(tool[0], tool[1], over_z_m, tool[3], self._robot.travel_speed_m_s),
            Waypoint(tool[0], tool[1], tool[2], None, self._robot.approach_speed_m_s),
        ]
        path = plan_path(start_rad, way if checked else [], self._robot)
        if checked:
            self._guard.check(path, start_rad, situation)
        self._end_dry_run("enter at ({:.3f}, {:.3f}, {:.3f}) m".format(*tool), [path])
        report("approach")
        self._tops_z_m[workspace] = min(top_z_m + _OBJECT_M, workspace.z_max_m)
        self._gripped_m = held.overhang_m if held else 0.0
        if not held:
            self._set_gap(self._shape.open_gap_m)
        self._follow(path)
        self._arm.tare()
        guard, situation = self._guard if checked else None, replace(situation, touching=True)
        self._stream = Stream(self._arm, settings, guard, situation, path.positions_rad[-1], self.pace)
        return self._state(self._stream, "")

    def step(self, step: Step) -> ArmState:
        if not (stream := self._stream):
            raise UnsafeMotionError("The arm takes steps only after it has entered the workspace. Enter first.")
        if step.closed != self._opened:
            gap_m = self._gripper.gap_m()
            held = Held(gap_m, max(gap_m, _LEAST_WIDTH_M), self._gripped_m) if self.holding else None
            return self._state(stream, stream.step(step, gap_m, held))
        if not (refusal := stream.settle()):
            self._last_grasp = None
            self._gripped_m = min(stream.tool[2] - self._settings.workspace.z_min_m, MAX_OVERHANG_M)
            self._set_gap(self._shape.closed_gap_m if step.closed else self._shape.open_gap_m)
        return self._state(stream, refusal)

    def _state(self, stream: Stream, refusal: str) -> ArmState:
        gap_m = self._gripper.gap_m()
        return ArmState(stream.tool, stream.rest_rad, gap_m, not self._opened, self.holding, stream.speed_m_s, refusal)

    def _check_target(self, pose: Array, heightmap: Heightmap | None, regions: Collection[Workspace]) -> None:
        if np.shape(pose) != (4,) or not np.isfinite(pose).all():
            raise UnsafeMotionError("The action holds NaN or an infinity. Send finite coordinates.")
        if heightmap and heightmap.workspace not in regions:
            raise UnsafeMotionError("The heightmap is of another workspace. Give all nodes the same settings.")
        if heightmap and (
            np.isinf(heightmap.height_m).any()
            or not np.isfinite(heightmap.floor_z_m).all()
            or np.isnan(heightmap.height_m).all()
        ):
            raise UnsafeMotionError("The heightmap shows nothing, or an infinite height. Observe again.")
        if (heightmap.workspace if heightmap else self._settings.workspace).margin_m(*pose[:2]) < 0:
            raise UnsafeMotionError(f"({pose[0]:.3f}, {pose[1]:.3f}) m is outside the workspace. Act inside it.")
        if heightmap:
            check_sight(heightmap, False, self._settings.safety)

    def _plan(self, action: Action, heightmap: Heightmap, drop_off: bool) -> Plan:
        self._check_target(np.array([action.x_m, action.y_m, action.z_m, action.yaw_rad]), heightmap, self._tops_z_m)
        held = self._held(heightmap)
        if held and action.primitive != Primitive.PLACE:
            raise UnsafeMotionError(f"Cannot {action.primitive.label} with an object in the gripper. Place it first.")
        start_rad = self._joints_rad()
        if self._settings.safety.dry_run:  # it has not been parked either
            start_rad = upright_joints_rad(self._robot.home_m, self._kinematics, start_rad)
        return self._planner.plan(action, heightmap, start_rad, held, self._unseen(heightmap.workspace), drop_off)

    def _unseen(self, in_view: Workspace | None = None) -> tuple[Box, ...]:
        return tuple((*region.bounds_m[:5], top_z_m) for region, top_z_m in self._tops_z_m.items() if region != in_view)

    def _held(self, heightmap: Heightmap | None) -> Held | None:
        """It reaches below the fingertips down to what it stood on, if that is in view now, or else to the table."""
        if not self.holding:
            return None
        width_m, length_m, overhang_m = max(self._gripper.gap_m(), _LEAST_WIDTH_M), _OBJECT_M, MAX_OVERHANG_M
        if self._last_grasp:
            grasp, region, plan = self._last_grasp
            seen_m = plan.leaving.held.length_m if plan.leaving.held else length_m
            # A cube that was gripped askew or off its middle looks longer than the jaws make it.
            length_m = seen_m if seen_m > _LONG_SHARE * width_m else width_m
            support_z_m = region.z_min_m
            if heightmap and heightmap.workspace == region:
                under = Footprint(heightmap, self._settings, grasp.x_m, grasp.y_m, grasp.yaw_rad)
                support_z_m = under.typical_z_m(GRIP_PATCH_M)
            overhang_m = min(max(plan.tip_z_m - support_z_m, 0.0), MAX_OVERHANG_M)
        return Held(width_m, length_m, overhang_m)

    def _joints_rad(self) -> Array:
        """From where a motion is planned, so the last step of a stream is waited for."""
        if stream := self._stream:
            self._stream = None  # first, so that an arm which has left its stream can still be parked
            stream.settle()
        joints_rad = self._arm.joints_rad()
        if not np.isfinite(joints_rad).all():
            raise UnsafeMotionError("A joint angle is not a number. Check the arm's driver.")
        return joints_rad

    def _follow(self, trajectory: Trajectory, force_limit_n: float = 0.0) -> None:
        self._stream = None
        try:
            self._guard.check_start(trajectory, self._arm.joints_rad())
        except UnsafeMotionError as error:
            raise MotionError(str(error)) from None
        self._arm.follow(trajectory.slowed(self.pace), force_limit_n)

    def _set_gap(self, gap_m: float) -> None:
        self._gripper.move(gap_m)
        self._opened = gap_m == self._shape.open_gap_m

    def _end_dry_run(self, what: str, trajectories: list[Trajectory]) -> None:
        if self._settings.safety.dry_run:
            duration_s = sum(each.duration_s for each in trajectories)
            raise RosRlError(
                f"Dry run: the arm would {what}, in {duration_s:.1f} s. It passed all checks; nothing moved."
            )
