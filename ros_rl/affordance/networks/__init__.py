"""The networks, and making one from settings or from a checkpoint."""

from pathlib import Path

import torch

from ros_rl.affordance.networks.base import Encoding, ValueNetwork
from ros_rl.affordance.networks.equivariant import EquivariantNetwork
from ros_rl.affordance.networks.pyramid import PyramidNetwork
from ros_rl.affordance.networks.rotating import RotatingNetwork
from ros_rl.core.errors import RosRlError
from ros_rl.core.learning_settings import NETWORKS, TASKS
from ros_rl.core.settings import Settings
from ros_rl.learning.weights import seeded
from ros_rl.store.checkpoint import Checkpoint

__all__ = ["Encoding", "ValueNetwork", "restored", "untrained", "with_design_of", "with_task_of"]

_KINDS = {"equivariant": EquivariantNetwork, "pyramid": PyramidNetwork}
# The settings that give the weights their meaning, and their values in a checkpoint that does not state them.
_DESIGN = {
    "network.symmetric_grasps": True,
    "network.depth_history": False,
    "network.marks": False,
    "network.dilated": True,
    "learner.method": "q",
}


def untrained(settings: Settings) -> ValueNetwork:
    network = _built(settings)
    if isinstance(network, RotatingNetwork) and settings.network.imagenet:
        network.load_imagenet(Path(settings.network.imagenet))
    return network


def restored(checkpoint: Checkpoint, settings: Settings, spare: ValueNetwork | None = None) -> ValueNetwork:
    """`spare` is filled instead of a new network, if it is of the same design. A refusal leaves it as it was."""
    settings = with_design_of(checkpoint, settings)
    fits = spare and (spare.design, spare.reactive) == (settings.network, settings.learner.method == "reactive")
    network = spare if spare and fits else _built(settings)
    shapes = {name: tuple(tensor.shape) for name, tensor in network.state_dict().items()}
    if shapes != {name: array.shape for name, array in checkpoint.tensors.items()}:
        raise RosRlError(
            f"The checkpoint's tensors do not fit this release's '{checkpoint.network}' network. "
            "Upgrade ros_rl, or use another checkpoint."
        )
    network.load_state_dict({name: torch.tensor(array) for name, array in checkpoint.tensors.items()})
    return network


def with_design_of(checkpoint: Checkpoint, settings: Settings) -> Settings:
    """The settings with the checkpoint's network and method. It is an error to have asked for others."""
    if checkpoint.network not in NETWORKS:
        raise RosRlError(f"The checkpoint's network, '{checkpoint.network}', is not in this release. Upgrade ros_rl.")
    design = {name: checkpoint.settings.get(name, unstated) for name, unstated in _DESIGN.items()}
    design["network.name"] = checkpoint.network
    asked, defaults = settings.flat(), Settings().flat()
    for name, value in design.items():
        if asked[name] not in (value, defaults[name]):
            raise RosRlError(
                f"The policy has {name} {value}, not {asked[name]}. Leave that setting out, or train from scratch."
            )
    return settings.updated(design)


def with_task_of(checkpoint: Checkpoint, settings: Settings) -> Settings:
    """With the task that it was trained for, whose reading of the table it expects."""
    if checkpoint.task not in (*TASKS, settings.task.name):  # a file's text must never choose code to import
        raise RosRlError(f"A policy for the task '{checkpoint.task}' cannot serve here. Use one of a built-in task.")
    own = {"task.name": checkpoint.task, "task.blocks": checkpoint.settings.get("task.blocks", 4), "task.colors": ""}
    return settings.updated(own)


def _built(settings: Settings) -> ValueNetwork:
    device = _device(settings.network.device)
    with seeded(settings.run.seed):
        return _KINDS.get(settings.network.name, RotatingNetwork)(settings).to(device)


def _device(name: str) -> torch.device:
    device = torch.device(name.replace("auto", "cuda" if torch.cuda.is_available() else "cpu"))
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise RosRlError(
            f"There is no device '{name}': PyTorch {torch.__version__} finds {torch.cuda.device_count()} GPUs. "
            "Use cpu, or install a PyTorch built for CUDA."
        )
    return device
