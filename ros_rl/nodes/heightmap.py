"""The heightmap node, which turns fresh camera frames into a heightmap on request."""

import json
import math
from typing import Any

import numpy as np
from sensor_msgs.msg import CameraInfo, PointCloud2
from std_msgs.msg import String

import ros_rl.msg as msg
import ros_rl.srv as srv
from ros_rl.conversions.stamps import seconds
from ros_rl.conversions.topics import SOURCE_TOPIC, info_topic, republished_topic
from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.frames import Frame, calibration_of
from ros_rl.core.heightmap import Heightmap
from ros_rl.execution.observation import observe
from ros_rl.nodes.base import BaseNode, latched
from ros_rl.nodes.camera import RosCameraSet, image_type
from ros_rl.nodes.convert import obstacle_message, to_message
from ros_rl.nodes.markers import publish_cloud
from ros_rl.perception.coarse_heightmap import coarse_heightmap
from ros_rl.perception.self_calibration import CameraCorrector
from ros_rl.store.heightmap_file import read_background


class HeightmapNode(BaseNode):
    """Serves `heightmap/observe`, and republishes the frames behind each heightmap for the recorder."""

    def __init__(self) -> None:
        super().__init__("heightmap", "workspace", "tote", "camera", "camera2", "camera3", "camera4", "reset")
        self._background = read_background(self.settings)
        self._cameras = RosCameraSet(self)
        self._corrector = CameraCorrector(self.settings, self.get_logger().warning, self._cameras.on_wrist)
        self._publisher = self.create_publisher(msg.Heightmap, "heightmap/latest", latched())
        self._cloud_publisher = self.create_publisher(PointCloud2, "heightmap/cloud", 1)
        self._source_publisher = self.create_publisher(String, SOURCE_TOPIC, latched(10))
        self._frame_publishers: dict[tuple[str, str], tuple[Any, Any]] = {}
        for camera in self.settings.cameras:
            for stream, topic in camera.topics.items():
                name = republished_topic(camera.key, stream, topic)
                self._frame_publishers[camera.key, stream] = (
                    self.create_publisher(image_type(topic), name, 10),
                    self.create_publisher(CameraInfo, info_topic(name), 10),
                )
        self.serve(srv.Observe, "heightmap/observe", self._observe)

    def _observe(self, request: Any, response: Any) -> None:
        if request.coarse:
            return self._observe_coarse(request, response)
        if request.gripper_at:
            return self._view_gripper(np.array(request.gripper_at))
        if not request.glance:
            self._background = self._corrector.end_check(self._background)
        frames = self._corrector.corrected(self._cameras.capture())
        fused = observe(frames, self.settings, request.tray, self._background)
        if request.check_camera and not (request.tray or fused.too_tall):
            response.show_gripper_at = self._corrector.begin_check(frames, fused.heightmap).ravel().tolist()
        response.heightmap = to_message(fused.heightmap)
        response.too_tall = fused.too_tall
        response.heightmap.header.stamp = self._cameras.stamp
        response.obstacles = obstacle_message(fused.heightmap)
        self._publisher.publish(response.heightmap)
        if not request.glance:  # The executor's check of the table is not recorded.
            self._publish_source(frames, fused.heightmap)
        self.run_after_response(self._cameras.unsubscribe)
        self.run_after_response(lambda: publish_cloud(self._cloud_publisher, fused.heightmap))
        self.diagnostic_values["pixels seen"] = f"{np.isfinite(fused.heightmap.height_m).mean():.0%}"
        self.warning = fused.disagreement
        if fused.disagreement:
            self.get_logger().warning(fused.disagreement, throttle_duration_sec=60.0)
        return None

    def _view_gripper(self, tool: Array) -> None:
        if tool.shape != (4,) or not np.isfinite(tool).all():
            raise RosRlError(f"gripper_at is {tool.tolist()}. Give x, y, z and yaw, or nothing.")
        self._corrector.add_view(self._corrector.corrected(self._cameras.capture()), tool)
        self.run_after_response(self._cameras.unsubscribe)

    def _observe_coarse(self, request: Any, response: Any) -> None:
        if not math.isfinite(request.below_z_m):
            raise RosRlError(f"below_z_m is {request.below_z_m}, which is not a finite number. Give it in metres.")
        frames = self._corrector.corrected(self._cameras.capture_subsampled(request.moving))
        heightmap = coarse_heightmap(frames.values(), self.settings.workspace, request.below_z_m, self._background)
        response.heightmap = to_message(heightmap)
        response.heightmap.header.stamp = self._cameras.stamp
        self._publish_source(frames, heightmap)

    def _publish_source(self, frames: dict[str, Frame], heightmap: Heightmap) -> None:
        """Publish a heightmap's frames and calibration, so that a bag holds one frame for it, not thirty a second."""
        stamps_s = {}
        for camera, images in self._cameras.images.items():
            for stream, received in images.items():
                image_publisher, info_publisher = self._frame_publishers[camera, stream]
                stamps_s[republished_topic(camera, stream, received.topic)] = seconds(received.image.header.stamp)
                if image_publisher.get_subscription_count():
                    info_publisher.publish(received.info)
                    image_publisher.publish(received.image)
        source = {"format": 1, "digest": heightmap.digest, "stamps_s": stamps_s, "cameras": calibration_of(frames)}
        self._source_publisher.publish(String(data=json.dumps(source)))
