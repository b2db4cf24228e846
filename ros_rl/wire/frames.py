"""A frame from a camera's messages."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from ros_rl.core.arrays import Array
from ros_rl.core.frames import Frame, View
from ros_rl.wire.images import read_color, read_depth, read_intrinsics
from ros_rl.wire.topics import is_rectified


@dataclass(frozen=True)
class Shot:
    """One image, its CameraInfo, and the topic that it came on."""

    image: Any
    info: Any
    topic: str


def optical_frame(shots: Mapping[str, Shot]) -> str:
    """Of the colour, or else of the depth."""
    return str(shots.get("color", shots["depth"]).image.header.frame_id)


def read_frame(shots: Mapping[str, Shot], depth_scale_m: float, pose_of: Callable[[str], Array]) -> Frame:
    """The shots are keyed `depth` and `color`. `pose_of` places a tf frame."""

    def view(shot: Shot, pixels: Array) -> View:
        return View(pixels, read_intrinsics(shot.info, is_rectified(shot.topic)), pose_of(shot.image.header.frame_id))

    (depth_m, scale_m), color = read_depth(shots["depth"].image, depth_scale_m), shots.get("color")
    return Frame(view(shots["depth"], depth_m), view(color, read_color(color.image)) if color else None, scale_m)
