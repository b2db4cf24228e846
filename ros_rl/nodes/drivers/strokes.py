"""Telling a gripper that has done its stroke from one that is dead or jammed."""

import math

from ros_rl.core.errors import MotionError


class StrokeCheck:
    """Judges each stroke by the gap before and after it.

    Neither the Robotiq's driver nor the UR's tool IO reports a dead link: the last reading is simply published again.
    """

    def __init__(self, open_gap_m: float, tolerance_m: float, least_travel_m: float, remedy: str) -> None:
        """A stroke has arrived within `tolerance_m` of its target, and has moved if by `least_travel_m` or more."""
        self._open_gap_m, self._remedy = open_gap_m, remedy
        self._tolerance_m, self._least_travel_m = tolerance_m, least_travel_m
        self._last_target_m = math.inf

    def arrived(self, gap_m: float, target_m: float) -> bool:
        return abs(gap_m - target_m) <= self._tolerance_m

    def check(self, before_m: float, after_m: float, target_m: float) -> None:
        """Raise MotionError if an opening did not arrive, or if fingers that held nothing did not start to close."""
        was_free = self.arrived(before_m, self._open_gap_m) or self.arrived(before_m, self._last_target_m)
        self._last_target_m = target_m
        if self.arrived(after_m, target_m):
            return
        gaps = f"it is at {after_m * 1000:.0f} mm instead of {target_m * 1000:.0f} mm"
        if target_m > before_m:
            raise MotionError(f"The gripper did not open: {gaps}, and may still hold an object. {self._remedy}")
        if was_free and before_m - after_m < self._least_travel_m:
            raise MotionError(f"The gripper did not close: {gaps}, where it was before. {self._remedy}")
