"""The push, grasp and place tasks as Gymnasium environments."""

import math
from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from ros_rl.affordance.grid import ROTATIONS, pooled
from ros_rl.core.actions import Action, Observation, Outcome, Primitive
from ros_rl.core.errors import DisturbedError
from ros_rl.core.records import Intent
from ros_rl.core.settings import Settings
from ros_rl.envs.actions import check_action
from ros_rl.learning.seeds import split_seed
from ros_rl.sim.devices import simulated_cell
from ros_rl.sim.world import World
from ros_rl.tasks import make_task
from ros_rl.training.step import execute_step

_ACTION_STRIDE_PX = 2  # Observation pixels between neighbouring action positions.


class TaskEnv(gymnasium.Env[dict[str, Any], Any]):
    """One task in the simulated workcell. An episode is a trial, and a step is one primitive.

    An observation holds the pooled heightmap (`height`, `color`) and whether the gripper is `holding` something.
    An action is (primitive, rotation, row, column). A primitive that is impossible now, such as a place with an empty
    gripper, uses up a step and moves nothing.
    """

    def __init__(self, task: str, settings: Mapping[str, object] | None = None) -> None:
        self._settings = Settings().updated({**(settings or {}), "task.name": task})
        self._cell = simulated_cell(World(self._settings))
        self._task = make_task(self._settings)
        workspace = self._settings.workspace
        shape = pooled(np.zeros(workspace.shape, np.float32)).shape
        self._action_grid_shape = [side // _ACTION_STRIDE_PX for side in shape]
        self.observation_space = spaces.Dict(
            height=spaces.Box(0, 1, shape, np.float32),  # A fraction of the workspace's height.
            color=spaces.Box(0, 255, (*shape, 3), np.uint8),
            holding=spaces.Discrete(2),
        )
        self.action_space = spaces.MultiDiscrete([len(Primitive), ROTATIONS, *self._action_grid_shape])

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """Set up a new scene, from the training or the evaluation seeds according to `run.mode`."""
        super().reset(seed=seed)
        scene, trial = self.np_random.integers(2**61, size=2).tolist()
        request = self._task.request(split_seed(scene, training=self._settings.run.mode == "train"), trial)
        self._actions_left = self._task.action_limit(self._cell.reset(request))
        self._heightmap = self._cell.observe()
        self._holding = False
        self._task.begin(self._heightmap)
        return self._observation(), {}

    def step(self, action: Any) -> tuple[dict[str, Any], float, bool, bool, dict[str, Any]]:
        """Execute one primitive. The last `info` of an episode holds `is_success`, by the simulator's ground truth."""
        check_action(action, self.action_space)
        primitive, rotation, row, column = map(int, action)
        before = self._heightmap
        x0, x1, y0, y1, _, _ = before.workspace.bounds_m
        x_m = x0 + (x1 - x0) * (column + 0.5) / self._action_grid_shape[1]
        y_m = y0 + (y1 - y0) * (row + 0.5) / self._action_grid_shape[0]
        chosen = Action(Primitive(primitive), x_m, y_m, before.surface_z_m(x_m, y_m), rotation * math.tau / ROTATIONS)
        self._actions_left -= 1
        if chosen.primitive in self._task.primitives(self._holding):
            try:
                result = execute_step(self._cell, self._task, Intent(0, 0, Observation(before, self._holding), chosen))
            except DisturbedError:
                return self._observation(), 0.0, False, True, {"is_success": False}
            self._heightmap = result.after.heightmap
            self._holding = result.after.holding
            score = result.score
        else:
            score = self._task.score(before, chosen, Outcome(holding=self._holding, refusal="impossible"), before)
        truncated = self._actions_left <= 0 and not score.finished
        verdict = self._cell.ground_truth() if score.finished or truncated else None
        info = {"is_success": verdict.completed} if verdict else {}
        return self._observation(), float(score.reward), bool(score.finished), truncated, info

    def _observation(self) -> dict[str, Any]:
        workspace = self._heightmap.workspace
        height = (pooled(self._heightmap.surface_m) / (workspace.z_max_m - workspace.z_min_m)).clip(0, 1)
        return {"height": height, "color": pooled(self._heightmap.color), "holding": int(self._holding)}
