"""A heightmap's layers as images, and a track as compressed tensors."""

import cv2
import numpy as np
import safetensors.numpy
import zstandard

from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.records import EpisodeData

HEIGHT_STEP_M = 0.0005  # a third of a depth camera's noise
_LOSSLESS_BYTES_PER_CELL = 0.35  # a real camera's grain takes six times that, and would treble a run's size
_MAX_TRACK_BYTES = 900_000_000  # under what SQLite holds in a row
_JPEG = [cv2.IMWRITE_JPEG_QUALITY, 88]
# Noise and pinholes defeat PNG's filters. Older OpenCVs cannot turn them off.
_FILTER = getattr(cv2, "IMWRITE_PNG_FILTER", None)
_PNG = [cv2.IMWRITE_PNG_COMPRESSION, 3, *([_FILTER, 8] if _FILTER else [])]


def pack_heights(height_m: Array) -> bytes:
    """16 bits a cell: 0 where unseen, otherwise one more than the number of steps."""
    steps = np.clip(np.nan_to_num(np.rint(height_m / HEIGHT_STEP_M) + 1, nan=0), 0, 2**16 - 1)
    return cv2.imencode(".png", steps.astype(np.uint16), _PNG)[1].tobytes()


def unpack_heights(data: bytes) -> Array:
    steps = _decoded(data).astype(np.float32)
    return np.where(steps == 0, np.float32(np.nan), (steps - 1) * np.float32(HEIGHT_STEP_M))


def pack_color(color: Array, height_m: Array) -> bytes:
    """PNG where that is small. Otherwise JPEG, with the unseen cells filled in so that they do not bleed."""
    bgr = cv2.cvtColor(color, cv2.COLOR_RGB2BGR)
    lossless = cv2.imencode(".png", bgr, _PNG)[1].tobytes()
    if len(lossless) <= _LOSSLESS_BYTES_PER_CELL * height_m.size:
        return lossless
    filled = np.where(np.isnan(height_m)[..., None], cv2.dilate(bgr, np.ones((5, 5), np.uint8)), bgr)
    return min(lossless, cv2.imencode(".jpg", filled, _JPEG)[1].tobytes(), key=len)


def unpack_color(data: bytes, height_m: Array) -> Array:
    color = cv2.cvtColor(_decoded(data), cv2.COLOR_BGR2RGB)
    if not data.startswith(b"\x89PNG"):
        color[np.isnan(height_m)] = 0
    return color


def pack_track(track: EpisodeData) -> bytes:
    if (size := sum(each.nbytes for each in track.values())) > _MAX_TRACK_BYTES:
        raise RosRlError(
            f"An episode's steps take {size // 10**6} MB, and the limit is {_MAX_TRACK_BYTES // 10**6}. "
            "Shrink its images with wrappers.side_px, or shorten it."
        )
    return zstandard.compress(
        safetensors.numpy.save({name: np.ascontiguousarray(each) for name, each in track.items()})
    )


def unpack_track(data: bytes) -> EpisodeData:
    try:
        if zstandard.frame_content_size(data) <= 1.01 * _MAX_TRACK_BYTES:
            return dict(sorted(safetensors.numpy.load(zstandard.decompress(data)).items()))
    except (zstandard.ZstdError, safetensors.SafetensorError, KeyError, TypeError):
        pass
    raise RosRlError("An episode's steps in the run are damaged. Restore the run from a copy.")


def _decoded(data: bytes) -> Array:
    image = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    if image is None:
        raise RosRlError("A heightmap in the run is damaged. Restore the run from a copy.")
    return image
