"""What all nodes share: settings as parameters, diagnostics, and a worker thread so that no callback blocks."""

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
from ros_rl.nodes.parameters import declare_settings

T = TypeVar("T")
_RELEASE_S = 10.0


def latched(depth: int = 1) -> QoSProfile:
    return QoSProfile(depth=depth, durability=DurabilityPolicy.TRANSIENT_LOCAL)


class BaseNode(Node):  # type: ignore[misc]
    """One thread spins and runs only short callbacks. Whatever computes or waits runs on the one worker thread."""

    def __init__(self, name: str, *sections: str, settings: Settings | None = None) -> None:
        super().__init__(name, automatically_declare_parameters_from_overrides=True)
        self.settings = settings or declare_settings(self, sections)
        self.overlapping = ReentrantCallbackGroup()  # for callbacks that await
        self._batched = BatchedSubscriptions()
        self.ended = False
        self.stopping = threading.Event()
        self.status, self.warning, self.fault = "ready", "", ""
        self.figures: dict[str, object] = {}
        self._worker = ThreadPoolExecutor(1)
        self._jobs: set[Future[Any]] = set()
        self._errands: deque[Callable[[], object]] = deque()
        self._wake = self.create_guard_condition(self._run_errands)
        self._spun = threading.Condition()
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self.every(1.0, self._publish_diagnostics)
        self.every(_RELEASE_S, release_freed_memory)

    @property
    def busy(self) -> bool:
        return bool(self._jobs)

    @property
    def now_s(self) -> float:
        """ROS time."""
        return float(self.get_clock().now().nanoseconds * 1e-9)

    def create_publisher(self, *arguments: Any, **options: Any) -> Any:
        """rclpy's warnings of a mismatch are polled at every wake-up. The subscriber's side gives them too."""
        unwatched = PublisherEventCallbacks(use_default_callbacks=False)
        return super().create_publisher(*arguments, **{"event_callbacks": unwatched} | options)

    def create_subscription(self, kind: Any, topic: str, callback: Any, qos: Any, **options: Any) -> Any:
        """Likewise for one that takes any quality of service."""
        watched = getattr(qos, "reliability", None) != ReliabilityPolicy.BEST_EFFORT
        events = SubscriptionEventCallbacks(use_default_callbacks=watched)
        return super().create_subscription(kind, topic, callback, qos, **{"event_callbacks": events} | options)

    def subscribe_batched(self, kind: Any, topic: str, callback: MessageCallback, qos: QoSProfile) -> Any:
        """Subscribe, for the life of the node, to a topic that a driver may publish at its control rate."""
        return self._batched.subscribe(self, kind, topic, callback, qos)

    def spin_once(self, executor: Any, timeout_s: float = 0.2) -> None:
        executor.spin_once(timeout_sec=min(timeout_s, POLL_PERIOD_S) if self._batched.polling else timeout_s)
        self._batched.poll()
        self._run_errands()  # Fast DDS loses a wake-up that comes just as it clears the last one
        with self._spun:
            self._spun.notify_all()

    def begin_stopping(self) -> None:
        """The node spins on for a moment after this, so that its worker can wind down."""
        self.stopping.set()

    def close(self) -> None:
        self._worker.shutdown(cancel_futures=True)

    def every(self, period_s: float, callback: Callable[[], None]) -> Any:
        return self.create_timer(period_s, callback, clock=Clock(clock_type=ClockType.STEADY_TIME))

    def soon(self, skill_task: Callable[[], object]) -> None:
        """Has the spinning thread run something. Callable from any thread."""
        self._errands.append(skill_task)
        self._wake.trigger()

    def background(self, job: Callable[[], object]) -> None:
        """Starts a job on the worker. An error in it ends the node."""

        def finish(done: Future[Any]) -> None:
            if not isinstance(done.exception(), CancelledError):
                done.result()

        self._submit(job, finish)

    def afterwards(self, job: Callable[[], object]) -> None:
        """From a service's handler: a job that need not hold up the answer."""
        self.soon(lambda: self.background(job))

    async def in_worker(self, job: Callable[[], T]) -> T:
        finished = RosFuture()
        future = self._submit(job, lambda _: finished.set_result(None))
        await finished
        return future.result()

    def serve(self, kind: Any, name: str, handler: Callable[[Any, Any], None], slow: bool = True) -> None:
        """Offers a service whose handler fills in the response. A RosRlError becomes the response's `error`."""

        async def respond(request: Any, response: Any) -> Any:
            try:
                await self.in_worker(lambda: handler(request, response)) if slow else handler(request, response)
                self.fault = ""
            except RosRlError as error:
                self.fault = response.error = str(error)
            except Exception as error:  # one odd request must not take the graph down
                self.get_logger().error(traceback.format_exc())
                self.fault = response.error = f"'{name}' failed on this request ({error!r}). See its node's log."
            return response

        self.create_service(kind, name, respond, callback_group=self.overlapping)

    def on_spinner(self, skill_task: Callable[[], T]) -> T:
        """From the worker: runs something on the spinning thread, where rclpy sends and subscribes without races."""
        outcome: list[T] = []
        self.soon(lambda: outcome.append(skill_task()))
        self.wait(lambda: outcome, "this node's own spinning thread", self.settings.run.timeout_s, interruptible=False)
        return outcome[0]

    def wait(
        self, ready: Callable[[], T | None], what: str | Callable[[], str], timeout_s: float, interruptible: bool = True
    ) -> T:
        """From the worker: the first true value of `ready`, which is asked after each callback."""
        deadline = time.monotonic() + timeout_s
        with self._spun:
            while not (value := ready()):
                if interruptible and self.stopping.is_set():
                    raise CancelledError(f"The {self.get_name()} node is shutting down.")
                if time.monotonic() > deadline:
                    raise DeadlineError(f"Waited {timeout_s:g} s for {what if isinstance(what, str) else what()}")
                self._spun.wait(0.05)
        return value

    def within(self, ready: Callable[[], object], timeout_s: float) -> bool:
        """As `wait`, where running out of time is an answer too."""
        try:
            return bool(self.wait(ready, "", timeout_s))
        except DeadlineError:
            return False

    def _submit(self, job: Callable[[], T], then: Callable[[Future[T]], None]) -> Future[T]:
        def finish() -> None:
            self._jobs.discard(future)
            then(future)

        future = self._worker.submit(job)
        self._jobs.add(future)
        future.add_done_callback(lambda _: self.soon(finish))
        return future

    def _run_errands(self) -> None:
        for _ in range(len(self._errands)):
            self._errands.popleft()()

    def _publish_diagnostics(self) -> None:
        status = DiagnosticStatus(
            level=DiagnosticStatus.ERROR
            if self.fault
            else DiagnosticStatus.WARN
            if self.warning
            else DiagnosticStatus.OK,
            name=self.get_fully_qualified_name(),
            message=self.fault or self.warning or self.status,
            values=[KeyValue(key=key, value=str(value)) for key, value in list(self.figures.items())],
        )
        message = DiagnosticArray(status=[status])
        message.header.stamp = self.get_clock().now().to_msg()
        self._diagnostics.publish(message)
