"""The actions that achieved nothing in this trial, so that an object which cannot be picked is skipped."""

from typing import NamedTuple

import cv2
import numpy as np

from ros_rl.affordance.grasps.poses import YAW
from ros_rl.core.actions import Action, Observation, Primitive
from ros_rl.core.arrays import Array
from ros_rl.core.heightmap import Heightmap

MAX_FAILED_GRASPS = 3  # At one place.
MAX_PUSHES = 4  # Since the last successful grasp.
_SAME_PLACE_M = 0.04
_SAME_GRASP_M = 0.015
_SAME_GRASP_RAD = 0.4
_SAME_HEIGHT_M = 0.01  # If the top at a place changes by more, another object is there now.
_NEARBY_FACTOR = 0.85
_REPEAT_FACTOR = 0.5


class _Attempt(NamedTuple):
    action: Action
    failures_before: int
    top_m: float
    failed: bool = False


class Attempts:
    """Remembers the current trial's actions, and finds out from the next observation whether each failed."""

    def __init__(self) -> None:
        self._by_step: dict[int, _Attempt] = {}  # Keyed by the step, so that a request that is sent twice counts once.
        self._failed_grasps: list[Action] = []

    def update(self, observation: Observation) -> None:
        """Take note of a new observation, before any other call for it."""
        step = observation.step
        self._by_step = {at: each for at, each in self._by_step.items() if at < step}
        if last := self._by_step.get(step - 1):
            self._by_step[step - 1] = last._replace(failed=observation.failures > last.failures_before)
        self._failed_grasps = [
            each.action
            for each in self._by_step.values()
            if each.failed and each.action.primitive == Primitive.GRASP
            if abs(_top_m(observation.heightmap, each.action) - each.top_m) < _SAME_HEIGHT_M
        ]

    def add(self, observation: Observation, action: Action) -> None:
        """Remember the action that was chosen for an observation."""
        self._by_step[observation.step] = _Attempt(action, observation.failures, _top_m(observation.heightmap, action))

    @property
    def may_push(self) -> bool:
        """Whether another push is worth its time, given those that have not led to a pick."""
        return len(self.since_pick(Primitive.PUSH)) < MAX_PUSHES

    def since_pick(self, primitive: Primitive) -> list[Action]:
        """Return the actions of this kind that came after the last successful grasp."""
        actions = []
        for _, each in sorted(self._by_step.items(), reverse=True):
            if each.action.primitive == Primitive.GRASP and not each.failed:
                break
            actions.append(each.action)
        return [each for each in actions if each.primitive == primitive]

    def push_discount(self, pushes: Array) -> Array:
        """Return a factor for each push's score: lower if it is parallel to a push made since the last pick."""
        factors = np.ones(len(pushes))
        for earlier in self.since_pick(Primitive.PUSH):
            factors *= 1 - (1 - _REPEAT_FACTOR) * np.cos(pushes[:, YAW] - earlier.yaw_rad) ** 2
        return factors

    def open_pixels(self, heightmap: Heightmap) -> Array | None:
        """Return a mask of the pixels that have not been given up, or None if none has."""
        places_m = np.array([(each.x_m, each.y_m) for each in self._failed_grasps]).reshape(-1, 2)
        counts = (np.linalg.norm(places_m[:, None] - places_m, axis=2) < _SAME_PLACE_M).sum(axis=1)
        if not (counts >= MAX_FAILED_GRASPS).any():
            return None
        workspace, mask = heightmap.workspace, np.ones(heightmap.workspace.shape, np.uint8)
        for x_m, y_m in places_m[counts >= MAX_FAILED_GRASPS]:
            cv2.circle(mask, workspace.pixel_at(x_m, y_m)[::-1], workspace.to_pixels(1.5 * _SAME_PLACE_M), 0, -1)
        return mask > 0

    def discount(self, grasps: Array) -> Array:
        """Return a factor for each grasp's score: lower near a failed grasp, and much lower if it repeats one."""
        factors = np.ones(len(grasps))
        for failed in self._failed_grasps:
            distances_m = np.linalg.norm(grasps[:, :2] - (failed.x_m, failed.y_m), axis=1)
            repeats = (distances_m < _SAME_GRASP_M) & (
                np.abs(np.sin(grasps[:, YAW] - failed.yaw_rad)) < _SAME_GRASP_RAD
            )
            factors *= np.where(repeats, _REPEAT_FACTOR, np.where(distances_m < _SAME_PLACE_M, _NEARBY_FACTOR, 1.0))
        return factors


def _top_m(heightmap: Heightmap, action: Action) -> float:
    (row, column), reach = heightmap.workspace.pixel_at(action.x_m, action.y_m), heightmap.workspace.to_pixels(0.03)
    window = np.s_[max(row - reach, 0) : row + reach + 1, max(column - reach, 0) : column + reach + 1]
    return float(heightmap.surface_m[window].max())
