"""Goal-conditioned skills: reaching a point, and pushing the cube to a spot."""

import math
from abc import abstractmethod
from typing import Any

import numpy as np
from gymnasium import spaces

from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.records import EpisodeData
from ros_rl.core.settings import Settings
from ros_rl.core.streaming import PERIOD_S, StreamStep
from ros_rl.foresight.height_frames import blob, coarse_region, frame_of, half_sides_m
from ros_rl.learning.augmentation import moved
from ros_rl.learning.episode_recording import ACTION
from ros_rl.skills import tasks
from ros_rl.skills.context import HOVER_M, SPEED_M_S, SkillContext
from ros_rl.skills.mdp import SkillMdp, multiscale_offset, numbers, packed

_PROGRESS_PER_M, _APPROACH_PER_M = 10.0, 2.0
_AIM = 0.6  # of the judge's tolerance, since the camera errs
_DIRECTIONS, _STROKES_M = 8, (0.01, 0.03)
_PUSHING_M, _START_M, _EDGE_M = 0.015, 0.07, 0.005


class GoalMdp(SkillMdp):
    """Observations follow Gymnasium-Robotics' convention, so that steps can be relabelled in hindsight."""

    limit = 50
    size: int  # of a goal
    within_m: float

    def __init__(self, settings: Settings, features: int) -> None:
        super().__init__(settings)
        goal = numbers(self.size)
        self.observations = spaces.Dict(observation=numbers(features), achieved_goal=goal, desired_goal=goal)
        self._centre_m = np.array([*self.workspace.centre_m, self.workspace.z_min_m])[: self.size]
        self.info: dict[str, Any] = {}  # of the last step: all that its reward depends on, but for the goal

    def begin(self, context: SkillContext, goal_m: Array) -> None:
        low_m, high_m = (np.array(self.workspace.bounds_m[side::2][: self.size]) for side in (0, 1))
        if np.shape(goal_m) != (self.size,) or not ((low_m <= goal_m) & (goal_m <= high_m)).all():
            raise RosRlError(
                f"'{self.skill_task}' needs a goal in the workspace. Give {', '.join('xyz'[: self.size])} in metres."
            )
        super().begin(context, goal_m)
        context.paths_m["goal"] = [goal_m[:2].round(3).tolist()]

    @abstractmethod
    def with_goal(self, observation: dict[str, Array], goal: Array) -> dict[str, Array]: ...

    def terms(self, achieved: Array, goal: Array, info: dict[str, Any]) -> dict[str, float]:
        progress_m = math.dist(info["before"], goal) - math.dist(achieved, goal)
        return {
            "progress": _PROGRESS_PER_M * progress_m,
            "arrival": float(self.is_there(achieved, goal)),
            **info["others"],
        }

    def is_there(self, achieved: Array, goal: Array) -> bool:
        return math.dist(achieved, goal) <= _AIM * self.within_m

    def _scored(self, before_m: Array, after_m: Array, others: dict[str, float]) -> dict[str, float]:
        self.info = {"before": before_m - self._centre_m, "others": others, "lost": self.lost}
        self.achieved = self.is_there(after_m, self.goal_m)
        return self.terms(after_m - self._centre_m, self.goal_m - self._centre_m, self.info)


class Reach(GoalMdp):
    """An action is the tool's velocity."""

    skill_task, size, within_m = tasks.REACH, 3, tasks.REACHED_M

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, 6)
        self.actions = spaces.Box(-1, 1, (3,), np.float32)

    def observe(self) -> dict[str, Array]:
        tool = packed(self.context.arm.tool[:3] - self._centre_m)
        return self.with_goal({"achieved_goal": tool}, packed(self.goal_m - self._centre_m))

    def with_goal(self, observation: dict[str, Array], goal: Array) -> dict[str, Array]:
        features = packed(multiscale_offset(goal - observation["achieved_goal"]))
        return observation | {"observation": features, "desired_goal": goal}

    def act(self, action: Array) -> dict[str, float]:
        before = self.context.arm
        self.context.step(StreamStep(np.append(SPEED_M_S * np.clip(action, -1, 1), 0), before.closed))
        return self._scored(before.tool[:3], self.context.arm.tool[:3], {})

    @staticmethod
    def script(observation: dict[str, Array]) -> Array:
        way = (observation["desired_goal"] - observation["achieved_goal"]) / (SPEED_M_S * PERIOD_S)
        return np.asarray(way / max(math.hypot(*way), 1))


class Push(GoalMdp):
    """An action is one of eight directions, counted from that of the cube, and a short or a long stroke.

    What it sees is turned likewise, so that one lesson serves every side of the cube.
    """

    skill_task, size, within_m = tasks.PUSH, 2, tasks.PUSHED_M

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, 10)
        self.actions = spaces.MultiDiscrete([_DIRECTIONS, len(_STROKES_M)])

    def begin(self, context: SkillContext, goal_m: Array) -> None:
        """The closed fingers come down behind the cube; in a trial, on any side of it."""
        super().begin(context, goal_m)
        self._cube_m, workspace = context.cube_m, self.workspace
        self.achieved = self.is_there(self._cube_m, goal_m)
        if self.achieved:
            return
        east_m, north_m = self._cube_m - goal_m
        bearing = context.rng.uniform(0, math.tau) if context.rng else math.atan2(north_m, east_m)
        spot_m = self._cube_m + _START_M * np.array([math.cos(bearing), math.sin(bearing)])
        spot_m = spot_m.clip(
            np.add(workspace.bounds_m[0:4:2], _EDGE_M), np.subtract(workspace.bounds_m[1:4:2], _EDGE_M)
        )
        if context.entered:
            context.go(context.arm.tool[:2], HOVER_M)
            context.go(spot_m, HOVER_M)
        else:
            context.enter(spot_m, HOVER_M)
        context.rest(closed=True)
        context.go(spot_m, _PUSHING_M)
        self._look()

    def observe(self) -> dict[str, Array]:
        way_m = self._cube_m - self.context.arm.tool[:2]
        apart_m, cube = math.hypot(*way_m), packed(self._cube_m - self._centre_m)
        heading = way_m / max(apart_m, 1e-6)
        features = packed(heading, _turned(cube, heading) / 0.2, min(apart_m / 0.02, 6.0) - 2)
        return self.with_goal({"observation": features, "achieved_goal": cube}, packed(self.goal_m - self._centre_m))

    def with_goal(self, observation: dict[str, Array], goal: Array) -> dict[str, Array]:
        own = observation["observation"][:5]
        features = packed(own, _way_features(goal - observation["achieved_goal"], own[:2]))
        return observation | {"observation": features, "desired_goal": goal}

    def move_signals(self, signals: EpisodeData, matrices: Array) -> EpisodeData:
        """Chains as they would be on a table that was turned, mirrored or shifted. A mirror turns left into right."""
        half_m, features = half_sides_m(self.workspace).astype(np.float32), signals["seen/observation"]
        cube, goal = (
            half_m * moved(signals[f"seen/{name}_goal"] / half_m, matrices) for name in ("achieved", "desired")
        )
        heading = half_m * moved(features[..., :2] / half_m, matrices * [1, 1, 0])
        heading /= np.maximum(np.linalg.norm(heading, axis=-1, keepdims=True), 1e-6)
        parts = heading, _turned(cube, heading) / 0.2, features[..., 4:5], _way_features(goal - cube, heading)
        actions = signals[ACTION].copy()
        actions[..., 0] = actions[..., 0] * np.sign(np.linalg.det(matrices[:, :, :2]))[:, None] % _DIRECTIONS
        seen = {"observation": np.concatenate(parts, -1), "achieved_goal": cube, "desired_goal": goal}
        return signals | {f"seen/{name}": each for name, each in seen.items()} | {ACTION: actions}

    def act(self, action: Array) -> dict[str, float]:
        context, cube_m, tool_m = self.context, self._cube_m, self.context.arm.tool[:2]
        angle = math.atan2(*(cube_m - tool_m)[::-1]) + action[0] * math.tau / _DIRECTIONS
        context.go(tool_m + _STROKES_M[action[1]] * np.array([math.cos(angle), math.sin(angle)]), _PUSHING_M)
        self._look()
        self.lost = self.workspace.margin_m(*self._cube_m) < 0.02
        nearer_m = math.dist(tool_m, cube_m) - math.dist(context.arm.tool[:2], self._cube_m)
        return self._scored(cube_m, self._cube_m, {"approach": _APPROACH_PER_M * nearer_m, "edge": -float(self.lost)})

    @staticmethod
    def script(observation: dict[str, Array]) -> Array:
        """Gets behind the cube, and pushes."""
        features = observation["observation"]
        apart_m, (ahead_m, left_m) = 0.02 * (features[4] + 2), features[5:7] / 10
        off_rad, side = abs(math.atan2(left_m, ahead_m)), 1 if left_m < 0 else -1
        if off_rad < 0.45:
            return np.array([0, int(math.hypot(ahead_m, left_m) + apart_m > 0.07)])
        direction = 3 if apart_m < 0.04 and off_rad > 0.8 else 1 if apart_m > 0.06 else 2
        return np.array([side * direction % _DIRECTIONS, int(off_rad > 0.8)])

    def _look(self) -> None:
        self.context.rest()
        self._cube_m = self.context.cube_m
        self.context.paths_m.setdefault("cube", []).append(self._cube_m.round(3).tolist())


class PushOnHeightmap(Push):
    """It is also shown the table: coarse heights, and the goal drawn in a second channel."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        assert isinstance(self.observations, spaces.Dict)
        self._shape = coarse_region(self.workspace).shape
        self.observations = spaces.Dict({**self.observations.spaces, "table": spaces.Box(-1, 10, (2, *self._shape))})

    def with_goal(self, observation: dict[str, Array], goal: Array) -> dict[str, Array]:
        heights = observation["table"][0] if "table" in observation else np.nan_to_num(frame_of(self.context.glance))[0]
        table = np.array([heights, blob(goal / half_sides_m(self.workspace), self._shape)])
        return super().with_goal(observation, goal) | {"table": table}


def _way_features(way_m: Array, heading: Array) -> Array:
    turned_m = _turned(way_m, heading)
    length = np.minimum(np.linalg.norm(turned_m, axis=-1, keepdims=True) / 0.03, 3.0)
    return np.concatenate([2 * multiscale_offset(turned_m), length], -1)


def _turned(offset: Array, heading: Array) -> Array:
    """Along the heading, and to its left."""
    left = offset[..., 1] * heading[..., 0] - offset[..., 0] * heading[..., 1]
    return np.stack([(offset * heading).sum(-1), left], -1)
