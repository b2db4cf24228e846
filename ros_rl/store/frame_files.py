"""A camera frame that was saved as files."""

import io
import math
import zipfile
from pathlib import Path

import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.files import read_bytes
from ros_rl.core.frames import Frame, View, check_image_size
from ros_rl.perception.images import decode_color, decode_depth, depth_in_metres, float_depth_scale_m
from ros_rl.store.intrinsics_files import read_intrinsics

_MAX_BYTES = 200_000_000
_NPY, _ZIP = b"\x93NUMPY", b"PK\x03\x04"


def read_depth_file(path: Path) -> Array:
    """Return a depth image's values as they are stored: whole numbers or floats."""
    data, source = read_bytes(path, "depth image", _MAX_BYTES), f"The depth image '{path}'"
    return _numpy_depth(data, source) if data.startswith((_NPY, _ZIP)) else decode_depth(data, source)


def read_frame(
    values: Array, color: Path | None, depth_scale_m: float | None, intrinsics: Path, base_from_camera: Array
) -> Frame:
    """Make a frame of `read_depth_file`'s values, which need no scale as floats, and an aligned colour image."""
    if depth_scale_m is not None and not 0 < depth_scale_m < math.inf:
        raise RosRlError(f"The depth scale is {depth_scale_m}. Give the metres in one step: 0.001 for millimetres.")
    if depth_scale_m is None and values.dtype.kind != "f":
        raise RosRlError("The depth is in whole numbers. Give their unit with --depth-scale: 0.001 for millimetres.")
    depth_scale_m = depth_scale_m or float_depth_scale_m(values)
    lens = read_intrinsics(intrinsics, values.shape[1], values.shape[0])
    depth_view, color_view = View(depth_in_metres(values, depth_scale_m), lens, base_from_camera), None
    if color is not None:
        rgb = decode_color(read_bytes(color, "colour image", _MAX_BYTES), f"The colour image '{color}'")
        if rgb.shape[:2] != values.shape:
            raise RosRlError(
                f"The colour image is {rgb.shape[1]} x {rgb.shape[0]} and the depth {lens.width} x {lens.height}. "
                "Use depth that is aligned to the colour, or leave the colour out."
            )
        color_view = View(rgb, lens, base_from_camera)
    return Frame(depth_view, color_view, depth_scale_m, "--depth-scale")


def _numpy_depth(data: bytes, source: str) -> Array:
    try:
        array = np.load(io.BytesIO(_depth_entry(data, source) if data.startswith(_ZIP) else data), allow_pickle=False)
    except RosRlError:
        raise
    except Exception:  # zipfile, its codecs and NumPy's header parser raise a dozen kinds
        raise RosRlError(f"{source} is cut off, or holds Python objects. Save one array with numpy.save.") from None
    values = np.squeeze(array)
    if values.ndim != 2 or values.dtype.kind not in "uif" or values.dtype.itemsize == 1:
        raise RosRlError(
            f"{source} holds {array.dtype} of shape {array.shape}, which is not depth. "
            "Save one image of floats or 16-bit integers."
        )
    check_image_size(values.shape[1], values.shape[0], source)
    return np.ascontiguousarray(values)


def _depth_entry(data: bytes, source: str) -> bytes:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        entries = archive.infolist()
        named = [each for each in entries if each.filename == "depth.npy"]
        named = named or [each for each in entries if "depth" in each.filename.lower()] or entries
        if len(named) != 1:
            names = ", ".join(each.filename.removesuffix(".npy") for each in entries[:20])
            raise RosRlError(f"{source} holds the arrays {names}. Name one of them 'depth', or save it alone.")
        if named[0].file_size > _MAX_BYTES:
            raise RosRlError(f"{source} unpacks to over {_MAX_BYTES // 10**6} MB, the limit. Check the path.")
        return archive.read(named[0])
