"""Collecting training data for the frame predictor in the simulator, as the camera sees it."""

import math
from collections.abc import Iterator

import numpy as np

from ros_rl.affordance.loading import load_policy
from ros_rl.core.actions import Action, Observation, Primitive
from ros_rl.core.heightmap import MIN_OBJECT_HEIGHT_M, Heightmap
from ros_rl.core.records import EpisodeData, Intent, SceneRequest
from ros_rl.core.settings import Settings
from ros_rl.foresight.dynamics.primitives import FRAME, encode_episode
from ros_rl.foresight.height_frames import FRAME_S, heightmap_to_frame
from ros_rl.learning.seeds import scene_seed
from ros_rl.sim.devices import simulated_cell
from ros_rl.sim.world import World
from ros_rl.tasks import make_task
from ros_rl.training.step import execute_step

_CLIP_FRAMES = 25
_MAX_BALLS = 3
_BALL_SCENE = "intercept"  # The simulator's scene of rolling balls.
_ACTIONS_PER_EPISODE = 12
_PUSH_PROBABILITY = 0.7
_PUSH_START_RANGE_M = (0.045, 0.085)  # How far behind its target a random push starts.
_PUSH_START_NOISE_M = 0.012
_PUSH_ATTEMPTS = 20


def ball_clips(settings: Settings, episodes: range) -> Iterator[EpisodeData]:
    """Yield a clip of height frames for each episode number: one to three moving balls, with the arm parked."""
    world = World(settings)
    cell = simulated_cell(world)
    for episode in episodes:
        seed = scene_seed(settings.run.mode, settings.run.seed, episode)
        cell.scene.reset(SceneRequest(_BALL_SCENE, 1 + episode % _MAX_BALLS, seed))
        frames = []
        for _ in range(_CLIP_FRAMES):
            frames.append(heightmap_to_frame(cell.observe_coarse(settings.workspace.z_max_m, True)))
            world.advance(FRAME_S)
        yield {FRAME: np.array(frames)}


class RandomActionPolicy:
    """Explores the task's scenes in its own simulator, by random pushes at objects and by the task's policy."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.world = World(settings)
        self._task = make_task(settings)
        self.cell = simulated_cell(self.world)
        self._policy = load_policy(settings)

    def begin(self, episode: int) -> Observation:
        """Lay out the scene of this episode number, seed `rng`, and return the first observation."""
        seed = scene_seed(self._settings.run.mode, self._settings.run.seed, episode)
        self.cell.reset(self._task.request(seed, episode))
        self.rng = np.random.default_rng([seed, 10])
        heightmap = self.cell.observe()
        self._task.begin(heightmap)
        return Observation(heightmap)

    def choose(self, observation: Observation, push_probability: float = _PUSH_PROBABILITY) -> Action | None:
        """Return a random push with this probability if the gripper is empty, and otherwise the policy's action."""
        if observation.holding or self.rng.random() >= push_probability:
            return self._policy.choose(observation)
        return self._random_push(observation.heightmap)

    def act(self, observation: Observation, action: Action) -> Observation | None:
        """Execute an action, and return the next observation, or None if it was refused before anything moved."""
        start_s = self.world.time_s
        result = execute_step(self.cell, self._task, Intent(0, 0, observation, action))
        return result.after if self.world.time_s > start_s else None

    def collect_episode(self, episode: int) -> EpisodeData:
        """Run the episode with this number, and return its frames and actions, or nothing if no action was executed."""
        observation = self.begin(episode)
        heightmaps = [observation.heightmap]
        actions: list[Action] = []
        for _ in range(_ACTIONS_PER_EPISODE):
            if (action := self.choose(observation)) and (after := self.act(observation, action)):
                observation = after
                heightmaps.append(after.heightmap)
                actions.append(action)
        return encode_episode(heightmaps, actions, self._settings.primitives.push_length_m) if actions else {}

    def _random_push(self, heightmap: Heightmap) -> Action | None:
        workspace = heightmap.workspace
        if not len(occupied_m := workspace.centres_m()[heightmap.surface_m > MIN_OBJECT_HEIGHT_M]):
            return None
        for _ in range(_PUSH_ATTEMPTS):
            yaw_rad = self.rng.uniform(0, math.tau)
            target_m = self.rng.choice(occupied_m)
            direction = np.array([math.cos(yaw_rad), math.sin(yaw_rad)])
            behind_m = self.rng.uniform(*_PUSH_START_RANGE_M)
            start_m = target_m - behind_m * direction + self.rng.normal(0, _PUSH_START_NOISE_M, 2)
            end_m = start_m + self._settings.primitives.push_length_m * direction
            start_is_free = np.linalg.norm(occupied_m - start_m, axis=1).min() > 0.02
            if start_is_free and workspace.margin_m(*start_m) > 0.01 and workspace.margin_m(*end_m) > 0.05:
                x_m, y_m = start_m.tolist()
                return Action(Primitive.PUSH, x_m, y_m, heightmap.surface_z_m(x_m, y_m), yaw_rad)
        return None


def primitive_episodes(settings: Settings, episodes: range) -> Iterator[EpisodeData]:
    """Yield an episode of pushes, grasps and places for each episode number in which any action was executed."""
    return filter(None, map(RandomActionPolicy(settings).collect_episode, episodes))
