"""The heightmap node: turns fresh camera frames into a heightmap, on request."""

from pathlib import Path
from typing import Any

import numpy as np

import ros_rl.msg as msg
import ros_rl.srv as srv
from ros_rl.nodes.base import BaseNode, latched
from ros_rl.nodes.camera import Cameras
from ros_rl.nodes.convert import to_message
from ros_rl.perception.fusion import fuse
from ros_rl.perception.projection import check_background
from ros_rl.store.heightmap_file import read_heightmap


class HeightmapNode(BaseNode):
    def __init__(self) -> None:
        super().__init__("heightmap", "workspace", "camera", "camera2", "camera3", "camera4", "reset")
        path = self.settings.camera.background
        self._background = read_heightmap(Path(path).expanduser()) if path else None
        if self._background:
            check_background(self._background, self.settings.workspace)
        self._cameras = Cameras(self)
        self._publisher = self.create_publisher(msg.Heightmap, "heightmap/latest", latched())
        self.serve(srv.Observe, "heightmap/observe", self._observe)

    def _observe(self, request: Any, response: Any) -> None:
        sight = fuse(self._cameras.capture(), self.settings, request.tray, self._background)
        response.heightmap, response.too_tall = to_message(sight.heightmap), sight.too_tall
        response.heightmap.header.stamp = self._cameras.stamp
        self._publisher.publish(response.heightmap)
        self.figures["cells seen"] = f"{np.isfinite(sight.heightmap.height_m).mean():.0%}"
        self.warning = sight.disagreement
        if sight.disagreement:
            self.get_logger().warning(sight.disagreement, throttle_duration_sec=60.0)
