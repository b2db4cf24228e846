"""Runs the parts of a primitive that may touch something: the approach, and the lift of a grasped object."""

import math
from contextlib import suppress
from dataclasses import replace

from ros_rl.core.actions import Action
from ros_rl.core.arrays import Array
from ros_rl.core.errors import ContactError, MotionError, RosRlError, UnsafeMotionError
from ros_rl.core.settings import Settings
from ros_rl.core.trajectory import Trajectory
from ros_rl.execution.blends import BlendedApproach
from ros_rl.execution.commands import RobotCommands
from ros_rl.execution.planner import PrimitivePlan, PrimitivePlanner, Transfer
from ros_rl.execution.primitives import PRIMITIVES
from ros_rl.robots.arms import kinematics_of
from ros_rl.robots.gripper import GripperShape

_GAP_TOLERANCE_M = 0.004  # Fingers that move in free air end this near to their target.
_AT_GAP_M = 0.002
_CERTAINLY_EMPTY_M = 0.0005
_ASSUMED_FINGER_SPEED_M_S = 0.075  # Half of a Robotiq's. A stroke that would take too long is made before the travel.
_FINGER_LATENCY_S = 0.2
_PROBE_FORCE_FRACTION = 0.3  # Of the grip force.
_SLIP_FORCE_FRACTION = 0.4
_MIN_SENSED_N = 10.0
_OVER_TARGET_M = 0.015


class GuardedMoves:
    """Runs those parts under the force limit. A stop at the target raises ContactError, and elsewhere MotionError."""

    def __init__(self, commands: RobotCommands, planner: PrimitivePlanner, settings: Settings) -> None:
        self._commands = commands
        self._planner = planner
        self._settings = settings
        self._limit_n = settings.safety.force_limit_n
        self._kinematics = kinematics_of(settings.robot)
        self._shape = GripperShape.of(settings.gripper)

    def approach(self, plan: PrimitivePlan, action: Action) -> None:
        """Set the fingers, travel, descend, and make any stroke."""
        commands, gap_m = self._commands, plan.approaching.gap_m
        if plan.approach:
            self._approach_without_stops(plan.approach, gap_m, action)
            for stroke in plan.contact[1:]:
                commands.follow(stroke, self._limit_n)
            return
        if not PRIMITIVES[action.primitive].releases:
            commands.set_gap(gap_m)
            self._check_gap(gap_m, action)
        commands.follow(plan.travel)
        # An object that meets something must stop the arm before it slides up between the fingers, into the palm.
        slip_n = max(_SLIP_FORCE_FRACTION * self._settings.gripper.force_n, _MIN_SENSED_N)
        commands.follow_guarded(*plan.contact, max_force_n=slip_n if action.is_precise_place else math.inf)

    def lift(self, plan: PrimitivePlan) -> PrimitivePlan:
        """Lift what the fingers have closed on, without taring again, and return what remains of the plan.

        An object that does not come up is released.
        """
        assert plan.retreat.lift is not None
        commands = self._commands
        if plan.return_home and commands.gripper.gap_m() < self._shape.closed_gap_m + _CERTAINLY_EMPTY_M:
            with suppress(UnsafeMotionError):
                straight_home = replace(plan, retreat=self._planner.return_empty(plan), return_home=None, carried=None)
                commands.set_gap(plan.approaching.gap_m)
                return straight_home
        try:
            if plan.carry and self._comes_up_freely(plan.carry.probe):
                commands.follow(plan.carry.trajectory, self._limit_n, prompt=True)
                return replace(plan, retreat=Transfer((), None))
            commands.follow(plan.retreat.lift, self._limit_n)
        except ContactError as contact:
            self._fail_if_in_flight(contact, *plan.base_from_tool[:2, 3])
            commands.set_gap(plan.approaching.gap_m)
            raise
        return plan

    def _approach_without_stops(self, approach: BlendedApproach, gap_m: float, action: Action) -> None:
        """Move the fingers during the travel, and stop the arm if they are not ready when it descends."""
        commands, ready = self._commands, False
        stroke_s = abs(commands.gripper.gap_m() - gap_m) / _ASSUMED_FINGER_SPEED_M_S + _FINGER_LATENCY_S
        stroke_ended = commands.start_gap(gap_m)
        if stroke_s > approach.gate_s or not self._shape.positionable:
            stroke_ended(True)

        def monitor(joints_rad: Array) -> None:
            nonlocal ready
            if not ready and (ready := stroke_ended(False)):
                self._check_gap(gap_m, action)
            if ready or abs(commands.gripper.gap_m() - gap_m) <= _AT_GAP_M:  # A driver reports the end a little late.
                return
            x_m, y_m, z_m, _ = self._kinematics.tool_pose(joints_rad)
            over_target = math.dist((x_m, y_m), (action.x_m, action.y_m)) < self._settings.robot.blend_m
            if over_target and z_m < approach.gate_z_m:
                raise MotionError(
                    "The fingers had not reached their gap when the arm began to descend. Check the gripper and its "
                    "speed, or set robot.blend_m to 0."
                )

        commands.arm.tare()
        try:
            commands.follow(approach.trajectory, self._limit_n, monitor, prompt=True)
        except ContactError as contact:
            self._fail_if_in_flight(contact, action.x_m, action.y_m)
            raise
        finally:
            with suppress(RosRlError):  # The arm's error, if any, is the one to report.
                stroke_ended(True)

    def _check_gap(self, gap_m: float, action: Action) -> None:
        if self._commands.gripper.gap_m() > gap_m + _GAP_TOLERANCE_M:
            raise MotionError(
                f"The fingers did not close for a {action.primitive.label}. Check that the gripper works and is empty."
            )

    def _comes_up_freely(self, probe: Trajectory) -> bool:
        """Lift a little, with a force limit that the friction on a fixed object exceeds, and return whether it held."""
        limit_n = min(self._limit_n, _PROBE_FORCE_FRACTION * self._settings.gripper.force_n)
        try:
            self._commands.follow(probe, limit_n, prompt=True)
        except ContactError:
            return False
        return True

    def _fail_if_in_flight(self, contact: ContactError, x_m: float, y_m: float) -> None:
        """Raise a fault if a contact stopped the arm away from its target, where nothing was known to be."""
        if math.dist(self._kinematics.tool_pose(self._commands.arm.joints_rad())[:2], (x_m, y_m)) > _OVER_TARGET_M:
            raise MotionError(f"The arm hit something as it travelled. {contact}") from None
