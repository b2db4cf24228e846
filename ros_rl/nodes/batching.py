"""Subscriptions to topics that may carry hundreds of messages a second."""

import time
from collections.abc import Callable
from typing import Any

from rclpy.callback_groups import MutuallyExclusiveCallbackGroup
from rclpy.qos import QoSProfile, ReliabilityPolicy

POLL_PERIOD_S = 0.01  # the longest that a message waits on an otherwise idle thread
# Of a 500 Hz topic, these keep every message of the last 0.2 s, and only the newest one.
EVERY_SAMPLE = QoSProfile(depth=100, reliability=ReliabilityPolicy.BEST_EFFORT)
NEWEST_SAMPLE = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)

MessageCallback = Callable[[Any, dict[str, Any]], None]  # takes a message and rclpy's message info


class BatchedSubscriptions(MutuallyExclusiveCallbackGroup):  # type: ignore[misc]
    """A callback group whose subscriptions are polled together while messages keep coming.

    rclpy rebuilds its wait set for each message, which costs several times more than taking the message. A UR5e's
    2,500 messages a second would fill a core. So the first message takes these subscriptions out of the wait set, and
    the spinning thread empties their queues itself. They go back once they are quiet, so an idle node sleeps.
    """

    def __init__(self) -> None:
        super().__init__()
        self.polling = False
        self._heard_at = 0.0
        self._subscriptions: list[tuple[Any, MessageCallback]] = []

    def subscribe(self, node: Any, kind: Any, topic: str, callback: MessageCallback, qos: QoSProfile) -> Any:
        """Create a subscription in this group, and return it. The callback runs on the spinning thread."""

        def start_polling(message: Any, info: dict[str, Any]) -> None:
            self.polling, self._heard_at = True, time.monotonic()
            callback(message, info)

        subscription = node.create_subscription(kind, topic, start_polling, qos, callback_group=self)
        self._subscriptions.append((subscription, callback))
        return subscription

    def can_execute(self, entity: Any) -> bool:
        return not self.polling and bool(super().can_execute(entity))

    def poll(self) -> None:
        """Pass all queued messages to their callbacks. The spinning thread calls this at least once a poll period."""
        if not self.polling:
            return
        now = time.monotonic()
        for subscription, callback in self._subscriptions:
            with subscription.handle:
                for _ in range(subscription.qos_profile.depth):  # bounded, so that a flood cannot hold the thread
                    if not (taken := subscription.handle.take_message(subscription.msg_type, False)):
                        break
                    self._heard_at = now
                    callback(*taken)
        self.polling = now < self._heard_at + POLL_PERIOD_S
