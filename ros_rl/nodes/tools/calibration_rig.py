"""The arm and one camera of a live cell, for calibration and the accuracy check."""

import math
from dataclasses import replace

import numpy as np

from ros_rl.commissioning.table import marker_m
from ros_rl.core.arrays import Array
from ros_rl.core.camera_settings import CameraConfig
from ros_rl.core.errors import RosRlError
from ros_rl.core.frames import View
from ros_rl.core.poses import inverse, pose_from_rpy
from ros_rl.nodes.base import BaseNode
from ros_rl.nodes.camera import RosCamera
from ros_rl.nodes.drivers.joints import Joints
from ros_rl.nodes.tools.operator import Operator
from ros_rl.nodes.transforms import Transforms
from ros_rl.perception.board import Board
from ros_rl.perception.fusion import fuse
from ros_rl.robots.arms import kinematics_of


class RosCalibrationRig:
    """It moves the arm only through the executor. Unless it is `calibrated`, it asks nobody where the camera is."""

    def __init__(self, node: BaseNode, camera: CameraConfig, calibrated: bool) -> None:
        if not camera.color_topic:
            raise RosRlError(f"The board is found in colour images. Set {camera.key}.color_topic.")
        self._node, self._kinematics, self._joints = node, kinematics_of(node.settings.robot), Joints(node)
        self.camera = RosCamera(node, camera if calibrated else replace(camera, pose=""), Transforms(node))
        self.operator = Operator(node)

    def base_from_flange(self) -> Array:
        joints, name = self._joints, self._joints.arm_names[0]
        joints.positions(joints.arm_names)
        stamp_s = joints.latest_stamp_s(name)  # the latest may have waited in a queue while a frame was unpacked
        self._node.within(lambda: joints.latest_stamp_s(name) > stamp_s, self._node.settings.robot.timeout_s)
        return np.asarray(self._kinematics.frames(joints.positions(joints.arm_names)[None])[0, -1])

    def color(self) -> View:
        color = self.camera.capture(placed=False).color
        if color is None:
            raise RosRlError("No colour image comes with the depth, so the board cannot be found. Run `ros-rl doctor`.")
        return color

    def move(self, base_from_flange: Array, load_radius_m: float, table_load_m: float) -> None:
        self.operator.move(base_from_flange, load_radius_m, table_load_m)

    def hover(self, board: Board, height_m: float) -> tuple[Array, float]:
        """Takes the closed fingertips over the middle of a board on the table, as `marker_m` finds it."""
        settings = self._node.settings
        self.operator.order("park")
        frame = self.camera.capture()
        middle_m, apart_m = marker_m(frame, board, settings.workspace)
        sight = fuse({"camera": frame}, settings)
        load_m = middle_m[2] - settings.workspace.z_min_m
        if sight.too_tall or sight.heightmap.top_m > max(load_m, 0) + height_m:
            raise RosRlError("Something stands on the table that is higher than the hover. Leave only the board.")
        self.operator.order("grip")
        for above_m in (height_m + settings.primitives.hover_m, height_m):
            tool = pose_from_rpy((*middle_m[:2], middle_m[2] + above_m), (math.pi, 0, 0))
            self.move(tool @ inverse(self._kinematics.flange_from_tool), 0.0, max(load_m, 0.0))
        return middle_m, apart_m
