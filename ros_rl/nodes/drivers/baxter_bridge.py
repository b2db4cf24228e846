"""Publishing to Baxter through baxter_bridge, which forwards a topic only once it has been opened.

The bridge opens a topic by itself only if something on the robot also publishes it. The others must be requested
from its service, unless it was started with `-s`.
"""

import importlib
import time
from collections.abc import Callable, Collection
from typing import Any

from ros_rl.core.check_result import CheckResult
from ros_rl.core.errors import DeadlineError
from ros_rl.nodes.base import BaseNode
from ros_rl.nodes.clients import ServiceClient

OPEN_SERVICE = "robot/bridge_open"
_REPEAT_PERIOD_S = 0.1
_NO_SERVICE = f"Check that baxter_bridge runs and serves '{OPEN_SERVICE}'."
_NO_SERVICE_TYPE = (
    "baxter_bridge/srv/Open is not installed here, so the bridge cannot be asked to. Build ros_rl's "
    "standins/baxter_bridge in this workspace, or start the bridge with -s."
)


def open_service_type() -> Any:
    """Return baxter_bridge/srv/Open, or None on a host that lacks the package."""
    try:
        return importlib.import_module("baxter_bridge.srv").Open
    except ModuleNotFoundError:
        return None


class BaxterBridge:
    """Opens the robot's command topics. They are named without the leading slash, so that a namespace applies."""

    def __init__(self, node: BaseNode) -> None:
        self._node = node
        self._timeout_s = node.settings.robot.timeout_s
        srv_type = open_service_type()
        self._open = ServiceClient(node, srv_type, OPEN_SERVICE, timeout_s=self._timeout_s) if srv_type else None
        self._remedy = _NO_SERVICE if srv_type else _NO_SERVICE_TYPE
        self._publishers: dict[str, Any] = {}

    def check_readiness(self, topics: Collection[str]) -> CheckResult:
        """Report whether the topics are open or can be opened. This sends nothing."""
        node = self._node

        def closed() -> list[str]:
            names = map(node.resolve_topic_name, topics)
            return [] if self._can_open() else [name for name in names if not node.count_subscribers(name)]

        if node.try_wait(lambda: not closed(), self._timeout_s):
            return CheckResult("bridge", True, "It can forward the arm's commands.")
        return CheckResult("bridge", False, f"The bridge does not forward {', '.join(closed())}. {self._remedy}")

    def publisher(self, msg_type: Any, topic: str) -> Any:
        """Return a publisher to which the bridge has subscribed. It is reliable, as the bridge requires."""
        node = self._node
        if topic not in self._publishers:
            self._publishers[topic] = node.call_on_spin_thread(lambda: node.create_publisher(msg_type, topic, 10))
        publisher = self._publishers[topic]
        awaited = f"the bridge to forward '{publisher.topic_name}'. {self._remedy}"
        node.wait(lambda: self._can_open() or publisher.get_subscription_count(), awaited, self._timeout_s)
        # A subscriber may be a recorder, so the bridge is asked anyway. It ignores a topic that is already open.
        if self._open and self._open.is_ready():
            self._open(topic=f"/{topic}")
        node.wait(publisher.get_subscription_count, awaited, self._timeout_s)
        return publisher

    def repeat(self, send: Callable[[], None], until: Callable[[], bool], awaited: str) -> None:
        """Call `send` repeatedly until `until` is true, or raise DeadlineError.

        ROS 1 loses what is sent before the robot has connected to the bridge.
        """
        deadline = time.monotonic() + self._timeout_s
        send()
        while not self._node.try_wait(until, _REPEAT_PERIOD_S):
            if time.monotonic() > deadline:
                raise DeadlineError(f"Waited {self._timeout_s:g} s for {awaited}")
            send()

    def _can_open(self) -> bool:
        return bool(self._open and self._open.is_ready())
