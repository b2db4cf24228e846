"""A camera's driver: its topics as the settings name them, in the encodings and frames of its preset."""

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
from ros_rl.nodes.camera import image_kind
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


_HABITS = {
    "kinect": _DriverQuirks("camera_base", "rgb_camera_link", "bgra8", distortion=("rational_polynomial", 8)),
    "zed": _DriverQuirks("zed_camera_link", "zed_left_camera_frame_optical", "bgra8", float_depth=True),
    "zed4": _DriverQuirks("zed_camera_link", "zed_left_camera_optical_frame", "bgra8", float_depth=True),
}


class CameraPublisher:
    def __init__(self, node: BaseNode, camera: SimCamera) -> None:
        settings = camera.settings
        self._node, self._camera, self._habits = node, camera, _HABITS.get(settings.preset, _DriverQuirks())
        prefix = "" if settings.key == "camera" else f"{settings.key}_"
        self._body, self._optical = prefix + self._habits.body_frame, prefix + self._habits.optical_frame
        if camera.named_frame and is_body_frame(camera.named_frame):
            self._body = camera.named_frame
        elif camera.named_frame:
            self._optical = camera.named_frame
        topics = list(settings.topics.values())
        self._images = [node.create_publisher(image_kind(each), each, 2) for each in topics]
        self._infos = [node.create_publisher(CameraInfo, each, 2) for each in dict.fromkeys(map(info_topic, topics))]
        self.due_s = 0.0

    def transforms(self, lost: bool) -> list[Any]:
        """A camera that has a pose file is not on tf, as a real one is not."""
        settings = self._node.settings
        parent = settings.robot.flange_frame if self._camera.on_wrist else settings.workspace.frame
        mount = transform(
            "lost" if lost else parent, self._body, self._camera.parent_from_camera @ inverse(LINK_FROM_OPTICAL)
        )
        return [transform(self._body, self._optical, LINK_FROM_OPTICAL), *[mount] * (not self._camera.settings.pose)]

    @property
    def watched(self) -> bool:
        return any(publisher.get_subscription_count() for publisher in self._images)

    def publish(self, stamp: Any) -> None:
        frame, header = self._camera.capture(), Header(stamp=stamp, frame_id=self._optical)
        lens, (model, coefficients) = frame.depth.intrinsics, self._habits.distortion
        matrix = np.array([[lens.fx, 0, lens.cx], [0, lens.fy, lens.cy], [0, 0, 1]])
        info = CameraInfo(
            header=header, width=lens.width, height=lens.height, distortion_model=model, d=[0.0] * coefficients
        )
        info.k, info.r, info.p = matrix.ravel(), np.eye(3).ravel(), np.column_stack([matrix, np.zeros(3)]).ravel()
        for publisher in self._infos:
            publisher.publish(info)
        if frame.color is not None:
            self._images[1].publish(self._color(frame.color.image, header))
        self._images[0].publish(self._depth(frame.depth.image, header))

    def _color(self, rgb: Array, header: Any) -> Any:
        encoding = self._habits.color_encoding
        if self._images[1].msg_type is CompressedImage:
            data = cv2.imencode(".jpg", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR))[1].tobytes()
            return CompressedImage(
                header=header, format=f"{encoding}; jpeg compressed bgr8", data=array.array("B", data)
            )
        return image_message(rgb if encoding == "rgb8" else cv2.cvtColor(rgb, cv2.COLOR_RGB2BGRA), encoding, header)

    def _depth(self, depth_m: Array, header: Any) -> Any:
        steps = np.rint(np.minimum(np.nan_to_num(depth_m) / self._camera.settings.depth_scale_m, 2**16 - 1)).astype(
            "<u2"
        )
        if self._images[0].msg_type is CompressedImage:
            data = bytes(12) + cv2.imencode(".png", steps)[1].tobytes()
            return CompressedImage(header=header, format="16UC1; compressedDepth png", data=array.array("B", data))
        return (
            image_message(depth_m, "32FC1", header)
            if self._habits.float_depth
            else image_message(steps, "16UC1", header)
        )
