"""Parallel grippers: their shapes as boxes, and how their drivers' readings stand for a gap."""

import math
from dataclasses import dataclass

from ros_rl.core.robot_settings import GripperSettings

KNUCKLE_CLOSED_RAD = 0.7929
_HOLDING_GAP_M = 0.004  # fingers that settle nearer than this to closed hold nothing

# A finger's thickness, width and length, then the palm's thickness and width.
_BOXES_M = {
    "robotiq": (0.008, 0.022, 0.065, 0.11, 0.06),
    "rg2": (0.012, 0.022, 0.06, 0.14, 0.06),
    "baxter": (0.01, 0.02, 0.09, 0.11, 0.06),
}
# A 2F-85's linkage: half the gap is offset + reach * cos(angle + phase).
_OFFSET_M, _REACH_M, _PHASE_RAD = 0.00486, math.hypot(0.03716, 0.04342), math.atan2(0.04342, 0.03716)


@dataclass(frozen=True)
class GripperShape:
    """Thickness is along the jaws' travel, and width across it. The palm reaches from the fingers to the flange."""

    closed_gap_m: float
    open_gap_m: float
    finger_thickness_m: float
    finger_width_m: float
    finger_length_m: float
    palm_thickness_m: float
    palm_width_m: float

    @classmethod
    def of(cls, gripper: GripperSettings) -> "GripperShape":
        return cls(gripper.closed_gap_m, gripper.open_gap_m, *_BOXES_M[gripper.model])

    def holds(self, gap_m: float) -> bool:
        """Whether fingers that were told to close, and settled at this gap, have something between them."""
        return self.closed_gap_m + _HOLDING_GAP_M < gap_m < self.open_gap_m - _HOLDING_GAP_M / 2

    def gap_at_m(self, share: float) -> float:
        """From 0 for closed to 1 for open."""
        return self.closed_gap_m + min(max(share, 0.0), 1.0) * (self.open_gap_m - self.closed_gap_m)

    def share_at(self, gap_m: float) -> float:
        return min(max((gap_m - self.closed_gap_m) / (self.open_gap_m - self.closed_gap_m), 0.0), 1.0)


def gap_from_knuckle_m(knuckle_rad: float) -> float:
    return max(2 * (_OFFSET_M + _REACH_M * math.cos(knuckle_rad + _PHASE_RAD)), 0.0)


def knuckle_from_gap_rad(gap_m: float) -> float:
    gap_m = min(max(gap_m, 0.0), gap_from_knuckle_m(0))
    return min(max(math.acos((gap_m / 2 - _OFFSET_M) / _REACH_M) - _PHASE_RAD, 0.0), KNUCKLE_CLOSED_RAD)
