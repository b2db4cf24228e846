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
from ros_rl.core.protocols import Arm, Gripper, Monitor
from ros_rl.core.settings import Settings
from ros_rl.core.streaming import ArmState, StreamStep
from ros_rl.core.trajectory import Trajectory
from ros_rl.core.workspace import Workspace
from ros_rl.execution.attached_object import AttachedObject, measure_after_grasp
from ros_rl.execution.clearance import ceiling_z_m, highest_bounded_z_m, surroundings_of
from ros_rl.execution.collisions import Box, PlanningScene
from ros_rl.execution.disturbance import check_not_too_tall
from ros_rl.execution.free_motion import joints_for_flange_rad, plan_free_motion
from ros_rl.execution.planner import PrimitivePlan, PrimitivePlanner, Transfer
from ros_rl.execution.primitives import PRIMITIVES
from ros_rl.execution.reach import check_reach
from ros_rl.execution.streaming import StepStream
from ros_rl.execution.validator import TrajectoryValidator
from ros_rl.robots.arms import kinematics_of
from ros_rl.robots.gripper import GripperShape
from ros_rl.robots.paths import (
    LEAD_IN_S,
    POSTURE_TOLERANCE_RAD,
    Waypoint,
    in_working_posture,
    plan_path,
    tool_down_joints_rad,
)

_UNSEEN_OBJECT_M = 0.1  # The assumed size of an object that was not seen.
_UNSEEN_TRAY_LOAD_M = 0.15  # The assumed height of what is on a tray that was not seen.
_GAP_TOLERANCE_M = 0.004  # Fingers that move in free air end this near to their target.
_CERTAINLY_EMPTY_M = 0.0005
_RELEASE_M = 0.02  # The fingers open by at least this much to drop an object.
_ASSUMED_FINGER_SPEED_M_S = 0.075  # Half of a Robotiq's. A stroke that would take too long is made before the travel.
_FINGER_LATENCY_S = 0.2
_PROBE_FORCE_FRACTION = 0.3  # Of the grip force.
_OVER_TARGET_M = 0.015
_MIN_LEAD_IN_S = 0.02

PhaseCallback = Callable[[str], None]  # Called with the name of each phase of a motion as it begins.


class Executor:
    """Plans and validates a whole motion before any of it runs, so that a refusal leaves the arm where it was.

    Positions are in the workspace's frame. A tool pose is (x, y, z, yaw) of the TCP, with the tool pointing down.

    Attributes:
        speed_scale: The fraction of the planned speed at which trajectories run.
    """

    def __init__(self, arm: Arm, gripper: Gripper, settings: Settings) -> None:
        check_reach(settings)
        self._arm = arm
        self._gripper = gripper
        self._settings = settings
        self._robot = settings.robot
        self._kinematics = kinematics_of(settings.robot)
        self._shape = GripperShape.of(settings.gripper)
        self._validator = TrajectoryValidator(settings)
        self._planner = PrimitivePlanner(settings, self._validator)
        self._last_grasp: tuple[Heightmap, PrimitivePlan] | None = None
        self._measured_object: AttachedObject | None = None  # From the first heightmap after the last grasp.
        self._opened = False
        self._stream: StepStream | None = None
        self._streamed_object: AttachedObject | None = None  # What the fingers may have closed on in a stream.
        self._surroundings: Heightmap | None = None  # What was last seen around the workspace.
        self.speed_scale = 1.0
        self.forget_table()

    @property
    def holding(self) -> bool:
        """Whether the fingers are closed on an object, judged by their gap."""
        return not self._opened and self._shape.holds(self._gripper.gap_m())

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
                self._follow_guarded(transfer.lift)
            self._transfer(transfer)
            if not keep_grip:
                on_phase("release")
                self._set_gap(self._shape.open_gap_m)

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
        self._follow_guarded(path)

    def grip(self, closed: bool) -> None:
        """Close or open the fingers without moving the arm."""
        self._stop_if_dry_run("close its gripper" if closed else "open its gripper", [])
        self._last_grasp = self._streamed_object = None
        self._set_gap(self._shape.closed_gap_m if closed else self._shape.open_gap_m)

    def execute(
        self, action: Action, heightmap: Heightmap, drop_off: bool = False, on_phase: PhaseCallback = lambda phase: None
    ) -> Outcome:
        """Run one primitive, and end at home.

        Args:
            action: The primitive and its pose.
            heightmap: The one on which the action was chosen.
            drop_off: Whether a grasped object is released at the drop-off position, instead of kept.
            on_phase: Told each phase as it begins.

        Returns:
            The outcome. An unsafe action and a stop at the force limit are reported in its `refusal`.

        Raises:
            DisturbedError: If the heightmap shows something too tall, such as a hand.
            MotionError: If the arm or the gripper did not do as it was commanded.
        """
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
        try:
            self._approach(plan, action)
            if primitive.grasps:
                plan = self._pick_up(heightmap, plan, on_phase)
        except ContactError as contact:
            on_phase("retreat")
            self._back_off(plan, action)
            return Outcome(holding=self.holding, refusal=str(contact))
        if primitive.releases:
            on_phase("release")
            self._set_gap(self._shape.open_gap_m)
        if not primitive.grasps:
            on_phase("retreat")
        self._transfer(plan.retreat)

        grasped = primitive.grasps and self.holding
        if drop_off and plan.carried:  # Also after a miss: the fingers may hold something too thin to sense.
            on_phase("release")
            released_m = max(self._gripper.gap_m() + _RELEASE_M, plan.approaching.gap_m)
            self._set_gap(self._shape.reachable_gap_m(released_m))
        if plan.return_home:
            self._transfer(plan.return_home)
        return Outcome(grasped, self.holding)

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
            self._set_gap(self._shape.open_gap_m)
        self._follow(travel)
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
        if step.closed != self._opened:
            return self._state(stream, stream.step(step, self._gripper.gap_m(), self._held_object(None)))
        if not (refusal := stream.settle()):
            self._set_gap(self._shape.closed_gap_m if step.closed else self._shape.open_gap_m)
            self._streamed_object = stream.measure_grasp(self._gripper.gap_m()) if step.closed else None
        return self._state(stream, refusal)

    def _approach(self, plan: PrimitivePlan, action: Action) -> None:
        """Set the fingers, travel, and make the contact under the force limit, which raises ContactError."""
        gap_m, limit_n = plan.approaching.gap_m, self._settings.safety.force_limit_n
        if not (approach := plan.approach):
            if not PRIMITIVES[action.primitive].releases:
                self._set_gap(gap_m)
                self._check_gap(gap_m, action)
            self._follow(plan.travel)
            return self._follow_guarded(*plan.contact)
        stroke_s = abs(self._gripper.gap_m() - gap_m) / _ASSUMED_FINGER_SPEED_M_S + _FINGER_LATENCY_S
        stroke_ended = self._gripper.start_move(gap_m)
        self._opened = gap_m > self._shape.closed_gap_m
        if stroke_s > approach.gate_s or not self._shape.positionable:
            stroke_ended(True)
        ready = False

        def monitor(joints_rad: Array) -> None:
            nonlocal ready
            if not ready and (ready := stroke_ended(False)):
                self._check_gap(gap_m, action)
            if not ready and self._is_over(action, joints_rad) and self._tcp_z_m(joints_rad) < approach.gate_z_m:
                raise MotionError(
                    "The fingers had not reached their gap when the arm began to descend. Check the gripper and its "
                    "speed, or set robot.blend_m to 0."
                )

        self._arm.tare()
        try:
            self._follow(approach.trajectory, limit_n, monitor, prompt=True)
        except ContactError as contact:
            self._fail_if_in_flight(contact, action.x_m, action.y_m)
            raise
        finally:
            with suppress(RosRlError):  # The arm's error, if any, is the one to report.
                stroke_ended(True)
        for stroke in plan.contact[1:]:
            self._follow(stroke, limit_n)
        return None

    def _check_gap(self, gap_m: float, action: Action) -> None:
        if self._gripper.gap_m() > gap_m + _GAP_TOLERANCE_M:
            raise MotionError(
                f"The fingers did not close for a {action.primitive.label}. Check that the gripper works and is empty."
            )

    def _pick_up(self, heightmap: Heightmap, plan: PrimitivePlan, on_phase: PhaseCallback) -> PrimitivePlan:
        """Close the fingers and lift, without taring again, and return what remains of the plan.

        An object that does not come up is released.
        """
        assert plan.retreat.lift is not None
        on_phase("grip")
        self._set_gap(self._shape.closed_gap_m)
        self._last_grasp, self._measured_object = (heightmap, plan), None
        on_phase("retreat")
        if plan.return_home and self._gripper.gap_m() < self._shape.closed_gap_m + _CERTAINLY_EMPTY_M:
            with suppress(UnsafeMotionError):
                straight_home = replace(plan, retreat=self._planner.return_empty(plan), return_home=None, carried=None)
                self._set_gap(plan.approaching.gap_m)
                return straight_home
        limit_n = self._settings.safety.force_limit_n
        try:
            if plan.carry and self._comes_up_freely(plan.carry.probe):
                self._follow(plan.carry.trajectory, limit_n, prompt=True)
                return replace(plan, retreat=Transfer((), None))
            self._follow(plan.retreat.lift, limit_n)
        except ContactError as contact:
            self._fail_if_in_flight(contact, *plan.base_from_tool[:2, 3])
            self._set_gap(plan.approaching.gap_m)
            raise
        return plan

    def _comes_up_freely(self, probe: Trajectory) -> bool:
        """Lift a little, with a force limit that the friction on a fixed object exceeds, and return whether it held."""
        limit_n = min(self._settings.safety.force_limit_n, _PROBE_FORCE_FRACTION * self._settings.gripper.force_n)
        try:
            self._follow(probe, limit_n, prompt=True)
        except ContactError:
            return False
        return True

    def _fail_if_in_flight(self, contact: ContactError, x_m: float, y_m: float) -> None:
        """Raise a fault if a contact stopped the arm away from its target, where nothing was known to be."""
        if math.dist(self._kinematics.tool_pose(self._joints_rad())[:2], (x_m, y_m)) > _OVER_TARGET_M:
            raise MotionError(f"The arm hit something as it travelled. {contact}") from None

    def _is_over(self, action: Action, joints_rad: Array) -> bool:
        return math.dist(self._kinematics.tool_pose(joints_rad)[:2], (action.x_m, action.y_m)) < self._robot.blend_m

    def _tcp_z_m(self, joints_rad: Array) -> float:
        return float(self._kinematics.tool_pose(joints_rad)[2])

    def _back_off(self, plan: PrimitivePlan, action: Action) -> None:
        """Go home after a contact. The arm has already moved, so a refusal now is a fault."""
        if not in_working_posture(self._joints_rad(), self._kinematics):
            self._follow(self._planner.straighten(plan, self._joints_rad()))
        try:
            try:
                transfer = self._planner.back_off(plan, action, self._joints_rad())
            except UnsafeMotionError:
                return self.park(keep_grip=True)
        except UnsafeMotionError as refusal:
            raise MotionError(f"The arm stopped at the force limit, and finds no safe way home. {refusal}") from None
        return self._transfer(transfer)

    def _enter_guarded(self, descent: Trajectory, above_rad: Array) -> None:
        """Descend under the force limit. After a contact, rise again and re-raise, which ends the skill."""
        try:
            self._follow_guarded(descent)
        except ContactError:
            x_m, y_m, z_m, _ = self._kinematics.tool_pose(above_rad)
            up = [Waypoint(x_m, y_m, z_m, None, self._robot.approach_speed_m_s)]
            self._follow(plan_path(self._joints_rad(), up, self._robot))  # The descent in reverse, so it is clear.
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
            check_not_too_tall(heightmap, False, self._settings.safety)

    def _plan(self, action: Action, heightmap: Heightmap, drop_off: bool) -> PrimitivePlan:
        self._check_target(np.array([action.x_m, action.y_m, action.z_m, action.yaw_rad]), heightmap, self._tops_z_m)
        if not (0 <= action.opening_m < 1 and 0 <= action.depth_m < 1):
            raise UnsafeMotionError("The action's opening or depth is negative or too large. Give both in metres.")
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
            return self._streamed_object or AttachedObject.unmeasured(self._gripper.gap_m())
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

    def _transfer(self, transfer: Transfer) -> None:
        for trajectory in transfer.travel:
            self._follow(trajectory)
        if transfer.descent:
            self._follow_guarded(transfer.descent)

    def _follow_guarded(self, *trajectories: Trajectory) -> None:
        """Tare at rest in free air, then follow under the force limit. One tare keeps the limit from creeping up."""
        self._arm.tare()
        for trajectory in trajectories:
            self._follow(trajectory, self._settings.safety.force_limit_n)

    def _follow(
        self, trajectory: Trajectory, force_limit_n: float = 0.0, monitor: Monitor | None = None, prompt: bool = False
    ) -> None:
        """Run a trajectory. With `prompt`, it gets only as long to reach its first point as the arm needs."""
        self._stream, joints_rad = None, self._arm.joints_rad()
        try:
            self._validator.check_start(trajectory, joints_rad)
        except UnsafeMotionError as error:
            raise MotionError(str(error)) from None
        if prompt:
            offset = np.abs(trajectory.positions_rad[0] - joints_rad).max() / POSTURE_TOLERANCE_RAD
            trajectory = trajectory.starting_at(max(offset * LEAD_IN_S, _MIN_LEAD_IN_S))
        self._arm.follow(trajectory.slowed(self.speed_scale), force_limit_n, monitor)

    def _set_gap(self, gap_m: float) -> None:
        self._gripper.move(gap_m)
        self._opened = gap_m > self._shape.closed_gap_m

    def _stop_if_dry_run(self, description: str, trajectories: list[Trajectory]) -> None:
        if self._settings.safety.dry_run:
            duration_s = sum(each.duration_s for each in trajectories)
            raise RosRlError(
                f"Dry run: the arm would {description}, in {duration_s:.1f} s. It passed all checks; nothing moved."
            )
