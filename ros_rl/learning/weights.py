"""A network's weights: drawing them from a seed, and between tensors and the arrays that a file holds."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from ros_rl.core.arrays import Array


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Fixes PyTorch's draws on the CPU for a while, and leaves the caller's own as they were."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


def arrays_of(network: nn.Module, prefix: str = "") -> dict[str, Array]:
    return {prefix + name: each.numpy() for name, each in network.state_dict().items()}


def tensors_of(arrays: Mapping[str, Array]) -> dict[str, Tensor]:
    return {name: torch.from_numpy(each) for name, each in arrays.items()}
