"""The coordinator node: the trial loop, with services to start, pause and stop it."""

import math
import time
from functools import partial
from typing import Any

from std_msgs.msg import Empty
from std_srvs.srv import Trigger

import ros_rl.srv as srv
from ros_rl.core.errors import CancelledError, DeadlineError, DisturbedError, MotionError, RosRlError
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.records import Intent, Position
from ros_rl.nodes.base import BaseNode
from ros_rl.nodes.clients import Service
from ros_rl.nodes.convert import from_optional, optional_message, to_message
from ros_rl.nodes.remote import HEARTBEAT_S, OverlappingRecorder, RemoteCell, RemotePolicy, RemoteRecorder
from ros_rl.tasks.change import scene_changed
from ros_rl.training.loop import TrialLoop

_RETRY_S = 1.0
_COMMANDS = {
    "start": ("running", "Running."),
    "pause": ("paused", "Pausing once the present action is finished."),
    "stop": ("stopped", "Stopping: the present action is cancelled, and the run ends."),
}


class CoordinatorNode(BaseNode):
    """Ends when the run does. On a fault it pauses for its operator, or if it started by itself tries again."""

    def __init__(self) -> None:
        super().__init__("coordinator", "workspace", "primitives", "task", "run", "safety", "reset", "dynamics")
        self.status = "running" if self.settings.run.autostart else "paused"
        self._recorder, self._cell = RemoteRecorder(self, self._ask_operator), RemoteCell(self, self._check_stop)
        self._log, self._failing_since = OverlappingRecorder(self._recorder), math.inf
        self._loop = TrialLoop(
            self.settings,
            self._cell,
            RemotePolicy(self),
            self._log,
            between_actions=self._between_actions,
            after_trial=lambda trial: self.get_logger().info(str(trial)),
            on_disturbance=self._on_disturbance,
            ask_operator=self._ask_operator,
        )
        if self.settings.dynamics.surprise != "ignore":
            self._foresight, self._loop.foresee = Service(self, srv.Foresee, "foresight/foresee"), self._foresee
        heartbeat = self.create_publisher(Empty, "coordinator/heartbeat", 1)
        self.every(HEARTBEAT_S, lambda: heartbeat.publish(Empty()))
        for name in _COMMANDS:
            self.create_service(Trigger, f"coordinator/{name}", partial(self._command, name))
        self.background(self._run)

    def _command(self, name: str, _: Any, response: Any) -> Any:
        response.success, response.message = self.status != "stopped", "The run has ended. Launch it again to resume."
        if response.success:
            self.status, response.message = _COMMANDS[name]
            self.fault = self.warning = ""
        return response

    def _run(self) -> None:
        while self.status != "stopped":
            try:
                self._hold_while_paused()
                try:
                    self._loop.run()
                finally:
                    self._log.settle()
                self.status = "stopped"
            except CancelledError:
                self.status = "stopped"
            except RosRlError as error:
                self._after_fault(error)
        if self.settings.run.mode != "eval":
            self._recorder.await_trainer()  # so that the run's final weights have learned from all of it
        self.get_logger().info("The run has ended.")
        self.ended = True

    def _after_fault(self, error: RosRlError) -> None:
        if self.status == "stopped" or self.stopping.is_set():
            self.status = "stopped"
        elif not self.settings.run.autostart:
            self.status, self.fault = "paused", f"{error} Then call coordinator/start for a new trial."
            self.get_logger().error(self.fault)
        else:
            self._failing_since = min(self._failing_since, time.monotonic())
            patient = time.monotonic() < self._failing_since + self.settings.run.timeout_s
            if not (patient and isinstance(error, MotionError | DeadlineError)):
                raise error
            self.get_logger().warning(f"{error} Trying again, with a new trial.")
            self.stopping.wait(_RETRY_S)

    def _between_actions(self, position: Position) -> bool:
        if position.finished_actions != self.figures.get("actions"):
            self._failing_since = math.inf
        if self.status == "paused":
            self._log.settle()
        self.figures = {"actions": position.finished_actions, "trials": position.finished_trials}
        return self._hold_while_paused()

    def _ask_operator(self, request: str) -> None:
        self._check_stop()
        self.status, self.warning = "paused", f"{request} Then confirm with coordinator/start (`ros-rl operate start`)."
        self.get_logger().warning(self.warning)
        self._hold_while_paused()

    def _foresee(self, intent: Intent, after: Heightmap | None) -> None:
        before, action = to_message(intent.before.heightmap), to_message(intent.action)
        surprise = from_optional(self._foresight(before=before, action=action, after=optional_message(after)).surprise)
        if surprise and surprise.alarm:
            self.get_logger().warning(f"After action {intent.sequence}: {surprise}")
            if self.settings.dynamics.surprise == "pause" and self.status == "running":
                self.status, self.warning = "paused", f"{surprise} Look, then go on with `ros-rl operate start`."

    def _on_disturbance(self, error: DisturbedError) -> None:
        resume_s = self.settings.safety.resume_s
        if not resume_s:
            return self._ask_operator(str(error))
        self.warning = f"{error} The run goes on once the table has been still for {resume_s:g} s."
        self.get_logger().warning(self.warning)
        before, since = None, time.monotonic()
        while before is None or time.monotonic() < since + resume_s:
            self._check_stop()
            try:
                now = self._cell.observe()
                if before is None or scene_changed(before, now):
                    before, since = now, time.monotonic()
            except DisturbedError:
                before = None
        self.warning = ""
        return None

    def _hold_while_paused(self) -> bool:
        paused = self.status == "paused"
        self.figures["holding still"] = paused
        self.wait(lambda: self.status != "paused", "coordinator/start", float("inf"))
        self.figures["holding still"] = False
        self._check_stop()
        return paused

    def _check_stop(self) -> None:
        if self.status == "stopped" or self.stopping.is_set():
            raise CancelledError
