"""The tote: a box without a lid, whose floor is the workspace."""

from dataclasses import dataclass
from typing import ClassVar

from ros_rl.core.settings_base import SettingsSection, setting
from ros_rl.core.workspace import Workspace

STANDARD_HEIGHT_M = 0.1  # What the flag --tote gives.
WALL_RANGE_M = 0.002, 0.05


@dataclass(frozen=True)
class ToteSettings(SettingsSection):
    """The tote that the objects lie in. Its walls stand upright on the table, just outside the workspace's sides."""

    key: ClassVar[str] = "tote"

    height_m: float = setting(0.0, "The height of the walls above the tote's floor; 0 for no tote.", "m", (0.0, 0.3))
    wall_m: float = setting(0.012, "The thickness of the walls, with any lip.", "m", WALL_RANGE_M)

    def walls_m(self, workspace: Workspace, min_thickness_m: float = 0.0) -> list[tuple[float, ...]]:
        """Return each wall as (x_min, x_max, y_min, y_max, z_min, z_max) in the base frame; none without a tote."""
        if not self.height_m:
            return []
        x0, x1, y0, y1, floor_z_m, _ = workspace.bounds_m
        wall_m = max(self.wall_m, min_thickness_m)
        outlines_m = [
            (x0 - wall_m, x0, y0 - wall_m, y1 + wall_m),
            (x1, x1 + wall_m, y0 - wall_m, y1 + wall_m),
            (x0, x1, y0 - wall_m, y0),
            (x0, x1, y1, y1 + wall_m),
        ]
        return [(*outline_m, floor_z_m, floor_z_m + self.height_m) for outline_m in outlines_m]
