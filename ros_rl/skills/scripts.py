"""The four skills of cube-into-bowl as scripts, and the loop that drives any skill of that kind."""

import math
from collections.abc import Callable

import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.settings_base import whole_numbers
from ros_rl.core.streaming import StreamStep
from ros_rl.skills.context import HOVER_M, SPEED_M_S, SkillContext

Control = Callable[[SkillContext], StreamStep]  # for the length of one call of a skill

TIME_SCALES = {"approach": 35, "grip": 15, "lift": 10, "deliver": 35}  # the most steps of each; in the solution's order
GRIP_M, LOWERED_M = 0.02, 0.06  # the fingertips, over the table
_GAIN_PER_S, _IDLE_M_S, _IDLE_JOINT_RAD_S, _IDLE_STEPS = 6.0, 0.02, 0.04, 2
_IN_REACH_M = 0.03


def drive(context: SkillContext, control: Control, most_steps: int) -> None:
    """Until it has nothing more to do, or its time is up."""
    idle = 0
    for _ in range(most_steps):
        step = control(context)
        idle = idle + 1 if is_idle(step, context.arm.closed) else 0
        context.step(step)
        if idle == _IDLE_STEPS:
            return


def is_idle(step: StreamStep, closed: bool) -> bool:
    return step.closed == closed and math.hypot(*step.velocity[:3]) < (
        _IDLE_JOINT_RAD_S if step.of_joints else _IDLE_M_S
    )


def time_scales(names: list[str], given: str) -> dict[str, int]:
    steps = whole_numbers("skills.time_scales", given)
    if len(steps) not in (0, 1, len(names)):
        raise RosRlError(f"skills.time_scales has {len(steps)} numbers. Give one, or one each for {', '.join(names)}.")
    usual = [TIME_SCALES.get(name, sum(TIME_SCALES.values())) for name in names]
    return dict(zip(names, steps * len(names) if len(steps) == 1 else steps or usual, strict=True))


def approach(context: SkillContext) -> StreamStep:
    """Opens, and hovers over the cube."""
    return _over(context, context.cube_m, HOVER_M, closed=False)


def grip(context: SkillContext) -> StreamStep:
    """Descends and closes, if the fingers are open and the cube is under them."""
    arm, off_m = context.arm, math.dist(context.arm.tool[:2], context.cube_m)
    if arm.closed or off_m > _IN_REACH_M:
        return StreamStep(np.zeros(4), arm.closed)
    descent = min(max((_IN_REACH_M - off_m) / 0.02, 0.0), 1.0)  # it centres first
    height_m = context.height_m + descent**2 * (GRIP_M - context.height_m)
    return _towards(context, context.cube_m, height_m, closed=context.height_m < GRIP_M + 0.008)


def lift(context: SkillContext) -> StreamStep:
    return _towards(context, context.arm.tool[:2], HOVER_M + 0.01, context.arm.closed)


def deliver(context: SkillContext) -> StreamStep:
    """Comes down over the bowl, and opens."""
    off_m = math.dist(context.arm.tool[:2], context.bowl_m)
    there = off_m < 0.015 and context.height_m < LOWERED_M + 0.01
    height_m = float(np.interp(off_m, (0.015, 0.05), (LOWERED_M, HOVER_M)))
    return _over(context, context.bowl_m, height_m, context.arm.closed and not there)


SCRIPTS: dict[str, Control] = {"approach": approach, "grip": grip, "lift": lift, "deliver": deliver}


def _over(context: SkillContext, spot_m: Array, height_m: float, closed: bool) -> StreamStep:
    """It rises before it sets out."""
    tool_m = context.arm.tool[:2]
    share = float(np.interp(height_m - context.height_m, (0.015, 0.035), (1, 0)))
    way_m = (spot_m - tool_m) / max(math.dist(spot_m, tool_m) * _GAIN_PER_S / SPEED_M_S, 1)
    return _towards(context, tool_m + share * way_m, height_m, closed)


def _towards(context: SkillContext, spot_m: Array, height_m: float, closed: bool) -> StreamStep:
    velocity_m_s = _GAIN_PER_S * np.array([*(spot_m - context.arm.tool[:2]), height_m - context.height_m, 0.0])
    return StreamStep(velocity_m_s / max(math.hypot(*velocity_m_s) / SPEED_M_S, 1), closed)
