"""A camera driver for tests, over real DDS."""

import time

from messages import camera_info, image, tf
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CameraInfo, Image
from tf2_msgs.msg import TFMessage

from ros_rl.nodes.base import latched


class FakeCamera:
    def __init__(
        self,
        graph,
        depth,
        rgb,
        lens,
        pose,
        best_effort=False,
        clock_error_s=0.0,
        color_lag_s=0.0,
        frames=("optical", "optical"),
    ):
        self._depth_frame, self._color_frame = frames
        self.depth, self.rgb, self.encoding, self.paused = depth, rgb, "16UC1", False
        self._node, self._lens, self._clock_error_s, self._color_lag_s = graph.node, lens, clock_error_s, color_lag_s
        reliability = ReliabilityPolicy.BEST_EFFORT if best_effort else ReliabilityPolicy.RELIABLE
        qos = QoSProfile(depth=2, reliability=reliability)
        streams = "camera/camera/aligned_depth_to_color", "camera/camera/color"
        self._depth, self._color = (
            graph.node.create_publisher(Image, f"{stream}/image_raw", qos) for stream in streams
        )
        self._infos = [graph.node.create_publisher(CameraInfo, f"{stream}/camera_info", qos) for stream in streams]
        if pose is not None:
            self.calibrate(pose)
        graph.node.create_timer(0.1, self._publish)

    def calibrate(self, pose):
        self._node.create_publisher(TFMessage, "tf_static", latched()).publish(tf("base_link", "optical", pose))

    def _publish(self):
        if self.paused:
            return
        stamp_s = time.time() + self._clock_error_s
        for publisher in self._infos:
            publisher.publish(camera_info(self._lens))
        self._depth.publish(image(self.depth, self.encoding, stamp_s=stamp_s, frame=self._depth_frame))
        if self.rgb is not None:
            self._color.publish(image(self.rgb, "rgb8", stamp_s=stamp_s + self._color_lag_s, frame=self._color_frame))
