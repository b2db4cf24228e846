"""Hand-written controllers for the four cube-into-bowl skills, and the control loop that runs any such controller."""

import math
from collections.abc import Callable

import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.settings_base import parse_positive_ints
from ros_rl.core.streaming import StreamStep
from ros_rl.skills.context import HOVER_M, SPEED_M_S, SkillContext

Controller = Callable[[SkillContext], StreamStep]  # Returns the next step. It lasts for one call of a skill.

# The most steps of each skill, in the order in which they solve the task.
TIME_SCALES = {"approach": 35, "grip": 15, "lift": 10, "deliver": 35}
LOWERED_M = 0.06  # Fingertip height above the table at which the cube is released, and above which it counts as lifted.
_GRIP_HEIGHT_M = 0.02
_GRIP_RADIUS_M = 0.03  # `grip` does nothing unless the cube is this near, horizontally.
_GAIN_PER_S = 6.0  # Of the proportional position controller.
_IDLE_SPEED_M_S = 0.02
_IDLE_JOINT_SPEED_RAD_S = 0.04
_IDLE_STEPS = 2  # This many idle steps in a row end a skill.


def run_controller(context: SkillContext, controller: Controller, max_steps: int) -> None:
    """Execute a controller's steps until it is idle, or for at most `max_steps`."""
    idle_steps = 0
    for _ in range(max_steps):
        step = controller(context)
        idle_steps = idle_steps + 1 if is_idle(step, context.arm.closed) else 0
        context.step(step)
        if idle_steps == _IDLE_STEPS:
            return


def is_idle(step: StreamStep, closed: bool) -> bool:
    """Return whether a step hardly moves the arm, and leaves the gripper in its current state `closed`."""
    if step.of_joints:
        return step.closed == closed and math.hypot(*step.velocity) < _IDLE_JOINT_SPEED_RAD_S
    return step.closed == closed and math.hypot(*step.velocity[:3]) < _IDLE_SPEED_M_S


def time_scales(names: list[str], setting_text: str) -> dict[str, int]:
    """Return each skill's step limit, given the text of `skills.time_scales`.

    The text holds one limit for all skills, one for each, or none. By default, a skill that is not in `TIME_SCALES`
    gets as many steps as the whole task.
    """
    limits = parse_positive_ints("skills.time_scales", setting_text)
    if not limits:
        return {name: TIME_SCALES.get(name, sum(TIME_SCALES.values())) for name in names}
    if len(limits) == 1:
        return dict.fromkeys(names, limits[0])
    if len(limits) != len(names):
        raise RosRlError(f"skills.time_scales has {len(limits)} numbers. Give one, or one each for {', '.join(names)}.")
    return dict(zip(names, limits, strict=True))


def approach(context: SkillContext) -> StreamStep:
    """Return the next step of opening the gripper and hovering over the cube."""
    return _rise_then_move(context, context.cube_m, HOVER_M, closed=False)


def grip(context: SkillContext) -> StreamStep:
    """Return the next step of descending and closing. It is idle unless the fingers are open and over the cube."""
    arm = context.arm
    distance_m = math.dist(arm.tool[:2], context.cube_m)
    if arm.closed or distance_m > _GRIP_RADIUS_M:
        return StreamStep(np.zeros(4), arm.closed)
    descent_fraction = min(max((_GRIP_RADIUS_M - distance_m) / 0.02, 0.0), 1.0)  # It centres before it descends.
    height_m = context.height_m + descent_fraction**2 * (_GRIP_HEIGHT_M - context.height_m)
    return _move_towards(context, context.cube_m, height_m, closed=context.height_m < _GRIP_HEIGHT_M + 0.008)


def lift(context: SkillContext) -> StreamStep:
    """Return the next step of rising straight up to just above the hover height."""
    return _move_towards(context, context.arm.tool[:2], HOVER_M + 0.01, context.arm.closed)


def deliver(context: SkillContext) -> StreamStep:
    """Return the next step of moving over the bowl, descending and opening."""
    distance_m = math.dist(context.arm.tool[:2], context.bowl_m)
    arrived = distance_m < 0.015 and context.height_m < LOWERED_M + 0.01
    height_m = float(np.interp(distance_m, (0.015, 0.05), (LOWERED_M, HOVER_M)))
    return _rise_then_move(context, context.bowl_m, height_m, context.arm.closed and not arrived)


SCRIPTS: dict[str, Controller] = {"approach": approach, "grip": grip, "lift": lift, "deliver": deliver}


def _rise_then_move(context: SkillContext, xy_m: Array, height_m: float, closed: bool) -> StreamStep:
    tool_m = context.arm.tool[:2]
    horizontal_fraction = float(np.interp(height_m - context.height_m, (0.015, 0.035), (1, 0)))
    offset_m = (xy_m - tool_m) / max(math.dist(xy_m, tool_m) * _GAIN_PER_S / SPEED_M_S, 1)
    return _move_towards(context, tool_m + horizontal_fraction * offset_m, height_m, closed)


def _move_towards(context: SkillContext, xy_m: Array, height_m: float, closed: bool) -> StreamStep:
    velocity_m_s = _GAIN_PER_S * np.array([*(xy_m - context.arm.tool[:2]), height_m - context.height_m, 0.0])
    return StreamStep(velocity_m_s / max(math.hypot(*velocity_m_s) / SPEED_M_S, 1), closed)
