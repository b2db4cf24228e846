"""Plausibility checks of a camera matrix against the size of its image."""

from collections.abc import Sequence

from ros_rl.core.errors import RosRlError
from ros_rl.core.frames import Intrinsics

_COMMON_SIZES = (
    *((320, 240), (424, 240), (480, 270), (512, 424), (640, 360), (640, 400), (640, 480), (640, 576)),
    *((672, 376), (752, 480), (848, 480), (1024, 1024), (1280, 1024), (1920, 1200)),
    *((960, 540), (1024, 768), (1280, 720), (1280, 800), (1280, 960), (1920, 1080), (2048, 1536)),
)
# Offsets of the principal point from the image's centre, as fractions of the image's size.
_CENTRED_OFFSET = 0.025
_USUAL_OFFSET = 0.04
_MAX_OFFSET = 0.12  # An Azure Kinect's depth camera comes close to this.
_MIN_FOCAL_LENGTH = 0.1  # As a fraction of the width; a fisheye has about 0.3.


def checked_intrinsics(matrix: Sequence[float], width: int, height: int, source: str, size_stated: bool) -> Intrinsics:
    """Return the intrinsics of a camera matrix, or raise RosRlError with the likely reason why it does not fit.

    Args:
        matrix: The nine values, row by row.
        width: The image's width in pixels.
        height: The image's height in pixels.
        source: Names the matrix in messages.
        size_stated: Whether the size came with the matrix. Then the image may be cropped, and off centre.
    """
    fx, _, cx, _, fy, cy, *last_row = map(float, matrix)
    intrinsics = Intrinsics(width, height, fx, fy, cx, cy)
    if last_row[0] or last_row[1] or (not size_stated and last_row[2] != 1) or cx == cy == 0:
        cause = "is transposed, as MATLAB writes it" if any(last_row[:2]) else "is not a camera matrix"
        raise RosRlError(f"{source} {cause}. Write it as fx 0 cx / 0 fy cy / 0 0 1.")
    if fx < _MIN_FOCAL_LENGTH * width:
        raise RosRlError(
            f"{source} has a focal length of {fx:g} for an image that is {width} pixels wide, so it is probably in "
            "millimetres or normalised. Give fx, fy, cx and cy in pixels."
        )

    def offset(size: tuple[int, int]) -> float:
        return max(abs(cx / size[0] - 0.5), abs(cy / size[1] - 0.5))

    actual_offset, likeliest_size = offset((width, height)), min(_COMMON_SIZES, key=offset)
    off_centre = actual_offset > (_MAX_OFFSET if size_stated else _USUAL_OFFSET)
    fits_another = off_centre and offset(likeliest_size) < _CENTRED_OFFSET
    if fits_another or (actual_offset > _MAX_OFFSET and not size_stated):
        guess = " It seems to be for {} x {}.".format(*likeliest_size) if fits_another else ""
        form = "a CameraInfo with its roi" if size_stated else "a ROS camera YAML, which states the size"
        raise RosRlError(
            f"{source} has its principal point at ({cx:g}, {cy:g}), far from the centre of a {width} x {height} image."
            f"{guess} Use the intrinsics for this size; for a cropped image, give them as {form}."
        )
    return intrinsics
