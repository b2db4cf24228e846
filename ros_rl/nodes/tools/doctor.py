"""The readiness checks of `ros-rl doctor`, which listen to a running workcell and command nothing."""

import os
import time
from collections.abc import Iterator
from functools import partial
from typing import Any

from rclpy.qos import ReliabilityPolicy
from sensor_msgs.msg import JointState

from ros_rl.commissioning.coverage import check_camera_coverage
from ros_rl.commissioning.table import check_table_plane
from ros_rl.commissioning.topic_monitor import TopicMonitor
from ros_rl.conversions.stamps import seconds
from ros_rl.core.camera_settings import CameraConfig
from ros_rl.core.check_result import CheckResult
from ros_rl.core.errors import RosRlError
from ros_rl.core.frames import Frame
from ros_rl.execution.reach import check_reach
from ros_rl.nodes.base import BaseNode
from ros_rl.nodes.camera import RosCamera, describe_publishers, image_type, matching_qos
from ros_rl.nodes.drivers.robot_drivers import RobotDrivers
from ros_rl.nodes.network.discovery import chosen_discovery
from ros_rl.nodes.network.exposure import check_network_exposure
from ros_rl.nodes.network.sockets import dds_sockets
from ros_rl.nodes.transforms import TransformListener
from ros_rl.perception.fusion import fuse
from ros_rl.perception.projection import project
from ros_rl.perception.table_plane import fit_table_plane
from ros_rl.store.heightmap_file import read_background

_MIN_FRAMES_HZ = 1.0
_MIN_JOINTS_HZ = 10.0
# A topic's rate is measured over at least this long, and at least this many messages.
_MIN_LISTEN_S = 1.0
_MIN_MESSAGES = 4


class Doctor:
    """Checks the reach, the network, the drivers and the cameras of a workcell."""

    def __init__(self, node: BaseNode) -> None:
        self._node = node
        self._settings = node.settings
        self._transforms = TransformListener(node)
        self._drivers = RobotDrivers(node, self._transforms)
        self._frames: dict[str, Frame] = {}

    def check_readiness(self) -> Iterator[CheckResult]:
        """Yield the result of each check. A check that depends on a failed one is left out."""
        yield self._check_reach()
        yield check_network_exposure(chosen_discovery(os.environ), dds_sockets(self._node.context.get_domain_id()))
        joints = TopicMonitor(
            "joints", self._drivers.joints.topic, "robot.joint_topic", _MIN_JOINTS_HZ, clock_matters=True
        )
        yield from self._check_topic(joints, JointState)
        yield from self._drivers.check_readiness()
        for camera in self._settings.cameras:
            yield from self._check_camera(camera)
        if self._frames:
            yield check_camera_coverage(self._frames.values(), self._settings.workspace)
        if len(self._frames) > 1:
            disagreement = fuse(self._frames, self._settings).disagreement
            yield CheckResult("agreement", not disagreement, disagreement or "The cameras see the same heights.")
        if path := self._settings.camera.background:
            yield self._check_background(path)

    def _check_reach(self) -> CheckResult:
        try:
            check_reach(self._settings)
        except RosRlError as error:
            return CheckResult("reach", False, str(error))
        return CheckResult("reach", True, "The arm reaches the whole workspace, its home and the drop-off.")

    def _check_background(self, path: str) -> CheckResult:
        try:
            read_background(self._settings)
        except RosRlError as error:
            return CheckResult("background", False, str(error))
        return CheckResult("background", True, f"'{path}' fits the workspace.")

    def _check_camera(self, settings: CameraConfig) -> Iterator[CheckResult]:
        node = self._node
        key = settings.key
        workspace = self._settings.workspace
        for stream, topic in settings.topics.items():
            name = node.resolve_topic_name(topic)
            monitor = TopicMonitor(
                f"{key} {stream}", name, f"{key}.{stream}_topic", _MIN_FRAMES_HZ, clock_matters=False
            )
            yield from self._check_topic(monitor, image_type(topic))
            if stream == "depth" and not monitor.arrivals_s:
                return
        check_name = "pose"
        try:
            camera = RosCamera(node, settings, self._transforms)
            check_name = "frame"
            intrinsics = camera.capture(in_base_frame=False).depth.intrinsics
            yield CheckResult(f"{key} frame", True, f"{intrinsics.width} x {intrinsics.height}, with its CameraInfo.")
            check_name = "pose"
            frame = camera.capture()
            where = "({:.3f}, {:.3f}, {:.3f}) m".format(*frame.depth.base_from_camera[:3, 3])
            yield CheckResult(f"{key} pose", True, f"At {where} in '{workspace.frame}', by {settings.pose or 'tf'}.")
            check_name = "depth units"
            visible_fraction = (project(frame, workspace).height_m >= 0).mean()
            plane = fit_table_plane(frame, workspace)
            self._frames[key] = frame
            yield CheckResult(f"{key} depth units", True, f"They put {visible_fraction:.0%} of the workspace in view.")
        except RosRlError as error:
            yield CheckResult(f"{key} {check_name}", False, str(error))
            return
        for each in check_table_plane(plane, workspace, bool(self._settings.camera.background)):
            yield CheckResult(f"{key} {each.name}", each.ready, each.message)

    def _check_topic(self, monitor: TopicMonitor, msg_type: Any) -> list[CheckResult]:
        node, timeout_s = self._node, self._settings.robot.timeout_s
        if node.try_wait(lambda: node.count_publishers(monitor.topic), timeout_s) and (
            qos := matching_qos(node, msg_type, monitor.topic)
        ):
            monitor.offers = describe_publishers(node, monitor.topic)
            monitor.best_effort = qos.reliability == ReliabilityPolicy.BEST_EFFORT
            on_message = partial(self._record_arrival, monitor)
            times_s = monitor.arrivals_s
            subscription = node.call_on_spin_thread(
                lambda: node.create_subscription(msg_type, monitor.topic, on_message, qos)
            )
            node.try_wait(
                lambda: len(times_s) >= _MIN_MESSAGES and times_s[-1] - times_s[0] >= _MIN_LISTEN_S, timeout_s
            )
            node.call_on_spin_thread(lambda: node.destroy_subscription(subscription))
        return monitor.check()

    def _record_arrival(self, monitor: TopicMonitor, message: Any) -> None:
        monitor.arrivals_s.append(time.monotonic())
        monitor.ages_s.append(self._node.now_s - seconds(message.header.stamp))
