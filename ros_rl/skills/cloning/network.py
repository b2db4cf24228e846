"""One network for all skills. The skill scales and shifts its features (FiLM: Perez et al., 2018)."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ros_rl.perception.coarse_heightmap import CELL_M

KEYPOINTS, LOCATED = 4, 2  # the first are taught to be the cube and the bowl, where a demonstration knows them
_CHANNELS, _WIDTH, _OWN_SIGNALS = 16, 128, 6


@dataclass(frozen=True)
class SkillNetworkConfig:
    names: list[str]
    sees: str
    frames: int
    signals: int  # how many of a demonstration's it is shown
    of_joints: bool
    offsets: int
    size: int  # of a velocity

    @classmethod
    def signals_of(cls, available: int, joints: bool) -> int:
        return available if joints else _OWN_SIGNALS


class _Film(nn.Module):
    def __init__(self, layer: nn.Module, skills: int, width: int) -> None:
        super().__init__()
        self.layer, self.table = layer, nn.Parameter(torch.zeros(skills, 2 * width))

    def forward(self, features: Tensor, skill: Tensor) -> Tensor:
        gain, shift = self.table[skill].reshape(len(skill), -1, *[1] * (features.ndim - 2)).chunk(2, 1)
        return torch.relu(features + (1 + gain) * self.layer(features) + shift)


class SkillNetwork(nn.Module):
    """Images become keypoints, by a spatial softmax, and those are taken relative to the tool."""

    signal_mean: Tensor
    signal_spread: Tensor
    velocity_spread: Tensor

    def __init__(self, design: SkillNetworkConfig) -> None:
        super().__init__()
        self.design, skills = design, len(design.names)
        channels = design.frames * {"depth": 2, "color": 3, "both": 5, "positions": 0}[design.sees]
        if channels:
            self.stem = nn.Conv2d(channels, _CHANNELS, 4, 2, 1)
            layers = (nn.Conv2d(_CHANNELS, _CHANNELS, 3, 1, step, step) for step in (1, 2, 4))
            self.blocks = nn.ModuleList(_Film(layer, skills, _CHANNELS) for layer in layers)
            self.heat = nn.Conv2d(_CHANNELS, KEYPOINTS, 3, 1, 1)
        self.first = nn.Linear(design.signals + 5 * (KEYPOINTS if channels else LOCATED), _WIDTH)
        self.middle = nn.ModuleList(_Film(nn.Linear(_WIDTH, _WIDTH), skills, _WIDTH) for _ in range(3))
        self.last = nn.Linear(_WIDTH, design.offsets * (design.size + 1))
        self.register_buffer("signal_mean", torch.zeros(design.signals))
        self.register_buffer("signal_spread", torch.ones(design.signals))
        self.register_buffer("velocity_spread", torch.ones(design.size))

    def locate(self, depth: Tensor, color: Tensor, skill: Tensor) -> tuple[Tensor, Tensor]:
        """Each keypoint's x and y from the middle of the table; and its log-probabilities, in cells twice as wide."""
        unseen = (depth > 0.98).float()
        images = torch.cat([(0.8 - depth) * 4 * (1 - unseen), unseen, 2 * color - 1], 1)
        features = self.stem(images.contiguous(memory_format=torch.channels_last)).relu()
        for block in self.blocks:
            features = block(features, skill)
        heat = self.heat(features)
        logs = heat.flatten(2).log_softmax(2)
        return logs.exp() @ pixel_centres_m(*depth.shape[2:]), logs

    def forward(self, keypoints_m: Tensor, signals: Tensor, skill: Tensor) -> tuple[Tensor, Tensor]:
        """For each offset: the velocity, in units of its spread, and the logit of closed fingers."""
        own = (signals[:, : self.design.signals] - self.signal_mean) / self.signal_spread
        features = self.first(torch.cat([own, self.relative(keypoints_m, signals)], 1)).relu()
        for block in self.middle:
            features = block(features, skill)
        outputs = self.last(features).reshape(len(skill), self.design.offsets, -1)
        return outputs[..., 1:], outputs[..., 0]

    @staticmethod
    def relative(keypoints_m: Tensor, signals: Tensor) -> Tensor:
        ways_m = keypoints_m - signals[:, None, :2]
        apart_m = (ways_m.square().sum(2, keepdim=True) + 1e-8).sqrt()
        return torch.cat([ways_m / 0.2, 2 * ways_m / (apart_m + 0.02), (apart_m / 0.02).clamp(max=3) - 1], 2).flatten(1)


def pixel_centres_m(rows: int, columns: int) -> Tensor:
    y_m, x_m = ((2 * torch.arange(count // 2) + 1 - count / 2) * CELL_M for count in (rows, columns))
    return torch.cartesian_prod(y_m, x_m).flip(1)
