"""From the parts of an observation to one vector."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

from ros_rl.core.arrays import Array
from ros_rl.learning.spaces import Input
from ros_rl.store.foreign_weights import load_part, read_tensors

_SHORT, _WIDTH, _CLIP = 32, 128, 10.0
EMBEDDING = 512
_IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Standardizer(nn.Module):
    mean: Tensor
    variance: Tensor
    count: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        for name, start in (("mean", torch.zeros(size)), ("variance", torch.ones(size)), ("count", torch.zeros(()))):
            self.register_buffer(name, start)

    def forward(self, values: Tensor) -> Tensor:
        return ((values - self.mean) * (self.variance + 1e-4).rsqrt()).clamp(-_CLIP, _CLIP)

    def undo(self, values: Tensor) -> Tensor:
        return values * (self.variance + 1e-4).sqrt() + self.mean

    def note(self, values: Tensor) -> None:
        self.count += len(values)
        share, apart = len(values) / self.count, values.mean(0) - self.mean
        self.variance += share * (values.var(0, correction=0) - self.variance + (1 - share) * apart**2)
        self.mean += share * apart


class Pixels(nn.Module):
    size = _WIDTH

    def __init__(self, shape: Sequence[int]) -> None:
        super().__init__()
        (channels, *sides), layers = shape, list[nn.Module]()
        for width in (16, 32, 32, 32):
            stride = 2 if max(sides) > 8 else 1
            layers += [nn.Conv2d(channels, width, 3, stride, 1), nn.ReLU()]
            channels, sides = width, [-(-side // stride) for side in sides]
        self.layers = nn.Sequential(*layers, nn.Flatten(), nn.Linear(channels * sides[0] * sides[1], _WIDTH))
        for layer in self.layers:  # under PyTorch's own start, the biases drown a few small shapes
            if isinstance(layer, nn.Conv2d | nn.Linear):
                nn.init.orthogonal_(layer.weight, nn.init.calculate_gain("relu"))
                nn.init.zeros_(layer.get_parameter("bias"))

    def forward(self, images: Tensor) -> Tensor:
        features: Tensor = self.layers(images / 255 if images.dtype == torch.uint8 else images)
        return features


class Fusion(nn.Module):
    """An encoder for each input but short vectors. Nothing is rectified before a linear layer has seen it."""

    def __init__(self, inputs: Sequence[Input], normalize: bool, embedded: bool) -> None:
        super().__init__()
        self.encoders, self.size = nn.ModuleList(), 0
        for each in inputs:
            size, layers = EMBEDDING if embedded and each.kind == "image" else each.size, list[nn.Module]()
            if each.kind == "image" and not embedded:
                layers, size = [Pixels(each.image_shape)], _WIDTH
            elif normalize and each.kind != "choices":
                layers.append(Standardizer(size))
            if size > _SHORT and len(inputs) > 1 and (embedded or each.kind != "image"):
                layers += [nn.Linear(size, _WIDTH), nn.ReLU(), nn.Linear(_WIDTH, _WIDTH)]
                size = _WIDTH
            self.encoders.append(nn.Sequential(*layers))
            self.size += size
        self._plain = not any(list(encoder.children()) for encoder in self.encoders)

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        if not self._plain:
            inputs = [encoder(each) for encoder, each in zip(self.encoders, inputs, strict=True)]
        return inputs[0] if len(inputs) == 1 else torch.cat(list(inputs), dim=1)

    def note(self, inputs: Sequence[Tensor]) -> None:
        """Adds them to the running statistics, where there are any."""
        for encoder, each in zip(self.encoders, inputs, strict=True):
            if isinstance(first := next(encoder.children(), None), Standardizer):
                first.note(each)


class _Residual(nn.Module):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        stride = width // inputs
        self.conv1, self.bn1 = nn.Conv2d(inputs, width, 3, stride, 1, bias=False), nn.BatchNorm2d(width)
        self.conv2, self.bn2 = nn.Conv2d(width, width, 3, 1, 1, bias=False), nn.BatchNorm2d(width)
        shortcut = [nn.Conv2d(inputs, width, 1, stride, bias=False), nn.BatchNorm2d(width)] if stride > 1 else []
        self.downsample = nn.Sequential(*shortcut)

    def forward(self, features: Tensor) -> Tensor:
        return torch.relu(self.bn2(self.conv2(self.bn1(self.conv1(features)).relu())) + self.downsample(features))


def resnet18() -> nn.Sequential:
    """He et al. (2016), without its classifier, and under timm's and torchvision's names."""
    network = nn.Sequential()
    stem = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64), nn.ReLU(), nn.MaxPool2d(3, 2, 1)
    for name, layer in zip(("conv1", "bn1", "relu", "maxpool"), stem, strict=True):
        network.add_module(name, layer)
    for index, width in enumerate((64, 128, 256, EMBEDDING), 1):
        network.add_module(
            f"layer{index}", nn.Sequential(_Residual(max(width // 2, 64), width), _Residual(width, width))
        )
    return network


class FrozenEncoder:
    """No part of any learner, so nothing can train it. Each frame passes once, and replay holds its embedding."""

    def __init__(self, path: Path) -> None:
        self._network = resnet18().eval()
        tensors = self._network.state_dict()
        counters = {name: tensor for name, tensor in tensors.items() if name.endswith("num_batches_tracked")}
        remedy = "Give agent.encoder the weights of a ResNet-18, such as timm/resnet18.a1_in1k."
        load_part(self._network, counters | read_tensors(path, "encoder"), "", f"The encoder '{path}'", remedy)

    @torch.inference_mode()
    def __call__(self, image: Array) -> Array:
        """Any other number of channels than three is taken for grey."""
        pixels = torch.from_numpy(image) / (255 if image.dtype == "uint8" else 1)
        pixels = pixels if len(pixels) == 3 else pixels.mean(0, keepdim=True)
        mean, spread = (torch.tensor(each)[:, None, None] for each in _IMAGENET)
        embedding: Array = self._network(((pixels - mean) / spread)[None]).mean((0, 2, 3)).numpy()
        return embedding
