"""A policy's checkpoint and a trainer's snapshot, both stored in the container of `tensor_files`."""

from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.files import read_bytes
from ros_rl.core.settings_base import SettingValue
from ros_rl.store.tensor_files import MAX_BYTES, TensorFormat

METADATA_KEY = "ros_rl"
_CHECKPOINT_FORMAT = TensorFormat(
    "checkpoint",
    METADATA_KEY,
    "ros-rl train",
    remedy="Use a run folder or a .safetensors file written by `ros-rl train`.",
)
_SNAPSHOT_FORMAT = TensorFormat(
    "trainer snapshot",
    "ros_rl trainer",
    "ros-rl train",
    remedy="Delete the run's trainer.safetensors: training then resumes from its weights and its log.",
    finite_only=False,  # It holds replay data as well as weights.
)
_FIELD_TYPES = {
    "network": str,
    "task": str,
    "resolution_m": float,
    "number": int,
    "total_actions": int,
    "settings": dict,
}


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """The weights of an affordance policy, with a record of how they were trained.

    Every field but `tensors` is stored in the file's metadata under its own name.

    Attributes:
        tensors: The network's state dict.
        network: The architecture, as in the setting `network.name`.
        task: The name of the task that it was trained for.
        resolution_m: The heightmap pixel size that it was trained at.
        number: How many of its own run's transitions it has learned from.
        total_actions: The same count, plus those of the runs that it was initialised from.
        command: The command line that trained it.
        settings: All settings of that run, by dotted name.
        rating: The recent trial and action success rates. The checkpoint with the highest sum is the run's best.
        loss: A running mean of the training loss.
    """

    tensors: dict[str, Array]
    network: str
    task: str
    resolution_m: float
    number: int
    total_actions: int
    command: str
    settings: dict[str, SettingValue]
    rating: list[float] = field(default_factory=list)
    loss: float = 0.0

    def to_bytes(self) -> bytes:
        """Serialise the checkpoint as a safetensors file."""
        metadata = {spec.name: getattr(self, spec.name) for spec in fields(self) if spec.name != "tensors"}
        return _CHECKPOINT_FORMAT.to_bytes(self.tensors, metadata)

    @classmethod
    def from_bytes(cls, data: bytes, source: str) -> "Checkpoint":
        """Parse and validate a serialised checkpoint. Error messages begin with `source`."""
        tensors, metadata = _CHECKPOINT_FORMAT.from_bytes(data, source)
        try:
            checkpoint = cls(tensors, **metadata)
        except TypeError:  # A key is missing or unknown.
            raise _CHECKPOINT_FORMAT.wrong_kind_error(source) from None
        for name, expected_type in _FIELD_TYPES.items():
            if not isinstance(getattr(checkpoint, name), expected_type):
                raise RosRlError(f"{source} is damaged: its '{name}' is of the wrong type. Copy it again.")
        return checkpoint

    @classmethod
    def read(cls, path: Path) -> "Checkpoint":
        """Read and validate a checkpoint file."""
        return cls.from_bytes(read_bytes(path, "checkpoint", MAX_BYTES), f"The checkpoint '{path}'")

    def check_fits(self, task: str, resolution_m: float) -> None:
        """Raise RosRlError unless the policy was trained for this task and this heightmap resolution."""
        if self.task != task:
            raise RosRlError(
                f"The policy was made for the task '{self.task}', not '{task}'. Name that task, or use another policy."
            )
        if not np.isclose(self.resolution_m, resolution_m):
            raise RosRlError(
                f"The policy was made for a resolution of {self.resolution_m:g} m, not {resolution_m:g} m. "
                f"Project at {self.resolution_m:g} m, or train at {resolution_m:g} m."
            )


@dataclass(frozen=True, eq=False)
class Snapshot:
    """The state that a trainer needs, beside its run's log, to resume as if it had never stopped.

    Tensor names carry a prefix for each component, such as `optimizer.` or `target.`. The metadata is JSON data.
    """

    tensors: dict[str, Array]
    metadata: dict[str, Any]

    def to_bytes(self) -> bytes:
        """Serialise the snapshot as a safetensors file."""
        return _SNAPSHOT_FORMAT.to_bytes(self.tensors, self.metadata)

    @classmethod
    def from_bytes(cls, data: bytes) -> "Snapshot":
        """Parse a serialised snapshot, raising RosRlError if it is damaged or of another version."""
        return cls(*_SNAPSHOT_FORMAT.from_bytes(data, "The trainer snapshot"))

    def tensors_with_prefix(self, prefix: str) -> dict[str, Array]:
        """Return the tensors whose names begin with `prefix`, with that prefix removed."""
        return {name.removeprefix(prefix): tensor for name, tensor in self.tensors.items() if name.startswith(prefix)}
