"""The base class of all nodes: settings as parameters, diagnostics, and a worker thread for whatever blocks."""

import threading
import time
import traceback
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.clock import Clock, ClockType
from rclpy.event_handler import PublisherEventCallbacks, SubscriptionEventCallbacks
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.task import Future as RosFuture

from ros_rl.core.errors import CancelledError, DeadlineError, RosRlError
from ros_rl.core.malloc import release_freed_memory
from ros_rl.core.settings import Settings
from ros_rl.nodes.batching import POLL_PERIOD_S, BatchedSubscriptions, MessageCallback
from ros_rl.nodes.description import with_description
from ros_rl.nodes.parameters import declare_settings

T = TypeVar("T")
_MEMORY_RELEASE_PERIOD_S = 10.0


def latched(depth: int = 1) -> QoSProfile:
    """Return a transient-local QoS profile, with which a late subscriber still gets the last `depth` messages."""
    return QoSProfile(depth=depth, durability=DurabilityPolicy.TRANSIENT_LOCAL)


class BaseNode(Node):  # type: ignore[misc]
    """A node with two threads. The spin thread runs only short callbacks, and the worker thread computes and waits.

    Attributes:
        settings: The validated settings.
        reentrant_group: The callback group for callbacks that await.
        ended: Set this to make the node leave its spin loop.
        stopping: An event that is set once the node has begun to shut down.
        status: The diagnostics message at level OK.
        warning: If not empty, it replaces the status, at level WARN.
        fault: If not empty, it replaces both, at level ERROR.
        diagnostic_values: The key-value pairs that are published with that message once a second.
    """

    def __init__(self, name: str, *sections: str, settings: Settings | None = None) -> None:
        """Declare the named settings sections as ROS parameters, unless ready-made `settings` are given."""
        super().__init__(name, automatically_declare_parameters_from_overrides=True)
        self.settings = with_description(self, settings or declare_settings(self, sections))
        self.reentrant_group = ReentrantCallbackGroup()
        self._batched = BatchedSubscriptions()
        self.ended = False
        self.stopping = threading.Event()
        self.status = "ready"
        self.warning = ""
        self.fault = ""
        self.diagnostic_values: dict[str, object] = {}
        self._worker = ThreadPoolExecutor(1)
        self._jobs: set[Future[Any]] = set()
        self._queued_calls: deque[Callable[[], object]] = deque()
        self._wake = self.create_guard_condition(self._run_queued_calls)
        self._spun = threading.Condition()
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self.create_steady_timer(1.0, self._publish_diagnostics)
        self.create_steady_timer(_MEMORY_RELEASE_PERIOD_S, release_freed_memory)

    @property
    def busy(self) -> bool:
        """Whether a job is queued or running on the worker thread."""
        return bool(self._jobs)

    @property
    def now_s(self) -> float:
        """The current ROS time in seconds."""
        return float(self.get_clock().now().nanoseconds * 1e-9)

    def create_publisher(self, *arguments: Any, **options: Any) -> Any:
        """Create a publisher without rclpy's QoS mismatch warning, which would be polled at every wake-up.

        The subscriber's side gives the same warning.
        """
        events = PublisherEventCallbacks(use_default_callbacks=False)
        return super().create_publisher(*arguments, **{"event_callbacks": events} | options)

    def create_subscription(self, msg_type: Any, topic: str, callback: Any, qos: Any, **options: Any) -> Any:
        """Create a subscription. A best-effort one matches any reliability, so it gets no QoS mismatch warning."""
        warn_of_mismatch = getattr(qos, "reliability", None) != ReliabilityPolicy.BEST_EFFORT
        events = SubscriptionEventCallbacks(use_default_callbacks=warn_of_mismatch)
        return super().create_subscription(msg_type, topic, callback, qos, **{"event_callbacks": events} | options)

    def subscribe_batched(self, msg_type: Any, topic: str, callback: MessageCallback, qos: QoSProfile) -> Any:
        """Subscribe, for the life of the node, to a topic that a driver may publish at its control rate."""
        return self._batched.subscribe(self, msg_type, topic, callback, qos)

    def spin_once(self, executor: Any, timeout_s: float = 0.2) -> None:
        """Run one ready callback, deliver the batched messages and the queued calls, and wake any `wait`."""
        executor.spin_once(timeout_sec=min(timeout_s, POLL_PERIOD_S) if self._batched.polling else timeout_s)
        self._batched.poll()
        self._run_queued_calls()  # Fast DDS loses a wake-up that comes just as it clears the last one
        with self._spun:
            self._spun.notify_all()

    def begin_stopping(self) -> None:
        """Set `stopping`. The node spins on for a moment afterwards, so that its worker can finish."""
        self.stopping.set()

    def close(self) -> None:
        """Drop the queued jobs and wait for the running one. Subclasses also close their files here."""
        self._worker.shutdown(cancel_futures=True)

    def create_steady_timer(self, period_s: float, callback: Callable[[], None]) -> Any:
        """Create a timer on the steady clock, which keeps running when simulated time stands still."""
        return self.create_timer(period_s, callback, clock=Clock(clock_type=ClockType.STEADY_TIME))

    def call_soon(self, callback: Callable[[], object]) -> None:
        """Queue a call for the spin thread, and return at once. Any thread may use this."""
        self._queued_calls.append(callback)
        self._wake.trigger()

    def run_in_background(self, job: Callable[[], object]) -> None:
        """Queue a job for the worker thread. Any error in it but CancelledError ends the node."""

        def finish(done: Future[Any]) -> None:
            if not isinstance(done.exception(), CancelledError):
                done.result()

        self._submit(job, finish)

    def run_after_response(self, job: Callable[[], object]) -> None:
        """Queue, from a service's handler, a job for the worker thread that need not delay the response."""
        self.call_soon(lambda: self.run_in_background(job))

    async def run_in_worker(self, job: Callable[[], T]) -> T:
        """Run a job on the worker thread and return its result, while the spin thread goes on spinning."""
        finished = RosFuture()
        future = self._submit(job, lambda _: finished.set_result(None))
        await finished
        return future.result()

    def serve(self, srv_type: Any, name: str, handler: Callable[[Any, Any], None], on_worker: bool = True) -> None:
        """Offer a service whose response has an `error` field, in which any exception is reported.

        Args:
            srv_type: The service's type.
            name: The service's name.
            handler: Takes the request and the response, and fills in the response.
            on_worker: Whether the handler runs on the worker thread, instead of the spin thread.
        """

        async def respond(request: Any, response: Any) -> Any:
            try:
                if on_worker:
                    await self.run_in_worker(lambda: handler(request, response))
                else:
                    handler(request, response)
                self.fault = ""
            except RosRlError as error:
                self.fault = response.error = str(error)
            except Exception as error:  # one odd request must not take the graph down
                self.get_logger().error(traceback.format_exc())
                self.fault = response.error = f"'{name}' failed on this request ({error!r}). See its node's log."
            return response

        self.create_service(srv_type, name, respond, callback_group=self.reentrant_group)

    def call_on_spin_thread(self, callback: Callable[[], T]) -> T:
        """Run a call on the spin thread and return its result. Use this from the worker thread.

        rclpy sends goals and creates subscriptions without races only on the spin thread.
        """
        outcome: list[T] = []
        self.call_soon(lambda: outcome.append(callback()))
        self.wait(lambda: outcome, "this node's own spin thread", self.settings.run.timeout_s, interruptible=False)
        return outcome[0]

    def wait(
        self,
        ready: Callable[[], T | None],
        awaited: str | Callable[[], str],
        timeout_s: float,
        interruptible: bool = True,
    ) -> T:
        """Block the worker thread until `ready` returns a true value, and return that value.

        Args:
            ready: Is polled after each callback of the spin thread, and at least every 50 ms.
            awaited: Completes the error message "Waited ... s for". A function is called only on a timeout.
            timeout_s: The limit, by the monotonic clock.
            interruptible: Whether the node's shutdown ends the wait.

        Raises:
            DeadlineError: The time has run out.
            CancelledError: The node is shutting down, and the wait is interruptible.
        """
        deadline = time.monotonic() + timeout_s
        with self._spun:
            while not (value := ready()):
                if interruptible and self.stopping.is_set():
                    raise CancelledError(f"The {self.get_name()} node is shutting down.")
                if time.monotonic() > deadline:
                    raise DeadlineError(
                        f"Waited {timeout_s:g} s for {awaited if isinstance(awaited, str) else awaited()}"
                    )
                self._spun.wait(0.05)
        return value

    def try_wait(self, ready: Callable[[], object], timeout_s: float) -> bool:
        """Wait as `wait` does, but return whether `ready` became true instead of raising on a timeout."""
        try:
            return bool(self.wait(ready, "", timeout_s))
        except DeadlineError:
            return False

    def _submit(self, job: Callable[[], T], on_done: Callable[[Future[T]], None]) -> Future[T]:
        def finish() -> None:
            self._jobs.discard(future)
            on_done(future)

        future = self._worker.submit(job)
        self._jobs.add(future)
        future.add_done_callback(lambda _: self.call_soon(finish))
        return future

    def _run_queued_calls(self) -> None:
        for _ in range(len(self._queued_calls)):
            self._queued_calls.popleft()()

    def _publish_diagnostics(self) -> None:
        if self.fault:
            level = DiagnosticStatus.ERROR
        elif self.warning:
            level = DiagnosticStatus.WARN
        else:
            level = DiagnosticStatus.OK
        status = DiagnosticStatus(
            level=level,
            name=self.get_fully_qualified_name(),
            message=self.fault or self.warning or self.status,
            values=[KeyValue(key=key, value=str(value)) for key, value in list(self.diagnostic_values.items())],
        )
        message = DiagnosticArray(status=[status])
        message.header.stamp = self.get_clock().now().to_msg()
        self._diagnostics.publish(message)
