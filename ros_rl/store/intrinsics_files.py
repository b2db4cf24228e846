"""Reading a camera's intrinsics from the files of ROS, OpenCV, RealSense, Open3D, Kalibr and others."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from ros_rl.core.errors import RosRlError
from ros_rl.core.frames import Intrinsics
from ros_rl.core.intrinsics_checks import checked_intrinsics
from ros_rl.store.calibration_parsing import (
    MALFORMED_ERRORS,
    Fields,
    find_all,
    first_value,
    parse_document,
    parse_number_table,
    parse_numbers,
    read_calibration_text,
)

_KNOWN_FORMS = (
    "a 3 x 3 matrix, a ROS camera YAML, a topic echo of CameraInfo, an OpenCV file, or JSON with fx, fy, cx and cy"
)
_WIDTH_KEYS = ("imagewidth", "width", "w")
_HEIGHT_KEYS = ("imageheight", "height", "h")
_MODEL_KEYS = ("distortionmodel", "model", "cameramodel")
_SIZE_KEYS = ("imagesize", "resolution", "size")
_DISTORTION_KEYS = ("d", "coeffs", "dist", "disto", "distcoeffs", "distcoefs", "distortion", "distortioncoefficients")
# A file may give these once, outside the mapping that holds the camera matrix.
_INHERITED_KEYS = (*_WIDTH_KEYS, *_HEIGHT_KEYS, *_SIZE_KEYS, *_MODEL_KEYS, *_DISTORTION_KEYS)


def _row_major_matrix(fields: Fields) -> list[float]:
    return parse_numbers(first_value(fields, "cameramatrix", "k", "mtx", "intrinsics", "camk"))


def _kalibr_matrix(fields: Fields) -> list[float]:
    fx, fy, cx, cy = parse_numbers(fields["intrinsics"])
    return [fx, 0, cx, 0, fy, cy, 0, 0, 1]


def _open3d_matrix(fields: Fields) -> list[float]:
    """Open3D lists the matrix by columns. Other programs use the same key, and list it by rows."""
    values = parse_numbers(fields["intrinsicmatrix"])
    return values if values[2] or values[5] else [values[index] for index in (0, 3, 6, 1, 4, 7, 2, 5, 8)]


def _matrix_from_named_values(fields: Fields) -> list[float]:
    """RealSense calls the principal point ppx and ppy. Dex-Net's keys begin with an underscore, which is dropped."""
    cx, cy = float(first_value(fields, "cx", "ppx")), float(first_value(fields, "cy", "ppy"))
    return [float(fields["fx"]), 0, cx, 0, float(fields["fy"]), cy, 0, 0, 1]


# Each returns the camera matrix row by row, or raises one of MALFORMED_ERRORS if the fields have another layout.
_MATRIX_READERS: tuple[Callable[[Fields], list[float]], ...] = (
    _matrix_from_named_values,
    _row_major_matrix,
    _kalibr_matrix,
    _open3d_matrix,
)


def read_intrinsics(path: Path, width: int, height: int) -> Intrinsics:
    """Read the intrinsics of the one camera that a file describes. docs/formats.md lists the forms.

    Args:
        path: The intrinsics file.
        width: The image's width in pixels, which is assumed if the file states no size.
        height: The image's height in pixels, likewise.

    Raises:
        RosRlError: If the form is unknown, the file describes several cameras, or the values are implausible.
    """
    text, source = read_calibration_text(path, "intrinsics file"), f"The intrinsics file '{path}'"
    if (matrix := parse_number_table(text, 9, row_length=3)) is not None and not _has_keys(text):
        return checked_intrinsics(matrix.tolist(), width, height, source, size_stated=False)
    convert = partial(_from_fields, width=width, height=height, source=source)
    found = set(find_all(parse_document(text, source), convert, _INHERITED_KEYS))
    if len(found) > 1:
        raise RosRlError(f"{source} describes {len(found)} cameras or streams. Keep only the depth image's.")
    if not found:
        raise RosRlError(
            f"{source} does not hold 3 rows of 3 numbers, or lacks a number of fx, fy, cx and cy. Give {_KNOWN_FORMS}."
        )
    return found.pop()


def _has_keys(text: str) -> bool:
    """Return whether the text is a mapping that ends in a matrix. A titled matrix has at most one line with a colon."""
    return sum(":" in line.partition("#")[0] for line in text.splitlines()) > 1


def _from_fields(fields: Fields, width: int, height: int, source: str) -> Intrinsics | None:
    for read_matrix in _MATRIX_READERS:
        try:
            matrix = read_matrix(fields)
        except MALFORMED_ERRORS:
            continue
        if len(matrix) == 9:
            break
    else:
        return None
    try:
        size = _stated_size(fields, width, height)
        width, height = size or (width, height)
        intrinsics = checked_intrinsics(matrix, width, height, source, size_stated=size is not None)
        model = str(first_value(fields, *_MODEL_KEYS, default="plumb_bob"))
        if str(fields.get("fisheyemodel", "0")) not in ("0", "false", "False"):
            model = "equidistant"
        intrinsics = replace(intrinsics, distortion=tuple(_distortion(fields, source)), distortion_model=model)
        roi = [int(fields.get("roi", {}).get(key, 0)) for key in ("xoffset", "yoffset", "width", "height")]
        return intrinsics.cropped(roi, (int(fields.get("binningx", 0)), int(fields.get("binningy", 0))))
    except MALFORMED_ERRORS:
        raise RosRlError(
            f"{source} has a size or distortion coefficients that are not numbers. Correct them."
        ) from None


def _stated_size(fields: Fields, width: int, height: int) -> tuple[int, int] | None:
    listed = first_value(fields, *_SIZE_KEYS)
    if isinstance(listed, list):
        first, second = map(int, parse_numbers(listed))
        return (width, height) if (first, second) == (height, width) else (first, second)  # MATLAB has the rows first.
    named = listed if isinstance(listed, dict) else fields
    size = first_value(named, *_WIDTH_KEYS), first_value(named, *_HEIGHT_KEYS)
    return None if None in size else (int(float(size[0])), int(float(size[1])))


def _distortion(fields: Fields, source: str) -> list[float]:
    other_keys = (key for key in fields if key.startswith("dist") and "coef" in key)
    listed = first_value(fields, *_DISTORTION_KEYS, *other_keys)
    if listed is not None and not (isinstance(listed, dict) and "k1" in listed):
        return parse_numbers(listed)
    named = listed or fields
    if "k1" not in named:
        for key in (key for key in fields if "distort" in key and isinstance(fields[key], list | dict)):
            raise RosRlError(
                f"{source} has distortion as '{key}', which is not read. List it as D: [k1, k2, p1, p2, k3]."
            )
        return []
    if "k4" not in named:
        order = "k1 k2 p1 p2 k3"
    elif "p1" in named:
        order = "k1 k2 p1 p2 k3 k4 k5 k6"  # OpenCV's rational model.
    else:
        order = "k1 k2 k3 k4"  # A fisheye.
    return [float(named.get(key, 0)) for key in order.split()]
