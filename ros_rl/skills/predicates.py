"""The facts that a plan can be steered by, as the camera and the gripper tell them."""

import math
from collections.abc import Callable

from ros_rl.skills.context import SkillContext
from ros_rl.skills.master import is_in_bowl
from ros_rl.skills.scripts import LOWERED_M
from ros_rl.skills.tasks import PAD_M

_OVER_M = 0.02


def _holds(context: SkillContext) -> bool:
    return context.entered and context.arm.holding


def _is_loose(context: SkillContext) -> bool:
    return not _holds(context) and context.sees("cube") and not (context.sees("bowl") and is_in_bowl(context))


def _is_central(context: SkillContext) -> bool:
    return math.dist(context.cube_m, context.workspace.centre_m) <= PAD_M


def _is_over_cube(context: SkillContext) -> bool:
    is_open = context.entered and not context.arm.closed
    return is_open and context.sees("cube") and math.dist(context.arm.tool[:2], context.cube_m) < _OVER_M


FACTS: dict[str, Callable[[SkillContext], bool]] = {
    "cube_off_pad": lambda context: _is_loose(context) and not _is_central(context),
    "cube_on_pad": lambda context: _is_loose(context) and _is_central(context),
    "cube_on_table": _is_loose,
    "over_cube": _is_over_cube,
    "cube_gripped": lambda context: _holds(context) and context.height_m < LOWERED_M,
    "cube_lifted": lambda context: _holds(context) and context.height_m >= LOWERED_M,
    "cube_in_bowl": lambda context: context.sees("cube") and is_in_bowl(context),
    "parked": lambda context: not context.entered,
}
