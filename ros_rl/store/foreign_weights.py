"""Reading weights that other programs wrote: tensors, and never code."""

import io
import re
from collections.abc import Mapping
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor, nn

from ros_rl.core.errors import RosRlError
from ros_rl.core.files import home_expanded, read_bytes
from ros_rl.store.tensor_files import MAX_BYTES, is_safetensors


def read_tensors(path: Path, what: str) -> dict[str, Tensor]:
    """A state dict from a safetensors file or one of PyTorch's, under today's names for a DenseNet's layers."""
    data = read_bytes(home_expanded(path), what, MAX_BYTES)
    try:
        if is_safetensors(data):
            content = safetensors.torch.load(data)
        else:
            content = torch.load(io.BytesIO(data), map_location="cpu", weights_only=True)
    except Exception:  # the loaders raise a dozen kinds, and PyTorch's text advises switching its guard off
        content = None
    if not isinstance(content, Mapping) or not all(isinstance(each, Tensor) for each in content.values()):
        raise RosRlError(
            f"The {what} '{path}' is damaged, or holds more than named tensors; code in it is never run. "
            "Copy it again, or save the model's state_dict() alone."
        )
    if not all(tensor.isfinite().all() for tensor in content.values()):
        raise RosRlError(f"The {what} '{path}' holds weights that are NaN or infinite. Use an earlier one.")
    return {
        re.sub(r"\b(norm|conv)\.([12])\b", r"\1\2", str(name)).removeprefix("module."): tensor
        for name, tensor in content.items()
    }


def load_part(module: nn.Module, tensors: Mapping[str, Tensor], prefix: str, source: str, remedy: str) -> None:
    """Fills every weight of the module from the tensor of its name after `prefix`."""
    wanted = module.state_dict()
    for name, tensor in wanted.items():
        if prefix + name not in tensors or tensors[prefix + name].shape != tensor.shape:
            raise RosRlError(f"{source} has no tensor '{prefix}{name}' of shape {tuple(tensor.shape)}. {remedy}")
    module.load_state_dict({name: tensors[prefix + name] for name in wanted})
