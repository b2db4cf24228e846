"""The baselines of `push-object`, which choose from the same strokes as its planner: a script, and random ones."""

import math

import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.foresight.pushing import STEP_M
from ros_rl.skills.push_scene import PushScene
from ros_rl.skills.push_strokes import PUSH_STEPS, RUN_UP_M, Stroke

_NEAR_M = 0.015
_MAX_SKEW_RAD = math.radians(15)  # Between a round object's length and its way, for a push.
_AHEAD_M = 0.03


def scripted_stroke(scene: PushScene) -> Stroke | None:
    """Return a stroke that brings the object nearer to the goal, or one that turns it once it is there.

    An object that may roll is first twisted to point along its way, and then pushed lengthwise.
    """
    pose, strokes = scene.pose, scene.strokes
    turn_rad = math.remainder(scene.goal[2] - pose[2], math.tau)
    distance_m = math.dist(pose[:2], scene.goal[:2])
    if distance_m <= max(_NEAR_M, 0.0 if strokes.straddle else 0.02 * abs(turn_rad)):
        if abs(turn_rad) > 0.05 and abs(free_rad := float(np.clip(turn_rad, *scene.twist_range_rad))) > 0.05:
            return strokes.twist(free_rad)
    elif strokes.roll_risk:
        headings_rad = np.radians(np.arange(0, 360, 3))
        heading_rad = headings_rad[_progress(scene, np.exp(1j * headings_rad)).argmax()]
        skew_rad = math.remainder(heading_rad - pose[2] - np.angle(strokes.axis), math.pi)
        low_rad, high_rad = scene.twist_range_rad
        free_rad = next(
            (each for each in (skew_rad, skew_rad - math.copysign(math.pi, skew_rad)) if low_rad < each < high_rad), 0
        )
        if abs(skew_rad) > _MAX_SKEW_RAD and free_rad:
            return strokes.twist(free_rad)
    return _scripted_push(scene, distance_m, turn_rad)


def random_stroke(scene: PushScene, rng: np.random.Generator) -> Stroke | None:
    """Return a twist or a push, drawn evenly from those in which the gripper is clear of the other objects."""
    if any(scene.twist_range_rad) and rng.random() < 0.5:
        return scene.strokes.twist(rng.uniform(*scene.twist_range_rad))
    if not scene.reachable.any():
        return None
    line, length = rng.choice(np.argwhere(scene.reachable))
    return scene.strokes.push(line, PUSH_STEPS[length])


def _scripted_push(scene: PushScene, distance_m: float, turn_rad: float) -> Stroke | None:
    """Return a push through the centre towards the goal, or at one end to turn the object."""
    strokes, reachable = scene.strokes, scene.reachable
    if not reachable[:, 0].any():
        return None
    pushes, model = strokes.pushes, strokes.model
    arms_m = ((pushes.start_m - model.centre_m).conj() * pushes.direction).imag
    squareness = (pushes.direction.conj() * model.inwards(pushes.start_m + RUN_UP_M * pushes.direction)).real
    progress = _progress(scene, pushes.direction * np.exp(1j * scene.pose[2]))
    if distance_m > max(_NEAR_M, 0.0 if any(scene.twist_range_rad) else 0.02 * abs(turn_rad)):
        wanted_arm_m = 0.0 if strokes.straddle else 0.2 * model.radius_m * turn_rad
        values = progress + 0.5 * squareness - np.abs(arms_m - wanted_arm_m) / model.radius_m
        lengths_m = np.full(len(values), min(distance_m, 0.1))
    else:
        values = arms_m * np.sign(turn_rad) / model.radius_m + squareness + 0.3 * progress
        levers_m = np.maximum(np.abs(arms_m), 0.005)
        lengths_m = min(abs(turn_rad), 0.8) * (levers_m + model.radius_m**2 / levers_m)
    line = int(np.where(reachable[:, 0], values, -np.inf).argmax())
    return strokes.push(line, min(round((lengths_m[line] + RUN_UP_M) / STEP_M), int(PUSH_STEPS[reachable[line]].max())))


def _progress(scene: PushScene, headings: Array) -> Array:
    """Return by how much a move along each unit vector shortens the way to the goal, per metre."""
    at_m, obstacles = scene.pose[:2], scene.obstacles
    step_m = min(math.dist(at_m, scene.goal[:2]), _AHEAD_M) + 1e-6
    ahead_m = at_m + step_m * np.column_stack([headings.real, headings.imag])
    return np.asarray((obstacles.distance_m(at_m[None]) - obstacles.distance_m(ahead_m)) / step_m)
