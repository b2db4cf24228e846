"""The trainer node, which learns from the logger's transitions while the arm moves, and publishes weights."""

import array
import os
from collections import deque
from contextlib import closing
from math import inf
from typing import Any

import ros_rl.msg as msg
import ros_rl.srv as srv
from ros_rl.affordance.learner import QLearner
from ros_rl.core.errors import CancelledError, DeadlineError
from ros_rl.core.records import Transition
from ros_rl.nodes.base import BaseNode, latched
from ros_rl.nodes.clients import ServiceClient
from ros_rl.nodes.convert import checkpoint_from_message, from_message, weights_message
from ros_rl.store.checkpoint import Checkpoint, Snapshot
from ros_rl.training.trainer import Trainer

_NICENESS = 5


class TrainerNode(BaseNode):
    """Resumes from the logger's latest checkpoint, then fetches and learns each transition that is announced."""

    def __init__(self) -> None:
        super().__init__("trainer", "workspace", "tote", "task", "network", "learner", "run")
        self._describe = ServiceClient(self, srv.DescribeRun, "logger/describe")
        self._fetch_service = ServiceClient(self, srv.Fetch, "logger/fetch")
        self._weights_publisher = self.create_publisher(msg.Weights, "trainer/weights", latched(10))
        self._snapshot_publisher = self.create_publisher(msg.Weights, "trainer/snapshot", latched())
        self.create_subscription(msg.Recorded, "logger/recorded", self._on_recorded, latched(10))
        self._run_id = ""
        self._logged_count = 0
        self._correction_count = 0
        self._trial_ends: deque[int] = deque()  # The run's transition count at each trial end that is still to handle.
        self._corrections: deque[int] = deque()  # The cursors of corrected transitions that are still to handle.
        self.status = "waiting for the logger"
        self.run_in_background(self._train)

    def _on_recorded(self, announcement: Any) -> None:
        self._logged_count = max(self._logged_count, announcement.transitions)
        if announcement.kind == "trial":
            self._trial_ends.append(announcement.transitions)
        elif announcement.kind == "correction":
            self._corrections.append(announcement.number)

    def _train(self) -> None:
        os.nice(_NICENESS)  # This affects only this thread, so learning gives way to the nodes that move the arm.
        run = self._describe(with_snapshot=True)
        self._run_id = run.run
        self._logged_count = max(self._logged_count, run.transitions)
        latest, best = (checkpoint_from_message(each[0]) if each else None for each in (run.weights, run.best))
        snapshot = Snapshot.from_bytes(bytes(run.snapshot)) if run.snapshot and latest else None
        origin = f"the node {self.get_fully_qualified_name()}"
        trainer = Trainer(
            self.settings, latest, best, self._fetch, self._publish_weights, origin, snapshot, self._publish_snapshot
        )
        self._trainer = trainer
        self._publish_weights(latest if latest and self.settings.run.mode == "train" else trainer.checkpoint())
        self.status = "learning"
        with closing(trainer):
            while True:
                try:
                    self._catch_up(trainer)
                    self.fault = ""
                except DeadlineError as error:  # the logger may come back
                    self.fault = str(error)
                self.wait(
                    lambda: self._logged_count > trainer.learned or self._trial_ends or self._corrections, "", inf
                )

    def _catch_up(self, trainer: Trainer) -> None:
        trainer.catch_up(self._trial_ends[0] if self._trial_ends else self._logged_count)
        while self._trial_ends and self._trial_ends[0] <= trainer.learned:
            self._trial_ends.popleft()
            trainer.end_trial()
        while self._corrections:
            for transition in self._fetch(self._corrections[0])[:1]:
                trainer.amend(self._corrections[0], transition)
            self._corrections.popleft()
            self._correction_count += 1
            self.diagnostic_values["corrections"] = self._correction_count

    def _fetch(self, cursor: int) -> list[Transition]:
        return [from_message(each) for each in self._fetch_service(run=self._run_id, cursor=cursor).transitions]

    def _publish_snapshot(self, snapshot: Snapshot) -> None:
        data = snapshot.to_bytes()
        self._snapshot_publisher.publish(
            msg.Weights(run=self._run_id, number=self._trainer.learned, checkpoint=array.array("B", data))
        )

    def _publish_weights(self, checkpoint: Checkpoint) -> None:
        self._weights_publisher.publish(weights_message(self._run_id, checkpoint))
        if self.stopping.is_set():
            raise CancelledError
        learner = self._trainer.learner
        self.diagnostic_values = {
            "learned": checkpoint.number,
            "behind": self._logged_count - checkpoint.number,
            "loss": f"{learner.loss:.4f}",
            "zero targets": learner.zero_targets if isinstance(learner, QLearner) else 0,
            "dropped updates": learner.dropped_updates,
            "corrections": self._correction_count,
            "fall-backs": self._trainer.fall_backs,
        }
