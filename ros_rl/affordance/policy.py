"""The policy that turns pixel-wise Q-values into an action, by way of the priors and the exploration rule."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ros_rl.affordance import priors
from ros_rl.affordance.baselines import heuristic_values
from ros_rl.affordance.grid import HISTORY, ActionIndex, Grid, action_at
from ros_rl.affordance.networks import ValueNetwork, restore_network
from ros_rl.affordance.sampling import annealed, sample_action
from ros_rl.core.actions import Action, Observation, Primitive
from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.grasps import Grasp
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.settings import Settings
from ros_rl.store.checkpoint import Checkpoint
from ros_rl.tasks import make_task
from ros_rl.tasks.change import scene_changed

# Maps a grid and masks (primitives, rows, columns) to Q-values (primitives, rotations, rows, columns). The values
# need to be right only inside the masks.
QFunction = Callable[[Grid, Array], Array]

# How often Boltzmann exploration takes the primitive with the lowest value, at first and once annealed.
_WORST_PRIMITIVE_CHANCE_START = 0.2
_WORST_PRIMITIVE_CHANCE_END = 0.02
# How often epsilon exploration pushes.
_PUSH_CHANCE_BUILDING = 0.2
_PUSH_CHANCE_CLEARING = 0.5
_MAX_REMEMBERED_FAILURES = 10
_UNIFORM_TEMPERATURE = 1e9


@dataclass(frozen=True, eq=False)
class Decision:
    """An action, or None if the masks allow none, with the inputs and the Q-function that led to it."""

    action: Action | None
    grid: Grid
    q_function: QFunction
    ranked_grasps: Callable[[int], list[Grasp]] = lambda top: []  # The best that were sampled, if any were.


def q_function_of(network: ValueNetwork) -> QFunction:
    """Return the Q-function that encodes a grid and evaluates the network on it."""
    return lambda grid, masks: network.values(network.encode(grid), masks)


class AffordancePolicy:
    """Chooses a primitive, a pixel and a rotation from the Q-values of a network or a baseline."""

    def __init__(self, settings: Settings, q_function: QFunction) -> None:
        self._settings = settings
        self._task = make_task(settings)
        self._q_function = q_function
        self._rng = np.random.default_rng([settings.run.seed, 1])
        self._network: ValueNetwork | None = None
        self._total_actions = 0
        # Both are keyed by the step, so that a request that is sent twice counts once.
        self._recent_heightmaps: dict[int, Heightmap] = {}
        self._recent_choices: dict[int, tuple[ActionIndex, Heightmap]] = {}

    @classmethod
    def from_checkpoint(cls, settings: Settings, checkpoint: Checkpoint) -> "AffordancePolicy":
        """Return a policy with the checkpoint's network and weights."""
        policy = cls(settings, heuristic_values)
        policy.load(checkpoint)
        return policy

    def load(self, checkpoint: Checkpoint) -> None:
        """Load new weights. If they do not fit, raise RosRlError and keep the old ones."""
        checkpoint.check_fits(self._settings.task.name, self._settings.workspace.resolution_m)
        self._network = restore_network(checkpoint, self._settings, self._network)
        self._q_function = q_function_of(self._network)
        self._total_actions = checkpoint.total_actions

    @property
    def settings(self) -> Settings:
        """The settings with which it acts."""
        return self._settings

    @property
    def network_name(self) -> str:
        """The network's architecture, or an empty string unless a checkpoint was loaded."""
        return self._network.config.name if self._network else ""

    def reseed(self, sequence: int) -> None:
        """Make the next random draws depend on the run's seed and this action number alone."""
        self._rng = np.random.default_rng([self._settings.run.seed, 1, sequence])

    def choose(self, observation: Observation, explore: bool = False) -> Action | None:
        """Return the next action, or None if the contact masks allow none."""
        return self.decide(observation, explore).action

    def decide(self, observation: Observation, explore: bool = False, action_mask: Array | None = None) -> Decision:
        """Choose the next action, and return it with what is needed to draw its Q-maps.

        Args:
            observation: The heightmap, the gripper's state and the trial's counters.
            explore: Whether to apply the exploration rule, as training does.
            action_mask: (primitives, rows, columns), from 0 to 1. It multiplies the scores, and 0 forbids an action.
        """
        learner, grid = self._settings.learner, self._grid(observation)
        step, failures = observation.step, observation.failures
        q_function = heuristic_values if 0 < learner.rescue_after <= failures else self._q_function
        allowed = grid.allowed(observation.holding)
        if action_mask is not None:
            allowed = allowed & (action_mask > 0)
        q_values = q_function(grid, allowed)
        first_failure = step - min(failures, _MAX_REMEMBERED_FAILURES)
        self._recent_choices = {at: each for at, each in self._recent_choices.items() if first_failure <= at < step}
        if not explore:  # In training, the network learns what it can of this from the executor's refusals.
            q_values = self._discount_futile(q_values, grid, observation)
        temperature, select = self._exploration() if explore else (0.0, None)

        # Each primitive puts one candidate forward: pushes have far more pixels, and would swamp a joint draw.
        candidates = []
        for primitive in self._task.primitives(observation.holding):
            mask, added_temperature = allowed[primitive], 0.0
            scores = priors.smooth_q_values(q_values[primitive], mask, priors.smoothing_sigma_px(learner, grid.pixel_m))
            if priors.weights_edges(primitive, self._task):
                scores = scores * priors.edge_distance_weight(grid.height_m, grid.pixel_m)[mask]
            if action_mask is not None:
                scores = scores * action_mask[primitive][mask]
            if retry_temperature := priors.retry_temperature(failures, learner):
                scores, added_temperature = priors.relative_log_scores(scores, retry_temperature)
            if sample := sample_action(scores, mask, temperature + added_temperature, self._rng):
                candidates.append(ActionIndex(primitive, *sample))
        if not candidates:
            return Decision(None, grid, q_function)
        candidates.sort(key=lambda index: (q_values[index], self._rng.random()))
        index = select(candidates) if select else candidates[-1]
        self._recent_choices[step] = index, grid.heightmap
        return Decision(action_at(index, grid.heightmap, float(q_values[index])), grid, q_function)

    def decision_for(self, observation: Observation, action: Action) -> Decision:
        """Return the decision for an action that was chosen elsewhere, such as a logged one, to draw its Q-maps."""
        return Decision(action, self._grid(observation), self._q_function)

    def _grid(self, observation: Observation) -> Grid:
        """Return the observation's grid, and remember its heightmap for the depth history."""
        heightmap, step = observation.heightmap, observation.step
        if heightmap.workspace.resolution_m != self._settings.workspace.resolution_m:
            raise RosRlError(
                f"The heightmap has a resolution of {heightmap.workspace.resolution_m:g} m, but the policy expects "
                f"{self._settings.workspace.resolution_m:g} m. Give all nodes the same settings."
            )
        recent = self._recent_heightmaps
        steps = [at for at in range(step - 1, step - 1 - HISTORY, -1) if at in recent]
        earlier = {at: recent[at] for at in steps if recent[at].workspace == heightmap.workspace}
        self._recent_heightmaps = earlier | {step: heightmap}
        return Grid.of(heightmap, self._task, tuple(earlier.values()), observation.holding, observation.reading)

    def _discount_futile(self, q_values: Array, grid: Grid, observation: Observation) -> Array:
        """Scale down the actions that the executor would refuse, and those that have just changed nothing."""
        heightmap, settings = grid.heightmap, self._settings
        q_values = priors.discount_infeasible(
            q_values, grid.masks, heightmap, grid.pixel_m, observation.holding, settings
        )
        if not priors.avoids_repeats(observation.failures, settings.learner):
            return q_values
        tried = [index for index, before in self._recent_choices.values() if not scene_changed(before, heightmap)]
        return priors.discount_repeats(q_values, tried, grid.pixel_m)

    def _exploration(self) -> tuple[float, Callable[[list[ActionIndex]], ActionIndex] | None]:
        """Return the temperature for each primitive's pixel, and how to select among the primitives' candidates.

        The candidates are sorted worst first. None selects the best.
        """
        learner, actions, rng = self._settings.learner, self._total_actions, self._rng
        if learner.exploration == "boltzmann":
            worst_chance = annealed(_WORST_PRIMITIVE_CHANCE_START, _WORST_PRIMITIVE_CHANCE_END, actions, learner)
            take_worst = rng.random() < worst_chance
            temperature = annealed(learner.temperature_start, learner.temperature_end, actions, learner)
            return temperature, (lambda candidates: candidates[0]) if take_worst else None
        if rng.random() >= annealed(learner.epsilon_start, learner.epsilon_end, actions, learner):
            return 0.0, None
        push = rng.random() < (_PUSH_CHANCE_BUILDING if self._task.places else _PUSH_CHANCE_CLEARING)
        temperature = _UNIFORM_TEMPERATURE if rng.random() < 0.5 else 0.0
        return temperature, lambda candidates: max(candidates, key=lambda at: (at.primitive == Primitive.PUSH) == push)
