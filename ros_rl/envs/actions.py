"""Validation of an action against its environment's action space."""

from typing import Any

import numpy as np
from gymnasium import spaces

from ros_rl.core.errors import RosRlError


class InvalidActionError(RosRlError, ValueError):
    """An action is not in the action space. The environment has not changed."""


def check_action(action: Any, space: spaces.Space[Any]) -> None:
    """Raise InvalidActionError unless the action is in the space. Its number type may differ, as long as it fits."""
    try:
        given = np.asarray(action, np.float64)
    except (OverflowError, TypeError, ValueError):
        given = np.array(np.nan)
    with np.errstate(all="ignore"):
        converted = given.astype(space.dtype)
    exact = isinstance(space, spaces.Box) or np.array_equal(converted, given)
    if not (exact and space.contains(converted)):
        remedy = (
            "Clip it, as gymnasium.wrappers.ClipAction does" if isinstance(space, spaces.Box) else "Choose one in it"
        )
        raise InvalidActionError(f"The action {action!s:.100} is not in the action space {space}. {remedy}.")
