"""Push, grasp, place and streamed steps, over any Arm and Gripper."""

import math
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ros_rl.core.actions import Action, Outcome, Primitive
from ros_rl.core.arrays import Array
from ros_rl.core.errors import ContactError, MotionError, RosRlError, UnsafeMotionError
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.protocols import Arm, Gripper
from ros_rl.core.settings import Settings
from ros_rl.core.streaming import ArmState, StreamStep
from ros_rl.core.trajectory import Trajectory
from ros_rl.core.workspace import Workspace
from ros_rl.execution.attached_object import AttachedObject, measure_after_grasp
from ros_rl.execution.clearance import ceiling_z_m, highest_bounded_z_m, surroundings_of
from ros_rl.execution.collisions import Box, PlanningScene
from ros_rl.execution.disturbance import check_sight
from ros_rl.execution.free_motion import joints_for_flange_rad, plan_free_motion
from ros_rl.execution.planner import PrimitivePlan, PrimitivePlanner, Transfer
from ros_rl.execution.reach import check_reach
from ros_rl.execution.streaming import StepStream
from ros_rl.execution.validator import TrajectoryValidator
from ros_rl.robots.arms import kinematics_of
from ros_rl.robots.gripper import GripperShape
from ros_rl.robots.paths import Waypoint, in_working_posture, plan_path, upright_joints_rad

_OBJECT_M = 0.1  # the longest that an object is taken to be, where it was not seen
_TRAY_LOAD_M = 0.15  # on a tray that has not been seen
_CLOSED_M = 0.004  # fingers that close in free air end this near to their closed gap

Report = Callable[[str], None]


class Executor:
    """Plans and checks a whole motion before any of it moves, so that a refusal leaves the arm where it was."""

    def __init__(self, arm: Arm, gripper: Gripper, settings: Settings) -> None:
        check_reach(settings)
        self._arm, self._gripper, self._settings = arm, gripper, settings
        self._robot, self._kinematics = settings.robot, kinematics_of(settings.robot)
        self._shape, self._guard = GripperShape.of(settings.gripper), TrajectoryValidator(settings)
        self._planner = PrimitivePlanner(settings, self._guard)
        self._last_grasp: tuple[Heightmap, PrimitivePlan] | None = None
        self._measured: AttachedObject | None = None  # of that grasp, from the first heightmap after it
        self._opened = False
        self._stream: StepStream | None = None
        self._streamed: AttachedObject | None = None  # what the fingers may have closed on in a stream
        self._surroundings: Heightmap | None = None  # what was last seen around the workspace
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
        x_m, y_m, _, _ = self._kinematics.tool_pose(joints_rad)
        planning_scene = PlanningScene(
            self._shape.open_gap_m, self._held(None), 0.0, self._surroundings, self._unseen(), escape=(x_m, y_m)
        )
        way = None
        if in_working_posture(joints_rad, self._kinematics):
            with suppress(UnsafeMotionError):
                way = self._planner.withdraw(joints_rad, planning_scene)
        if way is None:
            home_rad = upright_joints_rad(home_m, self._kinematics, joints_rad)
            planning_scene = self._planner.as_lifted_so_far(joints_rad, planning_scene)
            way = Transfer((plan_free_motion(joints_rad, home_rad, planning_scene, self._robot, self._guard),), None)
        if not self._settings.safety.dry_run:
            report("retreat")
            if way.lift:
                self._follow_guarded(way.lift)
            self._transfer(way)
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
        planning_scene = PlanningScene(self._shape.open_gap_m, None, load_radius_m, self._surroundings, unseen)
        goal_rad = joints_for_flange_rad(base_from_flange, joints_rad, self._robot)
        path = plan_free_motion(joints_rad, goal_rad, planning_scene, self._robot, self._guard)
        self._end_dry_run("move the flange to ({:.3f}, {:.3f}, {:.3f}) m".format(*base_from_flange[:3, 3]), [path])
        report("approach")
        self._follow_guarded(path)

    def grip(self, closed: bool) -> None:
        """Works the fingers where the arm stands."""
        self._end_dry_run("close its gripper" if closed else "open its gripper", [])
        self._last_grasp = self._streamed = None
        self._set_gap(self._shape.closed_gap_m if closed else self._shape.open_gap_m)

    def execute(
        self, action: Action, heightmap: Heightmap, drop_off: bool = False, report: Report = lambda phase: None
    ) -> Outcome:
        """Runs one primitive and ends at home. `report` hears of each phase as it begins."""
        try:
            plan = self._plan(action, heightmap, drop_off)
        except UnsafeMotionError as refusal:
            return Outcome(holding=self.holding, refusal=str(refusal))
        where = f"({action.x_m:.3f}, {action.y_m:.3f}, {plan.base_from_tool[2, 3]:.3f}) m"
        self._end_dry_run(
            f"{action.primitive.label} at {where}, yaw {math.degrees(action.yaw_rad):.0f}°", plan.trajectories
        )
        placing = action.primitive == Primitive.PLACE
        self._remember_top(heightmap, plan.base_from_tool[2, 3] + _OBJECT_M if placing else -math.inf)

        report("approach")
        if not placing:
            self._set_gap(plan.approaching.gap_m)
        if action.primitive == Primitive.PUSH and self._gripper.gap_m() > self._shape.closed_gap_m + _CLOSED_M:
            raise MotionError("The fingers did not close for a push. Check the gripper, and that nothing is in it.")
        self._follow(plan.travel)
        try:
            self._follow_guarded(*plan.contact)
            if plan.retreat.lift:
                self._pick_up(heightmap, plan, report)
        except ContactError as contact:
            report("retreat")
            self._back_off(plan, action)
            return Outcome(holding=self.holding, refusal=str(contact))
        if placing:
            report("release")
            self._set_gap(self._shape.open_gap_m)
        if not plan.retreat.lift:
            report("retreat")
        self._transfer(plan.retreat)

        grasped = action.primitive == Primitive.GRASP and self.holding
        if drop_off and plan.carried:  # also after a miss, since the fingers may hold something too thin to feel
            report("release")
            self._set_gap(self._shape.open_gap_m)
        if plan.return_home:
            self._transfer(plan.return_home)
        return Outcome(grasped, self.holding)

    def enter(
        self, tool: Array, heightmap: Heightmap | None, report: Report = lambda phase: None, checked: bool = True
    ) -> ArmState:
        """Travels to a tool pose, and opens a stream there. Only a simulator in training leaves its steps unchecked.

        Without a heightmap it travels above the workspace's top, and the whole descent is slow.
        """
        settings, workspace, start_rad = self._settings, self._settings.workspace, self._joints_rad()
        self._check_target(tool, heightmap, [workspace])
        if not workspace.z_min_m < tool[2] <= workspace.z_max_m:
            raise UnsafeMotionError(f"A z of {tool[2]:.3f} m is outside the workspace. Enter inside it.")
        held, elsewhere = self._held(heightmap), self._unseen(workspace)
        travelling = planning_scene = PlanningScene(self._shape.open_gap_m, held, heightmap=heightmap, unseen=elsewhere)
        if heightmap is None:
            declared = (*workspace.bounds_m[:5], workspace.z_min_m + settings.safety.blind_height_m)
            travelling = replace(
                planning_scene, heightmap=self._surroundings, unseen=(*elsewhere, tuple(workspace.bounds_m))
            )
            planning_scene = replace(planning_scene, unseen=(*elsewhere, declared))
        travel = descent = plan_path(start_rad, [], self._robot)
        if checked:
            x_m, y_m, _, _ = self._kinematics.tool_pose(start_rad)
            travel = self._planner.travel(start_rad, tool, replace(travelling, escape=(x_m, y_m)))
            descent = self._planner.descent(travel.positions_rad[-1], tool[2], planning_scene)
        self._end_dry_run("enter at ({:.3f}, {:.3f}, {:.3f}) m".format(*tool), [travel, descent])
        report("approach")
        self._tops_z_m[workspace] = workspace.z_max_m
        if heightmap:
            self._remember_top(heightmap, highest_bounded_z_m(heightmap) + _OBJECT_M)
        self._last_grasp, self._streamed = None, held
        if not held:
            self._set_gap(self._shape.open_gap_m)
        self._follow(travel)
        if checked:
            self._enter_guarded(descent, travel.positions_rad[-1])
        else:
            self._arm.tare()
        guard, planning_scene = self._guard if checked else None, replace(planning_scene, touching=True)
        self._stream = StepStream(self._arm, settings, guard, planning_scene, descent.positions_rad[-1], self.pace)
        return self._state(self._stream, "")

    def step(self, step: StreamStep) -> ArmState:
        if not (stream := self._stream):
            raise UnsafeMotionError("The arm takes steps only after it has entered the workspace. Enter first.")
        if step.closed != self._opened:
            return self._state(stream, stream.step(step, self._gripper.gap_m(), self._held(None)))
        if not (refusal := stream.settle()):
            self._set_gap(self._shape.closed_gap_m if step.closed else self._shape.open_gap_m)
            self._streamed = stream.measure_grasp(self._gripper.gap_m()) if step.closed else None
        return self._state(stream, refusal)

    def _pick_up(self, heightmap: Heightmap, plan: PrimitivePlan, report: Report) -> None:
        """Under the descent's tare. What does not come up is let go of."""
        assert plan.retreat.lift is not None
        report("grip")
        self._set_gap(self._shape.closed_gap_m)
        self._last_grasp, self._measured = (heightmap, plan), None
        report("retreat")
        try:
            self._follow(plan.retreat.lift, self._settings.safety.force_limit_n)
        except ContactError:
            self._set_gap(self._shape.open_gap_m)
            raise

    def _back_off(self, plan: PrimitivePlan, action: Action) -> None:
        """Home, after a contact. The arm has moved, so a refusal now is a fault."""
        if not in_working_posture(self._joints_rad(), self._kinematics):
            self._follow(self._planner.straighten(plan, self._joints_rad()))
        try:
            try:
                way = self._planner.back_off(plan, action, self._joints_rad())
            except UnsafeMotionError:
                return self.park(keep_grip=True)
        except UnsafeMotionError as refusal:
            raise MotionError(f"The arm stopped at the force limit, and finds no safe way home. {refusal}") from None
        return self._transfer(way)

    def _enter_guarded(self, descent: Trajectory, above_rad: Array) -> None:
        """After a contact it rises again, and the error ends the skill."""
        try:
            self._follow_guarded(descent)
        except ContactError:
            x_m, y_m, z_m, _ = self._kinematics.tool_pose(above_rad)
            up = [Waypoint(x_m, y_m, z_m, None, self._robot.approach_speed_m_s)]
            self._follow(plan_path(self._joints_rad(), up, self._robot))  # the way that it came, which was checked
            raise

    def _remember_top(self, heightmap: Heightmap, least_z_m: float) -> None:
        """For moves that have no heightmap of this region. They cannot rise above what has no bound."""
        if heightmap.workspace == self._settings.workspace and heightmap.obstacles:
            self._surroundings = surroundings_of(heightmap)
        top_z_m = min(float(ceiling_z_m(heightmap).max()), heightmap.workspace.z_max_m)
        self._tops_z_m[heightmap.workspace] = max(
            highest_bounded_z_m(heightmap), top_z_m, min(least_z_m, heightmap.workspace.z_max_m)
        )

    def _state(self, stream: StepStream, refusal: str) -> ArmState:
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

    def _plan(self, action: Action, heightmap: Heightmap, drop_off: bool) -> PrimitivePlan:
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

    def _held(self, heightmap: Heightmap | None) -> AttachedObject | None:
        """What the grasp may have picked up, until a heightmap of the same region shows what it did pick up."""
        if not self.holding:
            return None
        if not self._last_grasp:
            return self._streamed or AttachedObject.unmeasured(self._gripper.gap_m())
        before, plan = self._last_grasp
        if not self._measured and heightmap and heightmap.workspace == before.workspace:
            gap_m = self._gripper.gap_m()
            self._measured = measure_after_grasp(before, heightmap, plan.base_from_tool, gap_m, self._settings)
        return self._measured or plan.carried

    def _joints_rad(self) -> Array:
        """From where a motion is planned, so the last step of a stream is waited for."""
        if stream := self._stream:
            self._stream = None  # first, so that an arm which has left its stream can still be parked
            stream.settle()
        joints_rad = self._arm.joints_rad()
        if not np.isfinite(joints_rad).all():
            raise UnsafeMotionError("A joint angle is not a number. Check the arm's driver.")
        return joints_rad

    def _transfer(self, way: Transfer) -> None:
        for trajectory in way.travel:
            self._follow(trajectory)
        if way.descent:
            self._follow_guarded(way.descent)

    def _follow_guarded(self, *trajectories: Trajectory) -> None:
        """From rest in free air. They share one tare, so that the limit does not rise from one to the next."""
        self._arm.tare()
        for trajectory in trajectories:
            self._follow(trajectory, self._settings.safety.force_limit_n)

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
