"""Shows the executor's model of the arm, its planning scene and its planned paths, as markers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation
from visualization_msgs.msg import Marker, MarkerArray

from ros_rl.core.arrays import Array
from ros_rl.core.poses import pose_from, pose_from_rpy
from ros_rl.core.trajectory import Trajectory
from ros_rl.nodes.base import BaseNode, latched
from ros_rl.nodes.drivers.joints import JointStateMonitor
from ros_rl.nodes.markers import marker, marker_array, points, pose_message, scene_markers
from ros_rl.robots.arms import kinematics_of
from ros_rl.robots.gripper import GripperShape, gap_at_position_m

_LINK_RGBA = (0.75, 0.78, 0.82, 1.0)
_GRIPPER_RGBA = (0.25, 0.25, 0.28, 1.0)


class RobotDisplay:
    """Publishes `executor/robot`, `executor/scene` and `executor/path`. The first and last cost nothing unwatched.

    Attributes:
        kinematics: The model that is shown.
    """

    def __init__(self, node: BaseNode, joints: JointStateMonitor) -> None:
        self._settings = node.settings
        self._frame = node.settings.workspace.frame
        self._joints = joints
        self.kinematics = kinematics_of(node.settings.robot)
        self._links: list[tuple[int, Array, Any]] = []  # Each marker with its link, and its pose in that link's frame.
        self._robot_publisher = node.create_publisher(MarkerArray, "executor/robot", 1)
        self._path_publisher = node.create_publisher(Marker, "executor/path", 1)
        node.create_publisher(MarkerArray, "executor/scene", latched()).publish(scene_markers(node.settings))

    def show_robot(self) -> None:
        """Publish the links' and the gripper's collision shapes, at the latest joint states."""
        joints_rad = self._joints.latest(self._joints.arm_names)
        if not (self._robot_publisher.get_subscription_count() and np.isfinite(joints_rad).all()):
            return
        self._links = self._links or self._link_markers()
        frames = self.kinematics.link_poses(joints_rad[None])[0]
        for link, pose, each in self._links:
            each.pose = pose_message(frames[link] @ pose)
        markers = [each for _, _, each in self._links] + self._gripper_markers(self.kinematics.forward(joints_rad))
        self._robot_publisher.publish(marker_array(markers, replaces_all=False))

    def show_path(self, trajectories: Sequence[Trajectory]) -> None:
        """Publish the TCP's path along these trajectories."""
        if trajectories and self._path_publisher.get_subscription_count():
            flanges = self.kinematics.link_poses(np.vstack([each.positions_rad for each in trajectories]))[:, -1]
            line = marker(self._frame, "path", Marker.LINE_STRIP, (0.1, 0.6, 1.0, 1.0), (0.003, 0, 0))
            line.points = points((flanges @ self.kinematics.flange_from_tool)[:, :3, 3])
            self._path_publisher.publish(line)

    def _link_markers(self) -> list[tuple[int, Array, Any]]:
        links = []
        for hull in self.kinematics.hulls:
            surface = ConvexHull(hull.points_m, qhull_options="QJ")
            a, b, c = np.swapaxes(triangles_m := hull.points_m[surface.simplices], 0, 1)
            inward = (np.cross(b - a, c - a) * surface.equations[:, :3]).sum(axis=1) < 0
            triangles_m[inward] = triangles_m[inward, ::-1]
            mesh = marker(self._frame, "links", Marker.TRIANGLE_LIST, _LINK_RGBA, (1, 1, 1))
            mesh.points = points(triangles_m.reshape(-1, 3))
            links.append((hull.link, np.eye(4), mesh))
        for capsule in () if links else self.kinematics.capsules:
            size_m, axis_m = 2 * capsule.radius_m, np.subtract(capsule.end_m, capsule.start_m)
            for end_m in (capsule.start_m, capsule.end_m):
                ball = marker(self._frame, "links", Marker.SPHERE, _LINK_RGBA, [size_m] * 3)
                links.append((capsule.link, pose_from_rpy(end_m), ball))
            if length_m := float(np.linalg.norm(axis_m)):
                turn = Rotation.align_vectors([axis_m], [(0, 0, 1)])[0].as_quat()
                tube = marker(self._frame, "links", Marker.CYLINDER, _LINK_RGBA, (size_m, size_m, length_m))
                links.append((capsule.link, pose_from((capsule.start_m + axis_m / 2).tolist(), turn), tube))
        return links

    def _gripper_markers(self, base_from_tool: Array) -> list[Any]:
        gripper, tool_length_m = self._settings.gripper, self._settings.robot.tool_length_m
        shape, position = GripperShape.of(gripper), self._joints.latest([gripper.joint])[0]
        gap_m = (
            gap_at_position_m(position, gripper) if gripper.has_action and np.isfinite(position) else shape.open_gap_m
        )
        palm_m = shape.palm_thickness_m, shape.palm_width_m, tool_length_m - shape.finger_length_m
        finger_m = shape.finger_thickness_m, shape.finger_width_m, shape.finger_length_m
        boxes = [(palm_m, (0.0, 0.0, -(tool_length_m + shape.finger_length_m) / 2))]
        boxes += [(finger_m, (side * (gap_m + finger_m[0]) / 2, 0.0, -finger_m[2] / 2)) for side in (-1, 1)]
        return [
            marker(self._frame, "gripper", Marker.CUBE, _GRIPPER_RGBA, sides_m, base_from_tool @ pose_from_rpy(at_m))
            for sides_m, at_m in boxes
        ]
