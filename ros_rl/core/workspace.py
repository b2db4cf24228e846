"""The workspace: the box that the arm works in, and the pixel grid of its heightmaps."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.settings_base import SettingsSection, setting

MIN_SIDE_PX = 8
MAX_SIDE_PX = 2048
_BOUND_RANGE_M = (-10.0, 10.0)


@dataclass(frozen=True)
class Workspace(SettingsSection):
    """The box that the arm works in. A heightmap's row grows with y and its column with x."""

    key: ClassVar[str] = "workspace"

    frame: str = setting("base_link", "The tf frame of the arm's base, in which the box is given.")
    x_min_m: float = setting(0.276, "Lower bound in x.", "m", _BOUND_RANGE_M)
    x_max_m: float = setting(0.724, "Upper bound in x.", "m", _BOUND_RANGE_M)
    y_min_m: float = setting(-0.224, "Lower bound in y.", "m", _BOUND_RANGE_M)
    y_max_m: float = setting(0.224, "Upper bound in y.", "m", _BOUND_RANGE_M)
    z_min_m: float = setting(0.0, "Lower bound in z: the table top.", "m", _BOUND_RANGE_M)
    z_max_m: float = setting(0.3, "Upper bound in z. A heightmap ignores points above it.", "m", _BOUND_RANGE_M)
    resolution_m: float = setting(0.002, "Side length of a heightmap pixel.", "m", (0.0005, 0.02))

    def __post_init__(self) -> None:
        super().__post_init__()
        for axis, low, high in zip("xyz", self.bounds_m[::2], self.bounds_m[1::2], strict=True):
            if low >= high:
                raise RosRlError(
                    f"The workspace's {axis} runs from {low:g} to {high:g}: its min is not below its max. "
                    "Give the lower edge first."
                )
        if min(self.shape) < MIN_SIDE_PX or max(self.shape) > MAX_SIDE_PX:
            raise RosRlError(
                f"The workspace is {self.shape[1]} x {self.shape[0]} pixels, but each side must have "
                f"{MIN_SIDE_PX} to {MAX_SIDE_PX}. Give its edges in metres, or change the resolution."
            )

    @classmethod
    def from_bounds(cls, bounds_m: list[float], resolution_m: float, frame: str = "base_link") -> "Workspace":
        """Return the workspace with the bounds [x_min, x_max, y_min, y_max, z_min, z_max]."""
        x0, x1, y0, y1, z0, z1 = (float(bound) for bound in bounds_m)
        return cls(frame, x0, x1, y0, y1, z0, z1, float(resolution_m))

    @property
    def bounds_m(self) -> list[float]:
        """The bounds as [x_min, x_max, y_min, y_max, z_min, z_max]."""
        return [self.x_min_m, self.x_max_m, self.y_min_m, self.y_max_m, self.z_min_m, self.z_max_m]

    @property
    def shape(self) -> tuple[int, int]:
        """The (rows, columns) of a heightmap of this workspace."""
        return self.to_pixels(self.y_max_m - self.y_min_m), self.to_pixels(self.x_max_m - self.x_min_m)

    @property
    def centre_m(self) -> tuple[float, float]:
        """The (x, y) of the workspace's centre."""
        return (self.x_min_m + self.x_max_m) / 2, (self.y_min_m + self.y_max_m) / 2

    def to_pixels(self, length_m: float) -> int:
        """Return a length as the nearest whole number of pixels."""
        return round(length_m / self.resolution_m)

    def centres_m(self) -> Array:
        """Return the (x, y) of each pixel's centre, as (rows, columns, 2)."""
        rows, columns = np.mgrid[: self.shape[0], : self.shape[1]] + 0.5
        return np.asarray(np.dstack([columns, rows]) * self.resolution_m + (self.x_min_m, self.y_min_m))

    def margin_m(self, x_m: float, y_m: float) -> float:
        """Return the distance from a point to the nearest side, which is negative outside the box."""
        return min(x_m - self.x_min_m, self.x_max_m - x_m, y_m - self.y_min_m, self.y_max_m - y_m)

    def pixel_at(self, x_m: float, y_m: float) -> tuple[int, int]:
        """Return the (row, column) of the pixel that contains a point, or of the nearest one if it is outside."""
        rows, columns = self.shape
        row, column = int((y_m - self.y_min_m) / self.resolution_m), int((x_m - self.x_min_m) / self.resolution_m)
        return min(max(row, 0), rows - 1), min(max(column, 0), columns - 1)
