"""What all driver clients share: the interlock that stops them, and the watchdog on a motion."""

import math
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from ros_rl.core.arrays import Array
from ros_rl.core.check_result import CheckResult
from ros_rl.core.errors import CancelledError, DeadlineError, MotionError
from ros_rl.core.streaming import STEP_PERIOD_S, has_caught_up
from ros_rl.nodes.base import BaseNode
from ros_rl.nodes.drivers.joints import JointStateMonitor

MAY_BE_MOVING = "The goal was cancelled, but the arm may still be moving; check it before going on."
_STANDSTILL_SCALING = 0.005  # Below this fraction of full speed, the arm counts as stopped.


class Interlock:
    """The software interlock on all motion. Only enabling the arm clears it.

    Attributes:
        reason: Why nothing may move, or an empty string while the arm is enabled.
        cancelled: An event that stops only the current goal.
    """

    def __init__(self) -> None:
        self.reason = "The arm has not been enabled yet."
        self.cancelled = threading.Event()

    def trip(self, reason: str) -> None:
        """Disable the arm. If it is disabled already, the first reason is kept."""
        self.reason = self.reason or reason

    def check(self) -> None:
        """Raise MotionError if the arm is disabled, or CancelledError if the current goal was cancelled."""
        if self.reason:
            raise MotionError(self.reason)
        if self.cancelled.is_set():
            raise CancelledError("The action was cancelled; the arm holds where it is.")


class Driver(ABC):
    """The base class of arm and gripper clients. Their public methods block, and belong on the worker thread."""

    def __init__(self, node: BaseNode, joints: JointStateMonitor, interlock: Interlock) -> None:
        self._node = node
        self._joints = joints
        self._interlock = interlock
        self._timeout_s = node.settings.robot.timeout_s

    @abstractmethod
    def check_readiness(self) -> list[CheckResult]:
        """Return the checks that must pass before the device is enabled. This commands nothing."""

    def prepare(self) -> None:  # noqa: B027
        """Configure the device. This is called each time the arm is enabled."""

    def abandon_goals(self) -> None:  # noqa: B027
        """Cancel any goals that an earlier executor left behind when it died."""

    def _await_step_due(
        self, name: str, sent_s: float, rest_rad: Array, lags: bool, check_abort: Callable[[], None]
    ) -> None:
        """Block until a period after the last streamed step was sent, and until the arm is near that step's end."""
        names = self._joints.arm_names
        watchdog = self._make_watchdog(name, 2 * STEP_PERIOD_S)
        self._joints.positions(names)

        def due() -> bool:
            watchdog()
            check_abort()
            return self._node.now_s >= sent_s + STEP_PERIOD_S and has_caught_up(
                self._joints.latest(names), rest_rad, lags
            )

        self._node.wait(due, "", math.inf)

    def _make_watchdog(
        self,
        name: str,
        duration_s: float,
        speed_scaling: Callable[[], float] = lambda: 1.0,
        also: Callable[[], None] | None = None,
    ) -> Callable[[], None]:
        """Return a check that raises if the interlock trips, the joint states stop, or the motion is overdue.

        Silence is measured by the monotonic clock, and lateness by ROS time.

        Args:
            name: The topic or action that error messages name.
            duration_s: How long the motion takes at full speed.
            speed_scaling: Returns the fraction of full speed, so that a motion which is merely slowed is not late.
            also: A further check, which the returned one calls.
        """
        started_at = time.monotonic()
        checked_s = self._node.now_s
        remaining_s = duration_s
        late_s = 0.0

        def check() -> None:
            nonlocal checked_s, remaining_s, late_s
            self._interlock.check()
            if also:
                also()
            if time.monotonic() > max(self._joints.received_at, started_at) + self._timeout_s:
                raise DeadlineError(f"'{self._joints.topic}' fell silent during a motion. {MAY_BE_MOVING}")
            now_s = self._node.now_s
            passed_s = now_s - checked_s
            checked_s = now_s
            late_s = late_s + passed_s if remaining_s <= 0 or speed_scaling() < _STANDSTILL_SCALING else 0.0
            remaining_s -= passed_s * speed_scaling()
            if late_s > self._timeout_s:
                why = (
                    f"finish within {self._timeout_s:g} s of its time" if remaining_s <= 0 else "move: its speed is 0 %"
                )
                raise DeadlineError(f"'{name}' did not {why}. {MAY_BE_MOVING}")

        return check


class GripperDriver(Driver):
    """A driver of a gripper, whose fingers can move while the arm does."""

    @abstractmethod
    def gap_m(self) -> float:
        """Return the distance between the fingers, from a fresh reading."""

    @abstractmethod
    def move(self, gap_m: float, check: Callable[[], None] | None = None) -> None:
        """Return once the fingers have settled, at the gap or on an object. Raise MotionError otherwise."""

    def start_move(self, gap_m: float) -> Callable[[bool], bool]:
        """Run `move` on a thread, and return a function that tells whether it has ended, or with True waits for it."""
        pool = ThreadPoolExecutor(1)
        stroke = pool.submit(self.move, gap_m)
        pool.shutdown(wait=False)

        def ended(wait: bool) -> bool:
            if done := wait or stroke.done():
                stroke.result()  # It has a deadline of its own.
            return done

        return ended
