"""Reading weights that other programs wrote. Only tensors are loaded, and no code in a file is run."""

import io
import re
from collections.abc import Mapping
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor, nn

from ros_rl.core.errors import RosRlError
from ros_rl.core.files import expand_home, read_bytes
from ros_rl.store.tensor_files import MAX_BYTES, is_safetensors


def read_tensors(path: Path, what: str) -> dict[str, Tensor]:
    """Return the state dict in a safetensors or PyTorch file.

    The `module.` prefix of DataParallel is removed, and old DenseNet layer names (`norm.1`) become today's (`norm1`).

    Args:
        path: The file.
        what: The name of this kind of file in error messages.
    """
    data = read_bytes(expand_home(path), what, MAX_BYTES)
    try:
        if is_safetensors(data):
            content = safetensors.torch.load(data)
        else:
            content = torch.load(io.BytesIO(data), map_location="cpu", weights_only=True)
    except Exception:  # The loaders raise a dozen kinds, and PyTorch's message advises turning weights_only off.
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


def load_prefixed_weights(
    module: nn.Module, tensors: Mapping[str, Tensor], prefix: str, source: str, remedy: str
) -> None:
    """Load every entry of the module's state dict from the tensor named `prefix` plus the entry's name.

    Raises:
        RosRlError: If a tensor is missing or has another shape. Its message starts with `source` and ends
            with `remedy`.
    """
    expected = module.state_dict()
    for name, tensor in expected.items():
        if prefix + name not in tensors or tensors[prefix + name].shape != tensor.shape:
            raise RosRlError(f"{source} has no tensor '{prefix}{name}' of shape {tuple(tensor.shape)}. {remedy}")
    module.load_state_dict({name: tensors[prefix + name] for name in expected})
