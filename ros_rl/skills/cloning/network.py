"""One policy network for all cloned skills, conditioned on the skill by FiLM (Perez et al., 2018)."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ros_rl.perception.coarse_heightmap import COARSE_PIXEL_M

KEYPOINTS = 4
OBJECT_KEYPOINTS = 2  # The first are supervised to be the cube and the bowl, where a demonstration locates them.
FEATURES_PER_KEYPOINT = 5
TOOL_SIGNALS = 6  # The columns of `Demonstrations.signals` that come before the joint angles.
_CHANNELS = 16
_WIDTH = 128
_CHANNELS_PER_FRAME = {"depth": 2, "color": 3, "both": 5, "positions": 0}  # Depth comes with a mask of missing pixels.


@dataclass(frozen=True)
class SkillNetworkConfig:
    """The architecture of a `SkillNetwork`, as stored in its file.

    Attributes:
        names: The skills' names.
        sees: The input, as in `cloning.sees`.
        frames: The number of stacked images.
        signals: How many columns of `Demonstrations.signals` are inputs.
        of_joints: Whether it outputs joint velocities instead of the tool's.
        offsets: The number of current and future actions that it predicts.
        size: The length of a velocity vector.
    """

    names: list[str]
    sees: str
    frames: int
    signals: int
    of_joints: bool
    offsets: int
    size: int


class _FilmBlock(nn.Module):
    """A residual layer whose output is scaled and shifted by a learned row for each skill."""

    def __init__(self, layer: nn.Module, skill_count: int, width: int) -> None:
        super().__init__()
        self.layer = layer
        self.table = nn.Parameter(torch.zeros(skill_count, 2 * width))

    def forward(self, features: Tensor, skill: Tensor) -> Tensor:
        gain, shift = self.table[skill].reshape(len(skill), -1, *[1] * (features.ndim - 2)).chunk(2, 1)
        return torch.relu(features + (1 + gain) * self.layer(features) + shift)


class SkillNetwork(nn.Module):
    """A CNN that finds keypoints by a spatial softmax (`locate`), and an MLP that maps them to actions (`forward`).

    Attributes:
        signal_mean: The mean of each input signal in the training set.
        signal_spread: Its standard deviation.
        velocity_spread: The standard deviation of each velocity component, which is the unit of the output.
    """

    signal_mean: Tensor
    signal_spread: Tensor
    velocity_spread: Tensor

    def __init__(self, config: SkillNetworkConfig) -> None:
        super().__init__()
        self.config = config
        skill_count = len(config.names)
        channels = config.frames * _CHANNELS_PER_FRAME[config.sees]
        if channels:
            self.stem = nn.Conv2d(channels, _CHANNELS, 4, 2, 1)
            layers = (nn.Conv2d(_CHANNELS, _CHANNELS, 3, 1, dilation, dilation) for dilation in (1, 2, 4))
            self.blocks = nn.ModuleList(_FilmBlock(layer, skill_count, _CHANNELS) for layer in layers)
            self.heat = nn.Conv2d(_CHANNELS, KEYPOINTS, 3, 1, 1)  # One heatmap for each keypoint.
        keypoint_count = KEYPOINTS if channels else OBJECT_KEYPOINTS
        self.first = nn.Linear(config.signals + FEATURES_PER_KEYPOINT * keypoint_count, _WIDTH)
        self.middle = nn.ModuleList(_FilmBlock(nn.Linear(_WIDTH, _WIDTH), skill_count, _WIDTH) for _ in range(3))
        self.last = nn.Linear(_WIDTH, config.offsets * (config.size + 1))
        self.register_buffer("signal_mean", torch.zeros(config.signals))
        self.register_buffer("signal_spread", torch.ones(config.signals))
        self.register_buffer("velocity_spread", torch.ones(config.size))

    def locate(self, depth: Tensor, color: Tensor, skill: Tensor) -> tuple[Tensor, Tensor]:
        """Find the keypoints in stacks of images.

        Args:
            depth: (batch, frames or 0, rows, columns) from 0 to 1.
            color: (batch, 3 x frames or 0, rows, columns) from 0 to 1.
            skill: (batch,) skill indices.

        Returns:
            The keypoints (batch, KEYPOINTS, 2) in metres from the table's centre, and their log-probabilities
            (batch, KEYPOINTS, pixels) over a heatmap of half the images' resolution.
        """
        missing = (depth > 0.98).float()
        images = torch.cat([(0.8 - depth) * 4 * (1 - missing), missing, 2 * color - 1], 1)  # The table is at 0.8.
        features = self.stem(images.contiguous(memory_format=torch.channels_last)).relu()
        for block in self.blocks:
            features = block(features, skill)
        log_probabilities = self.heat(features).flatten(2).log_softmax(2)
        return log_probabilities.exp() @ heatmap_centres_m(*depth.shape[2:]), log_probabilities

    def forward(self, keypoints_m: Tensor, signals: Tensor, skill: Tensor) -> tuple[Tensor, Tensor]:
        """Predict the current and future actions.

        Args:
            keypoints_m: (batch, keypoints, 2) from `locate`, or the cube's and the bowl's positions.
            signals: (batch, columns) rows of `Demonstrations.signals`.
            skill: (batch,) skill indices.

        Returns:
            Velocities (batch, offsets, size) in units of `velocity_spread`, and logits (batch, offsets) of closing the
            gripper.
        """
        arm_state = (signals[:, : self.config.signals] - self.signal_mean) / self.signal_spread
        features = self.first(torch.cat([arm_state, self.keypoint_features(keypoints_m, signals)], 1)).relu()
        for block in self.middle:
            features = block(features, skill)
        outputs = self.last(features).reshape(len(skill), self.config.offsets, -1)
        return outputs[..., 1:], outputs[..., 0]

    @staticmethod
    def keypoint_features(keypoints_m: Tensor, signals: Tensor) -> Tensor:
        """Return each keypoint's offset from the tool at two scales and its distance, as (batch, 5 x keypoints)."""
        offsets_m = keypoints_m - signals[:, None, :2]
        distances_m = (offsets_m.square().sum(2, keepdim=True) + 1e-8).sqrt()
        parts = [offsets_m / 0.2, 2 * offsets_m / (distances_m + 0.02), (distances_m / 0.02).clamp(max=3) - 1]
        return torch.cat(parts, 2).flatten(1)


def heatmap_centres_m(rows: int, columns: int) -> Tensor:
    """Return the (x, y) from the table's centre of each heatmap pixel, row-major, for input images of this size."""
    y_m, x_m = ((2 * torch.arange(count // 2) + 1 - count / 2) * COARSE_PIXEL_M for count in (rows, columns))
    return torch.cartesian_prod(y_m, x_m).flip(1)
