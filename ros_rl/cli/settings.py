"""From a command's flags to settings."""

from argparse import Namespace
from collections.abc import Callable, Mapping

from ros_rl.cli import effects
from ros_rl.cli.output import progress
from ros_rl.core.errors import RosRlError
from ros_rl.core.real_workcell import real_cell_settings
from ros_rl.core.settings import Settings
from ros_rl.core.settings_base import Value
from ros_rl.core.settings_file import parse_assignments, read_settings_file
from ros_rl.nodes.tools import Address

Scope = str | Callable[[Settings], str]  # as ros_rl.cli.effects describes it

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
_HINTS = {
    "source.*": "It is for the bags and runs of --from.",
    "sim.film": "Only the graph films a trial: give `ros-rl launch` the argument film:=FILE.",
    "picture.*": "It is for --picture.",
    "run.folder": "This command writes no run.",
}


def typed_settings(arguments: Namespace) -> dict[str, object]:
    """Return the settings that the command line gives, by dotted name. Flags win over --set."""
    flags = {name: value for flag, name in _FLAGS.items() if (value := getattr(arguments, flag, None)) is not None}
    flags = {name: "\n".join(value) if isinstance(value, list) else value for name, value in flags.items()}
    return {**parse_assignments(arguments.set), **flags}


def given_settings(arguments: Namespace) -> dict[str, object]:
    """Return the settings of the file and the command line, which wins."""
    return (read_settings_file(arguments.config) if arguments.config else {}) | typed_settings(arguments)


def settings_of(
    arguments: Namespace, defaults: Mapping[str, object], scope: Scope, stored: Mapping[str, Value] | None = None
) -> Settings:
    """Return a command's settings, and refuse any flag or --set that can have no effect on it.

    Args:
        arguments: The command's flags.
        defaults: The command's own, by dotted name.
        scope: The settings that the command uses, or a function that finds them from the settings.
        stored: What its policy was trained with. Repeating one of those is no mistake.
    """
    given = {**defaults, **given_settings(arguments)}
    settings = real_cell_settings(given) if _joins_real_cell(arguments) else Settings().updated(given)
    values, used = settings.flat(), scope(settings) if callable(scope) else scope
    for name in typed_settings(arguments):
        if name in values and values[name] != (stored or {}).get(name):
            _check_effect(arguments, name, settings, used)
    return settings


def policy_settings(arguments: Namespace, defaults: Mapping[str, object], scope: Scope, scene: bool) -> Settings:
    """As `settings_of`, with the task that the policy was trained for as the default; with `scene`, its scene too."""
    from ros_rl.store.trained_settings import inherited_settings, stored_settings

    given = given_settings(arguments)
    stored = stored_settings(str(given.get("run.policy", "bundled")))
    inherited = inherited_settings(stored, given, scene)
    settings = settings_of(arguments, {**inherited, **defaults}, scope, stored)
    shown = f"{effects.SIMULATOR} {effects.SKILLS} -task.name"
    if news := [f"{name}={value!r}" for name, value in inherited.items() if effects.in_scope(name, shown)]:
        progress(f"Using what the policy was trained with: {', '.join(news)}. Change any with --set.")
    return settings


def _check_effect(arguments: Namespace, name: str, settings: Settings, scope: str) -> None:
    flags = (flag for flag, setting in _FLAGS.items() if setting == name and getattr(arguments, flag, None))
    shown = next((getattr(arguments, "given", {}).get(flag, f"--{flag}") for flag in flags), name)
    if not effects.in_scope(name, scope):
        hint = "".join(f" {text}" for pattern, text in _HINTS.items() if effects.in_scope(name, pattern))
        raise RosRlError(f"{shown} has no effect on this command.{hint} Leave it out.")
    if reason := effects.ruled_out(name, settings):
        raise RosRlError(f"{shown} has no effect {reason}. Leave it out.")


def _joins_real_cell(arguments: Namespace) -> bool:
    """A command that can join a graph has --sim. One that can also simulate in its own process has --live."""
    return not getattr(arguments, "sim", True) and getattr(arguments, "live", True)


def address_of(arguments: Namespace) -> Address:
    return Address(arguments.sim, arguments.domain, arguments.namespace)


def is_live(arguments: Namespace) -> bool:
    if (arguments.domain or arguments.namespace) and not (arguments.live or arguments.sim):
        raise RosRlError("--domain and --namespace name a running graph. Add --live for a real arm, or --sim.")
    return bool(arguments.live or arguments.sim)
