"""What the nodes share that stand in the coordinator's place, and take one cancellable goal at a time."""

import threading
from collections.abc import Callable
from typing import Any

from rclpy.action import ActionServer, CancelResponse, GoalResponse
from std_msgs.msg import Empty

from ros_rl.core.errors import CancelledError
from ros_rl.nodes.base import BaseNode
from ros_rl.nodes.remote import HEARTBEAT_S


class SingleGoalNode(BaseNode):
    """`skill_task` is what it calls a goal. Whoever ends one clears `_occupied`."""

    def __init__(self, name: str, skill_task: str, *sections: str) -> None:
        super().__init__(name, *sections)
        self._skill_task, self._cancelled, self._occupied = skill_task, threading.Event(), False
        heartbeat = self.create_publisher(Empty, "coordinator/heartbeat", 1)
        self.every(HEARTBEAT_S, lambda: heartbeat.publish(Empty()))

    def _offer_action(self, kind: Any, name: str, work: Callable[[Any], Any]) -> None:
        options = {"goal_callback": self._admit, "cancel_callback": self._cancel, "callback_group": self.overlapping}
        ActionServer(self, kind, name, work, **options)

    def _admit(self, _: Any) -> Any:
        if self._occupied or self.stopping.is_set():
            return GoalResponse.REJECT
        self._occupied, self.fault = True, ""
        self._cancelled.clear()
        return GoalResponse.ACCEPT

    def _cancel(self, _: Any) -> Any:
        self._cancelled.set()
        return CancelResponse.ACCEPT

    def _watch(self) -> None:
        if self._cancelled.is_set() or self.stopping.is_set():
            raise CancelledError(
                f"The {self._skill_task} was cancelled; the arm holds where it is. `ros-rl operate park` parks it."
            )
