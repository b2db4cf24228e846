"""Takes the arm's URDF from the topic `robot_description`."""

import hashlib
import time
from typing import Any

from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from std_msgs.msg import String

from ros_rl.core.errors import DeadlineError
from ros_rl.core.files import cache_folder, write_atomically
from ros_rl.core.robot_settings import DESCRIPTION_TOPIC
from ros_rl.core.settings import Settings


def receive_description(node: Any, timeout_s: float) -> str:
    """Return the URDF that robot_state_publisher has latched in the node's namespace. The node need not be spinning."""
    received: list[str] = []
    listener = Node(
        f"{node.get_name()}_description",
        context=node.context,
        namespace=node.get_namespace(),
        use_global_arguments=False,
        start_parameter_services=False,
    )
    topic, executor = node.resolve_topic_name(DESCRIPTION_TOPIC), SingleThreadedExecutor(context=node.context)
    qos = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    listener.create_subscription(String, topic, lambda message: received.append(message.data), qos)
    executor.add_node(listener)
    deadline = time.monotonic() + timeout_s
    while not received and time.monotonic() < deadline:
        executor.spin_once(timeout_sec=0.1)
    executor.shutdown()
    listener.destroy_node()
    if not received:
        raise DeadlineError(
            f"Waited {timeout_s:g} s for a URDF on '{topic}'. Start the arm's driver with its robot_state_publisher, "
            "or give the file instead."
        )
    return received[0]


def with_description(node: Any, settings: Settings) -> Settings:
    """Return the settings. If `robot.urdf` names the topic, it then names a copy of that URDF in the user's cache."""
    if settings.robot.urdf != DESCRIPTION_TOPIC:
        return settings
    data = receive_description(node, settings.run.timeout_s).encode()
    write_atomically(path := cache_folder() / f"{hashlib.sha256(data).hexdigest()}.urdf", data)
    return settings.updated({"robot.urdf": str(path)})
