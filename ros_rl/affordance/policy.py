"""From values to an action, inside the contact masks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ros_rl.affordance.grid import ROTATIONS, Grid, Index, action_at, index_of
from ros_rl.affordance.network import ValueNetwork
from ros_rl.affordance.schedule import annealed
from ros_rl.core.actions import Action, Observation, Primitive
from ros_rl.core.arrays import Array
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
        grid = Grid.of(heightmap)
        values, masks = self._values_of(grid), grid.contact_masks()
        avoided = [index_of(action, heightmap.workspace) for action in avoid]
        options = {
            primitive: _allowed_values(primitive, values, masks, avoided)
            for primitive in self._task.primitives(observation.holding)
        }
        best = {primitive: allowed.max(initial=-np.inf) for primitive, allowed in options.items()}
        ranked = sorted((p for p in options if best[p] > -np.inf), key=lambda p: (-best[p], self._rng.random()))
        if not ranked:
            return Decision(None, values, masks)

        # The primitive is drawn apart from the cell: pushes have far more cells, and would swamp a joint draw.
        learner = self._settings.learner
        wander = explore and self._rng.random() < annealed(_WANDER_START, _WANDER_END, self._total_actions, learner)
        primitive = ranked[-1 if wander else 0]
        allowed = options[primitive].astype(np.float64)
        if explore:
            temperature = annealed(learner.temperature_start, learner.temperature_end, self._total_actions, learner)
            weights = np.exp((allowed - best[primitive]) / temperature)
        else:
            weights = (allowed == best[primitive]).astype(np.float64)
        rotation, at = divmod(int(self._rng.choice(weights.size, p=weights.ravel() / weights.sum())), weights.shape[1])
        row, column = np.argwhere(masks[primitive])[at].tolist()
        index = Index(primitive, rotation, row, column)
        return Decision(action_at(index, heightmap, float(values[index])), values, masks)


def _allowed_values(primitive: Primitive, values: Array, masks: Array, avoided: list[Index]) -> Array:
    """The values (rotations, cells) of the cells in the mask, with -inf for what must not be chosen."""
    allowed = np.nan_to_num(values[primitive][:, masks[primitive]], nan=-np.inf, posinf=-np.inf, neginf=-np.inf)
    period = ROTATIONS if primitive == Primitive.PUSH else ROTATIONS // 2
    for index in avoided:
        if index.primitive == primitive and masks[primitive, index.row, index.column]:
            at = np.count_nonzero(masks[primitive].ravel()[: index.row * masks.shape[2] + index.column])
            allowed[index.rotation % period :: period, at] = -np.inf
    return np.asarray(allowed)
