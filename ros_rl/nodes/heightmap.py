"""The heightmap node: turns a fresh camera frame into a heightmap, on request."""

from pathlib import Path
from typing import Any

import numpy as np

import ros_rl.msg as msg
import ros_rl.srv as srv
from ros_rl.nodes.base import BaseNode, latched
from ros_rl.nodes.camera import RosCamera
from ros_rl.nodes.convert import to_message
from ros_rl.perception.projection import check_background, project
from ros_rl.store.heightmap_file import read_heightmap


class HeightmapNode(BaseNode):
    def __init__(self) -> None:
        super().__init__("heightmap", "workspace", "camera")
        path = self.settings.camera.background
        self._background = read_heightmap(Path(path).expanduser()) if path else None
        if self._background:
            check_background(self._background, self.settings.workspace)
        self._camera = RosCamera(self)
        self._publisher = self.create_publisher(msg.Heightmap, "heightmap/latest", latched())
        self.serve(srv.Observe, "heightmap/observe", self._observe)

    def _observe(self, _: Any, response: Any) -> None:
        heightmap = project(self._camera.capture(), self.settings.workspace, self._background)
        response.heightmap = to_message(heightmap)
        response.heightmap.header.stamp = self._camera.stamp
        self._publisher.publish(response.heightmap)
        self.figures["cells seen"] = f"{np.isfinite(heightmap.height_m).mean():.0%}"
