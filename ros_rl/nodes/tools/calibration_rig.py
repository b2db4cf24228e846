"""The arm and one camera of a running workcell, for hand-eye calibration and the accuracy check."""

import math
from dataclasses import replace

import numpy as np

from ros_rl.commissioning.table import locate_board_m
from ros_rl.core.arrays import Array
from ros_rl.core.camera_settings import CameraConfig
from ros_rl.core.errors import RosRlError
from ros_rl.core.frames import View
from ros_rl.core.poses import inverse, pose_from_rpy
from ros_rl.nodes.base import BaseNode
from ros_rl.nodes.camera import RosCamera
from ros_rl.nodes.drivers.joints import JointStateMonitor
from ros_rl.nodes.tools.operator import Operator
from ros_rl.nodes.transforms import TransformListener
from ros_rl.perception.board import Board
from ros_rl.perception.fusion import fuse
from ros_rl.robots.arms import kinematics_of


class RosCalibrationRig:
    """The `CalibrationRig` protocol over a running graph. It moves the arm only through the executor."""

    def __init__(self, node: BaseNode, camera: CameraConfig, calibrated: bool) -> None:
        """Connect to the arm and the camera. Unless it is `calibrated`, the camera's pose file is ignored."""
        if not camera.color_topic:
            raise RosRlError(f"The board is found in colour images. Set {camera.key}.color_topic.")
        self._node = node
        self._kinematics = kinematics_of(node.settings.robot)
        self._joints = JointStateMonitor(node)
        self.camera = RosCamera(node, camera if calibrated else replace(camera, pose=""), TransformListener(node))
        self.operator = Operator(node)

    def base_from_flange(self) -> Array:
        """Return the flange's 4 x 4 pose in the base frame, from a joint state that arrives after this call began."""
        joints = self._joints
        name = self._joints.arm_names[0]
        joints.positions(joints.arm_names)
        stamp_s = joints.latest_stamp_s(name)  # the latest may have waited in a queue while a frame was unpacked
        self._node.try_wait(lambda: joints.latest_stamp_s(name) > stamp_s, self._node.settings.robot.timeout_s)
        return np.asarray(self._kinematics.link_poses(joints.positions(joints.arm_names)[None])[0, -1])

    def color(self) -> View:
        """Return a fresh colour view, which needs no extrinsics."""
        color = self.camera.capture(in_base_frame=False).color
        if color is None:
            raise RosRlError("No colour image comes with the depth, so the board cannot be found. Run `ros-rl doctor`.")
        return color

    def move(self, base_from_flange: Array, load_radius_m: float, table_load_m: float) -> None:
        """Move the flange to a 4 x 4 pose in the base frame. See `Operator.move` for the clearances."""
        self.operator.move(base_from_flange, load_radius_m, table_load_m)

    def hover(self, board: Board, height_m: float) -> tuple[Array, float]:
        """Move the closed fingertips to `height_m` above the centre of a calibration board that lies on the table.

        Returns:
            The centre as (x, y, z) in the base frame, and the distance between its estimates from depth and from the
            board's size, all in metres.
        """
        settings = self._node.settings
        self.operator.send_command("park")
        frame = self.camera.capture()
        center_m, discrepancy_m = locate_board_m(frame, board, settings.workspace)
        fused = fuse({"camera": frame}, settings)
        board_height_m = center_m[2] - settings.workspace.z_min_m
        if fused.too_tall or fused.heightmap.top_m > max(board_height_m, 0) + height_m:
            raise RosRlError("Something on the table is taller than the hover height. Remove all but the board.")
        self.operator.send_command("grip")
        for above_m in (height_m + settings.primitives.hover_m, height_m):
            tool = pose_from_rpy((*center_m[:2], center_m[2] + above_m), (math.pi, 0, 0))
            self.move(tool @ inverse(self._kinematics.flange_from_tool), 0.0, max(board_height_m, 0.0))
        return center_m, discrepancy_m
