"""The four skills of cube-into-bowl as scripts, and the loop that drives any skill of that kind."""

import math
from collections.abc import Callable

import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.section import whole_numbers
from ros_rl.core.streaming import Step
from ros_rl.skills.station import HOVER_M, SPEED_M_S, Station

Control = Callable[[Station], Step]  # for the length of one call of a skill

TIME_SCALES = {"approach": 35, "grip": 15, "lift": 10, "deliver": 35}  # the most steps of each; in the solution's order
GRIP_M, LOWERED_M = 0.02, 0.06  # the fingertips, over the table
_GAIN_PER_S, _IDLE_M_S, _IDLE_JOINT_RAD_S, _IDLE_STEPS = 6.0, 0.02, 0.04, 2
_IN_REACH_M = 0.03


def drive(station: Station, control: Control, most_steps: int) -> None:
    """Until it has nothing more to do, or its time is up."""
    idle = 0
    for _ in range(most_steps):
        step = control(station)
        idle = idle + 1 if is_idle(step, station.arm.closed) else 0
        station.step(step)
        if idle == _IDLE_STEPS:
            return


def is_idle(step: Step, closed: bool) -> bool:
    return step.closed == closed and math.hypot(*step.velocity[:3]) < (
        _IDLE_JOINT_RAD_S if step.of_joints else _IDLE_M_S
    )


def time_scales(names: list[str], given: str) -> dict[str, int]:
    steps = whole_numbers("skills.time_scales", given)
    if len(steps) not in (0, 1, len(names)):
        raise RosRlError(f"skills.time_scales has {len(steps)} numbers. Give one, or one each for {', '.join(names)}.")
    usual = [TIME_SCALES.get(name, sum(TIME_SCALES.values())) for name in names]
    return dict(zip(names, steps * len(names) if len(steps) == 1 else steps or usual, strict=True))


def approach(station: Station) -> Step:
    """Opens, and hovers over the cube."""
    return _over(station, station.cube_m, HOVER_M, closed=False)


def grip(station: Station) -> Step:
    """Descends and closes, if the fingers are open and the cube is under them."""
    arm, off_m = station.arm, math.dist(station.arm.tool[:2], station.cube_m)
    if arm.closed or off_m > _IN_REACH_M:
        return Step(np.zeros(4), arm.closed)
    descent = min(max((_IN_REACH_M - off_m) / 0.02, 0.0), 1.0)  # it centres first
    height_m = station.height_m + descent**2 * (GRIP_M - station.height_m)
    return _towards(station, station.cube_m, height_m, closed=station.height_m < GRIP_M + 0.008)


def lift(station: Station) -> Step:
    return _towards(station, station.arm.tool[:2], HOVER_M + 0.01, station.arm.closed)


def deliver(station: Station) -> Step:
    """Comes down over the bowl, and opens."""
    off_m = math.dist(station.arm.tool[:2], station.bowl_m)
    there = off_m < 0.015 and station.height_m < LOWERED_M + 0.01
    height_m = float(np.interp(off_m, (0.015, 0.05), (LOWERED_M, HOVER_M)))
    return _over(station, station.bowl_m, height_m, station.arm.closed and not there)


SCRIPTS: dict[str, Control] = {"approach": approach, "grip": grip, "lift": lift, "deliver": deliver}


def _over(station: Station, spot_m: Array, height_m: float, closed: bool) -> Step:
    """It rises before it sets out."""
    tool_m = station.arm.tool[:2]
    share = float(np.interp(height_m - station.height_m, (0.015, 0.035), (1, 0)))
    way_m = (spot_m - tool_m) / max(math.dist(spot_m, tool_m) * _GAIN_PER_S / SPEED_M_S, 1)
    return _towards(station, tool_m + share * way_m, height_m, closed)


def _towards(station: Station, spot_m: Array, height_m: float, closed: bool) -> Step:
    velocity_m_s = _GAIN_PER_S * np.array([*(spot_m - station.arm.tool[:2]), height_m - station.height_m, 0.0])
    return Step(velocity_m_s / max(math.hypot(*velocity_m_s) / SPEED_M_S, 1), closed)
