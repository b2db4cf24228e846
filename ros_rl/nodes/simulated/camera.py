"""A simulated camera driver, which uses the settings' topics and the encodings and tf frames of their preset."""

import array
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from sensor_msgs.msg import CameraInfo, CompressedImage
from std_msgs.msg import Header

from ros_rl.conversions.topics import info_topic
from ros_rl.core.arrays import Array
from ros_rl.core.poses import inverse, is_body_frame
from ros_rl.nodes.base import BaseNode
from ros_rl.nodes.camera import image_type
from ros_rl.nodes.convert import image_message
from ros_rl.nodes.simulated.driver import transform
from ros_rl.sim.camera import LINK_FROM_OPTICAL, SimCamera


@dataclass(frozen=True)
class _DriverQuirks:
    body_frame: str = "camera_link"
    optical_frame: str = "camera_color_optical_frame"
    color_encoding: str = "rgb8"
    float_depth: bool = False
    distortion: tuple[str, int] = ("plumb_bob", 5)


_QUIRKS = {
    "kinect": _DriverQuirks("camera_base", "rgb_camera_link", "bgra8", distortion=("rational_polynomial", 8)),
    "zed": _DriverQuirks("zed_camera_link", "zed_left_camera_frame_optical", "bgra8", float_depth=True),
    "zed4": _DriverQuirks("zed_camera_link", "zed_left_camera_optical_frame", "bgra8", float_depth=True),
}


class CameraPublisher:
    """Publishes the images, CameraInfo and static transforms of one simulated camera.

    Attributes:
        due_s: The simulated time at which the next frame is due. The simulator node schedules it.
    """

    def __init__(self, node: BaseNode, camera: SimCamera) -> None:
        settings = camera.settings
        self._node = node
        self._camera = camera
        self._quirks = _QUIRKS.get(settings.preset, _DriverQuirks())
        prefix = "" if settings.key == "camera" else f"{settings.key}_"
        self._body_frame = prefix + self._quirks.body_frame
        self._optical_frame = prefix + self._quirks.optical_frame
        if camera.pose_file_frame and is_body_frame(camera.pose_file_frame):
            self._body_frame = camera.pose_file_frame
        elif camera.pose_file_frame:
            self._optical_frame = camera.pose_file_frame
        topics = list(settings.topics.values())
        self._image_publishers = [node.create_publisher(image_type(each), each, 2) for each in topics]
        self._info_publishers = [
            node.create_publisher(CameraInfo, each, 2) for each in dict.fromkeys(map(info_topic, topics))
        ]
        self.due_s = 0.0

    def transforms(self, lost: bool) -> list[Any]:
        """Return the camera's static transforms. If `lost`, its mount hangs from a frame that is not connected.

        A camera that has a pose file has no mount on tf, just as a real one has none.
        """
        settings = self._node.settings
        parent = settings.robot.flange_frame if self._camera.on_wrist else settings.workspace.frame
        mount = transform(
            "lost" if lost else parent, self._body_frame, self._camera.parent_from_camera @ inverse(LINK_FROM_OPTICAL)
        )
        optical = transform(self._body_frame, self._optical_frame, LINK_FROM_OPTICAL)
        return [optical] if self._camera.settings.pose else [optical, mount]

    @property
    def has_subscribers(self) -> bool:
        """Whether any of the image topics has a subscriber."""
        return any(publisher.get_subscription_count() for publisher in self._image_publishers)

    def publish(self, stamp: Any) -> None:
        """Render a frame, and publish it with this stamp."""
        frame = self._camera.capture()
        header = Header(stamp=stamp, frame_id=self._optical_frame)
        intrinsics = frame.depth.intrinsics
        (model, coefficients) = self._quirks.distortion
        matrix = np.array([[intrinsics.fx, 0, intrinsics.cx], [0, intrinsics.fy, intrinsics.cy], [0, 0, 1]])
        info = CameraInfo(
            header=header,
            width=intrinsics.width,
            height=intrinsics.height,
            distortion_model=model,
            d=[0.0] * coefficients,
        )
        info.k = matrix.ravel()
        info.r = np.eye(3).ravel()
        info.p = np.column_stack([matrix, np.zeros(3)]).ravel()
        for publisher in self._info_publishers:
            publisher.publish(info)
        if frame.color is not None:
            self._image_publishers[1].publish(self._color_message(frame.color.image, header))
        self._image_publishers[0].publish(self._depth_message(frame.depth.image, header))

    def _color_message(self, rgb: Array, header: Any) -> Any:
        encoding = self._quirks.color_encoding
        if self._image_publishers[1].msg_type is CompressedImage:
            data = cv2.imencode(".jpg", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR))[1].tobytes()
            return CompressedImage(
                header=header, format=f"{encoding}; jpeg compressed bgr8", data=array.array("B", data)
            )
        return image_message(rgb if encoding == "rgb8" else cv2.cvtColor(rgb, cv2.COLOR_RGB2BGRA), encoding, header)

    def _depth_message(self, depth_m: Array, header: Any) -> Any:
        raw_depth = np.minimum(np.nan_to_num(depth_m) / self._camera.settings.depth_scale_m, 2**16 - 1)
        raw_depth = np.rint(raw_depth).astype("<u2")
        if self._image_publishers[0].msg_type is CompressedImage:
            data = bytes(12) + cv2.imencode(".png", raw_depth)[1].tobytes()  # compressedDepth has a 12-byte header.
            return CompressedImage(header=header, format="16UC1; compressedDepth png", data=array.array("B", data))
        if self._quirks.float_depth:
            return image_message(depth_m, "32FC1", header)
        return image_message(raw_depth, "16UC1", header)
