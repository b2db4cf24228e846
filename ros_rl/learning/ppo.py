"""Proximal policy optimisation (Schulman et al., 2017), with generalised advantage estimation."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ros_rl.core.arrays import Array
from ros_rl.core.settings import Settings
from ros_rl.learning.agent import Agent, AgentConfig, Env, batched
from ros_rl.learning.learner import AgentLearner
from ros_rl.learning.networks import ActorCritic
from ros_rl.learning.rollouts import OnEpisode, RolloutRunner
from ros_rl.store.checkpoint import Snapshot

_MAX_NORM, _KL_SLACK = 0.5, 1.5


def advantages_of(rewards: Array, values: Array, futures: Array, ended: Array, discount: float, gae: float) -> Array:
    """All are (steps, envs). A future is the value of where a step led: 0 at a true ending, not at a time limit."""
    advantages = rewards + discount * futures - values
    for step in reversed(range(len(rewards) - 1)):
        advantages[step] += discount * gae * ~ended[step] * advantages[step + 1]
    return np.asarray(advantages)


@dataclass(frozen=True)
class _Rollout:
    """Each tensor's rows are all envs' first steps, then their second, and so on."""

    inputs: list[Tensor]
    factors: Tensor
    log_chances: Tensor
    advantages: Tensor
    returns: Tensor
    keeps: Tensor  # (steps, envs, 1): 0 where an episode begins
    memories: Tensor  # (2, envs, width): the actor's and the critic's, before the first step


class Ppo(AgentLearner):
    def __init__(
        self, make_env: Callable[[], Env], settings: Settings, on_episode: OnEpisode, snapshot: Snapshot | None = None
    ) -> None:
        envs = [make_env() for _ in range(settings.ppo.envs)]
        super().__init__(Agent(AgentConfig.of(envs[0], settings), settings.run.seed), settings, snapshot)
        assert isinstance(self.agent.network, ActorCritic)
        self.network = self.agent.network
        self._players = [RolloutRunner(env, self._training_seed(), on_episode) for env in envs]
        self._rows = [self.agent.read(player.observation) for player in self._players]
        # Environments in processes of their own are all told their actions before any is waited for.
        self._head_starts = [env.get_wrapper_attr("begin_step") for env in envs if env.has_wrapper_attr("begin_step")]
        self._memories = torch.zeros(2, len(envs), settings.agent.width)
        self._generator = torch.Generator().manual_seed(self._training_seed())
        critic = list(self.network.critic.parameters())
        self._groups: list[Sequence[Tensor]] = [
            critic,
            [each for each in self._optimizer.parameters if not any(each is other for other in critic)],
        ]

    def learn(self, until_steps: int) -> None:
        while self.steps < until_steps:
            rollout = self._collect()
            self.steps += len(rollout.returns)
            self._improve(rollout)
            if self.settings.agent.normalize:  # only now, so that the old chances were of the same inputs
                for tower in (self.network.actor, self.network.critic):
                    tower.fusion.note(rollout.inputs)

    @torch.no_grad()
    def _collect(self) -> _Rollout:
        network, ppo, first_memories = self.network, self.settings.ppo, self._memories
        shape = ppo.horizon, ppo.envs
        rewards, finals, ended = np.zeros(shape, np.float32), np.zeros(shape, np.float32), np.zeros(shape, bool)
        seen: list[tuple[Tensor, ...]] = []
        for step in range(ppo.horizon):
            inputs = batched(self._rows)
            outputs, actor_memory = network.actor(inputs, self._memories[0])
            values, critic_memory = network.critic(inputs, self._memories[1])
            factors, self._memories = network.draw(outputs, self._generator), torch.stack([actor_memory, critic_memory])
            seen.append((outputs, factors, values[:, 0], *inputs))
            actions = [self.agent.design.actions.from_factors(chosen) for chosen in factors.numpy()]
            for begin_step, action in zip(self._head_starts, actions, strict=False):
                begin_step(action)
            for at, (player, action) in enumerate(zip(self._players, actions, strict=True)):
                after, reward, terminated, truncated, _ = player.step(action)
                if truncated and not terminated:
                    final, _ = network.critic(batched([self.agent.read(after)]), critic_memory[at, None])
                    finals[step, at] = final.item()
                if terminated or truncated:
                    ended[step, at], self._memories[:, at] = True, 0
                rewards[step, at], self._rows[at] = reward, self.agent.read(player.observation)
        outputs, factors, values, *inputs = (torch.cat(column) for column in zip(*seen, strict=True))
        last, grid = network.critic(batched(self._rows), self._memories[1])[0].T.numpy(), values.numpy().reshape(shape)
        futures = np.where(ended, finals, np.vstack([grid[1:], last]))
        gains = torch.from_numpy(advantages_of(rewards, grid, futures, ended, self.settings.agent.discount, ppo.gae))
        keeps = torch.from_numpy(np.vstack([np.ones(ppo.envs), ~ended[:-1]]).astype(np.float32))[..., None]
        log_chances, _ = network.judge(outputs, factors)
        return _Rollout(inputs, factors, log_chances, gains.ravel(), gains.ravel() + values, keeps, first_memories)

    def _improve(self, rollout: _Rollout) -> None:
        network, ppo = self.network, self.settings.ppo
        advantages = (rollout.advantages - rollout.advantages.mean()) / (rollout.advantages.std() + 1e-8)
        for rows, envs in self._batches():
            inputs, keeps = [each[rows] for each in rollout.inputs], rollout.keeps[:, envs]
            outputs, _ = network.actor(inputs, rollout.memories[0, envs], keeps)
            values, _ = network.critic(inputs, rollout.memories[1, envs], keeps)
            log_chances, entropies = network.judge(outputs, rollout.factors[rows])
            log_ratios = log_chances - rollout.log_chances[rows]
            ratios, gains, entropy = log_ratios.exp(), advantages[rows], entropies.mean()
            self.figures |= {"kl": float((ratios - 1 - log_ratios).detach().mean()), "entropy": entropy.item()}
            if 0 < _KL_SLACK * ppo.kl < self.figures["kl"]:
                return
            gain = torch.minimum(ratios * gains, ratios.clamp(1 - ppo.clip, 1 + ppo.clip) * gains).mean()
            error = torch.nn.functional.mse_loss(values[:, 0], rollout.returns[rows])
            self._descend(error / 2 - gain - ppo.entropy * entropy, _MAX_NORM, self._groups)

    def _batches(self) -> Iterator[tuple[Tensor, Tensor | slice]]:
        """Rows, and their envs. A recurrent network needs each env's steps whole and in order."""
        ppo, size = self.settings.ppo, self.settings.agent.batch_size
        for _ in range(ppo.epochs):
            if self.agent.design.recurrent:
                for envs in self._shuffled(ppo.envs, max(size // ppo.horizon, 1)):
                    yield (torch.arange(ppo.horizon)[:, None] * ppo.envs + envs).ravel(), envs
            else:
                for rows in self._shuffled(ppo.horizon * ppo.envs, size):
                    yield rows, slice(None)

    def _shuffled(self, count: int, size: int) -> tuple[Tensor, ...]:
        return torch.split(torch.randperm(count, generator=self._generator), size)
