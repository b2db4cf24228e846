"""From values to an action, inside the contact masks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from ros_rl.affordance.grid import ROTATIONS, Grid, Index, action_at, index_of
from ros_rl.affordance.network import ValueNetwork
from ros_rl.affordance.schedule import annealed
from ros_rl.core.actions import Action, Observation, Primitive
from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.settings import Settings
from ros_rl.store.checkpoint import Checkpoint
from ros_rl.tasks import make_task

_WANDER_START, _WANDER_END = 0.2, 0.02  # how often exploration takes the primitive that is valued less


@dataclass(frozen=True, eq=False)
class Decision:
    action: Action | None
    values: Array  # (primitives, rotations, rows, columns)
    masks: Array  # (primitives, rows, columns)


class AffordancePolicy:
    def __init__(self, settings: Settings, values_of: Callable[[Grid], Array]) -> None:
        self._settings, self._task, self._values_of = settings, make_task(settings), values_of
        self._rng = np.random.default_rng([settings.run.seed, 1])
        self._total_actions = 0

    @classmethod
    def from_checkpoint(cls, settings: Settings, checkpoint: Checkpoint) -> "AffordancePolicy":
        policy = cls(settings, ValueNetwork().values)
        policy.load(checkpoint)
        return policy

    def load(self, checkpoint: Checkpoint) -> None:
        """Takes new weights. If they are refused, the old ones stay."""
        checkpoint.check_fits(self._settings.task.name, self._settings.workspace.resolution_m)
        self._values_of = ValueNetwork.from_checkpoint(checkpoint).values
        self._total_actions = checkpoint.total_actions

    def choose(self, observation: Observation, explore: bool = False, avoid: Sequence[Action] = ()) -> Action | None:
        return self.decide(observation, explore, avoid).action

    def decide(self, observation: Observation, explore: bool = False, avoid: Sequence[Action] = ()) -> Decision:
        heightmap = observation.heightmap
        if heightmap.workspace.resolution_m != self._settings.workspace.resolution_m:
            raise RosRlError(
                f"The heightmap has a resolution of {heightmap.workspace.resolution_m:g} m, but the policy expects "
                f"{self._settings.workspace.resolution_m:g} m. Give all nodes the same settings."
            )
        grid = Grid.of(heightmap)
        values, masks = self._values_of(grid), grid.contact_masks()
        avoided = [index_of(action, heightmap.workspace) for action in avoid]
        learner, actions = self._settings.learner, self._total_actions
        temperature = annealed(learner.temperature_start, learner.temperature_end, actions, learner) if explore else 0
        # Each primitive puts one candidate forward: pushes have far more cells, and would swamp a joint draw.
        candidates = []
        for primitive in self._task.primitives(observation.holding):
            scores = _robust(values[primitive], masks[primitive], learner.tolerance_m / grid.cell_m)
            period = ROTATIONS if primitive == Primitive.PUSH else ROTATIONS // 2
            for index in avoided:
                if index.primitive == primitive:
                    scores[index.rotation % period :: period, index.row, index.column] = -np.inf
            if cell := self._draw(scores, masks[primitive], temperature):
                candidates.append(Index(primitive, *cell))
        if not candidates:
            return Decision(None, values, masks)
        candidates.sort(key=lambda index: (values[index], self._rng.random()))
        wander = explore and self._rng.random() < annealed(_WANDER_START, _WANDER_END, actions, learner)
        index = candidates[0 if wander else -1]
        return Decision(action_at(index, heightmap, float(values[index])), values, masks)

    def _draw(self, scores: Array, mask: Array, temperature: float) -> tuple[int, int, int] | None:
        """A rotation, row and column in the mask: by Boltzmann sampling, or at temperature 0 one of the best."""
        allowed = scores[:, mask].astype(np.float64)
        allowed[~np.isfinite(allowed)] = -np.inf
        best = allowed.max(initial=-np.inf)
        if best == -np.inf:
            return None
        weights = (np.exp((allowed - best) / temperature) if temperature else allowed == best).ravel()
        rotation, at = divmod(int(self._rng.choice(weights.size, p=weights / weights.sum())), allowed.shape[1])
        row, column = np.argwhere(mask)[at].tolist()
        return rotation, row, column


def _robust(values: Array, mask: Array, sigma_cells: float) -> Array:
    """What each action is worth if it lands a little off, where off the mask is worth nothing.

    A grasp at a cube's rim works as well as one at its middle, so the plain maximum lies anywhere on the cube.
    The next place then inherits an offset that it cannot see. The maximum of this lies in the middle.
    """
    masked = values * mask
    return np.stack([cv2.GaussianBlur(layer, (0, 0), sigma_cells) for layer in masked]) if sigma_cells else masked
