"""Prints to the console: results go to standard output, and progress to standard error."""

import json
import math
import sys
from argparse import Namespace
from collections.abc import Mapping
from typing import TYPE_CHECKING, NoReturn

from tqdm import tqdm

if TYPE_CHECKING:
    from ros_rl.core.actions import Action

_ACTION_KEYS = "primitive", "x", "y", "z", "yaw", "value"


def print_result(arguments: Namespace, result: Mapping[str, object], text: str) -> None:
    """Print a command's result as JSON if --json was given, and otherwise print the text."""
    print(json.dumps(result) if arguments.json else text)


def print_progress(message: object) -> None:
    """Print a progress message to standard error at once."""
    tqdm.write(str(message), file=sys.stderr)
    sys.stderr.flush()


def progress_bar(total: int, unit: str, initial: int = 0) -> "tqdm[NoReturn]":
    """Return a progress bar with the time left. It is shown only if standard error is a terminal."""
    return tqdm(
        total=total, unit=f" {unit}", initial=initial, disable=None if total else True, leave=False, smoothing=0.05
    )


def action_fields(action: "Action | None") -> dict[str, object]:
    """Return an action's JSON fields, in metres and radians. All are None if there is no action."""
    if not action:
        return dict.fromkeys(_ACTION_KEYS)
    values = action.primitive.label, action.x_m, action.y_m, action.z_m, action.yaw_rad, action.value
    fingers = {"opening": action.opening_m, "depth": action.depth_m}
    return dict(zip(_ACTION_KEYS, values, strict=True)) | {key: value for key, value in fingers.items() if value}


def action_text(action: "Action | None", with_value: bool = True) -> str:
    """Describe an action in one line, in metres and degrees."""
    if not action:
        return "no action: there is nothing on the table to act on"
    text = (
        f"{action.primitive.label} at ({action.x_m:.3f}, {action.y_m:.3f}, {action.z_m:.3f}) m, "
        f"yaw {round(math.degrees(action.yaw_rad), 1):g} degrees"
    )
    if action.opening_m:
        text += f", opening {action.opening_m:.3f} m, depth {action.depth_m:.3f} m"
    return f"{text}, value {action.value:.2f}" if with_value else text
