"""Detecting a dead or jammed gripper from the gap before and after a stroke."""

import math

from ros_rl.core.errors import MotionError


class StrokeCheck:
    """Checks that each stroke of a gripper really took place.

    Neither the Robotiq's driver nor the UR's tool IO reports a dead link: the last reading is simply published again.
    """

    def __init__(self, open_gap_m: float, tolerance_m: float, min_travel_m: float, remedy: str) -> None:
        """Set the thresholds.

        Args:
            open_gap_m: The gap of the fully open gripper.
            tolerance_m: A stroke has arrived if it ends this near its target.
            min_travel_m: The fingers have moved if the gap has changed by at least this much.
            remedy: The advice that ends an error message.
        """
        self._open_gap_m = open_gap_m
        self._remedy = remedy
        self._tolerance_m = tolerance_m
        self._min_travel_m = min_travel_m
        self._last_target_m = math.inf

    def arrived(self, gap_m: float, target_m: float) -> bool:
        """Return whether the gap is within the tolerance of the target."""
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
        if was_free and before_m - after_m < self._min_travel_m:
            raise MotionError(f"The gripper did not close: {gaps}, where it was before. {self._remedy}")
