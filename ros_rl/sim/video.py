"""A video of the simulated arm at work."""

import mujoco
import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.frames import Intrinsics
from ros_rl.core.poses import look_at_pose
from ros_rl.core.workspace import Workspace
from ros_rl.perception.pictures import encode_gif
from ros_rl.sim.raycast import RayCaster
from ros_rl.sim.world import World

_FRAME_PERIOD_S = 0.24  # In simulated time.
PLAYED_FRAME_S = _FRAME_PERIOD_S / 4
_INTRINSICS = Intrinsics(480, 330, 470.0, 470.0, 240.0, 165.0)


class VideoRecorder:
    """Records joint positions as the simulation advances, which costs almost nothing, and renders them afterwards.

    Recording begins at once. Stop it before the next scene is loaded.
    """

    def __init__(self, world: World, max_frames: int = 500) -> None:
        self._max_frames = max_frames
        self._world = world
        self._model = world.model
        self._states: list[Array] = []
        self._next_frame_s = world.time_s
        self._record()
        world.after_advance.append(self._record)

    def stop(self) -> None:
        """Stop recording."""
        self._world.after_advance.remove(self._record)

    def render(self) -> list[Array]:
        """Render the recording as RGB pictures. Played for `PLAYED_FRAME_S` each, they run at four times the speed."""
        caster = overview_camera(self._world.settings.workspace)
        self._model.opt.enableflags = 0  # A sleeping body's pose would not be recomputed.
        data, images = mujoco.MjData(self._model), []
        for state in self._states:
            data.qpos[:] = state
            mujoco.mj_forward(self._model, data)
            images.append(caster.render(self._model, data)[1])
        return images

    def render_gif(self) -> bytes:
        """Render the recording as a GIF."""
        return encode_gif(self.render(), PLAYED_FRAME_S)

    def _record(self) -> None:
        if self._world.time_s >= self._next_frame_s - 1e-6 and len(self._states) < self._max_frames:
            self._next_frame_s += _FRAME_PERIOD_S
            self._states.append(self._world.data.qpos.copy())


def overview_camera(workspace: Workspace) -> RayCaster:
    """Return a camera that sees the arm and the table from the front."""
    target_m = np.array([*workspace.centre_m, workspace.z_min_m]) + np.array([-0.1, -0.03, 0.22])
    eye_m = target_m + np.array([1.05, 0.55, 0.6])
    return RayCaster(_INTRINSICS, look_at_pose(eye_m, target_m, np.cross(target_m - eye_m, (0, 0, 1))))
