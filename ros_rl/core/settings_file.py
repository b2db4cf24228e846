"""Settings files: ROS 2 parameter files, or the same sections without ROS's two outer keys."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from ros_rl.core.errors import RosRlError
from ros_rl.core.files import parse_yaml, read_text

FORMAT_VERSION = 1
_ALL_NODES = "/**"
_PARAMETERS = "ros__parameters"
_ROS_PARAMETERS = ("use_sim_time", "start_type_description_service")
_ROS_PREFIX = "qos_overrides./"  # A topic's name follows.


def read_settings_file(path: Path, for_nodes: bool = False) -> dict[str, object]:
    """Return the settings that a file gives, by dotted name. A key that would have no effect is an error.

    Args:
        path: A YAML file.
        for_nodes: Whether ROS will read the file too, which needs the two outer keys.
    """
    content = _read_mapping(path)
    for outer_key in (_ALL_NODES, _PARAMETERS):
        if outer_key in content:
            _refuse_other_keys(path, content, outer_key)
            content = _as_mapping(path, content[outer_key])
        elif for_nodes:
            raise RosRlError(
                f"ROS needs the settings in '{path}' under {_ALL_NODES} and {_PARAMETERS}, as in config/sim.yaml."
            )
    return own_settings(_flattened(path, content))


def read_parameter_file(path: Path) -> dict[str, object]:
    """Return what a ROS parameter file gives to all nodes. Unlike a settings file, it may address single nodes too."""
    shared: dict[str, object] = {}
    for node_name, section in _read_mapping(path).items():
        if isinstance(section, dict) and isinstance(section.get(_PARAMETERS), dict):
            _refuse_other_keys(path, section, _PARAMETERS)
            parameters = _flattened(path, section[_PARAMETERS])
            if node_name == _ALL_NODES:
                shared = parameters
    return own_settings(shared)


def own_settings(parameters: Mapping[str, object]) -> dict[str, object]:
    """Leave out ROS's built-in parameters, and the format version once it is checked."""
    version = parameters.get("version", FORMAT_VERSION)
    if not isinstance(version, int | float | str) or str(version).removesuffix(".0") != str(FORMAT_VERSION):
        raise RosRlError(
            f"These settings give '{version!s:.20}' as their format version, and this ros_rl reads {FORMAT_VERSION}. "
            "Upgrade ros_rl if they are newer, or else correct the version."
        )
    return {
        name: value
        for name, value in parameters.items()
        if name not in ("version", *_ROS_PARAMETERS) and not name.startswith(_ROS_PREFIX)
    }


def _read_mapping(path: Path) -> dict[str, object]:
    return _as_mapping(path, parse_yaml(read_text(path, "settings file"), f"The settings file '{path}'"))


def _as_mapping(path: Path, content: object) -> dict[str, object]:
    if isinstance(content, dict):
        return content
    if content:
        raise RosRlError(f"The settings file '{path}' holds no sections. Lay it out like config/sim.yaml.")
    return {}


def _refuse_other_keys(path: Path, mapping: Mapping[str, object], only_key: str) -> None:
    for key in mapping:
        if key != only_key:
            raise RosRlError(
                f"In '{path}', '{key}' stands beside '{only_key}', where it would have no effect. Indent its settings "
                f"under {_ALL_NODES} and {_PARAMETERS}, as in config/sim.yaml."
            )


def _flattened(path: Path, sections: Mapping[str, object]) -> dict[str, object]:
    flat: dict[str, object] = {}
    for key, value in sections.items():
        entries = {f"{key}.{name}": leaf for name, leaf in value.items()} if isinstance(value, dict) else {key: value}
        if repeated := sorted(entries.keys() & flat.keys()):
            raise RosRlError(
                f"In '{path}', {repeated[0]} is given twice: in its section and by its full name. Keep one."
            )
        flat |= entries
    return flat


def parse_assignments(assignments: Iterable[str], separator: str = "=") -> dict[str, str]:
    changes = {}
    for assignment in assignments:
        name, found, value = assignment.partition(separator)
        if not found:
            raise RosRlError(f"'{assignment}' has no value. Write it as name{separator}value.")
        changes[name] = value
    return changes
