"""Builds a command's settings from its flags, and holds the command `ros-rl settings`."""

from argparse import Namespace
from collections.abc import Callable, Mapping

from ros_rl.cli import effects
from ros_rl.cli.console import print_progress
from ros_rl.core.errors import RosRlError
from ros_rl.core.real_workcell import real_workcell_settings
from ros_rl.core.settings import Settings
from ros_rl.core.settings_base import SettingValue
from ros_rl.core.settings_file import parse_assignments, read_settings_file
from ros_rl.core.tote import STANDARD_HEIGHT_M
from ros_rl.nodes.tools import GraphAddress

Scope = str | Callable[[Settings], str]  # as ros_rl.cli.effects describes it

# The setting that each parsed argument sets.
_FLAG_SETTINGS = {
    "task": "task.name",
    "goal_file": "task.goal",
    "seed": "run.seed",
    "robot": "robot.model",
    "urdf": "robot.urdf",
    "gripper": "gripper.model",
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
    "objects": "sim.objects",
    "rescore": "source.rescore",
    "reproject": "source.reproject",
    "remap": "source.remap",
    "calibration": "camera.pose",
    "model": "language.model",
    "names": "language.names",
    "blocks": "sim.blocks",
    "view": "sim.view",
    "env": "agent.env",
    "algorithm": "agent.algorithm",
}
# Added to the message that a setting has no effect.
_HINTS = {
    "source.*": "It is for the bags and runs of --from.",
    "sim.film": "Only the ROS graph records video: give `ros-rl launch` the argument film:=FILE.",
    "picture.*": "It is for --picture.",
    "run.folder": "This command writes no run.",
}


def list_settings(_: Namespace) -> None:
    """List every setting, with its default, range and meaning."""
    from ros_rl.reports.reference import settings_page

    print(settings_page(), end="")


def command_line_settings(arguments: Namespace) -> dict[str, object]:
    """Return the settings that the command line gives, by dotted name. Flags win over --set."""
    flags = {
        name: value for flag, name in _FLAG_SETTINGS.items() if (value := getattr(arguments, flag, None)) is not None
    }
    flags = {name: "\n".join(value) if isinstance(value, list) else value for name, value in flags.items()}
    return {**parse_assignments(arguments.set), **flags}


def user_settings(arguments: Namespace) -> dict[str, object]:
    """Return the settings that --config and the command line give, by dotted name. The command line wins."""
    given, typed = read_settings_file(arguments.config) if arguments.config else {}, command_line_settings(arguments)
    if "robot.urdf" in typed:  # It replaces the file's arm, with what belongs to that description.
        given.pop("robot.model", None)
        if not str(typed["robot.urdf"]).endswith(".xacro"):
            given.pop("robot.xacro_args", None)
    given |= typed
    if getattr(arguments, "tote", False) and not Settings().updated(given).tote.height_m:
        given["tote.height_m"] = STANDARD_HEIGHT_M
    return given


def command_settings(
    arguments: Namespace, defaults: Mapping[str, object], scope: Scope, stored: Mapping[str, SettingValue] | None = None
) -> Settings:
    """Return a command's settings, and refuse any flag or --set that can have no effect on it.

    Args:
        arguments: The command's flags.
        defaults: The command's own defaults, by dotted name.
        scope: The settings that the command uses, or a function that finds them from the settings.
        stored: The settings that its policy was trained with. Repeating one of those is allowed.
    """
    given = {**defaults, **user_settings(arguments)}
    if given.get("robot.urdf") and not _joins_graph(arguments):
        given |= _layout(given)
    settings = real_workcell_settings(given) if _joins_real_workcell(arguments) else Settings().updated(given)
    values, used = settings.flat(), scope(settings) if callable(scope) else scope
    for name in command_line_settings(arguments):
        if name in values and values[name] != (stored or {}).get(name):
            _check_effect(arguments, name, settings, used)
    return settings


def policy_settings(
    arguments: Namespace, defaults: Mapping[str, object], scope: Scope, inherit_scene: bool
) -> Settings:
    """Return the settings of a command that runs a trained policy, checked as `command_settings` checks them.

    The task defaults to the one that the policy was trained on. With `inherit_scene`, so do the scene and the simulated
    workcell.
    """
    from ros_rl.store.trained_settings import inherited_settings, stored_settings

    given = user_settings(arguments)
    stored = stored_settings(str(given.get("run.policy", "bundled")))
    inherited = inherited_settings(stored, given, inherit_scene)
    settings = command_settings(arguments, {**inherited, **defaults}, scope, stored)
    reported = f"{effects.SIMULATOR} {effects.SKILLS} -task.name"
    if assignments := [f"{name}={value!r}" for name, value in inherited.items() if effects.in_scope(name, reported)]:
        print_progress(f"Using what the policy was trained with: {', '.join(assignments)}. Change any with --set.")
    return settings


def _check_effect(arguments: Namespace, name: str, settings: Settings, scope: str) -> None:
    flags = (flag for flag, setting in _FLAG_SETTINGS.items() if setting == name and getattr(arguments, flag, None))
    label = next((getattr(arguments, "given_flags", {}).get(flag, f"--{flag}") for flag in flags), name)
    if not effects.in_scope(name, scope):
        hint = "".join(f" {text}" for pattern, text in _HINTS.items() if effects.in_scope(name, pattern))
        raise RosRlError(f"{label} has no effect on this command.{hint} Leave it out.")
    if reason := effects.reason_unused(name, settings):
        raise RosRlError(f"{label} has no effect {reason}. Leave it out.")


def _layout(given: Mapping[str, object]) -> dict[str, object]:
    """Return a workspace and a home position for an arm from a URDF, unless the settings have them already."""
    from ros_rl.commissioning.layout import fit_layout

    if {"workspace.x_max_m", "robot.home_y_m"} <= given.keys():
        return {}
    layout, defaults = fit_layout(given), Settings().flat()
    if changed := [f"{name}={value}" for name, value in layout.items() if value != defaults[name]]:
        print_progress(
            f"To fit this arm's reach, using {', '.join(changed)}. `ros-rl init` writes that to a cell file."
        )
    return layout


def _joins_graph(arguments: Namespace) -> bool:
    return getattr(arguments, "sim", False) or _joins_real_workcell(arguments)


def _joins_real_workcell(arguments: Namespace) -> bool:
    """Infer this from the flags: only commands that join a graph have --sim, and --live if they can also simulate."""
    return not getattr(arguments, "sim", True) and getattr(arguments, "live", True)


def graph_address(arguments: Namespace) -> GraphAddress:
    """Return the address of the running ROS graph that the flags name."""
    return GraphAddress(arguments.sim, arguments.domain, arguments.namespace)


def is_live(arguments: Namespace) -> bool:
    """Return whether the flags ask for a running ROS graph, real or simulated, and not a simulator in this process."""
    if (arguments.domain or arguments.namespace) and not (arguments.live or arguments.sim):
        raise RosRlError("--domain and --namespace name a running graph. Add --live for a real arm, or --sim.")
    return bool(arguments.live or arguments.sim)
