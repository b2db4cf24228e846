"""Reading users' files with clear errors, and writing files atomically."""

import itertools
import logging
import os
import re
from pathlib import Path
from typing import Any

import yaml
from bs4 import UnicodeDammit

from ros_rl.core.errors import RosRlError

MAX_TEXT_BYTES = 1_000_000
_NULLS = ("", "~", "null", "Null", "NULL")
_MAX_YAML_VALUES = 100_000  # stops alias expansion bombs; all settings together are under a thousand values


def expand_home(path: str | Path) -> Path:
    """Return the path with a leading `~` or `~user` expanded. Raise RosRlError if there is no such user."""
    try:
        return Path(path).expanduser()
    except (RuntimeError, ValueError):
        raise RosRlError(f"'{path}' begins with no user's home folder. For your own, begin it with ~/.") from None


def cache_folder() -> Path:
    """Return the folder of the files that ros_rl can make again. It may not exist yet."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "ros_rl")


def read_bytes(path: Path, what: str, limit_bytes: int) -> bytes:
    """Return the content of a file of at most `limit_bytes`. `what` names the kind of file in error messages."""
    try:
        with path.open("rb") as file:
            data = file.read(limit_bytes + 1)
    except OSError as error:
        raise RosRlError(f"Cannot read the {what} '{path}': {error.strerror}. Check the path.") from None
    if len(data) > limit_bytes:
        raise RosRlError(f"'{path}' is over {limit_bytes // 10**6} MB, the limit for a {what}. Check the path.")
    return data


def read_text(path: Path, what: str, limit_bytes: int = MAX_TEXT_BYTES) -> str:
    """Return the text of a small file in any common encoding, with line endings and no-break spaces normalised."""
    data = read_bytes(path, what, limit_bytes)
    logging.getLogger("bs4.dammit").setLevel(logging.ERROR)  # It would warn of a binary file, beside the error below.
    text = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"]).unicode_markup  # A byte order mark wins.
    if text is None or "\0" in text:
        raise RosRlError(f"The {what} '{path}' is not a text file. Check the path.")
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\N{NO-BREAK SPACE}", " ")


class _TextLoader(yaml.BaseLoader):
    """A loader that builds no objects and refuses a repeated key, where YAML would silently drop the first."""

    _value_count = 0

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        """Construct a node, enforcing the limit on values and refusing invalid characters."""
        self.constructed_objects.pop(node, None)  # so that an alias counts as all that it stands for
        self._value_count, line = self._value_count + 1, node.start_mark.line + 1
        if self._value_count > _MAX_YAML_VALUES:
            raise yaml.YAMLError(f"it passes the limit of {_MAX_YAML_VALUES:,} values on line {line}")
        if isinstance(node.value, str) and re.search("[\0\ud800-\udfff]", node.value):  # no path can hold one
            raise yaml.YAMLError(f"a backslash on line {line} stands for no character")
        return super().construct_object(node, deep)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        """Construct a mapping, refusing a repeated key."""
        seen = set()
        for key, _ in node.value:
            if isinstance(key.value, str):
                if key.value in seen:
                    raise yaml.YAMLError(f"'{key.value}' is given twice, again on line {key.start_mark.line + 1}")
                seen.add(key.value)
        return super().construct_mapping(node, deep)


class _NullLoader(_TextLoader):
    def construct_scalar(self, node: Any) -> Any:
        """Construct None from an unquoted YAML null, and text from any other scalar."""
        return None if node.style is None and node.value in _NULLS else super().construct_scalar(node)


def parse_yaml(text: str, source: str, nulls: bool = False) -> Any:
    """Parse YAML into nested dicts and lists whose leaves are text, for the caller to convert.

    With `nulls`, a YAML null becomes None. `source` names the text in error messages.
    """
    try:
        return yaml.load(text, Loader=_NullLoader if nulls else _TextLoader)
    except (yaml.YAMLError, OverflowError, RecursionError, ValueError) as error:
        reason = " ".join(str(error).split())
        raise RosRlError(f"{source} is not valid YAML: {reason}. Correct that line.") from None


def back_up_file(path: Path) -> None:
    """Back up a file that is about to be replaced, if it exists, as NAME.1 or under the next free number."""
    if path.is_file():
        copies = (path.with_name(f"{path.name}.{number}") for number in itertools.count(1))
        write_atomically(next(copy for copy in copies if not copy.exists()), read_bytes(path, "file to replace", 10**9))


def write_atomically(path: Path, data: bytes) -> None:
    """Write a file so that after a crash it holds either its old content or all of `data`."""
    partial = path.parent / f".{path.name}.{os.getpid()}.partial"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise RosRlError(f"Cannot write '{path}': {error.strerror}. Check the path and the free space.") from None
