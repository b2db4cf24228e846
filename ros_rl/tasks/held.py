"""What the gripper holds, judged by what has gone from the table."""

from collections.abc import Sequence
from functools import cached_property

import cv2
import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.heightmap import Heightmap
from ros_rl.perception.colors import main_color

_MIN_DROP_M = 0.008
_KERNEL = np.ones((3, 3), np.uint8)


class HeldObject:
    """The object in the gripper, as it lay before it was grasped.

    It is found in the last two heightmaps. After two places in a row that were refused, its mask is therefore empty.
    """

    def __init__(self, heightmap: Heightmap, earlier: Sequence[Heightmap]) -> None:
        self._now = heightmap
        self._earlier = earlier

    @cached_property
    def before(self) -> Heightmap:
        """The heightmap from before the grasp."""
        return max(self._earlier, key=lambda each: np.count_nonzero(self._gone_from(each)), default=self._now)

    @cached_property
    def mask(self) -> Array:
        """The object's pixels in `before`, as bool (rows, columns)."""
        return self._gone_from(self.before)

    @property
    def height_m(self) -> float:
        """The object's height, as the median drop of the heightmap within `mask`; 0 if the mask is empty."""
        return float(np.median((self.before.surface_m - self._now.surface_m)[self.mask])) if self.mask.any() else 0.0

    @property
    def color(self) -> str:
        """The name of its main colour, such as `red`; empty if it has none."""
        return main_color(self.before, self.mask)

    def _gone_from(self, before: Heightmap) -> Array:
        lower = (before.surface_m - self._now.surface_m > _MIN_DROP_M) & np.isfinite(self._now.height_m)
        return (
            cv2.morphologyEx(cv2.morphologyEx(lower.view(np.uint8), cv2.MORPH_CLOSE, _KERNEL), cv2.MORPH_OPEN, _KERNEL)
            > 0
        )
