"""Finding a camera's pose in the workspace frame, from its extrinsics file and tf."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.camera_settings import CameraConfig
from ros_rl.core.settings import Settings
from ros_rl.store.pose_files import read_mount


class CameraPoseResolver:
    """Resolves the poses of one camera's tf frames, using its pose file if it has one and otherwise tf alone."""

    def __init__(self, camera: CameraConfig, settings: Settings) -> None:
        self._mount = read_mount(Path(camera.pose).expanduser(), camera.on_wrist) if camera.pose else None
        self._base_frame = settings.workspace.frame
        self._flange_frame = settings.robot.flange_frame

    @property
    def on_wrist(self) -> bool:
        """Whether the pose file puts the camera on the wrist."""
        return bool(self._mount and self._mount.on_wrist)

    def pose(self, frame: str, optical_frame: Callable[[], str], look_up: Callable[[str, str], Array]) -> Array:
        """Return the 4 x 4 transform workspace_from_frame.

        Args:
            frame: One of the camera's tf frames.
            optical_frame: Returns the frame that the pose file refers to, if the file names none.
            look_up: Takes a target and a source frame, and returns target_from_source from tf.
        """
        if not (mount := self._mount):
            return look_up(self._base_frame, frame)
        parent = mount.parent_frame or (self._flange_frame if mount.on_wrist else self._base_frame)
        camera_from_frame = look_up(mount.camera_frame or optical_frame(), frame)
        return np.asarray(look_up(self._base_frame, parent) @ mount.parent_from_camera @ camera_from_frame)
