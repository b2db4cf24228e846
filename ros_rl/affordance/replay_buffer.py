"""The replay buffer of pixel-wise Q-learning, with the next-state values that it caches."""

from dataclasses import dataclass

import numpy as np

from ros_rl.affordance.grid import ROTATIONS, ActionIndex
from ros_rl.affordance.networks import Encoding
from ros_rl.core.actions import Primitive
from ros_rl.core.arrays import Array
from ros_rl.core.learning_settings import LearnerSettings

_EXAMPLES_PER_FRESH_FAILURE = 16  # If the newest experience failed, it takes one in this many places of a batch.
_CONTRAST_CHANCE = 0.25  # How often prioritised replay draws the newest primitive with the opposite outcome.


@dataclass(eq=False)
class State:
    """An encoded observation, and the values cached by the network's last full pass over it.

    Attributes:
        encoding: The network's input.
        shape: (primitives, rows, columns), of `allowed`.
        allowed_bits: `allowed`, packed to save memory.
        value: The Q-value of the best action that the masks allow.
        grasp_value: The Q-value of the best such grasp.
        forbidden: The highest-valued action, if the masks forbid it.
        evaluated: Whether there has been a pass.
    """

    encoding: Encoding
    shape: tuple[int, ...]
    allowed_bits: Array
    value: float = 0.0
    grasp_value: float = 0.0
    forbidden: ActionIndex | None = None
    evaluated: bool = False

    @property
    def allowed(self) -> Array:
        """The contact masks of the possible primitives, as bool (primitives, rows, columns)."""
        return np.unpackbits(self.allowed_bits, count=int(np.prod(self.shape))).reshape(self.shape).astype(bool)


@dataclass(eq=False)
class Experience:
    """One replayable action.

    Attributes:
        before: The state in which it was taken.
        index: The action.
        reward: Its immediate reward.
        succeeded: Whether the task counted it as a success.
        after: The state to bootstrap from, or None if nothing more is to be earned through this action.
        trial_target: Replaces the bootstrap once the trial is over, under a reward over the whole trial.
        discarded: Whether an operator has excluded it from learning.
        demonstrated: Whether it is part of a demonstration.
        td_error: The absolute error when it was last replayed.
    """

    before: State
    index: ActionIndex
    reward: float
    succeeded: bool
    after: State | None
    trial_target: float | None = None
    discarded: bool = False
    demonstrated: bool = False
    td_error: float = np.inf

    def target(self, learner: LearnerSettings) -> float:
        """Return the Q-value's regression target. A push also earns a part of the rise in the best grasp's value."""
        gain = 0.0
        if self.after and self.index.primitive == Primitive.PUSH:  # After Hu et al. (2025).
            gain = learner.push_gain * max(self.after.grasp_value - self.before.grasp_value, 0.0)
        if self.trial_target is not None:
            return self.trial_target + gain
        return self.reward + gain + (learner.discount * self.after.value if self.after else 0.0)


class ReplayBuffer:
    """Samples experience uniformly or by TD error. Its owner decides what to evict.

    Attributes:
        refreshed: The position at which the round-robin refresh of cached values last stopped.
    """

    def __init__(self, learner: LearnerSettings) -> None:
        self._prioritised = learner.replay == "surprise"
        self._experiences: list[Experience] = []  # The newest is the last.
        self._demonstrated: list[Experience] = []
        self.refreshed = 0

    def __len__(self) -> int:
        return len(self._experiences)

    def add(self, experience: Experience) -> None:
        """Append the newest experience."""
        self.insert([experience], 0)

    def insert(self, experiences: list[Experience], before_last: int) -> None:
        """Insert experiences before the newest `before_last` ones."""
        at = len(self) - before_last
        self._experiences[at:at] = experiences
        self._demonstrated += [each for each in experiences if each.demonstrated]

    def drop(self, experiences: list[Experience]) -> None:
        """Remove these experiences."""
        gone = set(experiences)
        self._demonstrated = [each for each in self._demonstrated if each not in gone]
        self._experiences = [each for each in self._experiences if each not in gone]

    def sample_demonstrations(self, count: int, rng: np.random.Generator) -> list[Experience]:
        """Return up to `count` examples: demonstrated successes, each with a random action in its state as a failure.

        Successes alone would teach nothing.
        """
        demonstrated, examples = [each for each in self._demonstrated if each.succeeded], []
        for at in rng.integers(len(demonstrated), size=count // 2) if demonstrated else []:
            state, primitive = demonstrated[at].before, demonstrated[at].index.primitive
            if len(pixels := np.flatnonzero(state.allowed[primitive])):
                other = ActionIndex(
                    primitive, int(rng.integers(ROTATIONS)), *divmod(int(rng.choice(pixels)), state.shape[2])
                )
                examples += [demonstrated[at], Experience(state, other, 0.0, False, None)]
        return examples

    def sample(self, size: int, rng: np.random.Generator, fresh: bool = True) -> list[Experience]:
        """Return a batch that begins with the newest experience, several times over if it failed.

        Only a batch of one can do without the newest, and does so unless `fresh`.
        """
        newest = self._experiences[-1]
        min_copies = 1 if fresh or size > 1 else 0
        batch = [newest] * max(0 if newest.succeeded else size // _EXAMPLES_PER_FRESH_FAILURE, min_copies)
        if not self._prioritised:
            return batch + [self._experiences[at] for at in rng.integers(len(self), size=size - len(batch))]
        ranked = sorted(self._experiences, key=lambda experience: experience.td_error)
        kind = newest.index.primitive, not newest.succeeded
        contrast = [each for each in ranked if (each.index.primitive, each.succeeded) == kind]
        from_contrast = rng.random(size - len(batch)) < _CONTRAST_CHANCE
        for pool in (contrast if chosen and contrast else ranked for chosen in from_contrast):
            batch.append(pool[round(np.sqrt(rng.random()) * (len(pool) - 1))])  # The chance is linear in the rank.
        return batch

    def due_for_refresh(self, count: int) -> list[State]:
        """Advance round-robin by `count` states, and return those whose cached values some target depends on."""
        due: list[State] = []
        for _ in range(len(self)):
            if count <= 0:
                break
            self.refreshed = (self.refreshed + 1) % len(self)
            experience = self._experiences[self.refreshed]
            if experience.after:
                # A push's gain is a difference, so its two values must be of the same age.
                pushed = experience.index.primitive == Primitive.PUSH
                states = [experience.before, experience.after] if pushed else [experience.after]
                count -= len(states)
                due += states if pushed or experience.trial_target is None else []
        return list(dict.fromkeys(due))
