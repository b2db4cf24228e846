"""Calls to other nodes, made from the worker thread. Each has a deadline, and its error names what was awaited."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from action_msgs.msg import GoalStatus
from action_msgs.srv import CancelGoal
from rclpy.action import ActionClient

from ros_rl.core.errors import DeadlineError, MotionError, RosRlError, StorageError
from ros_rl.nodes.base import BaseNode

# A client can find a server before the server has found the client, and DDS then drops the answer.
_DISCOVERY_S, _FIRST_RESEND_S = 0.5, 3.0
_CANCEL_S, _ASK_AGAIN_S, _ANSWER_S = 1.5, 3.0, 10.0


class _Client:
    def __init__(self, node: BaseNode, name: str, kind: str, is_ready: Callable[[], bool]) -> None:
        self._node, self.name, self.is_ready = node, name, is_ready
        self._label = f"the {kind} '{name}'"
        self._met = False

    def await_server(self, timeout_s: float) -> None:
        if not (self._met and self.is_ready()):
            self._node.wait(self.is_ready, f"{self._label}. Check that its node runs.", timeout_s)
            time.sleep(_DISCOVERY_S)
            self._met = True


class Service(_Client):
    """A client of a service. An unanswered request is sent again, unless repeating it would do harm."""

    def __init__(self, node: BaseNode, kind: Any, name: str, repeatable: bool = True, timeout_s: float = 0.0) -> None:
        self._timeout_s = timeout_s or node.settings.run.timeout_s
        self._kind, self._repeatable, self._client = kind, repeatable, node.create_client(kind, name)
        super().__init__(node, node.resolve_service_name(name), "service", self._client.service_is_ready)

    def __call__(self, **fields: Any) -> Any:
        node, request = self._node, self._kind.Request(**fields)
        timeout_s = self._timeout_s
        self.await_server(timeout_s)
        futures: list[Any] = []
        send_at, patience_s = -math.inf, _FIRST_RESEND_S if self._repeatable else math.inf

        def answer() -> Any:
            nonlocal send_at, patience_s
            if time.monotonic() > send_at:
                send_at, patience_s = time.monotonic() + patience_s, 2 * patience_s
                node.soon(lambda: futures.append(self._client.call_async(request)))
            return next((future.result() for future in futures if future.done()), None)

        try:
            response = node.wait(answer, f"an answer from {self._label}. Check that its node runs.", timeout_s)
        finally:
            node.soon(lambda: [self._client.remove_pending_request(future) for future in futures])
        if getattr(response, "error", ""):
            raise (StorageError if getattr(response, "retry", False) else RosRlError)(response.error)
        return response


class Goals(_Client):
    """A client of an action. However a wait for a goal ends early, the goal is cancelled."""

    def __init__(self, node: BaseNode, kind: Any, name: str, timeout_s: float, if_rejected: str) -> None:
        self._timeout_s, self._if_rejected, self._client = timeout_s, if_rejected, ActionClient(node, kind, name)
        super().__init__(node, node.resolve_topic_name(name), "action", self._client.server_is_ready)
        self._sent: Any = None  # the future of the running goal's handle

    def run(
        self,
        goal: Any,
        timeout_s: float,
        watch: Callable[[], None] = lambda: None,
        on_feedback: Callable[[Any], None] | None = None,
    ) -> Any:
        """The goal's `status` and `result`. `watch` is called throughout, and raises to give up."""
        node, unsure = self._node, "The arm may still be moving; check it before going on."
        self.await_server(self._timeout_s)
        watch()

        def send() -> Any:
            self._sent = self._client.send_goal_async(goal, on_feedback)
            return self._sent

        sent = node.on_spinner(send)
        try:
            node.wait(sent.done, f"'{self.name}' to answer a goal. {unsure}", min(self._timeout_s, _ANSWER_S))
            if not sent.result().accepted:
                raise MotionError(f"'{self.name}' rejected the goal. {self._if_rejected}")
            asked, ask_at = list[Any](), 0.0

            def finished() -> Any:
                # A server that was restarted never answers the first request, but says that it knows no such goal.
                nonlocal ask_at
                if answer := next((each.result() for each in asked if each.done()), None):
                    return answer
                watch()
                if time.monotonic() > ask_at:
                    ask_at = time.monotonic() + _ASK_AGAIN_S
                    node.soon(lambda: asked.append(sent.result().get_result_async()))
                if not self.is_ready():
                    raise MotionError(f"'{self.name}' has left the graph. {unsure}")
                return None

            done = node.wait(finished, f"'{self.name}' to finish, then cancelled the goal. {unsure}", timeout_s)
        except BaseException:
            self._cancel(sent)
            raise
        finally:
            self._sent = None
        if done.status == GoalStatus.STATUS_UNKNOWN:
            raise MotionError(f"'{self.name}' was restarted during a goal. {unsure}")
        return done

    def cancel_now(self) -> None:
        """From the spinning thread: cancel the running goal, if any, without waiting for the worker to notice."""

        def cancel(answered: Any) -> None:
            if answered.result().accepted:
                answered.result().cancel_goal_async()

        if sent := self._sent:
            cancel(sent) if sent.done() else sent.add_done_callback(cancel)

    def cancel_all(self) -> None:
        """Whoever sent them: a request with no goal and no stamp means all."""
        name = f"{self.name}/_action/cancel_goal"
        self._node.on_spinner(lambda: Service(self._node, CancelGoal, name, timeout_s=self._timeout_s))()

    def _cancel(self, sent: Any) -> None:
        """Also reaches a goal that is accepted only later."""
        replies: list[Any] = []

        def cancel(answered: Any) -> None:
            handle = answered.result()
            replies.append(handle.cancel_goal_async() if handle.accepted else answered)

        self._node.soon(lambda: sent.add_done_callback(cancel))
        with suppress(DeadlineError):
            self._node.wait(lambda: replies and replies[0].done(), "", _CANCEL_S, interruptible=False)
