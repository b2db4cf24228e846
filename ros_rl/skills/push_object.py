"""The skill `push-object`, which pushes an unknown object to a position and an angle, and looks after each push."""

import math
from dataclasses import replace

import numpy as np

from ros_rl.arrangement.objects import dissimilarity, mask_of_others, object_at, objects_in
from ros_rl.arrangement.planar import compose, invert, transform_points
from ros_rl.arrangement.registration import Matcher
from ros_rl.arrangement.segmentation import separate_objects, surface_of
from ros_rl.arrangement.templates import Template
from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError, UnsafeMotionError
from ros_rl.core.streaming import STEP_PERIOD_S
from ros_rl.execution.clearance import highest_bounded_z_m
from ros_rl.foresight.pushing import STEP_M
from ros_rl.skills import tasks
from ros_rl.skills.context import SkillContext
from ros_rl.skills.push_planning import TIP_HEIGHT_M, PushPlanner

_TOLERANCE_FRACTION = 0.5  # The skill aims within this fraction of the tolerances, to allow for perception error.
_ABOVE_OBJECTS_M = 0.015
_BACK_OFF_M = 0.004  # After a push, so that the fingers do not lift the object's edge.
_SEARCHED_TURNS_RAD = np.radians(np.arange(-80, 81, 8))  # From the predicted yaw.
_TURN_COST_PER_RAD2 = 0.15  # In the matcher's units. It tells apart the yaws at which an object looks the same.
_MAX_MATCH_COST = 1.0  # A worse match is of an object that has rolled or tipped over.


def push_object(context: SkillContext, goal: Array) -> bool:
    """Push an object to a pose, in at most `skills.calls` pushes, and return whether the camera sees it there.

    `goal` is a point (x, y) on the object, the (x, y) to which that point is to go, and a counter-clockwise turn in
    radians.
    """
    settings = context.settings
    if settings.gripper.is_suction:
        raise RosRlError("A suction cup cannot push. Use the skill 'push-object' with a gripper that has fingers.")
    seen = template = object_at(objects_in(context.table_heightmap()), goal[:2])
    template_from_point = compose(invert(template.pose), np.append(goal[:2], 0))
    goal_pose = compose(goal[2:], invert(template_from_point))
    _check_goal_is_free(template, goal_pose)
    planner, pose = PushPlanner(template, goal_pose, settings), template.pose
    choose = planner.script if settings.skills.push_by == "script" else planner.look_ahead
    context.paths_m["goal"] = [goal[2:4].round(3).tolist()]
    for _ in range(settings.skills.calls):
        if _is_at(compose(pose, template_from_point), goal[2:], _TOLERANCE_FRACTION) or not (
            push := choose(pose, seen)
        ):
            break
        context.start_call("push")
        completed = _stroke(context, planner.tool_start(pose, push.line)[0], push.steps * STEP_M)
        context.forget()
        predicted = compose(pose, push.motion) if completed else pose
        if not (located := _locate(template, predicted, seen, context)):
            return False
        before, (pose, seen) = pose, located
        context.paths_m.setdefault("cube", []).append(pose[:2].round(3).tolist())
        if completed and settings.skills.push_by == "model":
            motion = compose(invert(before), pose)
            planner.model.fit(push.line, push.steps, motion)
    return _is_at(compose(pose, template_from_point), goal[2:], 0.8)


def _is_at(pose: Array, goal: Array, fraction: float) -> bool:
    return (
        math.dist(pose[:2], goal[:2]) <= fraction * tasks.PUSH_TOLERANCE_M
        and abs(math.remainder(pose[2] - goal[2], math.tau)) <= fraction * tasks.PUSH_TOLERANCE_RAD
    )


def _check_goal_is_free(template: Template, goal_pose: Array) -> None:
    surface, points_m = template.surface, transform_points(goal_pose, template.points_m)
    if min(surface.workspace.margin_m(*corner) for corner in (points_m.min(axis=0), points_m.max(axis=0))) < 0:
        raise RosRlError("At its goal, the object would reach out of the workspace. Give a goal further inside.")
    if (mask_of_others(template) & (template.drawn_at(goal_pose) > 0)).any():
        raise RosRlError("Another object lies where this one is to go. Move that first, or give another goal.")


def _stroke(context: SkillContext, start: Array, length_m: float) -> bool:
    """Push from a pose (x, y, yaw) along its yaw, at the contact speed. Return whether the fingers got to the end."""
    heading = np.array([math.cos(start[2]), math.sin(start[2])])
    above_m = highest_bounded_z_m(context.table_heightmap()) + _ABOVE_OBJECTS_M - context.table_z_m(start[:2])
    try:
        context.enter(start[:2], above_m, yaw_rad=start[2])
    except UnsafeMotionError:
        return False
    context.rest(closed=True)
    context.move_to(start[:2], TIP_HEIGHT_M)
    # The executor knows only where the object lay at first, so it would speed up beyond that.
    steps = math.ceil(length_m / (context.settings.safety.contact_speed_m_s * STEP_PERIOD_S))
    for travelled_m in np.linspace(0, length_m, steps + 1)[1:]:
        if context.arm.refusal:
            return False
        context.move_to(start[:2] + travelled_m * heading, TIP_HEIGHT_M)
    completed = not context.arm.refusal
    context.move_to(context.arm.tool[:2] - _BACK_OFF_M * heading, TIP_HEIGHT_M)
    return completed


def _locate(
    template: Template, predicted: Array, before: Template, context: SkillContext
) -> tuple[Array, Template] | None:
    """Observe the table, and return the object's pose and its pixels; None if it is lost, or has tipped over."""
    surface = surface_of(context.table_heightmap())
    # What has stayed as it was is left out, so that the object is also found where it touches another.
    still = surface.grown(mask_of_others(before), 0.002) & (np.abs(surface.height_m - before.surface.height_m) < 0.01)
    surface = replace(surface, height_m=surface.height_m * ~still)
    blobs = [Template(surface, mask) for mask in separate_objects(surface)]
    if not (blob := min(blobs, key=lambda each: dissimilarity(template, each), default=None)):
        return None
    matcher = Matcher(template, surface, 0.0, surface.height_m * blob.mask)
    starts = [
        np.append(xy_m, predicted[2] + turn) for turn in _SEARCHED_TURNS_RAD for xy_m in (blob.pose[:2], predicted[:2])
    ]

    def value(match: tuple[Array, float]) -> float:
        return match[1] + _TURN_COST_PER_RAD2 * float(match[0][2] - predicted[2]) ** 2

    rough = sorted((matcher.search(each, 0.004) for each in starts), key=value)[:3]
    pose, cost = min((matcher.refine(each) for each, _ in rough), key=value)
    if cost > _MAX_MATCH_COST:
        return None
    own = blob.mask & surface.grown(template.drawn_at(pose) > 0, 0.012)
    return pose, Template(surface_of(context.table_heightmap()), own)
