"""Settings files: ROS 2 parameter files, or the same sections without ROS's two outer keys."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from ros_rl.core.errors import RosRlError
from ros_rl.core.files import parse_yaml, read_text

FORMAT_VERSION = 1
_ALL_NODES = "/**"
_PARAMETERS = "ros__parameters"
_ROS_PARAMETERS = ("use_sim_time", "start_type_description_service")
_NULL_MEANS_NONE = (".color_topic", ".augment")  # for these, null means empty instead of the default
_ROS_PREFIX = "qos_overrides./"  # A topic's name follows.


def read_settings_file(path: Path) -> dict[str, object]:
    """Return the settings that a file gives, by dotted name. A key that would have no effect is an error."""
    return without_ros_parameters(_read_parameters(path))


def read_ros_parameters(path: Path) -> dict[str, object]:
    """Return the ROS built-in parameters, such as `use_sim_time`, that a settings file gives."""
    return {name: value for name, value in _read_parameters(path).items() if _is_built_in(name)}


def _read_parameters(path: Path) -> dict[str, object]:
    content = _read_mapping(path)
    for outer_key in (_ALL_NODES, _PARAMETERS):
        if outer_key in content:
            _refuse_other_keys(path, content, outer_key)
            content = _as_mapping(path, content[outer_key])
    return _flatten(path, content)


def _is_built_in(name: str) -> bool:
    return name in _ROS_PARAMETERS or name.startswith(_ROS_PREFIX)


def read_parameter_file(path: Path) -> dict[str, object]:
    """Return what a ROS parameter file gives to all nodes. Unlike a settings file, it may address single nodes too."""
    shared: dict[str, object] = {}
    for node_name, section in _read_mapping(path).items():
        if isinstance(section, dict) and isinstance(section.get(_PARAMETERS), dict):
            _refuse_other_keys(path, section, _PARAMETERS)
            parameters = _flatten(path, section[_PARAMETERS])
            if node_name == _ALL_NODES:
                shared = parameters
    return without_ros_parameters(shared)


def without_ros_parameters(parameters: Mapping[str, object]) -> dict[str, object]:
    """Return the parameters without ROS's built-in ones and without `version`, which is checked."""
    version = parameters.get("version", FORMAT_VERSION)
    if not isinstance(version, int | float | str) or str(version).removesuffix(".0") != str(FORMAT_VERSION):
        raise RosRlError(
            f"These settings give '{version!s:.20}' as their format version, and this ros_rl reads {FORMAT_VERSION}. "
            "Upgrade ros_rl if they are newer, or else correct the version."
        )
    return {name: value for name, value in parameters.items() if name != "version" and not _is_built_in(name)}


def _read_mapping(path: Path) -> dict[str, object]:
    return _as_mapping(path, parse_yaml(read_text(path, "settings file"), f"The settings file '{path}'", nulls=True))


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


def _flatten(path: Path, sections: Mapping[str, object]) -> dict[str, object]:
    flat: dict[str, object] = {}
    for key, value in ((str(key), value) for key, value in sections.items()):
        entries = {f"{key}.{name}": leaf for name, leaf in value.items()} if isinstance(value, dict) else {key: value}
        if repeated := sorted(entries.keys() & flat.keys()):
            raise RosRlError(
                f"In '{path}', {repeated[0]} is given twice: in its section and by its full name. Keep one."
            )
        flat |= entries
    # A null leaves a setting or a whole section at its default, unless it can only mean "none".
    flat |= {name: "" for name, value in flat.items() if value is None and name.endswith(_NULL_MEANS_NONE)}
    return {name: value for name, value in flat.items() if value is not None}


def parse_assignments(assignments: Iterable[str], separator: str = "=") -> dict[str, str]:
    """Parse `name=value` strings into a dict. Giving one name two different values is an error."""
    changes: dict[str, str] = {}
    for assignment in assignments:
        name, found, value = assignment.partition(separator)
        if not found:
            raise RosRlError(f"'{assignment}' has no value. Write it as name{separator}value.")
        if changes.setdefault(name, value) != value:
            raise RosRlError(f"{name} is given twice, so the first would have no effect. Give it once.")
    return changes
