"""From a command's flags to settings."""

from argparse import Namespace
from collections.abc import Mapping

from ros_rl.core.errors import RosRlError
from ros_rl.core.settings import Settings
from ros_rl.core.settings_file import parse_assignments, read_settings_file
from ros_rl.nodes.tools import Address

_FLAGS = {
    "task": "task.name",
    "seed": "run.seed",
    "robot": "robot.model",
    "actions": "run.actions",
    "trials": "run.trials",
    "workers": "run.workers",
    "ray": "run.ray",
    "folder": "run.folder",
    "policy": "run.policy",
    "mode": "run.mode",
    "network": "network.name",
    "device": "network.device",
    "scenes": "sim.scenes",
    "rescore": "source.rescore",
    "reproject": "source.reproject",
    "remap": "source.remap",
    "calibration": "camera.pose",
    "model": "language.model",
    "blocks": "sim.blocks",
    "env": "agent.env",
    "algorithm": "agent.algorithm",
}


def settings_of(arguments: Namespace, defaults: Mapping[str, object]) -> Settings:
    """Flags win over --set, and that over the file."""
    from_file = read_settings_file(arguments.config) if arguments.config else {}
    flags = {name: value for flag, name in _FLAGS.items() if (value := getattr(arguments, flag, None)) is not None}
    flags = {name: "\n".join(value) if isinstance(value, list) else value for name, value in flags.items()}
    return Settings().updated({**defaults, **from_file, **parse_assignments(arguments.set), **flags})


def address_of(arguments: Namespace) -> Address:
    return Address(arguments.sim, arguments.domain, arguments.namespace)


def is_live(arguments: Namespace) -> bool:
    if (arguments.domain or arguments.namespace) and not (arguments.live or arguments.sim):
        raise RosRlError("--domain and --namespace name a running graph. Add --live for a real arm, or --sim.")
    return bool(arguments.live or arguments.sim)
