"""Image files and raw pixels, to metres and RGB."""

import io
import warnings

import cv2
import numpy as np
from PIL import Image

from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.frames import MAX_PIXELS, check_image_size

_SATURATED = 2**16 - 1


def decode_color(data: bytes, source: str) -> Array:
    """uint8 RGB from the bytes of an image file."""
    image, _ = _decode(data, source)
    if image.ndim == 2 and image.dtype != np.uint8:
        raise RosRlError(f"{source} looks like depth, not colour. Check that the two are not swapped.")
    if image.dtype == np.uint16:
        image = (image >> 8).astype(np.uint8)
    return cv2.cvtColor(image, cv2.COLOR_GRAY2RGB if image.ndim == 2 else cv2.COLOR_BGR2RGB)


def decode_depth(data: bytes, source: str) -> Array:
    """The 16-bit or float values in the bytes of an image file."""
    image, kind = _decode(data, source)
    if kind == "JPEG" or image.dtype == np.uint8 or image.ndim != 2:
        fault = "a JPEG" if kind == "JPEG" else "8-bit" if image.ndim == 2 else "a colour image"
        raise RosRlError(f"{source} is {fault}, which cannot hold depth. Use the camera's 16-bit depth, as PNG.")
    return image


def depth_in_metres(values: Array, scale_m: float) -> Array:
    """float32, with NaN for each of the ways in which drivers say that there is no reading."""
    depth_m = np.multiply(values, np.float32(scale_m), dtype=np.float32)
    missing = ~((depth_m > 0) & (depth_m < np.inf))
    if values.dtype.kind == "u":
        missing |= values == _SATURATED
    np.copyto(depth_m, np.nan, where=missing)
    return np.asarray(depth_m)


def _decode(data: bytes, source: str) -> tuple[Array, str]:
    """Pillow checks the header and the checksums first; OpenCV keeps 16-bit samples as they are."""
    image = None
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(io.BytesIO(data)) as header:
            check_image_size(*header.size, source)
            kind = header.format or ""
            header.verify()
        image = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    except Image.DecompressionBombError:
        raise RosRlError(f"{source} has over {MAX_PIXELS:,} pixels. Choose another camera mode.") from None
    except (OSError, SyntaxError, ValueError, cv2.error):
        pass
    if image is None:
        raise RosRlError(f"{source} is not an image, or is cut off. Save it again as PNG.")
    return image, kind
