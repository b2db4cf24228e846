"""An argument parser and checks that refuse what argparse would silently drop or misread."""

import argparse
from pathlib import Path
from typing import Any, NoReturn

from ros_rl.core.errors import RosRlError


class _StoreOnce(argparse.Action):
    """Stores a flag's value, and notes in `given_flags` which flag set each attribute.

    A repeated list flag adds to its list. For any other, a different second value is an error: the first would be lost.
    """

    def __call__(self, parser: Any, namespace: argparse.Namespace, values: Any, flag: str | None = None) -> None:
        given = vars(namespace).setdefault("given_flags", {})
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
    if not text.strip():  # pathlib would take it for the current folder. It usually comes from an unset shell variable.
        raise RosRlError(f"{flag} is empty. Name a file or a folder.")
    return Path(text)


def _whole_number(text: str) -> int:
    if not text.removeprefix("-").isdecimal() or len(text) > 18:  # SQLite and ROS hold 64 bits.
        raise argparse.ArgumentTypeError(f"'{text[:40]}' is not a whole number of up to 18 digits")
    return int(text)


class Parser(argparse.ArgumentParser):
    """An ArgumentParser that refuses conflicting repeats, empty paths and integers beyond 64 bits."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.register("action", None, _StoreOnce)
        self.register("type", Path, _path)
        self.register("type", int, _whole_number)

    def error(self, message: str) -> NoReturn:
        """Raise RosRlError, instead of printing the usage and exiting."""
        raise RosRlError(f"{message[0].upper()}{message[1:]}. See `{self.prog} --help`.")


def refuse_flags(arguments: argparse.Namespace, names: str, reason: str) -> None:
    """Raise RosRlError if any of these flags was given.

    Args:
        arguments: The parsed arguments.
        names: The flags' attribute names, separated by spaces.
        reason: Completes the sentence "--flag has no effect ...".
    """
    for name in names.split():
        value = getattr(arguments, name, None)
        if flag := getattr(arguments, "given_flags", {}).get(name, f"--{name}" if value is True else ""):
            raise RosRlError(f"{flag} has no effect {reason}. Leave it out.")


def check_count(flag: str, count: int, minimum: int, maximum: int) -> None:
    """Raise RosRlError unless a flag's value lies from `minimum` to `maximum`."""
    if not minimum <= count <= maximum:
        raise RosRlError(f"{flag} is {count}. Ask for {minimum:,} to {maximum:,}.")
