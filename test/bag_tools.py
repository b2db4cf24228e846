"""Bags as other software writes them: ROS's own serialiser with the mcap library or sqlite3, and ROS 1's format."""

import dataclasses
import sqlite3
from contextlib import closing

import numpy as np
import zstandard
from mcap.writer import CompressionType, Writer
from messages import camera_info, header, image, millimetres, tf
from rclpy.serialization import serialize_message
from rosbags import rosbag1
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from sensor_msgs.msg import JointState

from ros_rl.robots.gripper import knuckle_from_gap_rad
from ros_rl.store.bags.reader import _from_cdr

JAZZY = get_typestore(Stores.ROS2_JAZZY)
DEPTH = "/camera/camera/aligned_depth_to_color"
COLOR = "/camera/camera/color"
EPOCH_S = 1.7e9  # The Unix time at which every bag starts.


def type_name_of(message):
    return f"{type(message).__module__.partition('.')[0]}/msg/{type(message).__name__}"


def frame_messages(time_s, depth, rgb, intrinsics):
    """Return one RGB-D frame as (topic, time, message) tuples. The depth is 16-bit."""
    stamp = {"stamp_s": EPOCH_S + time_s}
    return [
        (f"{DEPTH}/camera_info", time_s, camera_info(intrinsics)),
        (f"{COLOR}/camera_info", time_s, camera_info(intrinsics)),
        (f"{DEPTH}/image_raw", time_s, image(depth, "16UC1", **stamp)),
        (f"{COLOR}/image_raw", time_s + 0.01, image(rgb, "rgb8", **stamp)),
    ]


def mount(pose):
    """Return the static transform from base_link to the camera's optical frame, as a list of one such tuple."""
    return [("/tf_static", 0.0, tf("base_link", "optical", pose))]


class WorkcellRecorder:
    """Records a simulated workcell as `ros2 bag record` would a real one."""

    def __init__(self, world, camera):
        self._world = world
        self._camera = camera
        self.messages = mount(camera.parent_from_camera)
        world.after_advance.append(self._record_joints)

    def look(self):
        """Advance the simulation by half a second, and record a camera frame."""
        self._world.advance(0.5)
        frame = self._camera.capture()
        depth = millimetres(frame.depth.image)
        self.messages += frame_messages(self._world.time_s, depth, frame.color.image, frame.depth.intrinsics)
        self._world.advance(0.1)

    def _record_joints(self):
        world = self._world
        arm = JointState(header=header(), name=world.kinematics.joint_names, position=world.joints_rad.tolist())
        fingers = JointState(name=[world.settings.gripper.joint], position=[knuckle_from_gap_rad(world.gap_m)])
        self.messages += [("/joint_states", world.time_s, arm), ("/joint_states", world.time_s, fingers)]


def nanoseconds(time_s):
    return round((EPOCH_S + time_s) * 1e9)


def write_mcap(path, messages, compression=CompressionType.ZSTD, compress=bytes, **options):
    path.parent.mkdir(exist_ok=True)
    with path.open("wb") as file:
        writer, channels = Writer(file, chunk_size=1000, compression=compression, **options), {}
        writer.start("ros2")
        for topic, time_s, message in messages:
            if topic not in channels:
                definition = JAZZY.generate_msgdef(type_name_of(message), ros_version=2)[0].encode()
                schema = writer.register_schema(type_name_of(message), "ros2msg", definition)
                channels[topic] = writer.register_channel(topic, "cdr", schema)
            writer.add_message(channels[topic], nanoseconds(time_s), compress(serialize_message(message)), 0)
        writer.finish()
    return path


def write_humble(path, messages):
    """Write a sqlite3 bag as ROS 2 Humble does, with no message definitions."""
    path.parent.mkdir(exist_ok=True)
    topics = {topic: type_name_of(message) for topic, _, message in messages}
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("CREATE TABLE topics (id INTEGER PRIMARY KEY, name, type, serialization_format)")
        database.execute("CREATE TABLE messages (id INTEGER PRIMARY KEY, topic_id, timestamp, data)")
        database.executemany("INSERT INTO topics VALUES (NULL, ?, ?, 'cdr')", topics.items())
        for topic, time_s, message in messages:
            row = list(topics).index(topic) + 1, nanoseconds(time_s), serialize_message(message)
            database.execute("INSERT INTO messages VALUES (NULL, ?, ?, ?)", row)
    return path


def write_ros1(path, messages):
    noetic = get_typestore(Stores.ROS1_NOETIC)
    noetic.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", "tf2_msgs/msg/TFMessage"))

    def to_ros1(value):
        if isinstance(value, list):
            return [to_ros1(each) for each in value]
        if not dataclasses.is_dataclass(value):
            return value
        names = [name for name, _ in noetic.fielddefs[value.__msgtype__][1]]
        return noetic.types[value.__msgtype__](*(to_ros1(getattr(value, name.lower(), 0)) for name in names))

    with rosbag1.Writer(path) as writer:
        connections = {}
        for topic, time_s, message in messages:
            type_name = type_name_of(message)
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, type_name, typestore=noetic)
            ros1_message = to_ros1(_from_cdr(JAZZY, serialize_message(message), type_name))
            writer.write(connections[topic], nanoseconds(time_s), noetic.serialize_ros1(ros1_message, type_name))
    return path


def compress_file(path):
    """Replace a bag's file by a .zstd file, as rosbag2's file compression does, and return its folder."""
    path.with_name(f"{path.name}.zstd").write_bytes(zstandard.compress(path.read_bytes()))
    path.unlink()
    return path.parent


def truncate(path, fraction):
    path.write_bytes(path.read_bytes()[: int(fraction * path.stat().st_size)])
    return path


def corrupt(path, fraction):
    """Invert eight bytes at that fraction of the file's length."""
    data = np.frombuffer(path.read_bytes(), np.uint8).copy()
    data[int(fraction * len(data)) :][:8] ^= 0xFF
    path.write_bytes(data.tobytes())
    return path
