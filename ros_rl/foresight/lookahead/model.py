"""The latent model: an encoder, heads that read a state, and a successor that rolls one forward."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ros_rl.core.agent_settings import AgentSettings
from ros_rl.core.errors import RosRlError
from ros_rl.core.settings import Settings
from ros_rl.foresight.settings import LookaheadSettings
from ros_rl.learning.agent import Env, SpaceSpec
from ros_rl.learning.encoders import Pixels, Standardizer
from ros_rl.learning.episode_recording import ACTION
from ros_rl.learning.sequence_buffer import SequenceBatch
from ros_rl.learning.spaces import Actions, inputs_of
from ros_rl.learning.weights import arrays_of, seeded, tensors_of
from ros_rl.store.run import AGENT
from ros_rl.store.tensor_files import TensorFormat

FORMAT = TensorFormat("look-ahead model", "ros_rl lookahead", "ros-rl train --algorithm lookahead --env")
_MAX_CHOICES, _NOISE, _SEED_CELLS = 64, 0.005, 8


@dataclass(frozen=True)
class LatentModelConfig(SpaceSpec):
    width: int
    offsets: list[int]
    bins: int
    horizon: int
    discount: float
    blind: bool

    @classmethod
    def of(cls, env: Env, settings: Settings) -> "LatentModelConfig":
        agent, own, actions = settings.agent, settings.lookahead, Actions.of(env.action_space)
        if (choices := np.prod(actions.levels, dtype=float)) > _MAX_CHOICES or not own.horizon:
            raise RosRlError(
                f"The planner learns with up to {_MAX_CHOICES} actions and a lookahead.horizon of 1 or more, but "
                f"these are {choices:,.0f} and {own.horizon}. Change them, or use PPO."
            )
        sizes = agent.width, own.history, own.bins, own.horizon
        return cls(agent.env, inputs_of(env.observation_space), actions, *sizes, agent.discount, own.blind)

    @property
    def past(self) -> int:
        return max(self.offsets, default=0)


def perceptron(inputs: int, width: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, outputs))


class Decoder(nn.Module):
    """From a state to an image."""

    def __init__(self, width: int, shape: Sequence[int]) -> None:
        super().__init__()
        self._sides, self.seed = tuple(shape[1:]), nn.Linear(width, 16 * _SEED_CELLS**2)
        self.coarse, self.fine = nn.Conv2d(16, 16, 3, padding=1), nn.Conv2d(16, shape[0], 3, padding=1)

    def forward(self, states: Tensor) -> Tensor:
        cells = self.seed(states).relu().reshape(-1, 16, _SEED_CELLS, _SEED_CELLS)
        cells = self.coarse(functional.interpolate(cells, scale_factor=2)).relu()
        images: Tensor = self.fine(functional.interpolate(cells, self._sides, mode="bilinear"))
        return images.reshape(*states.shape[:-1], *images.shape[1:])


def ramps(rows: int, columns: int) -> Tensor:
    """Where each pixel is: down the image, and across it."""
    return torch.stack(torch.meshgrid(torch.linspace(-1, 1, rows), torch.linspace(-1, 1, columns), indexing="ij"))


class LatentModel(nn.Module):
    """A state is normalised, so that matching the successor to the encoder cannot shrink both to nothing."""

    centres: Tensor  # of the reward's bins

    def __init__(self, blueprint: LatentModelConfig) -> None:
        super().__init__()
        self.blueprint, width, choices = blueprint, blueprint.width, blueprint.actions.choices
        self.vectors = [each for each in blueprint.inputs if each.kind != "image"]
        self.images = [each for each in blueprint.inputs if each.kind == "image"]
        numbers = sum(each.size for each in self.vectors)
        self.standardizer = Standardizer(numbers)
        self.pixels = nn.ModuleList(Pixels((each.image_shape[0] + 2, *each.image_shape[1:])) for each in self.images)
        each_time = 2 * numbers + Pixels.size * len(self.images)
        self.encoder = perceptron(each_time + len(blueprint.offsets) * (each_time + choices), 2 * width, width)
        self.outcome, self.q = perceptron(width, width, blueprint.bins + 1), perceptron(width, width, 1 + choices)
        self.decoder = perceptron(width, width, max(numbers, 1))
        self.painters = nn.ModuleList(Decoder(width, each.image_shape) for each in self.images)
        self.opening, self.gru = nn.Linear(width, width), nn.GRU(choices, width, batch_first=True)
        self.change = nn.Linear(width, width)
        nn.init.normal_(self.gru.get_parameter("weight_ih_l0"), std=0.5)  # or a one-hot would hardly move the gates
        self.register_buffer("centres", torch.zeros(blueprint.bins))

    def numbers(self, chain: SequenceBatch) -> tuple[Tensor, Tensor]:
        """All but the images, and where they are true readings."""
        nothing = torch.zeros(*chain.inside.shape, 0), torch.zeros(*chain.inside.shape, 0, dtype=torch.bool)
        values, valid = zip(nothing, *(chain.read(each.name) for each in self.vectors), strict=True)
        return torch.cat(values, 2), torch.cat(valid, 2)

    def taken(self, chain: SequenceBatch) -> Tensor:
        """Each time's action, one-hot; zeros where none was taken."""
        actions, (values, valid) = self.blueprint.actions, chain.read(ACTION)
        choices = torch.from_numpy(actions.nearest_choices(values.numpy()))
        return functional.one_hot(choices, actions.choices).float() * valid[..., :1]

    def encode(self, chain: SequenceBatch, taken: Tensor, thawed: bool = True) -> Tensor:
        """The states from now on."""
        values, valid = self.numbers(chain)
        parts = [self.standardizer(values) * valid, valid.float()]
        for each, encoder in zip(self.images, self.pixels, strict=True):
            images = chain.read(each.name)[0].flatten(0, 1)
            images = torch.cat([images, ramps(*images.shape[2:]).expand(len(images), -1, -1, -1)], 1)
            with torch.set_grad_enabled(thawed and torch.is_grad_enabled()):
                parts.append(encoder(images).unflatten(0, chain.inside.shape))
        seen, now, end = torch.cat(parts, 2), chain.now, chain.inside.shape[1]
        earlier = [each[:, now - offset : end - offset] for offset in self.blueprint.offsets for each in (seen, taken)]
        return self._normalised(self.encoder(torch.cat([seen[:, now:], *earlier], 2)))

    def imagine(self, first: Tensor, actions: Tensor) -> Tensor:
        """The state after each one-hot action, as a change from the first state."""
        memories, _ = self.gru(actions * (not self.blueprint.blind), self.opening(first).tanh()[None])
        return self._normalised(first[:, None] + self.change(memories))

    def imagine_tree(self, first: Tensor, levels: Sequence[tuple[Tensor, Tensor]]) -> Iterator[Tensor]:
        """The same from one state, with no gradient. A level gives each node's parent, and its action's number.

        It is the GRU written out, so that siblings share their parent's product with its weights.
        """
        ((of_action, of_memory, action_bias, memory_bias),), width = self.gru.all_weights, self.blueprint.width
        acting, memories = of_action.T * (not self.blueprint.blind) + action_bias, self.opening(first).tanh()
        for parents, choices in levels:
            recalled = functional.linear(memories, of_memory, memory_bias).index_select(0, parents)
            acted = acting.index_select(0, choices)
            reset, keep = recalled[:, : 2 * width].add_(acted[:, : 2 * width]).sigmoid_().chunk(2, 1)
            fresh = torch.addcmul(acted[:, 2 * width :], reset, recalled[:, 2 * width :]).tanh_()
            memories = fresh.lerp_(memories.index_select(0, parents), keep)
            yield self._normalised(self.change(memories).add_(first))

    def values(self, states: Tensor) -> Tensor:
        value, advantages = self.q(states).split([1, self.blueprint.actions.choices], -1)
        return torch.as_tensor(value + advantages - advantages.mean(-1, keepdim=True))

    def expected(self, states: Tensor) -> tuple[Tensor, Tensor]:
        """What arriving in each paid, and the chance that it ended the episode."""
        logits = self.outcome(states)
        return logits[..., 1:].softmax(-1) @ self.centres, logits[..., 0].sigmoid()

    def seen_in(self, states: Tensor) -> dict[str, Tensor]:
        sizes = [each.size for each in self.vectors]
        numbers = torch.split(self.standardizer.undo(self.decoder(states)), sizes, -1) if sizes else ()
        parts = *numbers, *(painter(states) for painter in self.painters)
        return {each.name: part for each, part in zip([*self.vectors, *self.images], parts, strict=True)}

    def to_bytes(self, command: str) -> bytes:
        return FORMAT.to_bytes(arrays_of(self), {"command": command, **asdict(self.blueprint)})

    @classmethod
    def untrained(cls, blueprint: LatentModelConfig, seed: int) -> "LatentModel":
        with seeded(seed):
            return cls(blueprint).eval()

    @classmethod
    def load(cls, path: Path) -> "LatentModel":
        """From its file or its run's folder."""
        tensors, facts = FORMAT.read(path := path / AGENT if path.is_dir() else path)
        try:
            blueprint = LatentModelConfig.from_facts(facts)
            AgentSettings(width=blueprint.width, discount=blueprint.discount)  # which check them
            LookaheadSettings(bins=blueprint.bins, horizon=blueprint.horizon, offsets=str(blueprint.offsets))
            model = cls.untrained(blueprint, 0)
            model.load_state_dict(tensors_of(tensors))
        except (KeyError, TypeError, ValueError, RuntimeError):
            raise FORMAT.damaged(path) from None
        return model

    def _normalised(self, states: Tensor) -> Tensor:
        states = functional.layer_norm(states, states.shape[-1:])
        return states + _NOISE * torch.randn_like(states) if self.training else states
