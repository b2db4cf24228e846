"""Runs motion primitives, free motions and streamed steps on any Arm and Gripper."""

import math
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ros_rl.core.actions import Action, Outcome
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
from ros_rl.execution.commands import RobotCommands
from ros_rl.execution.disturbance import check_not_too_tall
from ros_rl.execution.free_motion import joints_for_flange_rad, plan_free_motion
from ros_rl.execution.guarded_moves import GuardedMoves
from ros_rl.execution.planner import PrimitivePlan, PrimitivePlanner, Transfer
from ros_rl.execution.primitives import PRIMITIVES
from ros_rl.execution.reach import check_reach
from ros_rl.execution.streaming import StepStream
from ros_rl.execution.validator import TrajectoryValidator
from ros_rl.robots.arms import kinematics_of
from ros_rl.robots.gripper import GripperShape
from ros_rl.robots.paths import (
    Waypoint,
    in_working_posture,
    plan_path,
    tool_down_joints_rad,
)

_UNSEEN_OBJECT_M = 0.1  # The assumed size of an object that was not seen.
_UNSEEN_TRAY_LOAD_M = 0.15  # The assumed height of what is on a tray that was not seen.
_RELEASE_M = 0.02  # The fingers open by at least this much to drop an object.
_TOUCHDOWN_M = 0.005  # A precise place that meets the force limit this near its end has set its object down.
_PRECISE_RELEASE_M = 0.004  # Likewise, to let go of one that has been set down.

PhaseCallback = Callable[[str], None]  # Called with the name of each phase of a motion as it begins.
PlanCallback = Callable[[list[Trajectory]], None]


class Executor:
    """Plans and validates a whole motion before any of it runs, so that a refusal leaves the arm where it was.

    Positions are in the workspace's frame. A tool pose is (x, y, z, yaw) of the TCP, with the tool pointing down.
    """

    def __init__(
        self, arm: Arm, gripper: Gripper, settings: Settings, on_plan: PlanCallback = lambda trajectories: None
    ) -> None:
        """`on_plan` is called with the trajectories of each action before they run, and in a dry run too."""
        check_reach(settings)
        self._on_plan = on_plan
        self._arm = arm
        self._gripper = gripper
        self._settings = settings
        self._robot = settings.robot
        self._kinematics = kinematics_of(settings.robot)
        self._shape = GripperShape.of(settings.gripper)
        self._validator = TrajectoryValidator(settings)
        self._planner = PrimitivePlanner(settings, self._validator)
        self._commands = RobotCommands(arm, gripper, settings, self._validator)
        self._guarded_moves = GuardedMoves(self._commands, self._planner, settings)
        self._last_grasp: tuple[Heightmap, PrimitivePlan] | None = None
        self._grasp_turn_rad = 0.0  # The half turn, if any, by which the tool's yaw differed from the last grasp's.
        self._measured_object: AttachedObject | None = None  # From the first heightmap after the last grasp.
        self._stream: StepStream | None = None
        self._streamed_object: AttachedObject | None = None  # What the fingers may have closed on in a stream.
        self._surroundings: Heightmap | None = None  # What was last seen around the workspace.
        self.forget_table()

    @property
    def speed_scale(self) -> float:
        """The fraction of the planned speed at which trajectories run."""
        return self._commands.speed_scale

    @speed_scale.setter
    def speed_scale(self, fraction: float) -> None:
        self._commands.speed_scale = fraction

    @property
    def holding(self) -> bool:
        """Whether the fingers are closed on an object, judged by their gap."""
        return not self._commands.opened and self._shape.holds(self._gripper.gap_m())

    def forget_table(self) -> None:
        """End any stream, and treat the workspace as full to its top until it is seen again."""
        workspace, tray = self._settings.workspace, self._settings.tray
        self._stream = None
        self._tops_z_m = {workspace: workspace.z_max_m} | ({tray: tray.z_min_m + _UNSEEN_TRAY_LOAD_M} if tray else {})

    def park(self, on_phase: PhaseCallback = lambda phase: None, keep_grip: bool = False) -> None:
        """Go home from any pose, above all that may stand on the table, and open the gripper unless `keep_grip`."""
        joints_rad, home_m = self._joints_rad(), self._robot.home_m
        x_m, y_m, _, _ = self._kinematics.tool_pose(joints_rad)
        scene = PlanningScene(
            self._shape.open_gap_m,
            self._held_object(None),
            0.0,
            self._surroundings,
            self._unseen_boxes(),
            escape=(x_m, y_m),
        )
        transfer = None
        if in_working_posture(joints_rad, self._kinematics):
            with suppress(UnsafeMotionError):
                transfer = self._planner.withdraw(joints_rad, scene)
        if transfer is None:
            home_rad = tool_down_joints_rad(home_m, self._kinematics, joints_rad)
            scene = self._planner.limit_overhang(joints_rad, scene)
            transfer = Transfer((plan_free_motion(joints_rad, home_rad, scene, self._robot, self._validator),), None)
        if not self._settings.safety.dry_run:
            on_phase("retreat")
            if transfer.lift:
                self._commands.follow_guarded(transfer.lift)
            self._commands.transfer(transfer)
            if not keep_grip:
                on_phase("release")
                self._commands.set_gap(self._shape.open_gap_m)

    def move(
        self,
        base_from_flange: Array,
        load_radius_m: float,
        table_load_m: float,
        on_phase: PhaseCallback = lambda phase: None,
    ) -> None:
        """Move the flange to any pose, tilted or not, and leave the gripper as it is.

        Args:
            base_from_flange: (4, 4), the goal.
            load_radius_m: Of a sphere about the fingertips that encloses what the tool carries.
            table_load_m: The height of the tallest thing on the table.
            on_phase: Told each phase as it begins.
        """
        if not (load_radius_m >= 0 and table_load_m >= 0 and math.isfinite(load_radius_m + table_load_m)):
            raise UnsafeMotionError(
                f"A load's size is negative or not a number: its radius is {load_radius_m}, and the height on the "
                f"table is {table_load_m}. Give both in metres."
            )
        joints_rad = self._joints_rad()
        unseen = tuple((*region.bounds_m[:5], region.z_min_m + table_load_m) for region in self._tops_z_m)
        scene = PlanningScene(self._shape.open_gap_m, None, load_radius_m, self._surroundings, unseen)
        goal_rad = joints_for_flange_rad(base_from_flange, joints_rad, self._robot)
        path = plan_free_motion(joints_rad, goal_rad, scene, self._robot, self._validator)
        self._stop_if_dry_run("move the flange to ({:.3f}, {:.3f}, {:.3f}) m".format(*base_from_flange[:3, 3]), [path])
        on_phase("approach")
        self._commands.follow_guarded(path)

    def show_gripper(
        self,
        tools: Array,
        heightmap: Heightmap,
        look: Callable[[Array], None],
        on_phase: PhaseCallback = lambda _: None,
    ) -> None:
        """Take the closed, empty gripper to each tool pose (n, 4) that it can reach safely, and then home.

        `look` is called at each with the measured tool pose, which is higher than asked if the objects require it.
        """
        for tool in tools:
            self._check_target(tool, heightmap, [self._settings.workspace])
        if self.holding:
            raise UnsafeMotionError("Cannot show the gripper with an object in it. Place it first.")
        scene = PlanningScene(self._shape.open_gap_m, None, 0.0, heightmap, self._unseen_boxes(heightmap.workspace))
        joints_rad, way_home = self._joints_rad(), None
        travels: list[Trajectory] = []
        for tool in tools:
            with suppress(UnsafeMotionError):
                travel = self._planner.travel(joints_rad, tool, scene)
                way_home = self._planner.transfer(travel.positions_rad[-1], self._robot.home_m, scene)
                joints_rad, travels = travel.positions_rad[-1], [*travels, travel]
        if not way_home:
            return
        self._stop_if_dry_run("show its gripper to a camera", travels)
        on_phase("approach")
        if not self._shape.suction:
            self._commands.set_gap(self._shape.closed_gap_m)
        for travel in travels:
            self._commands.follow(travel)
            look(self._kinematics.tool_pose(self._joints_rad()))
        on_phase("retreat")
        self._commands.transfer(way_home)
        self._commands.set_gap(self._shape.open_gap_m)

    def grip(self, closed: bool) -> None:
        """Close or open the fingers without moving the arm."""
        self._stop_if_dry_run("close its gripper" if closed else "open its gripper", [])
        self._last_grasp = self._streamed_object = None
        self._commands.set_gap(self._shape.closed_gap_m if closed else self._shape.open_gap_m)

    def execute(
        self, action: Action, heightmap: Heightmap, drop_off: bool = False, on_phase: PhaseCallback = lambda phase: None
    ) -> Outcome:
        """Run one primitive, and end at home.

        Args:
            action: The primitive and its pose.
            heightmap: The one on which the action was chosen.
            drop_off: Whether a grasped object is released at the drop-off position, instead of kept. Only
                then are the corners of the path blended.
            on_phase: Told each phase as it begins.

        Returns:
            The outcome. An unsafe action and a stop at the force limit are reported in its `refusal`.

        Raises:
            DisturbedError: If the heightmap shows something too tall, such as a hand.
            MotionError: If the arm or the gripper did not do as it was commanded.
        """
        if action.is_precise_place:
            action = self._as_held(action)
        try:
            plan = self._plan(action, heightmap, drop_off)
        except UnsafeMotionError as refusal:
            return Outcome(holding=self.holding, refusal=str(refusal))
        where = f"({action.x_m:.3f}, {action.y_m:.3f}, {plan.base_from_tool[2, 3]:.3f}) m"
        self._stop_if_dry_run(
            f"{action.primitive.label} at {where}, yaw {math.degrees(action.yaw_rad):.0f}°", plan.trajectories
        )
        primitive = PRIMITIVES[action.primitive]
        self._remember_top(heightmap, plan.base_from_tool[2, 3] + _UNSEEN_OBJECT_M if primitive.releases else -math.inf)

        on_phase("approach")
        gripped = False
        try:
            self._guarded_moves.approach(plan, action)
            if primitive.grasps:
                on_phase("grip")
                self._commands.close_guarded()
                self._last_grasp, self._measured_object, gripped = (heightmap, plan), None, self.holding
                tool_yaw_rad = self._kinematics.tool_pose(plan.contact[-1].positions_rad[-1])[3]
                self._grasp_turn_rad = math.pi * (math.cos(tool_yaw_rad - action.yaw_rad) < 0)
                on_phase("retreat")
                plan = self._guarded_moves.lift(plan)
        except ContactError as contact:
            if set_down := action.is_precise_place and self._has_touched_down(plan):
                on_phase("release")
                self._commands.set_gap(primitive.approach_gap_m(action, self._shape))
            on_phase("retreat")
            self._back_off(plan, action)
            return Outcome(holding=self.holding, refusal="" if set_down else str(contact))
        if primitive.releases:
            on_phase("release")
            self._commands.set_gap(primitive.approach_gap_m(action, self._shape))
        if not primitive.grasps:
            on_phase("retreat")
        self._commands.transfer(plan.retreat)

        grasped = primitive.grasps and self.holding
        if drop_off and plan.carried:  # Also after a miss: the fingers may hold something too thin to sense.
            on_phase("release")
            released_m = max(self._gripper.gap_m() + _RELEASE_M, plan.approaching.gap_m)
            self._commands.set_gap(self._shape.reachable_gap_m(released_m))
        if plan.return_home:
            self._commands.transfer(plan.return_home)
        return Outcome(grasped, self.holding, slipped=gripped and not grasped)

    def enter(
        self,
        tool: Array,
        heightmap: Heightmap | None,
        on_phase: PhaseCallback = lambda phase: None,
        checked: bool = True,
    ) -> ArmState:
        """Travel to a tool pose, open a stream of steps there, and return the arm's state.

        Args:
            tool: (x, y, z, yaw), inside the workspace.
            heightmap: Without one, the arm travels above the workspace's top, and the whole descent is slow.
            on_phase: Told each phase as it begins.
            checked: False skips the validation of the entry and the steps. Only a simulator in training does so.
        """
        settings, workspace, start_rad = self._settings, self._settings.workspace, self._joints_rad()
        self._check_target(tool, heightmap, [workspace])
        if not workspace.z_min_m < tool[2] <= workspace.z_max_m:
            raise UnsafeMotionError(f"A z of {tool[2]:.3f} m is outside the workspace. Enter inside it.")
        held, elsewhere = self._held_object(heightmap), self._unseen_boxes(workspace)
        travelling = scene = PlanningScene(self._shape.open_gap_m, held, heightmap=heightmap, unseen=elsewhere)
        if heightmap is None:
            declared = (*workspace.bounds_m[:5], workspace.z_min_m + settings.safety.blind_height_m)
            travelling = replace(scene, heightmap=self._surroundings, unseen=(*elsewhere, tuple(workspace.bounds_m)))
            scene = replace(scene, unseen=(*elsewhere, declared))
        travel = descent = plan_path(start_rad, [], self._robot)
        if checked:
            x_m, y_m, _, _ = self._kinematics.tool_pose(start_rad)
            travel = self._planner.travel(start_rad, tool, replace(travelling, escape=(x_m, y_m)))
            descent = self._planner.descent(travel.positions_rad[-1], tool[2], scene)
        self._stop_if_dry_run("enter at ({:.3f}, {:.3f}, {:.3f}) m".format(*tool), [travel, descent])
        on_phase("approach")
        self._tops_z_m[workspace] = workspace.z_max_m
        if heightmap:
            self._remember_top(heightmap, highest_bounded_z_m(heightmap) + _UNSEEN_OBJECT_M)
        self._last_grasp, self._streamed_object = None, held
        if not held:
            self._commands.set_gap(self._shape.open_gap_m)
        self._commands.follow(travel)
        if checked:
            self._enter_guarded(descent, travel.positions_rad[-1])
        else:
            self._arm.tare()
        validator = self._validator if checked else None
        scene = replace(scene, touching=True)
        self._stream = StepStream(self._arm, settings, validator, scene, descent.positions_rad[-1], self.speed_scale)
        return self._state(self._stream, "")

    def step(self, step: StreamStep) -> ArmState:
        """Take one step of the open stream, and return the arm's state. Working the fingers stops the arm."""
        if not (stream := self._stream):
            raise UnsafeMotionError("The arm takes steps only after it has entered the workspace. Enter first.")
        if not 0 <= step.opening_m < 1 or (step.closed and step.opening_m):
            return self._state(stream, stream.settle() or "A step's opening must be in metres, and for open fingers.")
        if self.holding and 0 < step.opening_m < self._gripper.gap_m() + _PRECISE_RELEASE_M:
            return self._state(stream, stream.settle() or "That opening would not release the held object. Open wider.")
        if step.closed != self._commands.opened and not step.opening_m:
            return self._state(stream, stream.step(step, self._gripper.gap_m(), self._held_object(None)))
        if refusal := stream.settle():
            return self._state(stream, refusal)
        try:
            if step.closed:
                self._commands.close_guarded()
            elif step.opening_m:
                self._commands.position_guarded(self._shape.reachable_gap_m(step.opening_m))
            else:
                self._commands.set_gap(self._shape.open_gap_m)
        except ContactError as contact:
            return self._state(stream, str(contact))
        self._streamed_object = stream.measure_grasp(self._gripper.gap_m()) if step.closed else None
        return self._state(stream, "")

    def _as_held(self, place: Action) -> Action:
        """Return a precise place with the tool's yaw, and with an opening that lets go of what the fingers hold."""
        opening_m = max(place.opening_m, self._gripper.gap_m() + _PRECISE_RELEASE_M)
        return replace(place, yaw_rad=place.yaw_rad + self._grasp_turn_rad, opening_m=opening_m)

    def _has_touched_down(self, plan: PrimitivePlan) -> bool:
        """Return whether the arm has stopped so near the end of its descent that its object stands on the support."""
        return bool(self._kinematics.tool_pose(self._arm.joints_rad())[2] - plan.base_from_tool[2, 3] < _TOUCHDOWN_M)

    def _back_off(self, plan: PrimitivePlan, action: Action) -> None:
        """Go home after a contact. The arm has already moved, so a refusal now is a fault."""
        if not in_working_posture(self._joints_rad(), self._kinematics):
            self._commands.follow(self._planner.straighten(plan, self._joints_rad()))
        try:
            try:
                transfer = self._planner.back_off(plan, action, self._joints_rad())
            except UnsafeMotionError:
                return self.park(keep_grip=True)
        except UnsafeMotionError as refusal:
            raise MotionError(f"The arm stopped at the force limit, and finds no safe way home. {refusal}") from None
        return self._commands.transfer(transfer)

    def _enter_guarded(self, descent: Trajectory, above_rad: Array) -> None:
        """Descend under the force limit. After a contact, rise again and re-raise, which ends the skill."""
        try:
            self._commands.follow_guarded(descent)
        except ContactError:
            x_m, y_m, z_m, _ = self._kinematics.tool_pose(above_rad)
            up = [Waypoint(x_m, y_m, z_m, None, self._robot.approach_speed_m_s)]
            # It is the descent in reverse, so it is clear.
            self._commands.follow(plan_path(self._joints_rad(), up, self._robot))
            raise

    def _remember_top(self, heightmap: Heightmap, min_z_m: float) -> None:
        """Record the region's highest bounded point, for later moves that have no heightmap of it."""
        if heightmap.workspace == self._settings.workspace and heightmap.obstacles:
            self._surroundings = surroundings_of(heightmap)
        top_z_m = min(float(ceiling_z_m(heightmap).max()), heightmap.workspace.z_max_m)
        self._tops_z_m[heightmap.workspace] = max(
            highest_bounded_z_m(heightmap), top_z_m, min(min_z_m, heightmap.workspace.z_max_m)
        )

    def _state(self, stream: StepStream, refusal: str) -> ArmState:
        gap_m = self._gripper.gap_m()
        return ArmState(
            stream.tool, stream.rest_rad, gap_m, not self._commands.opened, self.holding, stream.speed_m_s, refusal
        )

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
            check_not_too_tall(heightmap, False, self._settings.safety)

    def _plan(self, action: Action, heightmap: Heightmap, drop_off: bool) -> PrimitivePlan:
        self._check_target(np.array([action.x_m, action.y_m, action.z_m, action.yaw_rad]), heightmap, self._tops_z_m)
        if not (0 <= action.opening_m < 1 and 0 <= action.depth_m < 1):
            raise UnsafeMotionError("The action's opening or depth is negative or too large. Give both in metres.")
        if self._shape.suction and PRIMITIVES[action.primitive].closed_fingers:
            raise UnsafeMotionError(f"A suction cup cannot {action.primitive.label}. Set task.pushes to false.")
        held = self._held_object(heightmap)
        if held and not PRIMITIVES[action.primitive].releases:
            raise UnsafeMotionError(f"Cannot {action.primitive.label} with an object in the gripper. Place it first.")
        start_rad = self._joints_rad()
        if self._settings.safety.dry_run:  # A dry run has not parked the arm, so plan as if it had.
            start_rad = tool_down_joints_rad(self._robot.home_m, self._kinematics, start_rad)
        return self._planner.plan(action, heightmap, start_rad, held, self._unseen_boxes(heightmap.workspace), drop_off)

    def _unseen_boxes(self, in_view: Workspace | None = None) -> tuple[Box, ...]:
        return tuple((*region.bounds_m[:5], top_z_m) for region, top_z_m in self._tops_z_m.items() if region != in_view)

    def _held_object(self, heightmap: Heightmap | None) -> AttachedObject | None:
        """Return the held object: as estimated before the grasp, until a new heightmap shows what was removed."""
        if not self.holding:
            return None
        if not self._last_grasp:
            # An object that had moved before a skill grasped it has no outline. Only the skill's own steps go by that.
            streamed = self._streamed_object
            is_known = streamed and (self._stream or len(streamed.outline_m))
            return streamed if is_known else AttachedObject.unmeasured(self._gripper.gap_m())
        before, plan = self._last_grasp
        if not self._measured_object and heightmap and heightmap.workspace == before.workspace:
            gap_m = self._gripper.gap_m()
            self._measured_object = measure_after_grasp(before, heightmap, plan.base_from_tool, gap_m, self._settings)
        return self._measured_object or plan.carried

    def _joints_rad(self) -> Array:
        """Return the joint angles to plan from, once the last step of any stream has come to rest."""
        if stream := self._stream:
            self._stream = None  # Cleared first, so that the arm can still be parked if settling fails.
            stream.settle()
        joints_rad = self._arm.joints_rad()
        if not np.isfinite(joints_rad).all():
            raise UnsafeMotionError("A joint angle is not a number. Check the arm's driver.")
        return joints_rad

    def _stop_if_dry_run(self, description: str, trajectories: list[Trajectory]) -> None:
        self._on_plan(trajectories)
        if self._settings.safety.dry_run:
            duration_s = sum(each.duration_s for each in trajectories)
            raise RosRlError(
                f"Dry run: the arm would {description}, in {duration_s:.1f} s. It passed all checks; nothing moved."
            )
