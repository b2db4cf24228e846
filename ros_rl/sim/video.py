"""A video of the simulated arm at work, as a GIF (the setting `sim.film`)."""

import mujoco
import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.frames import Intrinsics
from ros_rl.core.poses import look_at_pose
from ros_rl.perception.pictures import encode_gif
from ros_rl.sim.raycast import RayCaster
from ros_rl.sim.world import World

_FRAME_PERIOD_S = 0.24  # In simulated time.
_SPEED_UP = 4
_MAX_FRAMES = 500
_INTRINSICS = Intrinsics(480, 330, 470.0, 470.0, 240.0, 165.0)


class VideoRecorder:
    """Records joint positions as the simulation advances, which costs almost nothing, and renders them afterwards.

    Recording begins at once. Stop it before the next scene is loaded.
    """

    def __init__(self, world: World) -> None:
        self._world = world
        self._model = world.model
        self._states: list[Array] = []
        self._next_frame_s = world.time_s
        self._record()
        world.after_advance.append(self._record)

    def stop(self) -> None:
        """Stop recording."""
        self._world.after_advance.remove(self._record)

    def render_gif(self) -> bytes:
        """Render the recording as a GIF, at four times the simulated speed."""
        workspace = self._world.settings.workspace
        target_m = np.array([*workspace.centre_m, workspace.z_min_m]) + np.array([-0.1, -0.03, 0.22])
        eye_m = target_m + np.array([1.05, 0.55, 0.6])
        caster = RayCaster(_INTRINSICS, look_at_pose(eye_m, target_m, np.cross(target_m - eye_m, (0, 0, 1))))
        self._model.opt.enableflags = 0  # A sleeping body's pose would not be recomputed.
        data, images = mujoco.MjData(self._model), []
        for state in self._states:
            data.qpos[:] = state
            mujoco.mj_forward(self._model, data)
            _, color = caster.render(self._model, data)
            images.append(color)
        return encode_gif(images, _FRAME_PERIOD_S / _SPEED_UP)

    def _record(self) -> None:
        if self._world.time_s >= self._next_frame_s - 1e-6 and len(self._states) < _MAX_FRAMES:
            self._next_frame_s += _FRAME_PERIOD_S
            self._states.append(self._world.data.qpos.copy())
