"""What a camera delivers."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError, unknown_name

MAX_PIXELS = 2**24  # 4096 x 4096; a 4K frame has half as many
_COEFFICIENTS = {"plumb_bob": (4, 5, 8, 12, 14), "rational_polynomial": (4, 5, 8, 12, 14), "equidistant": (4,)}
# Other names of those models, in lower case and without separators. RealSense's "inverse" and "modified" variants
# differ from OpenCV's only in the order of two small terms, and its ROS driver publishes them as plumb_bob too.
_MODEL_NAMES = {
    "plumb_bob": r"|plumbbob|(inverse|modified)?brownconrady|brown|radtan|radialtangential|opencv|pinhole",
    "rational_polynomial": r"rational(polynomial)?|fullopencv|brownconradyk6",
    "equidistant": r"equi(distant)?|(opencv)?fisheye|kannalabrandt4?|kb4",
}


@dataclass(frozen=True)
class Intrinsics:
    """A pinhole camera with lens distortion, in pixels of the image that it describes."""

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
        if any(self.distortion) or (self.distortion and self._model() == "equidistant"):
            self._standardize_distortion()

    @property
    def is_pinhole(self) -> bool:
        """Whether straight lines stay straight. A fisheye bends them even if all its coefficients are zero."""
        return not (any(self.distortion) or (self.distortion and self.distortion_model == "equidistant"))

    def cropped(self, roi: Sequence[int], binning: tuple[int, int]) -> "Intrinsics":
        """Return those of a CameraInfo's region of interest (x, y, width, height) after its binning; 0 for none."""
        (x, y, width, height), across, down = roi, binning[0] or 1, binning[1] or 1
        size = (width or self.width) // across, (height or self.height) // down
        lens = self.fx / across, self.fy / down, (self.cx - x) / across, (self.cy - y) / down
        return Intrinsics(*size, *lens, self.distortion, self.distortion_model)

    def _model(self) -> str | None:
        spelt = re.sub(r"[^a-z0-9]|^(rs2_)?distortion", "", self.distortion_model.lower())
        return next((name for name, spellings in _MODEL_NAMES.items() if re.fullmatch(spellings, spelt)), None)

    def _standardize_distortion(self) -> None:
        if (model := self._model()) is None:
            raise unknown_name("distortion model", self.distortion_model, _COEFFICIENTS)
        padded = model == "equidistant" and not any(self.distortion[4:])  # RealSense always lists five.
        object.__setattr__(self, "distortion_model", model)
        object.__setattr__(self, "distortion", self.distortion[:4] if padded else self.distortion)
        if len(self.distortion) not in _COEFFICIENTS[model]:
            raise RosRlError(
                f"{len(self.distortion)} distortion coefficients do not fit the model '{model}'. "
                "Check the camera's calibration file."
            )


@dataclass(frozen=True, eq=False)
class View:
    """An image, and the camera that took it."""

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
    """Depth along the optical axis (float32 metres, NaN for no reading) and, if there is any, RGB colour."""

    depth: View
    color: View | None = None
    depth_scale_m: float = 1.0  # what one step of the source was taken to be, for error messages
    depth_scale_option: str = "the depth scale"  # the flag or setting that changes it, likewise


def calibration_of(frames: Mapping[str, Frame]) -> dict[str, Any]:
    """Each camera's lenses and poses as plain data. Poses are rounded, so that a still camera's stay the same."""

    def described(view: View) -> dict[str, Any]:
        return {"intrinsics": asdict(view.intrinsics), "pose": (view.base_from_camera.round(5) + 0.0).tolist()}

    return {
        name: {"depth_scale_m": frame.depth_scale_m, "depth": described(frame.depth)}
        | ({"color": described(frame.color)} if frame.color else {})
        for name, frame in frames.items()
    }


def check_image_size(width: int, height: int, source: str) -> None:
    if not 0 < width * height <= MAX_PIXELS:
        raise RosRlError(
            f"{source} is {width} x {height}, but an image must have 1 to {MAX_PIXELS:,} pixels. "
            "Choose another camera mode."
        )
