"""Where a camera's frames are in the workspace's frame."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.camera_settings import CameraConfig
from ros_rl.core.settings import Settings
from ros_rl.store.pose_files import read_mount


class Placement:
    """Places a camera by its pose file, or else by tf alone."""

    def __init__(self, camera: CameraConfig, settings: Settings) -> None:
        self._mount = read_mount(Path(camera.pose).expanduser(), camera.on_wrist) if camera.pose else None
        self._base, self._flange = settings.workspace.frame, settings.robot.flange_frame

    def pose(self, frame: str, optical_frame: Callable[[], str], look_up: Callable[[str, str], Array]) -> Array:
        """Return workspace_from_frame.

        Args:
            frame: One of the camera's tf frames.
            optical_frame: Gives the frame that a pose file places if it names none.
            look_up: Gives target_from_source from tf.
        """
        if not (mount := self._mount):
            return look_up(self._base, frame)
        parent = mount.parent_frame or (self._flange if mount.on_wrist else self._base)
        camera_from_frame = look_up(mount.camera_frame or optical_frame(), frame)
        return np.asarray(look_up(self._base, parent) @ mount.parent_from_camera @ camera_from_frame)
