"""The recorder node, which writes a standard bag of the log entries, their camera frames, tf and joint states."""

import time
from functools import partial
from pathlib import Path
from typing import Any

from sensor_msgs.msg import CameraInfo, JointState
from std_msgs.msg import String
from tf2_msgs.msg import TFMessage

import ros_rl.msg as msg
from ros_rl.conversions.topics import (
    ACTIVE_SKILL_TOPIC,
    ENTRIES_TOPIC,
    EPISODE_DATA_TOPIC,
    SETTINGS_TOPIC,
    SOURCE_TOPIC,
    info_topic,
    republished_topic,
)
from ros_rl.core.errors import RosRlError
from ros_rl.nodes.base import BaseNode, latched
from ros_rl.nodes.camera import image_type
from ros_rl.store.bags.writer import BagWriter

_DRAIN_S = 0.5  # Before the bag is closed, for messages that are still on their way.


class RecorderNode(BaseNode):
    """Begins a new bag at each start.

    If the bag cannot be written, the run goes on, since the run's own log has every action.
    """

    def __init__(self) -> None:
        super().__init__("recorder", "run")
        folder = Path(self.settings.run.folder).expanduser() / "bags" / time.strftime("%Y%m%d-%H%M%S")
        self._bag = BagWriter(folder)
        self.status = f"writing {folder}"
        latched_topics = {
            ENTRIES_TOPIC: msg.Entry,
            SETTINGS_TOPIC: String,
            SOURCE_TOPIC: String,
            ACTIVE_SKILL_TOPIC: String,
            "/tf_static": TFMessage,
            EPISODE_DATA_TOPIC: msg.Track,
        }
        volatile_topics = {"/tf": TFMessage, self.settings.robot.joint_topic: JointState}
        for camera in self.settings.cameras:
            for frame_topic in (republished_topic(camera.key, *each) for each in camera.topics.items()):
                volatile_topics |= {frame_topic: image_type(frame_topic), info_topic(frame_topic): CameraInfo}
        for topic, msg_type in (latched_topics | volatile_topics).items():
            type_name = f"{msg_type.__module__.partition('.')[0]}/msg/{msg_type.__name__}"
            write = partial(self._write, self.resolve_topic_name(topic), type_name, topic in latched_topics)
            self.create_subscription(msg_type, topic, write, latched(100) if topic in latched_topics else 100, raw=True)

    def begin_stopping(self) -> None:
        """Begin to shut down, but keep recording for a moment."""
        super().begin_stopping()
        self.run_in_background(lambda: time.sleep(_DRAIN_S))

    def close(self) -> None:
        """Close the bag, unless writing it has failed."""
        super().close()
        if not self.fault:
            self._bag.close()

    def _write(self, topic: str, type_name: str, is_latched: bool, data: Any) -> None:
        try:
            if not self.fault:
                self._bag.write_raw(topic, type_name, time.time(), data, is_latched)
        except RosRlError as error:
            self.fault = f"{error} The bag ends here; the run's own log goes on."
            self.get_logger().error(self.fault)
