"""A policy's weights and a trainer's state, as safetensors: tensors and plain data, never code."""

import json
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.files import read_bytes
from ros_rl.core.settings_base import Value
from ros_rl.store.tensor_files import MALFORMED, MAX_BYTES, facts_in

FORMAT_VERSION = SNAPSHOT_VERSION = 1
METADATA_KEY, _SNAPSHOT_KEY = "ros_rl", "ros_rl trainer"
_FACTS = {"network": str, "task": str, "resolution_m": float, "number": int, "total_actions": int, "settings": dict}


@dataclass(frozen=True, eq=False)
class Checkpoint:
    tensors: dict[str, Array]
    network: str
    task: str
    resolution_m: float
    number: int  # how many of its own run's transitions it has learned from
    total_actions: int  # and from those of the runs that it was started from
    command: str
    settings: dict[str, Value]
    rating: list[float] = field(default_factory=list)  # lately: the shares of trials and of actions that worked
    loss: float = 0.0  # a running mean

    def to_bytes(self) -> bytes:
        facts = {spec.name: getattr(self, spec.name) for spec in fields(self) if spec.name != "tensors"}
        return safetensors.numpy.save(self.tensors, {METADATA_KEY: json.dumps({"format": FORMAT_VERSION, **facts})})

    @classmethod
    def from_bytes(cls, data: bytes, source: str) -> "Checkpoint":
        remedy = "Use a run folder or a .safetensors file written by `ros-rl train`."
        if data[8:9] != b"{":
            raise RosRlError(f"{source} is not a safetensors file, and pickles are never loaded. {remedy}")
        try:
            tensors = safetensors.numpy.load(data)
        except (safetensors.SafetensorError, KeyError, TypeError) as error:
            raise RosRlError(f"{source} is cut off or damaged ({error}). Copy it again.") from None
        try:
            facts = facts_in(data, METADATA_KEY)
            version = facts.pop("format")
            if version != FORMAT_VERSION:
                raise RosRlError(f"{source} has format version {version}, not {FORMAT_VERSION}. Upgrade ros_rl.")
            checkpoint = cls(tensors, **facts)
        except MALFORMED:
            raise RosRlError(f"{source} holds another program's tensors. {remedy}") from None
        if odd := [name for name, kind in _FACTS.items() if not isinstance(getattr(checkpoint, name), kind)]:
            raise RosRlError(f"{source} is damaged: its '{odd[0]}' is of the wrong type. Copy it again.")
        if not all(np.isfinite(tensor).all() for tensor in tensors.values()):
            raise RosRlError(f"{source} holds weights that are NaN or infinite. Use an earlier checkpoint.")
        return checkpoint

    @classmethod
    def read(cls, path: Path) -> "Checkpoint":
        return cls.from_bytes(read_bytes(path, "checkpoint", MAX_BYTES), f"The checkpoint '{path}'")

    def check_fits(self, task: str, resolution_m: float) -> None:
        if self.task != task:
            raise RosRlError(f"The policy was made for the task '{self.task}', not '{task}'. Use one made for it.")
        if not np.isclose(self.resolution_m, resolution_m):
            raise RosRlError(
                f"The policy was made for a resolution of {self.resolution_m:g} m, not {resolution_m:g} m. "
                f"Project at {self.resolution_m:g} m, or train at {resolution_m:g} m."
            )


@dataclass(frozen=True, eq=False)
class Snapshot:
    """All that a trainer needs, beside its run's log, to go on as if it had never stopped."""

    tensors: dict[str, Array]
    facts: dict[str, Any]

    def to_bytes(self) -> bytes:
        tensors = {name: np.array(tensor, order="C") for name, tensor in self.tensors.items()}
        return safetensors.numpy.save(tensors, {_SNAPSHOT_KEY: json.dumps({"format": SNAPSHOT_VERSION, **self.facts})})

    @classmethod
    def from_bytes(cls, data: bytes) -> "Snapshot":
        remedy = "Delete the run's trainer.safetensors: training then goes on from its weights and its log."
        try:
            tensors, facts = safetensors.numpy.load(data), facts_in(data, _SNAPSHOT_KEY)
        except (safetensors.SafetensorError, *MALFORMED):
            raise RosRlError(f"The trainer's state is cut off or damaged. {remedy}") from None
        if (version := facts.pop("format", None)) != SNAPSHOT_VERSION:
            raise RosRlError(f"The trainer's state has format version {version}. Upgrade ros_rl.")
        return cls(tensors, facts)

    def part(self, prefix: str) -> dict[str, Array]:
        return {name.removeprefix(prefix): each for name, each in self.tensors.items() if name.startswith(prefix)}
