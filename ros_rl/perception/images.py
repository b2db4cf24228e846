"""Decoding of image files and raw depth values into RGB and metres."""

import io
import warnings

import cv2
import numpy as np
from PIL import Image

from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.frames import MAX_PIXELS, check_image_size

_SATURATED = 2**16 - 1  # some drivers' mark for no reading
_MAX_MEDIAN_DEPTH_M = 50.0  # No camera sees a table from further away, or from nearer than this many millimetres.
_TIFF_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def decode_color(data: bytes, source: str) -> Array:
    """Decode an image file's bytes to uint8 RGB (height, width, 3). `source` names it in error messages."""
    image, _ = _decode(data, source)
    if image.ndim == 2 and image.dtype != np.uint8:
        raise RosRlError(f"{source} looks like depth, not colour. Check that the two are not swapped.")
    if image.dtype == np.uint16:
        image = (image >> 8).astype(np.uint8)
    return cv2.cvtColor(image, cv2.COLOR_GRAY2RGB if image.ndim == 2 else cv2.COLOR_BGR2RGB)


def decode_depth(data: bytes, source: str) -> Array:
    """Decode an image file's bytes to unscaled 16-bit or float depth. `source` names it in error messages."""
    image, kind = _decode(data, source)
    if kind == "JPEG" or image.dtype == np.uint8 or image.ndim != 2:
        fault = "a JPEG" if kind == "JPEG" else "8-bit" if image.ndim == 2 else "a colour image"
        raise RosRlError(f"{source} is {fault}, which cannot hold depth. Use the camera's 16-bit depth, as PNG.")
    return image


def float_depth_scale_m(values: Array) -> float:
    """Return 1 for float depth in metres, and 0.001 for float depth in millimetres."""
    sample = values[::7, ::7]
    readings = sample[(sample > 0) & (sample < np.inf)]
    return 0.001 if readings.size and np.median(readings) > _MAX_MEDIAN_DEPTH_M else 1.0


def depth_in_metres(values: Array, scale_m: float) -> Array:
    """Scale raw depth to float32 metres, with NaN for each of the ways in which drivers mark a missing reading."""
    with np.errstate(over="ignore", invalid="ignore"):
        depth_m = np.multiply(values, np.float32(scale_m), dtype=np.float32)
    missing = ~((depth_m > 0) & (depth_m < np.inf))
    if values.dtype.kind == "u":
        missing |= values == _SATURATED
    np.copyto(depth_m, np.nan, where=missing)
    return np.asarray(depth_m)


def _decode(data: bytes, source: str) -> tuple[Array, str]:
    """Return the samples as they are stored, and the format's name. The size is checked before anything is unpacked."""
    image = None
    try:
        with warnings.catch_warnings(action="ignore"):
            image, kind = _open_tiff(data, source) if data.startswith(_TIFF_MAGIC) else _open_other(data, source)
        image = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED) if image is None else image
    except Image.DecompressionBombError:
        raise RosRlError(f"{source} has over {MAX_PIXELS:,} pixels. Choose another camera mode.") from None
    except RosRlError:
        raise
    except Exception:  # The three libraries and their codecs raise a dozen kinds.
        image = None
    if image is None:
        raise RosRlError(f"{source} is not an image, or is cut off. Save it again as PNG.")
    return image, kind


def _open_other(data: bytes, source: str) -> tuple[None, str]:
    with Image.open(io.BytesIO(data)) as header:
        check_image_size(*header.size, source)
        header.verify()
        return None, header.format or ""


def _open_tiff(data: bytes, source: str) -> tuple[Array | None, str]:
    """Decode only 16-bit floats here. OpenCV cannot read those, but knows more kinds of compression."""
    import tifffile

    with tifffile.TiffFile(io.BytesIO(data)) as file:
        page = file.pages.first
        check_image_size(page.imagewidth, page.imagelength, source)
        is_half_float = page.dtype == np.float16 and page.size <= MAX_PIXELS
        return page.asarray() if is_half_float else None, "TIFF"
