"""Choosing the next stroke on an unknown object: the one whose predicted end has the least cost-to-go."""

import math
from collections.abc import Iterator

import numpy as np

from ros_rl.arrangement.planar import compose
from ros_rl.core.arrays import Array
from ros_rl.foresight.pushing import STEP_M
from ros_rl.skills.push_scene import PushScene
from ros_rl.skills.push_strokes import PUSH_STEPS, TURN_RADIUS_M, TWISTS_RAD, Stroke, StrokeSet, size_m
from ros_rl.skills.push_values import YAW_STEP_RAD, CostToGo, MotionPrimitives

# A stroke costs 1, and more for each metre of its likely error, and of a round object's sideways motion.
_COST_PER_ERROR_M = 50.0
_COST_PER_SIDEWAYS_M = 60.0
_TWIST_COST = 1.15
_MIN_GAIN = 0.6  # In cost-to-go, of a stroke.
_MIN_MOTION_M = 0.012  # Of a push of the lattice, which would round a shorter one up.
_ERROR_PER_TURN = 0.2  # The push model's error, as a fraction of the turn that it predicts,
_ERROR_PER_LENGTH = 0.08  # and of a push's length.
_SPREAD_WEIGHT = 2.0  # To which the ensemble's standard deviation is added, times this.
# The lattice has the cheapest push of each class of direction, distance and turn.
_DIRECTIONS = 8
_DISTANCES_M = 0.006, 0.015, 0.03, 0.05, 0.075, 0.1
_TURNS_RAD = np.radians([-50, -20, -5, 5, 20, 50])
_SAMPLES = np.linspace(0, 1, 5)  # Along a stroke of the lattice, at which it is checked for collisions.
# Four errors of a twist, which stand in for an ensemble.
_TWIST_ERRORS = np.array([(1, 1, 1), (1, -1, -1), (-1, 1, -1), (-1, -1, 1)]) * (0.002, 0.002, 0.03)


class PushPlanner:
    """Plans the strokes of one object to one goal."""

    def __init__(self) -> None:
        self._planned: tuple[PushScene, CostToGo] | None = None

    def __call__(self, scene: PushScene) -> Stroke | None:
        """Return the first stroke of the cheapest plan that reaches the goal; None if no stroke is possible."""
        strokes = scene.strokes
        paths = strokes.model.predict(strokes.pushes, PUSH_STEPS[-1])
        costs = _push_costs(strokes, paths)
        motions = paths[:, :, PUSH_STEPS - 1]
        ends = compose(scene.pose, motions)
        clear = np.logical_and.accumulate(scene.room_m(ends).min(axis=0) > scene.allowed_m, axis=1)
        sizes_m = size_m(motions.mean(axis=0))
        twists = [strokes.twist(each) for each in _twists_rad(scene)]
        twist_ends = [compose(scene.pose, strokes.predict(each) + _TWIST_ERRORS) for each in twists]
        ends = np.concatenate([ends.reshape(len(ends), -1, 3), *(each[:, None] for each in twist_ends)], axis=1)
        possible = np.append(scene.reachable & clear & (sizes_m > 0.003), np.ones(len(twists), bool))
        if not possible.any():
            return None
        for cost_to_go in self._costs_to_go(scene, _push_primitives(strokes, paths.mean(axis=0), costs)):
            now, remaining = float(cost_to_go(scene.pose[None])[0]), cost_to_go(ends).mean(axis=0)
            # The lattice is optimistic, so a stroke that gains little could look best for ever.
            if (options := possible & (remaining < now - min(_MIN_GAIN, 0.4 * now))).any():
                break
        else:
            large = possible & np.append(sizes_m > _MIN_MOTION_M, np.ones(len(twists), bool))
            options = large if large.any() else possible
        best = int(np.where(options, remaining + np.append(costs, [_TWIST_COST] * len(twists)), np.inf).argmin())
        if best >= costs.size:
            return twists[best - costs.size]
        line, length = divmod(best, len(PUSH_STEPS))
        return strokes.push(line, PUSH_STEPS[length])

    def _costs_to_go(self, scene: PushScene, pushes: MotionPrimitives) -> Iterator[CostToGo]:
        """Yield the last one if it may still hold, then a new one, and then one without twists if none is free here."""
        if self._planned and not self._planned[0].obstacles.differs_from(scene.obstacles):
            yield self._planned[1]
        twists = _twist_primitives(scene.strokes)
        self._planned = scene, CostToGo(scene, [pushes, *twists])
        yield self._planned[1]
        if twists and not any(scene.twist_range_rad):
            self._planned = scene, CostToGo(scene, [pushes])
            yield self._planned[1]


def _push_costs(strokes: StrokeSet, paths: Array) -> Array:
    """Return (pushes, lengths), from the ensemble's poses (members, pushes, steps, 3) along each push."""
    rotations, centre_m = np.exp(1j * paths[..., 2]), strokes.model.centre_m
    steps_m = np.diff(paths[..., :2] @ (1, 1j) + centre_m * rotations, prepend=centre_m) / rotations
    sideways_m = np.abs((steps_m / strokes.axis).imag).cumsum(axis=2).mean(axis=0)[:, PUSH_STEPS - 1]
    motions = paths[:, :, PUSH_STEPS - 1] * (1, 1, TURN_RADIUS_M)
    errors_m = (
        _ERROR_PER_TURN * np.abs(motions[..., 2].mean(axis=0))
        + _ERROR_PER_LENGTH * PUSH_STEPS * STEP_M
        + _SPREAD_WEIGHT * np.linalg.norm(motions.std(axis=0), axis=-1)
    )
    return np.asarray(1 + _COST_PER_ERROR_M * errors_m + _COST_PER_SIDEWAYS_M * strokes.roll_risk * sideways_m)


def _push_primitives(strokes: StrokeSet, paths: Array, costs: Array) -> MotionPrimitives:
    """Return a varied few of the pushes, given their mean paths (pushes, steps, 3) and costs (pushes, lengths)."""
    motions = paths[:, PUSH_STEPS - 1].reshape(-1, 3)
    shifts_m = motions[:, :2] @ (1, 1j) / strokes.axis
    distances = np.digitize(np.abs(shifts_m), _DISTANCES_M)
    directions = np.rint(np.angle(shifts_m) / math.tau * _DIRECTIONS) % _DIRECTIONS
    classes = np.column_stack([distances, directions, np.digitize(motions[:, 2], _TURNS_RAD)])
    by_cost = np.argsort(costs.ravel())
    by_cost = by_cost[size_m(motions[by_cost]) > _MIN_MOTION_M]
    chosen = by_cost[np.unique(classes[by_cost], axis=0, return_index=True)[1]]
    lines, lengths = np.divmod(chosen, len(PUSH_STEPS))
    steps = np.rint(np.outer(PUSH_STEPS[lengths], _SAMPLES)).astype(int)
    tools = compose(strokes.starts[lines, None], steps[..., None] * (STEP_M, 0, 0))
    objects = paths[lines[:, None], np.maximum(steps - 1, 0)]
    return MotionPrimitives(objects, tools, costs[lines, lengths], strokes.gripper.closed_gap_m)


def _twist_primitives(strokes: StrokeSet) -> list[MotionPrimitives]:
    """Return the twists by whole steps of the lattice, or nothing for an object that cannot be twisted."""
    if not (straddle := strokes.straddle):
        return []
    turns_rad = np.outer((-1, 1), np.arange(YAW_STEP_RAD, TWISTS_RAD[-1] + 1e-6, YAW_STEP_RAD)).ravel()
    wrist_rad = np.array(
        [[straddle.wrist_turn_rad(part) for part in each * np.linspace(0, 1, 9)] for each in turns_rad]
    )
    wrist_rad[:, 0] = 0
    objects = straddle.predict(wrist_rad.ravel()).reshape(*wrist_rad.shape, 3)
    tools = straddle.pose + wrist_rad[..., None] * (0, 0, 1)
    return [MotionPrimitives(objects, tools, np.full(len(turns_rad), _TWIST_COST), straddle.opening_m)]


def _twists_rad(scene: PushScene) -> Array:
    """Return the turns of the collision-free twists: in even steps, and to the goal's yaw."""
    low_rad, high_rad = scene.twist_range_rad
    turns_rad = np.concatenate([-TWISTS_RAD, TWISTS_RAD, [math.remainder(scene.goal[2] - scene.pose[2], math.tau)]])
    return np.asarray(turns_rad[(low_rad <= turns_rad) & (turns_rad <= high_rad) & (np.abs(turns_rad) > 0.05)])
