"""The logger node: the only one that writes the run folder."""

import array
import json
from collections.abc import Callable
from typing import Any

from std_msgs.msg import String

import ros_rl.msg as msg
import ros_rl.srv as srv
from ros_rl.conversions.topics import ENTRIES, SETTINGS, SOURCE
from ros_rl.core.errors import RosRlError, StorageError
from ros_rl.core.records import ENTRY_FIELDS, Correction, Entry, Transition, Trial
from ros_rl.nodes.base import BaseNode, latched
from ros_rl.nodes.convert import checkpoint_of, from_message, from_optional, to_message, weights_message
from ros_rl.store.bags.entries import settings_text
from ros_rl.store.run_writer import RunWriter

_FETCH_LIMIT = 2  # a transition is 700 kB on the wire
_KEPT_ENTRIES = 30  # for a recorder that starts late, or starts again


class LoggerNode(BaseNode):
    def __init__(self) -> None:
        super().__init__("logger", "workspace", "task", "learner", "run")
        self._run = RunWriter(self.settings, f"the node {self.get_fully_qualified_name()}")
        self._id = self._run.id
        self.status = f"writing {self._run.folder}"
        self._announcements = self.create_publisher(msg.Recorded, "logger/recorded", latched(10))
        self._entries = self.create_publisher(msg.Entry, ENTRIES, latched(_KEPT_ENTRIES))
        self.create_publisher(String, SETTINGS, latched()).publish(String(data=settings_text(self._run)))
        self.create_subscription(msg.Weights, "trainer/weights", self._on_weights, latched(10))
        self.create_subscription(msg.Weights, "trainer/snapshot", self._on_snapshot, latched())
        self.create_subscription(String, SOURCE, self._on_source, latched())
        self.serve(srv.Record, "logger/record", self._record)
        self.serve(srv.Correct, "logger/correct", self._correct)
        self.serve(srv.Fetch, "logger/fetch", self._fetch)
        self.serve(srv.DescribeRun, "logger/describe", self._describe)

    def close(self) -> None:
        super().close()
        self._run.close()

    def _record(self, request: Any, response: Any) -> None:
        self._check_run(request.run)
        entries = [from_message(each) for each in (*request.intent, *request.result, *request.trial)]
        try:
            if request.keep_first and request.intent and request.result:
                self._run.take(Transition(from_optional(request.intent), from_optional(request.result)), request.cell)
            else:
                for entry in entries:
                    self._run.record(entry, request.cell)
        except StorageError:
            response.retry = True
            raise
        for entry in entries:
            self._announce(request.cell, entry, entry.number if isinstance(entry, Trial) else entry.sequence)

    def _correct(self, request: Any, response: Any) -> None:
        cursor, transition = self._run.correct(request.verdict, request.sequence, request.cell)
        response.sequence, response.action = transition.intent.sequence, to_message(transition.intent.action)
        self._announce(request.cell, Correction(response.sequence, request.verdict), cursor)

    def _announce(self, cell: str, item: Any, number: int) -> None:
        cell, kind = cell or self.settings.run.cell, ENTRY_FIELDS[type(item)]
        count = self.figures["transitions"] = self._run.transition_count
        self._entries.publish(to_message(Entry.of(self._id, cell, item)))
        self._announcements.publish(msg.Recorded(run=self._id, cell=cell, kind=kind, number=number, transitions=count))

    def _fetch(self, request: Any, response: Any) -> None:
        self._check_run(request.run)
        response.transitions = [to_message(each) for each in self._run.transitions(request.cursor, _FETCH_LIMIT)]

    def _describe(self, request: Any, response: Any) -> None:
        response.run, response.transitions = self._id, self._run.transition_count
        response.position = to_message(self._run.position(request.cell))
        if checkpoint := self._run.latest_checkpoint():
            response.weights = [weights_message(self._id, checkpoint)]
        if best := self._run.best_checkpoint():
            response.best = [weights_message(self._id, best)]
        if request.with_snapshot:
            response.snapshot = array.array("B", self._run.snapshot_bytes())

    def _on_weights(self, weights: Any) -> None:
        if weights.run == self._id:
            self._keep(lambda: self._run.save(checkpoint_of(weights)))
            self.figures["weights"] = weights.number

    def _on_snapshot(self, snapshot: Any) -> None:
        if snapshot.run == self._id:
            self._keep(lambda: self._run.save_snapshot(bytes(snapshot.checkpoint)))

    def _on_source(self, source: Any) -> None:
        self._keep(lambda: self._run.note("calibration", json.loads(source.data)["cameras"]))

    def _keep(self, write: Callable[[], None]) -> None:
        """What can be made again, so that failing to write it stops nothing."""

        def attempt() -> None:
            try:
                write()
            except (RosRlError, KeyError, TypeError, ValueError) as error:
                self.fault = str(error)
                self.get_logger().error(self.fault, throttle_duration_sec=10.0)

        self.background(attempt)

    def _check_run(self, run: str) -> None:
        if run != self._id:
            raise RosRlError(f"The logger writes the run {self._id}, not '{run}'. Restart the node that asked.")
