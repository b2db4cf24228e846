"""Converting the DenseNet snapshots of VPG and Good Robot into checkpoints."""

import re
from pathlib import Path

from ros_rl.affordance.networks.rotating import RotatingNetwork
from ros_rl.core.actions import Primitive
from ros_rl.core.settings import Settings
from ros_rl.store.checkpoint import Checkpoint
from ros_rl.store.foreign_weights import load_prefixed_weights, read_tensors
from ros_rl.tasks import make_task

_RESOLUTION_M = 0.002  # The heightmap resolution that both projects train at.
_REACTIVE_CLASSES = 3  # Success, failure, and a class that the loss ignores.


def convert_snapshot(path: Path, settings: Settings, command: str) -> Checkpoint:
    """Read a PyTorch snapshot, of Q-values or reactive, and return it as a checkpoint for the task `task.name`.

    Raises:
        RosRlError: It is not such a snapshot, or the task needs a place branch and the snapshot has none.
    """
    tensors = {
        re.sub(r"^(\w+)net\.\1-", r"\1.", name): tensor for name, tensor in read_tensors(path, "snapshot").items()
    }
    last_layers = [name for name in tensors if re.fullmatch(r"\w+\.conv1\.weight", name)]
    reactive = any(tensors[name].shape[:1] == (_REACTIVE_CLASSES,) for name in last_layers)
    if reactive:  # The difference of the two logits is the logit of success.
        tensors |= {name: tensors[name][:1] - tensors[name][1:2] for name in last_layers}
    architecture = {"network.name": "densenet", "network.marks": False, "network.symmetric_grasps": False}
    settings = settings.updated({**architecture, "learner.method": "reactive" if reactive else "q"})
    network = RotatingNetwork(settings)
    source = f"The snapshot '{path}'"
    for primitive in Primitive:
        label = primitive.label
        remedy = "Give a DenseNet snapshot of VPG or Good Robot, trained without colour goals."
        if primitive == Primitive.PLACE and f"{label}.conv0.weight" not in tensors:
            if not make_task(settings).places:
                continue
            remedy = "It was trained without placing, so convert it for the task 'clear'."
        load_prefixed_weights(network.heads[label], tensors, f"{label}.", source, remedy)
        for name in (f"{label}_color", f"{label}_depth"):
            load_prefixed_weights(network.trunks[name], tensors, f"{name}_trunk.features.", source, remedy)
    return Checkpoint(network.tensors(), "densenet", settings.task.name, _RESOLUTION_M, 0, 0, command, settings.flat())
