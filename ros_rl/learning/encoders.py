"""Encoders that turn the parts of an observation into one feature vector."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

from ros_rl.core.arrays import Array
from ros_rl.learning.spaces import InputSpec
from ros_rl.store.foreign_weights import load_prefixed_weights, read_tensors

_MAX_UNENCODED_SIZE = 32  # A longer vector gets its own MLP, if there are other inputs.
_FEATURES = 128  # The output size of each learned encoder.
_MAX_Z_SCORE = 10.0
_RESNET_FEATURES = 512
_IMAGENET_MEAN = (0.485, 0.456, 0.406)
_IMAGENET_STD = (0.229, 0.224, 0.225)


class Standardizer(nn.Module):
    """Standardises vectors by a running mean and variance, which are saved with the weights."""

    mean: Tensor
    variance: Tensor
    count: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("variance", torch.ones(size))
        self.register_buffer("count", torch.zeros(()))

    def forward(self, values: Tensor) -> Tensor:
        """Return the clipped z-scores of values of shape (..., size)."""
        return ((values - self.mean) * (self.variance + 1e-4).rsqrt()).clamp(-_MAX_Z_SCORE, _MAX_Z_SCORE)

    def denormalize(self, values: Tensor) -> Tensor:
        """Convert z-scores back to the original units."""
        return values * (self.variance + 1e-4).sqrt() + self.mean

    def update(self, values: Tensor) -> None:
        """Add a batch of shape (batch, size) to the running statistics."""
        self.count += len(values)
        fraction = len(values) / self.count
        delta = values.mean(0) - self.mean
        self.variance += fraction * (values.var(0, correction=0) - self.variance + (1 - fraction) * delta**2)
        self.mean += fraction * delta


class ImageEncoder(nn.Module):
    """A small convolutional encoder for images of shape (channels, rows, columns), with `size` output features."""

    size = _FEATURES

    def __init__(self, shape: Sequence[int]) -> None:
        super().__init__()
        channels, *sides = shape
        layers: list[nn.Module] = []
        for width in (16, 32, 32, 32):
            stride = 2 if max(sides) > 8 else 1
            layers += [nn.Conv2d(channels, width, 3, stride, 1), nn.ReLU()]
            channels = width
            sides = [-(-side // stride) for side in sides]
        self.layers = nn.Sequential(*layers, nn.Flatten(), nn.Linear(channels * sides[0] * sides[1], _FEATURES))
        for layer in self.layers:  # With PyTorch's default initialisation, the biases swamp small shapes.
            if isinstance(layer, nn.Conv2d | nn.Linear):
                nn.init.orthogonal_(layer.weight, nn.init.calculate_gain("relu"))
                nn.init.zeros_(layer.get_parameter("bias"))

    def forward(self, images: Tensor) -> Tensor:
        """Return (batch, size) features. Images of type uint8 are first scaled to [0, 1]."""
        features: Tensor = self.layers(images / 255 if images.dtype == torch.uint8 else images)
        return features


class ObservationEncoder(nn.Module):
    """Encodes each input and concatenates the results into `size` features.

    Short vectors pass through without learned layers. No input meets a ReLU before a linear layer, so negative values
    are not lost.

    Args:
        inputs: The parts of the observation.
        normalize: Whether to standardise vectors by running statistics.
        embedded: Whether images arrive as the embeddings of a frozen encoder.
    """

    def __init__(self, inputs: Sequence[InputSpec], normalize: bool, embedded: bool) -> None:
        super().__init__()
        self.encoders = nn.ModuleList()
        self.size = 0
        for part in inputs:
            size = _RESNET_FEATURES if embedded and part.kind == "image" else part.size
            layers = list[nn.Module]()
            if part.kind == "image" and not embedded:
                layers.append(ImageEncoder(part.image_shape))
                size = _FEATURES
            elif normalize and part.kind != "choices":
                layers.append(Standardizer(size))
            if size > _MAX_UNENCODED_SIZE and len(inputs) > 1 and (embedded or part.kind != "image"):
                layers += [nn.Linear(size, _FEATURES), nn.ReLU(), nn.Linear(_FEATURES, _FEATURES)]
                size = _FEATURES
            self.encoders.append(nn.Sequential(*layers))
            self.size += size
        self._is_identity = not any(list(encoder.children()) for encoder in self.encoders)

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        """Return (batch, size) features, given one batched tensor for each input."""
        if not self._is_identity:
            inputs = [encoder(part) for encoder, part in zip(self.encoders, inputs, strict=True)]
        return inputs[0] if len(inputs) == 1 else torch.cat(list(inputs), dim=1)

    def update_statistics(self, inputs: Sequence[Tensor]) -> None:
        """Add a batch to the running statistics of the inputs that are standardised."""
        for encoder, part in zip(self.encoders, inputs, strict=True):
            if isinstance(first := next(encoder.children(), None), Standardizer):
                first.update(part)


class _ResidualBlock(nn.Module):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        stride = width // inputs
        self.conv1 = nn.Conv2d(inputs, width, 3, stride, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(width)
        self.conv2 = nn.Conv2d(width, width, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(width)
        shortcut = [nn.Conv2d(inputs, width, 1, stride, bias=False), nn.BatchNorm2d(width)] if stride > 1 else []
        self.downsample = nn.Sequential(*shortcut)

    def forward(self, features: Tensor) -> Tensor:
        return torch.relu(self.bn2(self.conv2(self.bn1(self.conv1(features)).relu())) + self.downsample(features))


def resnet18() -> nn.Sequential:
    """Return a ResNet-18 (He et al., 2016) without its classifier, with timm's and torchvision's tensor names."""
    network = nn.Sequential()
    stem = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64), nn.ReLU(), nn.MaxPool2d(3, 2, 1)
    for name, layer in zip(("conv1", "bn1", "relu", "maxpool"), stem, strict=True):
        network.add_module(name, layer)
    for index, width in enumerate((64, 128, 256, _RESNET_FEATURES), 1):
        network.add_module(
            f"layer{index}", nn.Sequential(_ResidualBlock(max(width // 2, 64), width), _ResidualBlock(width, width))
        )
    return network


class FrozenEncoder:
    """A pretrained ResNet-18 that belongs to no learner, so it is never trained.

    Each frame is embedded once, and the replay buffer holds the embedding.
    """

    def __init__(self, path: Path) -> None:
        self._network = resnet18().eval()
        tensors = self._network.state_dict()
        counters = {name: tensor for name, tensor in tensors.items() if name.endswith("num_batches_tracked")}
        remedy = "Give agent.encoder the weights of a ResNet-18, such as timm/resnet18.a1_in1k."
        load_prefixed_weights(
            self._network, counters | read_tensors(path, "encoder"), "", f"The encoder '{path}'", remedy
        )

    @torch.inference_mode()
    def __call__(self, image: Array) -> Array:
        """Embed a (channels, rows, columns) image in 512 features. Without three channels, it is averaged to grey."""
        pixels = torch.from_numpy(image) / (255 if image.dtype == "uint8" else 1)
        pixels = pixels if len(pixels) == 3 else pixels.mean(0, keepdim=True)
        mean = torch.tensor(_IMAGENET_MEAN)[:, None, None]
        std = torch.tensor(_IMAGENET_STD)[:, None, None]
        embedding: Array = self._network(((pixels - mean) / std)[None]).mean((0, 2, 3)).numpy()
        return embedding
