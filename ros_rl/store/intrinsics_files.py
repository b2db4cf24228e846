"""A camera's intrinsics, in the files that people have."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from ros_rl.core.errors import RosRlError
from ros_rl.core.frames import Intrinsics
from ros_rl.core.intrinsics_checks import checked_intrinsics
from ros_rl.store.documents import (
    MALFORMED,
    Fields,
    find_all,
    first_of,
    numbers_of,
    read_calibration_text,
    read_document,
    table_in,
)

_FORMS = "a 3 x 3 matrix, a ROS camera YAML, a topic echo of CameraInfo, an OpenCV file, or JSON with fx, fy, cx and cy"
_WIDTH_KEYS = ("imagewidth", "width", "w")
_HEIGHT_KEYS = ("imageheight", "height", "h")
_MODEL_KEYS = ("distortionmodel", "model", "cameramodel")
_SIZE_KEYS = ("imagesize", "resolution", "size")
_DISTORTION_KEYS = ("d", "coeffs", "dist", "disto", "distcoeffs", "distcoefs", "distortion", "distortioncoefficients")


def _row_major(fields: Fields) -> list[float]:
    return numbers_of(first_of(fields, "cameramatrix", "k", "mtx", "intrinsics", "camk"))


def _kalibr(fields: Fields) -> list[float]:
    fx, fy, cx, cy = numbers_of(fields["intrinsics"])
    return [fx, 0, cx, 0, fy, cy, 0, 0, 1]


def _open3d(fields: Fields) -> list[float]:
    """Open3D lists the matrix by columns. Other programs use the same key, and list it by rows."""
    values = numbers_of(fields["intrinsicmatrix"])
    return values if values[2] or values[5] else [values[at] for at in (0, 3, 6, 1, 4, 7, 2, 5, 8)]


def _named(fields: Fields) -> list[float]:
    """RealSense calls the principal point ppx and ppy. Dex-Net's keys begin with an underscore, which is dropped."""
    cx, cy = float(first_of(fields, "cx", "ppx")), float(first_of(fields, "cy", "ppy"))
    return [float(fields["fx"]), 0, cx, 0, float(fields["fy"]), cy, 0, 0, 1]


# Each gives the camera matrix row by row, or raises one of MALFORMED if the fields are not of its layout.
_LAYOUTS: tuple[Callable[[Fields], list[float]], ...] = (_named, _row_major, _kalibr, _open3d)


def read_intrinsics(path: Path, width: int, height: int) -> Intrinsics:
    """Read the intrinsics of an image of the given size. A file that states no size is taken to be for that one."""
    text, source = read_calibration_text(path, "intrinsics file"), f"The intrinsics file '{path}'"
    if (matrix := table_in(text, 9, row_length=3)) is not None and not _has_keys(text):
        return checked_intrinsics(matrix.tolist(), width, height, source, size_stated=False)
    convert = partial(_from_fields, width=width, height=height, source=source)
    found = set(
        find_all(
            read_document(text, source),
            convert,
            (*_WIDTH_KEYS, *_HEIGHT_KEYS, *_SIZE_KEYS, *_MODEL_KEYS, *_DISTORTION_KEYS),
        )
    )
    if len(found) > 1:
        raise RosRlError(f"{source} describes {len(found)} cameras or streams. Keep only that of the depth image.")
    if not found:
        raise RosRlError(
            f"{source} does not hold 3 rows of 3 numbers, or lacks a number of fx, fy, cx and cy. Give {_FORMS}."
        )
    return found.pop()


def _has_keys(text: str) -> bool:
    """Tell a file that ends in a matrix from a matrix under a title, which has one line at the most with a colon."""
    return sum(":" in line.partition("#")[0] for line in text.splitlines()) > 1


def _from_fields(fields: Fields, width: int, height: int, source: str) -> Intrinsics | None:
    for layout in _LAYOUTS:
        try:
            matrix = layout(fields)
        except MALFORMED:
            continue
        if len(matrix) == 9:
            break
    else:
        return None
    try:
        size = _stated_size(fields, width, height)
        (width, height), stated = size or (width, height), size is not None
        lens = checked_intrinsics(matrix, width, height, source, stated)
        model = str(first_of(fields, *_MODEL_KEYS, default="plumb_bob"))
        model = "equidistant" if str(fields.get("fisheyemodel", "0")) not in ("0", "false", "False") else model
        lens = replace(lens, distortion=tuple(_distortion(fields, source)), distortion_model=model)
        roi = [int(fields.get("roi", {}).get(key, 0)) for key in ("xoffset", "yoffset", "width", "height")]
        return lens.cropped(roi, (int(fields.get("binningx", 0)), int(fields.get("binningy", 0))))
    except MALFORMED:
        raise RosRlError(
            f"{source} has a size or distortion coefficients that are not numbers. Correct them."
        ) from None


def _stated_size(fields: Fields, width: int, height: int) -> tuple[int, int] | None:
    listed = first_of(fields, *_SIZE_KEYS)
    if isinstance(listed, list):
        first, second = map(int, numbers_of(listed))
        return (width, height) if (first, second) == (height, width) else (first, second)  # MATLAB has the rows first.
    named = listed if isinstance(listed, dict) else fields
    size = first_of(named, *_WIDTH_KEYS), first_of(named, *_HEIGHT_KEYS)
    return None if None in size else (int(float(size[0])), int(float(size[1])))


def _distortion(fields: Fields, source: str) -> list[float]:
    other_keys = (key for key in fields if key.startswith("dist") and "coef" in key)
    listed = first_of(fields, *_DISTORTION_KEYS, *other_keys)
    if listed is not None and not (isinstance(listed, dict) and "k1" in listed):
        return numbers_of(listed)
    named = listed or fields
    if "k1" not in named:
        for key in (key for key in fields if "distort" in key and isinstance(fields[key], list | dict)):
            raise RosRlError(
                f"{source} has distortion as '{key}', which is not read. List it as D: [k1, k2, p1, p2, k3]."
            )
        return []
    order = "k1 k2 k3 k4" if "k4" in named and "p1" not in named else "k1 k2 p1 p2 k3" + " k4 k5 k6" * ("k4" in named)
    return [float(named.get(key, 0)) for key in order.split()]
