"""A heightmap's layers as PNG images."""

import cv2
import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError

HEIGHT_STEP_M = 0.0005  # a third of a depth camera's noise


def pack_heights(height_m: Array) -> bytes:
    """16 bits a cell: 0 where unseen, otherwise one more than the number of steps."""
    steps = np.clip(np.nan_to_num(np.rint(height_m / HEIGHT_STEP_M) + 1, nan=0), 0, 2**16 - 1)
    return cv2.imencode(".png", steps.astype(np.uint16))[1].tobytes()


def unpack_heights(data: bytes) -> Array:
    steps = _decoded(data).astype(np.float32)
    return np.where(steps == 0, np.float32(np.nan), (steps - 1) * np.float32(HEIGHT_STEP_M))


def unpack_color(data: bytes) -> Array:
    return cv2.cvtColor(_decoded(data), cv2.COLOR_BGR2RGB)


def _decoded(data: bytes) -> Array:
    image = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    if image is None:
        raise RosRlError("A heightmap in the run is damaged. Restore the run from a copy.")
    return image
