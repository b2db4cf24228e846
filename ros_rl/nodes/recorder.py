"""The recorder node: writes a standard bag of the log, the frames behind it, tf and the joints."""

import time
from functools import partial
from pathlib import Path
from typing import Any

from sensor_msgs.msg import CameraInfo, JointState
from std_msgs.msg import String
from tf2_msgs.msg import TFMessage

import ros_rl.msg as msg
from ros_rl.conversions.topics import ACTIVE_SKILL, ENTRIES, SETTINGS, SOURCE, TRACKS, info_topic, used_topic
from ros_rl.core.errors import RosRlError
from ros_rl.nodes.base import BaseNode, latched
from ros_rl.nodes.camera import image_kind
from ros_rl.store.bags.writer import BagWriter

_QUIET_S = 0.5  # before it closes, for what is still on its way


class RecorderNode(BaseNode):
    """Each start begins a new bag. If the bag cannot be written the run goes on, since its own log has every action."""

    def __init__(self) -> None:
        super().__init__("recorder", "run")
        folder = Path(self.settings.run.folder).expanduser() / "bags" / time.strftime("%Y%m%d-%H%M%S")
        self._bag, self.status = BagWriter(folder), f"writing {folder}"
        kept = {ENTRIES: msg.Entry, SETTINGS: String, SOURCE: String, ACTIVE_SKILL: String, "/tf_static": TFMessage}
        kept |= {TRACKS: msg.Track}
        passing = {"/tf": TFMessage, self.settings.robot.joint_topic: JointState}
        for camera in self.settings.cameras:
            for used in (used_topic(camera.key, *each) for each in camera.topics.items()):
                passing |= {used: image_kind(used), info_topic(used): CameraInfo}
        for topic, kind in (kept | passing).items():
            name = f"{kind.__module__.partition('.')[0]}/msg/{kind.__name__}"
            write = partial(self._write, self.resolve_topic_name(topic), name, topic in kept)
            self.create_subscription(kind, topic, write, latched(100) if topic in kept else 100, raw=True)

    def begin_stopping(self) -> None:
        super().begin_stopping()
        self.background(lambda: time.sleep(_QUIET_S))

    def close(self) -> None:
        super().close()
        if not self.fault:
            self._bag.close()

    def _write(self, topic: str, kind: str, is_latched: bool, data: Any) -> None:
        try:
            if not self.fault:
                self._bag.write_raw(topic, kind, time.time(), data, is_latched)
        except RosRlError as error:
            self.fault = f"{error} The bag ends here; the run's own log goes on."
            self.get_logger().error(self.fault)
