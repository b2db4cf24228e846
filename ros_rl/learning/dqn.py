"""Deep Q-learning (Mnih et al., 2015) with double Q (van Hasselt et al., 2016), n-step returns and HER."""

import copy
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from ros_rl.core.arrays import Array
from ros_rl.core.settings import Settings
from ros_rl.learning.agent import Agent, AgentConfig, Env, stack_inputs
from ros_rl.learning.learner import AgentLearner
from ros_rl.learning.networks import QNetwork
from ros_rl.learning.replay_buffer import FlatReplayBuffer, GoalTransition, has_goals, her_relabel
from ros_rl.learning.rollouts import OnEpisode, RolloutRunner
from ros_rl.learning.seeds import training_seed
from ros_rl.learning.weights import arrays_to_tensors, weights_to_arrays
from ros_rl.store.checkpoint import Snapshot

_MAX_GRADIENT_NORM = 10.0


class Dqn(AgentLearner):
    """Trains a Q-network by epsilon-greedy exploration in one environment.

    Attributes:
        online: The network that acts and is trained.
        target: A copy of it for the bootstrap values, refreshed every `dqn.target_every` updates.
        replay: Rows of action index, n-step return, bootstrap discount, inputs before and inputs after.
    """

    def __init__(
        self, make_env: Callable[[], Env], settings: Settings, on_episode: OnEpisode, snapshot: Snapshot | None = None
    ) -> None:
        env = make_env()
        super().__init__(Agent(AgentConfig.of(env, settings), settings.run.seed), settings, snapshot)
        assert isinstance(self.agent.network, QNetwork)
        self.online = self.agent.network
        self.target = copy.deepcopy(self.agent.network).requires_grad_(False)
        self.replay = FlatReplayBuffer(settings.dqn.capacity)
        self._episode = list[GoalTransition]()
        self._pending: list[tuple[list[Array], int, float]] = []  # Steps that wait for their n-step return.
        self._random_choices: list[int] = []  # The remaining repeats of an exploratory action.
        self._runner = RolloutRunner(env, training_seed(self.rng), on_episode)
        self._inputs = self.agent.read(self._runner.observation)
        self._her_goals = settings.dqn.hindsight if has_goals(env) else 0
        if snapshot:
            self.target.load_state_dict(arrays_to_tensors(snapshot.tensors_with_prefix("target.")))
            self.replay.restore(snapshot.tensors_with_prefix("replay."))

    def learn(self, until_steps: int) -> None:
        """Act and update until `until_steps` environment steps have been taken in all."""
        dqn = self.settings.dqn
        while self.steps < until_steps:
            self._act()
            self.steps += 1
            if self.steps > dqn.warm_up and self.steps % dqn.update_every == 0:
                self._update()
                if self.updates % dqn.target_every == 0:
                    self.target.load_state_dict(self.online.state_dict())

    def snapshot(self) -> Snapshot:
        """Return the state from which training resumes, with the target network and the replay buffer."""
        snapshot = super().snapshot()
        snapshot.tensors.update(weights_to_arrays(self.target, "target."))
        snapshot.tensors.update({f"replay.{name}": each for name, each in self.replay.state().items()})
        return snapshot

    def _act(self) -> None:
        dqn = self.settings.dqn
        actions = self.agent.config.actions
        inputs = self._inputs
        if self.settings.agent.normalize:
            self.online.fusion.update_statistics(stack_inputs([inputs]))
        choice = self._choose(inputs)
        before = copy.deepcopy(self._runner.observation) if self._her_goals else None  # Some envs reuse arrays.
        after, reward, terminated, truncated, info = self._runner.step(actions.from_choice(choice))
        self._inputs = self.agent.read(after)
        self._pending.append((inputs, choice, reward))
        while len(self._pending) >= (1 if terminated or truncated else dqn.rewards):
            rewards = [step_reward for _, _, step_reward in self._pending]
            first_inputs, first_choice, _ = self._pending.pop(0)
            self._store(first_inputs, first_choice, rewards, self._inputs, terminated)
        if self._her_goals:
            self._episode.append(GoalTransition(before, choice, reward, copy.deepcopy(after), terminated, info))
        if terminated or truncated:
            read = self.agent.read
            for step in her_relabel(self._episode, self._runner.env, self._her_goals, self.rng):
                self._store(read(step.before), step.choice, [step.reward], read(step.after), step.terminated)
            self._episode = []
            self._random_choices = []
            self._inputs = self.agent.read(self._runner.observation)

    def _choose(self, inputs: list[Array]) -> int:
        """Return the next action's index, by temporally extended epsilon-greedy (Dabney et al., 2021).

        Independent random actions cancel out, and may never reach a sparse reward that takes momentum.
        """
        dqn = self.settings.dqn
        epsilon = 1 - self.steps / dqn.explore_steps
        if not self._random_choices and self.rng.random() < max(epsilon, dqn.epsilon):
            repeats = int(self.rng.integers(dqn.max_repeat)) + 1 if epsilon > dqn.epsilon else 1
            self._random_choices = [int(self.rng.integers(self.agent.config.actions.choices))] * repeats
        if self._random_choices:
            return self._random_choices.pop()
        with torch.no_grad():
            return int(self.online(stack_inputs([inputs])).argmax())

    def _store(
        self, before: list[Array], choice: int, rewards: list[float], after: list[Array], terminated: bool
    ) -> None:
        """Store an n-step transition. Termination stops bootstrapping, but truncation by a time limit does not."""
        discount = self.settings.agent.discount
        reward = sum(each * discount**delay for delay, each in enumerate(rewards))
        bootstrap_discount = discount ** len(rewards)
        self.replay.add(
            [choice, np.float32(reward), np.float32(0 if terminated else bootstrap_discount), *before, *after]
        )

    def _update(self) -> None:
        choices, rewards, discounts, *inputs = self.replay.sample(self.settings.agent.batch_size, self.rng)
        before = inputs[: len(inputs) // 2]
        after = inputs[len(inputs) // 2 :]
        targets = rewards + discounts * self._bootstrap_values(after)
        values = self.online(before).gather(1, choices[:, None])[:, 0]
        self._gradient_step(torch.nn.functional.smooth_l1_loss(values, targets), _MAX_GRADIENT_NORM)

    @torch.no_grad()
    def _bootstrap_values(self, after: list[Tensor]) -> Tensor:
        values: Tensor = self.target(after)
        selection_values = self.online(after) if self.settings.dqn.double else values
        return values.gather(1, selection_values.argmax(1, keepdim=True))[:, 0]
