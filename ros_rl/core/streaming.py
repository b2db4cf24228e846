"""Closed-loop motion: what a skill sends ten times a second, and what it hears back."""

from dataclasses import dataclass

import numpy as np

from ros_rl.core.arrays import Array

PERIOD_S = 0.1
_LEAD_RAD, _LAGGING_LEAD_RAD, _WRIST_LEAD_RAD = 0.04, 0.015, 0.2


@dataclass(frozen=True, eq=False)
class StreamStep:
    """A velocity for one period. A step that opens or closes the gripper does only that."""

    velocity: Array  # the tool's x, y and z in m/s, and its yaw in rad/s; or each joint's, in rad/s
    closed: bool
    of_joints: bool = False


@dataclass(frozen=True, eq=False)
class ArmState:
    """The pose is that at which the arm comes to rest if no step follows, so it does not lag."""

    tool: Array  # x, y, z and yaw
    joints_rad: Array
    gap_m: float
    closed: bool
    holding: bool
    speed_m_s: float  # the most that a step may have now
    refusal: str = ""  # why the last step was not taken, or was taken back


def has_caught_up(joints_rad: Array, rest_rad: Array, lags: bool) -> bool:
    """Whether the arm is near enough to the end of one step not to cut the corner to the next."""
    behind_rad = np.abs(joints_rad - rest_rad)
    return bool(
        behind_rad[:-1].max() <= (_LAGGING_LEAD_RAD if lags else _LEAD_RAD) and behind_rad[-1] <= _WRIST_LEAD_RAD
    )
