"""The latent model: an encoder, a GRU transition model, and heads for the reward, termination, Q and observation."""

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
from ros_rl.learning.encoders import ImageEncoder, Standardizer
from ros_rl.learning.episode_recording import ACTION
from ros_rl.learning.sequence_buffer import SequenceBatch
from ros_rl.learning.spaces import ActionSpec, input_specs
from ros_rl.learning.weights import arrays_to_tensors, seeded, weights_to_arrays
from ros_rl.store.run import AGENT
from ros_rl.store.tensor_files import TensorFormat

FORMAT = TensorFormat("look-ahead model", "ros_rl lookahead", "ros-rl train --algorithm lookahead --env")
_MAX_ACTION_COUNT = 64  # The number of candidate plans grows with its square.
_STATE_NOISE = 0.005  # The standard deviation that is added to latent states in training.
_DECODER_SIDE_PX = 8  # Of the image decoder's first feature map.


@dataclass(frozen=True)
class LatentModelConfig(SpaceSpec):
    """The architecture of a `LatentModel`, as stored in its file.

    Attributes:
        width: The size of a latent state.
        offsets: The past steps that the encoder observes, counted back from the current one.
        bins: The number of reward bins.
        horizon: The number of steps that the transition model was trained to predict.
        discount: The discount factor.
        blind: Whether the actions are hidden from the transition model, as a baseline.
    """

    width: int
    offsets: list[int]
    bins: int
    horizon: int
    discount: float
    blind: bool

    @classmethod
    def of(cls, env: Env, settings: Settings) -> "LatentModelConfig":
        """Return the architecture for an environment. Raise `RosRlError` if it has too many actions, or no horizon."""
        agent, lookahead = settings.agent, settings.lookahead
        actions = ActionSpec.of(env.action_space)
        if (action_count := np.prod(actions.levels, dtype=float)) > _MAX_ACTION_COUNT:
            raise RosRlError(
                f"The look-ahead planner takes up to {_MAX_ACTION_COUNT} actions, but '{agent.env}' has "
                f"{action_count:,.0f}. Use PPO."
            )
        if not lookahead.horizon:
            raise RosRlError("lookahead.horizon is 0, which is only for evaluation. Set it to 1 or more to train.")
        return cls(
            agent.env,
            input_specs(env.observation_space),
            actions,
            width=agent.width,
            offsets=lookahead.history,
            bins=lookahead.bins,
            horizon=lookahead.horizon,
            discount=agent.discount,
            blind=lookahead.blind,
        )

    @property
    def past(self) -> int:
        """How many steps back the encoder's history reaches."""
        return max(self.offsets, default=0)


def _mlp(input_size: int, hidden_size: int, output_size: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(input_size, hidden_size), nn.ReLU(), nn.Linear(hidden_size, output_size))


class ImageDecoder(nn.Module):
    """Decodes a latent state into an image whose `shape` is (channels, rows, columns)."""

    def __init__(self, width: int, shape: Sequence[int]) -> None:
        super().__init__()
        self._size_px = tuple(shape[1:])
        self.seed = nn.Linear(width, 16 * _DECODER_SIDE_PX**2)  # Computes the first feature map.
        self.coarse = nn.Conv2d(16, 16, 3, padding=1)
        self.fine = nn.Conv2d(16, shape[0], 3, padding=1)

    def forward(self, states: Tensor) -> Tensor:
        """Return images (..., channels, rows, columns) for states (..., width)."""
        features = self.seed(states).relu().reshape(-1, 16, _DECODER_SIDE_PX, _DECODER_SIDE_PX)
        features = self.coarse(functional.interpolate(features, scale_factor=2)).relu()
        images: Tensor = self.fine(functional.interpolate(features, self._size_px, mode="bilinear"))
        return images.reshape(*states.shape[:-1], *images.shape[1:])


def coordinate_channels(rows: int, columns: int) -> Tensor:
    """Return (2, rows, columns): each pixel's row and column from -1 to 1, as in CoordConv."""
    return torch.stack(torch.meshgrid(torch.linspace(-1, 1, rows), torch.linspace(-1, 1, columns), indexing="ij"))


class LatentModel(nn.Module):
    """A world model whose states are vectors of size `config.width`.

    States are layer-normalised, so that matching the transition model to the encoder cannot collapse both to zero.

    Attributes:
        vector_inputs: The parts of the observation that are not images.
        image_inputs: Those that are.
        pixels: An encoder for each image.
        encoder: Maps the current and the past observations, and the past actions, to a state.
        outcome: The head for the logits of termination and of the reward bins.
        centres: The reward at the centre of each bin.
        q: The duelling Q head.
        decoder: The head that reconstructs the vector inputs.
        painters: An `ImageDecoder` for each image.
        opening: Maps the first state to the GRU's initial hidden state.
        gru: The transition model, whose only inputs are actions.
        change: Maps the GRU's output to a difference from the first state.
    """

    centres: Tensor

    def __init__(self, config: LatentModelConfig) -> None:
        super().__init__()
        self.config = config
        width, action_count = config.width, config.actions.choices
        self.vector_inputs = [each for each in config.inputs if each.kind != "image"]
        self.image_inputs = [each for each in config.inputs if each.kind == "image"]
        vector_size = sum(each.size for each in self.vector_inputs)
        self.standardizer = Standardizer(vector_size)
        self.pixels = nn.ModuleList(
            ImageEncoder((each.image_shape[0] + 2, *each.image_shape[1:])) for each in self.image_inputs
        )
        step_size = 2 * vector_size + ImageEncoder.size * len(
            self.image_inputs
        )  # Each value comes with a validity flag.
        self.encoder = _mlp(step_size + len(config.offsets) * (step_size + action_count), 2 * width, width)
        self.outcome = _mlp(width, width, config.bins + 1)
        self.q = _mlp(width, width, 1 + action_count)
        self.decoder = _mlp(width, width, max(vector_size, 1))
        self.painters = nn.ModuleList(ImageDecoder(width, each.image_shape) for each in self.image_inputs)
        self.opening = nn.Linear(width, width)
        self.gru = nn.GRU(action_count, width, batch_first=True)
        self.change = nn.Linear(width, width)
        # At the default scale, a one-hot input would hardly move the gates.
        nn.init.normal_(self.gru.get_parameter("weight_ih_l0"), std=0.5)
        self.register_buffer("centres", torch.zeros(config.bins))

    def read_vectors(self, batch: SequenceBatch) -> tuple[Tensor, Tensor]:
        """Return the vector inputs joined as (batch, time, size), and the mask of those values that were observed."""
        empty = torch.zeros(*batch.inside.shape, 0), torch.zeros(*batch.inside.shape, 0, dtype=torch.bool)
        values, valid = zip(empty, *(batch.read(each.name) for each in self.vector_inputs), strict=True)
        return torch.cat(values, 2), torch.cat(valid, 2)

    def one_hot_actions(self, batch: SequenceBatch) -> Tensor:
        """Return the actions as one-hot (batch, time, actions), with zeros where none was taken."""
        actions = self.config.actions
        values, valid = batch.read(ACTION)
        indices = torch.from_numpy(actions.nearest_choices(values.numpy()))
        return functional.one_hot(indices, actions.choices).float() * valid[..., :1]

    def encode(self, batch: SequenceBatch, actions: Tensor, train_image_encoder: bool = True) -> Tensor:
        """Return the states (batch, times from `batch.now` on, width), given the batch's `one_hot_actions`."""
        values, valid = self.read_vectors(batch)
        parts = [self.standardizer(values) * valid, valid.float()]
        for image, encoder in zip(self.image_inputs, self.pixels, strict=True):
            images = batch.read(image.name)[0].flatten(0, 1)
            images = torch.cat([images, coordinate_channels(*images.shape[2:]).expand(len(images), -1, -1, -1)], 1)
            with torch.set_grad_enabled(train_image_encoder and torch.is_grad_enabled()):
                parts.append(encoder(images).unflatten(0, batch.inside.shape))
        features = torch.cat(parts, 2)
        now, end = batch.now, batch.inside.shape[1]
        past = [each[:, now - offset : end - offset] for offset in self.config.offsets for each in (features, actions)]
        return self._normalise(self.encoder(torch.cat([features[:, now:], *past], 2)))

    def imagine(self, first: Tensor, actions: Tensor) -> Tensor:
        """Roll out states (batch, width) under one-hot actions, and return the states (batch, steps, width) reached."""
        hidden, _ = self.gru(actions * self._action_gain, self.opening(first).tanh()[None])
        return self._normalise(first[:, None] + self.change(hidden))

    def imagine_tree(self, first: Tensor, levels: Sequence[tuple[Tensor, Tensor]]) -> Iterator[Tensor]:
        """Roll out one state along a tree of actions, and yield the states (nodes, width) of each level.

        This is `imagine` with the GRU written out, so that siblings share their parent's product with the recurrent
        weights. It works in place, and so gives no gradient.

        Args:
            first: (1, width).
            levels: For each depth, two (nodes,) tensors: each node's parent in the level above, and its action's index.
        """
        width = self.config.width
        ((input_weights, hidden_weights, input_bias, hidden_bias),) = self.gru.all_weights
        gates_by_action = input_weights.T * self._action_gain + input_bias
        hidden = self.opening(first).tanh()
        for parents, action_indices in levels:
            hidden_gates = functional.linear(hidden, hidden_weights, hidden_bias).index_select(0, parents)
            input_gates = gates_by_action.index_select(0, action_indices)
            reset, update = hidden_gates[:, : 2 * width].add_(input_gates[:, : 2 * width]).sigmoid_().chunk(2, 1)
            candidate = torch.addcmul(input_gates[:, 2 * width :], reset, hidden_gates[:, 2 * width :]).tanh_()
            hidden = candidate.lerp_(hidden.index_select(0, parents), update)
            yield self._normalise(self.change(hidden).add_(first))

    def q_values(self, states: Tensor) -> Tensor:
        """Return the Q-values (..., actions) of states (..., width)."""
        value, advantages = self.q(states).split([1, self.config.actions.choices], -1)
        return torch.as_tensor(value + advantages - advantages.mean(-1, keepdim=True))

    def predict_outcome(self, states: Tensor) -> tuple[Tensor, Tensor]:
        """Return the expected reward of the step that led to each state, and its probability of ending the episode."""
        logits = self.outcome(states)
        return logits[..., 1:].softmax(-1) @ self.centres, logits[..., 0].sigmoid()

    def decode(self, states: Tensor) -> dict[str, Tensor]:
        """Return the observation that is reconstructed from each state, by the names of its parts."""
        sizes = [each.size for each in self.vector_inputs]
        vectors = torch.split(self.standardizer.denormalize(self.decoder(states)), sizes, -1) if sizes else ()
        parts = *vectors, *(decoder(states) for decoder in self.painters)
        return {each.name: part for each, part in zip([*self.vector_inputs, *self.image_inputs], parts, strict=True)}

    def to_bytes(self, command: str) -> bytes:
        """Return the contents of the model's file, which notes the command that trained it."""
        return FORMAT.to_bytes(weights_to_arrays(self), {"command": command, **asdict(self.config)})

    @classmethod
    def untrained(cls, config: LatentModelConfig, seed: int) -> "LatentModel":
        """Return a model in evaluation mode, with random weights that depend only on the seed."""
        with seeded(seed):
            return cls(config).eval()

    @classmethod
    def load(cls, path: Path) -> "LatentModel":
        """Load a model from its file or its run's folder. Raise `RosRlError` if it is damaged or of another kind."""
        path = path / AGENT if path.is_dir() else path
        tensors, metadata = FORMAT.read(path)
        try:
            config = LatentModelConfig.from_metadata(metadata)
            # Constructing the settings checks the values' ranges.
            AgentSettings(width=config.width, discount=config.discount)
            LookaheadSettings(bins=config.bins, horizon=config.horizon, offsets=str(config.offsets))
            model = cls.untrained(config, 0)
            model.load_state_dict(arrays_to_tensors(tensors))
        except (KeyError, TypeError, ValueError, RuntimeError):
            raise FORMAT.damaged_error(path) from None
        return model

    @property
    def _action_gain(self) -> float:
        return 0.0 if self.config.blind else 1.0

    def _normalise(self, states: Tensor) -> Tensor:
        states = functional.layer_norm(states, states.shape[-1:])
        return states + _STATE_NOISE * torch.randn_like(states) if self.training else states
