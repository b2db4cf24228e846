"""Learning from a run's log, at the learner's own pace."""

from collections.abc import Callable

from ros_rl.affordance.learner import QLearner
from ros_rl.affordance.loading import starting_checkpoint
from ros_rl.core.records import Transition
from ros_rl.core.settings import Settings
from ros_rl.store.checkpoint import Checkpoint


class Trainer:
    """Keeps its own cursor into the log, so it can restart or fall behind without missing a transition.

    `fetch` gives some of the transitions that follow a cursor, and `latest` is the run's own newest checkpoint.
    """

    def __init__(
        self,
        settings: Settings,
        latest: Checkpoint | None,
        fetch: Callable[[int], list[Transition]],
        publish: Callable[[Checkpoint], None],
        command: str,
    ) -> None:
        self.learner = QLearner(settings, latest or starting_checkpoint(settings))
        self.learned = latest.number if latest else 0
        self._cursor = max(self.learned - settings.learner.replay_capacity, 0)
        self._fetch, self._publish, self._command = fetch, publish, command

    def checkpoint(self) -> Checkpoint:
        return self.learner.checkpoint(self.learned, self._command)

    def catch_up(self) -> None:
        while transitions := self._fetch(self._cursor):
            for transition in transitions:
                self._cursor += 1
                if self._cursor <= self.learned:  # learned before a restart: only replay needs it again
                    self.learner.remember(transition)
                else:
                    self.learner.learn(transition)
                    self.learned = self._cursor
                    self._publish(self.checkpoint())
