"""Settings files: ROS 2 parameter files, or the same sections without ROS's two outer keys."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from ros_rl.core.errors import RosRlError
from ros_rl.core.files import parse_yaml, read_text

FORMAT_VERSION = 1
_ROS_OWN = ("use_sim_time", "start_type_description_service", "qos_overrides.")


def read_settings_file(path: Path, for_nodes: bool = False) -> dict[str, object]:
    """The changes that a file asks for, by dotted name."""
    content = parse_yaml(read_text(path, "settings file"), f"The settings file '{path}'") or {}
    if isinstance(content, dict) and list(content) == ["/**"] and isinstance(content["/**"], dict):
        content = content["/**"].get("ros__parameters", content["/**"]) or {}
    elif for_nodes:
        raise RosRlError(f"ROS needs the settings in '{path}' under /** and ros__parameters, as in config/sim.yaml.")
    if not isinstance(content, dict):
        raise RosRlError(f"The settings file '{path}' holds no sections. Lay it out like config/sim.yaml.")
    flat: dict[str, object] = {}
    for key, value in content.items():
        if isinstance(value, dict):
            flat.update({f"{key}.{name}": leaf for name, leaf in value.items()})
        else:
            flat[key] = value
    return own_settings(flat)


def own_settings(parameters: Mapping[str, object]) -> dict[str, object]:
    """Leaves out ROS's built-in parameters, and the format version once it is checked."""
    version = parameters.get("version", FORMAT_VERSION)
    if not isinstance(version, int | float | str) or str(version).removesuffix(".0") != str(FORMAT_VERSION):
        raise RosRlError(f"These settings are not of format version {FORMAT_VERSION}. Upgrade ros_rl to read them.")
    return {name: value for name, value in parameters.items() if name != "version" and not name.startswith(_ROS_OWN)}


def parse_assignments(assignments: Iterable[str], separator: str = "=") -> dict[str, str]:
    changes = {}
    for assignment in assignments:
        name, found, value = assignment.partition(separator)
        if not found:
            raise RosRlError(f"'{assignment}' has no value. Write it as name{separator}value.")
        changes[name] = value
    return changes
