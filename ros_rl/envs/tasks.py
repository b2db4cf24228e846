"""The push, grasp and place tasks as Gymnasium environments."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from ros_rl.affordance.grid import ROTATION_STEP_RAD, ROTATIONS, Grid, pooled
from ros_rl.core.actions import Action, Observation, Outcome, Primitive
from ros_rl.core.arrays import Array
from ros_rl.core.errors import DisturbedError, MotionError
from ros_rl.core.records import SAFETY_STOP, Intent, Result, Trial, Verdict
from ros_rl.core.settings import Settings
from ros_rl.envs.actions import check_action
from ros_rl.learning.seeds import split_seed
from ros_rl.sim.devices import simulated_cell
from ros_rl.sim.video import overview_camera
from ros_rl.sim.world import World
from ros_rl.tasks import make_task
from ros_rl.training.evaluation import Evaluation, TrialMeasurements, summarize_evaluation
from ros_rl.training.measurement import TrialMeter
from ros_rl.training.memory_recorder import InMemoryRecorder
from ros_rl.training.step import execute_step


class TaskEnv(gymnasium.Env[dict[str, Any], Any]):
    """One task in the simulated workcell. An episode is a trial, and a step is one primitive.

    An observation holds the pooled heightmap (`height`, `color`) and whether the gripper is `holding` something.
    An action is (primitive, rotation, row, column). A primitive that is impossible now, such as a place with an empty
    gripper, uses up a step and moves nothing. Each `info` holds the `action_mask` (primitives, rows, columns).

    Args:
        task: As `task.name`.
        settings: By dotted name.
        coarse: Whether an action is on every second pixel, which keeps their number within DQN's limit. Otherwise the
            grid, the task's `marks` in the observation, and the end of a stalled trial are those of our own policy.
        render_mode: None or `rgb_array`.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 1}  # noqa: RUF012

    def __init__(
        self,
        task: str,
        settings: Mapping[str, object] | None = None,
        coarse: bool = False,
        render_mode: str | None = None,
    ) -> None:
        self.render_mode = render_mode
        self._settings = Settings().updated({**(settings or {}), "task.name": task})
        self._world = World(self._settings)
        self._cell = simulated_cell(self._world)
        self._task = make_task(self._settings)
        self._camera = overview_camera(self._settings.workspace)
        self._meter = TrialMeter(self._cell, self)
        self._log = InMemoryRecorder()
        self._measured: list[TrialMeasurements] = []
        self._coarse = coarse
        shape = pooled(np.zeros(self._settings.workspace.shape, np.float32)).shape
        self._action_shape = [side // (1 + coarse) for side in shape]
        layers: dict[str, spaces.Space[Any]] = {
            "height": spaces.Box(0, 1, shape, np.float32),  # A fraction of the workspace's height.
            "color": spaces.Box(0, 255, (*shape, 3), np.uint8),
            "holding": spaces.Discrete(2),
        }
        marks = {} if coarse else {"marks": spaces.Box(-1, 1, shape, np.float32)}
        self.observation_space = spaces.Dict(**layers, **marks)  # type: ignore[arg-type]
        self.action_space = spaces.MultiDiscrete([len(Primitive), ROTATIONS, *self._action_shape])

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """Set up a new scene, from the training or the evaluation seeds according to `run.mode`."""
        super().reset(seed=seed)
        scene, trial = self.np_random.integers(2**61, size=2).tolist()
        request = self._task.request(split_seed(scene, training=self._settings.run.mode == "train"), trial)
        self._meter.end_trial()
        self._log.steps = [step for step in self._log.steps if step.trial < len(self._log.trials)]
        self._action_limit = self._task.action_limit(self._cell.reset(request))
        self._actions = self._unchanged = 0
        self._grid, self._holding = Grid.of(self._cell.observe(), self._task), False
        self._task.begin(self._grid.heightmap)
        return self._observation(), self._info()

    def step(self, action: Any) -> tuple[dict[str, Any], float, bool, bool, dict[str, Any]]:
        """Execute one primitive. An episode's last `info` holds the ground truth's `is_success`, and `metrics`."""
        check_action(action, self.action_space)
        before = Observation(self._grid.heightmap, self._holding)
        self._chosen = self._decode(*map(int, action))
        self._meter.choose(before)
        intent = Intent(0, len(self._log.trials), before, self._chosen)
        try:
            result = self._execute(intent)
        except (DisturbedError, MotionError):
            return self._observation(), 0.0, False, True, self._info() | self._end_trial(SAFETY_STOP)
        self._log.record(intent)
        self._log.record(result)
        self._holding, score = result.after.holding, result.score
        earlier = (before.heightmap, *self._grid.earlier[:1])
        self._grid = Grid.of(result.after.heightmap, self._task, earlier, self._holding)
        self._actions, self._unchanged = self._actions + 1, 0 if score.changed else self._unchanged + 1
        stalled = not self._coarse and self._unchanged >= self._settings.task.stall_actions
        truncated = (stalled or self._actions >= self._action_limit) and not score.finished
        info = self._info() | {"failure_cause": self._log.steps[-1].failure_cause}
        if score.finished or truncated:
            info |= self._end_trial("finished" if score.finished else "stalled" if stalled else "limit")
        return self._observation(), float(score.reward), bool(score.finished), truncated, info

    def render(self) -> Any:
        """Return an RGB picture of the arm and the table, in the mode `rgb_array`."""
        return self._camera.render(self._world.model, self._world.data)[1].copy() if self.render_mode else None

    def evaluation(self) -> Evaluation:
        """Return the metrics of `ros-rl eval`, over the episodes that have ended so far."""
        steps = [step for step in self._log.steps if step.trial < len(self._log.trials)]
        return summarize_evaluation(self._settings.flat(), self._log.trials, steps, self._measured)

    def choose(self, observation: Observation, explore: bool = False) -> Action:
        """Return the step's action, for the meter, which measures a policy."""
        return self._chosen

    def _decode(self, primitive: int, rotation: int, row: int, column: int) -> Action:
        heightmap, pixel_m = self._grid.heightmap, self._grid.pixel_m * (1 + self._coarse)
        x_m = heightmap.workspace.x_min_m + (column + 0.5) * pixel_m
        y_m = heightmap.workspace.y_min_m + (row + 0.5) * pixel_m
        return Action(Primitive(primitive), x_m, y_m, heightmap.surface_z_m(x_m, y_m), rotation * ROTATION_STEP_RAD)

    def _execute(self, intent: Intent) -> Result:
        if intent.action.primitive in self._task.primitives(self._holding):
            return execute_step(self._cell, self._task, intent)
        heightmap = intent.before.heightmap
        outcome = Outcome(holding=self._holding, refusal="The primitive is impossible now.")
        return Result(0, outcome, intent.before, self._task.score(heightmap, intent.action, outcome, heightmap))

    def _end_trial(self, ending: str) -> dict[str, Any]:
        seen, truth = self._task.verdict(self._grid.heightmap), self._cell.ground_truth()
        if ending == SAFETY_STOP:
            seen, truth = Verdict(False), truth and Verdict(False, truth.lifted, truth.lost)
        trial = Trial(len(self._log.trials), self._actions, ending, seen, truth)
        self._log.record(trial)
        self._measured.append(self._meter.end_trial())
        steps = self._log.steps[len(self._log.steps) - self._actions :]
        metrics = summarize_evaluation(self._settings.flat(), [trial], steps, self._measured[-1:])
        return {"is_success": trial.verdict.completed, "metrics": asdict(metrics)}

    def _observation(self) -> dict[str, Any]:
        grid, workspace = self._grid, self._settings.workspace
        height = (grid.height_m / (workspace.z_max_m - workspace.z_min_m)).clip(0, 1)
        observation = {"height": height, "color": pooled(grid.heightmap.color), "holding": int(self._holding)}
        return observation if self._coarse else observation | {"marks": grid.marks}

    def _info(self) -> dict[str, Any]:
        mask: Array = self._grid.allowed(self._holding)
        rows, columns = self._action_shape
        return {"action_mask": mask[:, ::2, ::2][:, :rows, :columns] if self._coarse else mask}
