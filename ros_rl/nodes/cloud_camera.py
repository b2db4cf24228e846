"""RGB-D frames from a topic of organised point clouds."""

from typing import Any

from rclpy.callback_groups import MutuallyExclusiveCallbackGroup
from sensor_msgs.msg import PointCloud2

from ros_rl.conversions.clouds import read_cloud
from ros_rl.conversions.pairing import FramePairer
from ros_rl.core.arrays import Array
from ros_rl.core.frames import Frame
from ros_rl.nodes.base import BaseNode
from ros_rl.nodes.camera import matching_qos
from ros_rl.nodes.transforms import TransformListener
from ros_rl.store.camera_pose import CameraPoseResolver


class RosCloudCamera:
    """The camera on `camera.cloud_topic`, read from the worker thread. It subscribes only while a frame is wanted.

    Attributes:
        stamp: Of the latest frame.
    """

    def __init__(self, node: BaseNode) -> None:
        self._node = node
        self._settings = node.settings.camera
        self._topic = node.resolve_topic_name(self._settings.cloud_topic)
        self._transforms = TransformListener(node)
        self._placement = CameraPoseResolver(self._settings, node.settings)
        self.stamp: Any = None

    def capture(self) -> dict[str, Frame]:
        """Return a frame that was taken after this call began, under the name `camera`."""
        tf_stamps_s, cloud = self._transforms.latest_stamps_s(), self._receive()
        self.stamp, frame = cloud.header.stamp, cloud.header.frame_id

        def look_up(target: str, source: str) -> Array:
            timeout_s = self._settings.timeout_s
            return self._transforms.lookup_after(tf_stamps_s, target, source, "the camera's pose", timeout_s)

        return {"camera": read_cloud(cloud, self._placement.pose(frame, lambda: frame, look_up))}

    def _receive(self) -> Any:
        node, timeout_s = self._node, self._settings.timeout_s
        awaited = f"'{self._topic}', which nobody publishes. Start the camera, or correct camera.cloud_topic."
        qos = node.wait(lambda: matching_qos(node, PointCloud2, self._topic), awaited, timeout_s)
        pairer, group = FramePairer(self._settings.latency_s, 0.0, kept=1), MutuallyExclusiveCallbackGroup()
        subscription = node.call_on_spin_thread(
            lambda: node.create_subscription(
                PointCloud2, self._topic, lambda cloud: pairer.add("depth", cloud), qos, callback_group=group
            )
        )
        try:
            awaited = f"a fresh point cloud on '{self._topic}'. Check that the camera is streaming."
            return node.wait(pairer.newest_depth, awaited, timeout_s)
        finally:
            node.call_soon(lambda: node.destroy_subscription(subscription))
