"""The logger node: the only one that writes the run folder."""

from typing import Any

import ros_rl.msg as msg
import ros_rl.srv as srv
from ros_rl.core.errors import RosRlError
from ros_rl.core.records import Trial
from ros_rl.nodes.base import BaseNode, latched
from ros_rl.nodes.convert import checkpoint_of, from_message, to_message, weights_message
from ros_rl.store.run_writer import RunWriter

_FETCH_LIMIT = 2  # a transition is 700 kB on the wire


class LoggerNode(BaseNode):
    def __init__(self) -> None:
        super().__init__("logger", "workspace", "task", "learner", "run")
        self._run = RunWriter(self.settings, f"the node {self.get_fully_qualified_name()}")
        self._id = self._run.id
        self.status = f"writing {self._run.folder}"
        self._announcements = self.create_publisher(msg.Recorded, "logger/recorded", latched(10))
        self.create_subscription(msg.Weights, "trainer/weights", self._on_weights, latched(10))
        self.serve(srv.Record, "logger/record", self._record)
        self.serve(srv.Correct, "logger/correct", self._correct)
        self.serve(srv.Fetch, "logger/fetch", self._fetch)
        self.serve(srv.DescribeRun, "logger/describe", self._describe)

    def close(self) -> None:
        super().close()
        self._run.close()

    def _record(self, request: Any, _: Any) -> None:
        self._check_run(request.run)
        for message in (*request.intent, *request.result, *request.trial):
            entry = from_message(message)
            self._run.record(entry, request.cell)
            count = self.figures["transitions"] = self._run.transition_count
            number = entry.number if isinstance(entry, Trial) else entry.sequence
            kind = type(entry).__name__.lower()
            self._announcements.publish(
                msg.Recorded(run=self._id, cell=request.cell, kind=kind, number=number, transitions=count)
            )

    def _correct(self, request: Any, response: Any) -> None:
        cursor, transition = self._run.correct(request.verdict, request.sequence, request.cell)
        response.sequence, response.action = transition.intent.sequence, to_message(transition.intent.action)
        cell, count = request.cell or self._run.cell, self._run.transition_count
        self._announcements.publish(
            msg.Recorded(run=self._id, cell=cell, kind="correction", number=cursor, transitions=count)
        )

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

    def _on_weights(self, weights: Any) -> None:
        if weights.run == self._id:
            self.background(lambda: self._save(weights))

    def _save(self, weights: Any) -> None:
        try:
            self._run.save(checkpoint_of(weights))
            self.figures["weights"] = weights.number
        except RosRlError as error:
            self.fault = str(error)
            self.get_logger().error(self.fault)

    def _check_run(self, run: str) -> None:
        if run != self._id:
            raise RosRlError(f"The logger writes the run {self._id}, not '{run}'. Restart the node that asked.")
