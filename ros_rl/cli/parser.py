"""An argument parser that refuses what argparse would drop or misread silently."""

import argparse
from pathlib import Path
from typing import Any, NoReturn

from ros_rl.core.errors import RosRlError


class _Store(argparse.Action):
    """A repeated flag adds to its list. If it takes one value, a second is an error, since the first would be lost."""

    def __call__(self, parser: Any, namespace: argparse.Namespace, values: Any, flag: str | None = None) -> None:
        given = vars(namespace).setdefault("given", {})
        if self.dest in given and self.nargs == "+":
            values = [*getattr(namespace, self.dest), *values]
        elif self.dest in given and values != getattr(namespace, self.dest):
            remedy = "Put all settings in one file, or use --set" if self.dest == "config" else "Give it once"
            raise RosRlError(f"{flag} is given twice, so the first would have no effect. {remedy}.")
        if flag and self.dest == "folder":
            _path(values, flag)
        given |= {self.dest: flag} if flag else {}
        setattr(namespace, self.dest, values)


def _path(text: str, flag: str = "A path") -> Path:
    if not text.strip():  # pathlib takes it for the present folder, and it usually comes from an unset shell variable.
        raise RosRlError(f"{flag} is empty. Name a file or a folder.")
    return Path(text)


def _whole_number(text: str) -> int:
    if not text.removeprefix("-").isdecimal() or len(text) > 18:  # SQLite and ROS hold 64 bits.
        raise argparse.ArgumentTypeError(f"'{text[:40]}' is not a whole number of up to 18 digits")
    return int(text)


class Parser(argparse.ArgumentParser):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.register("action", None, _Store)
        self.register("type", Path, _path)
        self.register("type", int, _whole_number)

    def error(self, message: str) -> NoReturn:
        raise RosRlError(f"{message[0].upper()}{message[1:]}. See `{self.prog} --help`.")


def refuse_flags(arguments: argparse.Namespace, names: str, reason: str) -> None:
    """Raise RosRlError if any of the flags, which are named by their attributes, was given."""
    for name in names.split():
        value = getattr(arguments, name, None)
        if flag := getattr(arguments, "given", {}).get(name, f"--{name}" if value is True else ""):
            raise RosRlError(f"{flag} has no effect {reason}. Leave it out.")
