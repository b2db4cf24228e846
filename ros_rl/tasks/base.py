"""What every task provides, and the change detection that they share."""

from abc import ABC, abstractmethod

import cv2
import numpy as np

from ros_rl.core.actions import Action, Outcome, Primitive
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.records import Score, Verdict
from ros_rl.core.settings import Settings

_CHANGED_HEIGHT_M = 0.01
_CHANGED_AREA_M2 = 0.0002  # a sixth of Good Robot's, which misses a 4 cm cube shoved by a centimetre


class Task(ABC):
    """Follows one trial at a time: `begin`, then `score` after each action."""

    places: bool  # whether a grasped object is placed again, instead of dropped off

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    @property
    @abstractmethod
    def objects(self) -> int: ...

    @property
    @abstractmethod
    def action_limit(self) -> int: ...

    @abstractmethod
    def begin(self, heightmap: Heightmap) -> None: ...

    @abstractmethod
    def score(self, before: Heightmap, action: Action, outcome: Outcome, after: Heightmap) -> Score: ...

    @abstractmethod
    def verdict(self, heightmap: Heightmap) -> Verdict:
        """How the trial stands, as far as the cell can tell."""

    def primitives(self, holding: bool) -> tuple[Primitive, ...]:
        """Those that are possible next."""
        return (Primitive.PLACE,) if holding and self.places else (Primitive.PUSH, Primitive.GRASP)

    def weight(self, primitive: Primitive) -> float:
        return self.settings.task.push_reward if primitive == Primitive.PUSH else 1.0


def scene_changed(before: Heightmap, after: Heightmap) -> bool:
    differs = (np.abs(after.surface_m - before.surface_m) > _CHANGED_HEIGHT_M).astype(np.uint8)
    for heightmap in (before, after):  # a face seen at a grazing angle comes and goes with the noise
        differs &= cv2.blur(np.isfinite(heightmap.height_m).astype(np.float32), (3, 3)) > 0.3
    # Noise makes every object's outline flicker, which in a heap adds up. Opening drops such thin lines.
    cells = np.count_nonzero(cv2.morphologyEx(differs, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8)))
    return bool(cells * before.workspace.resolution_m**2 > _CHANGED_AREA_M2)
