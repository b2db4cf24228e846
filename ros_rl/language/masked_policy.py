"""Restricts trained affordance policies to the masks of a grounded command. They are not retrained on language."""

import math

import numpy as np

from ros_rl.affordance.grid import Grid
from ros_rl.affordance.loading import checkpoint_named
from ros_rl.affordance.networks import restore_network, with_task_of
from ros_rl.affordance.policy import AffordancePolicy, QFunction, q_function_of
from ros_rl.core.actions import Action, Observation, Primitive
from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.settings import Settings
from ros_rl.language.grounding import Grounding, clearance_map_m
from ros_rl.language.relations import NEXT_TO, ON
from ros_rl.language.segmentation import GRID_PIXEL_M
from ros_rl.tasks import make_task

_VALUE_FLOOR = 0.1  # A policy may value the whole mask at zero. With this added, the middle of the mask then wins.

# Hand-written priors on where to place. Ratios are centre distances over the sum of the two objects' radii.
_CLOSE_RATIO = 1.22  # Places further from the reference than this are discounted.
_ADJACENT_RATIO = 1.45  # Two objects closer than this are the start of a row.
_MIN_ROW_COSINE = 0.98  # The row is continued only if some allowed place is this well in line with it.
_ROW_CONCENTRATION = 25.0  # of the von Mises weight about the row's direction
_RAY_STEP_M = 0.02  # Free space beyond a place is sampled at this spacing,
_RAY_STEPS = 8  # this many times.
_RAY_MARGIN_M = 0.015  # The clearance that a sample needs, beyond the moved object's radius.
_BLOCKED_WEIGHT = 0.01  # of a place with no free space beyond it


class MaskedPolicy:
    """Chooses the grasp and the place for a grounded command, with the three policies of the `language` settings."""

    def __init__(self, settings: Settings) -> None:
        language = settings.language
        settings = settings.updated({"learner.masks": False, "learner.rescue_after": 0})
        _, self._grasp_q_function = _load_q_function(language.grasp_policy, settings)
        self._on_policy = self._load_policy(language.on_policy, settings)
        self._beside_policy = self._load_policy(language.beside_policy, settings)

    def choose(self, grounding: Grounding, observation: Observation, failures: int) -> Action | None:
        """Return a grasp of the object to move or, if the gripper holds it, a place. It never pushes.

        Args:
            grounding: A grounding without a refusal.
            observation: The present heightmap and gripper state.
            failures: How often this grasp or place has just failed. Retries are sampled more widely.

        Returns:
            None if the mask leaves no action.
        """
        assert grounding.place_mask is not None
        weights = np.zeros((len(Primitive), *grounding.place_mask.shape), np.float32)
        if observation.holding:
            weights[Primitive.PLACE] = grounding.place_mask * _proximity_weights(grounding)
            if grounding.relation == NEXT_TO:
                weights[Primitive.PLACE] *= _side_weights(grounding)
        else:
            weights[Primitive.GRASP] = grounding.moved[0].mask
        policy = self._on_policy if grounding.relation == ON else self._beside_policy
        return policy.decide(
            Observation(observation.heightmap, observation.holding, failures=failures), action_mask=weights
        ).action

    def _load_policy(self, name: str, settings: Settings) -> AffordancePolicy:
        """Load a building policy, whose grasp values are multiplied by those of the grasp policy."""
        task_settings, q_function = _load_q_function(name, settings)
        if not make_task(task_settings).places:
            raise RosRlError(f"The policy '{name}' never learned to place. Name one of a building task.")

        def combined(grid: Grid, masks: Array) -> Array:
            values = _normalized(q_function(grid, masks), masks)
            if masks[Primitive.GRASP].any():
                return np.asarray(values * _normalized(self._grasp_q_function(grid, masks), masks))
            return values

        return AffordancePolicy(task_settings, combined)


def _load_q_function(name: str, settings: Settings) -> tuple[Settings, QFunction]:
    """Return the settings with a policy's own task, and its Q-function, which reads each heightmap by that task."""
    checkpoint = checkpoint_named(name, settings)
    task_settings = with_task_of(checkpoint, settings)
    task, q_function = make_task(task_settings), q_function_of(restore_network(checkpoint, task_settings))
    return task_settings, lambda grid, masks: q_function(Grid.of(grid.heightmap, task), masks)


def _normalized(values: Array, masks: Array) -> Array:
    values = np.maximum(values, 0) * masks[:, None]
    return np.asarray(_VALUE_FLOOR + values / max(float(values.max()), 1e-6))


def _proximity_weights(grounding: Grounding) -> Array:
    """Favour places near the reference's centre. Beside a corner, even a narrow gap leaves two blocks far apart."""
    (moved,), (reference,) = grounding.moved, grounding.references
    distance_m = np.hypot(*(np.indices(moved.mask.shape) - reference.centre_px[:, None, None])) * GRID_PIXEL_M
    excess_m = np.clip(distance_m - _CLOSE_RATIO * (moved.radius_m + reference.radius_m), 0, 0.05)
    return np.asarray(np.exp(-excess_m / GRID_PIXEL_M))


def _side_weights(grounding: Grounding) -> Array:
    """For "next to", favour the side that continues a row, or else the side with the most room for one."""
    (moved,), (reference,) = grounding.moved, grounding.references
    pixels = np.indices(moved.mask.shape)
    outwards = pixels - reference.centre_px[:, None, None]
    outwards = outwards / np.maximum(np.hypot(*outwards), 1e-6)
    if grounding.others:
        neighbour = min(grounding.others, key=lambda other: math.dist(other.centre_px, reference.centre_px))
        along_row_px = reference.centre_px - neighbour.centre_px
        adjacent = np.hypot(*along_row_px) * GRID_PIXEL_M < _ADJACENT_RATIO * (reference.radius_m + neighbour.radius_m)
        cosines = np.tensordot(along_row_px / np.hypot(*along_row_px), outwards, 1)
        if adjacent and cosines[grounding.place_mask].max() > _MIN_ROW_COSINE:
            return np.asarray(np.exp(_ROW_CONCENTRATION * (cosines - 1)))
    free = np.pad(clearance_map_m(grounding.heightmap, moved) > moved.radius_m + _RAY_MARGIN_M, 1)
    still_free, free_steps = np.ones(moved.mask.shape, bool), np.zeros(moved.mask.shape)
    for step in range(1, _RAY_STEPS + 1):
        row, column = np.rint(pixels + outwards * step * _RAY_STEP_M / GRID_PIXEL_M).astype(int) + 1
        still_free &= free[row.clip(0, free.shape[0] - 1), column.clip(0, free.shape[1] - 1)]
        free_steps += still_free
    return np.asarray(_BLOCKED_WEIGHT ** (1 - free_steps / _RAY_STEPS))
