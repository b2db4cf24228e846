"""What all drivers share: the interlock that stops them, and the watch that is kept on a motion."""

import math
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable

from ros_rl.core.arrays import Array
from ros_rl.core.check_result import CheckResult
from ros_rl.core.errors import CancelledError, DeadlineError, MotionError
from ros_rl.core.streaming import PERIOD_S, has_caught_up
from ros_rl.nodes.base import BaseNode
from ros_rl.nodes.drivers.joints import Joints

UNSURE = "The goal was cancelled, but the arm may still be moving; check it before going on."
_STANDSTILL = 0.005  # of full speed


class Interlock:
    """While it has a reason, nothing may move. Only `executor/enable` takes the reason away."""

    def __init__(self) -> None:
        self.reason = "The arm has not been enabled yet."
        self.cancelled = threading.Event()  # the present goal alone

    def trip(self, reason: str) -> None:
        self.reason = self.reason or reason

    def check(self) -> None:
        if self.reason:
            raise MotionError(self.reason)
        if self.cancelled.is_set():
            raise CancelledError("The action was cancelled; the arm holds where it is.")


class Driver(ABC):
    def __init__(self, node: BaseNode, joints: Joints, interlock: Interlock) -> None:
        self._node, self._joints, self._interlock = node, joints, interlock
        self._timeout_s = node.settings.robot.timeout_s

    @abstractmethod
    def findings(self) -> list[CheckResult]:
        """Whether it could be enabled now. This sends nothing."""

    def prepare(self) -> None:  # noqa: B027
        """Whatever it needs to be told on each enabling."""

    def abandon_goals(self) -> None:  # noqa: B027
        """Those that an executor left behind when it died."""

    def _await_turn(self, what: str, sent_s: float, rest_rad: Array, lags: bool, watch: Callable[[], None]) -> None:
        """Of a stream's next step: a period after the last was sent, and with the arm near where that one ends."""
        names, on_time = self._joints.arm_names, self._watchdog(what, 2 * PERIOD_S)
        self._joints.positions(names)

        def due() -> bool:
            on_time()
            watch()
            return self._node.now_s >= sent_s + PERIOD_S and has_caught_up(self._joints.latest(names), rest_rad, lags)

        self._node.wait(due, "", math.inf)

    def _watchdog(self, what: str, duration_s: float, speed: Callable[[], float] = lambda: 1.0) -> Callable[[], None]:
        """Raises on the interlock, on silence (by the monotonic clock) and on lateness (by ROS time).

        The motion's own time passes at `speed`, so that one which is merely slowed is not late.
        """
        began, looked_s, left_s, late_s = time.monotonic(), self._node.now_s, duration_s, 0.0

        def watch() -> None:
            nonlocal looked_s, left_s, late_s
            self._interlock.check()
            if time.monotonic() > max(self._joints.heard_at, began) + self._timeout_s:
                raise DeadlineError(f"'{self._joints.topic}' fell silent during a motion. {UNSURE}")
            passed_s, looked_s = (now_s := self._node.now_s) - looked_s, now_s
            late_s = late_s + passed_s if left_s <= 0 or speed() < _STANDSTILL else 0.0
            left_s -= passed_s * speed()
            if late_s > self._timeout_s:
                why = f"finish within {self._timeout_s:g} s of its time" if left_s <= 0 else "move: its speed is 0 %"
                raise DeadlineError(f"'{what}' did not {why}. {UNSURE}")

        return watch
