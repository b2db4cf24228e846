"""Blocking service and action clients for the worker thread.

Every call has a deadline, and its error names what was awaited.
"""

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

# A client can find a server before the server has found the client, and DDS then drops the response. So a client
# pauses after it has found its server, and sends an unanswered request again at doubling intervals.
_DISCOVERY_S = 0.5
_FIRST_RESEND_S = 3.0
_CANCEL_TIMEOUT_S = 1.5
_RESULT_RESEND_S = 3.0
_GOAL_RESPONSE_TIMEOUT_S = 10.0
_MAY_BE_MOVING = "The arm may still be moving; check it before going on."


class _Client:
    def __init__(self, node: BaseNode, name: str, interface: str, is_ready: Callable[[], bool]) -> None:
        self._node = node
        self.name = name
        self.is_ready = is_ready
        self._label = f"the {interface} '{name}'"
        self._connected = False

    def await_server(self, timeout_s: float) -> None:
        """Block until the server has been discovered, or raise DeadlineError."""
        if not (self._connected and self.is_ready()):
            self._node.wait(self.is_ready, f"{self._label}. Check that its node runs.", timeout_s)
            time.sleep(_DISCOVERY_S)
            self._connected = True


class ServiceClient(_Client):
    """A service client that is called like a function, with the request's fields as keywords."""

    def __init__(
        self, node: BaseNode, srv_type: Any, name: str, repeatable: bool = True, timeout_s: float = 0.0
    ) -> None:
        """Create the client on the spin thread, or before the node spins.

        Args:
            node: The calling node.
            srv_type: The service's type.
            name: The service's name.
            repeatable: Whether an unanswered request may be sent again without harm.
            timeout_s: The limit for finding the server, and again for its response. 0 means `run.timeout_s`.
        """
        self._timeout_s = timeout_s or node.settings.run.timeout_s
        self._srv_type = srv_type
        self._repeatable = repeatable
        self._client = node.create_client(srv_type, name)
        super().__init__(node, node.resolve_service_name(name), "service", self._client.service_is_ready)

    def __call__(self, **fields: Any) -> Any:
        """Send a request and return the response.

        Raises:
            DeadlineError: No server or no response came in time.
            StorageError: The response has an `error`, and asks for a `retry`.
            RosRlError: The response has any other `error`.
        """
        node = self._node
        request = self._srv_type.Request(**fields)
        timeout_s = self._timeout_s
        self.await_server(timeout_s)
        futures: list[Any] = []
        send_at = -math.inf
        resend_period_s = _FIRST_RESEND_S if self._repeatable else math.inf

        def response_if_done() -> Any:
            nonlocal send_at, resend_period_s
            if time.monotonic() > send_at:
                send_at = time.monotonic() + resend_period_s
                resend_period_s = 2 * resend_period_s
                node.call_soon(lambda: futures.append(self._client.call_async(request)))
            return next((future.result() for future in futures if future.done()), None)

        try:
            response = node.wait(
                response_if_done, f"an answer from {self._label}. Check that its node runs.", timeout_s
            )
        finally:
            node.call_soon(lambda: [self._client.remove_pending_request(future) for future in futures])
        if getattr(response, "error", ""):
            error_type = StorageError if getattr(response, "retry", False) else RosRlError
            raise error_type(response.error)
        return response


class GoalClient(_Client):
    """An action client that runs one goal at a time, and cancels it if the wait for it ends early for any reason."""

    def __init__(self, node: BaseNode, action_type: Any, name: str, timeout_s: float, if_rejected: str) -> None:
        """Create the client. `timeout_s` limits discovery, and `if_rejected` is the advice after a rejected goal."""
        self._timeout_s = timeout_s
        self._if_rejected = if_rejected
        self._client = ActionClient(node, action_type, name)
        super().__init__(node, node.resolve_topic_name(name), "action", self._client.server_is_ready)
        self._goal_future: Any = None  # The future of the running goal's handle.

    def run(
        self,
        goal: Any,
        timeout_s: float,
        check_abort: Callable[[], None] = lambda: None,
        on_feedback: Callable[[Any], None] | None = None,
    ) -> Any:
        """Send a goal, wait for it to end, and return the response, which has its `status` and its `result`.

        Args:
            goal: The goal message.
            timeout_s: The limit on the time from the goal's acceptance to its result.
            check_abort: Is called throughout, and raises to cancel the goal.
            on_feedback: Is called on the spin thread with each feedback message.

        Raises:
            MotionError: The goal was rejected, or the server left the graph or was restarted.
            DeadlineError: The server did not answer or finish in time.
        """
        node = self._node
        self.await_server(self._timeout_s)
        check_abort()

        def send() -> Any:
            self._goal_future = self._client.send_goal_async(goal, on_feedback)
            return self._goal_future

        goal_future = node.call_on_spin_thread(send)
        try:
            node.wait(
                goal_future.done,
                f"'{self.name}' to answer a goal. {_MAY_BE_MOVING}",
                min(self._timeout_s, _GOAL_RESPONSE_TIMEOUT_S),
            )
            if not goal_future.result().accepted:
                raise MotionError(f"'{self.name}' rejected the goal. {self._if_rejected}")
            result_requests: list[Any] = []
            request_at = 0.0

            def finished() -> Any:
                # A server that was restarted never answers the first request, but says that it knows no such goal.
                nonlocal request_at
                if response := next((each.result() for each in result_requests if each.done()), None):
                    return response
                check_abort()
                if time.monotonic() > request_at:
                    request_at = time.monotonic() + _RESULT_RESEND_S
                    node.call_soon(lambda: result_requests.append(goal_future.result().get_result_async()))
                if not self.is_ready():
                    raise MotionError(f"'{self.name}' has left the graph. {_MAY_BE_MOVING}")
                return None

            done = node.wait(finished, f"'{self.name}' to finish, then cancelled the goal. {_MAY_BE_MOVING}", timeout_s)
        except BaseException:
            self._cancel(goal_future)
            raise
        finally:
            self._goal_future = None
        if done.status == GoalStatus.STATUS_UNKNOWN:
            raise MotionError(f"'{self.name}' was restarted during a goal. {_MAY_BE_MOVING}")
        return done

    def cancel_now(self) -> None:
        """Cancel the running goal, if any, from the spin thread, without waiting for the worker to notice."""

        def cancel(goal_response: Any) -> None:
            if goal_response.result().accepted:
                goal_response.result().cancel_goal_async()

        if goal_future := self._goal_future:
            if goal_future.done():
                cancel(goal_future)
            else:
                goal_future.add_done_callback(cancel)

    def cancel_all(self) -> None:
        """Cancel all goals of the server, whoever sent them. A request with no goal id and no stamp means all."""
        name = f"{self.name}/_action/cancel_goal"
        node = self._node
        cancel = node.call_on_spin_thread(lambda: ServiceClient(node, CancelGoal, name, timeout_s=self._timeout_s))
        cancel()

    def _cancel(self, goal_future: Any) -> None:
        """Cancel a goal, even one that is accepted only later, and wait briefly for the confirmation."""
        replies: list[Any] = []

        def cancel(goal_response: Any) -> None:
            handle = goal_response.result()
            replies.append(handle.cancel_goal_async() if handle.accepted else goal_response)

        self._node.call_soon(lambda: goal_future.add_done_callback(cancel))
        with suppress(DeadlineError):
            self._node.wait(lambda: replies and replies[0].done(), "", _CANCEL_TIMEOUT_S, interruptible=False)
