"""Batches from demonstrations."""

from dataclasses import dataclass

import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.settings_base import whole_numbers
from ros_rl.skills.cloning.demonstrations import Demonstrations
from ros_rl.skills.settings import CloningSettings

FLAT = "flat"  # the one skill of a policy that is not told which to do
_IDLE_M_S = 0.02


@dataclass(frozen=True, eq=False)
class Batch:
    rows: Array
    depth: Array  # float32 (batch, frames, rows, columns) from 0 to 1, oldest first
    color: Array  # (batch, 3 x frames or 0, rows, columns)
    skill: Array
    velocity: Array  # (batch, offsets, size)
    closed: Array  # (batch, offsets)


class Dataset:
    """No stack and no label reaches outside its skill's call; for a flat policy, outside its episode's solution."""

    def __init__(self, shown: Demonstrations, settings: CloningSettings, flat: bool = False, seed: int = 0) -> None:
        self.shown, self._settings = shown, settings
        self.offsets = np.array(whole_numbers("cloning.offsets", settings.offsets))
        self.velocity = shown.joint_velocity if settings.actions == "joints" else shown.tool_velocity
        episodes = np.unique(shown.episode)[: settings.demonstrations or None]
        used = np.isin(shown.episode, episodes)
        if flat:  # the pause that ends a skill would stall it
            acts = (np.linalg.norm(shown.tool_velocity, axis=1) > _IDLE_M_S) | (shown.closed != shown.signals[:, 4])
            used &= shown.solves & acts
        self._rows = np.flatnonzero(used)
        self.names = [FLAT] if flat else shown.names
        self._skills = shown.skill[self._rows] * (not flat)
        stretch = np.cumsum(np.diff((shown.episode if flat else shown.call)[self._rows], prepend=-1) != 0)
        self._first, self._last = np.searchsorted(stretch, stretch), np.searchsorted(stretch, stretch, "right") - 1
        held_out = np.random.default_rng(seed).permutation(episodes)[: round(settings.held_out * len(episodes))]
        validates = np.isin(shown.episode[self._rows], held_out)
        self._pools = {
            side: [
                at
                for skill in range(len(self.names))
                if len(at := np.flatnonzero((self._skills == skill) & (validates == side)))
            ]
            for side in (False, True)
        }
        if len(self._pools[False]) < len(self.names):
            raise RosRlError("Some skill has no demonstration to train on. Record more, or lower cloning.held_out.")
        self.training_rows = self._rows[~validates]

    @property
    def validates(self) -> bool:
        return bool(self._pools[True])

    def sample(self, count: int, rng: np.random.Generator, validation: bool = False) -> Batch:
        """Each skill is as likely as any other, and each view."""
        shown, pools, sees = self.shown, self._pools[validation], self._settings.sees
        at = np.array([pools[skill][rng.integers(len(pools[skill]))] for skill in rng.integers(len(pools), size=count)])
        past = self._rows[np.maximum(at[:, None] + np.arange(1 - self._settings.frames, 1), self._first[at, None])]
        ahead = self._rows[np.minimum(at[:, None] + self.offsets - 1, self._last[at, None])]
        views, size = rng.integers(shown.depth.shape[1], size=(count, 1)), shown.depth.shape[2:]
        depth, color = (
            (layer[past, views] / np.float32(255)).reshape(count, -1, *size)
            if sees in (name, "both")
            else np.zeros((count, 0, *size), np.float32)
            for name, layer in (("depth", shown.depth), ("color", shown.color))
        )
        return Batch(self._rows[at], depth, color, self._skills[at], self.velocity[ahead], shown.closed[ahead])
