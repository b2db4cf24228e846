"""From values to an action, inside the contact masks."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ros_rl.affordance.baselines import heuristic_values
from ros_rl.affordance.feasibility import discount_blocked
from ros_rl.affordance.grid import HISTORY, Grid, Index, action_at
from ros_rl.affordance.networks import ValueNetwork, restored
from ros_rl.affordance.sampling import discount_tried, draw, edge_distance_weight, relative_log_scores, smooth_q_values
from ros_rl.affordance.schedule import annealed
from ros_rl.core.actions import Action, Observation, Primitive
from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.settings import Settings
from ros_rl.store.checkpoint import Checkpoint
from ros_rl.tasks import make_task
from ros_rl.tasks.change import scene_changed

QFunction = Callable[[Grid, Array], Array]  # the values on a grid, at least where a mask for each primitive wants them

_WANDER_START, _WANDER_END = 0.2, 0.02  # how often Boltzmann exploration takes the primitive that is valued less
_PUSH_CHANCE_BUILDING, _PUSH_CHANCE_CLEARING = 0.2, 0.5  # when epsilon exploration picks the primitive
_MAX_RETRIES = 5  # more failures than this widen the draw no further
_REMEMBERED = 10  # failed actions
_UNIFORM = 1e9  # a temperature


@dataclass(frozen=True, eq=False)
class Decision:
    action: Action | None
    grid: Grid
    q_function: QFunction


def q_function_of(network: ValueNetwork) -> QFunction:
    return lambda grid, wanted: network.values(network.encode(grid), wanted)


class AffordancePolicy:
    def __init__(self, settings: Settings, q_function: QFunction) -> None:
        self._settings, self._task, self._q_function = settings, make_task(settings), q_function
        self._rng = np.random.default_rng([settings.run.seed, 1])
        self._network: ValueNetwork | None = None
        self._total_actions = 0
        self._seen: dict[int, Heightmap] = {}  # by step, so that a request that is sent twice counts once
        self._chosen: dict[int, tuple[Index, Heightmap]] = {}  # likewise, for the present run of failures

    @classmethod
    def from_checkpoint(cls, settings: Settings, checkpoint: Checkpoint) -> "AffordancePolicy":
        policy = cls(settings, heuristic_values)
        policy.load(checkpoint)
        return policy

    def load(self, checkpoint: Checkpoint) -> None:
        """Takes new weights. If they are refused, the old ones stay."""
        checkpoint.check_fits(self._settings.task.name, self._settings.workspace.resolution_m)
        self._network = restored(checkpoint, self._settings, self._network)
        self._q_function = q_function_of(self._network)
        self._total_actions = checkpoint.total_actions

    @property
    def network_name(self) -> str:
        """Empty unless it has a checkpoint's weights."""
        return self._network.design.name if self._network else ""

    def reseed(self, sequence: int) -> None:
        """Makes its next draws depend on the run's seed and this number alone."""
        self._rng = np.random.default_rng([self._settings.run.seed, 1, sequence])

    def choose(self, observation: Observation, explore: bool = False) -> Action | None:
        return self.decide(observation, explore).action

    def decide(
        self,
        observation: Observation,
        explore: bool = False,
        within: Array | None = None,
    ) -> Decision:
        """`within` (primitives, rows, columns) narrows the masks. Where it is under 1, it also weighs the values."""
        learner, grid = self._settings.learner, self._grid(observation)
        step, failures = observation.step, observation.failures
        q_function = heuristic_values if 0 < learner.rescue_after <= failures else self._q_function
        allowed = grid.allowed(observation.holding)
        allowed = allowed if within is None else allowed & (within > 0)
        values = q_function(grid, allowed)
        if not explore:  # in training the network learns what it can of this from the refusals
            values = discount_blocked(values, grid, observation.holding, self._settings)
        self._chosen = {at: each for at, each in self._chosen.items() if step - min(failures, _REMEMBERED) <= at < step}
        if failures > 1 and not explore:
            in_vain = [index for index, before in self._chosen.values() if not scene_changed(before, grid.heightmap)]
            values = discount_tried(values, in_vain, grid.pixel_m)
        temperature, pick = self._exploration() if explore else (0.0, None)
        sigma_cells = learner.tolerance_m / grid.pixel_m
        # Each primitive puts one candidate forward: pushes have far more cells, and would swamp a joint draw.
        candidates = []
        for primitive in self._task.primitives(observation.holding):
            mask, warmth = allowed[primitive], 0.0
            scores = smooth_q_values(values[primitive], mask, sigma_cells)
            if sigma_cells and self._task.places and primitive != Primitive.PUSH:
                scores = scores * edge_distance_weight(grid.height_m, grid.pixel_m)[mask]
            if within is not None:
                scores = scores * within[primitive][mask]
            if failures and learner.retry_temperature:  # the same table would give the same choice again
                scores, warmth = relative_log_scores(scores, learner.retry_temperature * min(failures, _MAX_RETRIES))
            if cell := draw(scores, mask, temperature + warmth, self._rng):
                candidates.append(Index(primitive, *cell))
        if not candidates:
            return Decision(None, grid, q_function)
        candidates.sort(key=lambda index: (values[index], self._rng.random()))
        index = pick(candidates) if pick else candidates[-1]
        self._chosen[step] = index, grid.heightmap
        return Decision(action_at(index, grid.heightmap, float(values[index])), grid, q_function)

    def in_hindsight(self, observation: Observation, action: Action) -> Decision:
        """As if it had chosen that action."""
        return Decision(action, self._grid(observation), self._q_function)

    def _grid(self, observation: Observation) -> Grid:
        heightmap, step = observation.heightmap, observation.step
        if heightmap.workspace.resolution_m != self._settings.workspace.resolution_m:
            raise RosRlError(
                f"The heightmap has a resolution of {heightmap.workspace.resolution_m:g} m, but the policy expects "
                f"{self._settings.workspace.resolution_m:g} m. Give all nodes the same settings."
            )
        recent = [at for at in range(step - 1, step - 1 - HISTORY, -1) if at in self._seen]
        earlier = {at: self._seen[at] for at in recent if self._seen[at].workspace == heightmap.workspace}
        self._seen = earlier | {step: heightmap}
        return Grid(heightmap, self._task, observation.reading or self._task.read(heightmap), tuple(earlier.values()))

    def _exploration(self) -> tuple[float, Callable[[list[Index]], Index] | None]:
        """The temperature for each primitive's cell; and how to pick among them, worst first, if not the best."""
        learner, actions, rng = self._settings.learner, self._total_actions, self._rng
        if learner.exploration == "boltzmann":
            wander = rng.random() < annealed(_WANDER_START, _WANDER_END, actions, learner)
            temperature = annealed(learner.temperature_start, learner.temperature_end, actions, learner)
            return temperature, (lambda candidates: candidates[0]) if wander else None
        if rng.random() >= annealed(learner.epsilon_start, learner.epsilon_end, actions, learner):
            return 0.0, None
        push = rng.random() < (_PUSH_CHANCE_BUILDING if self._task.places else _PUSH_CHANCE_CLEARING)
        temperature = _UNIFORM if rng.random() < 0.5 else 0.0
        return temperature, lambda candidates: max(candidates, key=lambda at: (at.primitive == Primitive.PUSH) == push)
