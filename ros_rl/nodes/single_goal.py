"""The base class of the nodes that run instead of the coordinator and take one cancellable goal at a time."""

import threading
from collections.abc import Callable
from typing import Any

from rclpy.action import ActionServer, CancelResponse, GoalResponse
from std_msgs.msg import Empty

from ros_rl.core.errors import CancelledError
from ros_rl.nodes.base import BaseNode
from ros_rl.nodes.remote import HEARTBEAT_S


class SingleGoalNode(BaseNode):
    """Publishes the coordinator's heartbeat, and rejects a goal while another is active.

    A subclass clears `_goal_active` when its goal ends.
    """

    def __init__(self, name: str, goal_noun: str, *sections: str) -> None:
        """Create the node. `goal_noun` is what its messages call a goal, such as "command"."""
        super().__init__(name, *sections)
        self._goal_noun = goal_noun
        self._cancelled = threading.Event()
        self._goal_active = False
        heartbeat = self.create_publisher(Empty, "coordinator/heartbeat", 1)
        self.create_steady_timer(HEARTBEAT_S, lambda: heartbeat.publish(Empty()))

    def _offer_action(self, action_type: Any, name: str, execute: Callable[[Any], Any]) -> None:
        ActionServer(
            self,
            action_type,
            name,
            execute,
            goal_callback=self._accept_goal,
            cancel_callback=self._on_cancel,
            callback_group=self.reentrant_group,
        )

    def _accept_goal(self, _: Any) -> Any:
        if self._goal_active or self.stopping.is_set():
            return GoalResponse.REJECT
        self._goal_active = True
        self.fault = ""
        self._cancelled.clear()
        return GoalResponse.ACCEPT

    def _on_cancel(self, _: Any) -> Any:
        self._cancelled.set()
        return CancelResponse.ACCEPT

    def _check_cancelled(self) -> None:
        if self._cancelled.is_set() or self.stopping.is_set():
            raise CancelledError(
                f"The {self._goal_noun} was cancelled; the arm holds where it is. `ros-rl operate park` parks it."
            )
