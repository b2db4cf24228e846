"""Subscriptions to topics that may carry hundreds of messages a second."""

import time
from collections.abc import Callable
from typing import Any

from rclpy.callback_groups import MutuallyExclusiveCallbackGroup
from rclpy.qos import QoSProfile, ReliabilityPolicy

POLL_PERIOD_S = 0.01  # The longest that a message waits on an otherwise idle thread.
EVERY_SAMPLE_QOS = QoSProfile(depth=100, reliability=ReliabilityPolicy.BEST_EFFORT)  # Keeps 0.2 s of a 500 Hz topic.
NEWEST_SAMPLE_QOS = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)

MessageCallback = Callable[[Any, dict[str, Any]], None]  # takes a message and rclpy's message info


class BatchedSubscriptions(MutuallyExclusiveCallbackGroup):  # type: ignore[misc]
    """A callback group whose subscriptions are polled together while messages keep coming.

    rclpy rebuilds its wait set for each message, which costs several times more than taking the message. A UR5e's 2,500
    messages a second would fill a core. So the first message takes these subscriptions out of the wait set, and the
    spin thread empties their queues itself. They go back once they are quiet, so an idle node sleeps.
    """

    def __init__(self) -> None:
        super().__init__()
        self.polling = False
        self._received_at = 0.0
        self._subscriptions: list[tuple[Any, MessageCallback]] = []

    def subscribe(self, node: Any, msg_type: Any, topic: str, callback: MessageCallback, qos: QoSProfile) -> Any:
        """Create a subscription in this group, and return it. The callback runs on the spin thread."""

        def start_polling(message: Any, info: dict[str, Any]) -> None:
            self.polling = True
            self._received_at = time.monotonic()
            callback(message, info)

        subscription = node.create_subscription(msg_type, topic, start_polling, qos, callback_group=self)
        self._subscriptions.append((subscription, callback))
        return subscription

    def can_execute(self, entity: Any) -> bool:
        """Return False while polling, which keeps the subscriptions out of rclpy's wait set."""
        return not self.polling and bool(super().can_execute(entity))

    def poll(self) -> None:
        """Pass all queued messages to their callbacks. The spin thread calls this at least once a poll period."""
        if not self.polling:
            return
        now = time.monotonic()
        for subscription, callback in self._subscriptions:
            with subscription.handle:
                for _ in range(subscription.qos_profile.depth):  # bounded, so that a flood cannot hold the thread
                    if not (taken := subscription.handle.take_message(subscription.msg_type, False)):
                        break
                    self._received_at = now
                    callback(*taken)
        self.polling = now < self._received_at + POLL_PERIOD_S
