"""A simulated baxter_bridge, which decides which topics to forward as the real one does without `-s`."""

import time
from collections.abc import Callable
from typing import Any

from ros_rl.nodes.base import BaseNode
from ros_rl.nodes.drivers.baxter_bridge import OPEN_SERVICE, open_service_type

_POLL_S = 1.0
_CONNECT_S = 0.3  # ROS 1 loses what is sent before the robot has connected to a new publisher


class SimBridge:
    """A topic opens when it is requested, or once it is in use in ROS 2 and has a publisher in ROS 1."""

    def __init__(self, node: BaseNode) -> None:
        self._node = node
        self._closed: dict[str, Callable[[], object]] = {}
        self._published_in_ros1: set[str] = set()
        self._publishers: dict[str, Any] = {}
        # Without the service's type nobody could request a topic, so it then acts as if started with -s.
        srv_type = open_service_type()
        self._forwards_all = srv_type is None
        if srv_type:
            node.create_service(srv_type, OPEN_SERVICE, self._on_open)
        node.create_steady_timer(_POLL_S, self._poll)

    def add_state_topic(self, msg_type: Any, topic: str) -> None:
        """Declare a topic that the robot publishes."""
        self._published_in_ros1.add(topic)
        self._closed[topic] = lambda: self._publishers.update({topic: self._node.create_publisher(msg_type, topic, 10)})

    def add_command_topic(
        self, msg_type: Any, topic: str, callback: Callable[[Any], None], published_in_ros1: bool, depth: int = 10
    ) -> None:
        """Declare a topic to which the robot subscribes."""

        def subscribe() -> None:
            connected_at = time.monotonic() + _CONNECT_S

            def forward(message: Any) -> None:
                if time.monotonic() > connected_at:
                    callback(message)

            self._node.create_subscription(msg_type, topic, forward, depth)

        self._closed[topic] = subscribe
        if published_in_ros1:
            self._published_in_ros1.add(topic)

    def open(self, topic: str) -> bool:
        """Start forwarding a topic. Return False if it is unknown or already open."""
        if start := self._closed.pop(topic, None):
            start()
        return start is not None

    def publish(self, topic: str, message: Any) -> None:
        """Forward a message of the robot's, if its topic is open."""
        if publisher := self._publishers.get(topic):
            publisher.publish(message)

    def _on_open(self, request: Any, response: Any) -> Any:
        response.open = request.topic.startswith("/") and self.open(request.topic[1:])
        return response

    def _poll(self) -> None:
        node = self._node
        for topic in list(self._closed):
            name = node.resolve_topic_name(topic)
            in_use = node.count_publishers(name) or node.count_subscribers(name)
            if self._forwards_all or (in_use and topic in self._published_in_ros1):
                self.open(topic)
