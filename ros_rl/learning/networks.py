"""The networks of DQN and PPO."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ros_rl.learning.encoders import ObservationEncoder
from ros_rl.learning.spaces import ActionSpec


class QNetwork(nn.Module):
    """An observation encoder and an MLP that gives one Q-value for each discrete action."""

    def __init__(self, fusion: ObservationEncoder, width: int, choices: int) -> None:
        super().__init__()
        self.fusion = fusion
        self.layers = nn.Sequential(
            nn.Linear(fusion.size, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, choices)
        )

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        """Return Q-values of shape (batch, choices)."""
        values: Tensor = self.layers(self.fusion(inputs))
        return values


class Backbone(nn.Module):
    """The network of the actor or of the critic: an observation encoder, an MLP and an optional GRU.

    The two share no weights, so that the gradients of one cannot swamp those of the other.
    """

    def __init__(self, fusion: ObservationEncoder, width: int, outputs: int, recurrent: bool, gain: float) -> None:
        super().__init__()
        self.fusion = fusion
        self.gru = nn.GRUCell(width, width) if recurrent else None
        self.first = nn.Linear(fusion.size, width)
        self.second = nn.Linear(width, width)
        self.last = nn.Linear(width, outputs)
        for layer, scale in ((self.first, math.sqrt(2)), (self.second, math.sqrt(2)), (self.last, gain)):
            nn.init.orthogonal_(layer.weight, scale)
            nn.init.zeros_(layer.bias)

    def forward(
        self, inputs: Sequence[Tensor], hidden: Tensor, continues: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Return the outputs (batch, outputs) and the next hidden state (envs, width).

        Args:
            inputs: One tensor for each input. Its rows are all envs' first steps, then their second, and so on.
            hidden: The recurrent state, (envs, width).
            continues: (steps, envs, 1). Where it is 0 an episode begins, and the hidden state is reset.
        """
        features = self.first(self.fusion(inputs)).tanh()
        if self.gru is not None:
            hidden_states = []
            for step, step_features in enumerate(features.split(len(hidden))):
                hidden = self.gru(step_features, hidden if continues is None else hidden * continues[step])
                hidden_states.append(hidden)
            features = features + torch.cat(hidden_states)
        return self.last(self.second(features).tanh()), hidden


class ActorCritic(nn.Module):
    """PPO's actor and critic. The policy is one categorical for each factor of the action, or a diagonal Gaussian."""

    def __init__(
        self, encoders: Sequence[ObservationEncoder], width: int, actions: ActionSpec, recurrent: bool
    ) -> None:
        super().__init__()
        self._counts = actions.counts
        self.actor = Backbone(encoders[0], width, sum(actions.counts) or len(actions.low), recurrent, 0.01)
        self.critic = Backbone(encoders[1], width, 1, recurrent, 1.0)
        # The Gaussian's log standard deviation. Stored agents have this tensor name.
        self.log_spread = None if actions.counts else nn.Parameter(torch.full((len(actions.low),), -0.5))

    def sample(self, outputs: Tensor, generator: torch.Generator | None) -> Tensor:
        """Sample actions (batch, factors) from the actor's outputs. Without a generator, return the most likely."""
        if self.log_spread is not None:
            if generator is None:
                return outputs
            return outputs + self.log_spread.exp() * torch.randn(outputs.shape, generator=generator)
        if generator:
            outputs = outputs - torch.empty_like(outputs).exponential_(generator=generator).log()  # Gumbel-max.
        return torch.stack([logits.argmax(1) for logits in torch.split(outputs, self._counts, 1)], 1)

    def log_prob_and_entropy(self, outputs: Tensor, factors: Tensor) -> tuple[Tensor, Tensor]:
        """Return, for each row, the log-probability of its action and the entropy of the policy."""
        if self.log_spread is not None:
            constant = self.log_spread.sum() + len(self.log_spread) * math.log(math.tau) / 2
            squared_z_scores = ((factors - outputs) / self.log_spread.exp()).square().sum(1)
            return -squared_z_scores / 2 - constant, (constant + len(self.log_spread) / 2).expand(len(outputs))
        log_probs = torch.cat([logits.log_softmax(1) for logits in torch.split(outputs, self._counts, 1)], 1)
        offsets = torch.tensor([0, *self._counts[:-1]]).cumsum(0)
        return log_probs.gather(1, factors + offsets).sum(1), -(log_probs.exp() * log_probs).sum(1)
