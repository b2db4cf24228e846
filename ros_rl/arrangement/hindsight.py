"""Hindsight goals: the heightmap after any grasp and place is a goal for which that very move was right."""

import math

import numpy as np

from ros_rl.arrangement.features import PlacementInputs, placement_inputs, turning_radius_m
from ros_rl.arrangement.planar import compose, invert
from ros_rl.arrangement.registration import Matcher
from ros_rl.arrangement.segmentation import HEIGHT_TOLERANCE_M, Surface, components, surface_of
from ros_rl.arrangement.templates import Template
from ros_rl.core.actions import Action
from ros_rl.core.arrays import Array
from ros_rl.core.records import Transition
from ros_rl.core.settings import Settings
from ros_rl.robots.gripper import GripperShape

_SEARCH_M = 0.012
_LOST_ERROR_M = 0.03  # Stands for the error of an object that is not found where it was aimed.
_MAX_COST = 0.75  # Of a match that shows the same object.


def lifted_object(before: Surface, after: Surface, grasp: Action) -> Template | None:
    """Return what has gone from the table between two surfaces, near a grasp; None if nothing has."""
    gone = before.raised & ((before.height_m > after.height_m + HEIGHT_TOLERANCE_M) | ~after.raised)
    patches = components(before, before.without_thin_parts(gone, 0.004))
    distances_m = [np.linalg.norm(before.points_m(each) - (grasp.x_m, grasp.y_m), axis=1).min() for each in patches]
    if min(distances_m, default=math.inf) > 0.03:
        return None
    mask = before.grown(patches[np.argmin(distances_m)], 0.002) & gone
    return Template(before, mask, float(np.quantile(after.height_m[mask], 0.75)))


def hindsight_example(grasp: Transition, place: Transition, settings: Settings) -> tuple[PlacementInputs, Array] | None:
    """Return the placement network's inputs for a logged move, and its error (1, 3); None if no object was seen.

    The error is where template matching finds the object afterwards, less where the tool's motion took it.
    """
    taken, put, use_color = grasp.intent.action, place.intent.action, settings.task.goal_color
    heightmaps = grasp.intent.before.heightmap, place.intent.before.heightmap, place.result.after.heightmap
    before, carrying, goal = (surface_of(each, use_color) for each in heightmaps)
    if not (template := lifted_object(before, carrying, taken)):
        return None
    gripper = GripperShape.of(settings.gripper)
    tip_z_m = taken.z_m - (taken.depth_m or settings.primitives.grasp_depth_m)
    grasps = np.array(
        [[taken.x_m, taken.y_m, taken.yaw_rad, taken.opening_m or gripper.open_gap_m, tip_z_m]], np.float32
    )
    tool_from_object, results = compose(invert(grasps[0, :3]), template.pose), []
    is_new = np.abs(goal.height_m - carrying.height_m) > HEIGHT_TOLERANCE_M / 2
    for turn_rad in (0.0,) if put.is_precise_place else (0.0, math.pi):  # The executor may add that to another place.
        tool = np.array([put.x_m, put.y_m, put.yaw_rad + turn_rad])
        aimed = compose(tool, tool_from_object)
        under = template.drawn_at(aimed) > 0
        if not under.any():
            return None
        base_m = float(np.quantile(goal.height_m[under] - template.drawn_at(aimed)[under], 0.6))
        base_m = base_m if base_m > HEIGHT_TOLERANCE_M else 0.0
        found, cost = Matcher(template, goal, base_m, goal.height_m * is_new).refine(aimed, _SEARCH_M)
        error_m = (compose(invert(tool), found) - tool_from_object) * (1, 1, turning_radius_m(template))
        results.append((cost, tool[2], error_m if cost < _MAX_COST else np.full(3, _LOST_ERROR_M)))
    _, yaw_rad, error_m = min(results, key=lambda each: each[0])
    return placement_inputs(template, grasps, np.array([yaw_rad]), gripper), error_m[None].astype(np.float32)
