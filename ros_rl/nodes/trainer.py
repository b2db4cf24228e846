"""The trainer node: learns from the logger's transitions while the arm moves, and publishes weights."""

from typing import Any

import ros_rl.msg as msg
import ros_rl.srv as srv
from ros_rl.core.errors import CancelledError, DeadlineError
from ros_rl.core.records import Transition
from ros_rl.nodes.base import BaseNode, latched
from ros_rl.nodes.clients import Service
from ros_rl.nodes.convert import checkpoint_of, from_message, weights_message
from ros_rl.store.checkpoint import Checkpoint
from ros_rl.training.trainer import Trainer


class TrainerNode(BaseNode):
    def __init__(self) -> None:
        super().__init__("trainer", "workspace", "task", "learner", "run")
        self._describe = Service(self, srv.DescribeRun, "logger/describe")
        self._fetch_service = Service(self, srv.Fetch, "logger/fetch")
        self._weights = self.create_publisher(msg.Weights, "trainer/weights", latched(10))
        self.create_subscription(msg.Recorded, "logger/recorded", self._on_recorded, latched(10))
        self._run, self._available = "", 0
        self.status = "waiting for the logger"
        self.background(self._train)

    def _on_recorded(self, announcement: Any) -> None:
        self._available = max(self._available, announcement.transitions)

    def _train(self) -> None:
        run = self._describe()
        self._run, self._available = run.run, max(self._available, run.transitions)
        latest = checkpoint_of(run.weights[0]) if run.weights else None
        command = f"the node {self.get_fully_qualified_name()}"
        trainer = self._trainer = Trainer(self.settings, latest, self._fetch, self._publish, command)
        self._publish(trainer.checkpoint())
        self.status = "learning"
        while True:
            try:
                trainer.catch_up()
                self.fault = ""
            except DeadlineError as error:  # the logger may come back
                self.fault = str(error)
            self.wait(lambda: self._available > trainer.learned, "a transition", float("inf"))

    def _fetch(self, cursor: int) -> list[Transition]:
        if self.stopping.is_set():
            raise CancelledError
        if cursor >= self._available:
            return []
        return [from_message(each) for each in self._fetch_service(run=self._run, cursor=cursor).transitions]

    def _publish(self, checkpoint: Checkpoint) -> None:
        self._weights.publish(weights_message(self._run, checkpoint))
        learner = self._trainer.learner
        self.figures = {
            "learned": checkpoint.number,
            "behind": self._available - checkpoint.number,
            "loss": f"{learner.loss:.4f}",
            "zero targets": learner.zero_targets,
            "dropped updates": learner.dropped_updates,
        }
