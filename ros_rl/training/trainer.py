"""Learning from a run's log, at the learner's own pace."""

import logging
from collections.abc import Callable

from ros_rl.affordance.learner import QLearner
from ros_rl.affordance.loading import starting_checkpoint
from ros_rl.core.records import Transition
from ros_rl.core.settings import Settings
from ros_rl.store.checkpoint import Checkpoint
from ros_rl.training.rating import Rating

_FALL_BACK_WINDOWS, _FALL_BACK_EVERY = 2, 60  # not before this many ratings' worth of actions, nor more often than this

log = logging.getLogger(__name__)


class Trainer:
    """Keeps its own cursor into the log, so it can restart or fall behind without missing a transition.

    `fetch` gives some of the transitions that follow a cursor. `latest` and `best` are the run's own checkpoints.
    In the mode `adapt`, every trial begins with the policy under test and an empty replay.
    """

    def __init__(
        self,
        settings: Settings,
        latest: Checkpoint | None,
        best: Checkpoint | None,
        fetch: Callable[[int], list[Transition]],
        publish: Callable[[Checkpoint], None],
        command: str,
    ) -> None:
        self._settings, self._adapting = settings, settings.run.mode == "adapt"
        self._start = latest if latest and not self._adapting else starting_checkpoint(settings)
        self.learner = QLearner(settings, self._start)
        self.learned = latest.number if latest else 0
        self._cursor = max(self.learned - (0 if self._adapting else settings.learner.replay_capacity), 0)
        self._fetch, self._publish, self._command = fetch, publish, command
        self._rating, self._best = Rating(settings.learner.rating_actions), best
        self._fell_back_at = self.fall_backs = 0

    def checkpoint(self) -> Checkpoint:
        return self.learner.checkpoint(self.learned, self._command, [] if self._adapting else self._rating.shares())

    def catch_up(self) -> None:
        while transitions := self._fetch(self._cursor):
            for transition in transitions:
                self._cursor += 1
                self._rating.add(transition)
                if self._cursor <= self.learned:  # learned before a restart: only replay needs it again
                    self.learner.memory.add(transition)
                else:
                    self.learner.learn(transition)
                    self.learned = self._cursor
                    self._publish(self._kept_or_fallen_back())

    def amend(self, cursor: int, transition: Transition) -> None:
        """Takes an operator's correction into the replay. One that it has not come to yet is fetched corrected."""
        if cursor < self._cursor:
            self.learner.memory.amend(self._cursor - 1 - cursor, transition.result)

    def end_trial(self) -> None:
        if self._adapting:
            self.learner = QLearner(self._settings, self._start)
            self._publish(self.checkpoint())

    def _kept_or_fallen_back(self) -> Checkpoint:
        checkpoint, best, learner = self.checkpoint(), self._best, self._settings.learner
        if sum(checkpoint.rating) > (sum(best.rating) if best else 0):
            self._best = checkpoint
            return checkpoint
        earliest = max(_FALL_BACK_WINDOWS * learner.rating_actions, self._fell_back_at + _FALL_BACK_EVERY)
        if best and learner.fall_back and self.learned >= earliest and self._rating.collapsed_from(best.rating):
            log.warning("Training has collapsed. Going back to the weights of action %d.", best.number)
            self.learner.go_back_to(best)
            self._fell_back_at, self.fall_backs = self.learned, self.fall_backs + 1
            return self.checkpoint()
        return checkpoint
