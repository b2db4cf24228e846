"""A ranked grasp, as the grasp service and the Python API return it."""

import math
from dataclasses import dataclass

from ros_rl.core.actions import Action, Primitive
from ros_rl.core.heightmap import Heightmap

_MIN_DEPTH_M = 0.001


@dataclass(frozen=True)
class Grasp:
    """A top-down grasp, in the workspace's frame.

    Attributes:
        position_m: The x, y and z of the fingertips' midpoint, or of a suction cup's TCP.
        yaw_rad: Counter-clockwise from +x. The jaws close along it, so half a turn more is the same grasp.
        width_m: The gap to open the fingers to; 0 for a suction cup.
        score: The estimated chance of success.
    """

    position_m: tuple[float, float, float]
    yaw_rad: float
    width_m: float
    score: float

    @property
    def orientation(self) -> tuple[float, float, float, float]:
        """The quaternion (x, y, z, w) of a frame whose z points down, and along whose x the jaws close."""
        return math.cos(self.yaw_rad / 2), math.sin(self.yaw_rad / 2), 0.0, 0.0

    def action(self, heightmap: Heightmap) -> Action:
        """Return the action with which the executor makes this grasp, on the heightmap that it was found in."""
        x_m, y_m, tip_z_m = self.position_m
        z_m = max(heightmap.surface_z_m(x_m, y_m), tip_z_m + _MIN_DEPTH_M)  # Over a hollow the surface is lower.
        return Action(Primitive.GRASP, x_m, y_m, z_m, self.yaw_rad % math.tau, self.score, self.width_m, z_m - tip_z_m)
