"""The heightmap node: turns fresh camera frames into a heightmap, on request."""

import json
import math
from typing import Any

import numpy as np
from sensor_msgs.msg import CameraInfo
from std_msgs.msg import String

import ros_rl.msg as msg
import ros_rl.srv as srv
from ros_rl.conversions.stamps import seconds
from ros_rl.conversions.topics import SOURCE, info_topic, used_topic
from ros_rl.core.errors import RosRlError
from ros_rl.core.frames import Frame, calibration_of
from ros_rl.core.heightmap import Heightmap
from ros_rl.execution.observation import observe
from ros_rl.nodes.base import BaseNode, latched
from ros_rl.nodes.camera import Cameras, image_kind
from ros_rl.nodes.convert import obstacle_message, to_message
from ros_rl.perception.coarse_heightmap import coarse_heightmap
from ros_rl.store.heightmap_file import read_background


class HeightmapNode(BaseNode):
    def __init__(self) -> None:
        super().__init__("heightmap", "workspace", "camera", "camera2", "camera3", "camera4", "reset")
        self._background, self._cameras = read_background(self.settings), Cameras(self)
        self._publisher = self.create_publisher(msg.Heightmap, "heightmap/latest", latched())
        self._sources = self.create_publisher(String, SOURCE, latched(10))
        self._used = {
            (camera.key, stream): (
                self.create_publisher(image_kind(topic), used := used_topic(camera.key, stream, topic), 10),
                self.create_publisher(CameraInfo, info_topic(used), 10),
            )
            for camera in self.settings.cameras
            for stream, topic in camera.topics.items()
        }
        self.serve(srv.Observe, "heightmap/observe", self._observe)

    def _observe(self, request: Any, response: Any) -> None:
        if request.coarse:
            return self._glance(request, response)
        frames = self._cameras.capture()
        sight = observe(frames, self.settings, request.tray, self._background)
        response.heightmap, response.too_tall = to_message(sight.heightmap), sight.too_tall
        response.heightmap.header.stamp = self._cameras.shots["camera"]["depth"].image.header.stamp
        response.obstacles = obstacle_message(sight.heightmap)
        self._publisher.publish(response.heightmap)
        if not request.glance:
            self._publish_source(frames, sight.heightmap)
        self.afterwards(self._cameras.rest)
        self.figures["cells seen"] = f"{np.isfinite(sight.heightmap.height_m).mean():.0%}"
        self.warning = sight.disagreement
        if sight.disagreement:
            self.get_logger().warning(sight.disagreement, throttle_duration_sec=60.0)
        return None

    def _glance(self, request: Any, response: Any) -> None:
        if not math.isfinite(request.below_z_m):
            raise RosRlError("below_z_m is not a number. Give it in metres.")
        frames = self._cameras.capture_subsampled(request.moving)
        response.heightmap = to_message(
            heightmap := coarse_heightmap(frames.values(), self.settings.workspace, request.below_z_m)
        )
        response.heightmap.header.stamp = self._cameras.shots["camera"]["depth"].image.header.stamp
        self._publish_source(frames, heightmap)

    def _publish_source(self, frames: dict[str, Frame], heightmap: Heightmap) -> None:
        """So that a bag holds the one frame behind each heightmap, instead of the camera's thirty a second."""
        stamps_s = {}
        for camera, shots in self._cameras.shots.items():
            for stream, shot in shots.items():
                images, infos = self._used[camera, stream]
                stamps_s[used_topic(camera, stream, shot.topic)] = seconds(shot.image.header.stamp)
                if images.get_subscription_count():
                    infos.publish(shot.info)
                    images.publish(shot.image)
        source = {"format": 1, "digest": heightmap.digest, "stamps_s": stamps_s, "cameras": calibration_of(frames)}
        self._sources.publish(String(data=json.dumps(source)))
