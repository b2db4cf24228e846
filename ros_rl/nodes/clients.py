"""Calls to other nodes, made from the worker thread. Each has a deadline, and its error names what was awaited."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from rclpy.action import ActionClient

from ros_rl.core.errors import DeadlineError, MotionError, RosRlError
from ros_rl.nodes.base import BaseNode

_RESEND_S = 3.0
_CANCEL_S = 1.5


class Service:
    """A client of one of ros_rl's services. A request that is safe to repeat is sent again until it is answered."""

    def __init__(self, node: BaseNode, kind: Any, name: str, repeatable: bool = False) -> None:
        self._node, self._kind, self._repeatable = node, kind, repeatable
        self._client = node.create_client(kind, name)
        self._name = f"the service '{node.resolve_service_name(name)}'"

    @property
    def ready(self) -> bool:
        return bool(self._client.service_is_ready())

    def __call__(self, **fields: Any) -> Any:
        node, request = self._node, self._kind.Request(**fields)
        timeout_s = node.settings.run.timeout_s
        node.wait(lambda: self.ready, f"{self._name}. Check that its node runs.", timeout_s)
        futures: list[Any] = []
        sent_at = -_RESEND_S

        def answer() -> Any:
            nonlocal sent_at
            if sent_at < 0 or (self._repeatable and time.monotonic() > sent_at + _RESEND_S):
                sent_at = time.monotonic()
                node.soon(lambda: futures.append(self._client.call_async(request)))
            return next((future.result() for future in futures if future.done()), None)

        try:
            response = node.wait(answer, f"an answer from {self._name}. Check that its node runs.", timeout_s)
        finally:
            node.soon(lambda: [self._client.remove_pending_request(future) for future in futures])
        if response.error:
            raise RosRlError(response.error)
        return response


class Goals:
    """A client of an action. However a wait for a goal ends early, the goal is cancelled."""

    def __init__(self, node: BaseNode, kind: Any, name: str, timeout_s: float, if_rejected: str) -> None:
        self._node, self._timeout_s, self._if_rejected = node, timeout_s, if_rejected
        self._client = ActionClient(node, kind, name)
        self.name = node.resolve_topic_name(name)

    @property
    def ready(self) -> bool:
        return bool(self._client.server_is_ready())

    def await_server(self, timeout_s: float) -> None:
        self._node.wait(lambda: self.ready, f"the action '{self.name}'. Check that its server runs.", timeout_s)

    def run(self, goal: Any, timeout_s: float, watch: Callable[[], None] = lambda: None) -> Any:
        """The goal's `status` and `result`. `watch` is called throughout, and raises to give up."""
        node, unsure = self._node, "The arm may still be moving; check it before going on."
        self.await_server(self._timeout_s)
        watch()
        sent = node.on_spinner(lambda: self._client.send_goal_async(goal))
        try:
            node.wait(sent.done, f"'{self.name}' to answer a goal. {unsure}", self._timeout_s)
            if not sent.result().accepted:
                raise MotionError(f"'{self.name}' rejected the goal. {self._if_rejected}")
            result = node.on_spinner(sent.result().get_result_async)

            def finished() -> bool:
                if not result.done():
                    watch()
                return bool(result.done())

            node.wait(finished, f"'{self.name}' to finish, then cancelled the goal. {unsure}", timeout_s)
        except BaseException:
            self._cancel(sent)
            raise
        return result.result()

    def _cancel(self, sent: Any) -> None:
        """Also reaches a goal that is accepted only later."""
        replies: list[Any] = []

        def cancel(answered: Any) -> None:
            handle = answered.result()
            replies.append(handle.cancel_goal_async() if handle.accepted else answered)

        self._node.soon(lambda: sent.add_done_callback(cancel))
        with suppress(DeadlineError):
            self._node.wait(lambda: replies and replies[0].done(), "", _CANCEL_S, interruptible=False)
