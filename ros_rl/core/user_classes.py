"""Classes of the user's own, named as module:Class. Only a name that the user has given may be imported."""

import importlib
import inspect
import re
from collections.abc import Callable

from ros_rl.core.errors import RosRlError


def is_class_name(name: object) -> bool:
    """Return whether a setting's value has the form module:Class."""
    return bool(re.fullmatch(r"(?!bundled:)\w+(\.\w+)*:\w+", str(name)))


def import_class(name: str, role: str) -> type:
    """Import a class. `role`, such as "task", is for the error. Never call this with text from a stored file."""
    module, _, attribute = name.partition(":")
    try:
        found = getattr(importlib.import_module(module), attribute)
    except (ImportError, AttributeError) as error:
        raise RosRlError(f"Cannot load the {role} '{name}': {error}. Check the name and PYTHONPATH.") from None
    if not isinstance(found, type):
        raise RosRlError(f"'{name}' is not a {role}, nor any class. Check the name.")
    return found


def check_signature(function: Callable[..., object], count: int, name: str, expected: str) -> None:
    """Raise RosRlError unless a user's class or method takes that many positional arguments, as `expected` shows."""
    try:
        inspect.signature(function).bind(*range(count))
    except TypeError:
        raise RosRlError(f"'{name}' cannot be called as ros_rl does. Define it as {expected}.") from None
