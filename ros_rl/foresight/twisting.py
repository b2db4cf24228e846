"""A model of a twist: the open fingers come down on either side of an object, and the wrist turns.

The fingers then push the two sides in opposite directions. That turns the object on the spot, and since the two forces
cancel, it does not roll it. The fingers never close. Positions are complex numbers x + iy, in the object's frame.
"""

import math
from dataclasses import dataclass

import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.robots.gripper import GripperShape

_ROOM_M = 0.0065  # Between each finger and the outline. It allows for a side that the camera does not see.
_OUTLINE_ERROR_M = 0.003
_HALF_PIXELS_M = 0.001  # An object is this much wider than its pixels' centres are apart.
_OFFSETS = np.linspace(-0.6, 0.6, 7)  # Of the fingers along the object, in radii of gyration.
_SKEWS_RAD = np.radians([-30, -15, 0, 15, 30])  # From across the object's length.
_SLACKS_RAD = np.radians(np.arange(0, 66))
_MAX_OFFSET_M = 0.015  # Further from the centre of friction, a twist also drags the object sideways.


@dataclass(frozen=True, eq=False)
class Straddle:
    """Open fingers on either side of an object.

    Attributes:
        pose: The TCP's (x, y, yaw), in the object's frame.
        opening_m: The gap between the fingers.
        slacks_rad: How far the wrist turns until both fingers touch: clockwise, which is negative, and the other way.
        shifts_m: Likewise, how far the object is then pushed along the closing axis, since one finger touches first.
    """

    pose: Array
    opening_m: float
    slacks_rad: Array
    shifts_m: Array

    def wrist_turn_rad(self, turn_rad: float) -> float:
        """Return the wrist's turn that turns the object by this much."""
        return turn_rad + float(self.slacks_rad[int(turn_rad > 0)])

    def predict(self, wrist_turns_rad: Array) -> Array:
        """Return the object's poses (n, 3) after these turns of the wrist, relative to its pose before."""
        side = (wrist_turns_rad > 0).astype(int)
        slacks_rad = self.slacks_rad[side]
        turns_rad = np.sign(wrist_turns_rad) * np.maximum(np.abs(wrist_turns_rad) - np.abs(slacks_rad), 0)
        centre_m = complex(*self.pose[:2])
        shifts_m = (turns_rad != 0) * self.shifts_m[side] * np.exp(1j * (self.pose[2] + slacks_rad))
        origins_m = centre_m + (shifts_m - centre_m) * np.exp(1j * turns_rad)
        return np.column_stack([origins_m.real, origins_m.imag, turns_rad])


def find_straddle(points_m: Array, centre_m: complex, axis: complex, gripper: GripperShape) -> Straddle | None:
    """Return where the fingers turn an object most precisely; None if it is too wide, or too round to be turned.

    Args:
        points_m: (n,), the object's pixels.
        centre_m: Its centre of friction.
        axis: The unit vector along its length.
        gripper: The gripper's dimensions.
    """
    radius_m = float(np.std(points_m))
    best, best_cost = None, math.inf
    for offset in _OFFSETS:
        for yaw_rad in np.angle(axis) + math.pi / 2 + _SKEWS_RAD:
            at_m = centre_m + offset * radius_m * axis
            (width_m,), (middle_m,) = _between_fingers(points_m - at_m, np.array([yaw_rad]), gripper)
            at_m += middle_m * np.exp(1j * yaw_rad)
            opening_m = gripper.reachable_gap_m(width_m + 2 * _ROOM_M)
            if not 0 < width_m < opening_m - 1.5 * _ROOM_M or abs(at_m - centre_m) > max(_MAX_OFFSET_M, radius_m / 2):
                continue
            slacks_rad = np.outer((-1, 1), _SLACKS_RAD)
            widths_m, middles_m = _between_fingers(points_m - at_m, yaw_rad + slacks_rad, gripper)
            if widths_m.max(axis=1).min() < opening_m + 2 * _OUTLINE_ERROR_M:
                continue  # The fingers might slip round it.
            early, touching, late = (
                (widths_m >= opening_m + error_m).argmax(axis=1) for error_m in (-_OUTLINE_ERROR_M, 0, _OUTLINE_ERROR_M)
            )
            shifts_m = -middles_m[(0, 1), touching]
            uncertainty_rad = float((_SLACKS_RAD[late] - _SLACKS_RAD[early]).mean())
            cost = uncertainty_rad + (abs(at_m - centre_m) + np.abs(shifts_m).mean()) / (2 * radius_m)
            if cost < best_cost:
                pose = np.array([at_m.real, at_m.imag, yaw_rad])
                best, best_cost = Straddle(pose, opening_m, slacks_rad[(0, 1), touching], shifts_m), cost
    return best


def _between_fingers(points_m: Array, yaws_rad: Array, gripper: GripperShape) -> tuple[Array, Array]:
    """Return the width and the middle of what is between the fingers, along the closing axis, at each yaw."""
    turned_m = points_m * np.exp(-1j * yaws_rad[..., None])
    between = np.abs(turned_m.imag) < gripper.finger_width_m / 2
    low_m, high_m = turned_m.real.min(-1, where=between, initial=1), turned_m.real.max(-1, where=between, initial=-1)
    return high_m - low_m + _HALF_PIXELS_M, (high_m + low_m) / 2
