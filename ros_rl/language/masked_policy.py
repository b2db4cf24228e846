"""The affordance policies, unchanged, choosing inside a command's masks."""

import math

import numpy as np

from ros_rl.affordance.grid import Grid
from ros_rl.affordance.loading import checkpoint_named
from ros_rl.affordance.networks import restored, with_task_of
from ros_rl.affordance.policy import AffordancePolicy, QFunction, q_function_of
from ros_rl.core.actions import Action, Observation, Primitive
from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.settings import Settings
from ros_rl.language.grounding import Grounding, room_m
from ros_rl.language.relations import NEXT_TO, ON
from ros_rl.language.segmentation import CELL_M
from ros_rl.tasks import make_task

_FLOOR = 0.1  # a policy may see no worth in what it is told to do; the mask's middle then wins
_RAY_STEP_M, _RAY_STEPS, _CROWDED, _SPARE_M = 0.02, 8, 0.01, 0.015
_SNUG, _ADJACENT, _STRAIGHT, _STIFFNESS = 1.22, 1.45, 0.98, 25.0


class MaskedPolicy:
    def __init__(self, settings: Settings) -> None:
        language, settings = settings.language, settings.updated({"learner.masks": False, "learner.rescue_after": 0})
        self._grasping = _q_function(language.grasp_policy, settings)[1]
        self._on, self._beside = (self._policy(name, settings) for name in (language.on_policy, language.beside_policy))

    def choose(self, grounding: Grounding, observation: Observation, failures: int) -> Action | None:
        """A grasp of the thing to be moved; or, holding it, its place. Never a push."""
        assert grounding.place_mask is not None
        within = np.zeros((len(Primitive), *grounding.place_mask.shape), np.float32)
        if observation.holding:
            within[Primitive.PLACE] = grounding.place_mask * _nearness(grounding)
            within[Primitive.PLACE] *= _preference(grounding) if grounding.relation == NEXT_TO else 1
        else:
            within[Primitive.GRASP] = grounding.moved[0].cells
        policy = self._on if grounding.relation == ON else self._beside
        return policy.decide(
            Observation(observation.heightmap, observation.holding, failures=failures), within=within
        ).action

    def _policy(self, name: str, settings: Settings) -> AffordancePolicy:
        own, q_function = _q_function(name, settings)
        if not make_task(own).places:
            raise RosRlError(f"The policy '{name}' never learned to place. Name one of a building task.")

        def agreed(grid: Grid, wanted: Array) -> Array:
            values = _shares(q_function(grid, wanted), wanted)
            return values * _shares(self._grasping(grid, wanted), wanted) if wanted[Primitive.GRASP].any() else values

        return AffordancePolicy(own, agreed)


def _q_function(name: str, settings: Settings) -> tuple[Settings, QFunction]:
    """It reads the table as its own task does."""
    checkpoint = checkpoint_named(name, settings)
    own = with_task_of(checkpoint, settings)
    task, q_function = make_task(own), q_function_of(restored(checkpoint, own))
    return own, lambda grid, wanted: q_function(Grid.of(grid.heightmap, task), wanted)


def _shares(values: Array, wanted: Array) -> Array:
    values = np.maximum(values, 0) * wanted[:, None]
    return np.asarray(_FLOOR + values / max(float(values.max()), 1e-6))


def _nearness(grounding: Grounding) -> Array:
    """Beside a corner, a narrow gap can leave two blocks far apart."""
    (moved,), (reference,) = grounding.moved, grounding.references
    apart_m = np.hypot(*(np.indices(moved.cells.shape) - reference.centre[:, None, None])) * CELL_M
    return np.asarray(np.exp(-np.clip(apart_m - _SNUG * (moved.radius_m + reference.radius_m), 0, 0.05) / CELL_M))


def _preference(grounding: Grounding) -> Array:
    """Where any side will do, it is best to go on with a row; or else to leave room for one."""
    (moved,), (reference,) = grounding.moved, grounding.references
    cells = np.indices(moved.cells.shape)
    outwards = cells - reference.centre[:, None, None]
    outwards = outwards / np.maximum(np.hypot(*outwards), 1e-6)
    for other in sorted(grounding.others, key=lambda each: math.dist(each.centre, reference.centre))[:1]:
        onwards = reference.centre - other.centre
        adjacent = np.hypot(*onwards) * CELL_M < _ADJACENT * (reference.radius_m + other.radius_m)
        cosines = np.tensordot(onwards / np.hypot(*onwards), outwards, 1)
        if adjacent and cosines[grounding.place_mask].max() > _STRAIGHT:
            return np.asarray(np.exp(_STIFFNESS * (cosines - 1)))
    free = np.pad(room_m(grounding.heightmap, moved) > moved.radius_m + _SPARE_M, 1)
    still_free, steps = np.ones(moved.cells.shape, bool), np.zeros(moved.cells.shape)
    for step in range(1, _RAY_STEPS + 1):
        row, column = np.rint(cells + outwards * step * _RAY_STEP_M / CELL_M).astype(int) + 1
        still_free &= free[row.clip(0, free.shape[0] - 1), column.clip(0, free.shape[1] - 1)]
        steps += still_free
    return np.asarray(_CROWDED ** (1 - steps / _RAY_STEPS))
