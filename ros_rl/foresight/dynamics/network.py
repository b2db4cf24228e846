"""The frame predictor's network: SpatialNet, and a ConvLSTM of the same size as a baseline."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

_STRIDE = 4  # Frame pixels along one side of a memory pixel.
_LEAKY_SLOPE = 0.2


@dataclass(frozen=True)
class PredictorConfig:
    """The architecture of a `FrameNetwork`, as stored in its file.

    Attributes:
        channels: The number of channels in one frame.
        frames: The number of consecutive frames in the input.
        width: The number of feature channels.
        memory: The recurrent core, as in `dynamics.memory`.
        drawn: The number of channels of an action image, or 0 if actions are not drawn.
        choices: The number of discrete actions, for those that have no position in the frame; or 0.
    """

    channels: int
    frames: int
    width: int
    memory: str
    drawn: int = 0
    choices: int = 0


def _conv(in_channels: int, out_channels: int, kernel_size: int, bias: bool = True) -> nn.Conv2d:
    return nn.Conv2d(in_channels, out_channels, kernel_size, padding=kernel_size // 2, bias=bias)


class _ResidualBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = _conv(width, width, 3, bias=False)
        self.second = _conv(width, width, 3, bias=False)

    def forward(self, features: Tensor) -> Tensor:
        hidden = self.first(functional.leaky_relu(features, _LEAKY_SLOPE))
        residual: Tensor = self.second(functional.leaky_relu(hidden, _LEAKY_SLOPE))
        return features + residual


class SpatialMemory(nn.Module):
    """SpatialNet's recurrent core. It has no gates: convolutions propagate its state across the image.

    With `bypass`, it ignores its previous state, as an ablation.
    """

    def __init__(self, width: int, action_count: int, bypass: bool) -> None:
        super().__init__()
        self.state_channels = width
        self.take = None if bypass else _conv(2 * width, width, 5)  # Merges the input with the state.
        self.mix = None if bypass else _conv(2 * width + action_count, width, 5)  # Adds the action.
        self.carry = _conv(width + action_count if bypass else width, width, 5)  # Computes the next state.
        self.give = _conv(2 * width, width, 3)  # Computes the output.

    def forward(self, features: Tensor, state: Tensor, action_planes: list[Tensor]) -> tuple[Tensor, Tensor]:
        """Return the output features and the next state. `action_planes` holds a tiled one-hot action, or nothing."""
        if self.take is None or self.mix is None:
            mixed = torch.cat([features, *action_planes], 1)
        else:
            merged = functional.elu(self.take(torch.cat([features, state], 1)))
            mixed = functional.elu(self.mix(torch.cat([state, merged, *action_planes], 1)))
        state = functional.elu(self.carry(mixed))
        return functional.elu(self.give(torch.cat([state, features], 1))), state


class ConvLstm(nn.Module):
    """A ConvLSTM with peepholes (Shi et al., 2015), with the kernel sizes and parameter count of `SpatialMemory`."""

    def __init__(self, width: int, action_count: int) -> None:
        super().__init__()
        hidden = round(0.75 * width)
        self.state_channels = 2 * hidden  # The hidden state, and then the cell state.
        self.peepholes = nn.Parameter(torch.zeros(3, hidden, 1, 1))
        self.gates = _conv(width + hidden + action_count, 4 * hidden, 5)
        self.give = _conv(hidden + width, width, 3)  # Computes the output.

    def forward(self, features: Tensor, state: Tensor, action_planes: list[Tensor]) -> tuple[Tensor, Tensor]:
        """Return the output features and the next state. `action_planes` holds a tiled one-hot action, or nothing."""
        hidden, cell_state = state.chunk(2, 1)
        gates = self.gates(torch.cat([features, hidden, *action_planes], 1))
        input_gate, forget_gate, output_gate, candidate = gates.chunk(4, 1)
        kept = (forget_gate + 1 + self.peepholes[0] * cell_state).sigmoid() * cell_state
        cell_state = kept + (input_gate + self.peepholes[1] * cell_state).sigmoid() * candidate.tanh()
        hidden = (output_gate + self.peepholes[2] * cell_state).sigmoid() * cell_state.tanh()
        return functional.elu(self.give(torch.cat([hidden, features], 1))), torch.cat([hidden, cell_state], 1)


class FrameNetwork(nn.Module):
    """A convolutional encoder, recurrent core and decoder, for frames of any size.

    It predicts the change from the last frame, so that it cannot collapse to a black image.
    """

    def __init__(self, config: PredictorConfig) -> None:
        super().__init__()
        self.config = config
        width = config.width
        self.first = nn.Conv2d(config.frames * config.channels, width, 4, 2, 1)
        self.drawing = nn.Conv2d(config.drawn, width, 4, 2, 1, bias=False) if config.drawn else None  # Of the action.
        self.encoder = nn.Sequential(
            nn.ReLU(),
            _ResidualBlock(width),
            nn.Conv2d(width, width, 4, 2, 1),
            nn.LeakyReLU(_LEAKY_SLOPE),
            _ResidualBlock(width),
        )
        self.memory = (
            ConvLstm(width, config.choices)
            if config.memory == "convlstm"
            else SpatialMemory(width, config.choices, config.memory == "bypass")
        )
        self.decoder = nn.Sequential(
            _ResidualBlock(width), nn.ConvTranspose2d(width, width, 4, 2, 1), nn.ReLU(), _ResidualBlock(width)
        )
        self.last = _conv(width, 8 * config.channels, 3)  # What is added and what is erased, for 2 x 2 pixels.
        # With PyTorch's default initialisation, the signal almost vanishes in a network this deep.
        for name, weights in self.named_parameters():
            if weights.ndim == 4 and "peepholes" not in name:
                nn.init.kaiming_normal_(weights, 1.0 if "second" in name else _LEAKY_SLOPE)
                weights.data *= 0.1 if name.startswith("last") else 0.5 if "second" in name else 1.0
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, frames: Tensor, state: Tensor | None, action: Tensor | None) -> tuple[Tensor, Tensor]:
        """Predict one step.

        Args:
            frames: (batch, frames, channels, rows, columns), oldest first.
            state: The recurrent state from the last step, or None at the start of an episode.
            action: An image (batch, drawn, rows, columns), indices (batch,), or None, as the configuration says.

        Returns:
            The next frame (batch, channels, rows, columns), and the next recurrent state.
        """
        rows, columns = frames.shape[-2:]

        def padded(images: Tensor) -> Tensor:
            images = functional.pad(images, (0, -columns % _STRIDE, 0, -rows % _STRIDE))
            return images.contiguous(memory_format=torch.channels_last)

        stem = self.first(padded(frames.flatten(1, 2)))
        if self.drawing is not None and action is not None:
            stem = stem + self.drawing(padded(action))
        features = self.encoder(stem)
        action_planes = []
        if self.config.choices and action is not None:
            one_hot = functional.one_hot(action, self.config.choices).float()
            action_planes = [one_hot[..., None, None].expand(-1, -1, *features.shape[2:])]
        if state is None:
            state = features.new_zeros(len(features), self.memory.state_channels, *features.shape[2:])
        output, state = self.memory(features, state, action_planes)
        changes = functional.pixel_shuffle(self.last(self.decoder(output)), 2)[..., :rows, :columns]
        added, erased = changes.chunk(2, 1)
        return frames[:, -1] * (1 - erased) + added, state

    def roll_out(self, frames: Tensor, state: Tensor | None, actions: list[Tensor | None]) -> tuple[Tensor, Tensor]:
        """Predict one frame for each action, feeding each prediction back in.

        Returns:
            The frames (batch, actions, channels, rows, columns), and the recurrent state after the first step, which
            is the last one that has seen only real frames.
        """
        predictions, states = [], []
        for action in actions:
            frame, state = self(frames, state, action)
            frames = torch.cat([frames[:, 1:], frame[:, None].clamp(min=0)], 1)
            predictions.append(frame)
            states.append(state)
        return torch.stack(predictions, 1), states[0]
