"""Closed-loop control: the command that a skill sends ten times a second, and the state that it gets back."""

from dataclasses import dataclass

import numpy as np

from ros_rl.core.arrays import Array

STEP_PERIOD_S = 0.1  # the control period
YAW_RADIUS_M = 0.15  # A yaw rate is limited like the speed along an arc of this radius.
# How far a joint may trail the end of one step when the next is sent.
_MAX_LAG_RAD = 0.04
_MAX_LAG_OF_LAGGING_ARM_RAD = 0.015
_MAX_WRIST_LAG_RAD = 0.2  # the last joint only rotates the tool


@dataclass(frozen=True, eq=False)
class StreamStep:
    """A velocity command for one control period. A step that opens or closes the gripper does only that."""

    velocity: Array  # the TCP's x, y and z in m/s and its yaw in rad/s; or with `of_joints`, each joint's in rad/s
    closed: bool  # the commanded state of the gripper
    of_joints: bool = False
    opening_m: float = 0.0  # if not 0, the step only opens the fingers to this gap, as far as they can be positioned


@dataclass(frozen=True, eq=False)
class ArmState:
    """The arm's state after a step. The pose is where the arm comes to rest if no step follows, so it has no lag."""

    tool: Array  # the TCP's x, y, z and yaw in the base frame
    joints_rad: Array
    gap_m: float
    closed: bool
    holding: bool
    speed_m_s: float  # the current speed limit of a step
    refusal: str = ""  # why the last step was refused or undone


def has_caught_up(joints_rad: Array, rest_rad: Array, lags: bool) -> bool:
    """Return whether the arm is close enough to the end of one step not to cut the corner to the next.

    Args:
        joints_rad: The measured joint angles.
        rest_rad: The joint angles at the end of the step.
        lags: Whether this arm trails its commands, as Baxter does.
    """
    lag_rad = np.abs(joints_rad - rest_rad)
    max_lag_rad = _MAX_LAG_OF_LAGGING_ARM_RAD if lags else _MAX_LAG_RAD
    return bool(lag_rad[:-1].max() <= max_lag_rad and lag_rad[-1] <= _MAX_WRIST_LAG_RAD)
