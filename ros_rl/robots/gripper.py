"""Grippers: their collision geometry, and conversions between driver readings and the finger gap."""

import math
from dataclasses import dataclass

import numpy as np

from ros_rl.core.robot_settings import GripperSettings

KNUCKLE_CLOSED_RAD = 0.7929  # a Robotiq 2F-85's knuckle joint when closed; it is 0 when open
# Fingers that settle nearer than this to closed hold nothing. A Robotiq reports its gap in steps of 0.4 mm.
_MIN_HELD_M = 0.002
_MIN_HELD_BY_COARSE_SENSOR_M = 0.004  # An RG2's and Baxter's.
# A suction gripper reports its state as one of these gaps, so that one rule says whether any gripper holds an object.
VACUUM_OFF_M = 0.01
VACUUM_SEALED_M = 0.005
VACUUM_LEAKING_M = 0.0
CUP_STROKE_M = 0.02  # How far a cup's bellows reach below the TCP, which is where they are fully compressed.
_OPEN_TOLERANCE_M = 0.002
MIN_OPENING_M = 0.01  # the least by which the fingers are opened for a grasp
# A 2F-85's linkage: half the gap is offset + reach * cos(angle + phase).
_OFFSET_M = 0.00486
_REACH_M = math.hypot(0.03716, 0.04342)
_PHASE_RAD = math.atan2(0.04342, 0.03716)


@dataclass(frozen=True)
class GripperShape:
    """A gripper's stroke, and its fingers and palm as boxes.

    Thickness is along the jaws' closing axis, and width across it. The palm reaches from the fingers to the flange.
    `min_held_m` is the least travel short of closed that the gripper senses as an object. The fingers of one that is
    not `positionable` are either open or closed. A suction cup's open "fingers" are the square around the cup.
    """

    closed_gap_m: float
    open_gap_m: float
    finger_thickness_m: float
    finger_width_m: float
    finger_length_m: float
    palm_thickness_m: float
    palm_width_m: float
    min_held_m: float
    positionable: bool
    suction: bool = False

    @classmethod
    def of(cls, gripper: GripperSettings) -> "GripperShape":
        """Return the shape of the configured gripper."""
        if gripper.is_suction:
            cup_m = (gripper.cup_diameter_m - VACUUM_OFF_M) / 2, gripper.cup_diameter_m, gripper.finger_length_m
            palm_m = gripper.palm_thickness_m, gripper.palm_width_m
            return cls(VACUUM_LEAKING_M, VACUUM_OFF_M, *cup_m, *palm_m, _MIN_HELD_M, positionable=False, suction=True)
        return cls(
            gripper.closed_gap_m,
            gripper.open_gap_m,
            gripper.finger_thickness_m,
            gripper.finger_width_m,
            gripper.finger_length_m,
            gripper.palm_thickness_m,
            gripper.palm_width_m,
            _MIN_HELD_M if gripper.has_action else _MIN_HELD_BY_COARSE_SENSOR_M,
            positionable=gripper.has_action and gripper.positionable,
        )

    def reachable_gap_m(self, gap_m: float) -> float:
        """Return the nearest gap to which the fingers can be opened."""
        return (
            min(max(gap_m, self.closed_gap_m + MIN_OPENING_M), self.open_gap_m)
            if self.positionable
            else self.open_gap_m
        )

    def holds(self, gap_m: float) -> bool:
        """Return whether fingers that were told to close, and settled at this gap, hold an object."""
        return self.closed_gap_m + self.min_held_m < gap_m < self.open_gap_m - _OPEN_TOLERANCE_M

    def gap_at_m(self, open_fraction: float) -> float:
        """Return the gap at a fraction of the stroke, which is clamped to between 0 (closed) and 1 (open)."""
        return self.closed_gap_m + min(max(open_fraction, 0.0), 1.0) * (self.open_gap_m - self.closed_gap_m)

    def open_fraction_at(self, gap_m: float) -> float:
        """Return a gap as a fraction of the stroke, clamped to between 0 (closed) and 1 (open)."""
        return min(max((gap_m - self.closed_gap_m) / (self.open_gap_m - self.closed_gap_m), 0.0), 1.0)


def gap_at_position_m(position: float, gripper: GripperSettings) -> float:
    """Return the gap at a position of the gripper's joint, which is in radians or in metres."""
    if not (pairs := gripper.gap_pairs):
        return gap_from_knuckle_m(position)
    gaps_m, positions = np.transpose(sorted(pairs, key=lambda pair: pair[1]))
    return float(np.interp(position, positions, gaps_m))


def position_at_gap(gap_m: float, gripper: GripperSettings) -> float:
    """Return the position of the gripper's joint at a gap, clamped to its stroke."""
    if not (pairs := gripper.gap_pairs):
        return knuckle_from_gap_rad(gap_m)
    gaps_m, positions = np.transpose(pairs)
    return float(np.interp(gap_m, gaps_m, positions))


def gap_from_knuckle_m(knuckle_rad: float) -> float:
    """Return a Robotiq 2F-85's finger gap at an angle of its knuckle joint."""
    return max(2 * (_OFFSET_M + _REACH_M * math.cos(knuckle_rad + _PHASE_RAD)), 0.0)


def knuckle_from_gap_rad(gap_m: float) -> float:
    """Return the angle of a Robotiq 2F-85's knuckle joint for a finger gap, clamped to its stroke."""
    gap_m = min(max(gap_m, 0.0), gap_from_knuckle_m(0))
    return min(max(math.acos((gap_m / 2 - _OFFSET_M) / _REACH_M) - _PHASE_RAD, 0.0), KNUCKLE_CLOSED_RAD)
