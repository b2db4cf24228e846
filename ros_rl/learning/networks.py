"""The networks of DQN and PPO."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ros_rl.learning.encoders import Fusion
from ros_rl.learning.spaces import Actions


class QNetwork(nn.Module):
    def __init__(self, fusion: Fusion, width: int, choices: int) -> None:
        super().__init__()
        self.fusion = fusion
        self.layers = nn.Sequential(
            nn.Linear(fusion.size, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, choices)
        )

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        values: Tensor = self.layers(self.fusion(inputs))
        return values


class Backbone(nn.Module):
    """The actor's or the critic's. They share nothing, so that neither's gradients drown the other's."""

    def __init__(self, fusion: Fusion, width: int, outputs: int, recurrent: bool, gain: float) -> None:
        super().__init__()
        self.fusion, self.gru = fusion, nn.GRUCell(width, width) if recurrent else None
        self.first = nn.Linear(fusion.size, width)
        self.second = nn.Linear(width, width)
        self.last = nn.Linear(width, outputs)
        for layer, scale in ((self.first, math.sqrt(2)), (self.second, math.sqrt(2)), (self.last, gain)):
            nn.init.orthogonal_(layer.weight, scale)
            nn.init.zeros_(layer.bias)

    def forward(self, inputs: Sequence[Tensor], memory: Tensor, keeps: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The outputs, and the memory afterwards.

        With `keeps` (steps, rows, 1), the inputs are that many steps of each row of the memory, step after step. Where
        it is 0 an episode begins, and the memory is wiped.
        """
        features = self.first(self.fusion(inputs)).tanh()
        if self.gru is not None:
            memories = []
            for step, each in enumerate(features.split(len(memory))):
                memory = self.gru(each, memory if keeps is None else memory * keeps[step])
                memories.append(memory)
            features = features + torch.cat(memories)
        return self.last(self.second(features).tanh()), memory


class ActorCritic(nn.Module):
    """The policy is a categorical for each factor of the action, or a Gaussian."""

    def __init__(self, fusions: Sequence[Fusion], width: int, actions: Actions, recurrent: bool) -> None:
        super().__init__()
        self._counts = actions.counts
        self.actor = Backbone(fusions[0], width, sum(actions.counts) or len(actions.low), recurrent, 0.01)
        self.critic = Backbone(fusions[1], width, 1, recurrent, 1.0)
        self.log_spread = None if actions.counts else nn.Parameter(torch.full((len(actions.low),), -0.5))

    def draw(self, outputs: Tensor, generator: torch.Generator | None) -> Tensor:
        """(rows, factors); with no generator, the likeliest."""
        if self.log_spread is not None:
            return (
                outputs + self.log_spread.exp() * torch.randn(outputs.shape, generator=generator)
                if generator
                else outputs
            )
        if generator:
            outputs = outputs - torch.empty_like(outputs).exponential_(generator=generator).log()  # Gumbel's trick
        return torch.stack([logits.argmax(1) for logits in torch.split(outputs, self._counts, 1)], 1)

    def judge(self, outputs: Tensor, factors: Tensor) -> tuple[Tensor, Tensor]:
        """For each row, the log-probability of its action, and the policy's entropy."""
        if self.log_spread is not None:
            constant = self.log_spread.sum() + len(self.log_spread) * math.log(math.tau) / 2
            misses = ((factors - outputs) / self.log_spread.exp()).square().sum(1)
            return -misses / 2 - constant, (constant + len(self.log_spread) / 2).expand(len(outputs))
        logs = torch.cat([logits.log_softmax(1) for logits in torch.split(outputs, self._counts, 1)], 1)
        offsets = torch.tensor([0, *self._counts[:-1]]).cumsum(0)
        return logs.gather(1, factors + offsets).sum(1), -(logs.exp() * logs).sum(1)
