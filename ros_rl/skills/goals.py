"""Goal-conditioned skills: reaching a point, and pushing the cube to a position."""

import math
from abc import abstractmethod
from typing import Any

import numpy as np
from gymnasium import spaces

from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.records import EpisodeData
from ros_rl.core.settings import Settings
from ros_rl.core.streaming import STEP_PERIOD_S, StreamStep
from ros_rl.foresight.height_frames import frame_workspace, gaussian_blob, half_extents_m, heightmap_to_frame
from ros_rl.learning.augmentation import transform_points
from ros_rl.learning.episode_recording import ACTION
from ros_rl.skills import tasks
from ros_rl.skills.context import HOVER_M, SPEED_M_S, SkillContext
from ros_rl.skills.mdp import SkillMdp, concat_features, feature_space, multiscale_offset

_PROGRESS_REWARD_PER_M = 10.0
_APPROACH_REWARD_PER_M = 2.0
_TOLERANCE_FRACTION = 0.6  # An episode aims within this fraction of the true tolerance, to allow for perception error.
_PUSH_DIRECTIONS = 8
_STROKES_M = (0.01, 0.03)
_PUSH_HEIGHT_M = 0.015  # Of the fingertips above the table.
_START_DISTANCE_M = 0.07  # From the cube's centre to where the fingers come down.
_START_MARGIN_M = 0.005  # The fingers come down at least this far inside the workspace.
_MIN_CUBE_MARGIN_M = 0.02  # The episode fails if the cube comes nearer than this to the workspace's edge.


class GoalMdp(SkillMdp):
    """An MDP whose observations follow Gymnasium-Robotics' convention, so that steps can be relabelled in hindsight.

    In observations, `achieved_goal` and `desired_goal` are in metres from the centre of the table's surface.

    Attributes:
        goal_size: The number of coordinates in a goal.
        tolerance_m: The distance from the goal within which the ground-truth check counts a success.
        info: All that the last step's reward depends on, apart from the goal: the achieved goal `before` the step,
            the `others` among the reward's terms, and whether the episode was `lost`.
    """

    max_steps = 50
    goal_size: int
    tolerance_m: float

    def __init__(self, settings: Settings, feature_count: int) -> None:
        super().__init__(settings)
        goal_space = feature_space(self.goal_size)
        self.observation_space = spaces.Dict(
            observation=feature_space(feature_count), achieved_goal=goal_space, desired_goal=goal_space
        )
        self._origin_m = np.array([*self.workspace.centre_m, self.workspace.z_min_m])[: self.goal_size]
        self.info: dict[str, Any] = {}

    def begin(self, context: SkillContext, goal_m: Array) -> None:
        """Start an episode with a goal in the base frame. Raise `RosRlError` unless it is in the workspace."""
        low_m, high_m = (np.array(self.workspace.bounds_m[side::2][: self.goal_size]) for side in (0, 1))
        if np.shape(goal_m) != (self.goal_size,) or not ((low_m <= goal_m) & (goal_m <= high_m)).all():
            raise RosRlError(
                f"'{self.skill_task}' needs a goal in the workspace, but was given {np.asarray(goal_m).tolist()}. Give "
                f"{', '.join('xyz'[: self.goal_size])} in metres, from {low_m.tolist()} to {high_m.tolist()}."
            )
        super().begin(context, goal_m)
        context.paths_m["goal"] = [goal_m[:2].round(3).tolist()]

    @abstractmethod
    def with_goal(self, observation: dict[str, Array], goal: Array) -> dict[str, Array]:
        """Return the observation with this desired goal, and with the features that depend on it recomputed."""

    def reward_terms(self, achieved: Array, goal: Array, info: dict[str, Any]) -> dict[str, float]:
        """Return the reward's terms, for any goal, of the step with this `info` that ended at `achieved`."""
        progress_m = math.dist(info["before"], goal) - math.dist(achieved, goal)
        return {
            "progress": _PROGRESS_REWARD_PER_M * progress_m,
            "arrival": float(self.is_at_goal(achieved, goal)),
            **info["others"],
        }

    def is_at_goal(self, achieved: Array, goal: Array) -> bool:
        """Return whether a position is near enough to the goal to end the episode."""
        return math.dist(achieved, goal) <= _TOLERANCE_FRACTION * self.tolerance_m

    def _finish_step(self, before_m: Array, after_m: Array, other_terms: dict[str, float]) -> dict[str, float]:
        self.info = {"before": before_m - self._origin_m, "others": other_terms, "lost": self.failed}
        self.achieved = self.is_at_goal(after_m, self.goal_m)
        return self.reward_terms(after_m - self._origin_m, self.goal_m - self._origin_m, self.info)


class ReachMdp(GoalMdp):
    """Moving the tool to a point. An action is the tool's (x, y, z) velocity, in units of `SPEED_M_S`."""

    skill_task = tasks.REACH
    goal_size = 3
    tolerance_m = tasks.REACH_TOLERANCE_M

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, 6)
        self.action_space = spaces.Box(-1, 1, (3,), np.float32)

    def observe(self) -> dict[str, Array]:
        """Return the tool's position, the goal, and the offset between them."""
        tool = concat_features(self.context.arm.tool[:3] - self._origin_m)
        return self.with_goal({"achieved_goal": tool}, concat_features(self.goal_m - self._origin_m))

    def with_goal(self, observation: dict[str, Array], goal: Array) -> dict[str, Array]:
        """Return the observation with this desired goal and the offset to it."""
        features = concat_features(multiscale_offset(goal - observation["achieved_goal"]))
        return observation | {"observation": features, "desired_goal": goal}

    def act(self, action: Array) -> dict[str, float]:
        """Move the tool for one control period, and return the reward's terms."""
        before = self.context.arm
        self.context.step(StreamStep(np.append(SPEED_M_S * np.clip(action, -1, 1), 0), before.closed))
        return self._finish_step(before.tool[:3], self.context.arm.tool[:3], {})

    @staticmethod
    def script(observation: dict[str, Array]) -> Array:
        """Return the scripted baseline's action, which heads straight for the goal."""
        velocity = (observation["desired_goal"] - observation["achieved_goal"]) / (SPEED_M_S * STEP_PERIOD_S)
        return np.asarray(velocity / max(math.hypot(*velocity), 1))


class PushMdp(GoalMdp):
    """Pushing the cube to a position. An action is one of eight directions, and a short or a long stroke.

    Directions and features are in the heading frame, whose x axis points from the tool to the cube, so that what is
    learned on one side of the cube holds on every side. The ten features are:

    - 0:2, the heading, as a unit vector in the base frame;
    - 2:4, the cube's offset from the table's centre;
    - 4, the distance from the tool to the cube;
    - 5:9, the offset from the cube to the goal, at two scales;
    - 9, that offset's length.
    """

    skill_task = tasks.PUSH
    goal_size = 2
    tolerance_m = tasks.PUSH_TOLERANCE_M

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, 10)
        self.action_space = spaces.MultiDiscrete([_PUSH_DIRECTIONS, len(_STROKES_M)])

    def begin(self, context: SkillContext, goal_m: Array) -> None:
        """Lower the closed fingers behind the cube, or in a trial on a random side of it."""
        super().begin(context, goal_m)
        self._cube_m = context.cube_m
        self.achieved = self.is_at_goal(self._cube_m, goal_m)
        if self.achieved:
            return
        dx_m, dy_m = self._cube_m - goal_m
        bearing_rad = context.rng.uniform(0, math.tau) if context.rng else math.atan2(dy_m, dx_m)
        start_m = self._cube_m + _START_DISTANCE_M * np.array([math.cos(bearing_rad), math.sin(bearing_rad)])
        bounds_m = self.workspace.bounds_m
        start_m = start_m.clip(np.add(bounds_m[0:4:2], _START_MARGIN_M), np.subtract(bounds_m[1:4:2], _START_MARGIN_M))
        if context.entered:
            context.move_to(context.arm.tool[:2], HOVER_M)
            context.move_to(start_m, HOVER_M)
        else:
            context.enter(start_m, HOVER_M)
        context.rest(closed=True)
        context.move_to(start_m, _PUSH_HEIGHT_M)
        self._locate_cube()

    def observe(self) -> dict[str, Array]:
        """Return the cube's position, the goal, and the ten features."""
        to_cube_m = self._cube_m - self.context.arm.tool[:2]
        distance_m = math.hypot(*to_cube_m)
        cube = concat_features(self._cube_m - self._origin_m)
        heading = to_cube_m / max(distance_m, 1e-6)
        features = concat_features(heading, _in_heading_frame(cube, heading) / 0.2, min(distance_m / 0.02, 6.0) - 2)
        goal = concat_features(self.goal_m - self._origin_m)
        return self.with_goal({"observation": features, "achieved_goal": cube}, goal)

    def with_goal(self, observation: dict[str, Array], goal: Array) -> dict[str, Array]:
        """Return the observation with this desired goal, and the last five features computed for it."""
        kept = observation["observation"][:5]
        features = concat_features(kept, _goal_features(goal - observation["achieved_goal"], kept[:2]))
        return observation | {"observation": features, "desired_goal": goal}

    def move_signals(self, signals: EpisodeData, matrices: Array) -> EpisodeData:
        """Return a batch of sequences as they would be on a rotated, mirrored or shifted table.

        Args:
            signals: Each is (batch, time, ...).
            matrices: (batch, 2, 3) affine maps of coordinates in which the workspace runs from -1 to 1. A mirror image
                swaps the actions to the left with those to the right.
        """
        half_m = half_extents_m(self.workspace).astype(np.float32)
        features = signals["seen/observation"]
        cube, goal = (
            half_m * transform_points(signals[f"seen/{name}_goal"] / half_m, matrices)
            for name in ("achieved", "desired")
        )
        heading = half_m * transform_points(
            features[..., :2] / half_m, matrices * [1, 1, 0]
        )  # A direction is not shifted.
        heading /= np.maximum(np.linalg.norm(heading, axis=-1, keepdims=True), 1e-6)
        distance = features[..., 4:5]
        parts = heading, _in_heading_frame(cube, heading) / 0.2, distance, _goal_features(goal - cube, heading)
        actions = signals[ACTION].copy()
        actions[..., 0] = actions[..., 0] * np.sign(np.linalg.det(matrices[:, :, :2]))[:, None] % _PUSH_DIRECTIONS
        observation = {"observation": np.concatenate(parts, -1), "achieved_goal": cube, "desired_goal": goal}
        return signals | {f"seen/{name}": part for name, part in observation.items()} | {ACTION: actions}

    def act(self, action: Array) -> dict[str, float]:
        """Make one stroke, locate the cube again, and return the reward's terms."""
        context, cube_m, tool_m = self.context, self._cube_m, self.context.arm.tool[:2]
        angle_rad = math.atan2(*(cube_m - tool_m)[::-1]) + action[0] * math.tau / _PUSH_DIRECTIONS
        stroke_m = _STROKES_M[action[1]] * np.array([math.cos(angle_rad), math.sin(angle_rad)])
        context.move_to(tool_m + stroke_m, _PUSH_HEIGHT_M)
        self._locate_cube()
        self.failed = self.workspace.margin_m(*self._cube_m) < _MIN_CUBE_MARGIN_M
        approach_m = math.dist(tool_m, cube_m) - math.dist(context.arm.tool[:2], self._cube_m)
        other_terms = {"approach": _APPROACH_REWARD_PER_M * approach_m, "edge": -float(self.failed)}
        return self._finish_step(cube_m, self._cube_m, other_terms)

    @staticmethod
    def script(observation: dict[str, Array]) -> Array:
        """Return the scripted baseline's action, which circles the cube until it is behind it, and then pushes."""
        features = observation["observation"]
        distance_m = 0.02 * (features[4] + 2)
        goal_ahead_m, goal_left_m = features[5:7] / 10
        misalignment_rad = abs(math.atan2(goal_left_m, goal_ahead_m))
        if misalignment_rad < 0.45:
            return np.array([0, int(math.hypot(goal_ahead_m, goal_left_m) + distance_m > 0.07)])
        if distance_m < 0.04 and misalignment_rad > 0.8:
            direction = 3  # Spiral outwards.
        elif distance_m > 0.06:
            direction = 1  # Spiral inwards.
        else:
            direction = 2  # Keep the distance.
        side = 1 if goal_left_m < 0 else -1
        return np.array([side * direction % _PUSH_DIRECTIONS, int(misalignment_rad > 0.8)])

    def _locate_cube(self) -> None:
        self.context.rest()
        self._cube_m = self.context.cube_m
        self.context.paths_m.setdefault("cube", []).append(self._cube_m.round(3).tolist())


class PushOnHeightmapMdp(PushMdp):
    """Pushing with an image `table` in the observation too: (2, rows, columns), the heights and a blob at the goal."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        assert isinstance(self.observation_space, spaces.Dict)
        self._image_shape = frame_workspace(self.workspace).shape
        image_space = spaces.Box(-1, 10, (2, *self._image_shape))
        self.observation_space = spaces.Dict({**self.observation_space.spaces, "table": image_space})

    def with_goal(self, observation: dict[str, Array], goal: Array) -> dict[str, Array]:
        """Return the observation with this goal drawn in. An observation with no image gets the current heights."""
        if "table" in observation:
            heights = observation["table"][0]
        else:
            heights = np.nan_to_num(heightmap_to_frame(self.context.latest_heightmap))[0]
        table = np.array([heights, gaussian_blob(goal / half_extents_m(self.workspace), self._image_shape)])
        return super().with_goal(observation, goal) | {"table": table}


def _goal_features(to_goal_m: Array, heading: Array) -> Array:
    local_m = _in_heading_frame(to_goal_m, heading)
    length = np.minimum(np.linalg.norm(local_m, axis=-1, keepdims=True) / 0.03, 3.0)
    return np.concatenate([2 * multiscale_offset(local_m), length], -1)


def _in_heading_frame(offset: Array, heading: Array) -> Array:
    """Return the offset's components along the heading and to its left."""
    left = offset[..., 1] * heading[..., 0] - offset[..., 0] * heading[..., 1]
    return np.stack([(offset * heading).sum(-1), left], -1)
