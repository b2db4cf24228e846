"""Assembly of an RGB-D frame from a camera's messages."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from ros_rl.conversions.images import read_color, read_depth, read_intrinsics
from ros_rl.conversions.topics import is_rectified
from ros_rl.core.arrays import Array
from ros_rl.core.camera_settings import CameraConfig
from ros_rl.core.frames import Frame, View


@dataclass(frozen=True)
class ImageWithInfo:
    """One image, its CameraInfo, and the topic that it came on."""

    image: Any
    info: Any
    topic: str


def optical_frame(depth_frame: str, color_frame: str, is_connected: Callable[[str, str], bool]) -> str:
    """Return the tf frame to which a pose without a frame name belongs: the colour camera's optical frame.

    It does not depend on whether the present frame has colour, or a dropped image would move the camera.

    Args:
        depth_frame: The depth image's `frame_id`.
        color_frame: The `frame_id` of any colour message so far; empty if there was none.
        is_connected: Tells whether tf connects two frames.
    """
    if color_frame or "depth" not in depth_frame:
        return color_frame or depth_frame
    siblings = (word.join(depth_frame.rsplit("depth", 1)) for word in ("color", "rgb"))
    return next((frame for frame in siblings if is_connected(frame, depth_frame)), depth_frame)


def read_frame(images: Mapping[str, ImageWithInfo], camera: CameraConfig, pose_of: Callable[[str], Array]) -> Frame:
    """Decode a camera's messages into a frame.

    Args:
        images: Keyed `depth` and, if there is colour, `color`.
        camera: Gives the depth scale.
        pose_of: Returns the 4 x 4 pose of a tf frame in the workspace's frame.
    """

    def view(source: ImageWithInfo, pixels: Array) -> View:
        intrinsics = read_intrinsics(source.info, is_rectified(source.topic))
        return View(pixels, intrinsics, pose_of(source.image.header.frame_id))

    depth_m, scale = read_depth(images["depth"].image, camera)
    color = images.get("color")
    return Frame(view(images["depth"], depth_m), view(color, read_color(color.image)) if color else None, *scale)
