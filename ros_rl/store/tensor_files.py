"""The safetensors container of all checkpoints, models and demonstrations: tensors and JSON, never code."""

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
_METADATA_ERRORS = (AttributeError, KeyError, RecursionError, TypeError, ValueError)


@dataclass(frozen=True)
class TensorFormat:
    """One kind of safetensors file: named tensors, and versioned JSON under a metadata key of its own.

    Attributes:
        what: The name of this kind of file in error messages, without an article.
        key: The safetensors metadata key that holds the JSON, and so identifies the kind.
        made_by: The command that writes such a file.
        version: Stored as `format` in the JSON. A file of another version is refused.
        oldest_version: If given, files from this version on are read too, and the caller migrates them.
        remedy: The advice for an unusable file, in place of a pointer to `made_by`.
        finite_only: Whether tensors that hold NaN or infinity are refused.
    """

    what: str
    key: str
    made_by: str
    version: int = 1
    oldest_version: int = 0
    remedy: str = ""
    finite_only: bool = True

    def matches(self, path: Path) -> bool:
        """Return whether the file is of this kind, reading only its header."""
        return has_metadata_key(path, self.key)

    def to_bytes(self, tensors: Mapping[str, Array], metadata: Mapping[str, Any]) -> bytes:
        """Serialise tensors and JSON-compatible metadata, adding the format version."""
        arrays = {name: np.array(tensor, order="C") for name, tensor in tensors.items()}
        return safetensors.numpy.save(arrays, {self.key: json.dumps({"format": self.version, **metadata})})

    def from_bytes(self, data: bytes, source: str) -> tuple[dict[str, Array], dict[str, Any]]:
        """Return the tensors and the metadata that were given to `to_bytes`.

        Args:
            data: The whole file.
            source: Where the data came from, as the start of an error message: "The checkpoint 'a.safetensors'".

        Raises:
            RosRlError: If the data is damaged, or of another kind or version.
        """
        if not is_safetensors(data):
            raise RosRlError(
                f"{source} is damaged, or is not a safetensors file; pickles are never loaded. {self._remedy}"
            )
        try:
            tensors = safetensors.numpy.load(data)
        except (safetensors.SafetensorError, *_METADATA_ERRORS) as error:
            raise RosRlError(
                f"{source} is cut off or damaged ({error}). Restore it if you have a copy. {self._remedy}"
            ) from None
        try:
            metadata = _read_metadata(data, self.key)
            version = metadata.pop("format")
        except _METADATA_ERRORS:
            raise self.wrong_kind_error(source) from None
        if version not in range(self.oldest_version or self.version, self.version + 1):
            raise RosRlError(f"{source} has format version {version}, not {self.version}. Upgrade ros_rl to read it.")
        for name, tensor in tensors.items():
            if self.finite_only and not np.isfinite(tensor).all():
                raise RosRlError(
                    f"{source} is damaged: its tensor '{name}' holds NaN or infinity. Use an earlier {self.what}."
                )
        return tensors, metadata

    def read(self, path: Path) -> tuple[dict[str, Array], dict[str, Any]]:
        """Return the tensors and the metadata of a file, checked as in `from_bytes`."""
        return self.from_bytes(read_bytes(path, self.what, MAX_BYTES), f"The {self.what} '{path}'")

    def damaged_error(self, path: Path) -> RosRlError:
        """Return the error for a file that `read` accepts, but whose tensors and metadata do not fit together."""
        return RosRlError(f"The {self.what} '{path}' is damaged: its tensors and metadata do not fit. {self._remedy}")

    def wrong_kind_error(self, source: str) -> RosRlError:
        """Return the error for a valid safetensors file that is not of this kind."""
        return RosRlError(
            f"{source} holds no {self.what}, but another program's tensors or another kind of ros_rl file. "
            f"{self._remedy}"
        )

    @property
    def _remedy(self) -> str:
        return self.remedy or f"Use a file written by `{self.made_by}`."


# Defined here, so that the policy loader can recognise such a file without importing `ros_rl.imitation`.
IMITATION_FORMAT = TensorFormat("file of demonstrations", "ros_rl imitation", "ros-rl imitate")


def is_safetensors(data: bytes) -> bool:
    """Return whether the data begins as safetensors does: an 8-byte header length, then a JSON object."""
    return data[8:9] == b"{"


def has_metadata_key(path: Path, key: str) -> bool:
    """Return whether the path is a readable safetensors file whose header has that metadata key."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            return key in (file.metadata() or {})
    except (safetensors.SafetensorError, OSError):
        return False


def _read_metadata(data: bytes, key: str) -> dict[str, Any]:
    # The library reads metadata only from a path, and weights also arrive as ROS messages.
    (header_size,) = struct.unpack_from("<Q", data)
    return dict(json.loads(json.loads(data[8 : 8 + header_size])["__metadata__"][key]))
