"""DenseNet-121 (Huang et al., 2017) and EfficientNet-B0 (Tan and Le, 2019), without their classifiers.

Their tensors have torchvision's names, so its ImageNet weights load. torchvision itself is not used, because it
imports only beside the very build of PyTorch that it was made for.
"""

from collections import OrderedDict

import torch
from torch import Tensor, nn

# The output channels of each trunk.
DENSENET_WIDTH = 1024
EFFICIENTNET_WIDTH = 1280
_GROWTH_RATE = 32  # The channels that each DenseNet layer adds.
_DENSE_LAYERS = (6, 12, 24, 16)  # In each dense block.
# For each EfficientNet stage: expansion, kernel size, stride, output channels and number of blocks.
_STAGES = (
    (1, 3, 1, 16, 1),
    (6, 3, 2, 24, 2),
    (6, 5, 2, 40, 2),
    (6, 3, 2, 80, 3),
    (6, 5, 1, 112, 3),
    (6, 5, 2, 192, 4),
    (6, 3, 1, 320, 1),
)
_LAST_STRIDED_STAGE = 5


def norm(width: int) -> nn.Module:
    """Return a batch norm that always uses the current image's statistics, as VPG never leaves training mode."""
    return nn.BatchNorm2d(width, track_running_stats=False)


def _named_sequential(**layers: nn.Module) -> nn.Sequential:
    return nn.Sequential(OrderedDict(layers))


class _DenseBlock(nn.ModuleDict):
    def __init__(self, width: int, count: int) -> None:
        super().__init__()
        for index, inputs in enumerate(range(width, width + count * _GROWTH_RATE, _GROWTH_RATE), 1):
            self[f"denselayer{index}"] = _named_sequential(
                norm1=norm(inputs),
                relu1=nn.ReLU(inplace=True),
                conv1=nn.Conv2d(inputs, 4 * _GROWTH_RATE, 1, bias=False),
                norm2=norm(4 * _GROWTH_RATE),
                relu2=nn.ReLU(inplace=True),
                conv2=nn.Conv2d(4 * _GROWTH_RATE, _GROWTH_RATE, 3, padding=1, bias=False),
            )

    def forward(self, features: Tensor) -> Tensor:
        for layer in self.values():
            features = torch.cat([features, layer(features)], dim=1)
        return features


def densenet121() -> nn.Sequential:
    """Return a DenseNet-121 trunk, whose output has a stride of 32."""
    width = 2 * _GROWTH_RATE
    stem = nn.Conv2d(3, width, 7, 2, 3, bias=False)
    trunk = _named_sequential(conv0=stem, norm0=norm(width), relu0=nn.ReLU(inplace=True), pool0=nn.MaxPool2d(3, 2, 1))
    for index, count in enumerate(_DENSE_LAYERS, 1):
        trunk.add_module(f"denseblock{index}", _DenseBlock(width, count))
        width += count * _GROWTH_RATE
        if index < len(_DENSE_LAYERS):
            halve = nn.Conv2d(width, width // 2, 1, bias=False)
            transition = _named_sequential(
                norm=norm(width), relu=nn.ReLU(inplace=True), conv=halve, pool=nn.AvgPool2d(2)
            )
            trunk.add_module(f"transition{index}", transition)
            width //= 2
    trunk.add_module("norm5", norm(width))
    return trunk


class _SqueezeAndExcite(nn.Module):
    def __init__(self, width: int, squeezed: int) -> None:
        super().__init__()
        self.fc1 = nn.Conv2d(width, squeezed, 1)
        self.fc2 = nn.Conv2d(squeezed, width, 1)

    def forward(self, features: Tensor) -> Tensor:
        return features * torch.sigmoid(self.fc2(nn.functional.silu(self.fc1(features.mean((2, 3), keepdim=True)))))


class _InvertedResidual(nn.Module):
    def __init__(self, inputs: int, outputs: int, expansion: int, kernel: int, stride: int, dilation: int) -> None:
        super().__init__()
        wide = inputs * expansion
        self._residual = stride == 1 and inputs == outputs
        self.block = nn.Sequential(
            *([_conv_norm_activation(inputs, wide)] if expansion > 1 else []),
            _conv_norm_activation(wide, wide, kernel, stride, dilation, groups=wide),
            _SqueezeAndExcite(wide, inputs // 4),
            _conv_norm_activation(wide, outputs)[:-1],
        )

    def forward(self, features: Tensor) -> Tensor:
        result: Tensor = self.block(features)
        return result + features if self._residual else result


def efficientnet_b0(dilated: bool) -> nn.Sequential:
    """Return an EfficientNet-B0 trunk, whose output has a stride of 32, or of 16 if it is dilated.

    Dilation replaces the last stride, so the receptive field stays as large at twice the resolution.
    """
    width, dilation = 32, 1
    trunk = nn.Sequential(_conv_norm_activation(3, width, 3, 2))
    for index, (expansion, kernel, stride, outputs, count) in enumerate(_STAGES):
        unstrided = dilated and index == _LAST_STRIDED_STAGE
        stage = nn.Sequential(
            _InvertedResidual(width, outputs, expansion, kernel, 1 if unstrided else stride, dilation)
        )
        width = outputs
        dilation = 2 if unstrided else dilation
        stage.extend(_InvertedResidual(width, width, expansion, kernel, 1, dilation) for _ in range(count - 1))
        trunk.append(stage)
    return trunk.append(_conv_norm_activation(width, EFFICIENTNET_WIDTH))


def _conv_norm_activation(
    inputs: int, outputs: int, kernel: int = 1, stride: int = 1, dilation: int = 1, groups: int = 1
) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2 * dilation, dilation, groups, bias=False)
    return nn.Sequential(convolution, norm(outputs), nn.SiLU(inplace=True))
