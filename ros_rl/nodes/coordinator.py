"""The coordinator node: the trial loop, with services to start, pause and stop it."""

import time
from functools import partial
from typing import Any

from std_msgs.msg import Empty
from std_srvs.srv import Trigger

from ros_rl.core.errors import CancelledError, DeadlineError, DisturbedError, RosRlError
from ros_rl.core.records import Position
from ros_rl.nodes.base import BaseNode
from ros_rl.nodes.remote import RemoteCell, RemotePolicy, RemoteRecorder
from ros_rl.tasks.change import scene_changed
from ros_rl.training.loop import TrialLoop

_RELOAD_S = 0.2  # for each logged action: a trainer that has restarted refills its replay before it learns
_HEARTBEAT_S = 0.2
_COMMANDS = {
    "start": ("running", "Running."),
    "pause": ("paused", "Pausing once the present action is finished."),
    "stop": ("stopped", "Stopping: the present action is cancelled, and the run ends."),
}


class CoordinatorNode(BaseNode):
    """Ends when the run does. On a fault it ends too if it started by itself; otherwise it pauses for its operator."""

    def __init__(self) -> None:
        super().__init__("coordinator", "workspace", "primitives", "task", "run", "safety", "reset")
        self.status = "running" if self.settings.run.autostart else "paused"
        self._recorder, self._cell = RemoteRecorder(self), RemoteCell(self, self._check_stop)
        self._loop = TrialLoop(
            self.settings,
            self._cell,
            RemotePolicy(self),
            self._recorder,
            between_actions=self._between_actions,
            after_trial=lambda trial: self.get_logger().info(str(trial)),
            on_disturbance=self._on_disturbance,
            ask_operator=self._ask_operator,
        )
        heartbeat = self.create_publisher(Empty, "coordinator/heartbeat", 1)
        self.every(_HEARTBEAT_S, lambda: heartbeat.publish(Empty()))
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
                self._loop.run()
                self.status = "stopped"
            except CancelledError:
                self.status = "stopped"
            except RosRlError as error:
                if self.settings.run.autostart and not self.stopping.is_set():
                    raise
                if self.status != "stopped":
                    self.status, self.fault = "paused", f"{error} Then call coordinator/start for a new trial."
                    self.get_logger().error(self.fault)
        if self.settings.run.mode != "eval":
            self._await_trainer()
        self.get_logger().info("The run has ended.")
        self.ended = True

    def _between_actions(self, position: Position) -> bool:
        self.figures = {"actions": position.finished_actions, "trials": position.finished_trials}
        return self._hold_while_paused()

    def _ask_operator(self, request: str) -> None:
        self._check_stop()
        self.status, self.warning = "paused", f"{request} Then confirm with coordinator/start (`ros-rl operate start`)."
        self.get_logger().warning(self.warning)
        self._hold_while_paused()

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

    def _await_trainer(self) -> None:
        """So that the run's final weights have learned from all of it."""
        timeout_s = self.settings.run.timeout_s + _RELOAD_S * self._recorder.position().finished_actions
        behind, progressed_at = 0, time.monotonic()
        while not self.stopping.is_set() and (unlearned := self._recorder.unlearned()) > 0:
            if unlearned != behind:
                behind, progressed_at = unlearned, time.monotonic()
                self.get_logger().info(
                    f"Waiting for the trainer, which is {behind} behind.", throttle_duration_sec=10.0
                )
            if time.monotonic() > progressed_at + timeout_s:
                raise DeadlineError(
                    f"Waited {timeout_s:g} s for the trainer's weights, which are {behind} transitions behind. "
                    "All are logged: launch again with the same run to learn from them."
                )
            self.stopping.wait(0.5)
