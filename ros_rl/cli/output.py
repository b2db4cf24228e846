"""Results go to standard output, and progress to standard error."""

import json
import math
import sys
from argparse import Namespace
from collections.abc import Mapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ros_rl.core.actions import Action

_ACTION_NAMES = "primitive", "x", "y", "z", "yaw", "value"


def show(arguments: Namespace, figures: Mapping[str, object], text: str) -> None:
    print(json.dumps(figures) if arguments.json else text)


def progress(news: object) -> None:
    print(news, file=sys.stderr, flush=True)


def action_figures(action: "Action | None") -> dict[str, object]:
    values = action and (action.primitive.label, action.x_m, action.y_m, action.z_m, action.yaw_rad, action.value)
    return dict(zip(_ACTION_NAMES, values or [None] * len(_ACTION_NAMES), strict=True))


def action_text(action: "Action | None", with_value: bool = True) -> str:
    if not action:
        return "no action: there is nothing on the table to act on"
    text = f"{action.primitive.label} at ({action.x_m:.3f}, {action.y_m:.3f}, {action.z_m:.3f}) m, "
    return f"{text}yaw {round(math.degrees(action.yaw_rad), 1):g} degrees" + f", value {action.value:.2f}" * with_value
