"""The skill `push-object`, which pushes an unknown object to a position and an angle, and looks after each push."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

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
from ros_rl.robots.arms import kinematics_of
from ros_rl.skills import tasks
from ros_rl.skills.context import SkillContext
from ros_rl.skills.push_baselines import random_stroke, scripted_stroke
from ros_rl.skills.push_planning import PushPlanner
from ros_rl.skills.push_shape import ObjectShape
from ros_rl.skills.push_strokes import PushScene, Stroke, StrokeSet

_TOLERANCE_FRACTION = 0.5  # The skill aims within this fraction of the tolerances, to allow for perception error.
_ABOVE_OBJECTS_M = 0.015
_BACK_OFF_M = 0.004  # After a push, so that the fingers do not lift the object's edge.
_BACK_OFF_RAD = 0.25  # Likewise, after a twist.
_RELEASE_M = 0.016  # The fingers then open by this, since an object may have got wedged between them.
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
    shape, pose = ObjectShape(template), template.pose
    history: list[tuple[Stroke, Array]] = []
    choosers: dict[str, Callable[[PushScene], Stroke | None]] = {
        "model": PushPlanner(),
        "script": scripted_stroke,
        "random": partial(random_stroke, rng=context.rng or np.random.default_rng()),
    }
    failed: list[Stroke] = []
    context.paths_m["goal"] = [goal[2:4].round(3).tolist()]
    for _ in range(settings.skills.calls):
        if _is_at(compose(pose, template_from_point), goal[2:], _TOLERANCE_FRACTION):
            break
        strokes = StrokeSet(shape, settings, history)
        scene = PushScene(strokes, pose, goal_pose, seen, failed)
        if not (planned := choosers[settings.skills.push_by](scene)):
            break
        context.start_call("push")
        made = _execute(context, planned, compose(pose, planned.start), scene.tip_height_m(planned))
        refused = (
            abs(made.length_m - planned.length_m) > 0.003 or abs(made.wrist_turn_rad - planned.wrist_turn_rad) > 0.01
        )
        context.forget()
        if not (located := _locate(template, compose(pose, strokes.predict(made)), seen, context)):
            return False
        before, (pose, seen) = pose, located
        context.paths_m.setdefault("cube", []).append(pose[:2].round(3).tolist())
        motion = compose(invert(before), pose)
        # A stroke that hardly moved the object is not tried again until another has moved it.
        moved_m, expected_m = (math.hypot(*each * (1, 1, 0.06)) for each in (motion, strokes.predict(planned)))
        failed = (
            [*failed, planned]
            if moved_m < min(0.3 * expected_m, 0.006) or (refused and moved_m < 0.5 * expected_m)
            else []
        )
        history.append((made, motion))
        shape.add_view(pose, seen)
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


def _execute(context: SkillContext, stroke: Stroke, start: Array, tip_m: float) -> Stroke:
    """Make a stroke from a pose (x, y, yaw) of the TCP, at the contact speed. Return as much of it as was made."""
    not_made = replace(stroke, length_m=0.0, wrist_turn_rad=0.0)
    above_m = highest_bounded_z_m(context.table_heightmap()) + _ABOVE_OBJECTS_M - context.table_z_m(start[:2])
    try:
        context.enter(start[:2], above_m, yaw_rad=start[2])
    except UnsafeMotionError:
        return not_made
    if stroke.line is not None:
        context.rest(closed=True)
    else:
        context.open_to(stroke.opening_m)
        _make_room_for_wrist(context, stroke.wrist_turn_rad)
    if not context.arm.refusal:
        context.move_to(start[:2], tip_m)
    if context.arm.refusal:
        return not_made
    if stroke.line is None:
        return replace(stroke, wrist_turn_rad=_twist(context, stroke))
    return replace(stroke, length_m=_push(context, start, stroke.length_m, tip_m))


def _push(context: SkillContext, start: Array, length_m: float, tip_m: float) -> float:
    """Push along the start's yaw, and return how far the fingers got."""
    heading = np.array([math.cos(start[2]), math.sin(start[2])])
    # The executor knows only where the object lay at first, so it would speed up beyond that.
    steps = math.ceil(length_m / (context.settings.safety.contact_speed_m_s * STEP_PERIOD_S))
    for travelled_m in np.linspace(0, length_m, steps + 1)[1:]:
        context.move_to(start[:2] + travelled_m * heading, tip_m)
        if context.arm.refusal:
            break
    end_m = context.arm.tool[:2]
    context.move_to(end_m - _BACK_OFF_M * heading, tip_m)
    return math.dist(start[:2], end_m)


def _make_room_for_wrist(context: SkillContext, turn_rad: float) -> None:
    """Swap the fingers by a half turn above the objects, if the twist would take the wrist out of its range."""
    kinematics = kinematics_of(context.settings.robot)
    low_rad, high_rad = kinematics.wrist_range_rad
    if not low_rad < context.arm.joints_rad[-1] + kinematics.wrist_sign * turn_rad < high_rad:
        context.turn(-math.copysign(math.pi, turn_rad), math.inf)


def _twist(context: SkillContext, stroke: Stroke) -> float:
    """Turn the wrist, and return how far it got."""
    gripper = context.settings.gripper
    radius_m = math.hypot(stroke.opening_m / 2 + gripper.finger_thickness_m, gripper.finger_width_m / 2)
    rate_rad_s = context.settings.safety.contact_speed_m_s / radius_m
    turned_rad = context.turn(stroke.wrist_turn_rad, rate_rad_s)
    context.turn(-math.copysign(min(_BACK_OFF_RAD, abs(turned_rad)), turned_rad), rate_rad_s)
    context.open_to(stroke.opening_m + _RELEASE_M)
    return turned_rad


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
