"""Compression for a run's database: heightmap layers as PNG or JPEG, and episode data as safetensors with zstd."""

import cv2
import numpy as np
import safetensors.numpy
import zstandard

from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.records import EpisodeData

HEIGHT_STEP_M = 0.0005  # The quantisation of stored heights: a third of a depth camera's noise.
_MAX_LOSSLESS_BYTES_PER_PIXEL = 0.35  # A real camera's noise takes six times this, and would treble a run's size.
_MAX_EPISODE_BYTES = 900_000_000  # Below SQLite's limit for a row.
_JPEG_OPTIONS = [cv2.IMWRITE_JPEG_QUALITY, 88]
# Noise and missing pixels make PNG's filters useless, so they are turned off where OpenCV is new enough to allow it.
_PNG_FILTER_NONE = 8
_PNG_FILTER_OPTION = getattr(cv2, "IMWRITE_PNG_FILTER", None)
_PNG_OPTIONS = [cv2.IMWRITE_PNG_COMPRESSION, 3, *([_PNG_FILTER_OPTION, _PNG_FILTER_NONE] if _PNG_FILTER_OPTION else [])]


def pack_heights(height_m: Array) -> bytes:
    """Encode (rows, columns) heights as a 16-bit PNG: 0 where NaN, otherwise 1 plus the height in `HEIGHT_STEP_M`."""
    steps = np.clip(np.nan_to_num(np.rint(height_m / HEIGHT_STEP_M) + 1, nan=0), 0, 2**16 - 1)
    return cv2.imencode(".png", steps.astype(np.uint16), _PNG_OPTIONS)[1].tobytes()


def unpack_heights(data: bytes) -> Array:
    """Decode the output of `pack_heights` to float32 heights in metres, NaN where unobserved."""
    steps = _decode_image(data).astype(np.float32)
    return np.where(steps == 0, np.float32(np.nan), (steps - 1) * np.float32(HEIGHT_STEP_M))


def pack_color(color: Array, height_m: Array) -> bytes:
    """Encode a (rows, columns, 3) RGB layer as PNG if that is small, and otherwise as JPEG.

    For JPEG, the pixels whose height is NaN are filled from their neighbours first, so that black does not bleed.
    """
    bgr = cv2.cvtColor(color, cv2.COLOR_RGB2BGR)
    lossless = cv2.imencode(".png", bgr, _PNG_OPTIONS)[1].tobytes()
    if len(lossless) <= _MAX_LOSSLESS_BYTES_PER_PIXEL * height_m.size:
        return lossless
    filled = np.where(np.isnan(height_m)[..., None], cv2.dilate(bgr, np.ones((5, 5), np.uint8)), bgr)
    return min(lossless, cv2.imencode(".jpg", filled, _JPEG_OPTIONS)[1].tobytes(), key=len)


def unpack_color(data: bytes, height_m: Array) -> Array:
    """Decode the output of `pack_color` to RGB, black where the height is NaN."""
    color = cv2.cvtColor(_decode_image(data), cv2.COLOR_BGR2RGB)
    if not data.startswith(b"\x89PNG"):
        color[np.isnan(height_m)] = 0
    return color


def pack_episode_data(episode_data: EpisodeData) -> bytes:
    """Compress an episode's signals, raising RosRlError if they would not fit in a database row."""
    if (size := sum(signal.nbytes for signal in episode_data.values())) > _MAX_EPISODE_BYTES:
        raise RosRlError(
            f"An episode's steps take {size // 10**6} MB, and the limit is {_MAX_EPISODE_BYTES // 10**6}. "
            "Shrink its images with wrappers.side_px, or shorten it."
        )
    return zstandard.compress(
        safetensors.numpy.save({name: np.ascontiguousarray(signal) for name, signal in episode_data.items()})
    )


def unpack_episode_data(data: bytes) -> EpisodeData:
    """Decode the output of `pack_episode_data`, with the signals sorted by name."""
    try:
        if zstandard.frame_content_size(data) <= 1.01 * _MAX_EPISODE_BYTES:
            return dict(sorted(safetensors.numpy.load(zstandard.decompress(data)).items()))
    except (zstandard.ZstdError, safetensors.SafetensorError, KeyError, TypeError):
        pass
    raise RosRlError("An episode's steps in the run are damaged. Restore the run from a copy.")


def _decode_image(data: bytes) -> Array:
    image = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    if image is None:
        raise RosRlError("A heightmap in the run is damaged. Restore the run from a copy.")
    return image
