"""A faster skill context that reads the simulator's true state. It is for training only."""

import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.settings import Settings
from ros_rl.sim.devices import simulated_cell
from ros_rl.sim.world import World
from ros_rl.skills.context import YAW_RAD, SkillContext
from ros_rl.skills.scenes import BOWL_BLOCK, CUBE_BLOCK


class PrivilegedSkillContext(SkillContext):
    """Teleports the arm into the workspace, skips collision checks, and replaces the tracker by noisy true poses.

    The physics, the limits on a step and the coarse heightmaps are the same as in `SkillContext`. An environment uses
    this context with `draft=True`.
    """

    def __init__(self, settings: Settings, position_noise_m: float = 0.003) -> None:
        """Create a simulated workcell. `position_noise_m` is the standard deviation added to true positions."""
        settings = settings.updated({"safety.blind_height_m": 0})
        self.world = World(settings)
        self.local_cell = simulated_cell(self.world)
        self._position_noise_m = position_noise_m
        self._noise_rng = np.random.default_rng(0)
        self._home_rad = self.world.joints_rad
        super().__init__(self.local_cell, settings)

    def begin(self, rng: np.random.Generator | None = None) -> None:
        """Reset the step count and the logs. A trial's `rng` also draws the position noise."""
        super().begin(rng)
        self._noise_rng = rng or self._noise_rng

    def park(self) -> bool:
        """Teleport the arm home, and return False, since it takes nothing along."""
        self.forget()
        self.local_cell.executor.forget_table()
        self.world.teleport_arm(self._home_rad)
        return False

    def enter(self, xy_m: Array, height_m: float, blind: bool = False, yaw_rad: float = YAW_RAD) -> None:
        """Teleport the tool into the workspace."""
        tool = np.array([*xy_m, self.workspace.z_min_m + height_m, yaw_rad])
        self.park()
        self.world.teleport_arm(self.world.kinematics.inverse(tool, self._home_rad)[0])
        self._record_state(self.local_cell.executor.enter(tool, None, checked=False))

    def scan_at(self, xy_m: Array) -> Array | None:
        """Log the point without moving, and find nothing, because an explorer is trained to cover the whole table."""
        self.paths_m.setdefault("tool", []).append(xy_m.round(3).tolist())
        return None

    @property
    def cube_m(self) -> Array:
        """The cube's true (x, y) plus noise, or the tool's while it holds the cube."""
        return self.arm.tool[:2] if self.entered and self.arm.holding else self._noisy_position_m(CUBE_BLOCK)

    @property
    def bowl_m(self) -> Array:
        """The bowl's true (x, y) plus noise."""
        return self._noisy_position_m(BOWL_BLOCK)

    def _noisy_position_m(self, block: int) -> Array:
        noise_m = self._noise_rng.normal(0, self._position_noise_m, 2)
        return np.asarray(self.world.block_positions_m[block, :2] + noise_m)
