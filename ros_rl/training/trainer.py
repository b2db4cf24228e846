"""The trainer of the push, grasp and place policy, which learns from a run's log at its own speed."""

import logging
import math
from collections.abc import Callable
from dataclasses import replace

from ros_rl.affordance.loading import AnyLearner, learner_of, starting_checkpoint
from ros_rl.affordance.targets import TargetBuilder, held_cursors
from ros_rl.affordance.user_policy import UserPolicyLearner
from ros_rl.core.prefetch import Prefetcher
from ros_rl.core.records import Transition
from ros_rl.core.settings import Settings
from ros_rl.store.checkpoint import Checkpoint, Snapshot
from ros_rl.training.disk_replay import DiskReplaySampler, Fetch, read_transitions, transitions_at
from ros_rl.training.success_rate import RollingSuccessRate

_FALL_BACK_MIN_WINDOWS = 2  # No fall-back before this many times `learner.rating_actions` actions.
_FALL_BACK_MIN_INTERVAL_ACTIONS = 60

log = logging.getLogger(__name__)


class Trainer:
    """Learns from the log through its own cursor, so it can restart or fall behind without missing a transition.

    In the mode `adapt`, every trial begins with the policy under test and an empty replay buffer.

    Args:
        settings: The run's settings.
        latest: The run's newest weights; None for a new run.
        best: The run's weights with the best success rates, to which `learner.fall_back` returns after a collapse.
        fetch: Reads the log.
        publish: Called with the new weights after each transition.
        command: The command line that is stored in each checkpoint.
        snapshot: The run's stored learner state. The trainer learns again from what was logged after it, which gives
            the same weights. Without one, it continues from `latest` and refills its replay buffer.
        store_snapshot: Called with the learner's state every `learner.snapshot_actions` actions, and by `save`.
        make_learner: Returns a learner that starts from the given weights.

    Attributes:
        learned: The number of transitions that the published weights have learned from.
        fall_backs: How often training has returned to the best weights.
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
        store_snapshot: Callable[[Snapshot], None] = lambda snapshot: None,
        make_learner: Callable[[Settings, Checkpoint | None], AnyLearner] = learner_of,
    ) -> None:
        self._make_learner = make_learner
        self._settings = settings
        self._adapting = settings.run.mode == "adapt"
        self._start = latest if latest and not self._adapting else starting_checkpoint(settings)
        self.learner = make_learner(settings, self._start)
        self.learned = self._refill_to = latest.number if latest else 0
        self._cursor = max(self.learned - (0 if self._adapting else settings.learner.replay_capacity), 0)
        self._snapshot = snapshot if latest and not self._adapting else None
        self._fetch = fetch
        self._publish = publish
        self._store_snapshot = store_snapshot
        self._command = command
        self._success_rate = RollingSuccessRate(settings.learner.rating_actions)
        self._best = best
        self._disk_replay = DiskReplaySampler(settings, fetch)
        self._fell_back_at = self.fall_backs = 0

    @property
    def trains_user_policy(self) -> bool:
        """Whether the learner is a policy class of the user's own."""
        return isinstance(self.learner, UserPolicyLearner)

    def checkpoint(self) -> Checkpoint:
        """Return the current weights, with their success rates."""
        number = max(self._cursor, self._refill_to)
        return self.learner.checkpoint(number, self._command, [] if self._adapting else self._success_rate.rates())

    def catch_up(self, end: float = math.inf) -> None:
        """Learn from the logged transitions up to the cursor `end`, or to the end of the log."""
        if self._snapshot:
            self._restore(self._snapshot)
        with Prefetcher(read_transitions(self._fetch, self._cursor, end)) as transitions:
            for transition in transitions:
                self._learn_from(transition)

    def save(self) -> None:
        """Pass a snapshot to `store_snapshot`, unless the trainer is adapting or has yet to catch up after a resume."""
        if self._adapting or self._snapshot or self._cursor < self.learned:
            return
        state, best = self.learner.snapshot(), self._best
        metadata = {
            "window": list(self._success_rate.window),
            "owed": self._disk_replay.deficit,
            "best": best and best.rating,
            "best_number": best and best.number,
            "fell_back_at": self._fell_back_at,
            "fall_backs": self.fall_backs,
        }
        tensors = {f"best.{name}": each for name, each in best.tensors.items()} if best else {}
        self._store_snapshot(Snapshot(state.tensors | tensors, state.metadata | metadata))

    def close(self) -> None:
        """Stop the thread that prefetches old episodes."""
        self._disk_replay.close()

    def amend(self, cursor: int, transition: Transition) -> None:
        """Apply an operator's correction to the replay buffer. A later transition is fetched already corrected."""
        self.learner.memory.amend(cursor, transition.result)

    def end_trial(self) -> None:
        """In the mode `adapt`, forget what this trial taught, and publish the starting weights again."""
        if self._adapting:
            self.learner = self._make_learner(self._settings, self._start)
            self._publish(self.checkpoint())

    def _learn_from(self, transition: Transition) -> None:
        memory = self.learner.memory
        memory.cursor = self._cursor
        if not self.learned:  # The first weights must not reach the disk before a snapshot from which they follow.
            self.save()
        if self._cursor < self._refill_to:
            memory.add(transition)
        else:
            if not self._adapting and isinstance(memory, TargetBuilder):
                self._disk_replay.before_learning(memory)
            self.learner.learn(transition)
        self._cursor += 1
        self._success_rate.add(transition)
        if self._cursor > self._refill_to:
            checkpoint = self._track_best()
            if self._cursor > self.learned:
                self.learned = self._cursor
                self._publish(checkpoint)
            if self._cursor % self._settings.learner.snapshot_actions == 0:
                self.save()

    def _restore(self, snapshot: Snapshot) -> None:
        metadata = snapshot.metadata
        learner = self._make_learner(self._settings, self._start)
        with Prefetcher(
            transitions_at(self._fetch, held_cursors(snapshot.tensors_with_prefix("memory.")))
        ) as transitions:
            learner.restore(snapshot, iter(transitions))
        self.learner = learner
        self._snapshot = None
        self._cursor = metadata["cursor"]
        self._refill_to = 0
        self._success_rate.window.extend(map(tuple, metadata["window"]))
        self._disk_replay.deficit = metadata["owed"]
        self._fell_back_at = metadata["fell_back_at"]
        self.fall_backs = metadata["fall_backs"]
        best = {
            "tensors": snapshot.tensors_with_prefix("best."),
            "number": metadata["best_number"],
            "rating": metadata["best"],
        }
        self._best = replace(self.checkpoint(), **best) if metadata["best"] else None
        if self._cursor > self.learned:  # The newest weights never reached the disk.
            self.learned = self._cursor
            self._publish(self.checkpoint())

    def _track_best(self) -> Checkpoint:
        """Remember the weights if they are the best so far, or fall back after a collapse. Return those to publish."""
        checkpoint = self.checkpoint()
        best = self._best
        learner = self._settings.learner
        if sum(checkpoint.rating) > (sum(best.rating) if best else 0):
            self._best = checkpoint
            return checkpoint
        earliest = max(
            _FALL_BACK_MIN_WINDOWS * learner.rating_actions, self._fell_back_at + _FALL_BACK_MIN_INTERVAL_ACTIONS
        )
        if best and learner.fall_back and self._cursor >= earliest and self._success_rate.collapsed_from(best.rating):
            log.warning("Training has collapsed. Going back to the weights of action %d.", best.number)
            self.learner.roll_back_to(best)
            self._fell_back_at = self._cursor
            self.fall_backs += 1
            return self.checkpoint()
        return checkpoint
