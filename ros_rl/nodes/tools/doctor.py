"""What is ready in a live cell and what is not. It only listens."""

import os
import time
from collections.abc import Iterator
from functools import partial
from typing import Any

from rclpy.qos import ReliabilityPolicy
from sensor_msgs.msg import JointState

from ros_rl.commissioning.coverage import coverage_finding
from ros_rl.commissioning.streams import TopicMonitor
from ros_rl.commissioning.table import table_findings, table_plane
from ros_rl.conversions.stamps import seconds
from ros_rl.core.camera_settings import CameraConfig
from ros_rl.core.check_result import CheckResult
from ros_rl.core.errors import RosRlError
from ros_rl.core.frames import Frame
from ros_rl.execution.reach import check_reach
from ros_rl.nodes.base import BaseNode
from ros_rl.nodes.camera import RosCamera, image_kind, matching_qos, offers_on
from ros_rl.nodes.drivers.robot_drivers import RobotDrivers
from ros_rl.nodes.network.discovery import chosen_discovery
from ros_rl.nodes.network.exposure import network_finding
from ros_rl.nodes.network.sockets import dds_sockets
from ros_rl.nodes.transforms import Transforms
from ros_rl.perception.fusion import fuse
from ros_rl.perception.projection import project
from ros_rl.store.heightmap_file import read_background

_MIN_FRAMES_HZ, _MIN_JOINTS_HZ = 1.0, 10.0
_LISTEN_S, _ENOUGH = 1.0, 4  # it listens until it has both


class Doctor:
    def __init__(self, node: BaseNode) -> None:
        self._node, self._settings, self._transforms = node, node.settings, Transforms(node)
        self._rig = RobotDrivers(node, self._transforms)
        self._frames: dict[str, Frame] = {}

    def findings(self) -> Iterator[CheckResult]:
        """What depends on something that is not ready is left out."""
        yield self._reach()
        yield network_finding(chosen_discovery(os.environ), dds_sockets(self._node.context.get_domain_id()))
        joints = TopicMonitor("joints", self._rig.joints.topic, "robot.joint_topic", _MIN_JOINTS_HZ, clock_matters=True)
        yield from self._heard(joints, JointState)
        yield from self._rig.findings()
        for camera in self._settings.cameras:
            yield from self._camera(camera)
        if self._frames:
            yield coverage_finding(self._frames.values(), self._settings.workspace)
        if len(self._frames) > 1:
            disagreement = fuse(self._frames, self._settings).disagreement
            yield CheckResult("agreement", not disagreement, disagreement or "The cameras see the same heights.")
        if path := self._settings.camera.background:
            yield self._background(path)

    def _reach(self) -> CheckResult:
        try:
            check_reach(self._settings)
        except RosRlError as error:
            return CheckResult("reach", False, str(error))
        return CheckResult("reach", True, "The arm reaches the whole workspace, its home and the drop-off.")

    def _background(self, path: str) -> CheckResult:
        try:
            read_background(self._settings)
        except RosRlError as error:
            return CheckResult("background", False, str(error))
        return CheckResult("background", True, f"'{path}' fits the workspace.")

    def _camera(self, settings: CameraConfig) -> Iterator[CheckResult]:
        node, key, workspace = self._node, settings.key, self._settings.workspace
        for part, topic in settings.topics.items():
            name = node.resolve_topic_name(topic)
            stream = TopicMonitor(f"{key} {part}", name, f"{key}.{part}_topic", _MIN_FRAMES_HZ, clock_matters=False)
            yield from self._heard(stream, image_kind(topic))
            if part == "depth" and not stream.arrivals_s:
                return
        step = "pose"
        try:
            camera, step = RosCamera(node, settings, self._transforms), "frame"
            lens = camera.capture(placed=False).depth.intrinsics
            yield CheckResult(f"{key} frame", True, f"{lens.width} x {lens.height}, with its CameraInfo.")
            step = "pose"
            frame = camera.capture()
            where = "({:.3f}, {:.3f}, {:.3f}) m".format(*frame.depth.base_from_camera[:3, 3])
            yield CheckResult(f"{key} pose", True, f"At {where} in '{workspace.frame}', by {settings.pose or 'tf'}.")
            step = "depth units"
            seen = (project(frame, workspace).height_m >= 0).mean()
            plane, self._frames[key] = table_plane(frame, workspace), frame
            yield CheckResult(f"{key} depth units", True, f"They put {seen:.0%} of the workspace in view.")
        except RosRlError as error:
            yield CheckResult(f"{key} {step}", False, str(error))
            return
        for each in table_findings(plane, workspace, bool(self._settings.camera.background)):
            yield CheckResult(f"{key} {each.name}", each.ready, each.message)

    def _heard(self, stream: TopicMonitor, kind: Any) -> list[CheckResult]:
        node, timeout_s = self._node, self._settings.robot.timeout_s
        if node.within(lambda: node.count_publishers(stream.topic), timeout_s) and (
            qos := matching_qos(node, kind, stream.topic)
        ):
            stream.offers = offers_on(node, stream.topic)
            stream.best_effort = qos.reliability == ReliabilityPolicy.BEST_EFFORT
            hear, times_s = partial(self._note, stream), stream.arrivals_s
            subscription = node.on_spinner(lambda: node.create_subscription(kind, stream.topic, hear, qos))
            node.within(lambda: len(times_s) >= _ENOUGH and times_s[-1] - times_s[0] >= _LISTEN_S, timeout_s)
            node.on_spinner(lambda: node.destroy_subscription(subscription))
        return stream.findings()

    def _note(self, stream: TopicMonitor, message: Any) -> None:
        stream.arrivals_s.append(time.monotonic())
        stream.ages_s.append(self._node.now_s - seconds(message.header.stamp))
