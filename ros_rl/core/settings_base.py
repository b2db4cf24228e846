"""How a setting is defined: a field of a frozen dataclass, with its unit, description and valid values."""

import array
import math
from dataclasses import Field, dataclass, field, fields
from numbers import Real
from typing import Any, ClassVar, TypeVar

from ros_rl.core.errors import RosRlError, unknown_name_error
from ros_rl.core.files import expand_home

SettingValue = bool | int | float | str
V = TypeVar("V", bool, int, float, str)

_LIST_TYPES = (list, tuple, array.array)  # ROS gives a parameter's numbers as an array.
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_TYPE_DESCRIPTIONS = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


def setting(
    default: V,
    description: str,
    unit: str = "",
    within: tuple[float, float] | None = None,
    choices: tuple[str, ...] = (),
    separator: str = "",
) -> V:
    """Define a setting as a dataclass field.

    Args:
        default: The default value, whose type is the setting's type.
        description: The text for the reference page and the ROS parameter.
        unit: The unit of a number, such as "m".
        within: The inclusive range of a number.
        choices: The valid values of a text.
        separator: Makes a text hold several items, which may then also be given as a list.
    """
    metadata = {"description": description, "unit": unit, "within": within, "choices": choices, "separator": separator}
    return field(default=default, metadata=metadata)


@dataclass(frozen=True)
class SettingsSection:
    """A group of settings, named by `key`. Construction converts each value to its field's type and checks it."""

    key: ClassVar[str]

    def __post_init__(self) -> None:
        for spec in fields(self):
            value = _validate(f"{self.key}.{spec.name}", getattr(self, spec.name), spec)
            object.__setattr__(self, spec.name, value)


def valid_values(spec: Field[Any]) -> str:
    """Return a setting's range or choices as text; empty if it has neither."""
    if within := spec.metadata["within"]:
        return f"{within[0]:.10g} to {within[1]:.10g} {spec.metadata['unit']}".strip()
    return ", ".join(spec.metadata["choices"])


def parse_positive_ints(name: str, text: str, maximum: int = 10_000) -> list[int]:
    """Return the integers, each from 1 to `maximum`, that the setting `name` lists in `text`."""
    words = text.strip(" []()").replace(",", " ").split()
    if not all(word.isdecimal() and len(word) < 9 and 1 <= int(word) <= maximum for word in words):
        raise RosRlError(f"{name} is '{text}'. Write whole numbers from 1 to {maximum:,}, with spaces between them.")
    return [int(word) for word in words]


def _validate(name: str, given: object, spec: Field[Any]) -> SettingValue:
    kind = type(spec.default)
    if spec.metadata["separator"] and isinstance(given, _LIST_TYPES):
        given = _join_items(list(given), spec.metadata["separator"])
    value = _convert(given, kind)
    if value is None:
        shown = "a list or a mapping" if isinstance(given, list | dict) else f"'{given}'"
        example = f", such as '{spec.default}'." if spec.default != "" else f": {spec.metadata['description']}"
        raise RosRlError(f"{name} is {shown}, but must be {_TYPE_DESCRIPTIONS[kind]}{example}")
    unit, within, choices = (spec.metadata[key] for key in ("unit", "within", "choices"))
    if choices and value not in choices:
        raise unknown_name_error(name, value, choices)
    if within and not within[0] <= value <= within[1]:
        hint = " Lengths are in metres, not millimetres." if unit == "m" and abs(float(value)) >= 2 else ""
        raise RosRlError(f"{name} is {value}, but must be from {valid_values(spec)}.{hint}")
    if isinstance(value, str) and "~" in value:  # check paths here, where the error can name the setting
        try:
            for line in value.splitlines():
                expand_home(line)
        except RosRlError as error:
            raise RosRlError(f"{name}: {error}") from None
    return value


def _join_items(items: list[object], separator: str) -> object:
    """Return a list as the setting's text. The numbers of one item, such as a box, are joined by spaces."""
    rows = [list(item) if isinstance(item, _LIST_TYPES) else [item] for item in items]
    if not all(isinstance(word, SettingValue) for row in rows for word in row):
        return items
    texts = [" ".join(map(str, row)) for row in rows]
    one_item = separator == ";" and all(_convert(text, float) is not None for text in texts)
    return (" " if one_item else separator).join(texts)


def _convert(given: object, kind: type) -> SettingValue | None:
    if not isinstance(given, SettingValue | Real):  # NumPy's numbers are Real.
        return None
    if kind is str:
        return str(given)
    if kind is bool:
        return _BOOLEANS.get(str(given).lower())
    try:
        number = float(str(given))
    except ValueError:
        return None
    if not math.isfinite(number):
        return None
    if kind is int:
        return int(number) if number.is_integer() else None
    return number
