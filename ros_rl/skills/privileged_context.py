"""A quicker station, for training alone."""

import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.settings import Settings
from ros_rl.sim.devices import simulated_cell
from ros_rl.sim.world import World
from ros_rl.skills.context import YAW_RAD, SkillContext


class PrivilegedSkillContext(SkillContext):
    """The arm is put where it enters, its steps are not checked for collisions, and the tracker is imitated.

    The physics, the limits of a step and the glances are the same as ever.
    """

    def __init__(self, settings: Settings, error_m: float = 0.003) -> None:
        settings = settings.updated({"safety.blind_height_m": 0})
        self.world, self._error_m, self._noise = World(settings), error_m, np.random.default_rng(0)
        self.local = simulated_cell(self.world)
        self._home_rad = self.world.joints_rad
        super().__init__(self.local, settings)

    def begin(self, rng: np.random.Generator | None = None) -> None:
        super().begin(rng)
        self._noise = rng or self._noise

    def park(self) -> bool:
        self.forget()
        self.local.executor.forget_table()
        self.world.place_arm(self._home_rad)
        return False

    def enter(self, spot_m: Array, height_m: float, blind: bool = False) -> None:
        tool = np.array([*spot_m, self.workspace.z_min_m + height_m, YAW_RAD])
        self.park()
        self.world.place_arm(self.world.kinematics.inverse(tool, self._home_rad)[0])
        self._note(self.local.executor.enter(tool, None, checked=False))

    def survey(self, spot_m: Array) -> Array | None:
        """An explorer is trained to cover the table, so it finds nothing."""
        self.paths_m.setdefault("tool", []).append(spot_m.round(3).tolist())
        return None

    @property
    def cube_m(self) -> Array:
        return self.arm.tool[:2] if self.entered and self.arm.holding else self._tracked(0)

    @property
    def bowl_m(self) -> Array:
        return self._tracked(1)

    def _tracked(self, block: int) -> Array:
        return np.asarray(self.world.block_positions_m[block, :2] + self._noise.normal(0, self._error_m, 2))
