"""Reading an RGB-D frame that was saved as image or NumPy files."""

import io
import math
import zipfile
from pathlib import Path

import numpy as np
from PIL import Image

from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.files import read_bytes
from ros_rl.core.frames import Frame, View, check_image_size
from ros_rl.perception.images import decode_color, decode_depth, depth_in_metres, float_depth_scale_m
from ros_rl.store.intrinsics_files import read_intrinsics

_MAX_BYTES = 200_000_000
_JPEG_NOISE = 64
_NPY_MAGIC = b"\x93NUMPY"
_ZIP_MAGIC = b"PK\x03\x04"


def read_depth_file(path: Path) -> Array:
    """Return a depth image's raw values as (rows, columns) integers or floats, in the file's own unit."""
    data, source = read_bytes(path, "depth image", _MAX_BYTES), f"The depth image '{path}'"
    return (
        _decode_numpy_depth(data, source) if data.startswith((_NPY_MAGIC, _ZIP_MAGIC)) else decode_depth(data, source)
    )


def read_mask_file(path: Path) -> Array:
    """Return an image as a boolean mask (rows, columns). It is true wherever the image is not black or transparent."""
    try:
        with Image.open(io.BytesIO(read_bytes(path, "mask", _MAX_BYTES))) as image:
            check_image_size(*image.size, f"The mask '{path}'")
            if image.mode.startswith(("I", "F")):
                return np.asarray(np.asarray(image) != 0)
            rgba, is_lossy = np.asarray(image.convert("RGBA")), image.format == "JPEG"
    except (OSError, ValueError, Image.DecompressionBombError):
        raise RosRlError(f"The mask '{path}' is not an image, or is cut off. Save it as a PNG.") from None
    return np.asarray((rgba[..., :3].max(axis=2) > _JPEG_NOISE * is_lossy) & (rgba[..., 3] > 0))


def read_frame(
    values: Array, color: Path | None, depth_scale_m: float | None, intrinsics: Path, base_from_camera: Array
) -> Frame:
    """Build a frame from raw depth values and the files that go with them.

    Args:
        values: (rows, columns), from `read_depth_file`.
        color: A colour image to which the depth is aligned, or None.
        depth_scale_m: Metres for each unit of `values`. It may be None for floats, whose unit is then inferred.
        intrinsics: The camera's intrinsics file.
        base_from_camera: The 4 x 4 pose of the optical frame in the base frame.
    """
    if depth_scale_m is not None and not 0 < depth_scale_m < math.inf:
        raise RosRlError(f"The depth scale is {depth_scale_m}. Give the metres in one step: 0.001 for millimetres.")
    if depth_scale_m is None and values.dtype.kind != "f":
        raise RosRlError("The depth is in whole numbers. Give their unit with --depth-scale: 0.001 for millimetres.")
    depth_scale_m = depth_scale_m or float_depth_scale_m(values)
    camera_intrinsics = read_intrinsics(intrinsics, values.shape[1], values.shape[0])
    depth_view = View(depth_in_metres(values, depth_scale_m), camera_intrinsics, base_from_camera)
    color_view = None
    if color is not None:
        rgb = decode_color(read_bytes(color, "colour image", _MAX_BYTES), f"The colour image '{color}'")
        if rgb.shape[:2] != values.shape:
            raise RosRlError(
                f"The colour image is {rgb.shape[1]} x {rgb.shape[0]} and the depth "
                f"{camera_intrinsics.width} x {camera_intrinsics.height}. "
                "Use depth that is aligned to the colour, or leave the colour out."
            )
        color_view = View(rgb, camera_intrinsics, base_from_camera)
    return Frame(depth_view, color_view, depth_scale_m, "--depth-scale")


def _decode_numpy_depth(data: bytes, source: str) -> Array:
    try:
        array = np.load(
            io.BytesIO(_read_npz_depth_entry(data, source) if data.startswith(_ZIP_MAGIC) else data), allow_pickle=False
        )
    except RosRlError:
        raise
    except Exception:  # zipfile, its codecs and NumPy's header parser raise a dozen kinds.
        raise RosRlError(f"{source} is cut off, or holds Python objects. Save one array with numpy.save.") from None
    values = np.squeeze(array)
    if values.ndim != 2 or values.dtype.kind not in "uif" or values.dtype.itemsize == 1:
        raise RosRlError(
            f"{source} holds {array.dtype} of shape {array.shape}, which is not depth. "
            "Save one image of floats or 16-bit integers."
        )
    check_image_size(values.shape[1], values.shape[0], source)
    return np.ascontiguousarray(values)


def _read_npz_depth_entry(data: bytes, source: str) -> bytes:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        entries = archive.infolist()
        candidates = [entry for entry in entries if entry.filename == "depth.npy"]
        candidates = candidates or [entry for entry in entries if "depth" in entry.filename.lower()] or entries
        if len(candidates) != 1:
            names = ", ".join(entry.filename.removesuffix(".npy") for entry in entries[:20])
            raise RosRlError(f"{source} holds the arrays {names}. Name one of them 'depth', or save it alone.")
        if candidates[0].file_size > _MAX_BYTES:
            raise RosRlError(f"{source} unpacks to over {_MAX_BYTES // 10**6} MB, the limit. Check the path.")
        return archive.read(candidates[0])
