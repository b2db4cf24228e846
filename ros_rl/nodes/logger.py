"""The logger node, which is the only writer of the run folder in any graph that has it."""

import array
import json
from collections.abc import Callable
from typing import Any

from std_msgs.msg import String

import ros_rl.msg as msg
import ros_rl.srv as srv
from ros_rl.conversions.topics import ENTRIES_TOPIC, SETTINGS_TOPIC, SOURCE_TOPIC
from ros_rl.core.errors import RosRlError, StorageError
from ros_rl.core.records import ENTRY_FIELDS, Correction, Entry, Transition, Trial
from ros_rl.nodes.base import BaseNode, latched
from ros_rl.nodes.convert import checkpoint_from_message, from_message, from_optional, to_message, weights_message
from ros_rl.store.bags.entries import settings_text
from ros_rl.store.run_writer import RunWriter

_FETCH_LIMIT = 2  # Transitions in one response. Each is 700 kB on the wire.
_LATCHED_ENTRIES = 30  # For a recorder that starts late, or is restarted.


class LoggerNode(BaseNode):
    """Stores the run's actions, trials and weights, announces each new entry, and serves them to other nodes."""

    def __init__(self) -> None:
        super().__init__("logger", "workspace", "task", "learner", "run")
        self._writer = RunWriter(self.settings, f"the node {self.get_fully_qualified_name()}")
        self._run_id = self._writer.id
        self.status = f"writing {self._writer.folder}"
        self._recorded_publisher = self.create_publisher(msg.Recorded, "logger/recorded", latched(10))
        self._entry_publisher = self.create_publisher(msg.Entry, ENTRIES_TOPIC, latched(_LATCHED_ENTRIES))
        self.create_publisher(String, SETTINGS_TOPIC, latched()).publish(String(data=settings_text(self._writer)))
        self.create_subscription(msg.Weights, "trainer/weights", self._on_weights, latched(10))
        self.create_subscription(msg.Weights, "trainer/snapshot", self._on_snapshot, latched())
        self.create_subscription(String, SOURCE_TOPIC, self._on_source, latched())
        self.serve(srv.Record, "logger/record", self._record)
        self.serve(srv.Correct, "logger/correct", self._correct)
        self.serve(srv.Fetch, "logger/fetch", self._fetch)
        self.serve(srv.DescribeRun, "logger/describe", self._describe)

    def close(self) -> None:
        """Finish the running job, then close the run folder."""
        super().close()
        self._writer.close()

    def _record(self, request: Any, response: Any) -> None:
        self._check_run(request.run)
        entries = [from_message(each) for each in (*request.intent, *request.result, *request.trial)]
        try:
            if request.keep_first and request.intent and request.result:
                self._writer.import_transition(
                    Transition(from_optional(request.intent), from_optional(request.result)), request.cell
                )
            else:
                for entry in entries:
                    self._writer.record(entry, request.cell)
        except StorageError:
            response.retry = True
            raise
        for entry in entries:
            self._announce(request.cell, entry, entry.number if isinstance(entry, Trial) else entry.sequence)

    def _correct(self, request: Any, response: Any) -> None:
        cursor, transition = self._writer.correct(request.verdict, request.sequence, request.cell)
        response.sequence = transition.intent.sequence
        response.action = to_message(transition.intent.action)
        self._announce(request.cell, Correction(response.sequence, request.verdict), cursor)

    def _announce(self, cell: str, item: Any, number: int) -> None:
        cell = cell or self.settings.run.cell
        kind = ENTRY_FIELDS[type(item)]
        count = self.diagnostic_values["transitions"] = self._writer.transition_count
        self._entry_publisher.publish(to_message(Entry.of(self._run_id, cell, item)))
        self._recorded_publisher.publish(
            msg.Recorded(run=self._run_id, cell=cell, kind=kind, number=number, transitions=count)
        )

    def _fetch(self, request: Any, response: Any) -> None:
        self._check_run(request.run)
        response.transitions = [to_message(each) for each in self._writer.transitions(request.cursor, _FETCH_LIMIT)]

    def _describe(self, request: Any, response: Any) -> None:
        response.run = self._run_id
        response.transitions = self._writer.transition_count
        response.position = to_message(self._writer.position(request.cell))
        if checkpoint := self._writer.latest_checkpoint():
            response.weights = [weights_message(self._run_id, checkpoint)]
        if best := self._writer.best_checkpoint():
            response.best = [weights_message(self._run_id, best)]
        if request.with_snapshot:
            response.snapshot = array.array("B", self._writer.snapshot_bytes())

    def _on_weights(self, weights: Any) -> None:
        if weights.run == self._run_id:
            self._try_write(lambda: self._writer.save(checkpoint_from_message(weights)))
            self.diagnostic_values["weights"] = weights.number

    def _on_snapshot(self, snapshot: Any) -> None:
        if snapshot.run == self._run_id:
            self._try_write(lambda: self._writer.save_snapshot(bytes(snapshot.checkpoint)))

    def _on_source(self, source: Any) -> None:
        self._try_write(lambda: self._writer.note("calibration", json.loads(source.data)["cameras"]))

    def _try_write(self, write: Callable[[], None]) -> None:
        """Write, in the background, something that can be made again. A failure is reported and stops nothing."""

        def attempt() -> None:
            try:
                write()
            except (RosRlError, KeyError, TypeError, ValueError) as error:
                self.fault = str(error)
                self.get_logger().error(self.fault, throttle_duration_sec=10.0)

        self.run_in_background(attempt)

    def _check_run(self, run: str) -> None:
        if run != self._run_id:
            raise RosRlError(f"The logger writes the run {self._run_id}, not '{run}'. Restart the node that asked.")
