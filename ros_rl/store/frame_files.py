"""A camera frame that was saved as files."""

import math
from pathlib import Path

from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.files import read_bytes
from ros_rl.core.frames import Frame, View
from ros_rl.perception.images import decode_color, decode_depth, depth_in_metres
from ros_rl.store.calibration import read_intrinsics

_MAX_BYTES = 200_000_000


def read_frame(
    depth: Path, color: Path | None, depth_scale_m: float, intrinsics: Path, base_from_camera: Array
) -> Frame:
    """The colour image, if there is one, must be aligned with the depth."""
    if not 0 < depth_scale_m < math.inf:
        raise RosRlError(f"The depth scale is {depth_scale_m}. Give the metres in one step: 0.001 for millimetres.")
    values = decode_depth(read_bytes(depth, "depth image", _MAX_BYTES), f"The depth image '{depth}'")
    lens = read_intrinsics(intrinsics, values.shape[1], values.shape[0])
    depth_view = View(depth_in_metres(values, depth_scale_m), lens, base_from_camera)
    if color is None:
        return Frame(depth_view, None, depth_scale_m)
    rgb = decode_color(read_bytes(color, "colour image", _MAX_BYTES), f"The colour image '{color}'")
    if rgb.shape[:2] != values.shape:
        raise RosRlError(
            f"The colour image is {rgb.shape[1]} x {rgb.shape[0]} and the depth {lens.width} x {lens.height}. "
            "Use depth that is aligned to the colour, or leave the colour out."
        )
    return Frame(depth_view, View(rgb, lens, base_from_camera), depth_scale_m)
