"""Sends validated trajectories to the arm, and gaps to the gripper."""

import math
from collections.abc import Callable

import numpy as np

from ros_rl.core.errors import ContactError, MotionError, UnsafeMotionError
from ros_rl.core.protocols import Arm, Gripper, Monitor
from ros_rl.core.settings import Settings
from ros_rl.core.trajectory import Trajectory
from ros_rl.execution.planner import Transfer
from ros_rl.execution.validator import TrajectoryValidator
from ros_rl.robots.gripper import GripperShape
from ros_rl.robots.paths import LEAD_IN_S, POSTURE_TOLERANCE_RAD

_MIN_LEAD_IN_S = 0.02
_GAP_TOLERANCE_M = 0.005


class RobotCommands:
    """The arm and the gripper, with the checks that every command to them gets.

    Attributes:
        arm: For its joint angles and its tare.
        gripper: For its gap.
        opened: Whether the last command to the gripper opened it, however little.
        speed_scale: The fraction of the planned speed at which trajectories run.
    """

    def __init__(self, arm: Arm, gripper: Gripper, settings: Settings, validator: TrajectoryValidator) -> None:
        self.arm = arm
        self.gripper = gripper
        self.opened = False
        self.speed_scale = 1.0
        self._force_limit_n = settings.safety.force_limit_n
        self._closed_gap_m = GripperShape.of(settings.gripper).closed_gap_m
        self._validator = validator

    def follow(
        self, trajectory: Trajectory, force_limit_n: float = 0.0, monitor: Monitor | None = None, prompt: bool = False
    ) -> None:
        """Run a trajectory. With `prompt`, it gets only as long to reach its first point as the arm needs."""
        joints_rad = self.arm.joints_rad()
        try:
            self._validator.check_start(trajectory, joints_rad)
        except UnsafeMotionError as error:
            raise MotionError(str(error)) from None
        if prompt:
            offset = np.abs(trajectory.positions_rad[0] - joints_rad).max() / POSTURE_TOLERANCE_RAD
            trajectory = trajectory.starting_at(max(offset * LEAD_IN_S, _MIN_LEAD_IN_S))
        self.arm.follow(trajectory.slowed(self.speed_scale), force_limit_n, monitor)

    def follow_guarded(self, *trajectories: Trajectory, max_force_n: float = math.inf) -> None:
        """Tare at rest in free air, then follow under the force limit. One tare keeps the limit from creeping up."""
        self.arm.tare()
        for trajectory in trajectories:
            self.follow(trajectory, min(self._force_limit_n, max_force_n))

    def transfer(self, transfer: Transfer) -> None:
        """Run a transfer's travel and descent."""
        for trajectory in transfer.travel:
            self.follow(trajectory)
        if transfer.descent:
            self.follow_guarded(transfer.descent)

    def set_gap(self, gap_m: float) -> None:
        """Move the fingers, and wait until they stop."""
        self.gripper.move(gap_m)
        self.opened = gap_m > self._closed_gap_m

    def close_guarded(self) -> None:
        """Close the fingers under the force limit, from the last tare. At the limit, reopen and raise ContactError.

        Fingers that close on a round or sloping object wedge it against the table with many times their own force.
        """
        self._move_guarded(self._closed_gap_m)
        self.opened = False

    def position_guarded(self, gap_m: float) -> None:
        """Move the fingers to a gap at which they hold nothing. If they close on something, reopen and raise."""
        if gap_m >= (before_m := self.gripper.gap_m()):
            self.set_gap(gap_m)
            return
        self._move_guarded(gap_m)
        self.opened = True
        if self.gripper.gap_m() > gap_m + _GAP_TOLERANCE_M:
            self.set_gap(before_m)
            raise ContactError(f"The fingers met something before a gap of {gap_m:.3f} m, so they opened again.")

    def _move_guarded(self, gap_m: float) -> None:
        before_m = self.gripper.gap_m()

        def check_force() -> None:
            if 0 < self._force_limit_n < (force_n := self.arm.force_n()):
                raise ContactError.at(force_n, self._force_limit_n)

        try:
            self.gripper.move(gap_m, check_force)
        except ContactError:
            self.set_gap(before_m)
            raise

    def start_gap(self, gap_m: float) -> Callable[[bool], bool]:
        """Start to move the fingers, and return what `Gripper.start_move` does."""
        stroke_ended = self.gripper.start_move(gap_m)
        self.opened = gap_m > self._closed_gap_m
        return stroke_ended
