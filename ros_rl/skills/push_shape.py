"""The shape of a pushed object, completed from each new view of it, and how easily it rolls."""

import cv2
import numpy as np

from ros_rl.arrangement.planar import compose, invert
from ros_rl.arrangement.segmentation import disc
from ros_rl.arrangement.templates import Template
from ros_rl.core.arrays import Array

_HIDDEN_RIM = 0.12  # A round object reaches this fraction of its height into its own shadow.
# The risk of rolling rises from 0 to 1 over these ranges, which were read off pushes of generated objects.
_HEIGHT_OVER_WIDTH = 0.65, 0.85
_RELIEF = 0.03, 0.07  # The standard deviation of the top's heights, over the height. A box has none.
_THIN_M = 0.022  # A wider object rolls by a smaller angle in the same distance.


class ObjectShape:
    """An object's heights, as an image in which it lies where it was first seen.

    Attributes:
        template: The first view, which defines the object's frame.
        roll_risk: From 0 for a low or flat-topped object, to 1 for a thin, round one.
    """

    def __init__(self, template: Template) -> None:
        self.template = template
        self._height_m = template.height_m.copy()
        self._unknown = template.surface.unseen & template.surface.grown(template.mask, template.top_m + 0.004)
        hull_m = cv2.convexHull(template.points_m.astype(np.float32))
        width_m = cv2.contourArea(hull_m) / template.rectangle.length_m
        inner = template.surface.grown(template.mask, -0.002)
        relief = template.height_m[inner if inner.any() else template.mask].std() / template.top_m
        self.roll_risk = float(
            np.interp(template.top_m, np.multiply(_HEIGHT_OVER_WIDTH, width_m), (0, 1))
            * np.interp(relief, _RELIEF, (0, 1))
            * _THIN_M
            / max(width_m, _THIN_M)
        )

    def add_view(self, pose: Array, seen: Template) -> None:
        """Fill in what was hidden so far, from a view of the object at another pose."""
        back = compose(compose(self.template.pose, invert(pose)), seen.pose)
        revealed = self._unknown & (seen.drawn_at(back, (~seen.surface.unseen).view(np.uint8)) > 0)
        self._height_m[revealed] = seen.drawn_at(back)[revealed]
        self._unknown &= ~revealed

    @property
    def height_m(self) -> Array:
        """The image of heights. Where a side has not been seen yet, it is taken to be round."""
        rim_px = self.template.surface.workspace.to_pixels(_HIDDEN_RIM * self.template.top_m)
        return np.where(self._unknown, cv2.dilate(self._height_m, disc(max(rim_px, 1))) / 2, self._height_m)
