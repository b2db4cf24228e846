"""The Q-networks of the push, grasp and place policy, and building one from settings or from a checkpoint."""

from pathlib import Path

import torch

from ros_rl.affordance.networks.base import Encoding, ValueNetwork
from ros_rl.affordance.networks.custom import CustomNetwork
from ros_rl.affordance.networks.equivariant import EquivariantNetwork
from ros_rl.affordance.networks.pyramid import PyramidNetwork
from ros_rl.affordance.networks.rotating import RotatingNetwork
from ros_rl.core.errors import RosRlError
from ros_rl.core.learning_settings import GRASP_NETWORK, NETWORKS, TASKS
from ros_rl.core.settings import Settings
from ros_rl.core.user_classes import check_signature, import_class, is_class_name
from ros_rl.learning.weights import seeded
from ros_rl.store.checkpoint import Checkpoint

__all__ = [
    "Encoding",
    "ValueNetwork",
    "check_class_confirmed",
    "create_network",
    "restore_network",
    "with_architecture_of",
    "with_task_of",
]

_CLASSES = {"equivariant": EquivariantNetwork, "pyramid": PyramidNetwork}  # Any other name is a RotatingNetwork.
# The settings that give the weights their meaning, and their values in a checkpoint that does not state them.
_ARCHITECTURE_SETTINGS = {
    "network.symmetric_grasps": True,
    "network.depth_history": False,
    "network.marks": False,
    "network.dilated": True,
    "learner.method": "q",
}


def create_network(settings: Settings) -> ValueNetwork:
    """Build the network that `network.name` names, initialised from `run.seed` and any ImageNet weights."""
    if settings.network.name == GRASP_NETWORK:
        raise RosRlError(f"This needs a pixel-wise Q-network. Set network.name to one of {', '.join(NETWORKS)}.")
    network = _build(settings)
    if isinstance(network, RotatingNetwork) and settings.network.imagenet:
        network.load_imagenet(Path(settings.network.imagenet))
    return network


def restore_network(checkpoint: Checkpoint, settings: Settings, reuse: ValueNetwork | None = None) -> ValueNetwork:
    """Return a network with the checkpoint's architecture and weights.

    If `reuse` has the same configuration, the weights are loaded into it instead of a new network. After an error it is
    unchanged.
    """
    settings = with_architecture_of(checkpoint, settings)
    fits = reuse and (reuse.config, reuse.reactive) == (settings.network, settings.learner.method == "reactive")
    network = reuse if reuse and fits else _build(settings)
    shapes = {name: tuple(tensor.shape) for name, tensor in network.state_dict().items()}
    if shapes != {name: array.shape for name, array in checkpoint.tensors.items()}:
        raise RosRlError(
            f"The checkpoint's tensors do not fit this release's '{checkpoint.network}' network. "
            "Upgrade ros_rl, or use another checkpoint."
        )
    network.load_state_dict({name: torch.tensor(array) for name, array in checkpoint.tensors.items()})
    return network


def with_architecture_of(checkpoint: Checkpoint, settings: Settings) -> Settings:
    """Return the settings with the checkpoint's architecture and method. Raise RosRlError if they ask for others."""
    if checkpoint.network == GRASP_NETWORK:
        raise RosRlError(
            "This needs a pixel-wise Q-network, not the grasp network. Use another, such as bundled:clear."
        )
    check_class_confirmed(checkpoint, settings)
    if checkpoint.network not in NETWORKS and not is_class_name(checkpoint.network):
        raise RosRlError(f"The checkpoint's network, '{checkpoint.network}', is not in this release. Upgrade ros_rl.")
    architecture = {name: checkpoint.settings.get(name, unstated) for name, unstated in _ARCHITECTURE_SETTINGS.items()}
    architecture["network.name"] = checkpoint.network
    requested = settings.flat()
    defaults = Settings().flat()
    for name, value in architecture.items():
        if requested[name] not in (value, defaults[name]):
            raise RosRlError(
                f"The policy has {name} {value}, not {requested[name]}. Leave that setting out, or train from scratch."
            )
    return settings.updated(architecture)


def check_class_confirmed(checkpoint: Checkpoint, settings: Settings) -> None:
    """Raise RosRlError if the weights are of a user's class that the settings do not name, and so may not import."""
    if is_class_name(name := checkpoint.network) and name not in (settings.network.name, settings.run.policy):
        raise RosRlError(
            f"These weights belong to the class '{name}', and a stored file never causes an import. If that class is "
            f"yours, add --network {name}."
        )


def with_task_of(checkpoint: Checkpoint, settings: Settings) -> Settings:
    """Return the settings with the task that the checkpoint was trained for, whose task state is among its inputs."""
    if checkpoint.task not in (*TASKS, settings.task.name):  # Text from a file must never choose code to import.
        raise RosRlError(f"A policy for the task '{checkpoint.task}' cannot serve here. Use one of a built-in task.")
    task_settings = {
        "task.name": checkpoint.task,
        "task.blocks": checkpoint.settings.get("task.blocks", 4),
        "task.colors": "",
    }
    return settings.updated(task_settings)


def _build(settings: Settings) -> ValueNetwork:
    device = _device(settings.network.device)
    with seeded(settings.run.seed):
        if not is_class_name(name := settings.network.name):
            return _CLASSES.get(name, RotatingNetwork)(settings).to(device)
        if not issubclass(found := import_class(name, "network"), torch.nn.Module):
            raise RosRlError(f"'{name}' is not a network. Derive it from torch.nn.Module, or give it as the policy.")
        check_signature(found, 0, name, "__init__(self)")
        return CustomNetwork(settings, found()).to(device)


def _device(name: str) -> torch.device:
    device = torch.device(name.replace("auto", "cuda" if torch.cuda.is_available() else "cpu"))
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise RosRlError(
            f"There is no device '{name}': PyTorch {torch.__version__} finds {torch.cuda.device_count()} GPUs. "
            "Use cpu, or install a PyTorch built for CUDA."
        )
    return device
