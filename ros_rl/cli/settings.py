"""From a command's flags to settings."""

from argparse import Namespace
from collections.abc import Mapping

from ros_rl.core.errors import RosRlError
from ros_rl.core.real_cell import real_cell_settings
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
    given = {**defaults, **from_file, **parse_assignments(arguments.set), **flags}
    return real_cell_settings(given) if _joins_real_cell(arguments) else Settings().updated(given)


def _joins_real_cell(arguments: Namespace) -> bool:
    """A command that can join a graph has --sim. One that can also simulate in its own process has --live."""
    return not getattr(arguments, "sim", True) and getattr(arguments, "live", True)


def address_of(arguments: Namespace) -> Address:
    return Address(arguments.sim, arguments.domain, arguments.namespace)


def is_live(arguments: Namespace) -> bool:
    if (arguments.domain or arguments.namespace) and not (arguments.live or arguments.sim):
        raise RosRlError("--domain and --namespace name a running graph. Add --live for a real arm, or --sim.")
    return bool(arguments.live or arguments.sim)
