"""The parallel gripper: a Robotiq 2F-85's stroke and joint, and its shape as boxes."""

import math

JOINT_NAME = "robotiq_85_left_knuckle_joint"
CLOSED_RAD = 0.7929
OPEN_GAP_M = 0.084
HOLDING_GAP_M = 0.004  # fingers that settle closer than this hold nothing

# Thickness is along the jaws' travel, width across it.
FINGER_THICKNESS_M, FINGER_WIDTH_M, FINGER_LENGTH_M = 0.008, 0.022, 0.065
PALM_THICKNESS_M, PALM_WIDTH_M = 0.11, 0.06

# The linkage: half the gap is offset + reach * cos(angle + phase).
_OFFSET_M, _REACH_M, _PHASE_RAD = 0.00486, math.hypot(0.03716, 0.04342), math.atan2(0.04342, 0.03716)


def gap_from_knuckle_m(knuckle_rad: float) -> float:
    return max(2 * (_OFFSET_M + _REACH_M * math.cos(knuckle_rad + _PHASE_RAD)), 0.0)


def knuckle_from_gap_rad(gap_m: float) -> float:
    gap_m = min(max(gap_m, 0.0), OPEN_GAP_M)
    return min(math.acos((gap_m / 2 - _OFFSET_M) / _REACH_M) - _PHASE_RAD, CLOSED_RAD)
