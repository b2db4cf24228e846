"""Parsing calibration files into plain data, whichever program wrote them."""

import io
import json
import re
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any, TypeVar
from xml.etree import ElementTree

import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.files import MAX_TEXT_BYTES, parse_yaml, read_bytes, read_text

T = TypeVar("T")
Fields = dict[str, Any]  # A parsed mapping, with keys normalised as `parse_document` describes.
# What looking up or converting a field raises when the file has another layout.
MALFORMED_ERRORS = (AttributeError, IndexError, KeyError, OverflowError, RecursionError, TypeError, ValueError)

_NUMBER = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|nan|inf)", re.IGNORECASE)
_MAX_NUMBER_CHARS = 100  # Bounds the time that matching a word may take.
# What NumPy and PyTorch print around an array's numbers.
_ARRAY_WRAPPING = re.compile(r"^[ \t]*\w+[ \t]*=|\b[\w.]{0,10}(array|matrix|tensor)\(|,\s*dtype=[\w.']+", re.MULTILINE)


def _from_xml(element: ElementTree.Element) -> Any:
    return {child.tag: _from_xml(child) for child in element} if len(element) else (element.text or "").strip()


def _from_yaml(text: str, source: str) -> Any:
    """Read the first document: a topic echo has one for each message. OpenCV's `%YAML:1.0` is no valid directive."""
    text = re.sub(r"\A(?:WARNING|A message was lost).*?(?=^header:)", "", text, flags=re.MULTILINE | re.DOTALL)
    documents = re.split(r"^(?:---|%YAML).*$", text, flags=re.MULTILINE)
    return parse_yaml(next((each for each in documents if re.search(r"^[^#\n]*:", each, re.MULTILINE)), ""), source)


# The parsers of JSON, XML and YAML, keyed by a pattern for the start of the text.
_PARSERS: dict[str, Callable[[str, str], Any]] = {
    r'\s*\{\s*"': lambda text, _: json.loads(text),
    r"\s*<": lambda text, _: _from_xml(ElementTree.fromstring(text.strip())),
    "": _from_yaml,
}


def read_calibration_text(path: Path, what: str) -> str:
    """Return a calibration file's text; for a NumPy .npy file, its array printed as nested lists."""
    if not (data := read_bytes(path, what, MAX_TEXT_BYTES)).startswith(b"\x93NUMPY"):
        return read_text(path, what)
    try:
        return str(np.load(io.BytesIO(data), allow_pickle=False).tolist())
    except Exception:  # NumPy's header parser raises a dozen kinds.
        raise RosRlError(f"The {what} '{path}' is cut off, or holds Python objects. Save one array in it.") from None


def parse_document(text: str, source: str) -> Fields:
    """Return the top-level mapping of a JSON, XML or YAML text; an empty one if it holds something else.

    Keys are in lower case and hold only letters and digits, so `cameraMatrix` and `camera_matrix` are the same.
    """
    parse = next(parser for start, parser in _PARSERS.items() if re.match(start, text))
    try:
        tree = _normalized(parse(text, source))
    except (ElementTree.ParseError, RecursionError, ValueError) as error:
        raise RosRlError(f"{source} is cut off or damaged: {error}. Correct that line.") from None
    return tree if isinstance(tree, dict) else {}


def find_all(fields: Fields, convert: Callable[[Fields], T | None], inherited: Collection[str] = ()) -> Iterator[T]:
    """Yield every value that `convert` can make of a mapping or, failing that, of the mappings nested in it.

    Args:
        fields: The mapping to search.
        convert: Returns None for a mapping that is not what is wanted.
        inherited: Keys that a nested mapping takes from the enclosing one, unless it has them itself.
    """
    if (found := convert(fields)) is not None:
        yield found
        return
    outer = {key: fields[key] for key in inherited if key in fields}
    for key, value in fields.items():
        if isinstance(value, dict) and key not in inherited:
            yield from find_all(outer | value, convert, inherited)


def _normalized(tree: Any) -> Any:
    if not isinstance(tree, dict):
        return tree
    return {re.sub("[^a-z0-9]", "", str(key).lower()): _normalized(value) for key, value in tree.items()}


def first_value(fields: Fields, *keys: str, default: Any = None) -> Any:
    """Return the value of the first of the keys that is present and not empty, or else the default."""
    return next((fields[key] for key in keys if fields.get(key) not in (None, "")), default)


def parse_numbers(value: Any) -> list[float]:
    """Return the numbers of a list, a list of rows, a string, or an OpenCV or ROS matrix with `data`."""
    value = value["data"] if isinstance(value, dict) else value
    return [float(each) for each in np.ravel(value.replace(",", " ").split() if isinstance(value, str) else value)]


def parse_number_table(text: str, *counts: int, row_length: int = 1) -> Array | None:
    """Return the numbers of a text that is only a table, perhaps under a title; None for any other text.

    Args:
        text: The file's content. Comments, brackets and NumPy's or PyTorch's `repr` around the numbers are ignored.
        *counts: The acceptable totals of numbers.
        row_length: Every line must hold a multiple of this many numbers.

    Returns:
        The numbers as a flat array, row by row.
    """
    text = _ARRAY_WRAPPING.sub(" ", text.replace("\N{MINUS SIGN}", "-"))
    if "]" in text:  # NumPy wraps long rows, so only a bracket ends one.
        text = re.sub(r"(?<=[\d.,])\n(?= +[-\d])", " ", text)
    lines = [re.split(r"#|%|//", line)[0] for line in text.splitlines()]
    # A comma separates numbers, unless only reading it as a decimal mark gives the right shape.
    for comma in (" ", "."):
        rows = [re.sub(r"""[;|()\[\]"']""", " ", line.replace(",", comma)).split() for line in lines]
        rows = [row for row in rows if row]
        first = next(
            (index for index, row in enumerate(rows) if _NUMBER.fullmatch(row[0][:_MAX_NUMBER_CHARS])), len(rows)
        )
        words = [word for row in rows[first:] for word in row]
        fits = len(words) in counts and all(len(row) % row_length == 0 for row in rows[first:])
        if fits and all(len(word) <= _MAX_NUMBER_CHARS and _NUMBER.fullmatch(word) for word in words):
            return np.array(words, float)
    return None
