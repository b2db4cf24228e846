"""Parallel-jaw grippers: their collision geometry, and conversions between driver readings and the finger gap."""

import math
from dataclasses import dataclass

from ros_rl.core.robot_settings import GripperSettings

KNUCKLE_CLOSED_RAD = 0.7929  # a Robotiq 2F-85's knuckle joint when closed; it is 0 when open
_HOLDING_GAP_M = 0.004  # fingers that settle nearer than this to closed hold nothing

# A finger's thickness, width and length, then the palm's thickness and width.
_BOXES_M = {
    "robotiq": (0.008, 0.022, 0.065, 0.11, 0.06),
    "rg2": (0.012, 0.022, 0.06, 0.14, 0.06),
    "baxter": (0.01, 0.02, 0.09, 0.11, 0.06),
}
# A 2F-85's linkage: half the gap is offset + reach * cos(angle + phase).
_OFFSET_M = 0.00486
_REACH_M = math.hypot(0.03716, 0.04342)
_PHASE_RAD = math.atan2(0.04342, 0.03716)


@dataclass(frozen=True)
class GripperShape:
    """A gripper's stroke, and its fingers and palm as boxes.

    Thickness is along the jaws' closing axis, and width across it. The palm reaches from the fingers to the flange.
    """

    closed_gap_m: float
    open_gap_m: float
    finger_thickness_m: float
    finger_width_m: float
    finger_length_m: float
    palm_thickness_m: float
    palm_width_m: float

    @classmethod
    def of(cls, gripper: GripperSettings) -> "GripperShape":
        """Return the shape of the configured gripper."""
        return cls(gripper.closed_gap_m, gripper.open_gap_m, *_BOXES_M[gripper.model])

    def holds(self, gap_m: float) -> bool:
        """Return whether fingers that were told to close, and settled at this gap, hold an object."""
        return self.closed_gap_m + _HOLDING_GAP_M < gap_m < self.open_gap_m - _HOLDING_GAP_M / 2

    def gap_at_m(self, open_fraction: float) -> float:
        """Return the gap at a fraction of the stroke, which is clamped to between 0 (closed) and 1 (open)."""
        return self.closed_gap_m + min(max(open_fraction, 0.0), 1.0) * (self.open_gap_m - self.closed_gap_m)

    def open_fraction_at(self, gap_m: float) -> float:
        """Return a gap as a fraction of the stroke, clamped to between 0 (closed) and 1 (open)."""
        return min(max((gap_m - self.closed_gap_m) / (self.open_gap_m - self.closed_gap_m), 0.0), 1.0)


def gap_from_knuckle_m(knuckle_rad: float) -> float:
    """Return a Robotiq 2F-85's finger gap at an angle of its knuckle joint."""
    return max(2 * (_OFFSET_M + _REACH_M * math.cos(knuckle_rad + _PHASE_RAD)), 0.0)


def knuckle_from_gap_rad(gap_m: float) -> float:
    """Return the angle of a Robotiq 2F-85's knuckle joint for a finger gap, clamped to its stroke."""
    gap_m = min(max(gap_m, 0.0), gap_from_knuckle_m(0))
    return min(max(math.acos((gap_m / 2 - _OFFSET_M) / _REACH_M) - _PHASE_RAD, 0.0), KNUCKLE_CLOSED_RAD)
