"""How low the gripper may go, given what the heightmap shows beneath it."""

import math

import numpy as np

from ros_rl.core.actions import Action
from ros_rl.core.arrays import Array
from ros_rl.core.heightmap import Heightmap
from ros_rl.robots import gripper


class Footprint:
    """The surface around an action's point, in the tool's own axes: along the jaws' travel, and across it."""

    def __init__(self, heightmap: Heightmap, action: Action) -> None:
        workspace = heightmap.workspace
        row, column = workspace.cell_at(action.x_m, action.y_m)
        reach = workspace.cells(gripper.PALM_THICKNESS_M)
        window = np.s_[max(row - reach, 0) : row + reach + 1, max(column - reach, 0) : column + reach + 1]
        rows, columns = (index[window] for index in np.indices(workspace.shape))
        x_m = workspace.x_min_m + (columns + 0.5) * workspace.resolution_m - action.x_m
        y_m = workspace.y_min_m + (rows + 0.5) * workspace.resolution_m - action.y_m
        cos, sin = math.cos(action.yaw_rad), math.sin(action.yaw_rad)
        self._along_m, self._across_m = np.abs(x_m * cos + y_m * sin), np.abs(y_m * cos - x_m * sin)
        self._z_m = (heightmap.floor_z_m + heightmap.surface_m)[window]
        self._floor_z_m = float(heightmap.floor_z_m[row, column])
        self._slack_m = workspace.resolution_m / 2

    def highest_z_m(self, side_m: float) -> float:
        """The highest point in a square about the action's point."""
        return self._highest(self._box(side_m, side_m))

    def typical_z_m(self, side_m: float) -> float:
        return float(np.median(self._z_m[self._box(side_m + 2 * self._slack_m, side_m + 2 * self._slack_m)]))

    def lowest_tip_z_m(self, gap_m: float) -> float:
        """The fingertips' height at which a finger or the palm would first touch something."""
        fingers = self._box(gap_m + 2 * gripper.FINGER_THICKNESS_M, gripper.FINGER_WIDTH_M)
        fingers &= self._along_m >= gap_m / 2 - self._slack_m
        palm = self._box(gripper.PALM_THICKNESS_M, gripper.PALM_WIDTH_M)
        return max(self._highest(fingers), self._highest(palm) - gripper.FINGER_LENGTH_M)

    def _box(self, along_m: float, across_m: float) -> Array:
        inside = (self._along_m <= along_m / 2 + self._slack_m) & (self._across_m <= across_m / 2 + self._slack_m)
        return np.asarray(inside)

    def _highest(self, cells: Array) -> float:
        return float(self._z_m[cells].max(initial=self._floor_z_m))
