"""RGB-D frames: images with their camera intrinsics and extrinsics."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError, unknown_name_error

MAX_PIXELS = 2**24  # 4096 x 4096; a 4K frame has half as many
# The valid numbers of coefficients for each distortion model.
_COEFFICIENT_COUNTS = {"plumb_bob": (4, 5, 8, 12, 14), "rational_polynomial": (4, 5, 8, 12, 14), "equidistant": (4,)}
# Other names of those models, in lower case and without separators. RealSense's "inverse" and "modified" variants
# differ from OpenCV's only in the order of two small terms, and its ROS driver publishes them as plumb_bob too.
_MODEL_ALIASES = {
    "plumb_bob": r"|plumbbob|(inverse|modified)?brownconrady|brown|radtan|radialtangential|opencv|pinhole",
    "rational_polynomial": r"rational(polynomial)?|fullopencv|brownconradyk6",
    "equidistant": r"equi(distant)?|(opencv)?fisheye|kannalabrandt4?|kb4",
}


@dataclass(frozen=True)
class Intrinsics:
    """Pinhole camera intrinsics with lens distortion, in pixels of the image that they describe."""

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    distortion: tuple[float, ...] = ()
    distortion_model: str = "plumb_bob"

    def __post_init__(self) -> None:
        numbers = (self.fx, self.fy, self.cx, self.cy, *self.distortion)
        if not all(map(math.isfinite, numbers)) or min(self.fx, self.fy, self.width, self.height) <= 0:
            raise RosRlError(
                "The camera is not calibrated: its focal length or size is zero or not a number. "
                "Calibrate it, or give its driver the calibration file."
            )
        if any(self.distortion) or (self.distortion and self._canonical_model() == "equidistant"):
            self._standardize_distortion()

    @property
    def is_pinhole(self) -> bool:
        """Whether the lens has no distortion. A fisheye distorts even if all its coefficients are zero."""
        return not (any(self.distortion) or (self.distortion and self.distortion_model == "equidistant"))

    def cropped(self, roi: Sequence[int], binning: tuple[int, int]) -> "Intrinsics":
        """Return the intrinsics after a CameraInfo's region of interest (x, y, width, height) and binning (x, y).

        As in CameraInfo, a width, height or binning of 0 means none.
        """
        x, y, width, height = roi
        bin_x, bin_y = binning[0] or 1, binning[1] or 1
        size = (width or self.width) // bin_x, (height or self.height) // bin_y
        pinhole = self.fx / bin_x, self.fy / bin_y, (self.cx - x) / bin_x, (self.cy - y) / bin_y
        return Intrinsics(*size, *pinhole, self.distortion, self.distortion_model)

    def _canonical_model(self) -> str | None:
        normalized = re.sub(r"[^a-z0-9]|^(rs2_)?distortion", "", self.distortion_model.lower())
        return next((name for name, spellings in _MODEL_ALIASES.items() if re.fullmatch(spellings, normalized)), None)

    def _standardize_distortion(self) -> None:
        if (model := self._canonical_model()) is None:
            raise unknown_name_error("distortion model", self.distortion_model, _COEFFICIENT_COUNTS)
        padded = model == "equidistant" and not any(self.distortion[4:])  # RealSense always lists five.
        object.__setattr__(self, "distortion_model", model)
        object.__setattr__(self, "distortion", self.distortion[:4] if padded else self.distortion)
        if len(self.distortion) not in _COEFFICIENT_COUNTS[model]:
            raise RosRlError(
                f"{len(self.distortion)} distortion coefficients do not fit the model '{model}'. "
                "Check the camera's calibration file."
            )


@dataclass(frozen=True, eq=False)
class View:
    """An image with its camera's intrinsics, and its extrinsics: the 4 x 4 pose of the optical frame."""

    image: Array
    intrinsics: Intrinsics
    base_from_camera: Array

    def __post_init__(self) -> None:
        height, width = self.image.shape[:2]
        if (width, height) != (self.intrinsics.width, self.intrinsics.height):
            raise RosRlError(
                f"The image is {width} x {height}, but its intrinsics are for "
                f"{self.intrinsics.width} x {self.intrinsics.height}. Use the calibration of that stream and size."
            )


@dataclass(frozen=True, eq=False)
class Frame:
    """One RGB-D frame: depth along the optical axis (float32 metres, NaN for no reading) and optional uint8 RGB."""

    depth: View
    color: View | None = None
    depth_scale_m: float = 1.0  # the scale that was applied to the raw depth, for error messages
    depth_scale_option: str = "the depth scale"  # the flag or setting that changes that scale, for error messages


def calibration_of(frames: Mapping[str, Frame]) -> dict[str, Any]:
    """Return each camera's intrinsics, extrinsics and depth scale as plain data, keyed like `frames`.

    Poses are rounded, so that those of a fixed camera compare equal from frame to frame.
    """

    def describe(view: View) -> dict[str, Any]:
        return {"intrinsics": asdict(view.intrinsics), "pose": (view.base_from_camera.round(5) + 0.0).tolist()}

    return {
        name: {"depth_scale_m": frame.depth_scale_m, "depth": describe(frame.depth)}
        | ({"color": describe(frame.color)} if frame.color else {})
        for name, frame in frames.items()
    }


def check_image_size(width: int, height: int, source: str) -> None:
    """Raise RosRlError if an image is empty or too large. `source` names it in the message."""
    if not 0 < width * height <= MAX_PIXELS:
        raise RosRlError(
            f"{source} is {width} x {height}, but an image must have 1 to {MAX_PIXELS:,} pixels. "
            "Choose another camera mode."
        )
