"""The grasp network's replay buffer: the inputs and the outcome of each logged grasp."""

from collections import OrderedDict
from typing import NamedTuple

import numpy as np

from ros_rl.affordance.grasps.feasibility import FreeSpace
from ros_rl.affordance.grasps.inputs import GraspDescriber, GraspInputs
from ros_rl.affordance.grasps.poses import TIP_Z
from ros_rl.core.actions import Primitive
from ros_rl.core.arrays import Array
from ros_rl.core.records import Intent, Result, Transition
from ros_rl.core.settings import Settings
from ros_rl.robots.gripper import GripperShape


class _Example(NamedTuple):
    inputs: GraspInputs
    succeeded: bool
    discarded: bool


class GraspReplayBuffer:
    """Holds the newest `learner.replay_capacity` grasps, of 6 kB each.

    Attributes:
        cursor: The position in the log of the next transition.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._examples: OrderedDict[int, _Example] = OrderedDict()
        self.cursor = 0

    def __len__(self) -> int:
        return len(self._examples)

    @property
    def cursors(self) -> list[int]:
        """The positions in the log of the grasps that it holds, oldest first."""
        return list(self._examples)

    def add(self, transition: Transition) -> bool:
        """Add the transition at `cursor` if it is a grasp, advance the cursor, and return whether it was one."""
        intent, result = transition.intent, transition.result
        if is_grasp := intent.action.primitive == Primitive.GRASP:
            inputs = GraspDescriber(intent.before.heightmap, self._settings).inputs(self._executed_grasp(intent))
            self._examples[self.cursor] = _Example(inputs, result.score.succeeded, result.discarded)
            if len(self._examples) > self._settings.learner.replay_capacity:
                self._examples.popitem(last=False)
        self.cursor += 1
        return is_grasp

    def amend(self, cursor: int, result: Result) -> None:
        """Apply a corrected result to the grasp at that position of the log, if the buffer holds it."""
        if example := self._examples.get(cursor):
            self._examples[cursor] = _Example(example.inputs, result.score.succeeded, result.discarded)

    def sample(self, count: int, rng: np.random.Generator) -> tuple[GraspInputs, Array] | None:
        """Return the inputs and the labels of up to `count` distinct grasps, or None if there are none."""
        usable = [each for each in self._examples.values() if not each.discarded]
        if not (batch := [usable[index] for index in rng.permutation(len(usable))[:count]]):
            return None
        inputs = GraspInputs(*map(np.concatenate, zip(*(each.inputs for each in batch), strict=True)))
        return inputs, np.array([each.succeeded for each in batch], np.float32)

    def _executed_grasp(self, intent: Intent) -> Array:
        """Return the grasp as a batch of one. An action with no opening or depth gets those of the executor's rule."""
        action, settings = intent.action, self._settings
        tip_z_m = action.z_m - (action.depth_m or settings.primitives.grasp_depth_m)
        opening_m = action.opening_m or GripperShape.of(settings.gripper).open_gap_m
        grasp = np.array([[action.x_m, action.y_m, action.yaw_rad, opening_m, tip_z_m]], np.float32)
        if not action.depth_m:
            lowest_z_m = FreeSpace(intent.before.heightmap, settings).lowest_tip_z_m(grasp)
            grasp[:, TIP_Z] = np.maximum(grasp[:, TIP_Z], lowest_z_m)
        return grasp
