"""SpatialNet, and a ConvLSTM of the same size to stand beside it."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

STRIDE = 4  # pixels to a cell of the memory
_SLOPE = 0.2


@dataclass(frozen=True)
class PredictorConfig:
    channels: int  # of a frame
    frames: int  # that it is shown at once
    width: int
    memory: str
    drawn: int = 0  # channels in which an action is drawn
    choices: int = 0  # or how many actions there are, if they have no place


def _conv(inputs: int, outputs: int, side: int, bias: bool = True) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, side, padding=side // 2, bias=bias)


class _Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = _conv(width, width, 3, False), _conv(width, width, 3, False)

    def forward(self, features: Tensor) -> Tensor:
        change: Tensor = self.second(functional.leaky_relu(self.first(functional.leaky_relu(features, _SLOPE)), _SLOPE))
        return features + change


class SpatialMemory(nn.Module):
    """It has no gates: convolutions carry what it holds from place to place. A bypass forgets the past."""

    def __init__(self, width: int, choices: int, bypass: bool) -> None:
        super().__init__()
        self.size = width
        self.take = None if bypass else _conv(2 * width, width, 5)
        self.mix = None if bypass else _conv(2 * width + choices, width, 5)
        self.carry, self.give = _conv(width + choices * bypass, width, 5), _conv(2 * width, width, 3)

    def forward(self, seen: Tensor, memory: Tensor, action: list[Tensor]) -> tuple[Tensor, Tensor]:
        if self.take is None or self.mix is None:
            mixed = torch.cat([seen, *action], 1)
        else:
            taken = functional.elu(self.take(torch.cat([seen, memory], 1)))
            mixed = functional.elu(self.mix(torch.cat([memory, taken, *action], 1)))
        memory = functional.elu(self.carry(mixed))
        return functional.elu(self.give(torch.cat([memory, seen], 1))), memory


class ConvLstm(nn.Module):
    """Shi et al. (2015), with peepholes. Its kernels are SpatialNet's, and its width gives it as many weights."""

    def __init__(self, width: int, choices: int) -> None:
        super().__init__()
        hidden = round(0.75 * width)
        self.size, self.peepholes = 2 * hidden, nn.Parameter(torch.zeros(3, hidden, 1, 1))
        self.gates, self.give = _conv(width + hidden + choices, 4 * hidden, 5), _conv(hidden + width, width, 3)

    def forward(self, seen: Tensor, memory: Tensor, action: list[Tensor]) -> tuple[Tensor, Tensor]:
        hidden, cell = memory.chunk(2, 1)
        admit, forget, show, new = self.gates(torch.cat([seen, hidden, *action], 1)).chunk(4, 1)
        kept = (forget + 1 + self.peepholes[0] * cell).sigmoid() * cell
        cell = kept + (admit + self.peepholes[1] * cell).sigmoid() * new.tanh()
        hidden = (show + self.peepholes[2] * cell).sigmoid() * cell.tanh()
        return functional.elu(self.give(torch.cat([hidden, seen], 1))), torch.cat([hidden, cell], 1)


class FrameNetwork(nn.Module):
    """Frames may have any size. It gives the change from the last one, so it cannot collapse to black."""

    def __init__(self, layout: PredictorConfig) -> None:
        super().__init__()
        self.layout, width = layout, layout.width
        self.first = nn.Conv2d(layout.frames * layout.channels, width, 4, 2, 1)
        self.drawing = nn.Conv2d(layout.drawn, width, 4, 2, 1, bias=False) if layout.drawn else None
        self.encoder = nn.Sequential(
            nn.ReLU(), _Block(width), nn.Conv2d(width, width, 4, 2, 1), nn.LeakyReLU(_SLOPE), _Block(width)
        )
        self.memory = (
            ConvLstm(width, layout.choices)
            if layout.memory == "convlstm"
            else SpatialMemory(width, layout.choices, layout.memory == "bypass")
        )
        self.decoder = nn.Sequential(_Block(width), nn.ConvTranspose2d(width, width, 4, 2, 1), nn.ReLU(), _Block(width))
        self.last = _conv(width, 8 * layout.channels, 3)  # what is added and what is erased, for 2 x 2 pixels
        for name, weights in self.named_parameters():
            if weights.ndim == 4 and "peepholes" not in name:  # PyTorch's own leave a net this deep almost mute
                nn.init.kaiming_normal_(weights, 1.0 if "second" in name else _SLOPE)
                weights.data *= 0.1 if name.startswith("last") else 0.5 if "second" in name else 1.0
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, frames: Tensor, memory: Tensor | None, action: Tensor | None) -> tuple[Tensor, Tensor]:
        """From (batch, frames, channels, rows, columns), the next frame and memory. An action is drawn, or a number."""
        rows, columns = frames.shape[-2:]

        def padded(images: Tensor) -> Tensor:
            images = functional.pad(images, (0, -columns % STRIDE, 0, -rows % STRIDE))
            return images.contiguous(memory_format=torch.channels_last)

        fine, tiled = self.first(padded(frames.flatten(1, 2))), []
        if self.drawing is not None and action is not None:
            fine = fine + self.drawing(padded(action))
        seen = self.encoder(fine)
        if self.layout.choices and action is not None:
            one_hot = functional.one_hot(action, self.layout.choices).float()
            tiled = [one_hot[..., None, None].expand(-1, -1, *seen.shape[2:])]
        if memory is None:
            memory = seen.new_zeros(len(seen), self.memory.size, *seen.shape[2:])
        output, memory = self.memory(seen, memory, tiled)
        changes = functional.pixel_shuffle(self.last(self.decoder(output)), 2)[..., :rows, :columns]
        added, erased = changes.chunk(2, 1)
        return frames[:, -1] * (1 - erased) + added, memory

    def imagine(self, frames: Tensor, memory: Tensor | None, actions: list[Tensor | None]) -> tuple[Tensor, Tensor]:
        """A frame for each action, each fed back in. The memory is that after the first, which alone was real."""
        imagined, memories = [], []
        for action in actions:
            frame, memory = self(frames, memory, action)
            frames = torch.cat([frames[:, 1:], frame[:, None].clamp(min=0)], 1)
            imagined.append(frame)
            memories.append(memory)
        return torch.stack(imagined, 1), memories[0]
