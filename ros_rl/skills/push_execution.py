"""Making one stroke on an unknown object with the arm, at the contact speed."""

import math
from dataclasses import replace

import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.errors import UnsafeMotionError
from ros_rl.core.streaming import STEP_PERIOD_S
from ros_rl.execution.clearance import highest_bounded_z_m
from ros_rl.robots.arms import kinematics_of
from ros_rl.skills.context import SkillContext
from ros_rl.skills.push_strokes import Stroke

_ABOVE_OBJECTS_M = 0.015
_BACK_OFF_M = 0.004  # After a push, so that the fingers do not lift the object's edge.
_BACK_OFF_RAD = 0.25  # Likewise, after a twist.
_RELEASE_M = 0.016  # The fingers then open by this, since an object may have got wedged between them.


def execute_stroke(context: SkillContext, stroke: Stroke, start: Array, tip_m: float) -> Stroke:
    """Make a stroke, and return it. If the executor stops it, return a copy that is as long as what was made.

    Args:
        context: The workcell.
        stroke: The push or the twist.
        start: The TCP's (x, y, yaw) in the workspace.
        tip_m: The fingertips' height above the table.
    """
    not_made = replace(stroke, length_m=0.0, wrist_turn_rad=0.0)
    above_m = highest_bounded_z_m(context.table_heightmap()) + _ABOVE_OBJECTS_M - context.table_z_m(start[:2])
    try:
        context.enter(start[:2], above_m, yaw_rad=start[2])
    except UnsafeMotionError:
        return not_made
    if stroke.is_twist:
        context.open_to(stroke.opening_m)
        if not context.arm.refusal:
            _make_room_for_wrist(context, stroke.wrist_turn_rad)
    else:
        context.rest(closed=True)
    if not context.arm.refusal:
        context.move_to(start[:2], tip_m)
    if context.arm.refusal:
        made = not_made
    else:
        made = _twist(context, stroke) if stroke.is_twist else _push(context, stroke, start, tip_m)
    if made is not stroke:  # A thin part may be wedged under the fingertips.
        context.move_to(context.arm.tool[:2], context.height_m + _BACK_OFF_M)
    if stroke.is_twist or context.arm.holding:
        context.open_to(context.arm.gap_m + _RELEASE_M)
    # Parking takes the fingers to be fully open, and so may refuse to start from low beside the workspace's edge.
    context.move_to(context.arm.tool[:2], above_m)
    return made


def _push(context: SkillContext, stroke: Stroke, start: Array, tip_m: float) -> Stroke:
    heading = np.array([math.cos(start[2]), math.sin(start[2])])
    # The executor knows only where the object lay at first, so it would speed up beyond that.
    steps = math.ceil(stroke.length_m / (context.settings.safety.contact_speed_m_s * STEP_PERIOD_S))
    for travelled_m in np.linspace(0, stroke.length_m, steps + 1)[1:]:
        context.move_to(start[:2] + travelled_m * heading, tip_m)
        if context.arm.refusal:
            stroke = replace(stroke, length_m=math.dist(start[:2], context.arm.tool[:2]))
            break
    context.move_to(context.arm.tool[:2] - _BACK_OFF_M * heading, tip_m)
    return stroke


def _twist(context: SkillContext, stroke: Stroke) -> Stroke:
    gripper = context.settings.gripper
    radius_m = math.hypot(stroke.opening_m / 2 + gripper.finger_thickness_m, gripper.finger_width_m / 2)
    rate_rad_s = context.settings.safety.contact_speed_m_s / radius_m
    turned_rad = context.turn(stroke.wrist_turn_rad, rate_rad_s)
    if context.arm.refusal:
        stroke = replace(stroke, wrist_turn_rad=turned_rad)
    context.turn(-float(np.clip(turned_rad, -_BACK_OFF_RAD, _BACK_OFF_RAD)), rate_rad_s)
    return stroke


def _make_room_for_wrist(context: SkillContext, turn_rad: float) -> None:
    """Swap the fingers by a half turn above the objects, if the twist would take the wrist out of its range."""
    kinematics = kinematics_of(context.settings.robot)
    low_rad, high_rad = kinematics.wrist_range_rad
    if not low_rad < context.arm.joints_rad[-1] + kinematics.wrist_sign * turn_rad < high_rad:
        context.turn(-math.copysign(math.pi, turn_rad), math.inf)
