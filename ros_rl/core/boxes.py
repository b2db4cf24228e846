"""Parsing of settings that list axis-aligned boxes: bounds in metres, one box to a line."""

import math
import re

from ros_rl.core.errors import RosRlError

MAX_BOXES = 100
_MAX_COORDINATE_M = 20.0  # a larger coordinate is taken to be in millimetres


def parse_boxes(name: str, text: str, axes: str = "xyz") -> list[tuple[float, ...]]:
    """Return each box in `text` as its lower and upper bound along each axis, in metres.

    A newline or a semicolon ends a box. `name` is the setting's name, for error messages.
    """
    form = " ".join(f"{axis}_min {axis}_max" for axis in axes)
    uncommented = re.sub(r"#.*", "", text).replace("\N{MINUS SIGN}", "-")
    lines = [words for line in re.split(r"[;\n]", uncommented) if (words := re.findall(r"[^\s,\[\]()]+", line))]
    if len(lines) > MAX_BOXES:
        raise RosRlError(f"{name} has {len(lines)} boxes, and the limit is {MAX_BOXES}. Merge some.")
    boxes = []
    for words in lines:
        prefix = f"{name} has the box '{' '.join(words)[:80]}'"
        try:
            bounds_m = tuple(map(float, words))
        except ValueError:
            bounds_m = ()
        if len(bounds_m) != 2 * len(axes) or not all(map(math.isfinite, bounds_m)):
            raise RosRlError(
                f"{prefix}. Write each as {form}, with decimal points, on a line of its own or before a ';'."
            )
        if max(map(abs, bounds_m)) > _MAX_COORDINATE_M:
            raise RosRlError(
                f"{prefix}, which reaches over {_MAX_COORDINATE_M:g} m. Give it in metres, not millimetres."
            )
        if any(low >= high for low, high in zip(bounds_m[::2], bounds_m[1::2], strict=True)):
            raise RosRlError(f"{prefix}, in which a min is not below its max. The order is {form}.")
        boxes.append(bounds_m)
    return boxes
