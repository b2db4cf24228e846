"""Proximal policy optimisation (Schulman et al., 2017), with generalised advantage estimation."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ros_rl.core.arrays import Array
from ros_rl.core.settings import Settings
from ros_rl.learning.agent import Agent, AgentConfig, Env, stack_inputs
from ros_rl.learning.learner import AgentLearner
from ros_rl.learning.networks import ActorCritic
from ros_rl.learning.rollouts import OnEpisode, RolloutRunner
from ros_rl.learning.seeds import training_seed
from ros_rl.store.checkpoint import Snapshot

_MAX_GRADIENT_NORM = 0.5
_KL_STOP_FACTOR = 1.5  # Updates on a rollout stop once the KL divergence is this many times `ppo.kl`.


def estimate_advantages(
    rewards: Array, values: Array, next_values: Array, ended: Array, discount: float, gae_lambda: float
) -> Array:
    """Return the generalised advantage estimates. All arrays are (steps, envs).

    `next_values` holds the value of the state that each step led to: 0 after termination, but not after truncation.
    `ended` marks both kinds of ending.
    """
    advantages = rewards + discount * next_values - values
    for step in reversed(range(len(rewards) - 1)):
        advantages[step] += discount * gae_lambda * ~ended[step] * advantages[step + 1]
    return np.asarray(advantages)


@dataclass(frozen=True)
class _Rollout:
    """One horizon of experience. The rows of each tensor are all envs' first steps, then their second, and so on."""

    inputs: list[Tensor]
    factors: Tensor
    log_probs: Tensor
    advantages: Tensor
    returns: Tensor
    continues: Tensor  # (steps, envs, 1): 0 where an episode begins
    hidden: Tensor  # (2, envs, width): the actor's and the critic's, before the first step


class Ppo(AgentLearner):
    """Trains an actor-critic on rollouts from `ppo.envs` environments."""

    def __init__(
        self, make_env: Callable[[], Env], settings: Settings, on_episode: OnEpisode, snapshot: Snapshot | None = None
    ) -> None:
        envs = [make_env() for _ in range(settings.ppo.envs)]
        super().__init__(Agent(AgentConfig.of(envs[0], settings), settings.run.seed), settings, snapshot)
        assert isinstance(self.agent.network, ActorCritic)
        self.network = self.agent.network
        self._runners = [RolloutRunner(env, training_seed(self.rng), on_episode) for env in envs]
        self._inputs = [self.agent.read(runner.observation) for runner in self._runners]
        # Subprocess environments all receive their actions before any is waited for, so they step in parallel.
        self._begin_steps = [env.get_wrapper_attr("begin_step") for env in envs if env.has_wrapper_attr("begin_step")]
        self._hidden = torch.zeros(2, len(envs), settings.agent.width)
        self._generator = torch.Generator().manual_seed(training_seed(self.rng))
        critic = list(self.network.critic.parameters())
        actor = [each for each in self._optimizer.parameters if not any(each is other for other in critic)]
        self._clip_groups: list[Sequence[Tensor]] = [critic, actor]

    def learn(self, until_steps: int) -> None:
        """Collect whole rollouts and update on each, until at least `until_steps` steps have been taken in all."""
        while self.steps < until_steps:
            rollout = self._collect()
            self.steps += len(rollout.returns)
            self._update(rollout)
            if self.settings.agent.normalize:  # After the update, so old and new policies saw the same inputs.
                for backbone in (self.network.actor, self.network.critic):
                    backbone.fusion.update_statistics(rollout.inputs)

    @torch.no_grad()
    def _collect(self) -> _Rollout:
        network = self.network
        ppo = self.settings.ppo
        first_hidden = self._hidden
        shape = ppo.horizon, ppo.envs
        rewards = np.zeros(shape, np.float32)
        final_values = np.zeros(shape, np.float32)
        ended = np.zeros(shape, bool)
        steps: list[tuple[Tensor, ...]] = []
        for step in range(ppo.horizon):
            inputs = stack_inputs(self._inputs)
            outputs, actor_hidden = network.actor(inputs, self._hidden[0])
            values, critic_hidden = network.critic(inputs, self._hidden[1])
            factors = network.sample(outputs, self._generator)
            self._hidden = torch.stack([actor_hidden, critic_hidden])
            steps.append((outputs, factors, values[:, 0], *inputs))
            actions = [self.agent.config.actions.from_factors(chosen) for chosen in factors.numpy()]
            for begin_step, action in zip(self._begin_steps, actions, strict=False):
                begin_step(action)
            for env_index, (runner, action) in enumerate(zip(self._runners, actions, strict=True)):
                after, reward, terminated, truncated, _ = runner.step(action)
                if truncated and not terminated:
                    final_inputs = stack_inputs([self.agent.read(after)])
                    final_value, _ = network.critic(final_inputs, critic_hidden[env_index, None])
                    final_values[step, env_index] = final_value.item()
                if terminated or truncated:
                    ended[step, env_index] = True
                    self._hidden[:, env_index] = 0
                rewards[step, env_index] = reward
                self._inputs[env_index] = self.agent.read(runner.observation)
        outputs, factors, values, *inputs = (torch.cat(column) for column in zip(*steps, strict=True))
        last_values = network.critic(stack_inputs(self._inputs), self._hidden[1])[0].T.numpy()
        step_values = values.numpy().reshape(shape)
        next_values = np.where(ended, final_values, np.vstack([step_values[1:], last_values]))
        advantages = torch.from_numpy(
            estimate_advantages(rewards, step_values, next_values, ended, self.settings.agent.discount, ppo.gae)
        ).ravel()
        continues = torch.from_numpy(np.vstack([np.ones(ppo.envs), ~ended[:-1]]).astype(np.float32))[..., None]
        log_probs, _ = network.log_prob_and_entropy(outputs, factors)
        return _Rollout(inputs, factors, log_probs, advantages, advantages + values, continues, first_hidden)

    def _update(self, rollout: _Rollout) -> None:
        network, ppo = self.network, self.settings.ppo
        advantages = (rollout.advantages - rollout.advantages.mean()) / (rollout.advantages.std() + 1e-8)
        for rows, envs in self._minibatches():
            inputs = [each[rows] for each in rollout.inputs]
            continues = rollout.continues[:, envs]
            outputs, _ = network.actor(inputs, rollout.hidden[0, envs], continues)
            values, _ = network.critic(inputs, rollout.hidden[1, envs], continues)
            log_probs, entropies = network.log_prob_and_entropy(outputs, rollout.factors[rows])
            log_ratios = log_probs - rollout.log_probs[rows]
            ratios = log_ratios.exp()
            entropy = entropies.mean()
            self.metrics |= {"kl": float((ratios - 1 - log_ratios).detach().mean()), "entropy": entropy.item()}
            if 0 < _KL_STOP_FACTOR * ppo.kl < self.metrics["kl"]:
                return
            unclipped = ratios * advantages[rows]
            clipped = ratios.clamp(1 - ppo.clip, 1 + ppo.clip) * advantages[rows]
            surrogate = torch.minimum(unclipped, clipped).mean()
            value_loss = torch.nn.functional.mse_loss(values[:, 0], rollout.returns[rows])
            loss = value_loss / 2 - surrogate - ppo.entropy * entropy
            self._gradient_step(loss, _MAX_GRADIENT_NORM, self._clip_groups)

    def _minibatches(self) -> Iterator[tuple[Tensor, Tensor | slice]]:
        """Yield each minibatch's rows and envs. A recurrent network needs each env's steps whole and in order."""
        ppo = self.settings.ppo
        size = self.settings.agent.batch_size
        for _ in range(ppo.epochs):
            if self.agent.config.recurrent:
                for envs in self._shuffled(ppo.envs, max(size // ppo.horizon, 1)):
                    yield (torch.arange(ppo.horizon)[:, None] * ppo.envs + envs).ravel(), envs
            else:
                for rows in self._shuffled(ppo.horizon * ppo.envs, size):
                    yield rows, slice(None)

    def _shuffled(self, count: int, size: int) -> tuple[Tensor, ...]:
        return torch.split(torch.randperm(count, generator=self._generator), size)
