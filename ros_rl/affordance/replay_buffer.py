"""The experience that the learner replays, with the values that it caches."""

from dataclasses import dataclass

import numpy as np

from ros_rl.affordance.grid import ROTATIONS, Index
from ros_rl.affordance.networks import Encoding
from ros_rl.core.actions import Primitive
from ros_rl.core.arrays import Array
from ros_rl.core.learning_settings import LearnerSettings

_FRESH_SHARE = 16  # one in this many of a batch goes to the newest experience, if it failed
_CONTRAST_SHARE = 4  # and, when ranking by surprise, to the same primitive with the opposite outcome


@dataclass(eq=False)
class State:
    """A table, and what the last full pass over it found."""

    encoding: Encoding
    shape: tuple[int, ...]
    allowed_bits: Array
    value: float = 0.0  # of the best action that the masks allow
    grasp_value: float = 0.0  # and of the best grasp
    forbidden: Index | None = None  # an action that the masks forbid, yet is valued higher
    evaluated: bool = False

    @property
    def allowed(self) -> Array:
        return np.unpackbits(self.allowed_bits, count=int(np.prod(self.shape))).reshape(self.shape).astype(bool)


@dataclass(eq=False)
class Experience:
    before: State
    index: Index
    reward: float
    succeeded: bool
    after: State | None  # None where nothing more is to be earned through this action
    trial_target: float | None = None  # known once its trial is over, under a reward over the whole trial
    discarded: bool = False  # by an operator
    shown: bool = False  # it is part of a demonstration
    surprise: float = np.inf  # how far off the network was when it last saw this

    def target(self, learner: LearnerSettings) -> float:
        gain = 0.0
        if self.after and self.index.primitive == Primitive.PUSH:  # after Hu et al. (2025)
            gain = learner.push_gain * max(self.after.grasp_value - self.before.grasp_value, 0.0)
        if self.trial_target is not None:
            return self.trial_target + gain
        return self.reward + gain + (learner.discount * self.after.value if self.after else 0.0)


class ReplayBuffer:
    def __init__(self, learner: LearnerSettings) -> None:
        self._by_surprise = learner.replay == "surprise"
        self._experiences: list[Experience] = []  # the newest is the last
        self._shown: list[Experience] = []
        self.refreshed = 0

    def __len__(self) -> int:
        return len(self._experiences)

    def add(self, experience: Experience) -> None:
        self.insert([experience], 0)

    def insert(self, experiences: list[Experience], before_last: int) -> None:
        at = len(self) - before_last
        self._experiences[at:at] = experiences
        self._shown += [each for each in experiences if each.shown]

    def drop(self, experiences: list[Experience]) -> None:
        gone = set(experiences)
        self._shown = [each for each in self._shown if each not in gone]
        self._experiences = [each for each in self._experiences if each not in gone]

    def examples(self, count: int, rng: np.random.Generator) -> list[Experience]:
        """Demonstrated successes, and as failures other actions on their tables. Successes alone teach nothing."""
        shown, examples = [each for each in self._shown if each.succeeded], []
        for at in rng.integers(len(shown), size=count // 2) if shown else []:
            state, primitive = shown[at].before, shown[at].index.primitive
            if len(cells := np.flatnonzero(state.allowed[primitive])):
                other = Index(primitive, int(rng.integers(ROTATIONS)), *divmod(int(rng.choice(cells)), state.shape[2]))
                examples += [shown[at], Experience(state, other, 0.0, False, None)]
        return examples

    def sample(self, size: int, rng: np.random.Generator, fresh: bool = True) -> list[Experience]:
        """The newest experience comes first, and several times if it failed. Only a batch of one can do without it."""
        newest = self._experiences[-1]
        batch = [newest] * max(0 if newest.succeeded else size // _FRESH_SHARE, fresh or size > 1)
        if not self._by_surprise:
            return batch + [self._experiences[at] for at in rng.integers(len(self), size=size - len(batch))]
        ranked = sorted(self._experiences, key=lambda experience: experience.surprise)
        kind = newest.index.primitive, not newest.succeeded
        contrast = [each for each in ranked if (each.index.primitive, each.succeeded) == kind]
        from_contrast = rng.random(size - len(batch)) < 1 / _CONTRAST_SHARE
        for pool in (contrast if chosen and contrast else ranked for chosen in from_contrast):
            batch.append(pool[round(np.sqrt(rng.random()) * (len(pool) - 1))])  # a chance that is linear in the rank
        return batch

    def due_for_refresh(self, count: int) -> list[State]:
        """Of the next few states, taken in turn, those whose cached values some target depends on."""
        due: list[State] = []
        for _ in range(len(self)):
            if count <= 0:
                break
            self.refreshed = (self.refreshed + 1) % len(self)
            experience = self._experiences[self.refreshed]
            if experience.after:
                # A push's gain is a difference, so its two values must be of the same age.
                pushed = experience.index.primitive == Primitive.PUSH
                states = [experience.before] * pushed + [experience.after]
                count -= len(states)
                due += states if pushed or experience.trial_target is None else []
        return list(dict.fromkeys(due))
