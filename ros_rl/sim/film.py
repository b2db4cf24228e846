"""A film of the arm at work."""

import mujoco
import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.frames import Intrinsics
from ros_rl.core.poses import looking_at
from ros_rl.perception.pictures import encode_gif
from ros_rl.sim.raycast import RayCaster
from ros_rl.sim.world import World

_EVERY_S, _SPEED_UP, _MAX_FRAMES = 0.24, 4, 300
_LENS = Intrinsics(480, 330, 470.0, 470.0, 240.0, 165.0)


class Film:
    """Notes poses while the present scene lasts, which costs next to nothing, and draws them afterwards."""

    def __init__(self, world: World) -> None:
        self._world, self._model = world, world.model
        self._poses: list[Array] = []
        self._due_s = world.time_s
        self._note()
        world.watchers.append(self._note)

    def stop(self) -> None:
        self._world.watchers.remove(self._note)

    def develop(self) -> bytes:
        """A GIF at four times the true speed."""
        workspace = self._world.settings.workspace
        target_m = np.array([*workspace.centre_m, workspace.z_min_m]) + np.array([-0.1, -0.03, 0.22])
        eye_m = target_m + np.array([1.05, 0.55, 0.6])
        caster = RayCaster(_LENS, looking_at(eye_m, target_m, np.cross(target_m - eye_m, (0, 0, 1))))
        self._model.opt.enableflags = 0  # a sleeping body's pose would not be recomputed
        data, pictures = mujoco.MjData(self._model), []
        for pose in self._poses:
            data.qpos[:] = pose
            mujoco.mj_forward(self._model, data)
            pictures.append(caster.render(self._model, data)[1])
        return encode_gif(pictures, _EVERY_S / _SPEED_UP)

    def _note(self) -> None:
        if self._world.time_s >= self._due_s - 1e-6 and len(self._poses) < _MAX_FRAMES:
            self._due_s += _EVERY_S
            self._poses.append(self._world.data.qpos.copy())
