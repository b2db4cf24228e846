"""Predicates that ground the skill graph's facts in what the camera and the gripper observe."""

import math
from collections.abc import Callable

from ros_rl.skills.context import SkillContext
from ros_rl.skills.scripts import LOWERED_M
from ros_rl.skills.tasks import IN_BOWL_M, PAD_RADIUS_M

_OVER_CUBE_M = 0.02  # The tool is over the cube within this horizontal distance.


def is_cube_in_bowl(context: SkillContext) -> bool:
    """Return whether the cube has been released, and is tracked near the bowl's centre."""
    return not _is_holding(context) and math.dist(context.cube_m, context.bowl_m) <= IN_BOWL_M


def _is_holding(context: SkillContext) -> bool:
    return context.entered and context.arm.holding


def _is_cube_on_table(context: SkillContext) -> bool:
    return not _is_holding(context) and context.sees("cube") and not (context.sees("bowl") and is_cube_in_bowl(context))


def _is_cube_at_pad(context: SkillContext) -> bool:
    return math.dist(context.cube_m, context.workspace.centre_m) <= PAD_RADIUS_M


def _is_over_cube(context: SkillContext) -> bool:
    is_open = context.entered and not context.arm.closed
    return is_open and context.sees("cube") and math.dist(context.arm.tool[:2], context.cube_m) < _OVER_CUBE_M


PREDICATES: dict[str, Callable[[SkillContext], bool]] = {
    "cube_off_pad": lambda context: _is_cube_on_table(context) and not _is_cube_at_pad(context),
    "cube_on_pad": lambda context: _is_cube_on_table(context) and _is_cube_at_pad(context),
    "cube_on_table": _is_cube_on_table,
    "over_cube": _is_over_cube,
    "cube_gripped": lambda context: _is_holding(context) and context.height_m < LOWERED_M,
    "cube_lifted": lambda context: _is_holding(context) and context.height_m >= LOWERED_M,
    "cube_in_bowl": lambda context: context.sees("cube") and is_cube_in_bowl(context),
    "parked": lambda context: not context.entered,
}
