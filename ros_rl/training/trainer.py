"""Learning from a run's log, at the learner's own pace."""

import logging
import math
from collections.abc import Callable
from dataclasses import replace

from ros_rl.affordance.learner import QLearner
from ros_rl.affordance.loading import starting_checkpoint
from ros_rl.affordance.targets import held_cursors
from ros_rl.core.prefetch import Prefetcher
from ros_rl.core.records import Transition
from ros_rl.core.settings import Settings
from ros_rl.store.checkpoint import Checkpoint, Snapshot
from ros_rl.training.disk_replay import DiskReplaySampler, Fetch, picked, stream
from ros_rl.training.success_rate import RollingSuccessRate

_FALL_BACK_WINDOWS, _FALL_BACK_EVERY = 2, 60  # not before this many ratings' worth of actions, nor more often than this

log = logging.getLogger(__name__)


class Trainer:
    """Keeps its own cursor into the log, so it can restart or fall behind without missing a transition.

    `latest`, `best` and `snapshot` are the run's own. From a snapshot it learns once more what came after it, which
    gives the same weights. With none it goes on from the latest weights, and refills its replay.
    In the mode `adapt`, every trial begins with the policy under test and an empty replay.
    """

    def __init__(
        self,
        settings: Settings,
        latest: Checkpoint | None,
        best: Checkpoint | None,
        fetch: Fetch,
        publish: Callable[[Checkpoint], None],
        command: str,
        snapshot: Snapshot | None = None,
        keep: Callable[[Snapshot], None] = lambda snapshot: None,
    ) -> None:
        self._settings, self._adapting = settings, settings.run.mode == "adapt"
        self._start = latest if latest and not self._adapting else starting_checkpoint(settings)
        self.learner = QLearner(settings, self._start)
        self.learned = self._refill_to = latest.number if latest else 0
        self._cursor = max(self.learned - (0 if self._adapting else settings.learner.replay_capacity), 0)
        self._snapshot = snapshot if latest and not self._adapting else None
        self._fetch, self._publish, self._keep, self._command = fetch, publish, keep, command
        self._rating, self._best, self._recall = (
            RollingSuccessRate(settings.learner.rating_actions),
            best,
            DiskReplaySampler(settings, fetch),
        )
        self._fell_back_at = self.fall_backs = 0

    def checkpoint(self) -> Checkpoint:
        number = max(self._cursor, self._refill_to)
        return self.learner.checkpoint(number, self._command, [] if self._adapting else self._rating.shares())

    def catch_up(self, end: float = math.inf) -> None:
        """Up to that cursor, or to the end of the log."""
        if self._snapshot:
            self._restore(self._snapshot)
        with Prefetcher(stream(self._fetch, self._cursor, end)) as transitions:
            for transition in transitions:
                self._take(transition)

    def save(self) -> None:
        """Hands a snapshot to `keep`."""
        if self._adapting or self._snapshot or self._cursor < self.learned:
            return
        own, best = self.learner.snapshot(), self._best
        facts = {"window": list(self._rating.window), "owed": self._recall.owed, "best": best and best.rating}
        facts |= {
            "best_number": best and best.number,
            "fell_back_at": self._fell_back_at,
            "fall_backs": self.fall_backs,
        }
        tensors = {f"best.{name}": each for name, each in best.tensors.items()} if best else {}
        self._keep(Snapshot(own.tensors | tensors, own.facts | facts))

    def close(self) -> None:
        self._recall.close()

    def amend(self, cursor: int, transition: Transition) -> None:
        """Takes an operator's correction into the replay. One that it has not come to yet is fetched corrected."""
        self.learner.memory.amend(cursor, transition.result)

    def end_trial(self) -> None:
        if self._adapting:
            self.learner = QLearner(self._settings, self._start)
            self._publish(self.checkpoint())

    def _take(self, transition: Transition) -> None:
        memory = self.learner.memory
        memory.cursor = self._cursor
        if not self.learned:  # The first weights must not reach the disk before a snapshot from which they follow.
            self.save()
        if self._cursor < self._refill_to:
            memory.add(transition)
        else:
            if not self._adapting:
                self._recall.before_learning(memory)
            self.learner.learn(transition)
        self._cursor += 1
        self._rating.add(transition)
        if self._cursor > self._refill_to:
            checkpoint = self._kept_or_fallen_back()
            if self._cursor > self.learned:
                self.learned = self._cursor
                self._publish(checkpoint)
            if self._cursor % self._settings.learner.snapshot_actions == 0:
                self.save()

    def _restore(self, snapshot: Snapshot) -> None:
        facts, learner = snapshot.facts, QLearner(self._settings, self._start)
        with Prefetcher(picked(self._fetch, held_cursors(snapshot.part("memory.")))) as transitions:
            learner.restore(snapshot, iter(transitions))
        self.learner, self._snapshot, self._cursor, self._refill_to = learner, None, facts["cursor"], 0
        self._rating.window.extend(map(tuple, facts["window"]))
        self._recall.owed = facts["owed"]
        self._fell_back_at = facts["fell_back_at"]
        self.fall_backs = facts["fall_backs"]
        best = {"tensors": snapshot.part("best."), "number": facts["best_number"], "rating": facts["best"]}
        self._best = replace(self.checkpoint(), **best) if facts["best"] else None
        if self._cursor > self.learned:  # the newest weights never reached the disk
            self.learned = self._cursor
            self._publish(self.checkpoint())

    def _kept_or_fallen_back(self) -> Checkpoint:
        checkpoint, best, learner = self.checkpoint(), self._best, self._settings.learner
        if sum(checkpoint.rating) > (sum(best.rating) if best else 0):
            self._best = checkpoint
            return checkpoint
        earliest = max(_FALL_BACK_WINDOWS * learner.rating_actions, self._fell_back_at + _FALL_BACK_EVERY)
        if best and learner.fall_back and self._cursor >= earliest and self._rating.collapsed_from(best.rating):
            log.warning("Training has collapsed. Going back to the weights of action %d.", best.number)
            self.learner.go_back_to(best)
            self._fell_back_at, self.fall_backs = self._cursor, self.fall_backs + 1
            return self.checkpoint()
        return checkpoint
