"""The simulator's camera, under a RealSense's topic and frame names, with depth aligned to colour."""

from typing import Any

import numpy as np
from geometry_msgs.msg import Quaternion, TransformStamped, Vector3
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage

from ros_rl.core.arrays import Array
from ros_rl.core.poses import inverse, pose_from, quaternion_of
from ros_rl.nodes.base import BaseNode, latched
from ros_rl.nodes.convert import image_message
from ros_rl.sim.devices import SimCamera

_OPTICAL_FRAME = "camera_color_optical_frame"
_LINK_FROM_OPTICAL = pose_from([0.0, 0.015, 0.0], [-0.5, 0.5, -0.5, 0.5])


class CameraPublisher:
    def __init__(self, node: BaseNode, camera: SimCamera) -> None:
        self._camera = camera
        streams = "camera/camera/color", "camera/camera/aligned_depth_to_color"
        self._color, self._depth = (node.create_publisher(Image, f"{stream}/image_raw", 2) for stream in streams)
        self._infos = [node.create_publisher(CameraInfo, f"{stream}/camera_info", 2) for stream in streams]
        self._base_frame = node.settings.workspace.frame
        self._transforms = node.create_publisher(TFMessage, "/tf_static", latched())
        self.publish_pose()

    def publish_pose(self) -> None:
        base_from_link = self._camera.caster.base_from_camera @ inverse(_LINK_FROM_OPTICAL)
        transforms = [
            _transform(self._base_frame, "camera_link", base_from_link),
            _transform("camera_link", _OPTICAL_FRAME, _LINK_FROM_OPTICAL),
        ]
        self._transforms.publish(TFMessage(transforms=transforms))

    @property
    def watched(self) -> bool:
        return bool(self._depth.get_subscription_count() or self._color.get_subscription_count())

    def publish(self, stamp: Any) -> None:
        frame, header = self._camera.capture(), Header(stamp=stamp, frame_id=_OPTICAL_FRAME)
        assert frame.color is not None
        lens = frame.depth.intrinsics
        matrix = np.array([[lens.fx, 0, lens.cx], [0, lens.fy, lens.cy], [0, 0, 1]])
        info = CameraInfo(
            header=header, width=lens.width, height=lens.height, distortion_model="plumb_bob", d=[0.0] * 5
        )
        info.k, info.r, info.p = matrix.ravel(), np.eye(3).ravel(), np.column_stack([matrix, np.zeros(3)]).ravel()
        for publisher in self._infos:
            publisher.publish(info)
        millimetres = np.rint(np.nan_to_num(frame.depth.image) * 1000).astype("<u2")
        self._color.publish(image_message(frame.color.image, "rgb8", header))
        self._depth.publish(image_message(millimetres, "16UC1", header))


def _transform(parent: str, child: str, pose: Array) -> Any:
    stamped = TransformStamped(header=Header(frame_id=parent), child_frame_id=child)
    stamped.transform.translation = Vector3(**dict(zip("xyz", pose[:3, 3].tolist(), strict=True)))
    stamped.transform.rotation = Quaternion(**dict(zip("xyzw", quaternion_of(pose).tolist(), strict=True)))
    return stamped
