"""Deep Q-learning (Mnih et al., 2015), with double Q (van Hasselt et al., 2016) and hindsight."""

import copy
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from ros_rl.core.arrays import Array
from ros_rl.core.settings import Settings
from ros_rl.learning.agent import Agent, AgentConfig, Env, batched
from ros_rl.learning.learner import AgentLearner
from ros_rl.learning.networks import QNetwork
from ros_rl.learning.replay_buffer import FlatReplayBuffer, GoalTransition, has_goals, in_hindsight
from ros_rl.learning.rollouts import OnEpisode, RolloutRunner
from ros_rl.learning.weights import arrays_of, tensors_of
from ros_rl.store.checkpoint import Snapshot

_MAX_NORM = 10.0


class Dqn(AgentLearner):
    def __init__(
        self, make_env: Callable[[], Env], settings: Settings, on_episode: OnEpisode, snapshot: Snapshot | None = None
    ) -> None:
        env = make_env()
        super().__init__(Agent(AgentConfig.of(env, settings), settings.run.seed), settings, snapshot)
        assert isinstance(self.agent.network, QNetwork)
        self.online, self.target = self.agent.network, copy.deepcopy(self.agent.network).requires_grad_(False)
        self.replay, self._episode = FlatReplayBuffer(settings.dqn.capacity), list[GoalTransition]()
        self._waiting: list[tuple[list[Array], int, float]] = []  # for their later rewards
        self._player = RolloutRunner(env, self._training_seed(), on_episode)
        self._inputs = self.agent.read(self._player.observation)
        self._hindsight = settings.dqn.hindsight if has_goals(env) else 0
        if snapshot:
            self.target.load_state_dict(tensors_of(snapshot.part("target.")))
            self.replay.restore(snapshot.part("replay."))

    def learn(self, until_steps: int) -> None:
        dqn = self.settings.dqn
        while self.steps < until_steps:
            self._act()
            self.steps += 1
            if self.steps > dqn.warm_up and self.steps % dqn.update_every == 0:
                self._update()
                if self.updates % dqn.target_every == 0:
                    self.target.load_state_dict(self.online.state_dict())

    def snapshot(self) -> Snapshot:
        snapshot = super().snapshot()
        snapshot.tensors.update(arrays_of(self.target, "target."))
        snapshot.tensors.update({f"replay.{name}": each for name, each in self.replay.state().items()})
        return snapshot

    def _act(self) -> None:
        dqn, actions, inputs = self.settings.dqn, self.agent.design.actions, self._inputs
        if self.settings.agent.normalize:
            self.online.fusion.note(batched([inputs]))
        if self.rng.random() < max(1 - self.steps / dqn.explore_steps, dqn.epsilon):
            choice = int(self.rng.integers(actions.choices))
        else:
            with torch.no_grad():
                choice = int(self.online(batched([inputs])).argmax())
        before = copy.deepcopy(self._player.observation) if self._hindsight else None  # some reuse their arrays
        after, reward, terminated, truncated, info = self._player.step(actions.from_choice(choice))
        self._inputs = self.agent.read(after)
        self._waiting.append((inputs, choice, reward))
        while len(self._waiting) >= (1 if terminated or truncated else dqn.rewards):
            rewards, (before_it, its_choice, _) = [each[2] for each in self._waiting], self._waiting.pop(0)
            self._store(before_it, its_choice, rewards, self._inputs, terminated)
        if self._hindsight:
            self._episode.append(GoalTransition(before, choice, reward, copy.deepcopy(after), terminated, info))
        if terminated or truncated:
            for move in in_hindsight(self._episode, self._player.env, self._hindsight, self.rng):
                read = self.agent.read
                self._store(read(move.before), move.choice, [move.reward], read(move.after), move.terminated)
            self._episode, self._inputs = [], self.agent.read(self._player.observation)

    def _store(
        self, before: list[Array], choice: int, rewards: list[float], after: list[Array], terminated: bool
    ) -> None:
        """Only a true ending cuts the future off. A time limit does not."""
        discount = self.settings.agent.discount
        reward, weight = sum(each * discount**at for at, each in enumerate(rewards)), discount ** len(rewards)
        self.replay.add([choice, np.float32(reward), np.float32(0 if terminated else weight), *before, *after])

    def _update(self) -> None:
        choices, rewards, weights, *inputs = self.replay.sample(self.settings.agent.batch_size, self.rng)
        before, after = inputs[: len(inputs) // 2], inputs[len(inputs) // 2 :]
        wanted = rewards + weights * self._future(after)
        values = self.online(before).gather(1, choices[:, None])[:, 0]
        self._descend(torch.nn.functional.smooth_l1_loss(values, wanted), _MAX_NORM)

    @torch.no_grad()
    def _future(self, after: list[Tensor]) -> Tensor:
        values: Tensor = self.target(after)
        picked_by = self.online(after) if self.settings.dqn.double else values
        return values.gather(1, picked_by.argmax(1, keepdim=True))[:, 0]
