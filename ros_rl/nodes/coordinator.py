"""The coordinator node, which runs the trial loop and has services to start, pause and stop it."""

import math
import time
from functools import partial
from typing import Any

from std_msgs.msg import Empty
from std_srvs.srv import Trigger

from ros_rl.core.errors import CancelledError, DeadlineError, DisturbedError, MotionError, RosRlError
from ros_rl.core.protocols import Recorder
from ros_rl.core.records import RunCursor, Surprise
from ros_rl.nodes.base import BaseNode
from ros_rl.nodes.remote import HEARTBEAT_S, PipelinedRecorder, RemotePolicy, RemoteRecorder, RemoteWorkcell
from ros_rl.nodes.start_check import start_refusal
from ros_rl.nodes.surprise import SurpriseMonitor
from ros_rl.tasks.change import scene_changed
from ros_rl.training.auto_reset import with_reset
from ros_rl.training.loop import TrialLoop
from ros_rl.training.supervisor import Supervisor

_RETRY_DELAY_S = 1.0
# For each service: the state that it leads to, and its response.
_COMMANDS = {
    "start": ("running", "Running."),
    "pause": ("paused", "Pausing once the present action is finished."),
    "stop": ("stopped", "Stopping: the present action is cancelled, and the run ends."),
}


class CoordinatorNode(BaseNode, Supervisor):
    """Runs the trials, and ends when the run does.

    A run that an operator started pauses on a fault, and waits for that operator without a limit. A run that started by
    itself may have no operator. It tries again after a fault, and ends with an error once a fault, a disturbance or a
    pause that nobody asked for has lasted for `run.timeout_s`.
    """

    def __init__(self) -> None:
        super().__init__("coordinator", "workspace", "primitives", "task", "run", "safety", "reset", "dynamics")
        self._set_state("running" if self.settings.run.autostart else "paused")
        self._pause_deadline = math.inf
        self._halt_count = 0  # How many pause and stop commands have come.
        self._recorder = RemoteRecorder(self, self._ask_operator)
        self._cell = RemoteWorkcell(self, self._check_stop)
        self._pipelined_recorder = PipelinedRecorder(self._recorder)
        self._failing_since = math.inf  # By the monotonic clock. Each finished action resets it.
        recorder: Recorder = self._pipelined_recorder
        if self.settings.dynamics.surprise != "ignore":
            recorder = SurpriseMonitor(self, self._pipelined_recorder, self._on_alarm)
        cell = with_reset(self._cell, self.settings, self)
        self._loop = TrialLoop(self.settings, cell, RemotePolicy(self), recorder, supervisor=self)
        heartbeat = self.create_publisher(Empty, "coordinator/heartbeat", 1)
        self.create_steady_timer(HEARTBEAT_S, lambda: heartbeat.publish(Empty()))
        for name in _COMMANDS:
            self.create_service(
                Trigger, f"coordinator/{name}", partial(self._on_command, name), callback_group=self.reentrant_group
            )
        self.run_in_background(self._run)

    def _set_state(self, state: str) -> None:
        self.status = self.diagnostic_values["state"] = state

    async def _on_command(self, name: str, _: Any, response: Any) -> Any:
        if name != "start":
            self._halt_count += 1
        halt_count = self._halt_count
        refusal = await start_refusal(self) if name == "start" else ""
        if self.status == "stopped":
            refusal = "The run has ended. Launch it again to resume."
        elif self._halt_count != halt_count:
            refusal = "Not started, because a later command has paused the run. Start it again."
        response.success = not refusal
        response.message = refusal or _COMMANDS[name][1]
        if response.success:
            self._pause_deadline = self._failing_since = math.inf
            self._set_state(_COMMANDS[name][0])
            self.fault = self.warning = ""
        return response

    def _run(self) -> None:
        while self.status != "stopped":
            try:
                self._block_while_paused()
                try:
                    for trial in self._loop.trials():
                        self.get_logger().info(str(trial))
                finally:
                    self._pipelined_recorder.flush()
                self._set_state("stopped")
            except CancelledError:
                self._set_state("stopped")
            except RosRlError as error:
                self._handle_fault(error)
        if self.settings.run.mode != "eval":
            self._recorder.await_trainer()  # so that the run's final weights have learned from all of it
        self.get_logger().info("The run has ended.")
        self.ended = True

    def _handle_fault(self, error: RosRlError) -> None:
        if self.status == "stopped" or self.stopping.is_set():
            self._set_state("stopped")
        elif not self.settings.run.autostart:
            self._set_state("paused")
            self.fault = f"{error} Then call coordinator/start for a new trial."
            self.get_logger().error(self.fault)
        else:
            self._failing_since = min(self._failing_since, time.monotonic())
            time_left = time.monotonic() < self._failing_since + self.settings.run.timeout_s
            if not (time_left and isinstance(error, MotionError | DeadlineError)):
                raise error
            self.get_logger().warning(f"{error} Trying again, with a new trial.")
            self.stopping.wait(_RETRY_DELAY_S)

    def before_action(self, cursor: RunCursor) -> bool:
        """Publish the run's counts, block while the run is paused, and return whether it was."""
        if cursor.finished_actions != self.diagnostic_values.get("actions"):
            self._failing_since = math.inf
        self.diagnostic_values |= {"actions": cursor.finished_actions, "trials": cursor.finished_trials}
        return self.wait_while_paused()

    def wait_while_paused(self) -> bool:
        """Block while the run is paused, with all of its entries on disk, and return whether it was."""
        if self.status == "paused":
            self._pipelined_recorder.flush()
        return self._block_while_paused()

    def ask_operator(self, request: str) -> bool:
        """Pause with this request, until `coordinator/start` is called."""
        self._ask_operator(request)
        return True

    def _ask_operator(self, request: str) -> None:
        self._check_stop()
        self._pause(f"{request} Then confirm with coordinator/start (`ros-rl operate start`).")
        self.get_logger().warning(self.warning)
        self._block_while_paused()

    def _pause(self, reason: str) -> None:
        run = self.settings.run
        if run.autostart and self.status == "running":
            self._pause_deadline = time.monotonic() + run.timeout_s
        self._set_state("paused")
        self.warning = reason

    def _on_alarm(self, sequence: int, surprise: Surprise) -> None:
        self.get_logger().warning(f"After action {sequence}: {surprise}")
        if self.settings.dynamics.surprise == "pause" and self.status == "running":
            self._pause(f"{surprise} Check the table, then continue with `ros-rl operate start`.")

    def handle_disturbance(self, error: DisturbedError) -> None:
        """Wait for an operator or, if `safety.resume_s` is set, until the table has been still for that long."""
        resume_s = self.settings.safety.resume_s
        if not resume_s:
            return self._ask_operator(str(error))
        self._check_disturbance_timeout(error)
        self.warning = f"{error} The run goes on once the table has been still for {resume_s:g} s."
        self.get_logger().warning(self.warning)
        before = None
        still_since = time.monotonic()
        while before is None or time.monotonic() < still_since + resume_s:
            self._check_stop()
            try:
                now = self._cell.observe()
            except DisturbedError as latest:
                self._check_disturbance_timeout(latest)
                before = None
                continue
            if before is None or scene_changed(before, now):
                self._check_disturbance_timeout(error)
                before = now
                still_since = time.monotonic()
        self.warning = ""
        return None

    def _check_disturbance_timeout(self, error: DisturbedError) -> None:
        """Raise if an unattended run has been disturbed for `run.timeout_s`.

        The time runs until an action is finished, so it also covers a disturbance that keeps coming back.
        """
        run = self.settings.run
        if run.autostart and self.status == "running":
            self._failing_since = min(self._failing_since, time.monotonic())
            if time.monotonic() > self._failing_since + run.timeout_s:
                raise RosRlError(f"The table has been disturbed for {run.timeout_s:g} s (run.timeout_s). {error}")

    def _block_while_paused(self) -> bool:
        paused = self.status == "paused"
        self.diagnostic_values["holding still"] = paused
        self.wait(lambda: self.status != "paused" or time.monotonic() > self._pause_deadline, "", math.inf)
        self.diagnostic_values["holding still"] = False
        if self.status == "paused" and time.monotonic() > self._pause_deadline:
            raise RosRlError(
                f"No operator answered within {self.settings.run.timeout_s:g} s (run.timeout_s). The request was: "
                f"{self.warning} Launch with autostart:=false to wait without a limit."
            )
        self._check_stop()
        return paused

    def _check_stop(self) -> None:
        if self.status == "stopped" or self.stopping.is_set():
            raise CancelledError
