"""MDPs for the cube-into-bowl task with a sparse reward: a master policy over skills, and flat baselines."""

import itertools
import math
from typing import Protocol

import numpy as np
from gymnasium import spaces

from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.settings import Settings
from ros_rl.core.streaming import StreamStep
from ros_rl.learning.agent import Actor
from ros_rl.skills import tasks
from ros_rl.skills.context import HOVER_M, SPEED_M_S, SkillContext
from ros_rl.skills.mdp import SkillMdp, concat_features, feature_space, multiscale_offset
from ros_rl.skills.predicates import is_cube_in_bowl
from ros_rl.skills.scripts import SCRIPTS, Controller, run_controller, time_scales

_SUCCESS_REWARD = 10.0
_ARM_FEATURES = 4
_FEATURES_PER_OBJECT = 5


class SkillSet(Protocol):
    """The low-level skills among which a master policy chooses."""

    names: list[str]

    def controller(self, name: str) -> Controller:
        """Return a controller with no history for one call of the skill, so that a skill can be retried at once."""

    def keypoints(self, context: SkillContext) -> Array:
        """Return the image keypoints that each skill attends to, as one feature vector."""

    @property
    def keypoint_size(self) -> int:
        """The length of the vector that `keypoints` returns."""


class ScriptedSkillSet:
    """The hand-written skills of `scripts` as a `SkillSet`."""

    def __init__(self) -> None:
        self.names = list(SCRIPTS)

    def controller(self, name: str) -> Controller:
        """Return the script of this name."""
        return SCRIPTS[name]

    def keypoints(self, context: SkillContext) -> Array:
        """Raise `RosRlError`, because scripts have no keypoints."""
        return np.zeros(self.keypoint_size)

    @property
    def keypoint_size(self) -> int:
        """Raise `RosRlError`, because scripts have no keypoints."""
        raise RosRlError(
            "Scripts have no keypoints. Set skills.cloned to a cloned file, or skills.master_sees to positions."
        )


class MasterMdp(SkillMdp):
    """The high-level MDP of a hierarchical policy. An action calls one skill, which runs to completion."""

    skill_task = tasks.BOWL

    def __init__(self, settings: Settings, skill_set: SkillSet) -> None:
        super().__init__(settings)
        skills = settings.skills
        self.skill_set = skill_set
        self._names = skill_set.names
        self._max_skill_steps = time_scales(self._names, skills.time_scales)
        self.max_steps = skills.calls
        scene_features = skill_set.keypoint_size if skills.master_sees == "keypoints" else 2 * _FEATURES_PER_OBJECT
        self.observation_space = feature_space(_ARM_FEATURES + scene_features + skills.memory * len(self._names))
        self.action_space = spaces.Discrete(len(self._names))

    def begin(self, context: SkillContext, goal_m: Array) -> None:
        """Start an episode with an empty history of calls."""
        super().begin(context, goal_m)
        self._recent_calls = np.zeros((self.settings.skills.memory, len(self._names)))
        self.achieved = is_cube_in_bowl(context)

    def observe(self) -> Array:
        """Return the arm's state, the objects or the keypoints, and the latest calls, one-hot and newest first."""
        context = self.context
        arm = _arm_features(context)
        if self.settings.skills.master_sees == "keypoints":
            scene = self.skill_set.keypoints(context)
        else:
            scene = _object_features(context, context.cube_m, context.bowl_m)
        return concat_features(arm, scene, self._recent_calls.ravel())

    def act(self, action: int) -> dict[str, float]:
        """Run the skill with this index, and return the reward's terms."""
        self._recent_calls = np.vstack([np.eye(len(self._names))[action], self._recent_calls])[:-1]
        name = self._names[action]
        self.context.start_call(name)
        run_controller(self.context, self.skill_set.controller(name), self._max_skill_steps[name])
        self.achieved = is_cube_in_bowl(self.context)
        return {"in the bowl": _SUCCESS_REWARD * self.achieved}

    def in_order(self) -> Actor:
        """Return a baseline that cycles through the skills in their order."""
        actions = itertools.cycle(range(len(self._names)))
        return lambda _: next(actions)


class PickMdp(SkillMdp):
    """Lifting the cube without skills.

    An action is the tool's (x, y, z) velocity in units of `SPEED_M_S`, and a fourth number that closes the fingers when
    it is positive.
    """

    skill_task = tasks.PICK
    max_steps = 100

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.observation_space = feature_space(_ARM_FEATURES + _FEATURES_PER_OBJECT)
        self.action_space = spaces.Box(-1, 1, (4,), np.float32)

    def observe(self) -> Array:
        """Return the arm's state and the offset to the cube."""
        return concat_features(_arm_features(self.context), _object_features(self.context, self.context.cube_m))

    def act(self, action: Array) -> dict[str, float]:
        """Execute one control step, and return the reward's terms."""
        self.context.step(StreamStep(np.append(SPEED_M_S * np.clip(action[:3], -1, 1), 0), bool(action[3] > 0)))
        self.achieved = self._is_done()
        return {"done": _SUCCESS_REWARD * self.achieved}

    def _is_done(self) -> bool:
        return self.context.arm.holding and self.context.height_m >= HOVER_M


class BowlMdp(PickMdp):
    """Putting the cube into the bowl without skills, by the actions of `PickMdp`."""

    skill_task = tasks.BOWL
    max_steps = 200

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.observation_space = feature_space(_ARM_FEATURES + 2 * _FEATURES_PER_OBJECT)

    def observe(self) -> Array:
        """Return the arm's state and the offsets to the cube and the bowl."""
        context = self.context
        return concat_features(_arm_features(context), _object_features(context, context.cube_m, context.bowl_m))

    def _is_done(self) -> bool:
        return is_cube_in_bowl(self.context)


def _arm_features(context: SkillContext) -> Array:
    """Return the height, the finger gap, and whether the gripper is closed and holding, each scaled to about ±1."""
    arm = context.arm
    height = 2 * context.height_m / HOVER_M - 1
    return concat_features(height, arm.gap_m / 0.04 - 1, 2 * arm.closed - 1, 2 * arm.holding - 1)


def _object_features(context: SkillContext, *positions_m: Array) -> Array:
    """Return the offset from the tool to each position at two scales, followed by the distances."""
    offsets_m = [position_m - context.arm.tool[:2] for position_m in positions_m]
    distances = [min(math.hypot(*offset_m) / 0.02, 3.0) - 1 for offset_m in offsets_m]
    return concat_features(*map(multiscale_offset, offsets_m), *distances)
