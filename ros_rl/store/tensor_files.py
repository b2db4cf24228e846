"""Models and demonstrations as safetensors: tensors and plain data, never code."""

import json
import struct
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.files import read_bytes

MAX_BYTES = 1_000_000_000
MALFORMED = (AttributeError, KeyError, RecursionError, TypeError, ValueError)


@dataclass(frozen=True)
class TensorFormat:
    """A kind of file that holds tensors, and plain data under its own metadata key."""

    what: str
    key: str
    made_by: str  # a command
    version: int = 1

    def holds(self, path: Path) -> bool:
        """From the header alone."""
        try:
            with safetensors.safe_open(path, "numpy") as file:
                return self.key in (file.metadata() or {})
        except (safetensors.SafetensorError, OSError):
            return False

    def to_bytes(self, tensors: Mapping[str, Array], facts: Mapping[str, Any]) -> bytes:
        arrays = {name: np.array(tensor, order="C") for name, tensor in tensors.items()}
        return safetensors.numpy.save(arrays, {self.key: json.dumps({"format": self.version, **facts})})

    def read(self, path: Path) -> tuple[dict[str, Array], dict[str, Any]]:
        data = read_bytes(path, self.what, MAX_BYTES)
        try:
            tensors, facts = safetensors.numpy.load(data), dict(facts_in(data, self.key))
        except (safetensors.SafetensorError, *MALFORMED):
            raise self.damaged(path) from None
        if (version := facts.pop("format", None)) != self.version:
            raise RosRlError(f"The {self.what} '{path}' has format version {version}. Upgrade ros_rl to read it.")
        if not all(np.isfinite(tensor).all() for tensor in tensors.values()):
            raise self.damaged(path)
        return tensors, facts

    def damaged(self, path: Path) -> RosRlError:
        return RosRlError(f"'{path}' is no {self.what}, or is cut off or damaged. Make one with `{self.made_by}`.")


# Defined below its feature, so that a policy's file can be recognised without importing that.
IMITATION_FORMAT = TensorFormat("file of demonstrations", "ros_rl imitation", "ros-rl imitate")


def facts_in(data: bytes, key: str) -> Any:
    """The plain data under that metadata key. Damage raises one of MALFORMED."""
    (header_size,) = struct.unpack_from("<Q", data)
    return json.loads(json.loads(data[8 : 8 + header_size])["__metadata__"][key])
