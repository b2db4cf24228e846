"""Seeding a network's initial weights, and converting weights to and from the arrays that a file holds."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from ros_rl.core.arrays import Array


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed PyTorch's CPU generator inside the block, and restore the caller's state afterwards."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


def weights_to_arrays(network: nn.Module, prefix: str = "") -> dict[str, Array]:
    """Return the network's state dict as NumPy arrays that share its memory, with `prefix` before each name."""
    return {prefix + name: each.numpy() for name, each in network.state_dict().items()}


def arrays_to_tensors(arrays: Mapping[str, Array]) -> dict[str, Tensor]:
    """Return the arrays as tensors that share their memory, for `load_state_dict`."""
    return {name: torch.from_numpy(each) for name, each in arrays.items()}
