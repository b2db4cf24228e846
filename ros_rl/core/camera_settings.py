"""Camera settings: topics, depth units, timing and extrinsics."""

from dataclasses import dataclass
from typing import ClassVar

from ros_rl.core.settings_base import SettingsSection, setting

# For each driver: its topic of depth aligned to colour, and its colour topic.
CAMERA_TOPICS = {
    "realsense": ("camera/camera/aligned_depth_to_color/image_raw", "camera/camera/color/image_raw"),
    "kinect": ("depth_to_rgb/image_raw", "rgb/image_raw"),
    "orbbec": ("camera/depth/image_raw", "camera/color/image_raw"),
    "zed": ("zed/zed_node/depth/depth_registered", "zed/zed_node/rgb/color/rect/image"),
    "zed4": ("zed/zed_node/depth/depth_registered", "zed/zed_node/rgb/image_rect_color"),
}
_PRESET_HELP = "Camera driver, which sets the two topics; zed4 is the ZED wrapper before 5.1."
_DEPTH_TOPIC_HELP = "Depth image topic."
_COLOR_TOPIC_HELP = "Colour image topic; empty to use depth only."


@dataclass(frozen=True)
class CameraConfig(SettingsSection):
    """The settings that every RGB-D camera has."""

    preset: str = setting("none", _PRESET_HELP, choices=("none", *CAMERA_TOPICS))
    depth_topic: str = setting("", _DEPTH_TOPIC_HELP)
    color_topic: str = setting("", _COLOR_TOPIC_HELP)
    depth_scale_m: float = setting(0.001, "Depth scale: the length of one unit of 16-bit depth.", "m", (1e-6, 1.0))
    float_depth_scale_m: float = setting(
        0.0,
        "Depth scale of float images; with 0 it is metres, or millimetres if the median depth is over 50.",
        "m",
        (0.0, 1.0),
    )
    pairing_s: float = setting(
        0.035, "Largest difference between the stamps of a colour and a depth image that are paired.", "s", (0.0, 1.0)
    )
    latency_s: float = setting(
        0.25, "Upper bound on the time from a frame's exposure to its arrival.", "s", (0.0, 10.0)
    )
    pose: str = setting(
        "", "Extrinsics file, such as the hand-eye calibration of `ros-rl calibrate` or easy_handeye2; empty to use tf."
    )
    on_wrist: bool = setting(
        False, "The camera is on the arm (eye-in-hand), so a plain matrix in `pose` is relative to the flange."
    )

    @property
    def topics(self) -> dict[str, str]:
        """The camera's image topics, keyed `depth` and `color`. An empty one is left out."""
        return {stream: topic for stream, topic in (("depth", self.depth_topic), ("color", self.color_topic)) if topic}


@dataclass(frozen=True)
class CameraSettings(CameraConfig):
    """The first RGB-D camera. A topic that ends in /compressed or /compressedDepth is decoded as such."""

    key: ClassVar[str] = "camera"

    preset: str = setting("realsense", _PRESET_HELP, choices=tuple(CAMERA_TOPICS))
    depth_topic: str = setting(CAMERA_TOPICS["realsense"][0], _DEPTH_TOPIC_HELP)
    color_topic: str = setting(CAMERA_TOPICS["realsense"][1], _COLOR_TOPIC_HELP)
    cloud_topic: str = setting("", "For the grasp service: an organised PointCloud2 to use instead of those two.")
    timeout_s: float = setting(10.0, "How long to wait for a frame and its transform.", "s", (0.1, 600.0))
    background: str = setting("", "Heightmap file of the empty table, for background subtraction.")
    self_correct: bool = setting(
        True, "Check each fixed camera's extrinsics against the gripper when the table seems to move, and correct them."
    )
    check_every: int = setting(
        0,
        "Also check them at the start, and after this many actions; 0 for never. A real arm's default is 500.",
        within=(0, 1_000_000),
    )
    max_correction_m: float = setting(
        0.06, "The run pauses if a correction would move the workspace's centre further than this.", "m", (0.003, 0.08)
    )
    max_correction_deg: float = setting(4.0, "The same, for the correction's rotation.", "°", (0.1, 10.0))
    agreement_m: float = setting(0.008, "Warn if two cameras' heights differ by more than this.", "m", (0.001, 0.1))


@dataclass(frozen=True)
class SecondCamera(CameraConfig):
    """A second RGB-D camera, fused with the first. It is used once it has a preset or a depth topic."""

    key: ClassVar[str] = "camera2"


@dataclass(frozen=True)
class ThirdCamera(CameraConfig):
    """A third camera, with the same settings as `camera2`."""

    key: ClassVar[str] = "camera3"


@dataclass(frozen=True)
class FourthCamera(CameraConfig):
    """A fourth camera, with the same settings as `camera2`."""

    key: ClassVar[str] = "camera4"
