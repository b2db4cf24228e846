"""A reader for the subset of ROS 2 launch XML that this package's files use. It refuses any other element."""

import math
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import yaml

from ros_rl.core.errors import RosRlError, unknown_name_error
from ros_rl.core.files import read_text
from ros_rl.nodes.launching import query

# For each element: the attributes that it must have, and those that it may have.
_ELEMENTS = {
    "launch": ((), ()),
    "arg": (("name", "default"), ("description",)),
    "let": (("name", "value"), ()),
    "include": (("file",), ()),
    "set_env": (("name", "value"), ()),
    "push_ros_namespace": (("namespace",), ()),
    "set_remap": (("from", "to"), ()),
    "set_parameters_from_file": (("filename",), ()),
    "set_parameter": (("name", "value"), ()),
    "node": (("pkg", "exec"), ("output", "on_exit", "respawn", "respawn_delay")),
    "param": (("name", "value"), ("type",)),
}
_CONDITIONS = ("if", "unless")
_MAX_INCLUDES = 100  # This ends an include cycle.
_MAX_CHARACTERS = 100_000  # In one expanded value.
_SUBSTITUTION = re.compile(r"\$\(((?:[^()]|\([^()]*\))*)\)")
_COMMAND = re.compile(r"""command '([^'"]*)' warn""")
_WORD = re.compile(r"\$\([^()]*\)|\S+")


@dataclass
class NodeLaunch:
    """One node of a launch file, with all substitutions expanded."""

    package: str
    executable: str
    environment: dict[str, str]
    remaps: list[str]
    parameter_files: list[Path]
    parameters: dict[str, object]
    respawn_s: float | None  # The delay before a restart, or None if the launch ends with this node.

    @property
    def namespace(self) -> str:
        """The namespace to which the node is remapped."""
        return next((remap.removeprefix("__ns:=") for remap in self.remaps if remap.startswith("__ns:=")), "/")


@dataclass
class _Reader:
    """The state of one pass over a launch file and the files that it includes."""

    variables: dict[str, str]
    includes: int = 0
    include_stack: list[Path] = field(default_factory=list)  # the file that is being read is the last
    arguments: list[str] = field(default_factory=list)
    environment: dict[str, str] = field(default_factory=dict)
    remaps: list[str] = field(default_factory=list)
    parameter_files: list[Path] = field(default_factory=list)
    parameters: dict[str, object] = field(default_factory=dict)
    nodes: list[NodeLaunch] = field(default_factory=list)

    @property
    def path(self) -> Path:
        return self.include_stack[-1]

    def read_file(self, path: Path) -> None:
        try:
            root = ElementTree.fromstring(read_text(path, "launch file"))
        except ElementTree.ParseError as error:
            raise RosRlError(f"The launch file '{path}' is not valid XML: {error}. Correct that line.") from None
        self.include_stack.append(path)
        if root.tag != "launch":
            raise self.unsupported(f"the root <{root.tag}>")
        for element in root:
            self.read(element)
        self.include_stack.pop()

    def read(self, element: Element) -> None:
        values = self.attributes(element)
        if not all(_parse_bool(values[name]) == (name == "if") for name in _CONDITIONS if name in values):
            return
        match element.tag:
            case "let":
                self.variables[values["name"]] = values["value"]
            case "include" if self.includes < _MAX_INCLUDES:
                self.includes += 1
                self.read_file(Path(values["file"]))
            case "arg":
                self.arguments.append(values["name"])
                self.variables.setdefault(values["name"], values["default"])  # an including file may have set it
            case "set_env" if re.fullmatch(r"\w+", values["name"]):
                self.environment[values["name"]] = values["value"]
            case "push_ros_namespace":
                self.remaps.append(f"__ns:={values['namespace']}")
            case "set_remap":
                self.remaps.append(f"{values['from']}:={values['to']}")
            case "set_parameters_from_file":
                self.parameter_files.append(Path(values["filename"]))
            case "set_parameter":
                self.parameters |= self.parameter(element, "set_parameter")
            case "node" if (values.get("on_exit"), values.get("respawn")) in (("shutdown", None), (None, "true")):
                own = {name: value for child in element for name, value in self.parameter(child, "param").items()}
                respawn_s = self.seconds(values.get("respawn_delay", "0")) if "respawn" in values else None
                node = NodeLaunch(
                    package=values["pkg"],
                    executable=values["exec"],
                    environment=dict(self.environment),
                    remaps=self.remaps[:],
                    parameter_files=self.parameter_files[:],
                    parameters=self.parameters | own,
                    respawn_s=respawn_s,
                )
                self.nodes.append(node)
            case _:
                raise self.unsupported(f"this use of <{element.tag}>")

    def seconds(self, text: str) -> float:
        with suppress(ValueError):
            if 0 <= float(text) < math.inf:
                return float(text)
        raise RosRlError(f"A respawn_delay in '{self.path}' is '{text}'. Give it in seconds, such as 2.0.")

    def parameter(self, element: Element, tag: str) -> dict[str, object]:
        values = self.attributes(element)
        if element.tag != tag or values.get("type", "str") != "str":
            raise self.unsupported(f"this use of <{element.tag}>")
        try:
            value = values["value"] if "type" in values else yaml.safe_load(values["value"])
        except (yaml.YAMLError, AttributeError, KeyError, OverflowError, RecursionError, ValueError):
            value = None
        return {values["name"]: value if isinstance(value, int | float) else values["value"]}

    def attributes(self, element: Element) -> dict[str, str]:
        if element.tag not in _ELEMENTS or (len(element) and element.tag not in ("launch", "node")):
            raise self.unsupported(f"this <{element.tag}>")
        required, optional = _ELEMENTS[element.tag]
        conditions = () if element.tag == "param" else _CONDITIONS
        if mismatched := sorted((set(element.attrib) - {*optional, *conditions}) ^ set(required)):
            raise self.unsupported(
                f"<{element.tag}> {'with' if mismatched[0] in element.attrib else 'without'} '{mismatched[0]}'"
            )
        return {name: self.expand(text) for name, text in element.attrib.items()}

    def expand(self, text: str) -> str:
        """Expand the substitutions in one pass, so that the text of a user's value is never expanded itself."""
        parts = _SUBSTITUTION.split(text)
        if any("$(" in plain for plain in parts[::2]):  # it is not closed, or lies deeper than two
            raise self.unsupported(text)
        parts[1::2] = map(self.substitute, parts[1::2])
        if sum(map(len, parts)) > _MAX_CHARACTERS:
            raise RosRlError(f"A value in '{self.path}' has over {_MAX_CHARACTERS:,} characters. Shorten it.")
        return "".join(parts)

    def substitute(self, call: str) -> str:
        if command := _COMMAND.fullmatch(call):
            words = self.expand(command[1]).split()
            if tuple(words[: len(query.COMMAND)]) == query.COMMAND:
                return query.answer(words[len(query.COMMAND) :], self.environment, os.getpid())
        quoted = "'" in call or '"' in call
        match [] if quoted else [self.expand(word) for word in _WORD.findall(call)]:
            case ["var", name] if name in self.variables:
                return self.variables[name]
            case ["dirname"]:
                return str(self.path.resolve().parent)
            case ["if", condition, then, otherwise]:
                return then if _parse_bool(condition) else otherwise
            case ["equals", left, right]:
                return str(left == right).lower()
        raise self.unsupported(f"$({call})")

    def unsupported(self, construct: str) -> RosRlError:
        return RosRlError(
            f"`ros-rl launch` does not know {construct} in '{self.path}'. Run that file with `ros2 launch`."
        )


def _parse_bool(condition: str) -> bool:
    if condition.lower() not in ("true", "1", "false", "0"):
        raise RosRlError(f"A launch argument is '{condition}', where true or false is needed. Correct it.")
    return condition.lower() in ("true", "1")


def read_launch_file(path: Path, arguments: Mapping[str, str]) -> list[NodeLaunch]:
    """Return the nodes that a launch file starts with these arguments. An unknown argument is an error."""
    reader = _Reader(dict(arguments))
    reader.read_file(path)
    for name in arguments:
        if name not in reader.arguments:
            raise unknown_name_error("launch argument", name, reader.arguments or ["(none)"])
    return reader.nodes
