"""The skill `push-object`, which brings an unknown object to a position and an angle, and looks after each stroke."""

import logging
import math
from collections.abc import Callable
from functools import partial

import numpy as np

from ros_rl.arrangement.objects import mask_of_others, object_at, objects_in
from ros_rl.arrangement.planar import compose, invert, transform_points
from ros_rl.arrangement.templates import Template
from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.skills import tasks
from ros_rl.skills.context import SkillContext
from ros_rl.skills.push_baselines import random_stroke, scripted_stroke
from ros_rl.skills.push_execution import execute_stroke
from ros_rl.skills.push_planning import PushPlanner
from ros_rl.skills.push_scene import PushScene
from ros_rl.skills.push_shape import ObjectShape
from ros_rl.skills.push_strokes import Stroke, StrokeSet, size_m
from ros_rl.skills.push_tracking import has_rolled, locate

# Fractions of the task's tolerances, which allow for perception error.
_AIMED_FRACTION = 0.5
_ACCEPTED_FRACTION = 0.8
_STUCK_M = 0.006
_MAX_STOPS = 4  # Of strokes that the executor ends early, so that an object is not pressed on again and again.
_LOW_ROLL_RISK = 0.2

log = logging.getLogger(__name__)


def push_object(context: SkillContext, goal: Array) -> bool:
    """Push an object to a pose in at most `skills.calls` strokes. Return whether the camera confirms that it is there.

    `goal` is a point (x, y) on the object, the (x, y) to which that point is to go, and a counter-clockwise turn in
    radians. The reason for a failure is logged.
    """
    settings = context.settings
    if settings.gripper.is_suction:
        raise RosRlError("A suction cup cannot push. Use the skill 'push-object' with a gripper that has fingers.")
    if abs(goal[4]) > math.tau:
        raise RosRlError(f"A turn of {goal[4]:g} is more than a revolution. Give it in radians.")
    seen = template = object_at(objects_in(context.table_heightmap()), goal[:2])
    template_from_point = compose(invert(template.pose), np.append(goal[:2], 0))
    goal_pose = compose(goal[2:], invert(template_from_point))
    _check_goal_is_free(template, goal_pose)
    choosers: dict[str, Callable[[PushScene], Stroke | None]] = {
        "model": PushPlanner(),
        "script": scripted_stroke,
        "random": partial(random_stroke, rng=context.rng or np.random.default_rng()),
    }
    shape, pose, yaw_is_lost, stops = ObjectShape(template), template.pose, False, 0
    history: list[tuple[Stroke, Array]] = []
    failed: list[Stroke] = []  # These are not tried again until another stroke has moved the object.
    context.paths_m["goal"] = [goal[2:4].round(3).tolist()]
    while len(history) < settings.skills.calls and not _is_at(
        compose(pose, template_from_point), goal[2:], _AIMED_FRACTION
    ):
        if stops == _MAX_STOPS:
            return _fail(f"The arm was stopped in {stops} strokes. The object may be stuck, or under the fingertips.")
        strokes = StrokeSet(shape, settings, history)
        scene = PushScene(strokes, pose, goal_pose, seen, failed)
        if not (planned := choosers[settings.skills.push_by](scene)):
            return _fail("The gripper has no room at the object. It may be too tall, too near others, or poorly seen.")
        context.start_call("push")
        made = execute_stroke(context, planned, compose(pose, planned.start), scene.tip_height_m(planned))
        stops += made is not planned
        context.forget()
        if not (sighting := locate(template, compose(pose, strokes.predict(made)), seen, context.table_heightmap())):
            return _fail("The camera does not recognise the object any more. It may have tipped over.")
        motion = compose(invert(pose), sighting.pose)
        expected_m = float(size_m(strokes.predict(planned)))
        too_little_m = min(0.3 * expected_m, _STUCK_M) if made is planned else 0.5 * expected_m
        failed = [*failed, planned] if float(size_m(motion)) < too_little_m else []
        history.append((made, motion))
        pose, seen, yaw_is_lost = sighting.pose, sighting.seen, yaw_is_lost or sighting.is_ambiguous
        shape.add_view(pose, seen)
        context.paths_m.setdefault("cube", []).append(pose[:2].round(3).tolist())
    if not _is_at(compose(pose, template_from_point), goal[2:], _ACCEPTED_FRACTION):
        return _fail(f"The object is not at its goal, and skills.calls allows no more strokes than {len(history)}.")
    if has_rolled(template, pose, seen, shape.roll_risk > _LOW_ROLL_RISK):
        return _fail("The object is at its goal, but its heights have changed. It has probably rolled.")
    if yaw_is_lost:
        return _fail("The object is at its goal, but may be half a turn off: it looks the same from both ends.")
    return True


def _fail(reason: str) -> bool:
    log.warning(reason)
    return False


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
