"""Batches of top-down gripper poses, and reading an image in each pose's own frame."""

from dataclasses import dataclass

import cv2
import numpy as np

from ros_rl.core.arrays import Array

COLUMNS = X, Y, YAW, OPENING, TIP_Z = range(5)
"""The columns of a batch of grasps, a float32 array (n, 5): the TCP's x and y, the yaw along which the jaws close, the
gap between the fingers as they descend, and the fingertips' z. Lengths are metres, in the workspace's frame."""


@dataclass(frozen=True, eq=False)
class HeightImage:
    """A float32 image over the table, whose first pixel has its corner at (`x_min_m`, `y_min_m`).

    Attributes:
        outside: The value beyond the image's sides.
    """

    values: Array
    x_min_m: float
    y_min_m: float
    resolution_m: float
    outside: float

    def sample(self, grasps: Array, along_m: Array, across_m: Array, smooth: bool = False) -> Array:
        """Return the values (n, across, along) on a lattice about each grasp.

        Args:
            grasps: Only their x, y and yaw are used.
            along_m: Offsets along the closing axis: (along,), or (n, along) if they differ between the grasps.
            across_m: Offsets across it, (across,).
            smooth: Whether to interpolate, instead of taking the nearest pixel.
        """
        shape = len(grasps), len(across_m), along_m.shape[-1]
        if not len(grasps):
            return np.zeros((*shape, *self.values.shape[2:]), np.float32)
        x_m, y_m, yaw_rad = grasps[:, :3].astype(np.float32).T[..., None, None]
        scale = np.float32(1 / self.resolution_m)
        cos, sin = np.cos(yaw_rad) * scale, np.sin(yaw_rad) * scale
        along_m, across_m = along_m.astype(np.float32)[..., None, :], across_m.astype(np.float32)[:, None]
        columns = ((x_m - self.x_min_m) * scale - 0.5 - sin * across_m) + cos * along_m
        rows = ((y_m - self.y_min_m) * scale - 0.5 + cos * across_m) + sin * along_m
        values = cv2.remap(
            self.values,
            columns.reshape(len(grasps), -1),
            rows.reshape(len(grasps), -1),
            cv2.INTER_LINEAR if smooth else cv2.INTER_NEAREST,
            borderMode=cv2.BORDER_CONSTANT,
            borderValue=(self.outside,),
        )
        return values.reshape(*shape, *self.values.shape[2:])


def shifted(grasps: Array, along_m: Array, across_m: Array | float = 0.0) -> Array:
    """Return the grasps moved along and across their own closing axes."""
    moved, cos, sin = grasps.copy(), np.cos(grasps[:, YAW]), np.sin(grasps[:, YAW])
    moved[:, X] += cos * along_m - sin * across_m
    moved[:, Y] += sin * along_m + cos * across_m
    return moved


def spaced_m(length_m: float, max_step_m: float) -> Array:
    """Return evenly spaced offsets that span a length about 0, both ends included."""
    return np.linspace(-length_m / 2, length_m / 2, int(np.ceil(length_m / max_step_m - 1e-6)) + 1, dtype=np.float32)
