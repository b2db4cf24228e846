"""What the table does in the simulator, as the camera sees it: for a predictor to learn from."""

import math
from collections.abc import Iterator

import numpy as np

from ros_rl.affordance.loading import load_policy
from ros_rl.core.actions import Action, Observation, Primitive
from ros_rl.core.heightmap import OCCUPIED_M, Heightmap
from ros_rl.core.records import EpisodeData, Intent, SceneRequest
from ros_rl.core.settings import Settings
from ros_rl.foresight.dynamics.primitives import FRAME, track_of
from ros_rl.foresight.height_frames import FRAME_S, frame_of
from ros_rl.sim.devices import simulated_cell
from ros_rl.sim.world import World
from ros_rl.tasks import make_task
from ros_rl.training.loop import scene_seed
from ros_rl.training.step import execute_step

_CLIP_FRAMES, _MAX_BALLS, _ACTIONS, _PUSHING = 25, 3, 12, 0.7
_BALL_SCENE = "intercept"  # The simulator's scene of rolling balls.
_BEHIND_M, _BESIDE_M = (0.045, 0.085), 0.012


def ball_clips(settings: Settings, episodes: range) -> Iterator[EpisodeData]:
    """One to three balls on the rink, with the arm parked."""
    cell = simulated_cell(world := World(settings))
    for episode in episodes:
        seed, frames = scene_seed(settings.run.mode, settings.run.seed, episode), []
        cell.scene.reset(SceneRequest(_BALL_SCENE, 1 + episode % _MAX_BALLS, seed))
        for _ in range(_CLIP_FRAMES):
            frames.append(frame_of(cell.observe_coarse(settings.workspace.z_max_m, True)))
            world.advance(FRAME_S)
        yield {FRAME: np.array(frames)}


class RandomActionPolicy:
    """In the task's scenes, it mostly pushes at random towards some object, and otherwise does as the policy says."""

    def __init__(self, settings: Settings) -> None:
        self.world, self._settings, self._task = World(settings), settings, make_task(settings)
        self.cell, self._policy = simulated_cell(self.world), load_policy(settings)

    def begin(self, episode: int) -> Observation:
        seed = scene_seed(self._settings.run.mode, self._settings.run.seed, episode)
        self.cell.reset(self._task.request(seed, episode))
        self.rng = np.random.default_rng([seed, 10])
        self._task.begin(heightmap := self.cell.observe())
        return Observation(heightmap)

    def choose(self, observation: Observation, pushing: float = _PUSHING) -> Action | None:
        if observation.holding or self.rng.random() >= pushing:
            return self._policy.choose(observation)
        return self._push(observation.heightmap)

    def act(self, observation: Observation, action: Action) -> Observation | None:
        """None if it was refused before anything moved."""
        began_s = self.world.time_s
        result = execute_step(self.cell, self._task, Intent(0, 0, observation, action))
        return result.after if self.world.time_s > began_s else None

    def track(self, episode: int) -> EpisodeData:
        """Empty if it could do nothing."""
        tables, actions = [(observation := self.begin(episode)).heightmap], list[Action]()
        for _ in range(_ACTIONS):
            if (action := self.choose(observation)) and (after := self.act(observation, action)):
                observation, tables, actions = after, [*tables, after.heightmap], [*actions, action]
        return track_of(tables, actions, self._settings.primitives.push_length_m) if actions else {}

    def _push(self, table: Heightmap) -> Action | None:
        if not len(occupied_m := table.workspace.centres_m()[table.surface_m > OCCUPIED_M]):
            return None
        for _ in range(20):
            yaw_rad, target_m = self.rng.uniform(0, math.tau), self.rng.choice(occupied_m)
            way = np.array([math.cos(yaw_rad), math.sin(yaw_rad)])
            start_m = target_m - self.rng.uniform(*_BEHIND_M) * way + self.rng.normal(0, _BESIDE_M, 2)
            end_m = start_m + self._settings.primitives.push_length_m * way
            free = np.linalg.norm(occupied_m - start_m, axis=1).min() > 0.02
            if free and table.workspace.margin_m(*start_m) > 0.01 and table.workspace.margin_m(*end_m) > 0.05:
                x_m, y_m = start_m.tolist()
                return Action(Primitive.PUSH, x_m, y_m, table.surface_z_m(x_m, y_m), yaw_rad)
        return None


def primitive_chains(settings: Settings, episodes: range) -> Iterator[EpisodeData]:
    return filter(None, map(RandomActionPolicy(settings).track, episodes))
