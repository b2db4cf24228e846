"""The settings of the cameras."""

from dataclasses import dataclass
from typing import ClassVar

from ros_rl.core.settings_base import SettingsSection, setting

# For each driver: its depth as aligned with colour, and its colour.
CAMERA_TOPICS = {
    "realsense": ("camera/camera/aligned_depth_to_color/image_raw", "camera/camera/color/image_raw"),
    "kinect": ("depth_to_rgb/image_raw", "rgb/image_raw"),
    "orbbec": ("camera/depth/image_raw", "camera/color/image_raw"),
    "zed": ("zed/zed_node/depth/depth_registered", "zed/zed_node/rgb/color/rect/image"),
    "zed4": ("zed/zed_node/depth/depth_registered", "zed/zed_node/rgb/image_rect_color"),
}
_PRESET = "The driver, which sets the two topics; zed4 is ZED's before 5.1."


@dataclass(frozen=True)
class CameraConfig(SettingsSection):
    """A further camera, whose view is fused with the first's. It is used once it has a preset or a depth topic."""

    preset: str = setting("none", _PRESET, choices=("none", *CAMERA_TOPICS))
    depth_topic: str = setting("", "Depth images.")
    color_topic: str = setting("", "Colour images; empty for heights alone.")
    depth_scale_m: float = setting(0.001, "One step of 16-bit depth.", "m", (1e-6, 1.0))
    float_depth_scale_m: float = setting(
        0.0, "The unit of float depth; with 0 it is metres, or millimetres if its median is over 50.", "m", (0.0, 1.0)
    )
    pairing_s: float = setting(0.035, "Colour and depth stamped further apart are no pair.", "s", (0.0, 1.0))
    latency_s: float = setting(0.25, "The most time from a frame's exposure to its arrival.", "s", (0.0, 10.0))
    pose: str = setting("", "A pose file, such as that of `ros-rl calibrate` or easy_handeye2; empty to ask tf.")
    on_wrist: bool = setting(False, "It rides on the arm, so a matrix gives its pose in the flange's frame.")

    @property
    def topics(self) -> dict[str, str]:
        """Those that it has, keyed `depth` and `color`."""
        return {stream: topic for stream, topic in (("depth", self.depth_topic), ("color", self.color_topic)) if topic}


@dataclass(frozen=True)
class CameraSettings(CameraConfig):
    """Where frames come from. A topic that ends in /compressed or /compressedDepth is decoded as such."""

    key: ClassVar[str] = "camera"

    preset: str = setting("realsense", _PRESET, choices=tuple(CAMERA_TOPICS))
    depth_topic: str = setting(CAMERA_TOPICS["realsense"][0], "Depth images.")
    color_topic: str = setting(CAMERA_TOPICS["realsense"][1], "Colour images; empty for heights alone.")
    timeout_s: float = setting(10.0, "How long to wait for a frame and its transform.", "s", (0.1, 600.0))
    background: str = setting("", "A heightmap file of the empty table, to be subtracted.")
    agreement_m: float = setting(0.008, "Cameras whose heights differ by more get a warning.", "m", (0.001, 0.1))


@dataclass(frozen=True)
class SecondCamera(CameraConfig):
    __doc__ = CameraConfig.__doc__
    key: ClassVar[str] = "camera2"


@dataclass(frozen=True)
class ThirdCamera(CameraConfig):
    """As `camera2`."""

    key: ClassVar[str] = "camera3"


@dataclass(frozen=True)
class FourthCamera(CameraConfig):
    """As `camera2`."""

    key: ClassVar[str] = "camera4"
