"""Boxes as a setting gives them: their edges in metres, one box to a line."""

import math
import re

from ros_rl.core.errors import RosRlError

MAX_BOXES = 100
_FARTHEST_M = 20.0


def parse_boxes(name: str, text: str, axes: str = "xyz") -> list[tuple[float, ...]]:
    """For each box, its lower and its upper edge along each axis. A semicolon also ends a box."""
    form = " ".join(f"{axis}_min {axis}_max" for axis in axes)
    uncommented = re.sub(r"#.*", "", text).replace("\N{MINUS SIGN}", "-")
    lines = [words for line in re.split(r"[;\n]", uncommented) if (words := re.findall(r"[^\s,\[\]()]+", line))]
    if len(lines) > MAX_BOXES:
        raise RosRlError(f"{name} has {len(lines)} boxes, and the limit is {MAX_BOXES}. Merge some.")
    boxes = []
    for words in lines:
        shown = f"{name} has the box '{' '.join(words)[:80]}'"
        try:
            edges_m = tuple(map(float, words))
        except ValueError:
            edges_m = ()
        if len(edges_m) != 2 * len(axes) or not all(map(math.isfinite, edges_m)):
            raise RosRlError(
                f"{shown}. Write each as {form}, with decimal points, on a line of its own or before a ';'."
            )
        if max(map(abs, edges_m)) > _FARTHEST_M:
            raise RosRlError(f"{shown}, which reaches over {_FARTHEST_M:g} m. Give it in metres, not millimetres.")
        if any(low >= high for low, high in zip(edges_m[::2], edges_m[1::2], strict=True)):
            raise RosRlError(f"{shown}, in which a min is not below its max. The order is {form}.")
        boxes.append(edges_m)
    return boxes
