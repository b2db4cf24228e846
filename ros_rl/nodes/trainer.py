"""The trainer node: learns from the logger's transitions while the arm moves, and publishes weights."""

import array
import os
from collections import deque
from contextlib import closing
from math import inf
from typing import Any

import ros_rl.msg as msg
import ros_rl.srv as srv
from ros_rl.core.errors import CancelledError, DeadlineError
from ros_rl.core.records import Transition
from ros_rl.nodes.base import BaseNode, latched
from ros_rl.nodes.clients import Service
from ros_rl.nodes.convert import checkpoint_of, from_message, weights_message
from ros_rl.store.checkpoint import Checkpoint, Snapshot
from ros_rl.training.trainer import Trainer

_NICENESS = 5


class TrainerNode(BaseNode):
    def __init__(self) -> None:
        super().__init__("trainer", "workspace", "task", "network", "learner", "run")
        self._describe = Service(self, srv.DescribeRun, "logger/describe")
        self._fetch_service = Service(self, srv.Fetch, "logger/fetch")
        self._weights = self.create_publisher(msg.Weights, "trainer/weights", latched(10))
        self._snapshots = self.create_publisher(msg.Weights, "trainer/snapshot", latched())
        self.create_subscription(msg.Recorded, "logger/recorded", self._on_recorded, latched(10))
        self._run, self._available, self._amended = "", 0, 0
        self._trial_ends: deque[int] = deque()  # how many transitions the run held at each that is not yet heeded
        self._corrections: deque[int] = deque()  # cursors
        self.status = "waiting for the logger"
        self.background(self._train)

    def _on_recorded(self, announcement: Any) -> None:
        self._available = max(self._available, announcement.transitions)
        if announcement.kind == "trial":
            self._trial_ends.append(announcement.transitions)
        elif announcement.kind == "correction":
            self._corrections.append(announcement.number)

    def _train(self) -> None:
        os.nice(_NICENESS)  # of this thread alone: learning gives way to the nodes that move the arm
        run = self._describe(with_snapshot=True)
        self._run, self._available = run.run, max(self._available, run.transitions)
        latest, best = (checkpoint_of(each[0]) if each else None for each in (run.weights, run.best))
        snapshot = Snapshot.from_bytes(bytes(run.snapshot)) if run.snapshot and latest else None
        parts = self._fetch, self._publish, f"the node {self.get_fully_qualified_name()}", snapshot
        trainer = self._trainer = Trainer(self.settings, latest, best, *parts, self._publish_snapshot)
        self._publish(latest if latest and self.settings.run.mode == "train" else trainer.checkpoint())
        self.status = "learning"
        with closing(trainer):
            while True:
                try:
                    self._catch_up(trainer)
                    self.fault = ""
                except DeadlineError as error:  # the logger may come back
                    self.fault = str(error)
                self.wait(lambda: self._available > trainer.learned or self._trial_ends or self._corrections, "", inf)

    def _catch_up(self, trainer: Trainer) -> None:
        trainer.catch_up(self._trial_ends[0] if self._trial_ends else self._available)
        while self._trial_ends and self._trial_ends[0] <= trainer.learned:
            self._trial_ends.popleft()
            trainer.end_trial()
        while self._corrections:
            for transition in self._fetch(self._corrections[0])[:1]:
                trainer.amend(self._corrections[0], transition)
            self._corrections.popleft()
            self._amended += 1
            self.figures["corrections"] = self._amended

    def _fetch(self, cursor: int) -> list[Transition]:
        return [from_message(each) for each in self._fetch_service(run=self._run, cursor=cursor).transitions]

    def _publish_snapshot(self, snapshot: Snapshot) -> None:
        data = snapshot.to_bytes()
        self._snapshots.publish(
            msg.Weights(run=self._run, number=self._trainer.learned, checkpoint=array.array("B", data))
        )

    def _publish(self, checkpoint: Checkpoint) -> None:
        self._weights.publish(weights_message(self._run, checkpoint))
        if self.stopping.is_set():
            raise CancelledError
        learner = self._trainer.learner
        self.figures = {
            "learned": checkpoint.number,
            "behind": self._available - checkpoint.number,
            "loss": f"{learner.loss:.4f}",
            "zero targets": learner.zero_targets,
            "dropped updates": learner.dropped_updates,
            "corrections": self._amended,
            "fall-backs": self._trainer.fall_backs,
        }
