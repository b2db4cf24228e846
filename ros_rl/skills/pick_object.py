"""The skill `pick-object`: a grasp from the grasp network, which follows its object by visual servoing."""

import math
from dataclasses import replace

import numpy as np

from ros_rl.affordance.grasps.feasibility import FreeSpace
from ros_rl.affordance.grasps.poses import TIP_Z
from ros_rl.affordance.loading import load_grasp_policy
from ros_rl.arrangement.objects import find_again, mask_of_others, object_at, objects_in
from ros_rl.arrangement.planar import compose, invert
from ros_rl.arrangement.templates import Template
from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.settings import Settings
from ros_rl.core.streaming import STEP_PERIOD_S
from ros_rl.execution.clearance import CONTACT_MARGIN_M, highest_bounded_z_m
from ros_rl.skills.context import SkillContext
from ros_rl.skills.object_tracking import ObjectTracker

_GRASPS = 12
_START_ABOVE_M = 0.1  # Of the fingertips, above the highest object.
_TRAVEL_ABOVE_M = 0.015  # They move sideways only from this height.
_LIFT_M = 0.16
_ALIGNED_M = 0.008  # The tool descends while it is this near to the grasp,
_ALIGNED_RAD = 0.15  # and turned by no more than this.
_MIN_SUPPORT = 0.55  # With less of a moved object in view, the tool makes way for the camera.
_VIEW_OFFSETS_M = 0.13 * np.array([(-1, 0), (0, 1), (1, 0), (0, -1)])  # Outwards from the arm's base, and to the left.
_TURN_COST_PER_RAD = 0.03  # In units of a grasp's chance of success.
_MAX_STEPS = 200


class PickObject:
    """Picks up the object at a given point, and follows it if it is moved before the fingers reach it.

    With `skills.servo` off, it is the open-loop baseline: the same grasps and attempts, without the tracking.
    """

    def __init__(self, settings: Settings) -> None:
        if settings.gripper.is_suction:
            raise RosRlError("The skill 'pick-object' needs a gripper with fingers. Use the task 'clear' with a cup.")
        # A step can only open the fingers fully.
        self._settings = replace(settings, gripper=replace(settings.gripper, positionable=False))
        self._policy = load_grasp_policy(self._settings)

    def __call__(self, context: SkillContext, point_m: Array) -> bool:
        """Return whether the gripper holds an object, within `skills.attempts`. `point_m` is an (x, y) on it."""
        target: Template | None = object_at(objects_in(context.table_heightmap()), point_m)
        for attempt in range(self._settings.skills.attempts):
            if attempt and target:
                if context.entered:
                    context.rest(closed=False)
                context.forget()
                target = find_again(target, mask_of_others(target), objects_in(context.table_heightmap()))
            if target and self._approach(context, target):
                context.rest(closed=True)
                if context.arm.holding:
                    self._lift(context)
                    if context.arm.holding:
                        return True
        return False

    def _approach(self, context: SkillContext, target: Template) -> bool:
        """Bring the open fingers around the object, and return whether they have arrived."""
        table = context.table_heightmap()
        if not (grasps := self._policy.grasps(table, _GRASPS, target.mask)):
            return False
        poses = np.array([(*each.position_m[:2], each.yaw_rad, each.width_m, each.position_m[2]) for each in grasps])
        lowest_z_m = context.workspace.z_min_m + self._settings.primitives.clearance_m  # No step goes lower.
        poses[:, TIP_Z] = np.maximum(poses[:, TIP_Z], lowest_z_m)
        scores = np.array([each.score for each in grasps])
        space = FreeSpace(table, self._settings, _with_its_shadow(target))
        top_z_m = context.table_z_m(target.pose[:2]) + target.top_m
        travel_z_m = highest_bounded_z_m(table) + _TRAVEL_ABOVE_M
        start_z_m = min(travel_z_m + _START_ABOVE_M, context.workspace.z_max_m)
        x_m, y_m, yaw_rad, _, tip_z_m = poses[0]
        context.enter(poses[0, :2], start_z_m - context.table_z_m(poses[0, :2]), yaw_rad=yaw_rad)
        grasp: Array | None = np.array([x_m, y_m, tip_z_m, yaw_rad])
        tracker, views = ObjectTracker(target), 0
        for _ in range(_MAX_STEPS):
            tool = context.arm.tool
            if self._settings.skills.servo and tool[2] > top_z_m:
                heightmap = context.cell.observe_coarse(min(context.crop_z_m, top_z_m + 0.01), True)
                tracker.update(heightmap, context.fingers_mask(heightmap) & (tool[2] < top_z_m + 0.03))
                if tracker.moves:
                    grasp = _best_grasp(compose(tracker.pose, invert(target.pose)), poses, scores, space, tool[3])
            if tracker.support < _MIN_SUPPORT:
                goal = np.array([*_view_xy_m(context, target.pose[:2], views), start_z_m, tool[3]])
                views += math.dist(tool[:3], goal[:3]) < _ALIGNED_M
            elif grasp is None:
                return False
            elif math.dist(tool[:3], grasp[:3]) < 0.0005:
                return True
            else:
                goal = grasp.copy()
                turn_rad = abs(math.remainder(grasp[3] - tool[3], math.pi))
                if math.dist(tool[:2], grasp[:2]) > _ALIGNED_M or turn_rad > _ALIGNED_RAD:
                    goal[2] = max(tool[2], travel_z_m)
                elif tracker.moves:  # The executor knows only where the object was, so it would not slow down.
                    slow_step_m = self._settings.safety.contact_speed_m_s * STEP_PERIOD_S
                    goal[2] = max(grasp[2], min(top_z_m + CONTACT_MARGIN_M, tool[2] - slow_step_m))
            if goal[2] >= travel_z_m > tool[2] + 0.001:
                goal[[0, 1, 3]] = tool[[0, 1, 3]]
            context.step_towards(goal)
            if context.arm.refusal or views == len(_VIEW_OFFSETS_M):
                return False
        return False

    def _lift(self, context: SkillContext) -> None:
        context.move_to(context.arm.tool[:2], context.height_m + 0.002)
        context.move_to(context.arm.tool[:2], _LIFT_M)
        context.rest()


def _best_grasp(motion: Array, poses: Array, scores: Array, space: FreeSpace, yaw_rad: float) -> Array | None:
    """Return the best grasp (x, y, z, yaw) that is clear of the other objects, once its own has made this motion."""
    moved = np.column_stack([compose(motion, poses[:, :3]), poses[:, 3:]]).astype(np.float32)
    clear = space.lowest_tip_z_m(moved) < moved[:, TIP_Z] + 0.003
    clear &= (space.off_walls(moved) == moved).all(axis=1)
    turns_rad = np.abs((moved[:, 2] - yaw_rad + math.pi / 2) % math.pi - math.pi / 2)
    best = np.where(clear, scores - _TURN_COST_PER_RAD * turns_rad, -np.inf).argmax()
    return moved[best, [0, 1, TIP_Z, 2]].astype(float) if clear.any() else None


def _view_xy_m(context: SkillContext, around_m: Array, number: int) -> Array:
    """Return one of four places around a point. From one at least, the gripper does not hide that point."""
    outwards = around_m / max(math.hypot(*around_m), 1e-9)
    xy_m = around_m + _VIEW_OFFSETS_M[number] @ np.array([outwards, (-outwards[1], outwards[0])])
    return np.asarray(xy_m.clip(context.workspace.bounds_m[0:4:2], context.workspace.bounds_m[1:4:2]))


def _with_its_shadow(target: Template) -> Array:
    surface = target.surface
    shadow = surface.unseen & surface.grown(target.mask, 1.5 * target.top_m)
    return np.asarray((surface.grown(target.mask | shadow, 0.006)) & ~surface.grown(mask_of_others(target), 0.01))
