"""Splitting demonstrations into training and validation sets, and sampling batches from them."""

from dataclasses import dataclass

import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.settings_base import parse_positive_ints
from ros_rl.skills.cloning.demonstrations import Demonstrations
from ros_rl.skills.settings import CloningSettings

FLAT_SKILL = "flat"  # The only skill of a flat policy, which imitates the whole task and is given no skill label.
_IDLE_SPEED_M_S = 0.02
_CLOSED_SIGNAL = 4  # The column of `Demonstrations.signals` that says whether the gripper is closed.


@dataclass(frozen=True, eq=False)
class Batch:
    """Observations and action labels for one gradient step.

    Attributes:
        rows: (batch,) indices of the steps in the demonstrations.
        depth: float32 (batch, frames or 0, rows, columns) from 0 to 1, oldest frame first.
        color: float32 (batch, 3 x frames or 0, rows, columns), likewise.
        skill: (batch,) indices into the dataset's `names`.
        velocity: (batch, offsets, size), of the tool or of the joints.
        closed: (batch, offsets) gripper commands.
    """

    rows: Array
    depth: Array
    color: Array
    skill: Array
    velocity: Array
    closed: Array


class Dataset:
    """Demonstrations, split by episode into training and validation sets.

    Frame stacks and future labels never reach outside one call of a skill, or for a flat policy outside one episode's
    solution: at the boundary, the first or last step repeats.

    Attributes:
        names: The skills to be learned.
        offsets: The steps ahead that are labelled, where 1 is the current action.
        velocity: (steps, size) labels in the action space that the settings choose.
        training_rows: The indices of the training steps in `demonstrations`.
    """

    def __init__(
        self, demonstrations: Demonstrations, settings: CloningSettings, flat: bool = False, seed: int = 0
    ) -> None:
        """Split the episodes by `seed`. With `flat`, all steps of each solution belong to one skill."""
        self.demonstrations = demos = demonstrations
        self._settings = settings
        self.offsets = np.array(parse_positive_ints("cloning.offsets", settings.offsets))
        self.velocity = demos.joint_velocity if settings.actions == "joints" else demos.tool_velocity
        episodes = np.unique(demos.episode)[: settings.demonstrations or None]
        used = np.isin(demos.episode, episodes)
        if flat:  # The idle steps that end each skill would teach a flat policy to stall.
            moves = np.linalg.norm(demos.tool_velocity, axis=1) > _IDLE_SPEED_M_S
            used &= demos.solves & (moves | (demos.closed != demos.signals[:, _CLOSED_SIGNAL]))
        self._rows = np.flatnonzero(used)
        self.names = [FLAT_SKILL] if flat else demos.names
        skills = demos.skill[self._rows]
        self._skills = np.zeros_like(skills) if flat else skills

        segments = np.cumsum(np.diff((demos.episode if flat else demos.call)[self._rows], prepend=-1) != 0)
        self._segment_first = np.searchsorted(segments, segments)
        self._segment_last = np.searchsorted(segments, segments, "right") - 1

        held_out = np.random.default_rng(seed).permutation(episodes)[: round(settings.held_out * len(episodes))]
        is_validation = np.isin(demos.episode[self._rows], held_out)
        self._training_pools = self._pools_by_skill(~is_validation)
        self._validation_pools = self._pools_by_skill(is_validation)
        if len(self._training_pools) < len(self.names):
            raise RosRlError(
                f"Only {len(self._training_pools)} of the {len(self.names)} skills have a demonstration to train on. "
                "Record more, or lower cloning.held_out."
            )
        self.training_rows = self._rows[~is_validation]

    @property
    def has_validation(self) -> bool:
        """Whether any steps are held out."""
        return bool(self._validation_pools)

    def sample(self, count: int, rng: np.random.Generator, validation: bool = False) -> Batch:
        """Draw a batch from the training or the validation set, uniformly over skills and over camera views."""
        demos, settings = self.demonstrations, self._settings
        pools = self._validation_pools if validation else self._training_pools
        steps = np.array([pools[pool][rng.integers(len(pools[pool]))] for pool in rng.integers(len(pools), size=count)])
        first, last = self._segment_first[steps, None], self._segment_last[steps, None]
        past_rows = self._rows[np.maximum(steps[:, None] + np.arange(1 - settings.frames, 1), first)]
        label_rows = self._rows[np.minimum(steps[:, None] + self.offsets - 1, last)]
        views = rng.integers(demos.depth.shape[1], size=(count, 1))
        image_shape = demos.depth.shape[2:]

        def stacks(modality: str, images: Array) -> Array:
            if settings.sees not in (modality, "both"):
                return np.zeros((count, 0, *image_shape), np.float32)
            return np.asarray(images[past_rows, views] / np.float32(255)).reshape(count, -1, *image_shape)

        return Batch(
            rows=self._rows[steps],
            depth=stacks("depth", demos.depth),
            color=stacks("color", demos.color),
            skill=self._skills[steps],
            velocity=self.velocity[label_rows],
            closed=demos.closed[label_rows],
        )

    def _pools_by_skill(self, mask: Array) -> list[Array]:
        """Return the masked steps of each skill that has any, as indices into `_rows`."""
        pools = (np.flatnonzero((self._skills == skill) & mask) for skill in range(len(self.names)))
        return [pool for pool in pools if len(pool)]
