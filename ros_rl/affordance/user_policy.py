"""A policy of the user's own, and the adapters with which the trial loop, the nodes and the trainer run it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import astuple, replace
from numbers import Real

import numpy as np

from ros_rl.affordance.baselines import uniform_values
from ros_rl.affordance.policy import AffordancePolicy, Decision
from ros_rl.core.actions import Action, Observation, Primitive
from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.records import Result, Transition
from ros_rl.core.settings import Settings
from ros_rl.core.user_classes import check_signature
from ros_rl.store.checkpoint import Checkpoint, Snapshot


class Policy(ABC):
    """The base class of a policy of your own. It needs only `choose`; to learn, it needs the other three too.

    On the ROS graph and on workers, one instance learns and others act. They share only what `state` returns.

    Attributes:
        settings: Those of the training or the evaluation in which it acts.
        rng: Is seeded anew from `run.seed` as the run goes on, so that draws from it can be repeated.
    """

    def __init__(self, settings: Settings | None = None) -> None:
        self.settings = settings or Settings()
        self.rng = np.random.default_rng(self.settings.run.seed)

    @abstractmethod
    def choose(self, observation: Observation, explore: bool = False) -> Action | None:
        """Return the next action, or None to end the trial. `explore` is true in training."""

    def learn(self, transition: Transition) -> None:  # noqa: B027
        """Learn from an action and its result. This is called in training, once for each, in order."""

    def state(self) -> dict[str, Array]:
        """Return all that has been learned, as arrays of numbers. It is stored as the run's checkpoint."""
        return {}

    def load_state(self, state: dict[str, Array]) -> None:  # noqa: B027
        """Take over what `state` returned."""


class UserPolicyAdapter(AffordancePolicy):
    """Acts with a user's policy. Its Q-maps are empty."""

    def __init__(self, settings: Settings, policy: Policy) -> None:
        super().__init__(settings, uniform_values)
        check_signature(policy.choose, 2, f"{type(policy).__name__}.choose", "choose(self, observation, explore=False)")
        self.policy, policy.settings = policy, settings

    def load(self, checkpoint: Checkpoint) -> None:
        """Hand the checkpoint's arrays to the policy."""
        _load(self.policy, checkpoint.tensors)

    def reseed(self, sequence: int) -> None:
        """Make the policy's next random draws depend on the run's seed and this number alone."""
        super().reseed(sequence)
        self.policy.rng = self._rng

    def decide(self, observation: Observation, explore: bool = False, action_mask: Array | None = None) -> Decision:
        """Return the policy's choice, or raise RosRlError if that is no action."""
        grid, name = self._grid(observation), type(self.policy).__name__
        action = self.policy.choose(replace(observation, reading=grid.reading), explore)
        if action is not None:
            if not _is_valid(action):
                raise RosRlError(
                    f"{name}.choose returned {action!r:.200}. "
                    "Return None, or an Action of a Primitive and finite numbers."
                )
            action = Action(Primitive(action.primitive), *map(float, astuple(action)[1:]))
        return Decision(action, grid, uniform_values)


class _NoReplay:
    """Stands for a replay buffer. A user's policy keeps its own, if it has one."""

    cursor = 0

    def add(self, transition: Transition) -> None:
        self.cursor += 1

    def amend(self, cursor: int, result: Result) -> None:
        pass


class UserPolicyLearner:
    """Trains a user's policy. Its methods and attributes are those of `QLearner`."""

    loss = 0.0
    dropped_updates = 0

    def __init__(self, settings: Settings, name: str, policy: Policy, start: Checkpoint | None) -> None:
        if (type(policy).state is Policy.state) != (type(policy).load_state is Policy.load_state):
            raise RosRlError(
                f"'{name}' has only one of `state` and `load_state`, and would lose what it learns. Add both."
            )
        self._settings = settings
        self._name = name
        self._policy = policy
        self.memory = _NoReplay()
        self.total_actions = start.total_actions if start else 0
        if start:
            self.roll_back_to(start)

    def learn(self, transition: Transition) -> None:
        """Hand a transition to the policy, unless an operator has discarded it."""
        self.memory.add(transition)
        self.total_actions += 1
        if not transition.result.discarded:
            self._policy.learn(transition)

    def roll_back_to(self, checkpoint: Checkpoint) -> None:
        """Load an earlier state."""
        _load(self._policy, checkpoint.tensors)

    def checkpoint(self, number: int, command: str, rating: Sequence[float] = ()) -> Checkpoint:
        """Return the policy's state as a checkpoint, whose network is the class's name."""
        settings = self._settings
        origin = self._name, settings.task.name, settings.workspace.resolution_m
        return Checkpoint(self._state(), *origin, number, self.total_actions, command, settings.flat(), [*rating])

    def snapshot(self) -> Snapshot:
        """Return the policy's state, with the position in the log."""
        tensors = {f"state.{name}": each for name, each in self._state().items()}
        metadata = {"cursor": self.memory.cursor, "total_actions": self.total_actions}
        return Snapshot(tensors | {"memory.cursors": np.zeros(0, np.int64)}, metadata)

    def restore(self, snapshot: Snapshot, log: Iterator[Transition]) -> None:
        """Resume from a snapshot."""
        _load(self._policy, snapshot.tensors_with_prefix("state."))
        self.memory.cursor, self.total_actions = snapshot.metadata["cursor"], snapshot.metadata["total_actions"]

    def _state(self) -> dict[str, Array]:
        given = self._policy.state()
        try:
            state = {"" + name: np.array(each, order="C") for name, each in given.items()}
        except (AttributeError, RuntimeError, TypeError, ValueError) as error:
            raise RosRlError(
                f"The state of '{self._name}' must be NumPy arrays by name ({error}). Return those."
            ) from None
        for name, each in state.items():
            if each.dtype.kind not in "biuf" or not np.isfinite(each).all():
                raise RosRlError(
                    f"'{name}' in the state of '{self._name}' is not an array of finite numbers. Correct it."
                )
        return state


def _is_valid(action: object) -> bool:
    if not (isinstance(action, Action) and action.primitive in list(Primitive)):
        return False
    return all(isinstance(each, Real) and math.isfinite(each) for each in astuple(action))


def _load(policy: Policy, tensors: dict[str, Array]) -> None:
    policy.load_state({name: each.copy() for name, each in tensors.items()})
