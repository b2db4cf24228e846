"""Decoding of sensor_msgs Image, CompressedImage and CameraInfo, with cv_bridge's encodings and conventions."""

import struct
from dataclasses import replace
from typing import Any

import cv2
import numpy as np

from ros_rl.conversions.rvl import decode_rvl
from ros_rl.core.arrays import Array
from ros_rl.core.camera_settings import CameraConfig
from ros_rl.core.errors import RosRlError
from ros_rl.core.frames import Intrinsics, check_image_size
from ros_rl.core.intrinsics_checks import checked_intrinsics
from ros_rl.perception.images import decode_color, decode_depth, depth_in_metres, float_depth_scale_m

_DEPTH_TYPES = {"16UC1": "u2", "mono16": "u2", "32FC1": "f4", "64FC1": "f8"}
_COLOR_CHANNELS = {"rgb8": (0, 1, 2), "bgr8": (2, 1, 0), "rgba8": (0, 1, 2), "bgra8": (2, 1, 0), "mono8": (0, 0, 0)}


def read_depth(message: Any, camera: CameraConfig) -> tuple[Array, tuple[float, str]]:
    """Return the depth in metres, with the scale that was applied and the name of the setting that changes it."""
    if hasattr(message, "format"):
        values = _decompress_depth(message.format, bytes(message.data))
    elif message.encoding in _DEPTH_TYPES:
        values = _pixels(message, _DEPTH_TYPES[message.encoding], 1, "The depth image")[..., 0]
    else:
        fault = {"": "no encoding", "mono8": "8-bit data", "8UC1": "8-bit data"}.get(message.encoding)
        fault = fault or ("colour" if message.encoding in _COLOR_CHANNELS else "an unknown encoding")
        raise RosRlError(
            f"The depth topic carries {fault} ('{message.encoding}'). "
            f"Set camera.depth_topic to one in {', '.join(_DEPTH_TYPES)}."
        )
    scale_m, name = camera.depth_scale_m, "depth_scale_m"
    if values.dtype.kind == "f":
        scale_m, name = camera.float_depth_scale_m or float_depth_scale_m(values), "float_depth_scale_m"
    return depth_in_metres(values, scale_m), (scale_m, f"{camera.key}.{name}")


def read_color(message: Any) -> Array:
    """Decode an Image or CompressedImage to uint8 RGB (height, width, 3)."""
    if hasattr(message, "format"):
        return decode_color(bytes(message.data), "The compressed colour image")
    if message.encoding not in _COLOR_CHANNELS:
        raise RosRlError(
            f"The colour topic carries the encoding '{message.encoding}'. "
            f"Set camera.color_topic to one in {', '.join(_COLOR_CHANNELS)}."
        )
    channels = 1 if message.encoding == "mono8" else len(message.encoding) - 1
    pixels = _pixels(message, "u1", channels, "The colour image")
    if message.encoding == "rgb8":
        return np.ascontiguousarray(pixels)
    return cv2.merge([np.ascontiguousarray(pixels[..., channel]) for channel in _COLOR_CHANNELS[message.encoding]])


def read_mask(message: Any) -> Array:
    """Decode an Image of one 8-bit channel to a boolean mask (height, width)."""
    if message.encoding not in ("mono8", "8UC1"):
        raise RosRlError(f"The mask has the encoding '{message.encoding}'. Give it as mono8.")
    return np.asarray(_pixels(message, "u1", 1, "The mask")[..., 0] != 0)


def read_intrinsics(info: Any, rectified: bool = False) -> Intrinsics:
    """Return the intrinsics of the images as they are published: after binning and the region of interest.

    A `rectified` image is described by the projection matrix P, without distortion, if the CameraInfo has one.
    """
    use_projection, roi = rectified and info.p[0], info.roi
    matrix = np.reshape(info.p, (3, 4))[:, :3].ravel() if use_projection else info.k
    intrinsics = checked_intrinsics(list(matrix), info.width, info.height, "The CameraInfo", size_stated=True)
    intrinsics = replace(
        intrinsics,
        distortion=() if use_projection else tuple(map(float, info.d)),
        distortion_model=info.distortion_model,
    )
    return intrinsics.cropped((roi.x_offset, roi.y_offset, roi.width, roi.height), (info.binning_x, info.binning_y))


def _pixels(message: Any, sample_type: str, channels: int, source: str) -> Array:
    """Return an Image's samples as (height, width, channels), without the rows' padding."""
    check_image_size(message.width, message.height, source)
    sample = np.dtype((">" if message.is_bigendian else "<") + sample_type)
    row_bytes = message.width * channels * sample.itemsize
    if message.step < row_bytes or len(message.data) != message.step * message.height:
        raise RosRlError(
            f"{source} has {len(message.data)} bytes in rows of {message.step}, which is not "
            f"{message.width} x {message.height} of {message.encoding}. Check the camera's driver."
        )
    rows = np.frombuffer(message.data, np.uint8).reshape(message.height, message.step)[:, :row_bytes]
    return np.ascontiguousarray(rows).view(sample).reshape(message.height, message.width, channels)


def _decompress_depth(image_format: str, data: bytes) -> Array:
    source = "The compressed depth image"
    if "compressedDepth" not in image_format:
        if "jpeg" in image_format.lower() or "jpg" in image_format.lower():
            raise RosRlError("The depth topic carries JPEG, which cannot hold depth. Use its /compressedDepth instead.")
        return decode_depth(data, source)
    try:
        _, numerator, offset = struct.unpack_from("<iff", data)
        if image_format.rstrip().endswith("rvl"):
            width, height = struct.unpack_from("<II", data, 12)
            check_image_size(width, height, source)
            values = decode_rvl(data[20:], width * height).reshape(height, width)
        else:
            values = decode_depth(data[12:], source)
    except (struct.error, ValueError) as error:
        raise RosRlError(f"{source} is cut off or damaged ({error}). Check the link, or use the raw topic.") from None
    if not image_format.startswith("32FC1"):
        return values
    with np.errstate(all="ignore"):  # float depth travels as quantised inverse depth
        return np.where(values == 0, np.nan, numerator / (values.astype(np.float32) - offset))
